//! A change to the store as a value, so that a node can hand it to the process that writes.

use serde::{Deserialize, Serialize};

use super::tables::{Changes, Source};
use super::{Committed, Result, Rules, Write, rules};
use crate::model::{Position, PostId};

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// See [`Store::commit`](super::Store::commit).
    Commit { writes: Vec<Write>, rules: Rules, now_ms: u64 },
    /// See [`Store::trim`](super::Store::trim).
    Trim { events_below: Position, keys_below: PostId, limit: usize },
    /// See [`Store::trim_notifications`](super::Store::trim_notifications).
    TrimNotifications { begun_below: Position, undone_below: Position, limit: usize },
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Committed(Box<Committed>),
    Trimmed { may_have_more: bool },
}

impl Request {
    /// How many rows each of its sweeps may remove. A store that is behind may lower those numbers.
    pub fn sweep_sizes(&mut self) -> impl Iterator<Item = &mut usize> {
        let writes = if let Self::Commit { writes, .. } = self { &mut writes[..] } else { &mut [] };
        writes
            .iter_mut()
            .filter_map(|write| if let Write::Sweep { rows } = write { Some(rows) } else { None })
    }

    /// Runs the rules. It has no side effects, so it may be run several times.
    pub fn decide(&self, source: &mut dyn Source) -> Result<(Reply, Changes)> {
        match *self {
            Self::Commit { ref writes, rules, now_ms } => {
                let (committed, changes) = rules::decide(source, writes, rules, now_ms)?;
                Ok((Reply::Committed(committed.into()), changes))
            }
            Self::Trim { events_below, keys_below, limit } => {
                let (may_have_more, changes) =
                    rules::trim(source, events_below, keys_below, limit)?;
                Ok((Reply::Trimmed { may_have_more }, changes))
            }
            Self::TrimNotifications { begun_below, undone_below, limit } => {
                let (may_have_more, changes) =
                    rules::trim_notifications(source, begun_below, undone_below, limit)?;
                Ok((Reply::Trimmed { may_have_more }, changes))
            }
        }
    }
}
