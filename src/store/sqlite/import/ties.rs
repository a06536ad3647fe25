//! Loads follows, blocks and mutes.

use super::{Index, Loader};
use crate::model::{Relation, Tie, UserId, UserKey};
use crate::store::Result;
use crate::store::sqlite::ties;

/// About 32 MB.
const TIES_HELD: usize = 4_000_000;

impl Loader<'_> {
    pub(super) fn stage_ties(&mut self, tie: Tie, pairs: &[(UserId, UserId)]) -> Result<()> {
        if self.ties.as_ref().is_some_and(|(kind, held)| *kind != tie || held.len() >= TIES_HELD) {
            self.place_ties()?;
        }
        for (from, to) in pairs {
            let pair = (self.key(from)?, self.key(to)?);
            if !self
                .drops_for_erased(&[pair.0, if tie == Tie::Follow { pair.1 } else { pair.0 }])?
            {
                self.ties.get_or_insert((tie, Vec::new())).1.push(pair);
            }
        }
        Ok(())
    }

    pub(super) fn place_ties(&mut self) -> Result<()> {
        let Some((tie, mut pairs)) = self.ties.take() else { return Ok(()) };
        pairs.sort_unstable();
        let rows = pairs.len();
        pairs.dedup();
        self.placed += (rows - pairs.len()) as u64;
        let others = "SELECT 1 FROM blocks UNION ALL SELECT 1 FROM requests";
        let may_clash = tie == Tie::Follow && self.db.prepare(others)?.exists([])?;
        // By now the table holds the earlier batches too.
        let rows = self.imported.added * 2 + pairs.len() as u64;
        self.tie_indexes.extend(Index::drop_all(self.db, ties::table(tie).name, rows)?);
        for (from, to) in pairs {
            if may_clash && !self.make_way_for_follow(from, to)? {
                self.imported.moot += 1;
            } else if ties::insert(self.db, tie, from, to)? {
                self.added(tie, from, to)?;
            }
            self.advance();
        }
        Ok(())
    }

    /// Ends the request that the follow fulfils. False if a block forbids the follow.
    fn make_way_for_follow(&self, from: UserKey, to: UserKey) -> Result<bool> {
        let between = ties::between(self.db, Some(from), to)?;
        if between.requested {
            ties::delete(self.db, Tie::Request, from, to)?;
        }
        Ok(between.relation() != Relation::Blocked)
    }

    fn added(&mut self, tie: Tie, from: UserKey, to: UserKey) -> Result<()> {
        self.imported.added += 1;
        if tie == Tie::Block {
            for (tie, from, to) in ties::ended_by_block(from, to) {
                if ties::delete(self.db, tie, from, to)? {
                    self.count_tie(tie, from, to, -1)?;
                }
            }
        }
        self.count_tie(tie, from, to, 1)
    }

    fn count_tie(&mut self, tie: Tie, from: UserKey, to: UserKey, add: i64) -> Result<()> {
        if tie == Tie::Follow {
            self.counts(from)?.following += add;
            self.counts(to)?.followers += add;
        }
        Ok(())
    }
}
