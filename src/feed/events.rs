//! The log, for the application to follow.

use super::Feed;
use crate::model::{Event, Position, Span};
use crate::overload::Context;
use crate::store::{Names, Result};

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
        let span =
            Span { above: after.unwrap_or_default(), through: self.view.fresh_position().await? };
        let seen = self.store.admit(Context::background()).await?.log(span, limit).await?;
        let (events, trimmed) = (seen.value, seen.log.trimmed_through);
        if after.is_some_and(|after| after < trimmed) {
            return Ok(Err(Trimmed(trimmed)));
        }
        let subjects = || events.iter().map(Event::subjects);
        let users = subjects().flat_map(|subjects| [subjects.user, subjects.target]).flatten();
        let posts = subjects().flat_map(|subjects| [subjects.post, subjects.parent]).flatten();
        let names = self
            .store
            .admit(Context::background())
            .await?
            .names(users.collect(), posts.collect())
            .await?;
        let position = events.last().map_or(span.above.max(trimmed), |event| event.position);
        Ok(Ok(Events { events, names, position }))
    }

    /// Returns once the log has an event after this position.
    pub async fn event_after(&self, position: Position) {
        drop(self.view.watch().wait_for(|()| self.view.progress().position > position).await);
    }
}
