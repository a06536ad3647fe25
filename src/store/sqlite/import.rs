//! Bulk loading, in one transaction, so that a killed or abandoned import leaves nothing behind.
//!
//! Rows are put in key order first, because a B-tree takes them many times faster that way.

use foldhash::{HashMap, HashSet};
use rusqlite::{Connection, Transaction};

use super::users::{self, Counts};
use super::{columns, follows, log, posts};
use crate::model::{Change, Content, Draft, Position, PostId, UserId, UserKey};
use crate::store::{DatedPost, Import, ImportPart, Result, StoreError};

/// Bounds on what is held in memory: at most about 100 MB and 32 MB.
const USERS_HELD: usize = 400_000;
const FOLLOWS_HELD: usize = 4_000_000;

const PROGRESS_STEP: u64 = 4_096;

pub fn run(tx: Transaction<'_>, import: Import) -> Result<u64> {
    let Import { mut parts, progress, clock } = import;
    let mut loader = Loader::new(&tx, progress)?;
    loop {
        match parts.blocking_recv() {
            Some(ImportPart::Follows(follows)) => loader.stage_follows(&follows)?,
            Some(ImportPart::Posts(posts)) => loader.stage_posts(&posts)?,
            Some(ImportPart::End) => break,
            None => return Ok(0),
        }
    }
    let added = loader.finish()?;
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
    progress: Box<dyn Fn(u64) + Send>,
    keys: HashMap<UserId, UserKey>,
    counts: HashMap<UserKey, Counts>,
    follows: Vec<(UserKey, UserKey)>,
    placed: u64,
    added: u64,
}

impl<'a> Loader<'a> {
    fn new(db: &'a Connection, progress: Box<dyn Fn(u64) + Send>) -> Result<Self> {
        db.execute_batch(
            "CREATE TEMP TABLE staged (created_ms, author, fingerprint, external_id, text, media, data)",
        )?;
        let (keys, counts, follows) = Default::default();
        Ok(Self { db, progress, keys, counts, follows, placed: 0, added: 0 })
    }

    fn finish(mut self) -> Result<u64> {
        self.place_follows()?;
        self.place_posts()?;
        self.save_counts()?;
        self.db.execute_batch("DROP TABLE staged")?;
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
        let mut previous = None;
        for pair @ (follower, followee) in pairs {
            if previous.replace(pair) != Some(pair) && follows::insert(self.db, follower, followee)?
            {
                self.counts(follower)?.following += 1;
                self.counts(followee)?.followers += 1;
                self.added += 1;
            }
            self.advance();
        }
        Ok(())
    }

    fn stage_posts(&mut self, posts: &[DatedPost]) -> Result<()> {
        let mut stage =
            self.db.prepare_cached("INSERT INTO staged VALUES (?, ?, ?, ?, ?, ?, ?)")?;
        for DatedPost { author, created_ms, draft } in posts {
            let Draft { external_id, content: Content { text, media, data }, fingerprint } = draft;
            let (created_ms, author) = (created_ms.cast_signed(), self.key(author)?);
            stage.execute((created_ms, author, fingerprint, external_id, text, media, data))?;
        }
        Ok(())
    }

    fn place_posts(&mut self) -> Result<()> {
        let db = self.db;
        let newest_stored = newest_post(db)?;
        let mut instant = Instant::default();
        let mut sorted = db.prepare("SELECT * FROM staged ORDER BY created_ms, rowid")?;
        let mut rows = sorted.query([])?;
        while let Some(row) = rows.next()? {
            let (created_ms, author) = (columns::count(row, 0)?, row.get(1)?);
            let draft = Draft {
                fingerprint: row.get(2)?,
                external_id: row.get(3)?,
                content: Content { text: row.get(4)?, media: row.get(5)?, data: row.get(6)? },
            };
            instant.move_to(db, created_ms, newest_stored)?;
            let is_stored = match draft.external_id {
                Some(_) => posts::holder_of_external_id(db, &draft)?.is_some(),
                None => instant.posts.contains(&(author, draft.fingerprint)),
            };
            if !is_stored {
                posts::insert(db, instant.add(created_ms, author, &draft)?, author, &draft)?;
                self.counts(author)?.posts += 1;
                self.added += 1;
            }
            self.advance();
        }
        Ok(())
    }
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
        *self = Self { unix_ms: Some(unix_ms), ..Self::default() };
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
