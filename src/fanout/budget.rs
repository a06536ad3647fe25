//! Holds the large lane to so many timeline writes a second.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::Fanout;

/// How soon a waiting lane notices a pause or a new budget.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// What was not used lately can be made up for, since a sleep always ends late.
const CARRIED_SECONDS: f64 = 0.05;

/// The writes that may still be made, as of a moment. A call may overdraw it.
pub struct Budget(Mutex<(f64, Instant)>);

impl Default for Budget {
    fn default() -> Self {
        Self(Mutex::new((0.0, Instant::now())))
    }
}

impl Fanout {
    /// Waits until earlier calls are paid for. False if fan-out has been paused meanwhile.
    pub(super) async fn spend(&self, writes: usize) -> bool {
        let (balance, since) = &mut *self.budget.0.lock().await;
        loop {
            let rate = self.policy().large_lane_writes as f64 / self.duty().workers.max(1) as f64;
            let earned = std::mem::replace(since, Instant::now()).elapsed().as_secs_f64() * rate;
            *balance = (*balance + earned).min(rate * CARRIED_SECONDS);
            if rate == 0.0 {
                *balance = 0.0;
                return true;
            } else if *balance >= 0.0 {
                *balance -= writes as f64;
                return true;
            } else if self.view.progress().paused {
                return false;
            }
            sleep(
                Duration::from_secs_f64(-*balance / rate)
                    .clamp(Duration::from_millis(1), LOOK_EVERY),
            )
            .await;
        }
    }
}
