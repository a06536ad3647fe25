//! The nodes' leases.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio_postgres::Row;

use super::PostgresStore;
use crate::clock::millis;
use crate::store::{LEASE, Node, Result, Roster};

#[async_trait]
impl Roster for PostgresStore {
    async fn renew_lease(&self, node: &Node) -> Result<Vec<Node>> {
        let (asked, lease_ms) = (Instant::now(), millis(LEASE).cast_signed());
        let sql = "SELECT * FROM fanline.fn_renew_lease($1, $2, $3, $4, $5, $6)";
        let store_id = self.identity.stored();
        let given =
            params![node.id, node.timelines, node.delivers, node.report, lease_ms, store_id];
        let node_of = |row: &Row| {
            self.clock.set(row.try_get::<_, i64>("o_now_ms")?.cast_unsigned(), asked);
            self.identity.take_from(row)?;
            Ok(Node {
                id: row.try_get("o_id")?,
                timelines: row.try_get("o_timelines")?,
                delivers: row.try_get("o_delivers")?,
                report: row.try_get("o_report")?,
            })
        };
        match self.lease.query(sql, given).await {
            // Nobody can hold a lease then, so each node does all the work, of which there is little.
            Err(error) if error.is_read_only() => Ok(vec![node.clone()]),
            rows => rows?.iter().map(node_of).collect(),
        }
    }

    async fn has_unheard_node(&self, since_ms: u64, within: Duration) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT FROM fanline.nodes
            WHERE expires < to_timestamp($1 / 1000.0) AND expires > now() - $2 * interval '1ms')";
        let [expired_ms, within_ms] =
            [since_ms + millis(LEASE), millis(within)].map(u64::cast_signed);
        self.lease.value(sql, params![expired_ms, within_ms]).await
    }

    async fn leave(&self, id: i64) -> Result<()> {
        self.lease.query("DELETE FROM fanline.nodes WHERE id = $1", params![id]).await.map(drop)
    }
}
