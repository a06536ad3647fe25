//! Which nodes are running on a shared store.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::Result;

/// A node counts as running for so long after it last renewed its lease, by the store's clock.
pub const LEASE: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// Random, and new with each start.
    pub id: i64,
    /// Equal for nodes that use the same timelines. `None` if it keeps its own, in process.
    pub timelines: Option<String>,
    pub delivers: bool,
    /// What it has to tell the others.
    pub report: Vec<i64>,
}

/// Leases divide the work among nodes, and tell a node that is cut off which others may still be writing.
#[async_trait]
pub trait Roster: Send + Sync {
    /// Takes or renews a lease, and returns all who hold one, in order of id.
    async fn renew_lease(&self, node: &Node) -> Result<Vec<Node>>;

    /// Whether some node has neither renewed its lease since `since_ms` nor left, and its lease ended no longer
    /// than `within` ago. It may have crashed, or it may be cut off from the store.
    async fn has_unheard_node(&self, since_ms: u64, within: Duration) -> Result<bool>;

    async fn leave(&self, id: i64) -> Result<()>;
}
