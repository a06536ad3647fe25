//! A bucket's state in Cassandra: one row for each generation, of which the newest counts.
//!
//! A generation is named by the position at which it began. So workers who start one at the same head agree
//! on it, and a worker who is late cannot bring an older one back.

use super::CassandraTimelines;
use crate::model::{Lane, PerLane, Position};
use crate::timelines::{Bucket, BucketState, Delivery, Generation, Mark, Result, TimelinesError};

const NEWEST: &str = "SELECT generation, small, large FROM fanline.timeline_buckets
    WHERE buckets = ? AND bucket = ? LIMIT 1";
const BEGIN: &str = "INSERT INTO fanline.timeline_buckets (buckets, bucket, generation)
    VALUES (?, ?, ?) USING TIMESTAMP ?";
const DROP_OLDER: &str = "DELETE FROM fanline.timeline_buckets USING TIMESTAMP ?
    WHERE buckets = ? AND bucket = ? AND generation < ?";

impl CassandraTimelines {
    fn key_of(&self, bucket: Bucket) -> (i32, i32) {
        (self.buckets.0 as i32, bucket.0 as i32)
    }

    pub(super) async fn read_state(&self, bucket: Bucket) -> Result<Option<BucketState>> {
        type Row = (i64, Option<Vec<u8>>, Option<Vec<u8>>);
        let state = |(generation, small, large): Row| {
            let began = Position::new(generation.cast_unsigned())?;
            let mark = |bytes: Option<Vec<u8>>| match bytes {
                Some(bytes) => Mark::from_bytes(bytes.try_into().ok()?),
                None => Some(Mark::through(began)),
            };
            let marks = PerLane { small: mark(small)?, large: mark(large)? };
            Some(BucketState { generation: Generation(began.get()), marks })
        };
        let row = self.keyspace.rows(NEWEST, self.key_of(bucket)).await?.pop();
        row.map(|row| state(row).ok_or_else(malformed)).transpose()
    }

    /// Returns the bucket's state, which is a still newer generation if another worker has begun one.
    pub(super) async fn begin_generation(
        &self,
        bucket: Bucket,
        head: Position,
    ) -> Result<BucketState> {
        let ((buckets, number), head) = (self.key_of(bucket), head.get().cast_signed());
        let values = ((buckets, number, head, head), (head, buckets, number, head));
        self.keyspace.write_together(&[(BEGIN, 1), (DROP_OLDER, 1)], values).await?;
        self.read_state(bucket).await?.ok_or_else(malformed)
    }

    /// The mark's event is the write's timestamp. Of two writes with the same timestamp Cassandra keeps the
    /// larger value, and a mark's bytes sort as the mark does. So a mark never falls.
    pub(super) async fn write_mark(&self, delivery: &Delivery) -> Result<()> {
        let lane = if delivery.lane == Lane::Small { "small" } else { "large" };
        let cql = format!(
            "UPDATE fanline.timeline_buckets USING TIMESTAMP ? SET {lane} = ? WHERE buckets = ? AND bucket = ? AND generation = ?"
        );
        let ((buckets, number), generation) =
            (self.key_of(delivery.bucket), delivery.generation.0.cast_signed());
        let (timestamp, mark) = (delivery.to.event().get().cast_signed(), delivery.to.to_bytes());
        Ok(self.keyspace.write(&cql, (timestamp, mark, buckets, number, generation)).await?)
    }
}

fn malformed() -> TimelinesError {
    TimelinesError("a row of timeline_buckets is malformed".into())
}
