//! The wall clock, as a value that is handed to whoever needs the date.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// It may step in either direction, so nothing that must be ordered or exact relies on it.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> u64 + Send + Sync>);

impl Clock {
    pub fn new(unix_ms: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        Self(Arc::new(unix_ms))
    }

    pub fn system() -> Self {
        Self::new(|| SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis))
    }

    pub fn now_ms(&self) -> u64 {
        (self.0)()
    }

    pub fn ago_ms(&self, age: Duration) -> u64 {
        self.now_ms().saturating_sub(millis(age))
    }
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// In UTC, with milliseconds.
pub fn rfc_3339(unix_ms: u64) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(unix_ms.cast_signed()).unwrap_or_default())
}

/// A time in Unix milliseconds, which is written in RFC 3339 form.
pub struct Time(pub u64);

impl Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&rfc_3339(self.0))
    }
}

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ms =
            text.parse().ok().and_then(|it: jiff::Timestamp| it.as_millisecond().try_into().ok());
        ms.map(Self).ok_or("must be an RFC 3339 time, like 2026-10-08T10:15:00Z, from 1970 on")
    }
}
