//! The log, for the application to follow.

use super::Feed;
use crate::model::{Event, Position, Span};
use crate::overload::Context;
use crate::store::{Names, Result};

const IMPORTED_EVENTS_PER_READ: usize = 4_096;

#[derive(Debug)]
pub struct Events {
    pub events: Vec<Event>,
    /// What the application calls the events' users, channels and posts.
    pub names: Names,
    /// The position after which the next read continues.
    pub position: Position,
}

/// Some events after the requested position have been trimmed. The log begins after the position that
/// this holds.
#[derive(Debug)]
pub struct Trimmed(pub Position);

impl Feed {
    /// The events after a position, or from the log's beginning. It goes no further than the view,
    /// so a read that an event prompts already reflects it.
    pub async fn events(
        &self,
        after: Option<Position>,
        limit: usize,
    ) -> Result<std::result::Result<Events, Trimmed>> {
        let through = self.view.fresh_position().await?;
        let store = self.store.admit(Context::background()).await?;
        let (mut after, mut read_limit) = (after, limit);
        // Applications never see imported or internal events. If a read finds only those, the loop reads on,
        // because an empty page would look like the end of the log.
        let (events, position) = loop {
            let span = Span { above: after.unwrap_or_default(), through };
            let read = store.log(span, read_limit).await?;
            let trimmed = read.log.trimmed_through;
            if after.is_some_and(|after| after < trimmed) {
                return Ok(Err(Trimmed(trimmed)));
            }
            let shown = read.value.iter().filter(|event| event.is_for_applications()).take(limit);
            let shown: Vec<_> = shown.copied().collect();
            match (shown.last().map(|event| event.position), read.value.last()) {
                (Some(position), _) => break (shown, position),
                (None, None) => break (shown, span.above.max(trimmed)),
                (None, Some(imported)) => after = Some(imported.position),
            }
            read_limit = IMPORTED_EVENTS_PER_READ;
        };
        let subjects = || events.iter().map(Event::subjects);
        let sources = subjects().flat_map(|it| [it.user, it.target, it.channel]).flatten();
        let posts = subjects().filter_map(|subjects| subjects.post);
        let names = store.names(sources.collect(), posts.collect()).await?;
        Ok(Ok(Events { events, names, position }))
    }

    /// Returns once the log has an event after this position.
    pub async fn event_after(&self, position: Position) {
        drop(self.view.watch().wait_for(|()| self.view.progress().position > position).await);
    }
}
