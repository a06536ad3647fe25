//! The log, for the application to follow.

use super::{EventItem, Feed};
use crate::model::{Event, Position, Span, UserKey};
use crate::overload::Context;
use crate::store::Result;

/// Once a read has passed over events that applications never see, it takes at least so many at a time.
const EVENTS_PER_FURTHER_READ: usize = 1_024;

#[derive(Debug)]
pub struct Events {
    pub items: Vec<EventItem>,
    /// The position after which the next read continues.
    pub position: Position,
}

/// Some events after the requested position have been trimmed. The log begins after the position that
/// this holds.
#[derive(Debug)]
pub struct Trimmed(pub Position);

/// An event that applications see, and the users whom its group notifies.
struct Shown {
    event: Event,
    notified: Vec<UserKey>,
}

impl Feed {
    /// The first `limit` events after a position, or from the log's beginning, up to `through`. It goes no further
    /// than the view, so a read that an event prompts already reflects it.
    pub async fn events(
        &self,
        after: Option<Position>,
        through: Position,
        limit: usize,
    ) -> Result<std::result::Result<Events, Trimmed>> {
        let through = through.min(self.view.fresh_position().await?);
        let store = self.store.admit(Context::background()).await?;
        let (mut after, mut read_limit) = (after, limit);
        let (mut shown, mut notified) = (Vec::new(), Vec::new());
        // Applications never see imported or internal events. The loop reads on past those, because a short page
        // would look like the end of the log.
        let position = 'reading: loop {
            let span = Span { above: after.unwrap_or_default(), through };
            let read = store.log(span, read_limit).await?;
            let trimmed = read.log.trimmed_through;
            if after.is_some_and(|after| after < trimmed) {
                return Ok(Err(Trimmed(trimmed)));
            }
            for &event in &read.value {
                notified.extend(event.notified_user());
                if event.is_for_applications() {
                    shown.push(Shown { event, notified: std::mem::take(&mut notified) });
                }
                if shown.len() == limit {
                    break 'reading event.position;
                }
            }
            let reached = read.value.last().map_or(span.above.max(trimmed), |last| last.position);
            if read.value.len() < read_limit {
                break reached;
            }
            (after, read_limit) = (Some(reached), limit.max(EVENTS_PER_FURTHER_READ));
        };
        let subjects = || shown.iter().map(|it| it.event.subjects());
        let sources = subjects().flat_map(|it| [it.user, it.target, it.channel]).flatten();
        let sources = sources.chain(shown.iter().flat_map(|it| it.notified.iter().copied()));
        let posts = subjects().filter_map(|subjects| subjects.post);
        let names = store.names(sources.collect(), posts.collect()).await?;
        let items =
            shown.iter().map(|it| EventItem::new(&it.event, &it.notified, &names)).collect();
        Ok(Ok(Events { items, position }))
    }

    /// Returns once the log has an event after this position.
    pub async fn event_after(&self, position: Position) {
        drop(self.view.watch().wait_for(|()| self.view.progress().position > position).await);
    }
}
