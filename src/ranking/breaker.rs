//! A circuit breaker. It stops the calls to a ranker that keeps failing, except for an occasional
//! probe.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Failure;
use crate::log_limiter::LogLimiter;
use crate::model::UserId;

pub struct Breaker {
    failures_to_open: u32,
    probe_interval: Duration,
    state: Mutex<State>,
    warnings: LogLimiter,
}

#[derive(Default)]
struct State {
    failures_in_a_row: u32,
    /// Set if all of those failures were for one reader. The fault may then be in that reader's feed,
    /// so calls for other readers still go through.
    sole_reader: Option<UserId>,
    /// When the next probe is due. It is set only while the breaker is open.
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
    pub fn new(failures_to_open: u32, probe_interval: Duration) -> Self {
        Self {
            failures_to_open,
            probe_interval,
            state: Mutex::default(),
            warnings: LogLimiter::default(),
        }
    }

    pub fn is_open(&self, reader: &UserId) -> bool {
        self.state.lock().stops(reader)
    }

    pub fn is_probe_due(&self) -> bool {
        self.state.lock().next_probe.is_some_and(|due| due <= Instant::now())
    }

    /// Whether a background call may be made. If the call is the probe, the next probe is scheduled
    /// at once, so that a probe which never reports back cannot keep the breaker open.
    pub fn admits_in_background(&self, reader: &UserId) -> bool {
        let mut state = self.state.lock();
        let stops = state.stops(reader);
        match state.next_probe.as_mut().filter(|_| stops) {
            None => true,
            Some(due) if *due > Instant::now() => false,
            Some(due) => {
                *due = Instant::now() + self.probe_interval;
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
        // `Busy` does not count towards opening. It only means that all connections are in use, and
        // the calls that get one are still served.
        if !matches!(cause, Failure::Busy) {
            let is_sole =
                state.failures_in_a_row == 0 || state.sole_reader.as_ref() == Some(reader);
            state.sole_reader = is_sole.then(|| reader.clone());
            state.failures_in_a_row = state.failures_in_a_row.saturating_add(1);
        }
        let opens = state.failures_in_a_row >= self.failures_to_open && state.next_probe.is_none();
        if opens {
            state.next_probe = Some(Instant::now() + self.probe_interval);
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
