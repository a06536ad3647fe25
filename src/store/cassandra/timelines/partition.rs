//! One reader's timeline in Cassandra: one partition, with a header, a row for each id, and a floor.
//!
//! Each rebuild takes a number above the last one's, and the writes to its timeline carry that number as their
//! timestamp. A new rebuild deletes the partition just below its own number, which also voids any write to
//! the old timeline that is still on its way.
//!
//! Every row has a time to live. A timeline that is still read is **renewed** by writing it again with the
//! next timestamp. With the same one, the old rows would hide the new ones once they had expired.

use std::sync::Arc;
use std::time::Duration;

use scylla::DeserializeRow;

use crate::model::{PostId, UserKey};
use crate::store::cassandra::keyspace::{Keyspace, Traffic};
use crate::timelines::{Generation, RebuildToken, Result, TimelinesError};

/// The header's row comes first, since the rows are sorted by falling id.
const HEADER_ID: i64 = i64::MAX;
/// Ids live this much longer than a header that is written at the same time, so a renewal misses none.
const IDS_OUTLAST_SECONDS: i32 = 3_600;
const IDS_PER_WRITE: usize = 1_000;
const SHORTEST_LIFETIME: Duration = Duration::from_secs(8);
/// Cassandra refuses a time to live that ends too far ahead.
const LONGEST_LIFETIME: Duration = Duration::from_hours(24 * 365);

const READ_HEADER: &str =
    "SELECT id, is_floor, generation, rebuild, begun_ms, lifetime, renewals, is_ready, TTL(rebuild)
    FROM fanline.timelines WHERE reader = ? AND id = ?";
const READ_ALL: &str =
    "SELECT id, is_floor, generation, rebuild, begun_ms, lifetime, renewals, is_ready, TTL(rebuild)
    FROM fanline.timelines WHERE reader = ? LIMIT ?";
const BEGIN: &str =
    "INSERT INTO fanline.timelines (reader, id, generation, rebuild, begun_ms, lifetime, renewals)
    VALUES (?, ?, ?, ?, ?, ?, ?) USING TIMESTAMP ? AND TTL ?";
const FINISH: &str =
    "INSERT INTO fanline.timelines (reader, id, generation, rebuild, begun_ms, lifetime, renewals, is_ready)
    VALUES (?, ?, ?, ?, ?, ?, ?, true) USING TIMESTAMP ? AND TTL ?";
const ADD_ID: &str =
    "INSERT INTO fanline.timelines (reader, id) VALUES (?, ?) USING TIMESTAMP ? AND TTL ?";
const ADD_FLOOR: &str = "INSERT INTO fanline.timelines (reader, id, is_floor) VALUES (?, ?, true) USING TIMESTAMP ? AND TTL ?";
const DELETE_BELOW: &str =
    "DELETE FROM fanline.timelines USING TIMESTAMP ? WHERE reader = ? AND id < ?";
const DELETE_ALL: &str = "DELETE FROM fanline.timelines USING TIMESTAMP ? WHERE reader = ?";

#[derive(Clone, Copy)]
pub struct Header {
    /// `None` if the timeline was removed. The header then only keeps the last rebuild's number.
    pub generation: Option<Generation>,
    pub rebuild: RebuildToken,
    pub begun_ms: u64,
    pub is_ready: bool,
    renewals: i32,
    /// Twice `timelines.idle`. It is kept here so that all nodes use the same, whatever their settings.
    lifetime_seconds: i32,
    seconds_left: i32,
}

pub struct Contents {
    pub header: Header,
    /// Newest first, all above the floor, and at most the cap.
    pub ids: Vec<PostId>,
    pub floor: PostId,
}

#[derive(DeserializeRow)]
#[scylla(flavor = "enforce_order", skip_name_checks)]
struct Row {
    id: i64,
    is_floor: Option<bool>,
    generation: Option<i64>,
    rebuild: Option<i64>,
    begun_ms: Option<i64>,
    lifetime: Option<i32>,
    renewals: Option<i32>,
    is_ready: Option<bool>,
    seconds_left: Option<i32>,
}

impl Row {
    fn header(&self) -> Option<Header> {
        Some(Header {
            generation: self.generation.map(|it| Generation(it.cast_unsigned())),
            rebuild: RebuildToken(self.rebuild?.cast_unsigned()),
            begun_ms: self.begun_ms?.cast_unsigned(),
            is_ready: self.is_ready.is_some(),
            renewals: self.renewals?,
            lifetime_seconds: self.lifetime?,
            seconds_left: self.seconds_left?,
        })
    }

    fn post(&self) -> PostId {
        PostId::new(self.id.cast_unsigned()).unwrap_or_default()
    }
}

impl Header {
    /// Whether the timeline may be read. In the last quarter of its life it still takes deliveries, but counts
    /// as missing. Otherwise it could expire, miss a delivery, and then be brought back by a slow renewal.
    pub fn is_usable_in(&self, generation: Generation) -> bool {
        self.generation == Some(generation) && self.seconds_left > self.lifetime_seconds / 4
    }

    /// An active reader's head is refilled at least every sixteenth of the lifetime. So their timeline always
    /// has `timelines.idle` left before it counts as missing.
    pub fn is_due_for_renewal(&self) -> bool {
        self.seconds_left < self.lifetime_seconds * 13 / 16
    }

    fn timestamp(&self) -> i64 {
        self.rebuild.0.cast_signed() + i64::from(self.renewals)
    }

    /// The values of [`BEGIN`] and [`FINISH`].
    fn values(&self, reader: UserKey) -> (i64, i64, Option<i64>, i64, i64, i32, i32, i64, i32) {
        let (generation, rebuild) =
            (self.generation.map(|it| it.0.cast_signed()), self.rebuild.0.cast_signed());
        let (begun_ms, lifetime) = (self.begun_ms.cast_signed(), self.lifetime_seconds);
        (
            key(reader),
            HEADER_ID,
            generation,
            rebuild,
            begun_ms,
            lifetime,
            self.renewals,
            self.timestamp(),
            lifetime,
        )
    }

    /// The values of [`ADD_ID`] and [`ADD_FLOOR`].
    fn values_of_id(&self, reader: UserKey, id: PostId) -> (i64, i64, i64, i32) {
        (
            key(reader),
            id.get().cast_signed(),
            self.timestamp(),
            self.lifetime_seconds + IDS_OUTLAST_SECONDS,
        )
    }
}

fn key(reader: UserKey) -> i64 {
    reader.get().into()
}

#[derive(Clone)]
pub struct Partitions {
    keyspace: Arc<Keyspace>,
    pub cap: usize,
    lifetime_seconds: i32,
}

impl Partitions {
    pub fn new(keyspace: Arc<Keyspace>, cap: usize, idle: Duration) -> Self {
        let lifetime = (idle * 2).clamp(SHORTEST_LIFETIME, LONGEST_LIFETIME);
        Self { keyspace, cap, lifetime_seconds: lifetime.as_secs() as i32 }
    }

    pub async fn read_header(&self, traffic: Traffic, reader: UserKey) -> Result<Option<Header>> {
        let rows = self.keyspace.rows(traffic, READ_HEADER, (key(reader), HEADER_ID)).await?;
        Ok(rows.first().and_then(Row::header))
    }

    /// A partition may hold some more ids than the cap until it is trimmed. They count as below the floor.
    pub async fn read_contents(
        &self,
        traffic: Traffic,
        reader: UserKey,
    ) -> Result<Option<Contents>> {
        let rows: Vec<Row> =
            self.keyspace.rows(traffic, READ_ALL, (key(reader), self.cap as i32 + 2)).await?;
        let Some((Some(header), rows)) =
            rows.split_first().map(|(first, rows)| (first.header(), rows))
        else {
            return Ok(None);
        };
        let ids = rows.iter().take(self.cap).take_while(|row| row.is_floor.is_none());
        let ids: Vec<_> = ids.map(Row::post).collect();
        let floor = match rows.get(ids.len()) {
            Some(row) => row.post(),
            // A finished timeline has a floor's row. A read of several replicas can miss it if it meets a trim.
            None if header.is_ready => {
                return Err(TimelinesError("a timeline was trimmed during a read".into()));
            }
            None => PostId::ZERO,
        };
        Ok(Some(Contents { header, ids, floor }))
    }

    /// Replaces the timeline with an empty one that is not ready.
    pub async fn replace(
        &self,
        reader: UserKey,
        earlier: Option<Header>,
        generation: Option<Generation>,
        begun_ms: u64,
    ) -> Result<RebuildToken> {
        // The number is above that of a renewal which may be on its way, and the clock keeps it above that of a
        // header which has expired. The random part tells two rebuilds apart that begin at once.
        let above_earlier = earlier.map_or(0, |header| header.timestamp().cast_unsigned() + 2);
        let lowest = above_earlier.max(self.keyspace.clock().now_ms() * 1_000);
        let (rebuild, lifetime_seconds) =
            (RebuildToken(lowest + fastrand::u64(..1_000)), self.lifetime_seconds);
        let header = Header {
            generation,
            rebuild,
            begun_ms,
            is_ready: false,
            renewals: 0,
            lifetime_seconds,
            seconds_left: lifetime_seconds,
        };
        let values = ((header.timestamp() - 1, key(reader)), header.values(reader));
        self.keyspace
            .write_together(Traffic::Fanout, &[(DELETE_ALL, 1), (BEGIN, 1)], values)
            .await?;
        Ok(rebuild)
    }

    /// Adds the ids and the floor, and then makes the timeline ready. The header is last, so that it never
    /// vouches for an id that is not there, and never outlives one.
    pub async fn fill(
        &self,
        reader: UserKey,
        header: &Header,
        ids: &[PostId],
        floor: PostId,
    ) -> Result<()> {
        self.write_ids(reader, header, ids).await?;
        self.write_floor(reader, header, floor).await?;
        Ok(self.keyspace.write(Traffic::Fanout, FINISH, header.values(reader)).await?)
    }

    pub async fn renew(
        &self,
        reader: UserKey,
        Contents { header, ids, floor }: Contents,
    ) -> Result<()> {
        self.fill(reader, &Header { renewals: header.renewals + 1, ..header }, &ids, floor).await
    }

    pub async fn write_ids(&self, reader: UserKey, header: &Header, ids: &[PostId]) -> Result<()> {
        for ids in ids.chunks(IDS_PER_WRITE) {
            let values: Vec<_> = ids.iter().map(|&id| header.values_of_id(reader, id)).collect();
            self.keyspace
                .write_together(Traffic::Fanout, &[(ADD_ID, values.len())], values)
                .await?;
        }
        Ok(())
    }

    /// The highest floor's row counts, so a floor never falls. One range tombstone covers all earlier ones.
    pub async fn write_floor(&self, reader: UserKey, header: &Header, floor: PostId) -> Result<()> {
        let values = (
            header.values_of_id(reader, floor),
            (header.timestamp(), key(reader), floor.get().cast_signed()),
        );
        Ok(self
            .keyspace
            .write_together(Traffic::Fanout, &[(ADD_FLOOR, 1), (DELETE_BELOW, 1)], values)
            .await?)
    }
}
