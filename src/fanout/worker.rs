//! One lane's worker. It keeps nothing that matters: the marks are the only record of progress, so
//! a retry, a second worker and timelines that went back in time are all harmless.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout};

use super::Fanout;
use super::round::Round;
use crate::model::{Event, Lane, Position, Span};
use crate::timelines::{self, Bucket, BucketState, Delivered, Delivery};
use crate::view::Progress;

const EVENTS_PER_ROUND: usize = 1_024;
const BUCKETS_AT_ONCE: usize = 16;
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// How often the buckets' states are read again, to find lost ones while nothing is written.
const RECHECK_EVERY: Duration = Duration::from_secs(1);

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

struct Worker {
    fanout: Arc<Fanout>,
    lane: Lane,
    /// What each bucket last said of itself.
    states: Vec<Option<BucketState>>,
    void_below: Position,
}

#[derive(PartialEq)]
enum Backlog {
    Empty,
    Unknown,
}

impl Fanout {
    /// Delivers a lane, forever.
    pub async fn run_lane(self: Arc<Self>, lane: Lane) {
        let mut advanced = self.view.watch();
        let states = self.timelines.buckets().all().map(|_| None).collect();
        let mut worker = Worker { fanout: self, lane, states, void_below: Position::ZERO };
        let mut checked = Instant::now();
        loop {
            if checked.elapsed() >= RECHECK_EVERY {
                worker.states.fill(None);
                checked = Instant::now();
            }
            advanced.mark_unchanged();
            match worker.step().await {
                Ok(Backlog::Unknown) => tokio::task::yield_now().await,
                Ok(Backlog::Empty) => {
                    sleep(worker.fanout.rest).await;
                    drop(timeout(RECHECK_EVERY, advanced.changed()).await);
                }
                Err(error) => {
                    worker.fanout.counters[lane].retries.fetch_add(1, Relaxed);
                    tracing::warn!(%error, ?lane, "fan-out failed and will try again");
                    sleep(RETRY_AFTER).await;
                }
            }
        }
    }
}

impl Worker {
    /// Goes no further than the view, so that a rebuild's barrier covers every mark.
    async fn step(&mut self) -> Result<Backlog> {
        let Progress { position: head, paused } = self.fanout.view.progress();
        let states = self.open_buckets(head).await?;
        let marks = states.iter().map(|state| state.marks[self.lane]);
        let Some(from) = marks.min().filter(|mark| mark.position() < head) else {
            return Ok(Backlog::Empty);
        };

        // A pause stops deliveries, but void buckets are still noticed and started over.
        let span = Span { above: from.position(), through: head };
        let Some(events) = self.events(span, if paused { 0 } else { EVENTS_PER_ROUND }).await?
        else {
            return Ok(Backlog::Unknown);
        };
        if paused {
            return Ok(Backlog::Empty);
        }

        let Fanout { view, store, sizes, .. } = &*self.fanout;
        let through = events.get(EVENTS_PER_ROUND - 1).map_or(head, |last| last.position);
        let round =
            Round::gather((view, &**store), self.lane, from, (&events, through), *sizes).await?;
        self.deliver(&round, states).await?;
        let is_done = |state: &Option<BucketState>| {
            state.is_some_and(|state| state.marks[self.lane].position() >= head)
        };
        Ok(if self.states.iter().all(is_done) { Backlog::Empty } else { Backlog::Unknown })
    }

    /// `None` if the log cannot bring the buckets up to date, so that they must start over.
    async fn events(&mut self, span: Span, limit: usize) -> Result<Option<Vec<Event>>> {
        let Fanout { store, view, .. } = &*self.fanout;
        if let Some(events) = view.events(span, limit) {
            return Ok(Some(events));
        }
        let events = store.log(span, limit).await?;
        if span.above < events.log.void_below() {
            view.catch_up(events.log.head).await?;
            self.void_below = events.log.void_below();
            self.states.fill(None);
            return Ok(None);
        }
        Ok(Some(events.value))
    }

    async fn open_buckets(&mut self, head: Position) -> Result<Vec<BucketState>> {
        let mut states = Vec::with_capacity(self.states.len());
        for (index, known) in self.states.iter_mut().enumerate() {
            let state = match *known {
                Some(state) => state,
                None => self.fanout.timelines.open(Bucket(index), self.void_below, head).await?,
            };
            states.push(*known.insert(state));
        }
        Ok(states)
    }

    /// A bucket that fails does not keep the others from their share of the round.
    async fn deliver(&mut self, round: &Round, states: Vec<BucketState>) -> Result<()> {
        let (fanout, lane) = (&*self.fanout, self.lane);
        let calls = round.calls(lane, (fanout.timelines.buckets(), &states), fanout.sizes);
        let results: Vec<_> = stream::iter(states.into_iter().zip(calls))
            .map(|(state, calls)| fanout.send(state, calls))
            .buffered(BUCKETS_AT_ONCE)
            .collect()
            .await;
        self.states = results.iter().map(|result| *result.as_ref().unwrap_or(&None)).collect();
        Ok(results.into_iter().try_for_each(|result| result.map(drop))?)
    }
}

impl Fanout {
    /// Makes one bucket's calls in order, and returns its state after them.
    async fn send(
        &self,
        mut state: BucketState,
        calls: Vec<Delivery>,
    ) -> timelines::Result<Option<BucketState>> {
        for call in calls {
            let counters = &self.counters[call.lane];
            match self.timelines.deliver(&call).await? {
                Delivered::Applied { inserted } => {
                    counters.inserts.fetch_add(inserted, Relaxed);
                    state.marks[call.lane] = call.to;
                }
                Delivered::Refused(actual) => {
                    counters.retries.fetch_add(1, Relaxed);
                    return Ok(actual);
                }
            }
            // Timelines in this process answer without yielding, and a large post must not hold
            // the thread against reads and the other lane.
            if call.inserts.len() >= self.sizes.call_entries / 8 {
                tokio::task::yield_now().await;
            }
        }
        Ok(Some(state))
    }
}
