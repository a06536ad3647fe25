//! The embedded store: one SQLite file in WAL mode, with one writer and a few readers.

mod checkpoints;
mod pool;
mod schema;
mod statements;
mod transaction;

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};

use self::checkpoints::Checkpoints;
use self::pool::Pool;
pub use self::schema::OpenError;
use self::transaction::Transaction;
use super::backend::{Backend, Session, SessionPurpose, Urgency};
use super::request::{Reply, Request};
use super::tables::Source;
use super::{DiskFull, Result, StoreError};

/// Every commit empties a reader's cache, and a small one reuses its memory within a query.
const READER_CACHE_KIB: i64 = 512;
const WRITER_CACHE_KIB: i64 = 32 << 10;
const IMPORT_CACHE_KIB: i64 = 16 << 10;
const LOCK_WAIT: Duration = Duration::from_secs(5);

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::new(DiskFull),
            _ => Self::new(error.to_string()),
        }
    }
}

/// How many connections read. Both lanes, the policy and a scan can be busy while each core still finds one.
pub fn readers() -> usize {
    crate::cores::count().clamp(2, 64) + 4
}

pub struct SqliteStore {
    readers: Pool,
    writer: Pool,
    checkpoints: Checkpoints,
    cursor_key: [u8; 32],
}

impl SqliteStore {
    pub fn open(path: &Path) -> std::result::Result<Self, OpenError> {
        let mut writer = connect(path, WRITER_CACHE_KIB)?;
        // This overwrites the bytes of a deleted post instead of leaving them in free space.
        writer.pragma_update(None, "secure_delete", true)?;
        schema::migrate(&mut writer)?;
        writer.pragma_update(None, "journal_mode", "WAL")?;
        writer.pragma_update(None, "wal_autocheckpoint", checkpoints::MAX_PAGES)?;
        Self::with_writer(path, writer)
    }

    /// For reading a database that a server may hold. It must exist.
    pub fn open_read_only(path: &Path) -> std::result::Result<Self, OpenError> {
        let writer = connect(path, READER_CACHE_KIB)?;
        writer.pragma_update(None, "query_only", true)?;
        schema::check_is_current(&writer)?;
        Self::with_writer(path, writer)
    }

    pub fn open_copy(path: &Path, copy: &Path) -> std::result::Result<Self, OpenError> {
        connect(path, READER_CACHE_KIB)?.execute("VACUUM INTO ?", [copy.to_string_lossy()])?;
        Self::open(copy)
    }

    fn with_writer(path: &Path, writer: Connection) -> std::result::Result<Self, OpenError> {
        let cursor_key = writer.query_one("SELECT cursor_key FROM state", [], |row| row.get(0))?;
        let readers = (0..readers())
            .map(|_| connect(path, READER_CACHE_KIB))
            .collect::<rusqlite::Result<_>>()?;
        let [writer, copier] =
            [writer, connect(path, READER_CACHE_KIB)?].map(|db| Pool::new(vec![db]));
        let checkpoints = Checkpoints::new(copier);
        Ok(Self { readers: Pool::new(readers), writer, checkpoints, cursor_key })
    }

    /// Lowers the priority of the threads that run its queries, so that on a busy core a commit or
    /// a checkpoint does not hold up the reads that memory can answer.
    pub fn set_niceness(&mut self, niceness: u8) {
        for pool in [&mut self.readers, &mut self.writer, &mut self.checkpoints.copier] {
            pool.niceness = niceness;
        }
    }
}

fn connect(path: &Path, cache_kib: i64) -> rusqlite::Result<Connection> {
    // Joined to ".", a path that begins with "file:" is not taken for a URI.
    let db = Connection::open(Path::new(".").join(path))?;
    db.busy_timeout(LOCK_WAIT)?;
    db.pragma_update(None, "cache_size", -cache_kib)?;
    // `fullfsync` makes a sync reach the disk on macOS.
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    // Otherwise SQLite plans `LIMIT ?` with the bound value, and compiles it anew on every call.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.set_prepared_statement_cache_capacity(256);
    Ok(db)
}

impl Backend for SqliteStore {
    const IS_SHARED: bool = false;

    fn stored_cursor_key(&self) -> [u8; 32] {
        self.cursor_key
    }

    async fn read<T: Send + 'static>(
        &self,
        _: Urgency,
        query: impl Fn(&mut dyn Source) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        self.readers.run(move |db| query(&mut Transaction::for_reading(db)?)).await
    }

    async fn write(&self, request: Request) -> Result<Reply> {
        let work = move |db: &mut Connection| {
            let mut transaction = Transaction::for_writing(db)?;
            let (result, changes) = request.decide(&mut transaction)?;
            transaction.apply(&changes)?;
            transaction.finish()?;
            drop(transaction);
            Ok((result, checkpoints::is_due(db)))
        };
        let (reply, is_due) = self.writer.run(work).await?;
        if is_due {
            self.checkpoints.start(&self.writer);
        }
        Ok(reply)
    }

    async fn session<T: Send + 'static>(
        &self,
        purpose: SessionPurpose,
        work: impl FnOnce(&mut dyn Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if purpose == SessionPurpose::Export {
            return self.readers.run(|db| work(&mut Transaction::for_reading(db)?)).await;
        }
        let work = |db: &mut Connection| {
            // The cache's size also sets that of a sort's runs, and short runs sort faster.
            db.pragma_update(None, "cache_size", -IMPORT_CACHE_KIB)?;
            db.pragma_update(None, "threads", 2)?;
            let result = work(&mut Transaction::for_loading(db)?);
            db.pragma_update(None, "cache_size", -WRITER_CACHE_KIB)?;
            result
        };
        self.writer.run(work).await
    }

    async fn compact(&self) -> Result<()> {
        self.checkpoints.truncate(&self.writer).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No test can cut the power, and `kill -9` loses nothing whatever these say.
    #[tokio::test]
    async fn the_writer_syncs_every_commit() {
        let folder = tempfile::tempdir().unwrap();
        let store = SqliteStore::open(&folder.path().join("db")).unwrap();
        let query = "SELECT * FROM pragma_synchronous, pragma_journal_mode";
        let modes = store.writer.run(|db| Ok(db.query_one(query, [], |row| row.try_into())?));
        const FULL: i32 = 2;
        assert_eq!(modes.await.ok(), Some((FULL, String::from("wal"))));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_thread_whose_first_work_is_a_checkpoint_lowers_its_priority() {
        let niceness = || rustix::process::getpriority_process(None).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let mut store = SqliteStore::open(&folder.path().join("db")).unwrap();
        store.set_niceness(7);
        let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).build();
        let lowered = runtime.unwrap().block_on(async {
            store.checkpoints.start(&store.writer);
            tokio::task::yield_now().await;
            tokio::task::spawn_blocking(niceness).await.unwrap()
        });
        assert_eq!(lowered, (niceness() + 7).min(19));
    }
}
