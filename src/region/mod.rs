//! Regions. One takes the writes, and the others read from replicas of its store. The store's own servers do
//! the replication. `docs/regions.md` has the operator's side.
//!
//! A reading region calls the writing one for two things: to forward a write, and to ask for its head.

mod client;
mod head;
mod key;
mod roster;

use std::sync::Arc;

pub use self::client::{HEAD_PATH, HeadRequest, Refusal, Reply, WriterClient};
pub use self::head::{Answer, Question, WritingRegion, answer, keep_asking};
pub use self::key::{REGION_KEY, RegionKey};
pub use self::roster::RegionRoster;

/// A node's part among the regions.
#[derive(Clone)]
pub enum Region {
    /// `None` on a store that can have no replicas.
    Writing(Option<RegionKey>),
    Reading(Arc<WriterClient>),
}

impl Region {
    /// Checks that a call from another region has come to the right place. `key` is its [`REGION_KEY`].
    pub fn admit(&self, key: &[u8]) -> Result<&RegionKey, Refusal> {
        match self {
            Self::Writing(Some(own)) => own.check(key).map(|()| own),
            Self::Writing(None) => Err(Refusal::OtherStore),
            Self::Reading(_) => Err(Refusal::ReadingRegion),
        }
    }
}
