//! Finds out that the store has gone back in time, as in a failover to a replica that was behind.
//! The view then stands still until the log has a reset above all that was lost.

use super::View;
use crate::model::{Event, Position, Span};
use crate::store::{Result, Rules, StoreError, WithLogState, Write};

impl View {
    /// Returns the position above which the log needs a reset, or `None` if no loss is known.
    pub fn lost_through(&self) -> Option<Position> {
        let state = self.state.read();
        state.lost.map(|lost| lost.max(state.progress.position))
    }

    /// Appends a reset because the store has lost writes. Views and timelines may still hold the lost events,
    /// so the reset's position must lie above them.
    pub async fn reset_above(&self, lost: Position, now_ms: u64) -> Result<()> {
        tracing::error!(through = %lost, "the store has lost writes; dropping all caches and timelines");
        let (rules, now_ms) = (Rules::of(&Default::default()), now_ms.max(lost.unix_ms() + 1));
        let commit = self.store.unguarded().commit(vec![Write::Reset], rules, now_ms).await?;
        self.catch_up(commit.events.log.head).await
    }

    /// Fails if the store has lost this event, or is known to have lost any other. Some node must
    /// have seen the event, though that node may no longer be running.
    pub async fn check_is_logged(&self, event: Position) -> Result<()> {
        let span = Span { above: event.previous(), through: event };
        if self.rounds.is_some() && self.events(span, 1).is_none_or(|found| found.is_empty()) {
            let events = self.store.unguarded().log(span, 1).await?;
            self.refuse_if_replica_is_before(event, &events)?;
            if !begins_with(event, &events) {
                let lost = &mut self.state.write().lost;
                *lost = Some(event).max(*lost);
            }
        }
        self.refuse_if_lost()
    }

    /// Records a loss if a read of the log that should begin with `event`, the view's last one, does
    /// not.
    pub(super) fn check_begins_with(
        &self,
        event: Position,
        events: &WithLogState<Vec<Event>>,
    ) -> Result<()> {
        self.refuse_if_replica_is_before(event, events)?;
        if !begins_with(event, events) {
            self.note_loss(event);
        }
        Ok(())
    }

    /// A replica that was restarted or made anew may end before an event that it once had. That is no loss, since
    /// the writing region will send the event again. If that region has lost it too, it says so.
    fn refuse_if_replica_is_before(
        &self,
        event: Position,
        events: &WithLogState<Vec<Event>>,
    ) -> Result<()> {
        match self.lag.is_some() && events.log.head < event {
            true => Err(StoreError::new("the replica has gone back in time, and must catch up")),
            false => Ok(()),
        }
    }

    /// Records that the store has lost the event, unless the view has started over since it applied it.
    pub fn note_loss(&self, event: Position) {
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

/// Whether the read begins with the event. An event that is trimmed, or lies before a reset, no
/// longer matters and counts as found.
fn begins_with(event: Position, events: &WithLogState<Vec<Event>>) -> bool {
    event <= events.log.void_below()
        || events.value.first().is_some_and(|first| first.position == event)
}
