//! The import pipeline, written once for every store.
//!
//! All rows are checked before the first becomes visible, so a faulty file adds nothing. They wait in
//! a temporary database meanwhile, and are then added in steps by the [rules](super::rules::import).
//! In a store that others use, each step is a commit of its own, so live writes go on in between.

mod edges;
mod parts;
mod posts;
mod profiles;
mod reactions;
mod staging;

use foldhash::HashMap;

pub use self::parts::{
    DatedPost, Finding, Import, ImportPart, Imported, PastChannel, PastProfile, PastReaction,
};
use self::staging::Staging;
use super::Result;
use super::backend::Session;
use super::rules::Batch;
use crate::model::{Change, PostId, UserId, UserKey};

/// Bounds what is held in memory of users, to about 100 MB.
const USERS_HELD: usize = 900_000;
/// A step in a shared store holds up live writes for about 100 ms.
const ROWS_PER_SHARED_STEP: usize = 5_000;
const ROWS_PER_ATOMIC_STEP: usize = 32_000;
/// Until an import has added so many rows, it logs each, and so costs only the users whom they
/// concern. Past that, a reset is cheaper than having every node apply them.
const ROWS_LOGGED: u64 = 100_000;
const BYTES_PER_STEP: usize = 8 << 20;

struct Importer<'a> {
    session: &'a mut dyn Session,
    import: Import,
    keys: HashMap<UserId, UserKey>,
    edges: edges::HeldEdges,
    /// The largest id of a post, stored before or added since.
    newest_post: PostId,
    rows_done: u64,
    imported: Imported,
}

pub fn run(session: &mut dyn Session, import: Import) -> Result<Imported> {
    let mut staging = Staging::new(import.keep_orphans)?;
    let mut importer = Importer {
        newest_post: session.read(posts::newest_stored)?,
        session,
        import,
        keys: HashMap::default(),
        edges: edges::HeldEdges::default(),
        rows_done: 0,
        imported: Imported::default(),
    };
    if !importer.stage(&mut staging)? {
        return Ok(Imported::default());
    }
    staging.check_posts(|line, finding| importer.report(line, finding))?;
    importer.add_profiles(&staging)?;
    importer.add_channels(&staging)?;
    importer.add_edges(&staging)?;
    importer.add_likes(&staging)?;
    importer.add_reposts(&staging)?;
    importer.add_posts(staging)?;
    importer.finish()
}

impl Importer<'_> {
    /// Returns whether the parts closed with their end.
    fn stage(&mut self, staging: &mut Staging) -> Result<bool> {
        while let Some(part) = self.import.parts.blocking_recv() {
            match part {
                // An atomic session can be undone, so its edges need not wait.
                ImportPart::Edges(edge, pairs) if self.session.is_atomic() => {
                    self.hold_edges(edge, &pairs)?;
                }
                ImportPart::Edges(edge, pairs) => staging.add_edges(edge, &pairs)?,
                ImportPart::Posts(posts) => self.stage_posts(staging, &posts)?,
                ImportPart::Reactions(reaction, rows) => {
                    self.stage_reactions(staging, reaction, rows)?
                }
                ImportPart::Channels(channels) => self.stage_channels(staging, channels)?,
                ImportPart::Profiles(profiles) => staging.add_profiles(profiles)?,
                ImportPart::End => return Ok(true),
            }
        }
        Ok(false)
    }

    fn report(&mut self, line: u64, finding: Finding) -> Result<()> {
        self.imported.invalid += u64::from(finding.is_invalid());
        (self.import.report)(line, finding)
    }

    fn rows_per_step(&self) -> usize {
        if self.session.is_atomic() { ROWS_PER_ATOMIC_STEP } else { ROWS_PER_SHARED_STEP }
    }

    /// Adds so many rows by a rule. Where others can see the step, it logs its rows or ends with a
    /// reset, so that feeds equal what is stored wherever the import stops.
    fn step<T>(
        &mut self,
        rows: usize,
        rule: impl Fn(&mut Batch<'_>, &mut Imported) -> T,
    ) -> Result<T> {
        let (before, newest_post) = (self.imported, self.newest_post);
        let is_atomic = self.session.is_atomic();
        let (result, imported) = self.session.write(self.import.clock.now_ms(), |batch| {
            let mut imported = before;
            batch.logs_imported_rows = !is_atomic && before.added < ROWS_LOGGED;
            let result = rule(batch, &mut imported);
            if !is_atomic && imported.changed_rows() > before.changed_rows() {
                batch.skip_past(newest_post);
                batch.append(if batch.logs_imported_rows {
                    Change::ImportStep
                } else {
                    Change::Reset
                });
            }
            (result, imported)
        })?;
        self.imported = imported;
        self.advance(rows);
        Ok(result)
    }

    fn advance(&mut self, rows: usize) {
        self.rows_done += rows as u64;
        (self.import.progress)(self.rows_done);
    }

    /// The users' keys, in order. Those who have never been named are created.
    fn keys_of<'id>(&mut self, ids: impl Iterator<Item = &'id UserId>) -> Result<Vec<UserKey>> {
        if self.keys.len() >= USERS_HELD {
            self.keys.clear();
        }
        let (mut keys, mut unknown) = (Vec::new(), Vec::new());
        for id in ids {
            keys.push(self.keys.get(id).copied().unwrap_or_else(|| {
                unknown.push((keys.len(), id));
                UserKey::default()
            }));
        }
        if !unknown.is_empty() {
            let found: Vec<_> = self.step(0, |batch, _| {
                unknown.iter().map(|(_, id)| batch.ensure_key_by_id(id)).collect()
            })?;
            for ((place, id), key) in unknown.into_iter().zip(found) {
                keys[place] = key;
                self.keys.insert(id.clone(), key);
            }
        }
        Ok(keys)
    }

    fn finish(self) -> Result<Imported> {
        if self.session.is_atomic() && self.imported.changed_rows() > 0 {
            let now_ms = self.import.clock.now_ms();
            self.session.write(now_ms, |batch| batch.reset_above(self.newest_post))?;
        }
        self.session.finish()?;
        Ok(self.imported)
    }
}

impl Imported {
    /// An erased user's posts are among them, because they leave their external ids behind.
    fn changed_rows(self) -> u64 {
        self.added + self.of_erased_users
    }
}
