//! How a read makes sure that the view has every write that was acknowledged before it began.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::View;
use super::lag::Lag;
use crate::model::Position;
use crate::settings::{self, Settings};
use crate::store::{Outage, ReplicaIsBehind, Result, StoreError};

const RETRY_AFTER: Duration = Duration::from_millis(50);
/// A round is crowded if at least this many reads share it. The next round then begins no sooner than
/// the store's interval after it began, so even a very busy node costs the store little.
const CROWDED_ROUND_READS: u64 = 4;

/// The position at which a read has passed the barrier.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub position: Position,
    /// The position may lack acknowledged writes: the store did not answer, or the region is behind.
    pub is_stale: bool,
}

/// The barrier for a store that other processes write to. A round reads the log until the view is at
/// its head, and all the reads that are waiting share one round.
pub struct Rounds {
    begun: AtomicU64,
    /// How many reads have arrived since the last round began.
    waiting: AtomicU64,
    asked: Notify,
    contact: watch::Sender<Contact>,
    poll: Duration,
    settings: settings::Feed,
}

#[derive(Clone, Copy)]
struct Contact {
    /// The last round that succeeded, and when it began.
    round: u64,
    began: Instant,
    /// Whether the store has failed to answer since that round.
    is_unreachable: bool,
}

impl Rounds {
    pub fn new(settings: &Settings) -> Self {
        Self {
            begun: AtomicU64::new(0),
            waiting: AtomicU64::new(0),
            asked: Notify::new(),
            contact: watch::Sender::new(Contact {
                round: 0,
                began: Instant::now(),
                is_unreachable: false,
            }),
            poll: settings.store.poll,
            settings: settings.feed.clone(),
        }
    }

    /// Waits for a round that begins after the call, and returns `None`. If the store is unreachable
    /// instead, returns how long ago it last answered.
    async fn pass(&self) -> Result<Option<Duration>> {
        let earlier = self.begun.load(SeqCst);
        self.waiting.fetch_add(1, SeqCst);
        self.asked.notify_one();
        let mut contact = self.contact.subscribe();
        let settled = contact.wait_for(|contact| contact.round > earlier || contact.is_unreachable);
        let Contact { round, began, .. } = *settled.await.map_err(StoreError::new)?;
        Ok((round <= earlier).then(|| began.elapsed()))
    }

    fn lose_contact(&self, cause: impl std::fmt::Display) {
        if self
            .contact
            .send_if_modified(|contact| !std::mem::replace(&mut contact.is_unreachable, true))
        {
            tracing::error!(%cause, "the store does not answer: writes fail, and reads are stale or fail");
        }
    }
}

impl View {
    /// Waits until the view has every write that was acknowledged before the call. A node that is
    /// alone on its store need not wait, because its writer applies events before it acknowledges
    /// them. In a reading region, that holds only for the writes that this region has acknowledged.
    pub async fn barrier(&self) -> Result<Now> {
        let silence = self.pass_round().await?;
        if let Some(silence) = silence
            && !self.may_serve_stale(silence).await
        {
            return Err(StoreError::new(Outage));
        }
        let is_stale = self.is_region_stale()? || silence.is_some();
        Ok(Now { position: self.reached(), is_stale })
    }

    /// See [`Rounds::pass`].
    async fn pass_round(&self) -> Result<Option<Duration>> {
        match &self.rounds {
            Some(rounds) => rounds.pass().await,
            None => Ok(None),
        }
    }

    pub(super) fn ask_for_round(&self) {
        self.rounds.iter().for_each(|rounds| rounds.asked.notify_one());
    }

    /// Fails if the region is too far behind even for stale answers.
    fn is_region_stale(&self) -> Result<bool> {
        let Some(Rounds { settings, .. }) = &self.rounds else { return Ok(false) };
        match self.lag() {
            Some(lag) if lag <= settings.stale_after => Ok(false),
            Some(lag) if lag <= settings.stale_limit => Ok(true),
            _ => Err(StoreError::new(ReplicaIsBehind)),
        }
    }

    /// Whether reads may be served from the caches although the store has not answered for `silence`.
    /// They may not if another node has written meanwhile, because a stale answer could then show a
    /// post that was deleted, or show one to someone who was blocked. A node of a reading region
    /// cannot rule that out.
    async fn may_serve_stale(&self, silence: Duration) -> bool {
        let is_recent = self.rounds.as_ref().is_some_and(|it| silence <= it.settings.stale_limit);
        match &self.peers {
            Some(peers) if is_recent => {
                peers.have_not_written(self.progress().position, silence).await
            }
            _ => is_recent && self.lag.is_none(),
        }
    }

    pub fn cannot_reach_store(&self) -> bool {
        self.rounds.as_ref().is_some_and(|rounds| rounds.contact.borrow().is_unreachable)
    }

    /// Whether the node may not even answer from its caches.
    pub async fn refuses_reads(&self) -> bool {
        self.is_region_stale().is_err()
            || self.cannot_reach_store() && self.barrier().await.is_err()
    }

    /// Returns once the store is unreachable. It first sleeps for long enough that a read which the
    /// caches can answer would have noticed the outage and finished.
    pub async fn until_store_is_unreachable(&self) {
        let Some(rounds) = &self.rounds else { return std::future::pending().await };
        sleep(rounds.settings.stale_after * 2).await;
        drop(rounds.contact.subscribe().wait_for(|contact| contact.is_unreachable).await);
    }

    /// Passes the barrier, but fails if the view is stale. It is for work that needs the latest writes.
    pub async fn fresh_position(&self) -> Result<Position> {
        let position = self.local_head().await?;
        if self.is_region_stale()? { Err(StoreError::new(ReplicaIsBehind)) } else { Ok(position) }
    }

    /// The same for work that needs only what this region's store has, however far behind that is.
    pub async fn local_head(&self) -> Result<Position> {
        match self.pass_round().await? {
            Some(_) => Err(StoreError::new(Outage)),
            None => Ok(self.progress().position),
        }
    }

    /// Follows a shared store's log, forever. It runs a round whenever a read waits, and otherwise
    /// every `store.poll`, or far more often while a request waits for the replica.
    pub async fn follow(self: Arc<Self>) {
        let Some(rounds) = &self.rounds else { return };
        let interval = self.store.unguarded().log_read_interval();
        loop {
            let is_awaited = self.lag.as_ref().is_some_and(Lag::is_awaited);
            let poll = if is_awaited { rounds.poll.min(interval) } else { rounds.poll };
            drop(timeout(poll, rounds.asked.notified()).await);
            // Requests that have already arrived get to share this round.
            yield_now().await;
            let (began, round) = (Instant::now(), rounds.begun.fetch_add(1, SeqCst) + 1);
            let is_crowded = rounds.waiting.swap(0, SeqCst) >= CROWDED_ROUND_READS;
            if let Err(error) = self.reach_head(rounds).await {
                rounds.lose_contact(error);
                sleep(RETRY_AFTER).await;
            } else if rounds
                .contact
                .send_replace(Contact { round, began, is_unreachable: false })
                .is_unreachable
            {
                tracing::info!("the store answers again");
            }
            if is_crowded {
                sleep_until(began + interval).await;
            }
        }
    }

    /// Takes the view to the log's head. However far behind the view is, reads wait for this as long
    /// as the store keeps answering.
    async fn reach_head(&self, rounds: &Rounds) -> Result<()> {
        let head = self.read_next_events_with_retry(rounds).await?;
        while self.progress().position < head {
            self.read_next_events_with_retry(rounds).await?;
        }
        self.lag.iter().for_each(|lag| lag.note_position(self.progress().position));
        Ok(())
    }

    /// One missed deadline is not enough to report an outage, because it also happens when this
    /// process was paused. The second attempt goes on past its deadline, so that the view still
    /// follows a slow store.
    async fn read_next_events_with_retry(&self, rounds: &Rounds) -> Result<Position> {
        let attempt_timeout = rounds.settings.stale_after / 2;
        if let Ok(Ok(head)) = timeout(attempt_timeout, self.read_next_events(None)).await {
            return Ok(head);
        }
        let mut again = pin!(self.read_next_events(None));
        if let Ok(result) = timeout(attempt_timeout, &mut again).await {
            return result;
        }
        rounds.lose_contact("it takes longer than feed.stale_after");
        again.await
    }
}
