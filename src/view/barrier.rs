//! How a read makes sure that the view has every write that was acknowledged before it began.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::View;
use crate::model::Position;
use crate::settings::{self, Settings};
use crate::store::{Outage, Result, StoreError};

const RETRY_AFTER: Duration = Duration::from_millis(50);
/// After a round that so many reads shared, the next begins no sooner than this after it did. So
/// however busy a node is, it costs the store little.
const CROWD: u64 = 4;
const CROWDED_ROUNDS_EVERY: Duration = Duration::from_millis(1);

/// Where a read stands.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub position: Position,
    /// The store did not answer, so the position could not be confirmed.
    pub is_stale: bool,
}

/// For a store that others write to. Reads share rounds, each of which takes the view to the head.
pub struct Rounds {
    begun: AtomicU64,
    /// Reads since the last round began.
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
    /// The store has failed to answer since.
    is_lost: bool,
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
                is_lost: false,
            }),
            poll: settings.store.poll,
            settings: settings.feed.clone(),
        }
    }

    /// Waits for a round that begins after the call. If the store is lost instead, returns how long
    /// ago it last answered.
    async fn pass(&self) -> Result<Option<Duration>> {
        let earlier = self.begun.load(SeqCst);
        self.waiting.fetch_add(1, SeqCst);
        self.asked.notify_one();
        let mut contact = self.contact.subscribe();
        let settled = contact.wait_for(|contact| contact.round > earlier || contact.is_lost);
        let Contact { round, began, .. } = *settled.await.map_err(StoreError::new)?;
        Ok((round <= earlier).then(|| began.elapsed()))
    }

    fn lose_contact(&self, cause: impl std::fmt::Display) {
        if self.contact.send_if_modified(|contact| !std::mem::replace(&mut contact.is_lost, true)) {
            tracing::error!(%cause, "the store does not answer: writes fail, and reads are stale or fail");
        }
    }
}

impl View {
    /// Alone on its store, a node need not wait: its writer applies events before it acknowledges them.
    pub async fn barrier(&self) -> Result<Now> {
        let silence = match &self.rounds {
            Some(rounds) => rounds.pass().await?,
            None => None,
        };
        if let Some(silence) = silence
            && !self.may_serve_stale(silence).await
        {
            return Err(StoreError::new(Outage));
        }
        Ok(Now { position: self.progress().position, is_stale: silence.is_some() })
    }

    /// If another node has written meanwhile, a stale answer could show a post that was deleted, or
    /// show one to someone who was blocked.
    async fn may_serve_stale(&self, silence: Duration) -> bool {
        let is_recent = self.rounds.as_ref().is_some_and(|it| silence <= it.settings.stale_limit);
        match &self.peers {
            Some(peers) if is_recent => {
                peers.have_not_written(self.progress().position, silence).await
            }
            _ => is_recent,
        }
    }

    /// Whether the store is lost, and the node may not answer from its caches either.
    pub async fn refuses_reads(&self) -> bool {
        let is_lost = self.rounds.as_ref().is_some_and(|rounds| rounds.contact.borrow().is_lost);
        is_lost && self.barrier().await.is_err()
    }

    /// Returns when the store is lost, but no sooner than a read that the caches can answer would
    /// have found that out and finished.
    pub async fn until_waiting_is_hopeless(&self) {
        let Some(rounds) = &self.rounds else { return std::future::pending().await };
        sleep(rounds.settings.stale_after * 2).await;
        drop(rounds.contact.subscribe().wait_for(|contact| contact.is_lost).await);
    }

    /// A barrier for what must not be done on a stale view.
    pub async fn fresh_position(&self) -> Result<Position> {
        let now = self.barrier().await?;
        if now.is_stale { Err(StoreError::new(Outage)) } else { Ok(now.position) }
    }

    /// Follows a shared store's log, forever: whenever a read waits, and every so often.
    pub async fn follow(self: Arc<Self>) {
        let Some(rounds) = &self.rounds else { return };
        loop {
            drop(timeout(rounds.poll, rounds.asked.notified()).await);
            // Requests that have already arrived get to share this round.
            yield_now().await;
            let (began, round) = (Instant::now(), rounds.begun.fetch_add(1, SeqCst) + 1);
            let is_crowded = rounds.waiting.swap(0, SeqCst) >= CROWD;
            if let Err(error) = self.reach_head(rounds).await {
                rounds.lose_contact(error);
                sleep(RETRY_AFTER).await;
            } else if rounds.contact.send_replace(Contact { round, began, is_lost: false }).is_lost
            {
                tracing::info!("the store answers again");
            }
            if is_crowded {
                sleep_until(began + CROWDED_ROUNDS_EVERY).await;
            }
        }
    }

    /// Reads wait out any backlog, as long as the store keeps answering.
    async fn reach_head(&self, rounds: &Rounds) -> Result<()> {
        let head = self.read_on_patiently(rounds).await?;
        while self.progress().position < head {
            self.read_on_patiently(rounds).await?;
        }
        Ok(())
    }

    /// One miss proves nothing, since it may be this process that stood still. The second attempt
    /// goes on past its deadline, so that a slow store is still followed.
    async fn read_on_patiently(&self, rounds: &Rounds) -> Result<Position> {
        let patience = rounds.settings.stale_after / 2;
        if let Ok(Ok(head)) = timeout(patience, self.read_on()).await {
            return Ok(head);
        }
        let mut again = pin!(self.read_on());
        if let Ok(result) = timeout(patience, &mut again).await {
            return result;
        }
        rounds.lose_contact("it takes longer than feed.stale_after");
        again.await
    }
}
