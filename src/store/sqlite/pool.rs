//! Lends connections to tokio's blocking threads.

use std::cell::Cell;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;

use crate::store::{Busy, MAX_WAITING, Result, StoreError};

/// Its clones lend the same connections.
#[derive(Clone)]
pub struct Pool {
    idle: Arc<Mutex<Vec<Connection>>>,
    permits: Arc<Semaphore>,
    queue_slots: Arc<Semaphore>,
    pub niceness: u8,
}

impl Pool {
    pub fn new(connections: Vec<Connection>) -> Self {
        let permits = Arc::new(Semaphore::new(connections.len()));
        Self {
            idle: Arc::new(Mutex::new(connections)),
            permits,
            queue_slots: Semaphore::new(MAX_WAITING).into(),
            niceness: 0,
        }
    }

    /// Once started, the work runs to its end even if the caller goes away.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let slot = self.queue_slots.try_acquire().map_err(|_| StoreError::new(Busy))?;
        let permit = self.permits.clone().acquire_owned().await.map_err(StoreError::new)?;
        drop(slot);
        let (idle, niceness) = (self.idle.clone(), self.niceness);
        let task = tokio::task::spawn_blocking(move || {
            lower_priority(niceness);
            let mut db = idle.lock().pop().ok_or_else(|| StoreError::new("lost a connection"))?;
            let result = work(&mut db);
            idle.lock().push(db);
            drop(permit);
            result
        });
        task.await.map_err(StoreError::new)?
    }
}

/// Once for each thread. Only Linux has a priority for each.
fn lower_priority(niceness: u8) {
    thread_local!(static IS_LOWERED: Cell<bool> = const { Cell::new(false) });
    if cfg!(target_os = "linux")
        && !IS_LOWERED.replace(true)
        && let Err(error) = rustix::process::nice(niceness.into())
    {
        tracing::debug!(%error, "a thread of the store keeps its priority");
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn only_the_working_thread_lowers_its_priority_and_only_once() {
        let niceness = || rustix::process::getpriority_process(None).unwrap();
        let (before, db) = (niceness(), Connection::open_in_memory().unwrap());
        let pool = Pool { niceness: 7, ..Pool::new(vec![db]) };
        for _ in 0..20 {
            assert_eq!(pool.run(move |_| Ok(niceness())).await.unwrap(), (before + 7).min(19));
        }
        assert_eq!(niceness(), before);
    }

    #[test]
    fn the_queue_is_bounded_and_a_caller_who_leaves_frees_a_place() {
        let pool = Pool::new(Vec::new());
        let mut waiting: Vec<_> =
            (0..MAX_WAITING).map(|_| Box::pin(pool.run(|_| Ok(())))).collect();
        assert!(waiting.iter_mut().all(|call| call.now_or_never().is_none()));
        assert!(pool.run(|_| Ok(())).now_or_never().unwrap().unwrap_err().is_busy());
        waiting.pop();
        assert!(pool.run(|_| Ok(())).now_or_never().is_none());
    }
}
