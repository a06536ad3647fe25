//! Gives an export one snapshot, although Cassandra keeps no old versions.
//!
//! The exporting process notes every change since the export began, in a temporary database, and takes
//! those changes back from each object that it reads. So it holds nobody up, and its memory stays the same
//! however long it runs.

use std::error::Error;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::{Mutex, MutexGuard};
use rusqlite::Connection;

use super::objects::{ObjectChange, ObjectKey, Stored};
use super::overlay::Overlay;
use super::records::Checkpoint;
use crate::store::{Result, StoreError};

const CREATE: &str = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
    CREATE TABLE changes (key BLOB NOT NULL, is_whole INTEGER NOT NULL, change BLOB NOT NULL);
    CREATE INDEX by_key ON changes (key, is_whole);
    BEGIN";
/// A change that holds the whole old value makes all later ones irrelevant.
const INSERT: &str = "INSERT INTO changes SELECT ?1, ?2, ?3
    WHERE NOT EXISTS (SELECT 1 FROM changes WHERE key = ?1 AND is_whole = 1)";
const NEWEST_FIRST: &str = "SELECT change FROM changes WHERE key = ?1 ORDER BY rowid DESC";

type Fallible<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub struct Undo {
    /// The last batch that the export shows.
    pub start: Arc<Checkpoint>,
    db: Mutex<Connection>,
    fault: OnceLock<StoreError>,
}

/// The exports that are running in this process.
#[derive(Default)]
pub struct Exports(Mutex<Vec<Weak<Undo>>>);

impl Exports {
    /// Begins an export at the overlay's head.
    pub fn begin(&self, overlay: &Overlay) -> Result<Arc<Undo>> {
        // Without a name, SQLite makes a temporary file that is gone when it is closed.
        let db = Connection::open("").and_then(|db| db.execute_batch(CREATE).map(|()| db));
        let db = Mutex::new(db.map_err(StoreError::new)?);
        let mut exports = self.0.lock();
        let undo = Arc::new(Undo { start: overlay.head(), db, fault: OnceLock::new() });
        exports.retain(|export| export.strong_count() > 0);
        exports.push(Arc::downgrade(&undo));
        Ok(undo)
    }

    /// Notes a batch's changes for every export. None can begin while the guard lives.
    pub fn record(
        &self,
        changes: &[(ObjectKey, ObjectChange)],
    ) -> MutexGuard<'_, impl Sized + use<>> {
        let exports = self.0.lock();
        for undo in exports.iter().filter_map(Weak::upgrade) {
            undo.unless_failed(undo.insert(changes));
        }
        exports
    }

    /// Called when batches were skipped.
    pub fn fail_all(&self) {
        for undo in self.0.lock().iter().filter_map(Weak::upgrade) {
            undo.fault.get_or_init(|| {
                StoreError::new("the export fell behind by more than log.retention")
            });
        }
    }
}

impl Undo {
    /// Takes the object as it is at any batch that has been recorded. If that fails, [`Self::check`] says so.
    pub fn as_at_start(&self, key: &ObjectKey, stored: Stored) -> Stored {
        self.unless_failed(self.undo(key, stored)).flatten()
    }

    pub fn check(&self) -> Result<()> {
        self.fault.get().cloned().map_or(Ok(()), Err)
    }

    fn unless_failed<T>(&self, result: Fallible<T>) -> Option<T> {
        let fault = |cause| StoreError::new(format!("the export's temporary file: {cause}"));
        result.map_err(|cause| self.fault.get_or_init(|| fault(cause))).ok()
    }

    fn insert(&self, changes: &[(ObjectKey, ObjectChange)]) -> Fallible<()> {
        let db = self.db.lock();
        let mut insert = db.prepare_cached(INSERT)?;
        for (key, change) in changes {
            insert.execute((
                postcard::to_stdvec(key)?,
                change.is_whole(),
                postcard::to_stdvec(change)?,
            ))?;
        }
        Ok(())
    }

    fn undo(&self, key: &ObjectKey, mut stored: Stored) -> Fallible<Stored> {
        let db = self.db.lock();
        let mut select = db.prepare_cached(NEWEST_FIRST)?;
        for change in
            select.query_map([postcard::to_stdvec(key)?], |row| row.get::<_, Vec<u8>>(0))?
        {
            stored = postcard::from_bytes::<ObjectChange>(&change?)?.undo(key, stored);
        }
        Ok(stored)
    }
}
