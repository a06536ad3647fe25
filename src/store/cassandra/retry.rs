//! Tries a call again, for long work that must outlast a failover.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::store::Result;

const RETRY_AFTER: Duration = Duration::from_millis(200);

/// Makes a call until it succeeds, or has failed for as long as `patience`.
pub async fn retrying<T, Call: Future<Output = Result<T>>>(
    patience: Duration,
    call: impl Fn() -> Call,
) -> Result<T> {
    let began = Instant::now();
    loop {
        match call().await {
            Err(_) if began.elapsed() < patience => sleep(RETRY_AFTER).await,
            result => return result,
        }
    }
}
