//! How a node that has lost the store learns whether the other nodes have gone on writing.
//!
//! Every node publishes its view's position beside the timelines, before it acknowledges a write and
//! a few times a second. A node that is cut off may answer from its caches only while all the others
//! keep publishing, and none is ahead of it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::View;
use crate::model::Position;
use crate::timelines::{Heads, PublishedHead};

const PUBLISH_EVERY: Duration = Duration::from_millis(250);
/// A node that has published nothing for so long may be writing without being able to say so.
const SILENT_AFTER: Duration = Duration::from_millis(1_500);

pub struct Peers {
    heads: Arc<dyn Heads>,
    own_id: i64,
    /// The nodes that held a lease when the store last said so.
    running: Mutex<Vec<i64>>,
    asked: Notify,
    /// The last position that this node has published, or has tried to.
    published: watch::Sender<Position>,
}

impl Peers {
    pub fn new(heads: Arc<dyn Heads>, own_id: i64, running: Vec<i64>) -> Self {
        let published = watch::Sender::new(Position::ZERO);
        Self { heads, own_id, running: running.into(), asked: Notify::new(), published }
    }

    /// Whether there is evidence that the log still ends at `position`. The store last confirmed
    /// that `silence` ago.
    pub(super) async fn have_not_written(&self, position: Position, silence: Duration) -> bool {
        let Ok(mut heads) = self.heads.published_heads().await else { return false };
        // An older entry is that of a node which had stopped before the store was lost.
        heads.retain(|head| head.node != self.own_id && head.age <= silence.max(SILENT_AFTER));
        let has_published = |node: &i64| heads.iter().any(|head| head.node == *node);
        let is_level = |head: &PublishedHead| head.position <= position && head.age < SILENT_AFTER;
        heads.iter().all(is_level)
            && self.running.lock().iter().filter(|&&node| node != self.own_id).all(has_published)
    }
}

impl View {
    pub fn set_running_nodes(&self, nodes: Vec<i64>) {
        if let Some(peers) = &self.peers {
            *peers.running.lock() = nodes;
        }
    }

    /// Returns once the view's position is published, or that has failed. A failure does not fail the
    /// write, because nodes that are cut off notice this node's silence.
    pub async fn publish_position(&self) {
        let Some(peers) = &self.peers else { return };
        let position = self.progress().position;
        if *peers.published.borrow() < position {
            peers.asked.notify_one();
            drop(peers.published.subscribe().wait_for(|&published| published >= position).await);
        }
    }

    /// Publishes the view's position, forever: whenever a write waits for that, and every so often.
    pub async fn keep_publishing(self: Arc<Self>) {
        let Some(peers) = &self.peers else { return std::future::pending().await };
        loop {
            let position = self.progress().position;
            // The timelines log it when they stop answering.
            drop(peers.heads.publish_head(peers.own_id, position).await);
            peers.published.send_replace(position);
            drop(timeout(PUBLISH_EVERY, peers.asked.notified()).await);
        }
    }
}
