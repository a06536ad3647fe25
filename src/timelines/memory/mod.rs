//! Timelines in this process, within a memory bound.

mod shard;
mod timeline;

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};

use self::shard::Shard;
use self::timeline::Timeline;
pub use self::timeline::bytes_for;
use super::{
    Bucket, BucketState, Buckets, Delivered, Delivery, REBUILD_TIMEOUT, RebuildToken, Result,
    Slice, Timelines,
};
use crate::clock::millis;
use crate::metrics::Size;
use crate::model::{Position, PostId, Span, UserKey};
use crate::settings;

pub struct MemoryTimelines {
    buckets: Buckets,
    shards: Box<[Mutex<Shard>]>,
    cap: usize,
    shard_bytes: usize,
}

impl MemoryTimelines {
    pub fn new(settings: &settings::Timelines) -> Self {
        let buckets = Buckets(settings.buckets);
        Self {
            buckets,
            shards: buckets.all().map(|_| Mutex::default()).collect(),
            cap: settings.cap,
            shard_bytes: (settings.memory / u64::from(buckets.0)).try_into().unwrap_or(usize::MAX),
        }
    }

    fn shard(&self, bucket: Bucket) -> MutexGuard<'_, Shard> {
        self.shards[bucket.0].lock()
    }

    fn shard_of(&self, reader: UserKey) -> MutexGuard<'_, Shard> {
        self.shard(self.buckets.of(reader))
    }
}

/// A clone holds what a snapshot of a Redis server would: every bucket's state and timelines.
impl Clone for MemoryTimelines {
    fn clone(&self) -> Self {
        let copy = |shard: &Mutex<Shard>| Mutex::new(shard.lock().clone());
        Self { shards: self.shards.iter().map(copy).collect(), ..*self }
    }
}

#[async_trait]
impl Timelines for MemoryTimelines {
    fn buckets(&self) -> Buckets {
        self.buckets
    }

    fn entries_per_reader(&self) -> usize {
        1
    }

    fn size(&self) -> Size {
        let bytes = self.shards.iter().map(|shard| shard.lock().bytes()).sum();
        Size { bytes, budget: self.shard_bytes.saturating_mul(self.shards.len()) }
    }

    /// While there is room, every reader gets a timeline. After that, a new one evicts another, so it goes only
    /// to a reader who is back while a quarter as many others have missed as there are full timelines.
    fn is_worth_building(&self, reader: UserKey) -> bool {
        let remembered = self.shard_bytes / bytes_for(self.cap) / 4;
        let mut shard = self.shard_of(reader);
        shard.has_room(self.shard_bytes) || shard.note_miss(reader, remembered.max(1))
    }

    async fn state(&self, bucket: Bucket) -> Result<Option<BucketState>> {
        Ok(self.shard(bucket).state)
    }

    async fn open(
        &self,
        bucket: Bucket,
        void_below: Position,
        head: Position,
    ) -> Result<BucketState> {
        let mut shard = self.shard(bucket);
        if let Some(state) = shard.state
            && state.marks.small.min(state.marks.large).position() >= void_below
        {
            return Ok(state);
        }
        let state = BucketState::fresh(head);
        *shard = Shard::new(state);
        Ok(state)
    }

    async fn deliver(&self, delivery: &Delivery) -> Result<Delivered> {
        let &Delivery { bucket, lane, to, .. } = delivery;
        let mut shard = self.shard(bucket);
        match &mut shard.state {
            Some(state) if delivery.applies_to(state) => {
                state.marks[lane] = to;
            }
            state => return Ok(Delivered::Refused(*state)),
        }
        for &(reader, floor) in &delivery.floors {
            shard.edit(reader, |timeline| timeline.raise_floor(floor));
        }
        let inserted = shard.insert_ids(&delivery.inserts, self.cap);
        shard.evict_to_fit(self.shard_bytes);
        Ok(Delivered::Applied { inserted })
    }

    async fn read(
        &self,
        reader: UserKey,
        span: Span,
        limit: usize,
        now_ms: u64,
    ) -> Result<Option<Slice>> {
        let mut shard = self.shard_of(reader);
        let (Some(state), use_number) = (shard.state, shard.count_use()) else { return Ok(None) };
        let slice = shard.edit(reader, |timeline| {
            timeline.building.is_none().then(|| {
                (timeline.used_ms, timeline.last_use) = (now_ms, use_number);
                let ids = timeline.newest(span, limit);
                Slice { ids, floor: timeline.floor(), marks: state.positions() }
            })
        });
        Ok(slice.flatten())
    }

    async fn begin_rebuild(&self, reader: UserKey, now_ms: u64) -> Result<Option<RebuildToken>> {
        let mut shard = self.shard_of(reader);
        let is_abandoned = shard.edit(reader, |timeline| {
            timeline.building.is_some()
                && timeline.used_ms.abs_diff(now_ms) >= millis(REBUILD_TIMEOUT)
        });
        if shard.state.is_none() || is_abandoned == Some(false) {
            return Ok(None);
        }
        let token = RebuildToken(fastrand::u64(..));
        let use_number = shard.count_use();
        shard.replace(Timeline::begin(reader, token, now_ms, use_number));
        shard.evict_to_fit(self.shard_bytes);
        Ok(Some(token))
    }

    async fn finish_rebuild(
        &self,
        reader: UserKey,
        token: RebuildToken,
        ids: &[PostId],
        floor: PostId,
    ) -> Result<bool> {
        let mut shard = self.shard_of(reader);
        let finished = shard.edit(reader, |timeline| {
            if timeline.building != Some(token) {
                return false;
            }
            timeline.building = None;
            timeline.raise_floor(floor);
            timeline.reserve(ids.len(), self.cap);
            for &id in ids.iter().rev() {
                timeline.insert(id, self.cap);
            }
            true
        });
        shard.evict_to_fit(self.shard_bytes);
        Ok(finished == Some(true))
    }

    async fn remove(&self, reader: UserKey) -> Result<()> {
        self.shard_of(reader).remove(reader);
        Ok(())
    }

    async fn remove_idle(&self, bucket: Bucket, since_ms: u64) -> Result<()> {
        self.shard(bucket).remove_idle(since_ms);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn once_the_timelines_are_full_only_a_reader_who_is_soon_back_is_worth_one() {
        let settings = settings::Timelines {
            buckets: 1,
            cap: 10,
            memory: 40 * bytes_for(10) as u64,
            ..Default::default()
        };
        let (timelines, ids) =
            (MemoryTimelines::new(&settings), [10, 9, 8, 7, 6, 5, 4, 3, 2, 1].map(PostId::at));
        timelines.open(Bucket(0), Position::ZERO, Position::ZERO).await.unwrap();
        let mut readers = (0..).filter_map(UserKey::nth);
        let mut built = 0;
        for reader in readers.by_ref().take(100).filter(|&it| timelines.is_worth_building(it)) {
            let token = timelines.begin_rebuild(reader, 0).await.unwrap().unwrap();
            built += u32::from(
                timelines.finish_rebuild(reader, token, &ids, PostId::ZERO).await.unwrap(),
            );
        }
        assert!((36..=40).contains(&built), "{built}");

        let [soon, late] = [(); 2].map(|()| readers.next().unwrap());
        assert_eq!(
            [soon, late, soon].map(|it| timelines.is_worth_building(it)),
            [false, false, true]
        );
        assert!(!readers.take(10).chain([late]).any(|it| timelines.is_worth_building(it)));
    }
}
