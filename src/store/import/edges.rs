//! Adds edges.

use super::staging::Staging;
use super::{Importer, USERS_HELD};
use crate::model::{ChannelId, Edge, UserId, UserKey};
use crate::store::Result;
use crate::store::rules::import::UncountedFollows;
use crate::store::tables::edge_table;

/// About 32 MB.
const EDGES_HELD: usize = 4_000_000;

/// Edges are sorted before they are added, because a B-tree takes them many times faster that way.
#[derive(Default)]
pub struct HeldEdges {
    edge: Option<Edge>,
    pairs: Vec<(UserKey, UserKey)>,
    uncounted: UncountedFollows,
}

impl Importer<'_> {
    pub(super) fn hold_edges(&mut self, edge: Edge, pairs: &[(UserId, UserId)]) -> Result<()> {
        if self.edges.edge != Some(edge) || self.edges.pairs.len() >= EDGES_HELD {
            self.add_held_edges()?;
            if self.edges.edge.replace(edge) != Some(edge) {
                // A block may end a follow, which must have been counted by then.
                self.count_follows()?;
            }
        }
        if edge.leads_to_channel() {
            let users = self.keys_of(pairs.iter().map(|(user, _)| user))?;
            let channels: Vec<_> = self.step(0, |batch, _| {
                pairs
                    .iter()
                    .map(|(_, id)| batch.ensure_channel_by_id(&ChannelId(id.clone())))
                    .collect()
            })?;
            self.edges.pairs.extend(users.into_iter().zip(channels));
        } else {
            let keys = self.keys_of(pairs.iter().flat_map(|(from, to)| [from, to]))?;
            self.edges.pairs.extend(keys.as_chunks().0.iter().map(|&[from, to]| (from, to)));
        }
        Ok(())
    }

    pub(super) fn add_edges(&mut self, staging: &Staging) -> Result<()> {
        for edge in Edge::ALL {
            staging.edges(edge, self.rows_per_step(), |pairs| self.hold_edges(edge, &pairs))?;
        }
        self.add_held_edges()?;
        self.count_follows()
    }

    fn add_held_edges(&mut self) -> Result<()> {
        let Some(edge) = self.edges.edge else { return Ok(()) };
        let mut pairs = std::mem::take(&mut self.edges.pairs);
        let (is_atomic, rows_per_step) = (self.session.is_atomic(), self.rows_per_step());
        // A step that is a commit also updates its users' counts. So we split the keys at both ends into
        // ranges, and take one pair of ranges at a time, which keeps a step's users few.
        let squares_per_side =
            if is_atomic { 1 } else { (pairs.len() / rows_per_step).isqrt() + 1 };
        let band =
            |user: UserKey| (u64::from(user.get()) * squares_per_side as u64) >> UserKey::BITS;
        pairs.sort_unstable_by_key(|&(from, to)| (from.get(), to.get()));
        if squares_per_side > 1 {
            pairs.sort_by_key(|&(from, to)| (band(from), band(to)));
        }
        self.session.expect_rows(edge_table(edge), self.imported.added * 2 + pairs.len() as u64)?;
        for pairs in pairs.chunks(rows_per_step) {
            let added = self.step(pairs.len(), |batch, imported| {
                let added = batch.import_edges(edge, pairs, imported);
                if edge == Edge::Follow && !is_atomic {
                    let mut uncounted = UncountedFollows::default();
                    uncounted.add(&added);
                    batch.count_follows(&uncounted);
                }
                added
            })?;
            if edge == Edge::Follow && is_atomic {
                self.edges.uncounted.add(&added);
            }
            if self.edges.uncounted.users() >= USERS_HELD {
                self.count_follows()?;
            }
        }
        Ok(())
    }

    fn count_follows(&mut self) -> Result<()> {
        while self.edges.uncounted.users() > 0 {
            let rows_per_step = self.rows_per_step();
            let some = self.edges.uncounted.take(rows_per_step);
            self.step(0, |batch, _| batch.count_follows(&some))?;
        }
        Ok(())
    }
}
