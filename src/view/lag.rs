//! How far a reading region's view is behind the writing region.
//!
//! An idle log and a broken link look alike, so the node keeps asking the writing region for its head. Once the
//! view has reached an answer, it has every write that was acknowledged before that question was asked.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::View;
use crate::model::Position;
use crate::store::{ReplicaIsBehind, Result, StoreError};

/// When more heads than this are unreached, every second one is forgotten.
const MAX_UNREACHED: usize = 1_024;

#[derive(Default)]
pub struct Lag {
    /// The view has all that was acknowledged before this. `None` until it has reached a head, and while the
    /// replica is known not to be a copy of the writing region's store.
    complete_as_of: watch::Sender<Option<Instant>>,
    /// The writing region's heads, oldest first, each with the time when it was asked for.
    unreached: Mutex<VecDeque<(Position, Instant)>>,
    /// The positions that requests wait for. Dropping a sender wakes them.
    awaited: Mutex<BTreeMap<Position, watch::Sender<()>>>,
}

impl Lag {
    pub fn is_awaited(&self) -> bool {
        !self.awaited.lock().is_empty()
    }

    /// Takes the view's position, after the replica has confirmed it.
    pub fn note_position(&self, position: Position) {
        let mut unreached = self.unreached.lock();
        while let Some((_, asked)) = unreached.pop_front_if(|(head, _)| *head <= position) {
            self.complete_as_of.send_replace(Some(asked));
        }
        self.awaited.lock().retain(|&awaited, waiting| awaited > position && !waiting.is_closed());
    }
}

impl View {
    /// The age of the oldest write that the view may lack, which is zero in the writing region. `None` if it
    /// is not known.
    pub fn lag(&self) -> Option<Duration> {
        let Some(lag) = &self.lag else { return Some(Duration::ZERO) };
        lag.complete_as_of.borrow().map(|time| time.elapsed())
    }

    pub fn note_writing_regions_head(&self, head: Position, asked: Instant) {
        let Some(lag) = &self.lag else { return };
        let mut unreached = lag.unreached.lock();
        if unreached.len() >= MAX_UNREACHED {
            *unreached = unreached.iter().copied().step_by(2).collect();
        }
        unreached.push_back((head, asked));
        drop(unreached);
        lag.note_position(self.progress().position);
    }

    /// Makes the node refuse all reads, until the view has reached a later head.
    pub fn forget_writing_regions_heads(&self) {
        let Some(lag) = &self.lag else { return };
        let mut unreached = lag.unreached.lock();
        unreached.clear();
        lag.complete_as_of.send_replace(None);
    }

    /// In a reading region, waits until the view has reached a position that some other node has shown.
    /// That position may have been lost in a failover, so it is also enough for the view to have all that
    /// was acknowledged before the call.
    pub async fn wait_for_replica(&self, position: Position, patience: Duration) -> Result<()> {
        match &self.lag {
            // The future is boxed so that other reads do not hold memory for its state.
            Some(lag) if self.progress().position < position => {
                let waiter = Waiter::new(lag, position);
                self.ask_for_round();
                Box::pin(waiter.wait(patience)).await
            }
            _ => Ok(()),
        }
    }

    /// Waits until the view has reached a head of the writing region, but no longer than `patience`.
    pub async fn wait_until_lag_is_known(&self, patience: Duration) {
        let Some(lag) = &self.lag else { return };
        drop(timeout(patience, lag.complete_as_of.subscribe().wait_for(Option::is_some)).await);
    }
}

/// A request that waits for a position. The last one to be dropped removes the position from those awaited.
struct Waiter<'a> {
    lag: &'a Lag,
    position: Position,
    reached: watch::Receiver<()>,
}

impl<'a> Waiter<'a> {
    fn new(lag: &'a Lag, position: Position) -> Self {
        Self { lag, position, reached: lag.awaited.lock().entry(position).or_default().subscribe() }
    }

    async fn wait(mut self, patience: Duration) -> Result<()> {
        let (began, mut complete_as_of) =
            (Some(Instant::now()), self.lag.complete_as_of.subscribe());
        tokio::select! {
            _ = self.reached.changed() => Ok(()),
            _ = complete_as_of.wait_for(|&time| time > began) => Ok(()),
            () = sleep(patience) => Err(StoreError::new(ReplicaIsBehind)),
        }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut awaited = self.lag.awaited.lock();
        let is_last = |sender: &watch::Sender<()>| {
            sender.receiver_count() == 1 && sender.subscribe().same_channel(&self.reached)
        };
        if awaited.get(&self.position).is_some_and(is_last) {
            awaited.remove(&self.position);
        }
    }
}
