//! The buckets' states in Cassandra: one row for each generation, of which the newest counts.
//!
//! A generation is named by the position at which it began. So workers who start one at the same head agree
//! on it, and a worker who is late cannot bring an older one back.
//!
//! Most deliveries have nothing for most buckets, and only move a mark. Such a move stays in memory until
//! the bucket is next opened, which a worker does every second. A stored mark that is behind only claims less.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::{Lane, PerLane, Position};
use crate::store::cassandra::keyspace::{Keyspace, Traffic};
use crate::timelines::{
    Bucket, BucketState, Buckets, Delivery, Generation, Mark, Result, TimelinesError,
};

const NEWEST: &str = "SELECT generation, small, large FROM fanline.timeline_buckets
    WHERE buckets = ? AND bucket = ? LIMIT 1";
const BEGIN: &str = "INSERT INTO fanline.timeline_buckets (buckets, bucket, generation)
    VALUES (?, ?, ?) USING TIMESTAMP ?";
const DROP_OLDER: &str = "DELETE FROM fanline.timeline_buckets USING TIMESTAMP ?
    WHERE buckets = ? AND bucket = ? AND generation < ?";

pub struct Marks {
    keyspace: Arc<Keyspace>,
    pub buckets: Buckets,
    /// Each bucket's state as it was last read, with the moves that this process has made since.
    known: Box<[Mutex<Option<BucketState>>]>,
}

impl Marks {
    pub fn new(keyspace: Arc<Keyspace>, buckets: Buckets) -> Self {
        Self { keyspace, buckets, known: buckets.all().map(|_| Mutex::default()).collect() }
    }

    fn key_of(&self, bucket: Bucket) -> (i32, i32) {
        (self.buckets.0 as i32, bucket.0 as i32)
    }

    async fn stored(&self, traffic: Traffic, bucket: Bucket) -> Result<Option<BucketState>> {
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
        let row = self.keyspace.rows(traffic, NEWEST, self.key_of(bucket)).await?.pop();
        row.map(|row| state(row).ok_or_else(malformed)).transpose()
    }

    fn with_known_moves(&self, bucket: Bucket, mut state: BucketState) -> BucketState {
        let mut known = self.known[bucket.0].lock();
        if let Some(known) = known.filter(|known| known.generation == state.generation) {
            Lane::BOTH
                .into_iter()
                .for_each(|lane| state.marks[lane] = state.marks[lane].max(known.marks[lane]));
        }
        *known.insert(state)
    }

    pub async fn state(&self, traffic: Traffic, bucket: Bucket) -> Result<Option<BucketState>> {
        Ok(self.stored(traffic, bucket).await?.map(|stored| self.with_known_moves(bucket, stored)))
    }

    /// Like [`Self::state`], and also stores the moves that were only in memory.
    pub async fn save(&self, bucket: Bucket) -> Result<Option<BucketState>> {
        let Some(stored) = self.stored(Traffic::Fanout, bucket).await? else { return Ok(None) };
        let state = self.with_known_moves(bucket, stored);
        for lane in Lane::BOTH.into_iter().filter(|&lane| state.marks[lane] > stored.marks[lane]) {
            self.write(bucket, state.generation, lane, state.marks[lane]).await?;
        }
        Ok(Some(state))
    }

    /// Returns the bucket's state, which is a still newer generation if another worker has begun one.
    pub async fn begin_generation(&self, bucket: Bucket, head: Position) -> Result<BucketState> {
        let ((buckets, number), head) = (self.key_of(bucket), head.get().cast_signed());
        let values = ((buckets, number, head, head), (head, buckets, number, head));
        self.keyspace
            .write_together(Traffic::Fanout, &[(BEGIN, 1), (DROP_OLDER, 1)], values)
            .await?;
        self.state(Traffic::Fanout, bucket).await?.ok_or_else(malformed)
    }

    /// Returns false if the delivery does not begin at the state that this process knows.
    pub fn move_in_memory(&self, delivery: &Delivery) -> bool {
        let mut known = self.known[delivery.bucket.0].lock();
        let known = known.as_mut().filter(|known| delivery.applies_to(known));
        known.map(|known| known.marks[delivery.lane] = delivery.to).is_some()
    }

    pub async fn move_for_good(&self, delivery: &Delivery) -> Result<()> {
        self.write(delivery.bucket, delivery.generation, delivery.lane, delivery.to).await?;
        self.move_in_memory(delivery);
        Ok(())
    }

    /// The mark's event is the write's timestamp. Of two writes with the same timestamp Cassandra keeps the
    /// larger value, and a mark's bytes sort as the mark does. So a mark never falls.
    async fn write(
        &self,
        bucket: Bucket,
        generation: Generation,
        lane: Lane,
        mark: Mark,
    ) -> Result<()> {
        let lane: &str = lane.into();
        let cql = format!(
            "UPDATE fanline.timeline_buckets USING TIMESTAMP ? SET {lane} = ? WHERE buckets = ? AND bucket = ? AND generation = ?"
        );
        let ((buckets, number), timestamp) =
            (self.key_of(bucket), mark.event().get().cast_signed());
        Ok(self
            .keyspace
            .write(
                Traffic::Fanout,
                &cql,
                (timestamp, mark.to_bytes(), buckets, number, generation.0.cast_signed()),
            )
            .await?)
    }
}

fn malformed() -> TimelinesError {
    TimelinesError("a row of timeline_buckets is malformed".into())
}
