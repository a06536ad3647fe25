//! The embedded store: one SQLite file in WAL mode, with one writer and a few readers.

mod accounts;
mod archive;
mod columns;
mod commit;
mod import;
mod likes;
mod log;
mod pool;
mod post_counts;
mod posts;
mod schema;
mod ties;
mod users;
mod viewers;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Transaction, TransactionBehavior};

use self::pool::Pool;
pub use self::schema::OpenError;
use super::{
    Committed, Depths, DiskFull, Import, Imported, Names, Result, Rules, Seen, Store, StoreError,
    Write,
};
use crate::model::{
    Account, AuthorFigures, Event, Position, Post, PostId, Profile, Reader, Sighting, Signal, Span,
    UserId, UserKey, UserList,
};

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
    pub fn open_beside(path: &Path) -> std::result::Result<Self, OpenError> {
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

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        super::before_read().await?;
        self.readers.run(|db| Ok(query(&*db.transaction()?)?)).await
    }

    async fn read_seen<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<Seen<T>> {
        self.read(|db| Ok(Seen { log: log::state(db)?, value: query(db)? })).await
    }
}

fn connect(path: &Path, cache_kib: i64) -> rusqlite::Result<Connection> {
    // Joined to ".", a path that begins with "file:" is not taken for a URI.
    let db = Connection::open(Path::new(".").join(path))?;
    db.busy_timeout(LOCK_WAIT)?;
    db.pragma_update(None, "cache_size", -cache_kib)?;
    // Otherwise SQLite plans `LIMIT ?` with the bound value, and compiles it anew on every call.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.set_prepared_statement_cache_capacity(128);
    Ok(db)
}

fn begin_write(db: &mut Connection) -> rusqlite::Result<Transaction<'_>> {
    db.transaction_with_behavior(TransactionBehavior::Immediate)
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

#[async_trait]
impl Store for SqliteStore {
    fn cursor_key(&self) -> [u8; 32] {
        self.cursor_key
    }

    fn is_shared(&self) -> bool {
        false
    }

    async fn commit(&self, writes: Vec<Write>, rules: Rules, now_ms: u64) -> Result<Committed> {
        let work = move |db: &mut Connection| {
            let tx = begin_write(db)?;
            let committed = commit::apply(&tx, writes, rules, now_ms)?;
            tx.commit()?;
            Ok(committed)
        };
        self.writer.run(work).await
    }

    async fn import(&self, import: Import) -> Result<Imported> {
        let work = |db: &mut Connection| {
            // The cache's size also sets that of a sort's runs, and short runs sort faster.
            db.pragma_update(None, "cache_size", -IMPORT_CACHE_KIB)?;
            db.pragma_update(None, "threads", 2)?;
            let imported = import::run(begin_write(db)?, import);
            db.pragma_update(None, "cache_size", -WRITER_CACHE_KIB)?;
            imported
        };
        self.writer.run(work).await
    }

    async fn trim(&self, events_below: Position, keys_below: PostId, limit: usize) -> Result<bool> {
        let work = move |db: &mut Connection| {
            let tx = begin_write(db)?;
            let more = log::trim(&tx, events_below, keys_below, limit)?;
            tx.commit()?;
            if !more {
                checkpoint(db)?;
            }
            Ok(more)
        };
        self.writer.run(work).await
    }

    async fn log(&self, span: Span, limit: usize) -> Result<Seen<Vec<Event>>> {
        self.read_seen(move |db| log::events(db, span, limit)).await
    }

    async fn log_backwards(&self, through: Position, limit: usize) -> Result<Seen<Vec<Event>>> {
        self.read_seen(move |db| log::events_backwards(db, through, limit)).await
    }

    async fn user_key(&self, id: &UserId) -> Result<Option<UserKey>> {
        let id = id.clone();
        self.read(move |db| users::key(db, &id)).await
    }

    async fn posts(&self, ids: Vec<PostId>) -> Result<Seen<Vec<Option<Post>>>> {
        self.read_seen(|db| ids.into_iter().map(|id| posts::get(db, id)).collect()).await
    }

    async fn names(&self, users: Vec<UserKey>, posts: Vec<PostId>) -> Result<Names> {
        self.read(|db| {
            let mut names = Names::default();
            for user in users {
                names.users.extend(accounts::get(db, user).optional()?.map(|it| (user, it.id)));
            }
            for post in posts {
                names.posts.extend(posts::external_id(db, post)?.map(|id| (post, id)));
            }
            Ok(names)
        })
        .await
    }

    async fn find_posts(&self, external_ids: Vec<String>) -> Result<Vec<Option<PostId>>> {
        self.read(move |db| external_ids.iter().map(|id| posts::find(db, id)).collect()).await
    }

    async fn sightings(&self, viewer: &UserId, ids: Vec<PostId>) -> Result<Vec<Sighting>> {
        let viewer = viewer.clone();
        self.read(move |db| {
            let viewer = users::key(db, &viewer)?;
            ids.into_iter().filter_map(|id| viewers::sighting(db, viewer, id).transpose()).collect()
        })
        .await
    }

    async fn reply_ids(&self, parent: PostId, span: Span, limit: usize) -> Result<Vec<PostId>> {
        self.read(move |db| posts::reply_ids(db, parent, span, limit)).await
    }

    async fn liked(&self, pairs: Vec<(UserKey, PostId)>) -> Result<Seen<Vec<bool>>> {
        self.read_seen(|db| {
            pairs.into_iter().map(|(user, post)| likes::exists(db, user, post)).collect()
        })
        .await
    }

    async fn accounts(&self, users: Vec<UserKey>) -> Result<Seen<Vec<Account>>> {
        self.read_seen(|db| users.into_iter().map(|user| accounts::get(db, user)).collect()).await
    }

    async fn post_ids(
        &self,
        authors: Vec<UserKey>,
        span: Span,
        limit: usize,
    ) -> Result<Seen<Vec<Vec<PostId>>>> {
        self.read_seen(move |db| posts::ids(db, &authors, span, limit)).await
    }

    async fn readers(&self, users: Vec<UserKey>, depths: Depths) -> Result<Seen<Vec<Reader>>> {
        self.read_seen(move |db| {
            users.into_iter().map(|user| viewers::reader(db, user, depths)).collect()
        })
        .await
    }

    async fn signals(&self, readers: Vec<UserKey>, limit: usize) -> Result<Seen<Vec<Vec<Signal>>>> {
        self.read_seen(move |db| {
            readers.into_iter().map(|reader| viewers::signals(db, reader, limit)).collect()
        })
        .await
    }

    async fn followers(
        &self,
        authors: Vec<UserKey>,
        after: Option<UserKey>,
        limit: usize,
    ) -> Result<Seen<Vec<Vec<UserKey>>>> {
        self.read_seen(move |db| ties::followers(db, &authors, after, limit)).await
    }

    async fn last_pulled(&self, limit: usize) -> Result<Seen<Vec<(UserKey, PostId)>>> {
        self.read_seen(move |db| users::last_pulled(db, limit)).await
    }

    async fn profile(&self, user: UserKey, viewer: Option<UserKey>) -> Result<Profile> {
        self.read(move |db| accounts::profile(db, user, viewer)).await
    }

    async fn neighbours(
        &self,
        user: UserKey,
        list: UserList,
        viewer: Option<UserKey>,
        after: Option<UserKey>,
        limit: usize,
    ) -> Result<Vec<(UserKey, Profile)>> {
        self.read(move |db| {
            let members = ties::others(db, user, list.ties(), after, limit)?.into_iter();
            members.map(|key| Ok((key, accounts::profile(db, key, viewer)?))).collect()
        })
        .await
    }

    async fn authors(
        &self,
        keys: Vec<UserKey>,
        recent_above: PostId,
    ) -> Result<Vec<AuthorFigures>> {
        self.read(move |db| users::figures(db, &keys, recent_above)).await
    }

    async fn followed_authors(
        &self,
        after: Option<UserKey>,
        recent_above: PostId,
        limit: usize,
    ) -> Result<Vec<AuthorFigures>> {
        self.read(move |db| users::followed(db, after, recent_above, limit)).await
    }

    async fn count_pulled(&self) -> Result<u64> {
        self.read(users::count_pulled).await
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
