//! The log, for the application to follow.

use super::Feed;
use crate::model::{Event, Position, Span};
use crate::overload::Context;
use crate::store::{Names, Result};

const IMPORTED_EVENTS_PER_READ: usize = 4_096;

#[derive(Debug)]
pub struct Events {
    pub events: Vec<Event>,
    /// Of every user and post in the events.
    pub names: Names,
    /// Where to go on from.
    pub position: Position,
}

/// Events after the position asked for are lost. The log begins after this one.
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
        // A page of nothing but an import's own events would look like the end of the log.
        let (events, position) = loop {
            let span = Span { above: after.unwrap_or_default(), through };
            let seen = store.log(span, read_limit).await?;
            let trimmed = seen.log.trimmed_through;
            if after.is_some_and(|after| after < trimmed) {
                return Ok(Err(Trimmed(trimmed)));
            }
            let shown = seen.value.iter().filter(|event| !event.is_imported).take(limit);
            let shown: Vec<_> = shown.copied().collect();
            match (shown.last().map(|event| event.position), seen.value.last()) {
                (Some(position), _) => break (shown, position),
                (None, None) => break (shown, span.above.max(trimmed)),
                (None, Some(imported)) => after = Some(imported.position),
            }
            read_limit = IMPORTED_EVENTS_PER_READ;
        };
        let subjects = || events.iter().map(Event::subjects);
        let users = subjects().flat_map(|subjects| [subjects.user, subjects.target]).flatten();
        let posts = subjects().flat_map(|subjects| [subjects.post, subjects.parent]).flatten();
        let names = store.names(users.collect(), posts.collect()).await?;
        Ok(Ok(Events { events, names, position }))
    }

    /// Returns once the log has an event after this position.
    pub async fn event_after(&self, position: Position) {
        drop(self.view.watch().wait_for(|()| self.view.progress().position > position).await);
    }
}
