//! The leases of a reading region's nodes. They cannot be written to a replica, so they are in the region's Redis.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::store::{LEASE, Node, Result, Roster, SharedStore, StoreError};
use crate::timelines::redis::RedisTimelines;

pub struct RegionRoster {
    pub replica: Arc<dyn SharedStore>,
    /// `None` if each node keeps its own timelines, in process.
    pub redis: Option<Arc<RedisTimelines>>,
}

impl RegionRoster {
    /// `None` without Redis, and while it does not answer.
    async fn set_lease(&self, node: i64, length: Duration, text: &str) -> Option<Vec<String>> {
        self.redis.as_ref()?.set_lease(node, length, text).await.ok()
    }
}

#[async_trait]
impl Roster for RegionRoster {
    async fn renew_lease(&self, node: &Node) -> Result<Vec<Node>> {
        // A node that cannot follow the log must let its lease end, so that others deliver its buckets.
        self.replica.refresh_replica().await?;
        let text = serde_json::to_string(node).map_err(StoreError::new)?;
        // Where there are no leases, each node does all the work.
        let texts = self.set_lease(node.id, LEASE, &text).await.unwrap_or(vec![text]);
        let mut all: Vec<Node> = texts.iter().flat_map(|it| serde_json::from_str(it)).collect();
        all.sort_by_key(|node| node.id);
        Ok(all)
    }

    /// A node that is cut off from its replica answers no reads, so nobody has to wait for it.
    async fn has_unheard_node(&self, _: u64, _: Duration) -> Result<bool> {
        Ok(false)
    }

    async fn leave(&self, id: i64) -> Result<()> {
        self.set_lease(id, Duration::ZERO, "").await;
        Ok(())
    }
}
