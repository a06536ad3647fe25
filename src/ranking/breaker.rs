//! Stops calling a ranker that keeps failing, but for a probe now and then.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Failure;
use crate::log_limiter::LogLimiter;
use crate::model::UserId;

pub struct Breaker {
    opens_at: u32,
    rest: Duration,
    state: Mutex<State>,
    warnings: LogLimiter,
}

#[derive(Default)]
struct State {
    failures_in_a_row: u32,
    /// Set if all of those were one reader's. Then the fault may be in their feed, and others still get through.
    sole_reader: Option<UserId>,
    /// Set while it is open.
    next_probe: Option<Instant>,
    last_failure: Option<Failure>,
}

impl State {
    fn stops(&self, reader: &UserId) -> bool {
        self.next_probe.is_some() && self.sole_reader.as_ref().is_none_or(|sole| sole == reader)
    }
}

pub struct Health {
    pub is_open: bool,
    pub last_failure: Option<Failure>,
}

impl Breaker {
    pub fn new(opens_at: u32, rest: Duration) -> Self {
        Self { opens_at, rest, state: Mutex::default(), warnings: LogLimiter::default() }
    }

    pub fn is_open(&self, reader: &UserId) -> bool {
        self.state.lock().stops(reader)
    }

    pub fn is_probe_due(&self) -> bool {
        self.state.lock().next_probe.is_some_and(|due| due <= Instant::now())
    }

    /// Whether a call that no reader waits for may be made. If it is the probe, the next is a rest
    /// away however this one ends, so one that is lost cannot keep the breaker open.
    pub fn admits_in_background(&self, reader: &UserId) -> bool {
        let mut state = self.state.lock();
        let stops = state.stops(reader);
        match state.next_probe.as_mut().filter(|_| stops) {
            None => true,
            Some(due) if *due > Instant::now() => false,
            Some(due) => {
                *due = Instant::now() + self.rest;
                true
            }
        }
    }

    pub fn succeeded(&self) {
        let mut state = self.state.lock();
        state.failures_in_a_row = 0;
        let was_open = state.next_probe.take().is_some();
        drop(state);
        if was_open {
            tracing::info!("the ranker answers again");
        }
    }

    pub fn failed(&self, reader: &UserId, cause: &Failure) {
        let mut state = self.state.lock();
        state.last_failure = Some(cause.clone());
        // A ranker that is merely asked too much at once still serves those who reach it.
        if !matches!(cause, Failure::Busy) {
            let is_sole =
                state.failures_in_a_row == 0 || state.sole_reader.as_ref() == Some(reader);
            state.sole_reader = is_sole.then(|| reader.clone());
            state.failures_in_a_row = state.failures_in_a_row.saturating_add(1);
        }
        let opens = state.failures_in_a_row >= self.opens_at && state.next_probe.is_none();
        if opens {
            state.next_probe = Some(Instant::now() + self.rest);
        }
        drop(state);
        if opens {
            tracing::warn!(%cause, "the ranker keeps failing: feeds are in time order until it answers");
        } else if self.warnings.is_due() {
            tracing::warn!(%cause, "the ranker failed");
        }
    }

    pub fn health(&self) -> Health {
        let state = self.state.lock();
        Health { is_open: state.next_probe.is_some(), last_failure: state.last_failure.clone() }
    }
}
