//! Finds out that the store has gone back in time, as in a failover to a replica that was behind.
//! The view then stands still until the log has a reset above all that was lost.

use super::View;
use crate::model::{Event, Position, Span};
use crate::store::{Result, StoreError, WithLogState};

impl View {
    /// A position above which the log needs a reset.
    pub fn lost_through(&self) -> Option<Position> {
        let state = self.state.read();
        state.lost.map(|lost| lost.max(state.progress.position))
    }

    /// For an event that some node has seen, maybe one that is no longer running.
    pub async fn check_is_logged(&self, event: Position) -> Result<()> {
        let span = Span { above: event.previous(), through: event };
        if self.rounds.is_some() && self.events(span, 1).is_none_or(|found| found.is_empty()) {
            let events = self.store.unguarded().log(span, 1).await?;
            if !begins_with(event, &events) {
                let lost = &mut self.state.write().lost;
                *lost = Some(event).max(*lost);
            }
        }
        self.refuse_if_lost()
    }

    /// For a read of the log from the view's own last event.
    pub(super) fn check_begins_with(&self, event: Position, events: &WithLogState<Vec<Event>>) {
        if !begins_with(event, events) {
            self.note_loss(event);
        }
    }

    /// Unless the view has started over since it had the event.
    pub(super) fn note_loss(&self, event: Position) {
        let state = &mut *self.state.write();
        state.lost = state.lost.max(state.tail.reaches(event).then_some(event));
    }

    pub(super) fn refuse_if_lost(&self) -> Result<()> {
        match self.lost_through() {
            Some(_) => {
                Err(StoreError::new("the store has gone back in time, and lost committed writes"))
            }
            None => Ok(()),
        }
    }
}

/// An event that is trimmed, or lies before a reset, no longer matters.
fn begins_with(event: Position, events: &WithLogState<Vec<Event>>) -> bool {
    event <= events.log.void_below()
        || events.value.first().is_some_and(|first| first.position == event)
}
