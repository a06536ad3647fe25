//! Copies the write-ahead log into the database while commits go on.
//!
//! SQLite would do it within a commit, and hold up all writes for tenths of a second.

use std::sync::Arc;
use std::time::Duration;

use rusqlite::Connection;
use tokio::sync::Mutex;

use super::LOCK_WAIT;
use super::pool::Pool;
use crate::store::Result;

/// Ten times SQLite's default. A page that many commits changed is then copied once for all of them.
const DUE_PAGES: i64 = 10_000;
/// If commits outrun the copying, SQLite stops them for a checkpoint of its own at this size.
pub const MAX_PAGES: i64 = 3 * DUE_PAGES;
/// Each pass copies what was committed during the one before.
const PASSES: usize = 3;
const TRUNCATE_WAIT: Duration = Duration::from_millis(250);

pub struct Checkpoints {
    /// A connection of its own.
    pub copier: Pool,
    /// It is held for the length of a checkpoint, since SQLite refuses a second one.
    running: Arc<Mutex<()>>,
}

/// Whether the log has grown enough for a checkpoint.
pub fn is_due(db: &Connection) -> bool {
    let pages = db.query_one("PRAGMA wal_checkpoint(NOOP)", [], |row| row.get::<_, i64>(1));
    pages.is_ok_and(|pages| pages >= DUE_PAGES)
}

fn copy(db: &mut Connection) -> Result<()> {
    Ok(db.query_one("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?)
}

impl Checkpoints {
    pub fn new(copier: Pool) -> Self {
        Self { copier, running: Arc::default() }
    }

    /// Starts a checkpoint in the background, unless one is running.
    pub fn start(&self, writer: &Pool) {
        let Ok(running) = self.running.clone().try_lock_owned() else { return };
        let (copier, writer) = (self.copier.clone(), writer.clone());
        tokio::spawn(async move {
            let _running = running;
            let copied = copier.run(|db| (0..PASSES).try_for_each(|_| copy(db))).await;
            // The log starts over only if all of it is copied, so the last few pages are copied between two commits.
            if let Err(error) = copied.and(writer.run(copy).await) {
                tracing::debug!(%error, "a checkpoint failed, and the next commit starts another");
            }
        });
    }

    /// Empties the log's file if readers allow it soon. Other checkpoints never shrink it, and cannot
    /// restart it while reads overlap without a break.
    pub async fn truncate(&self, writer: &Pool) -> Result<()> {
        let _running = self.running.lock().await;
        let truncate = |db: &mut Connection| {
            db.busy_timeout(TRUNCATE_WAIT)?;
            let is_busy = db.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
            db.busy_timeout(LOCK_WAIT)?;
            Ok(is_busy?)
        };
        if writer.run(truncate).await? {
            tracing::warn!(
                "a long read keeps the write-ahead log, and deleted text in it, on disk"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::sqlite::connect;

    #[tokio::test]
    async fn a_checkpoint_lets_the_log_start_over_and_a_truncation_waits_for_it() {
        let folder = tempfile::tempdir().unwrap();
        let [writer, copier] =
            [(); 2].map(|()| Pool::new(vec![connect(&folder.path().join("db"), 64).unwrap()]));
        let checkpoints = Checkpoints::new(copier);
        let is_due_after = async |sql: &'static str| {
            writer.run(move |db| Ok(db.execute_batch(sql).map(|()| is_due(db))?)).await.unwrap()
        };
        let create = "PRAGMA page_size = 512; PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0; CREATE TABLE t (b)";
        let [small, large] =
            ["INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (zeroblob(6000000))"];
        assert!(
            !is_due_after(create).await && is_due_after(large).await && is_due_after(small).await
        );

        checkpoints.start(&writer);
        drop(checkpoints.running.lock().await);
        assert!(!is_due_after(small).await && is_due_after(large).await);

        checkpoints.start(&writer);
        checkpoints.truncate(&writer).await.unwrap();
        assert_eq!(folder.path().join("db-wal").metadata().unwrap().len(), 0);
    }
}
