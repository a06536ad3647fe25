//! [`Heads`] as one hash, which lives in the slot of the first bucket.

use std::time::Duration;

use async_trait::async_trait;

use super::{RedisTimelines, malformed};
use crate::model::Position;
use crate::timelines::{Bucket, Heads, PublishedHead, Result};

#[async_trait]
impl Heads for RedisTimelines {
    async fn publish_head(&self, node: i64, position: Position) -> Result<()> {
        let answer = self.run(&self.reads, Bucket(0), &self.node_positions, |command| {
            command.arg(1).arg(&self.heads_key).arg(node).arg(position.get());
        });
        answer.await.map(drop)
    }

    async fn published_heads(&self) -> Result<Vec<PublishedHead>> {
        let answer = self.run(&self.reads, Bucket(0), &self.node_positions, |command| {
            command.arg(1).arg(&self.heads_key);
        });
        let rows: Vec<(i64, u64, u64)> =
            redis::from_redis_value(answer.await?).map_err(|_| malformed())?;
        let head = |(node, position, age_ms)| {
            let position = Position::new(position).ok_or_else(malformed)?;
            Ok(PublishedHead { node, position, age: Duration::from_millis(age_ms) })
        };
        rows.into_iter().map(head).collect()
    }
}
