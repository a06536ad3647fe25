//! One reader's timeline in Cassandra: one partition, with a header, a row for each id, and a floor.
//!
//! Each rebuild takes a number above the last one's, and all writes to its timeline carry that number as their
//! timestamp. A new rebuild deletes the partition just below its own number, which also voids any write to
//! the old timeline that is still on its way.

use scylla::DeserializeRow;

use super::CassandraTimelines;
use crate::model::{PostId, UserKey};
use crate::timelines::{Generation, RebuildToken, Result};

/// The header's row comes first, since the rows are sorted by falling id.
const HEADER_ID: i64 = i64::MAX;
/// Ids live this much longer than a header that is written at the same time, so a renewal misses none.
const IDS_OUTLAST_SECONDS: i32 = 3_600;
const IDS_PER_WRITE: usize = 1_000;

const READ_HEADER: &str =
    "SELECT id, is_floor, generation, rebuild, begun_ms, lifetime, is_ready, TTL(rebuild)
    FROM fanline.timelines WHERE reader = ? AND id = ?";
const READ_ALL: &str =
    "SELECT id, is_floor, generation, rebuild, begun_ms, lifetime, is_ready, TTL(rebuild)
    FROM fanline.timelines WHERE reader = ? LIMIT ?";
const BEGIN: &str =
    "INSERT INTO fanline.timelines (reader, id, generation, rebuild, begun_ms, lifetime)
    VALUES (?, ?, ?, ?, ?, ?) USING TIMESTAMP ? AND TTL ?";
const FINISH: &str =
    "INSERT INTO fanline.timelines (reader, id, generation, rebuild, begun_ms, lifetime, is_ready)
    VALUES (?, ?, ?, ?, ?, ?, true) USING TIMESTAMP ? AND TTL ?";
const ADD_ID: &str =
    "INSERT INTO fanline.timelines (reader, id) VALUES (?, ?) USING TIMESTAMP ? AND TTL ?";
const ADD_FLOOR: &str = "INSERT INTO fanline.timelines (reader, id, is_floor) VALUES (?, ?, true) USING TIMESTAMP ? AND TTL ?";
const DELETE_BELOW: &str =
    "DELETE FROM fanline.timelines USING TIMESTAMP ? WHERE reader = ? AND id < ?";
const DELETE_ALL: &str = "DELETE FROM fanline.timelines USING TIMESTAMP ? WHERE reader = ?";

pub struct Header {
    /// `None` if the timeline was removed. The header then only keeps the last rebuild's number.
    pub generation: Option<Generation>,
    pub rebuild: RebuildToken,
    pub begun_ms: u64,
    pub is_ready: bool,
    /// It is kept with the timeline, so that all nodes give its rows the same, whatever their settings.
    pub lifetime_seconds: i32,
    pub seconds_left: i32,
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
            lifetime_seconds: self.lifetime?,
            seconds_left: self.seconds_left?,
        })
    }

    fn post(&self) -> PostId {
        PostId::new(self.id.cast_unsigned()).unwrap_or_default()
    }
}

impl Header {
    fn timestamp(&self) -> i64 {
        self.rebuild.0.cast_signed()
    }

    /// The values of [`BEGIN`] and [`FINISH`].
    fn values(&self, reader: UserKey) -> (i64, i64, Option<i64>, i64, i64, i32, i64, i32) {
        let (generation, begun_ms) =
            (self.generation.map(|it| it.0.cast_signed()), self.begun_ms.cast_signed());
        let (timestamp, lifetime) = (self.timestamp(), self.lifetime_seconds);
        (key(reader), HEADER_ID, generation, timestamp, begun_ms, lifetime, timestamp, lifetime)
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

impl CassandraTimelines {
    pub(super) async fn read_header(&self, reader: UserKey) -> Result<Option<Header>> {
        Ok(self
            .keyspace
            .rows(READ_HEADER, (key(reader), HEADER_ID))
            .await?
            .first()
            .and_then(Row::header))
    }

    /// A partition may hold some more ids than the cap until it is trimmed. They count as below the floor.
    pub(super) async fn read_contents(&self, reader: UserKey) -> Result<Option<Contents>> {
        let rows: Vec<Row> =
            self.keyspace.rows(READ_ALL, (key(reader), self.cap as i32 + 2)).await?;
        let Some((Some(header), rows)) =
            rows.split_first().map(|(first, rows)| (first.header(), rows))
        else {
            return Ok(None);
        };
        let ids = rows.iter().take(self.cap).take_while(|row| row.is_floor.is_none());
        let mut ids: Vec<_> = ids.map(Row::post).collect();
        let floor = match rows.get(ids.len()) {
            Some(row) => Some(row.post()),
            // A finished timeline always has a floor's row. A read lacks it only if it has met a trim halfway,
            // and it can then vouch only for what lies above its last row.
            None if header.is_ready => ids.pop(),
            None => Some(PostId::ZERO),
        };
        Ok(floor.map(|floor| Contents { header, ids, floor }))
    }

    /// Replaces the timeline with an empty one that is not ready.
    pub(super) async fn replace(
        &self,
        reader: UserKey,
        earlier: Option<&Header>,
        generation: Option<Generation>,
        begun_ms: u64,
    ) -> Result<RebuildToken> {
        // The clock keeps the number above that of a header which has expired. The random part tells two
        // rebuilds apart that begin at once.
        let lowest =
            earlier.map_or(0, |it| it.rebuild.0 + 1).max(self.keyspace.clock().now_ms() * 1_000);
        let (rebuild, lifetime_seconds) =
            (RebuildToken(lowest + fastrand::u64(..1_000)), self.lifetime_seconds);
        let header = Header {
            generation,
            rebuild,
            begun_ms,
            is_ready: false,
            lifetime_seconds,
            seconds_left: lifetime_seconds,
        };
        let values = ((header.timestamp() - 1, key(reader)), header.values(reader));
        self.keyspace.write_together(&[(DELETE_ALL, 1), (BEGIN, 1)], values).await?;
        Ok(rebuild)
    }

    pub(super) async fn write_ready_header(&self, reader: UserKey, header: &Header) -> Result<()> {
        Ok(self.keyspace.write(FINISH, header.values(reader)).await?)
    }

    pub(super) async fn write_ids(
        &self,
        reader: UserKey,
        header: &Header,
        ids: &[PostId],
    ) -> Result<()> {
        for ids in ids.chunks(IDS_PER_WRITE) {
            let values: Vec<_> = ids.iter().map(|&id| header.values_of_id(reader, id)).collect();
            self.keyspace.write_together(&[(ADD_ID, values.len())], values).await?;
        }
        Ok(())
    }

    /// The highest floor's row counts, so a floor never falls. One range tombstone covers all earlier ones.
    pub(super) async fn write_floor(
        &self,
        reader: UserKey,
        header: &Header,
        floor: PostId,
    ) -> Result<()> {
        let values = (
            header.values_of_id(reader, floor),
            (header.timestamp(), key(reader), floor.get().cast_signed()),
        );
        Ok(self.keyspace.write_together(&[(ADD_FLOOR, 1), (DELETE_BELOW, 1)], values).await?)
    }
}
