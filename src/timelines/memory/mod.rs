//! Timelines in this process, within a memory bound.

mod timeline;

use async_trait::async_trait;
use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};

use self::timeline::Timeline;
use super::{
    Bucket, BucketState, Buckets, Delivered, Delivery, Generation, Mark, REBUILD_TIMEOUT,
    RebuildToken, Result, Slice, Timelines,
};
use crate::clock::millis;
use crate::model::{PerLane, Position, PostId, Span, UserKey};
use crate::settings;

pub struct MemoryTimelines {
    buckets: Buckets,
    shards: Box<[Mutex<Shard>]>,
    cap: usize,
    shard_bytes: usize,
}

/// One bucket.
#[derive(Clone, Default)]
struct Shard {
    state: Option<BucketState>,
    timelines: HashMap<UserKey, Timeline>,
    bytes: usize,
    turns: u64,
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

/// A copy is what a server's snapshot would be.
impl Clone for MemoryTimelines {
    fn clone(&self) -> Self {
        let copy = |shard: &Mutex<Shard>| {
            let mut shard = shard.lock().clone();
            // A copied ring has no spare room.
            shard.bytes = shard.timelines.values().map(Timeline::bytes).sum();
            Mutex::new(shard)
        };
        Self { shards: self.shards.iter().map(copy).collect(), ..*self }
    }
}

impl Shard {
    fn edit<T>(&mut self, reader: UserKey, change: impl FnOnce(&mut Timeline) -> T) -> Option<T> {
        let timeline = self.timelines.get_mut(&reader)?;
        self.bytes -= timeline.bytes();
        let result = change(timeline);
        self.bytes += timeline.bytes();
        Some(result)
    }

    fn remove(&mut self, reader: UserKey) {
        self.bytes -= self.timelines.remove(&reader).map_or(0, |timeline| timeline.bytes());
    }

    /// Evicts the least recently read. It frees a little extra, so that the sort is rare.
    fn fit(&mut self, budget: usize) {
        if self.bytes <= budget {
            return;
        }
        let mut by_age: Vec<_> =
            self.timelines.iter().map(|(&reader, timeline)| (timeline.used_turn, reader)).collect();
        by_age.sort_unstable();
        for (_, reader) in by_age {
            self.remove(reader);
            if self.bytes <= budget - budget / 32 {
                break;
            }
        }
    }
}

#[async_trait]
impl Timelines for MemoryTimelines {
    fn buckets(&self) -> Buckets {
        self.buckets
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
        let marks = PerLane::both(Mark::through(head));
        let state = BucketState { generation: Generation(fastrand::u64(..)), marks };
        *shard = Shard { state: Some(state), ..Shard::default() };
        Ok(state)
    }

    async fn deliver(&self, delivery: &Delivery) -> Result<Delivered> {
        let &Delivery { bucket, lane, generation, from, to, .. } = delivery;
        let mut shard = self.shard(bucket);
        match &mut shard.state {
            Some(state) if state.generation == generation && state.marks[lane] == from => {
                state.marks[lane] = to;
            }
            state => return Ok(Delivered::Refused(*state)),
        }
        for &(reader, floor) in &delivery.floors {
            shard.edit(reader, |timeline| timeline.raise_floor(floor));
        }
        let mut inserted = 0;
        for &(reader, id) in &delivery.inserts {
            let is_new = shard.edit(reader, |timeline| timeline.insert(id, self.cap));
            inserted += u64::from(is_new == Some(true));
        }
        shard.fit(self.shard_bytes);
        Ok(Delivered::Applied { inserted })
    }

    async fn read(
        &self,
        reader: UserKey,
        span: Span,
        limit: usize,
        now_ms: u64,
    ) -> Result<Option<Slice>> {
        let shard = &mut *self.shard_of(reader);
        Ok(match (shard.state, shard.timelines.get_mut(&reader)) {
            (Some(state), Some(timeline)) if timeline.building.is_none() => {
                shard.turns += 1;
                (timeline.used_ms, timeline.used_turn) = (now_ms, shard.turns);
                let ids = timeline.newest(span, limit);
                Some(Slice { ids, floor: timeline.floor(), marks: state.positions() })
            }
            _ => None,
        })
    }

    async fn begin_rebuild(&self, reader: UserKey, now_ms: u64) -> Result<Option<RebuildToken>> {
        let mut shard = self.shard_of(reader);
        let is_wanted = shard.timelines.get(&reader).is_none_or(|timeline| {
            timeline.building.is_some()
                && timeline.used_ms.abs_diff(now_ms) >= millis(REBUILD_TIMEOUT)
        });
        if shard.state.is_none() || !is_wanted {
            return Ok(None);
        }
        let token = RebuildToken(fastrand::u64(..));
        shard.turns += 1;
        let timeline = Timeline::begin(token, now_ms, shard.turns);
        shard.remove(reader);
        shard.bytes += timeline.bytes();
        shard.timelines.insert(reader, timeline);
        shard.fit(self.shard_bytes);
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
        shard.fit(self.shard_bytes);
        Ok(finished == Some(true))
    }

    async fn remove(&self, reader: UserKey) -> Result<()> {
        self.shard_of(reader).remove(reader);
        Ok(())
    }

    async fn remove_idle(&self, bucket: Bucket, since_ms: u64) -> Result<()> {
        let shard = &mut *self.shard(bucket);
        for (_, idle) in shard.timelines.extract_if(|_, timeline| timeline.used_ms < since_ms) {
            shard.bytes -= idle.bytes();
        }
        Ok(())
    }
}
