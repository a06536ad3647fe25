//! Bulk loading, in one transaction, so that a killed or abandoned import leaves nothing behind.
//!
//! Rows are put in key order first, because a B-tree takes them many times faster that way.

mod indexes;
mod likes;
mod posts;
mod sorter;
mod ties;

use foldhash::HashMap;
use rusqlite::{Connection, Transaction};

pub use self::indexes::Index;
use self::sorter::Sorter;
use super::users::{self, Counts};
use super::{accounts, log};
use crate::model::{Change, PostId, Tie, UserId, UserKey};
use crate::store::{Finding, Import, ImportPart, Imported, PastProfile, Result};

/// Bounds what is held in memory of users, to about 100 MB.
const USERS_HELD: usize = 900_000;
const PROGRESS_STEP: u64 = 4_096;

pub fn run(tx: Transaction<'_>, import: Import) -> Result<Imported> {
    let Import { mut parts, progress, report, clock, keep_orphans } = import;
    let (keys, counts, ties, likes, imported) = Default::default();
    let (db, newest_stored) = (&*tx, newest_post(&tx)?);
    let mut loader = Loader {
        db,
        newest_stored,
        has_erased: db.prepare("SELECT 1 FROM users WHERE erased_ms IS NOT NULL")?.exists([])?,
        progress,
        report,
        keys,
        counts,
        ties,
        tie_indexes: Vec::new(),
        likes,
        placed: 0,
        imported,
    };
    let mut sorter = Sorter::new(keep_orphans)?;
    loop {
        match parts.blocking_recv() {
            Some(ImportPart::Ties(tie, pairs)) => loader.stage_ties(tie, &pairs)?,
            Some(ImportPart::Posts(posts)) => loader.stage_posts(&mut sorter, &posts)?,
            Some(ImportPart::Likes(likes)) => loader.stage_likes(likes)?,
            Some(ImportPart::Profiles(profiles)) => loader.place_profiles(profiles)?,
            Some(ImportPart::End) => break,
            None => return Ok(Imported::default()),
        }
    }
    let imported = loader.finish(&sorter)?;
    // An erased user's posts leave their external ids behind.
    if imported.added + imported.of_erased_users > 0 {
        // Readers look no further than the head, so it must pass every imported id.
        let mut state = log::state(&tx)?;
        state.head = state.head.max(newest_post(&tx)?);
        log::append(&tx, &mut state, Change::Reset, clock.now_ms())?;
        log::save_state(&tx, &state)?;
        tx.commit()?;
    }
    Ok(imported)
}

fn newest_post(db: &Connection) -> Result<PostId> {
    Ok(db.query_one("SELECT coalesce(max(id), 0) FROM posts", [], |row| row.get(0))?)
}

struct Loader<'a> {
    db: &'a Connection,
    newest_stored: PostId,
    has_erased: bool,
    progress: Box<dyn Fn(u64) + Send>,
    report: Box<dyn Fn(u64, Finding) -> Result<()> + Send>,
    keys: HashMap<UserId, UserKey>,
    counts: HashMap<UserKey, Counts>,
    /// All of one kind.
    ties: Option<(Tie, Vec<(UserKey, UserKey)>)>,
    /// Those that are dropped until the last tie is in place.
    tie_indexes: Vec<Index>,
    likes: Vec<(UserKey, PostId)>,
    placed: u64,
    imported: Imported,
}

impl Loader<'_> {
    fn finish(mut self, sorter: &Sorter) -> Result<Imported> {
        self.place_ties()?;
        self.tie_indexes.drain(..).try_for_each(|index| index.build(self.db))?;
        self.place_likes()?;
        self.place_posts(sorter)?;
        self.save_counts()?;
        Ok(self.imported)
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

    fn erased_ms(&self, user: UserKey) -> Result<Option<u64>> {
        Ok(if self.has_erased { accounts::erased_ms(self.db, user)? } else { None })
    }

    /// Counts a row as left out if one of these users has been erased.
    fn drops_for_erased(&mut self, users: &[UserKey]) -> Result<bool> {
        for &user in users {
            if self.erased_ms(user)?.is_some() {
                self.imported.of_erased_users += 1;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn place_profiles(&mut self, profiles: Vec<PastProfile>) -> Result<()> {
        for PastProfile { line, user, fields } in profiles {
            self.advance();
            let (user, locks) = (users::intern(self.db, &user)?, fields.locked == Some(true));
            if self.drops_for_erased(&[user])? {
                continue;
            }
            if let Some(unset) = accounts::unset_part(self.db, user, fields)? {
                accounts::edit(self.db, user, unset)?;
                self.imported.added += 1;
            }
            if locks && !accounts::get(self.db, user)?.state.locked {
                (self.report)(line, Finding::StaysOpen)?;
            }
        }
        Ok(())
    }
}
