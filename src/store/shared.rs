//! What only the stores have that several nodes share.

use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;

use super::archive::Archive;
use super::{Result, Roster, Rules, StoreError, Write};
use crate::clock::Clock;
use crate::metrics::Size;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{0}")]
    Url(String),
    /// The server answers, but Fanline cannot use it as it is.
    #[error("{0}")]
    Unfit(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What a look at a database finds, before anything is created or upgraded there.
#[derive(Clone, Copy)]
pub enum Found {
    Nothing,
    Older,
    Current,
}

#[async_trait]
pub trait SharedStore: Archive + Roster {
    /// The store's time, which all nodes go by.
    fn clock(&self) -> Clock;

    /// Tells this store from every other, so that no two share their timelines in Redis.
    fn id(&self) -> watch::Receiver<String>;

    /// An id that never changes, and that the store's copies share.
    fn family(&self) -> String {
        blake3::keyed_hash(&self.cursor_key(), b"family").to_hex()[..12].into()
    }

    /// Returns once [`Self::id`] is the one that the running nodes use.
    async fn wait_for_running_nodes(&self) -> Result<()> {
        Ok(())
    }

    /// A node of a reading region calls this in place of renewing a lease in the store. It fails if the
    /// replica does not answer, and otherwise brings [`Self::id`] and [`Self::clock`] up to date.
    async fn refresh_replica(&self) -> Result<()>;

    /// Names what a node changes even in a reading region, so that no two regions may share it.
    fn own_parts(&self) -> Vec<String> {
        Vec::new()
    }

    /// Returns if this process can never use the store again, and so should end.
    async fn until_failed(&self) -> StoreError {
        std::future::pending().await
    }

    /// Voids all caches and timelines.
    async fn append_reset(&self) -> Result<()> {
        let (rules, now_ms) = (Rules::of(&Default::default()), self.clock().now_ms());
        self.commit(vec![Write::Reset], rules, now_ms).await.map(drop)
    }
}

/// What one node knows of how the tables follow the log, on a store where they are behind it.
#[derive(Clone, Copy)]
pub struct ApplierStatus {
    /// How long ago this node read the oldest batch that is not in the tables yet.
    pub lag: Duration,
    /// The batches that this node lays over the tables. Past the budget, writes are refused.
    pub overlay: Size,
    pub is_writer: bool,
    /// How long ago any node renewed the writer's lease. `None` if nobody holds it.
    pub lease_age: Option<Duration>,
    /// Whether a server has a setting that could lose an acknowledged write.
    pub has_unsafe_setting: bool,
    /// The size of all batches that this node has read from the log.
    pub log_bytes: u64,
    /// Calls that this node has made for the tables and for durable timelines.
    pub partitions_read: u64,
    pub partitions_written: u64,
}
