//! How the view follows the log.

use std::sync::atomic::Ordering;

use parking_lot::RwLockWriteGuard;

use super::newest::NewestTable;
use super::{RenderedAuthor, RenderedPost, State, View};
use crate::model::{AccountChange, Change, Event, Position, Span, without_unfinished_group};
use crate::store::{Applied, Committed, LogState, Result, StoreError, WithLogState};

const EVENTS_PER_READ: usize = 4_096;
/// The state's lock is released after about this many events, so that a large batch does not hold up reads.
const EVENTS_PER_LOCK: usize = 64;

impl View {
    /// Applies this node's own commit, and caches its posts for their first readers. `before` is
    /// where the view stood when the commit began.
    pub async fn committed(&self, before: Position, commit: &Committed) -> Result<()> {
        if commit.after < before {
            self.note_loss(before);
        }
        self.catch_up(commit.after).await?;
        self.advance(&commit.events).await?;

        let (mut posts, mut authors) = (Vec::new(), Vec::new());
        for outcome in &commit.outcomes {
            if let Ok(Applied::Posted(posted)) = outcome {
                posts.push((posted.post.id, Some(RenderedPost::new(&posted.post, self.render))));
                authors
                    .push((posted.post.author, RenderedAuthor::new(&posted.author, self.render)));
            }
        }
        // The posts' counts do not include this batch, so the values are cached as if they had been
        // loaded just before it. Replaying the batch over them adds its likes and replies, and drops
        // whatever it edited or deleted.
        self.install(&self.posts, &posts, commit.after);
        self.install(&self.accounts, &authors, commit.after);
        Ok(())
    }

    /// Reads the log until the view has reached a position that is known to be committed.
    pub async fn catch_up(&self, target: Position) -> Result<()> {
        while self.reached() < target {
            // While other nodes write, nearly every load is ahead of the view. The lock lets one read
            // of the log serve all of those loads.
            let _guard = self.catching_up.lock().await;
            if self.progress().position < target
                && self.read_next_events(Some(target)).await? < target
            {
                return Err(StoreError::new(format!("the log ends before position {target}")));
            }
        }
        Ok(())
    }

    /// Reads and applies the next batch of events, and returns the log's head. It also asks for the
    /// view's last event again, because a store that has gone back in time no longer has that event.
    /// With a `target`, the head need not be the latest.
    pub(super) async fn read_next_events(&self, target: Option<Position>) -> Result<Position> {
        let position = self.progress().position;
        let (store, span) = (self.store.unguarded(), Span::ALL.above(position.previous()));
        let mut events = match target {
            Some(target) => store.log_reaching(target, span, EVENTS_PER_READ).await?,
            None => store.log(span, EVENTS_PER_READ).await?,
        };
        self.check_begins_with(position, &events)?;
        events.value.truncate(without_unfinished_group(&events.value).len());
        self.advance(&events).await?;
        Ok(events.log.head)
    }

    /// Applies the events that the view lacks. They must begin at its position or before it.
    async fn advance(&self, events: &WithLogState<Vec<Event>>) -> Result<()> {
        if self.progress().position < events.log.void_below() {
            self.start_over(events.log.void_below()).await?;
            self.advanced.send_replace(());
        }
        self.refuse_if_lost()?;
        if events.value.last().is_some_and(|last| last.position > self.progress().position) {
            self.apply(events);
            self.advanced.send_replace(());
        }
        Ok(())
    }

    /// Empties the caches and restarts the view at the log's head, after a reset or when the log was
    /// trimmed past the view. The new tail does not reach back to the loads that are in flight, so
    /// none of them is cached.
    async fn start_over(&self, void_below: Position) -> Result<()> {
        // Every load notices the reset at the same time, and the query may be large. The lock lets
        // only the first of them run it.
        let _guard = self.starting_over.lock().await;
        if self.progress().position >= void_below {
            return Ok(());
        }
        let pulled = self.store.unguarded().last_pulled(self.settings.pulled_authors + 1).await?;
        let fresh = State::new(pulled, &self.settings);
        let mut state = self.state.write();
        if state.progress.position < fresh.progress.position {
            let head = fresh.progress.position;
            let newest = NewestTable::new(head, self.settings.newest);
            let old = (
                std::mem::replace(&mut *state, fresh),
                std::mem::replace(&mut *self.newest.write(), newest),
                self.keys.take_all(),
                self.caches().map(|cache| cache.take_all()),
            );
            self.position.store(head.get(), Ordering::Release);
            // Freeing full caches takes seconds, which no read should wait for.
            tokio::task::spawn_blocking(|| drop(old));
            self.sweeps.notify_one();
            self.scan_wanted.notify_one();
        }
        Ok(())
    }

    fn apply(&self, WithLogState { log, value: events }: &WithLogState<Vec<Event>>) {
        let mut state = self.state.write();
        loop {
            let applied = state.progress.position;
            let rest = &events[events.partition_point(|event| event.position <= applied)..];
            if rest.is_empty() {
                return;
            }
            let ends_a_group = |event: &Event| !event.change.precedes_main_event();
            let last =
                rest.iter().enumerate().skip(EVENTS_PER_LOCK).find(|(_, it)| ends_a_group(it));
            self.apply_to(&mut state, log, last.map_or(rest, |(last, _)| &rest[..=last]));
            RwLockWriteGuard::bump(&mut state);
        }
    }

    fn apply_to(&self, state: &mut State, log: &LogState, events: &[Event]) {
        self.caches().iter().for_each(|cache| cache.apply(events));
        self.newest.write().apply(events);
        for event in events {
            if let Some((source, post)) = event.pulled_post() {
                state.pulled.record(source, post);
            }
            match event.change {
                Change::Account { change: AccountChange::Erase, .. } | Change::SweepDue => {
                    self.sweeps.notify_one()
                }
                Change::Pause => state.progress.paused = true,
                Change::Resume => state.progress.paused = false,
                Change::Rollout => state.progress.rollout = log.rollout,
                Change::Tuning => state.progress.tuning = log.tuning,
                _ => {}
            }
            state.tail.push(*event);
            state.progress.position = event.position;
        }
        self.position.store(state.progress.position.get(), Ordering::Release);
    }
}
