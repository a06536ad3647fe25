//! Serves only a few of one user's reads at a time, and has their others wait.
//!
//! Within their rate limit, a user could otherwise fill the queues for the store and the cores with
//! one burst. The node would count that as overload, and refuse everybody.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::{Code, Problem};
use crate::cores::{self, Shards};
use crate::model::UserId;

const SERVED_AT_ONCE: usize = 4;
const MAX_IN_PROGRESS: usize = 512;
const SHARDS_PER_CORE: usize = 16;

/// Each user's reads in progress. A user who has none has no entry.
pub struct ReadsInProgress {
    shards: Shards<Shard>,
}

type Shard = Arc<Mutex<HashMap<UserId, UserReads>>>;

impl Default for ReadsInProgress {
    fn default() -> Self {
        Self { shards: Shards::new(SHARDS_PER_CORE * cores::count(), Shard::default) }
    }
}

struct UserReads {
    /// The number of reads that are being served or are waiting.
    count: usize,
    permits: Arc<Semaphore>,
}

/// The read is in progress until this is dropped.
pub struct ReadPermit {
    shard: Shard,
    user: UserId,
    permit: Option<OwnedSemaphorePermit>,
}

impl ReadsInProgress {
    pub async fn admit(&self, user: &UserId) -> Result<ReadPermit, Problem> {
        let shard = self.shards.of(user).clone();
        let permits = Self::register(&shard, user)?;
        // The guard is made before the wait, so that its `Drop` lowers the count even if the request
        // is cancelled while it waits.
        let mut read = ReadPermit { shard, user: user.clone(), permit: None };
        read.permit = permits.acquire_owned().await.ok();
        Ok(read)
    }

    fn register(shard: &Shard, user: &UserId) -> Result<Arc<Semaphore>, Problem> {
        let mut users = shard.lock();
        let none_yet = || UserReads { count: 0, permits: Semaphore::new(SERVED_AT_ONCE).into() };
        let reads = users.entry(user.clone()).or_insert_with(none_yet);
        if reads.count >= MAX_IN_PROGRESS {
            let detail = format_args!("this user has {MAX_IN_PROGRESS} reads in progress already");
            return Err(Problem::new(Code::RateLimited, detail));
        }
        reads.count += 1;
        Ok(reads.permits.clone())
    }
}

impl Drop for ReadPermit {
    fn drop(&mut self) {
        let mut users = self.shard.lock();
        match users.get_mut(&self.user) {
            Some(reads) if reads.count > 1 => reads.count -= 1,
            _ => drop(users.remove(&self.user)),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::task::unconstrained;

    use super::*;

    #[test]
    fn a_users_reads_wait_only_for_their_own_and_leave_nothing_behind() {
        let reads = ReadsInProgress::default();
        let (ana, bo) = ("ana".parse().unwrap(), "bo".parse().unwrap());
        let mut waiting: Vec<_> =
            (0..MAX_IN_PROGRESS).map(|_| Box::pin(unconstrained(reads.admit(&ana)))).collect();
        let mut served: Vec<_> = waiting.iter_mut().filter_map(FutureExt::now_or_never).collect();
        assert_eq!(served.len(), SERVED_AT_ONCE);
        assert!(reads.admit(&ana).now_or_never().unwrap().is_err());
        assert!(reads.admit(&bo).now_or_never().unwrap().is_ok());

        served.pop();
        assert!((&mut waiting[SERVED_AT_ONCE]).now_or_never().unwrap().is_ok());
        drop((waiting, served));
        assert!(reads.shards.iter().all(|shard| shard.lock().is_empty()));
    }
}
