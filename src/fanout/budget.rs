//! Limits how many timeline writes the large lane makes each second.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::Fanout;

/// How soon a waiting lane notices a pause or a new budget.
const CHECK_EVERY: Duration = Duration::from_millis(100);
/// A delivery may have more writes than the limiter admits at once, so it takes them from the budget
/// in parts, each as large as the budget allows in this time. The limiter's burst is two parts, which
/// makes up for sleeps that end late.
const PART: Duration = Duration::from_millis(25);

type Limiter = RateLimiter<NotKeyed, InMemoryState, RuntimeClock, NoOpMiddleware<Instant>>;

/// The time of the runtime's timers, which tests simulate.
struct RuntimeClock;

impl Clock for RuntimeClock {
    type Instant = Instant;

    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }
}

/// The large lane's rate limiter, once one is needed. It is replaced when the quota changes.
#[derive(Default)]
pub struct Budget(Mutex<Option<QuotaLimiter>>);

/// A limiter, and the quota that it was made with.
struct QuotaLimiter {
    quota: Quota,
    limiter: Limiter,
}

impl Fanout {
    /// This node's share of the budget, or `None` if there is no limit.
    fn quota(&self) -> Option<Quota> {
        let workers = Duration::from_secs(self.duty().workers.max(1) as u64);
        let per_write = workers.checked_div(self.policy().large_lane_writes.try_into().ok()?)?;
        let part = PART.as_nanos().checked_div(per_write.as_nanos())?.max(1);
        Some(Quota::with_period(per_write)?.allow_burst(NonZeroU32::new(2 * part as u32)?))
    }

    /// Waits until the budget allows this many writes. Returns false if fan-out was paused meanwhile.
    pub(super) async fn spend(&self, writes: usize) -> bool {
        let mut current = self.budget.0.lock().await;
        let mut unpaid = u32::try_from(writes).unwrap_or(u32::MAX);
        while let Some(quota) = self.quota()
            && let Some(part) = NonZeroU32::new(unpaid.min(quota.burst_size().get() / 2))
        {
            current.take_if(|old| old.quota != quota);
            let new =
                || QuotaLimiter { quota, limiter: Limiter::direct_with_clock(quota, RuntimeClock) };
            match current.get_or_insert_with(new).limiter.check_n(part) {
                Ok(Err(_)) if self.view.progress().paused => return false,
                Ok(Err(refusal)) => {
                    sleep(refusal.wait_time_from(RuntimeClock.now()).min(CHECK_EVERY)).await;
                }
                _ => unpaid -= part.get(),
            }
        }
        true
    }
}
