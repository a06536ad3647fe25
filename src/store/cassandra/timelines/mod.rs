//! Durable timelines.
//!
//! Cassandra cannot apply a delivery atomically, but it loses nothing that it has acknowledged, so order
//! does the same job. A delivery writes its entries before its mark, and a read takes the marks before the
//! entries. So a timeline always holds at least what its marks say.

mod marks;
mod partition;

use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;

use self::marks::Marks;
use self::partition::{Contents, Header, Partitions};
use super::CassandraStore;
use super::keyspace::Traffic;
use crate::clock::millis;
use crate::model::{Position, PostId, Span, UserKey};
use crate::settings;
use crate::store::StoreError;
use crate::timelines::{
    self, Bucket, BucketState, Buckets, Delivered, Delivery, REBUILD_TIMEOUT, RebuildToken, Result,
    Slice, Timelines, TimelinesError,
};

const READERS_AT_ONCE: usize = 32;
/// A renewal that finds so many running is left to a later read.
const RENEWALS_AT_ONCE: usize = 16;

impl From<StoreError> for TimelinesError {
    fn from(error: StoreError) -> Self {
        Self(error.into())
    }
}

pub struct CassandraTimelines {
    marks: Marks,
    partitions: Partitions,
    renewals: Arc<Semaphore>,
}

impl CassandraStore {
    pub fn timelines(&self, settings: &settings::Timelines) -> CassandraTimelines {
        let keyspace = &self.shared.keyspace;
        CassandraTimelines {
            marks: Marks::new(keyspace.clone(), Buckets(settings.buckets)),
            partitions: Partitions::new(keyspace.clone(), settings.cap, settings.idle),
            renewals: Semaphore::new(RENEWALS_AT_ONCE).into(),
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
        let trims =
            share.ids.iter().any(|_| fastrand::usize(..self.partitions.cap.div_ceil(8)) == 0);
        if !is_backfill && !trims {
            let Some(header) =
                self.partitions.read_header(Traffic::Fanout, reader).await?.filter(is_current)
            else {
                return Ok(0);
            };
            self.partitions.write_ids(reader, &header, &share.ids).await?;
            return Ok(share.ids.len() as u64);
        }
        let contents = self.partitions.read_contents(Traffic::Fanout, reader).await?;
        let Some(Contents { header, ids, floor }) = contents.filter(|it| is_current(&it.header))
        else {
            return Ok(0);
        };
        share.ids.retain(|id| ids.binary_search_by(|held| id.cmp(held)).is_err());
        let mut all = [&ids[..], &share.ids].concat();
        all.sort_unstable_by(|one, other| other.cmp(one));
        let floor = floor.max(share.floor).max(timelines::fit(&all, self.partitions.cap).1);
        share.ids.retain(|&id| id > floor);
        self.partitions.write_ids(reader, &header, &share.ids).await?;
        if floor > PostId::ZERO {
            self.partitions.write_floor(reader, &header, floor).await?;
        }
        Ok(share.ids.len() as u64)
    }

    fn renew_in_background(&self, reader: UserKey, contents: Contents) {
        let Ok(permit) = self.renewals.clone().try_acquire_owned() else { return };
        let partitions = self.partitions.clone();
        tokio::spawn(async move {
            // If this fails, a later read tries again.
            drop(partitions.renew(reader, contents).await);
            drop(permit);
        });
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
        self.marks.state(Traffic::Reads, bucket).await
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
        let state = self.marks.state(Traffic::Fanout, delivery.bucket).await?;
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
        let Some(state) = self.marks.state(Traffic::Reads, self.buckets().of(reader)).await? else {
            return Ok(None);
        };
        let is_readable =
            |it: &Contents| it.header.is_ready && it.header.is_usable_in(state.generation);
        let contents = self.partitions.read_contents(Traffic::Reads, reader).await?;
        let Some(contents) = contents.filter(is_readable) else { return Ok(None) };
        let whole =
            Slice { ids: contents.ids.clone(), floor: contents.floor, marks: state.positions() };
        if contents.header.is_due_for_renewal() {
            self.renew_in_background(reader, contents);
        }
        Ok(Some(whole.within(span, limit)))
    }

    async fn begin_rebuild(&self, reader: UserKey, now_ms: u64) -> Result<Option<RebuildToken>> {
        let Some(state) = self.marks.state(Traffic::Fanout, self.buckets().of(reader)).await?
        else {
            return Ok(None);
        };
        let earlier = self.partitions.read_header(Traffic::Fanout, reader).await?;
        let is_taken = |header: Header| {
            let is_being_built = header.begun_ms.abs_diff(now_ms) < millis(REBUILD_TIMEOUT);
            header.is_usable_in(state.generation) && (header.is_ready || is_being_built)
        };
        if earlier.is_some_and(is_taken) {
            return Ok(None);
        }
        self.partitions.replace(reader, earlier, Some(state.generation), now_ms).await.map(Some)
    }

    async fn finish_rebuild(
        &self,
        reader: UserKey,
        token: RebuildToken,
        ids: &[PostId],
        floor: PostId,
    ) -> Result<bool> {
        let header = self.partitions.read_header(Traffic::Fanout, reader).await?;
        let Some(header) = header.filter(|it| it.rebuild == token && !it.is_ready) else {
            return Ok(false);
        };
        self.partitions.fill(reader, &header, ids, floor).await?;
        Ok(true)
    }

    async fn remove(&self, reader: UserKey) -> Result<()> {
        let Some(header) = self.partitions.read_header(Traffic::Reads, reader).await? else {
            return Ok(());
        };
        self.partitions.replace(reader, Some(header), None, 0).await.map(drop)
    }

    /// Does nothing, because idle timelines expire by themselves.
    async fn remove_idle(&self, _: Bucket, _: u64) -> Result<()> {
        Ok(())
    }
}
