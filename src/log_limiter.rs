//! Keeps a fault that lasts from filling the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub struct LogLimiter {
    times: u32,
    every: Duration,
    /// When this period began, and how often it has been due since.
    period: Mutex<Option<(Instant, u32)>>,
}

impl Default for LogLimiter {
    fn default() -> Self {
        Self::at_most(1, Duration::from_secs(10))
    }
}

impl LogLimiter {
    pub fn at_most(times: u32, every: Duration) -> Self {
        Self { times, every, period: Mutex::default() }
    }

    /// True at first, and then once in a while.
    pub fn is_due(&self) -> bool {
        let mut period = self.period.lock();
        period.take_if(|(began, _)| began.elapsed() >= self.every);
        let (_, times) = period.get_or_insert_with(|| (Instant::now(), 0));
        *times = times.saturating_add(1);
        *times <= self.times
    }
}
