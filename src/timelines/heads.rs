//! Where each node publishes how far it has seen the log, for nodes that cannot reach the store.

use std::time::Duration;

use async_trait::async_trait;

use super::Result;
use crate::model::Position;

pub struct PublishedHead {
    pub node: i64,
    pub position: Position,
    /// How long ago the node published it.
    pub age: Duration,
}

/// The published positions are stored beside shared timelines, and like them may be lost at any time.
#[async_trait]
pub trait Heads: Send + Sync {
    async fn publish_head(&self, node: i64, position: Position) -> Result<()>;

    /// Returns each node's latest position, including those of nodes that stopped within the last hour.
    async fn published_heads(&self) -> Result<Vec<PublishedHead>>;
}
