//! One lane's worker. It keeps nothing that matters: the marks are the only record of progress, so
//! a retry, a second worker and timelines that went back in time are all harmless.

use std::collections::BTreeSet;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout};

use super::Fanout;
use super::round::Round;
use crate::log_limiter::LogLimiter;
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
    /// Each bucket's last known state. `None` for the buckets that this round skips.
    states: Vec<Option<BucketState>>,
    /// When each bucket failed, until it is tried again. Meanwhile the others go on without it.
    failures: Vec<Option<Instant>>,
    void_below: Position,
    warnings: LogLimiter,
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
        let (states, failures) = self.timelines.buckets().all().map(|_| (None, None)).unzip();

        let mut worker = Worker {
            fanout: self,
            lane,
            states,
            failures,
            void_below: Position::ZERO,
            warnings: LogLimiter::default(),
        };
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
                    sleep(worker.fanout.idle_delay).await;
                    let has_failures = worker.failures.iter().any(Option::is_some);
                    let max_wait = if has_failures { RETRY_AFTER } else { RECHECK_EVERY };
                    drop(timeout(max_wait, advanced.changed()).await);
                }
                Err(error) => {
                    worker.note_failure(&*error);
                    sleep(RETRY_AFTER).await;
                }
            }
        }
    }
}

impl Worker {
    /// Delivers one round. It goes no further than the view, because the view's cached followers must
    /// be at least as new as the events that are delivered.
    async fn step(&mut self) -> Result<Backlog> {
        let Progress { position: head, paused, .. } = self.fanout.view.progress();
        self.open_buckets(head).await;
        let marks: BTreeSet<_> =
            self.states.iter().flatten().map(|it| it.marks[self.lane]).collect();
        // Check that the store still has each mark's event. Advancing a mark would hide that it
        // belongs to writes which the store has lost.
        for mark in &marks {
            self.fanout.view.check_is_logged(mark.event()).await?;
        }
        let Some(&from) = marks.first().filter(|mark| mark.position() < head) else {
            return Ok(Backlog::Empty);
        };

        // A pause stops deliveries. The log is still asked for no events, so that buckets behind a
        // reset or the trimmed log are noticed and started over.
        let max_events = EVENTS_PER_ROUND * self.fanout.timelines.entries_per_reader();
        let span = Span { above: from.position(), through: head };
        let Some(events) = self.events(span, if paused { 0 } else { max_events }).await? else {
            return Ok(Backlog::Unknown);
        };
        if paused {
            return Ok(Backlog::Empty);
        }

        let Fanout { view, store, sizes, .. } = &*self.fanout;
        let through = events.get(max_events - 1).map_or(head, |last| last.position);
        let round =
            Round::gather((view, &**store), self.lane, from, (&events, through), *sizes).await?;
        let has_kept_states = self.deliver(&round).await;
        self.count_lags(&events);
        let is_done = |state: &BucketState| state.marks[self.lane].position() >= head;
        let is_empty = has_kept_states && self.states.iter().flatten().all(is_done);
        Ok(if is_empty { Backlog::Empty } else { Backlog::Unknown })
    }

    /// Records the delivery lag of the round's events that have reached all of this worker's buckets.
    fn count_lags(&self, events: &[Event]) {
        let reached = self.states.iter().flatten().map(|it| it.marks[self.lane].position()).min();
        let now_ms = self.fanout.clock.now_ms();
        for event in events.iter().take_while(|event| Some(event.position) <= reached) {
            if event.lane() == Some(self.lane) {
                self.fanout.metrics.count_delivery(self.lane, now_ms.saturating_sub(event.unix_ms));
            }
        }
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

    async fn open_buckets(&mut self, head: Position) {
        let (duty, mut unknown) = (self.fanout.duty(), Vec::new());
        for (index, (state, failure)) in self.states.iter_mut().zip(&mut self.failures).enumerate()
        {
            failure.take_if(|at| at.elapsed() >= RETRY_AFTER);
            if failure.is_some() || !duty.covers(Bucket(index)) {
                *state = None;
            } else if state.is_none() {
                unknown.push(index);
            }
        }
        let (timelines, void_below) = (&*self.fanout.timelines, self.void_below);
        let opened = stream::iter(unknown).map(|index| async move {
            (index, timelines.open(Bucket(index), void_below, head).await.map(Some))
        });
        let results = opened.buffered(BUCKETS_AT_ONCE).collect().await;
        self.record(results);
    }

    /// Returns false if a bucket turned out to have lost its state.
    async fn deliver(&mut self, round: &Round) -> bool {
        let (fanout, states) = (&*self.fanout, self.states.clone());
        let calls = round.calls(self.lane, (fanout.timelines.buckets(), &states), fanout.sizes);
        let work = states.into_iter().zip(calls).enumerate();
        let work: Vec<_> =
            work.filter_map(|(index, (it, calls))| Some((index, it?, calls))).collect();
        let results: Vec<_> = stream::iter(work)
            .map(|(index, state, calls)| async move { (index, fanout.send(state, calls).await) })
            .buffered(BUCKETS_AT_ONCE)
            .collect()
            .await;
        let has_kept_states = !results.iter().any(|(_, result)| matches!(result, Ok(None)));
        self.record(results);
        has_kept_states
    }

    fn record(&mut self, results: Vec<(usize, timelines::Result<Option<BucketState>>)>) {
        for (index, result) in results {
            if let Ok(Some(state)) = &result {
                self.fanout.last_marks.lock()[index][self.lane] = state.marks[self.lane].position();
            }
            self.states[index] = result.unwrap_or_else(|error| {
                self.failures[index] = Some(Instant::now());
                self.note_failure(&error);
                None
            });
        }
    }

    fn note_failure(&self, error: &dyn Error) {
        self.fanout.counters[self.lane].retries.fetch_add(1, Relaxed);
        if self.warnings.is_due() {
            tracing::warn!(%error, lane = ?self.lane, "fan-out failed and will keep trying");
        }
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
            if call.lane == Lane::Large
                && !call.inserts.is_empty()
                && !self.spend(call.inserts.len()).await
            {
                break;
            }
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
            // Timelines in this process answer without yielding. Yield here, so that a large post
            // does not keep reads and the other lane off this thread.
            if call.inserts.len() >= self.sizes.call_entries / 8 {
                tokio::task::yield_now().await;
            }
        }
        Ok(Some(state))
    }
}
