//! The leases of a reading region's nodes, as one hash in the slot of the first bucket.

use std::time::Duration;

use super::{RedisTimelines, malformed};
use crate::clock::millis;
use crate::timelines::{Bucket, Result};

impl RedisTimelines {
    /// Lets a node's lease end after `length`, and returns the text of every node that holds one.
    pub async fn set_lease(&self, node: i64, length: Duration, text: &str) -> Result<Vec<String>> {
        let answer = self.run(&self.work, Bucket(0), &self.leases, |command| {
            command.arg(1).arg(&self.leases_key).arg(node).arg(millis(length)).arg(text);
        });
        redis::from_redis_value(answer.await?).map_err(|_| malformed())
    }
}
