//! How a node that has lost the store learns whether the other nodes have gone on writing.
//!
//! Every node publishes its view's position beside the timelines, before it acknowledges a write and
//! a few times a second. A node that is cut off may answer from its caches only while all the others
//! keep publishing, and none is ahead of it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::View;
use crate::model::Position;
use crate::timelines::{Heads, PublishedHead};

const PUBLISH_EVERY: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_millis(50);
/// A node that has published nothing for this long counts as silent. It may be writing and unable to
/// publish that.
const SILENT_AFTER: Duration = Duration::from_millis(1_500);

pub struct Peers {
    /// `None` without Redis. The node can then rule out others' writes only while it is the only node.
    heads: Option<Arc<dyn Heads>>,
    own_id: i64,
    /// The nodes that held a lease when this node last renewed its own.
    running: Mutex<Vec<i64>>,
    asked: Notify,
    /// Writes up to this position may be acknowledged. Either the position was published, or the
    /// other nodes already count this one as silent.
    published: watch::Sender<Position>,
}

impl Peers {
    pub fn new(heads: Option<Arc<dyn Heads>>, own_id: i64, running: Vec<i64>) -> Self {
        let published = watch::Sender::new(Position::ZERO);
        Self { heads, own_id, running: running.into(), asked: Notify::new(), published }
    }

    /// Tells the others that this node exists, and returns whether that has worked.
    pub async fn announce(&self) -> bool {
        let Some(heads) = &self.heads else { return false };
        heads.publish_head(self.own_id, Position::ZERO).await.is_ok()
    }

    /// Whether there is evidence that the log still ends at `position`. The store last confirmed
    /// that `silence` ago.
    pub(super) async fn have_not_written(&self, position: Position, silence: Duration) -> bool {
        let published = match &self.heads {
            Some(heads) => heads.published_heads().await,
            None => Ok(Vec::new()),
        };
        let Ok(mut heads) = published else { return false };
        // An older entry is that of a node which had stopped before the store was lost.
        heads.retain(|head| head.node != self.own_id && head.age <= silence.max(SILENT_AFTER));
        let has_published = |node: &i64| heads.iter().any(|head| head.node == *node);
        let is_fresh_and_not_ahead =
            |head: &PublishedHead| head.position <= position && head.age < SILENT_AFTER;
        heads.iter().all(is_fresh_and_not_ahead)
            && self.running.lock().iter().filter(|&&node| node != self.own_id).all(has_published)
    }
}

impl View {
    pub fn set_running_nodes(&self, nodes: Vec<i64>) {
        if let Some(peers) = &self.peers {
            *peers.running.lock() = nodes;
        }
    }

    /// Returns once the view's position is published. If that fails, it returns once this node has
    /// been silent for so long that nodes which are cut off refuse their reads.
    pub async fn publish_position(&self) {
        let Some(peers @ Peers { heads: Some(_), .. }) = &self.peers else { return };
        let position = self.progress().position;
        if *peers.published.borrow() < position {
            peers.asked.notify_one();
            drop(peers.published.subscribe().wait_for(|&published| published >= position).await);
        }
    }

    /// Publishes the view's position, forever: whenever a write waits for that, and otherwise every
    /// `PUBLISH_EVERY`.
    pub async fn keep_publishing(self: Arc<Self>) {
        let Some(peers @ Peers { heads: Some(heads), .. }) = &self.peers else {
            return std::future::pending().await;
        };
        // The node may have announced itself just now.
        let mut counts_as_silent_from = Instant::now() + SILENT_AFTER;
        loop {
            let position = self.progress().position;
            // A failure is not logged here, because the Redis back end logs its own outages.
            if heads.publish_head(peers.own_id, position).await.is_ok() {
                counts_as_silent_from = Instant::now() + SILENT_AFTER;
            } else if Instant::now() < counts_as_silent_from {
                sleep(RETRY_AFTER).await;
                continue;
            }
            peers.published.send_replace(position);
            drop(timeout(PUBLISH_EVERY, peers.asked.notified()).await);
        }
    }
}
