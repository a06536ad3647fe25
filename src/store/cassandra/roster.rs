//! The nodes' leases, as one small partition in Cassandra.

use std::time::Duration;

use async_trait::async_trait;

use super::keyspace::Traffic;
use super::{CassandraStore, Shared};
use crate::store::{LEASE, Node, Result, Roster};

/// A lease that has ended is kept for a day, because its node may still be serving stale answers.
const RENEW: &str = "INSERT INTO fanline.nodes (one, id, renewed_ms, timelines, delivers, report)
    VALUES (1, ?, toUnixTimestamp(now()), ?, ?, ?) USING TTL 86400";
const ALL: &str = "SELECT id, toUnixTimestamp(now()), renewed_ms, timelines, delivers, report
    FROM fanline.nodes WHERE one = 1";
const LEAVE: &str = "DELETE FROM fanline.nodes WHERE one = 1 AND id = ?";

struct NodeRow {
    node: Node,
    renewed_ms: u64,
    age: Duration,
}

impl Shared {
    async fn node_rows(&self) -> Result<Vec<NodeRow>> {
        let rows = self
            .keyspace
            .rows::<(i64, i64, i64, String, bool, Vec<i64>)>(Traffic::Upkeep, ALL, ())
            .await?;
        let lease =
            |(id, now_ms, renewed_ms, timelines, delivers, report): (_, i64, i64, String, _, _)| {
                NodeRow {
                    node: Node {
                        id,
                        timelines: Some(timelines).filter(|it| !it.is_empty()),
                        delivers,
                        report,
                    },
                    renewed_ms: renewed_ms.cast_unsigned(),
                    // One that was renewed far ahead was taken under a wrong clock, and counts as ended.
                    age: Duration::from_millis(now_ms.abs_diff(renewed_ms)),
                }
            };
        Ok(rows.into_iter().map(lease).collect())
    }

    pub(super) async fn running_nodes(&self) -> Result<Vec<Node>> {
        Ok(self
            .node_rows()
            .await?
            .into_iter()
            .filter(|it| it.age < LEASE)
            .map(|it| it.node)
            .collect())
    }
}

#[async_trait]
impl Roster for CassandraStore {
    async fn renew_lease(&self, node: &Node) -> Result<Vec<Node>> {
        // A node that cannot follow the log must let its lease end, so that others deliver its buckets.
        self.shared.pass_barrier().await?;
        // An empty text stands for no name, because a null would be a tombstone.
        let timelines = node.timelines.as_deref().unwrap_or_default();
        self.shared
            .keyspace
            .write(Traffic::Upkeep, RENEW, (node.id, timelines, node.delivers, &node.report))
            .await?;
        self.shared.running_nodes().await
    }

    async fn has_unheard_node(&self, since_ms: u64, within: Duration) -> Result<bool> {
        let is_unheard =
            |lease: &NodeRow| lease.renewed_ms < since_ms && lease.age < LEASE + within;
        Ok(self.shared.node_rows().await?.iter().any(is_unheard))
    }

    async fn leave(&self, id: i64) -> Result<()> {
        self.shared.keyspace.write(Traffic::Upkeep, LEAVE, (id,)).await
    }
}
