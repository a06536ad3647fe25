//! Refuses a Cassandra cluster that could lose an acknowledged write.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use scylla::cluster::Node;
use scylla::policies::load_balancing::{NodeIdentifier, SingleTargetLoadBalancingPolicy};
use scylla::statement::Consistency;

use super::{Keyspace, Traffic, rows_of};
use crate::store::{OpenError, Result};

const COMMITLOG_SYNC: &str =
    "SELECT value FROM system_views.settings WHERE name = 'commitlog_sync'";
const REPLICATION: &str =
    "SELECT replication, durable_writes FROM system_schema.keyspaces WHERE keyspace_name = ?";

impl Keyspace {
    fn nodes(&self) -> Vec<Arc<Node>> {
        self.session.get_session().get_cluster_state().get_nodes_info().into()
    }

    /// Checks the cluster before anything is created on it.
    pub async fn check_cluster(&self, replicas: usize) -> std::result::Result<(), OpenError> {
        let nodes = self.nodes().len();
        if nodes < replicas {
            return Err(OpenError::Unfit(format!(
                "store.replicas is {replicas}, and the number of Cassandra's nodes is only {nodes}"
            )));
        }
        self.check_settings(replicas).await?.map(OpenError::Unfit).map_or(Ok(()), Err)
    }

    /// Says what is wrong, if anything, and stops all writes until a later check finds it mended. A node
    /// that is down cannot be asked. It is checked when it is back.
    pub async fn check_settings(&self, replicas: usize) -> Result<Option<String>> {
        let nodes = self.nodes().into_iter().filter(|node| node.is_connected());
        let answers = join_all(nodes.map(|node| self.fault_of_node(node))).await;
        let mut fault = answers.iter().flatten().flatten().next().cloned();
        if fault.is_none() {
            if let Some(Err(error)) = answers.first().filter(|_| answers.iter().all(Result::is_err))
            {
                return Err(error.clone());
            }
            fault = self.fault_of_replication(replicas).await?;
        }
        self.unsafe_setting.lock().clone_from(&fault);
        Ok(fault)
    }

    /// What the last check found wrong.
    pub fn unsafe_setting(&self) -> Option<String> {
        self.unsafe_setting.lock().clone()
    }

    async fn fault_of_node(&self, node: Arc<Node>) -> Result<Option<String>> {
        let (address, mut statement) = (node.address, self.statement(COMMITLOG_SYNC));
        statement.set_consistency(Consistency::One);
        let only_this_node = SingleTargetLoadBalancingPolicy::new(NodeIdentifier::Node(node), None);
        statement.set_load_balancing_policy(Some(only_this_node));
        let call = self.session.get_session().query_unpaged(statement, ());
        let mode = rows_of::<(String,)>(self.call(Traffic::Upkeep, call).await?)?
            .pop()
            .unwrap_or_default()
            .0;
        Ok((mode != "batch" && mode != "group").then(|| {
            format!(
                "the Cassandra node {address} has commitlog_sync: {mode}, and needs batch or group, \
                 or a crash would lose writes that it has acknowledged"
            )
        }))
    }

    async fn fault_of_replication(&self, replicas: usize) -> Result<Option<String>> {
        let name = &self.name;
        let found = self
            .rows::<(HashMap<String, String>, bool)>(Traffic::Upkeep, REPLICATION, (name,))
            .await?
            .pop();
        let Some((replication, has_durable_writes)) = found else { return Ok(None) };
        // The numbers are the replication factors, one for each data centre.
        let copies: usize = replication.values().filter_map(|it| it.parse::<usize>().ok()).sum();
        Ok(if !has_durable_writes {
            Some(format!(
                "the keyspace {name} has durable_writes = false, so a crash would lose writes"
            ))
        } else if copies < replicas {
            Some(format!(
                "store.replicas is {replicas}, and the keyspace {name} has a replication factor of only {copies}"
            ))
        } else {
            None
        })
    }
}
