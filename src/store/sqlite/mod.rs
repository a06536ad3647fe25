//! The embedded store: one SQLite file in WAL mode, with one writer and a few readers.

mod pool;
mod schema;
mod statements;
mod transaction;

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};

use self::pool::Pool;
pub use self::schema::OpenError;
use self::transaction::Transaction;
use super::backend::{Backend, Session, SessionPurpose, Urgency};
use super::request::{Reply, Request};
use super::tables::Source;
use super::{DiskFull, Result, StoreError};

/// Enough that both lanes and the policy can be busy while a request still finds one.
const READERS: usize = 6;
/// Every commit empties a reader's cache, and a small one reuses its memory within a query.
const READER_CACHE_KIB: i64 = 512;
const WRITER_CACHE_KIB: i64 = 32 << 10;
const IMPORT_CACHE_KIB: i64 = 16 << 10;
/// Ten times the default. A page that many commits changed is then copied once for all of them.
const CHECKPOINT_PAGES: i64 = 10_000;
const LOCK_WAIT: Duration = Duration::from_secs(5);
const CHECKPOINT_WAIT: Duration = Duration::from_millis(250);

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::new(DiskFull),
            _ => Self::new(error.to_string()),
        }
    }
}

pub struct SqliteStore {
    readers: Pool,
    writer: Pool,
    cursor_key: [u8; 32],
}

impl SqliteStore {
    pub fn open(path: &Path) -> std::result::Result<Self, OpenError> {
        let mut writer = connect(path, WRITER_CACHE_KIB)?;
        // `fullfsync` makes a sync reach the disk on macOS. `secure_delete` overwrites the bytes of
        // a deleted post instead of leaving them in free space.
        writer.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON",
        )?;
        schema::migrate(&mut writer)?;
        writer.pragma_update(None, "journal_mode", "WAL")?;
        writer.pragma_update(None, "wal_autocheckpoint", CHECKPOINT_PAGES)?;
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
        let readers = (0..READERS)
            .map(|_| connect(path, READER_CACHE_KIB))
            .collect::<rusqlite::Result<_>>()?;
        Ok(Self { readers: Pool::new(readers), writer: Pool::new(vec![writer]), cursor_key })
    }

    /// Lowers the priority of the threads that run its queries, so that on a busy core a commit or
    /// a checkpoint does not hold up the reads that memory can answer.
    pub fn set_niceness(&mut self, niceness: u8) {
        (self.readers.niceness, self.writer.niceness) = (niceness, niceness);
    }
}

fn connect(path: &Path, cache_kib: i64) -> rusqlite::Result<Connection> {
    // Joined to ".", a path that begins with "file:" is not taken for a URI.
    let db = Connection::open(Path::new(".").join(path))?;
    db.busy_timeout(LOCK_WAIT)?;
    db.pragma_update(None, "cache_size", -cache_kib)?;
    // Otherwise SQLite plans `LIMIT ?` with the bound value, and compiles it anew on every call.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.set_prepared_statement_cache_capacity(256);
    Ok(db)
}

/// Empties the WAL if readers allow it soon. Automatic checkpoints never shrink it, and cannot
/// restart it while reads overlap without a break.
fn checkpoint(db: &Connection) -> rusqlite::Result<()> {
    db.busy_timeout(CHECKPOINT_WAIT)?;
    let is_busy = db.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    db.busy_timeout(LOCK_WAIT)?;
    if is_busy? {
        tracing::warn!("a long read keeps the write-ahead log, and deleted text in it, on disk");
    }
    Ok(())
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
            Ok(result)
        };
        self.writer.run(work).await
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
        self.writer.run(|db| Ok(checkpoint(db)?)).await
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
}
