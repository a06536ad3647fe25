//! A shared store's time, which all nodes go by, so that their own clocks have no effect.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::clock::{Clock, millis};

/// An answer that took longer says too little about the time.
const MAX_ROUND_TRIP: Duration = Duration::from_millis(250);

pub struct StoreClock {
    origin: Instant,
    /// The store's time at the origin.
    origin_ms: AtomicU64,
}

impl StoreClock {
    pub fn new(store_ms: u64) -> Arc<Self> {
        Arc::new(Self { origin: Instant::now(), origin_ms: store_ms.into() })
    }

    /// Takes the time that the store has just given, in answer to a call made at `asked`.
    pub fn set(&self, store_ms: u64, asked: Instant) {
        let origin_ms = store_ms.saturating_sub(millis(self.origin.elapsed()));
        if asked.elapsed() < MAX_ROUND_TRIP {
            self.origin_ms.store(origin_ms, Relaxed);
        } else {
            self.origin_ms.fetch_max(origin_ms, Relaxed);
        }
    }

    pub fn into_clock(self: Arc<Self>) -> Clock {
        Clock::new(move || self.origin_ms.load(Relaxed) + millis(self.origin.elapsed()))
    }
}
