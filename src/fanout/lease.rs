//! How the nodes of a cluster share out the work. If two nodes briefly do the same work, that wastes
//! effort but does no harm.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Fanout;
use super::policy::Survey;
use crate::store::{LEASE, Node, Roster, StoreError};
use crate::timelines::Bucket;

const RENEW_EVERY: Duration = Duration::from_secs(1);

/// This node's part of the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Duty {
    /// The node's index among the workers, or `None` if it delivers no posts.
    worker_index: Option<usize>,
    /// How many nodes deliver to the same timelines.
    pub workers: usize,
    /// Whether this node is the leader, which applies the thresholds and trims the log for all nodes.
    pub leads: bool,
}

impl Duty {
    pub const ALONE: Self = Self { worker_index: Some(0), workers: 1, leads: true };

    fn among(all: &[Node], node: &Node) -> Self {
        let shares = |other: &&Node| match node.timelines {
            Some(_) => other.timelines == node.timelines,
            // Timelines in this process are never shared, even if another node has joined while this
            // one was paused.
            None => other.id == node.id,
        };
        let workers = all.iter().filter(|other| other.delivers).filter(shares);
        Self {
            worker_index: workers.clone().position(|other| other.id == node.id),
            workers: workers.count(),
            leads: leader(all).is_some_and(|leader| leader.id == node.id),
        }
    }

    pub fn covers(self, bucket: Bucket) -> bool {
        self.worker_index.is_some_and(|index| bucket.0 % self.workers == index)
    }
}

fn ids_of(all: &[Node]) -> Vec<i64> {
    all.iter().map(|node| node.id).collect()
}

fn leader(all: &[Node]) -> Option<&Node> {
    all.iter().find(|node| node.delivers).or(all.first())
}

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error(
        "another node is running on this store, and one of the two keeps its timelines in \
         process; to run several, set timelines.url on all of them"
    )]
    NotAlone,
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Clone)]
pub struct Lease {
    roster: Arc<dyn Roster>,
    node: Node,
    pub first_duty: Duty,
    /// The nodes that were running when this one joined.
    pub first_nodes: Vec<i64>,
}

impl Lease {
    /// Adds this node to the roster. Nodes cannot run together if either keeps its timelines in
    /// process. The other node may have crashed, so this retries for the length of a lease before it
    /// fails.
    pub async fn join(
        roster: Arc<dyn Roster>,
        timelines: Option<String>,
        delivers: bool,
    ) -> Result<Self, JoinError> {
        let node = Node { id: fastrand::i64(..), timelines, delivers, report: Vec::new() };
        let deadline = Instant::now() + LEASE + RENEW_EVERY;
        loop {
            // The lease is renewed twice, so that when two nodes join at the same moment, at least
            // one sees the other.
            roster.renew_lease(&node).await?;
            let all = roster.renew_lease(&node).await?;
            let clashes = |other: &Node| node.timelines.is_none() || other.timelines.is_none();
            if !all.iter().filter(|other| other.id != node.id).any(clashes) {
                let first_duty = Duty::among(&all, &node);
                return Ok(Self { first_duty, first_nodes: ids_of(&all), roster, node });
            }
            roster.leave(node.id).await?;
            if Instant::now() > deadline {
                return Err(JoinError::NotAlone);
            }
            sleep(RENEW_EVERY.mul_f32(0.1 + fastrand::f32() / 2.0)).await;
        }
    }

    pub fn node_id(&self) -> i64 {
        self.node.id
    }

    /// Returns once every other node has seen this one in the roster, or has been cut off from the
    /// store for longer than `stale_limit`. `joined_ms` is the store's time after the join.
    pub async fn wait_until_known(
        &self,
        joined_ms: u64,
        stale_limit: Duration,
    ) -> Result<(), StoreError> {
        loop {
            sleep(RENEW_EVERY / 10).await;
            self.roster.renew_lease(&self.node).await?;
            if !self.roster.has_unheard_node(joined_ms, stale_limit).await? {
                return Ok(());
            }
        }
    }

    /// Lets the others take over without waiting for the lease to end.
    pub async fn release(self) {
        drop(tokio::time::timeout(RENEW_EVERY, self.roster.leave(self.node.id)).await);
    }
}

impl Fanout {
    pub fn duty(&self) -> Duty {
        *self.duty.lock()
    }

    /// Renews the lease, forever. The leader's survey of the authors travels with it.
    pub async fn keep_renewing(self: Arc<Self>, Lease { roster, mut node, .. }: Lease) {
        let mut workers = None;
        loop {
            node.report = self.survey.lock().to_numbers();
            // A failure is not logged here. No node can work without the store, and the view reports
            // the outage.
            if let Ok(all) = roster.renew_lease(&node).await {
                let duty = Duty::among(&all, &node);
                *self.duty.lock() = duty;
                self.view.set_running_nodes(ids_of(&all));
                match (workers.replace(duty.workers), duty.workers) {
                    (before, now) if before == Some(now) => {}
                    (_, 0) => tracing::warn!(
                        "no node with the same timelines.url and timelines.buckets delivers posts"
                    ),
                    (Some(_), workers) => {
                        tracing::info!(workers, "the buckets are shared out anew")
                    }
                    (None, _) => {}
                }
                let leader = leader(&all).filter(|_| !duty.leads);
                if let Some(survey) = leader.and_then(|it| Survey::from_numbers(&it.report)) {
                    *self.survey.lock() = survey;
                }
            }
            sleep(RENEW_EVERY).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bucket_of_each_timelines_has_one_worker_and_one_node_leads() {
        let nodes = [("a", false), ("a", true), ("b", true), ("a", true), ("a", true)];
        let node = |(id, (timelines, delivers)): (i64, (&str, bool))| Node {
            id,
            timelines: Some(timelines.into()),
            delivers,
            report: Vec::new(),
        };
        let all: Vec<_> = (0..).zip(nodes).map(node).collect();
        let duties: Vec<_> = all.iter().map(|node| Duty::among(&all, node)).collect();
        let buckets = |duty: &Duty| (0..5).filter(|&n| duty.covers(Bucket(n))).collect::<Vec<_>>();
        let expected: [&[usize]; 5] = [&[], &[0, 3], &[0, 1, 2, 3, 4], &[1, 4], &[2]];
        assert_eq!(duties.iter().map(buckets).collect::<Vec<_>>(), expected);
        assert!(duties.iter().map(|duty| duty.leads).eq([false, true, false, false, false]));
        assert!(Duty::among(&all[..1], &all[0]).leads, "with no worker, another node leads");
        let private: Vec<_> =
            all[1..3].iter().map(|node| Node { timelines: None, ..node.clone() }).collect();
        assert!(private.iter().all(|node| buckets(&Duty::among(&private, node)).len() == 5));
    }
}
