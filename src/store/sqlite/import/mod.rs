//! Bulk loading, in one transaction, so that a killed or abandoned import leaves nothing behind.
//!
//! Rows are put in key order first, because a B-tree takes them many times faster that way.

mod sorter;

use foldhash::{HashMap, HashSet};
use rusqlite::{Connection, Transaction};

use self::sorter::Sorter;
use super::users::{self, Counts};
use super::{follows, log, posts};
use crate::model::{Change, Draft, Position, PostId, UserId, UserKey};
use crate::store::{DatedPost, Import, ImportPart, Result, StoreError};

/// Bounds on what is held in memory: at most about 100 MB and 32 MB.
const USERS_HELD: usize = 400_000;
const FOLLOWS_HELD: usize = 4_000_000;

const PROGRESS_STEP: u64 = 4_096;

pub fn run(tx: Transaction<'_>, import: Import) -> Result<u64> {
    let Import { mut parts, progress, clock } = import;
    let mut loader = Loader::new(&tx, progress)?;
    let mut sorter = Sorter::new()?;
    loop {
        match parts.blocking_recv() {
            Some(ImportPart::Follows(follows)) => loader.stage_follows(&follows)?,
            Some(ImportPart::Posts(posts)) => loader.stage_posts(&mut sorter, &posts)?,
            Some(ImportPart::End) => break,
            None => return Ok(0),
        }
    }
    let added = loader.finish(sorter)?;
    if added > 0 {
        // Readers look no further than the head, so it must pass every imported id.
        let mut state = log::state(&tx)?;
        state.head = state.head.max(newest_post(&tx)?);
        log::append(&tx, &mut state, Change::Reset, clock.now_ms())?;
        log::save_state(&tx, &state)?;
        tx.commit()?;
    }
    Ok(added)
}

fn newest_post(db: &Connection) -> Result<PostId> {
    Ok(db.query_one("SELECT coalesce(max(id), 0) FROM posts", [], |row| row.get(0))?)
}

struct Loader<'a> {
    db: &'a Connection,
    newest_stored: PostId,
    progress: Box<dyn Fn(u64) + Send>,
    keys: HashMap<UserId, UserKey>,
    counts: HashMap<UserKey, Counts>,
    follows: Vec<(UserKey, UserKey)>,
    placed: u64,
    added: u64,
}

impl<'a> Loader<'a> {
    fn new(db: &'a Connection, progress: Box<dyn Fn(u64) + Send>) -> Result<Self> {
        let newest_stored = newest_post(db)?;
        let (keys, counts, follows) = Default::default();
        Ok(Self { db, newest_stored, progress, keys, counts, follows, placed: 0, added: 0 })
    }

    fn finish(mut self, sorter: Sorter) -> Result<u64> {
        self.place_follows()?;
        self.place_posts(sorter)?;
        self.save_counts()?;
        Ok(self.added)
    }

    fn key(&mut self, id: &UserId) -> Result<UserKey> {
        if let Some(&key) = self.keys.get(id) {
            return Ok(key);
        }
        if self.keys.len() >= USERS_HELD {
            self.keys.clear();
        }
        let key = users::intern(self.db, id)?;
        self.keys.insert(id.clone(), key);
        Ok(key)
    }

    fn counts(&mut self, user: UserKey) -> Result<&mut Counts> {
        if self.counts.len() >= USERS_HELD {
            self.save_counts()?;
        }
        Ok(self.counts.entry(user).or_default())
    }

    fn save_counts(&mut self) -> Result<()> {
        Ok(self.counts.drain().try_for_each(|(user, add)| users::add_counts(self.db, user, add))?)
    }

    fn advance(&mut self) {
        self.placed += 1;
        if self.placed.is_multiple_of(PROGRESS_STEP) {
            (self.progress)(self.placed);
        }
    }

    fn stage_follows(&mut self, follows: &[(UserId, UserId)]) -> Result<()> {
        for (follower, followee) in follows {
            let pair = (self.key(follower)?, self.key(followee)?);
            self.follows.push(pair);
        }
        if self.follows.len() >= FOLLOWS_HELD { self.place_follows() } else { Ok(()) }
    }

    fn place_follows(&mut self) -> Result<()> {
        let mut pairs = std::mem::take(&mut self.follows);
        pairs.sort_unstable();
        let rows = pairs.len();
        pairs.dedup();
        self.placed += (rows - pairs.len()) as u64;
        with_many_inserts(self.db, "follows", pairs.len() as u64, || {
            for (follower, followee) in pairs {
                if follows::insert(self.db, follower, followee)? {
                    self.counts(follower)?.following += 1;
                    self.counts(followee)?.followers += 1;
                    self.added += 1;
                }
                self.advance();
            }
            Ok(())
        })
    }

    fn stage_posts(&mut self, sorter: &mut Sorter, posts: &[DatedPost]) -> Result<()> {
        for DatedPost { author, created_ms, draft } in posts {
            if self.newest_stored > PostId::ZERO
                && posts::holder_of_external_id(self.db, draft)?.is_some()
            {
                self.advance();
            } else {
                sorter.add(*created_ms, self.key(author)?, draft)?;
            }
        }
        Ok(())
    }

    fn place_posts(&mut self, sorter: Sorter) -> Result<()> {
        let db = self.db;
        let mut instant = Instant::default();
        with_many_inserts(db, "posts", sorter.rows, || {
            sorter.drain(|created_ms, author, draft| {
                instant.move_to(db, created_ms, self.newest_stored)?;
                if draft.external_id.is_some()
                    || !instant.posts.contains(&(author, draft.fingerprint))
                {
                    posts::insert(db, instant.add(created_ms, author, &draft)?, author, &draft)?;
                    self.counts(author)?.posts += 1;
                    self.added += 1;
                }
                self.advance();
                Ok(())
            })
        })
    }
}

/// Runs inserts that are in the table's order but in none of its indexes'. If they will more than
/// double the table, building the indexes anew afterwards is much faster than keeping them up.
fn with_many_inserts(
    db: &Connection,
    table: &str,
    rows: u64,
    insert: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let is_larger = format!("SELECT 1 FROM {table} LIMIT 1 OFFSET ?");
    if rows == 0 || db.prepare(&is_larger)?.exists([rows.cast_signed()])? {
        return insert();
    }
    let indexes: Vec<(String, String)> = db
        .prepare("SELECT name, sql FROM sqlite_schema WHERE type = 'index' AND tbl_name = ? AND sql NOT NULL")?
        .query_map([table], |row| row.try_into())?
        .collect::<rusqlite::Result<_>>()?;
    for (name, _) in &indexes {
        db.execute_batch(&format!("DROP INDEX \"{}\"", name.replace('"', "\"\"")))?;
    }
    insert()?;
    Ok(indexes.iter().try_for_each(|(_, create)| db.execute_batch(create))?)
}

/// The posts of the millisecond that is being filled.
#[derive(Default)]
struct Instant {
    unix_ms: Option<u64>,
    last_id: PostId,
    posts: HashSet<(UserKey, i64)>,
}

impl Instant {
    fn move_to(&mut self, db: &Connection, unix_ms: u64, newest_stored: PostId) -> Result<()> {
        if self.unix_ms == Some(unix_ms) {
            return Ok(());
        }
        (self.unix_ms, self.last_id) = (Some(unix_ms), PostId::ZERO);
        self.posts.clear();
        self.posts.shrink_to(16);
        if unix_ms > newest_stored.unix_ms() {
            return Ok(());
        }
        let mut stored = db.prepare_cached(
            "SELECT id, author, fingerprint FROM posts WHERE id >= ? AND id < ? ORDER BY id",
        )?;
        let mut rows = stored.query([Position::at(unix_ms), Position::at(unix_ms + 1)])?;
        while let Some(row) = rows.next()? {
            self.last_id = row.get(0)?;
            self.posts.insert((row.get(1)?, row.get(2)?));
        }
        Ok(())
    }

    fn add(&mut self, unix_ms: u64, author: UserKey, draft: &Draft) -> Result<PostId> {
        self.last_id = Position::imported(unix_ms, self.last_id).ok_or_else(|| {
            let most = Position::IMPORTED_PER_MS;
            StoreError::new(format!("more than {most} posts have the same created_at"))
        })?;
        self.posts.insert((author, draft.fingerprint));
        Ok(self.last_id)
    }
}
