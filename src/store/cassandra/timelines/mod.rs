//! Durable timelines.
//!
//! Cassandra cannot apply a delivery atomically, but it loses nothing that it has acknowledged, so order
//! does the same job. A delivery writes its entries before its mark, and a read takes the marks before the
//! entries. So a timeline always holds at least what its marks say.

mod marks;
mod partition;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, stream};

use self::marks::Marks;
use self::partition::{Contents, Header};
use super::CassandraStore;
use super::keyspace::Keyspace;
use crate::clock::millis;
use crate::model::{Position, PostId, Span, UserKey};
use crate::settings;
use crate::store::StoreError;
use crate::timelines::{
    self, Bucket, BucketState, Buckets, Delivered, Delivery, REBUILD_TIMEOUT, RebuildToken, Result,
    Slice, Timelines, TimelinesError,
};

const READERS_AT_ONCE: usize = 32;
const SHORTEST_LIFETIME: Duration = Duration::from_secs(3);
/// Cassandra refuses a time to live that ends too far ahead.
const LONGEST_LIFETIME: Duration = Duration::from_hours(24 * 365);

impl From<StoreError> for TimelinesError {
    fn from(error: StoreError) -> Self {
        Self(error.into())
    }
}

pub struct CassandraTimelines {
    keyspace: Arc<Keyspace>,
    marks: Marks,
    cap: usize,
    /// A timeline's time to live. A read renews it once a third of it has passed, so one that is not read goes
    /// after between one and one and a half times `timelines.idle`.
    lifetime_seconds: i32,
}

impl CassandraStore {
    pub fn timelines(&self, settings: &settings::Timelines) -> CassandraTimelines {
        let lifetime = (settings.idle * 3 / 2).clamp(SHORTEST_LIFETIME, LONGEST_LIFETIME);
        CassandraTimelines {
            keyspace: self.shared.keyspace.clone(),
            marks: Marks::new(self.shared.keyspace.clone(), Buckets(settings.buckets)),
            cap: settings.cap,
            lifetime_seconds: lifetime.as_secs() as i32,
        }
    }
}

/// What one delivery has for one reader.
#[derive(Default)]
struct Share {
    ids: Vec<PostId>,
    floor: PostId,
}

impl CassandraTimelines {
    /// Returns how many ids the timeline has gained.
    ///
    /// A reader who has no timeline at this moment can be skipped. A rebuild that begins later passes the
    /// barrier later still, and so finds these posts itself.
    async fn deliver_to(
        &self,
        delivery: &Delivery,
        reader: UserKey,
        mut share: Share,
    ) -> Result<u64> {
        share.ids.sort_unstable_by(|one, other| other.cmp(one));
        share.ids.dedup();
        let is_current = |header: &Header| header.generation == Some(delivery.generation);
        let is_backfill = share.floor > PostId::ZERO
            || share.ids.last().is_some_and(|&id| id <= delivery.from.position());
        // Trimming reads the whole timeline, so only about one entry in an eighth of the cap does it.
        let trims = share.ids.iter().any(|_| fastrand::usize(..self.cap.div_ceil(8)) == 0);
        if !is_backfill && !trims {
            let Some(header) = self.read_header(reader).await?.filter(is_current) else {
                return Ok(0);
            };
            self.write_ids(reader, &header, &share.ids).await?;
            return Ok(share.ids.len() as u64);
        }
        let contents = self.read_contents(reader).await?;
        let Some(Contents { header, ids, floor }) = contents.filter(|it| is_current(&it.header))
        else {
            return Ok(0);
        };
        share.ids.retain(|id| ids.binary_search_by(|held| id.cmp(held)).is_err());
        let mut all = [&ids[..], &share.ids].concat();
        all.sort_unstable_by(|one, other| other.cmp(one));
        let floor = floor.max(share.floor).max(timelines::fit(&all, self.cap).1);
        share.ids.retain(|&id| id > floor);
        self.write_ids(reader, &header, &share.ids).await?;
        if floor > PostId::ZERO {
            self.write_floor(reader, &header, floor).await?;
        }
        Ok(share.ids.len() as u64)
    }

    /// Writes the timeline again, with a new time to live. The header is last, so that it never outlives an id.
    async fn renew(
        &self,
        reader: UserKey,
        Contents { header, ids, floor }: &Contents,
    ) -> Result<()> {
        self.write_ids(reader, header, ids).await?;
        self.write_floor(reader, header, *floor).await?;
        self.write_ready_header(reader, header).await
    }
}

#[async_trait]
impl Timelines for CassandraTimelines {
    fn buckets(&self) -> Buckets {
        self.marks.buckets
    }

    fn entries_per_reader(&self) -> usize {
        4
    }

    async fn state(&self, bucket: Bucket) -> Result<Option<BucketState>> {
        self.marks.state(bucket).await
    }

    async fn open(
        &self,
        bucket: Bucket,
        void_below: Position,
        head: Position,
    ) -> Result<BucketState> {
        let is_valid =
            |state: &BucketState| state.marks.small.min(state.marks.large).position() >= void_below;
        match self.marks.save(bucket).await?.filter(is_valid) {
            Some(state) => Ok(state),
            None => self.marks.begin_generation(bucket, head).await,
        }
    }

    /// Two workers may both pass the check and both deliver. That is harmless, because each inserts the same
    /// ids before it writes its mark, and a mark never falls.
    async fn deliver(&self, delivery: &Delivery) -> Result<Delivered> {
        if delivery.inserts.is_empty()
            && delivery.floors.is_empty()
            && self.marks.move_in_memory(delivery)
        {
            return Ok(Delivered::Applied { inserted: 0 });
        }
        let state = self.marks.state(delivery.bucket).await?;
        if state.is_none_or(|state| !delivery.applies_to(&state)) {
            return Ok(Delivered::Refused(state));
        }
        let mut shares = HashMap::<UserKey, Share>::default();
        for &(reader, id) in &delivery.inserts {
            shares.entry(reader).or_default().ids.push(id);
        }
        for &(reader, floor) in &delivery.floors {
            let share = shares.entry(reader).or_default();
            share.floor = share.floor.max(floor);
        }
        let calls =
            stream::iter(shares).map(|(reader, share)| self.deliver_to(delivery, reader, share));
        let inserted: Vec<u64> = calls.buffer_unordered(READERS_AT_ONCE).try_collect().await?;
        self.marks.move_for_good(delivery).await?;
        Ok(Delivered::Applied { inserted: inserted.iter().sum() })
    }

    async fn read(
        &self,
        reader: UserKey,
        span: Span,
        limit: usize,
        _: u64,
    ) -> Result<Option<Slice>> {
        let Some(state) = self.marks.state(self.marks.buckets.of(reader)).await? else {
            return Ok(None);
        };
        let is_readable =
            |it: &Contents| it.header.is_ready && it.header.generation == Some(state.generation);
        let Some(contents) = self.read_contents(reader).await?.filter(is_readable) else {
            return Ok(None);
        };
        if contents.header.seconds_left < contents.header.lifetime_seconds * 2 / 3 {
            // If this fails, the next read tries again.
            drop(self.renew(reader, &contents).await);
        }
        let whole = Slice { ids: contents.ids, floor: contents.floor, marks: state.positions() };
        Ok(Some(whole.within(span, limit)))
    }

    async fn begin_rebuild(&self, reader: UserKey, now_ms: u64) -> Result<Option<RebuildToken>> {
        let Some(state) = self.marks.state(self.marks.buckets.of(reader)).await? else {
            return Ok(None);
        };
        let earlier = self.read_header(reader).await?;
        let is_taken = |header: &Header| {
            let is_being_built = header.begun_ms.abs_diff(now_ms) < millis(REBUILD_TIMEOUT);
            header.generation == Some(state.generation) && (header.is_ready || is_being_built)
        };
        if earlier.as_ref().is_some_and(is_taken) {
            return Ok(None);
        }
        self.replace(reader, earlier.as_ref(), Some(state.generation), now_ms).await.map(Some)
    }

    async fn finish_rebuild(
        &self,
        reader: UserKey,
        token: RebuildToken,
        ids: &[PostId],
        floor: PostId,
    ) -> Result<bool> {
        let header =
            self.read_header(reader).await?.filter(|it| it.rebuild == token && !it.is_ready);
        let Some(header) = header else { return Ok(false) };
        self.renew(reader, &Contents { header, ids: ids.into(), floor }).await?;
        Ok(true)
    }

    async fn remove(&self, reader: UserKey) -> Result<()> {
        let Some(header) = self.read_header(reader).await? else { return Ok(()) };
        self.replace(reader, Some(&header), None, 0).await.map(drop)
    }

    /// Does nothing, because idle timelines expire by themselves.
    async fn remove_idle(&self, _: Bucket, _: u64) -> Result<()> {
        Ok(())
    }
}
