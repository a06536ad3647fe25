//! Keeps a fault that lasts from filling the log.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

pub struct LogLimiter(DefaultDirectRateLimiter);

impl Default for LogLimiter {
    fn default() -> Self {
        Self::once_every(Duration::from_secs(10))
    }
}

impl LogLimiter {
    pub fn per_second(lines: NonZeroU32) -> Self {
        Self(RateLimiter::direct(Quota::per_second(lines)))
    }

    pub fn once_every(period: Duration) -> Self {
        let unlimited = Quota::per_second(NonZeroU32::MAX);
        Self(RateLimiter::direct(Quota::with_period(period).unwrap_or(unlimited)))
    }

    /// True at first, and then once in a while.
    pub fn is_due(&self) -> bool {
        self.0.check().is_ok()
    }
}
