//! One bucket: its state, its timelines, and how much memory they take.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::timeline::Timeline;
use crate::model::{PostId, UserKey};
use crate::prefetch;
use crate::timelines::BucketState;

/// An eviction frees the budget divided by this beyond what it must, so that it seldom has to sort the timelines.
const SPARE_SHARE: usize = 32;

#[derive(Default)]
pub struct Shard {
    pub state: Option<BucketState>,
    timelines: HashTable<Timeline>,
    hasher: RandomState,
    bytes: usize,
    uses: u64,
    /// Readers who lately found no timeline while the shard was full. Each takes the place of an earlier one.
    recent_misses: Vec<Option<UserKey>>,
}

impl Clone for Shard {
    fn clone(&self) -> Self {
        let (timelines, hasher) = (self.timelines.clone(), self.hasher.clone());
        // The size is counted again, because a cloned ring has no spare capacity.
        let bytes = timelines.iter().map(Timeline::bytes).sum();
        Self { timelines, hasher, bytes, recent_misses: Vec::new(), ..*self }
    }
}

impl Shard {
    pub fn new(state: BucketState) -> Self {
        Self { state: Some(state), ..Self::default() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The room that an eviction has just made does not count.
    pub fn has_room(&self, budget: usize) -> bool {
        self.bytes < budget - budget / SPARE_SHARE * 2
    }

    /// Remembers the reader in one of so many places, and returns whether they were there already.
    pub fn note_miss(&mut self, reader: UserKey, places: usize) -> bool {
        self.recent_misses.resize(places, None);
        self.recent_misses[reader.number() as usize % places].replace(reader) == Some(reader)
    }

    /// Returns a number above all that it has returned before, which orders timelines by their last
    /// use.
    pub fn count_use(&mut self) -> u64 {
        self.uses += 1;
        self.uses
    }

    /// Changes the reader's timeline, and keeps the count of bytes right. Returns `None` if they have
    /// none.
    pub fn edit<T>(
        &mut self,
        reader: UserKey,
        change: impl FnOnce(&mut Timeline) -> T,
    ) -> Option<T> {
        let hash = self.hasher.hash_one(reader);
        let timeline = self.timelines.find_mut(hash, |timeline| timeline.reader == reader)?;
        self.bytes -= timeline.bytes();
        let result = change(timeline);
        self.bytes += timeline.bytes();
        Some(result)
    }

    /// Returns how many of the ids were new to a timeline.
    pub fn insert_ids(&mut self, inserts: &[(UserKey, PostId)], cap: usize) -> u64 {
        let hashes = inserts.iter().map(|(reader, _)| self.hasher.hash_one(reader));
        let likely = prefetch::slots(&self.timelines, hashes, Timeline::fields_of_an_insert);
        likely.iter().flatten().for_each(|timeline| timeline.prefetch_ends());
        for (timeline, &(_, id)) in likely.into_iter().zip(inserts) {
            timeline.inspect(|timeline| timeline.prefetch_way_to(id));
        }
        let insert = |&(reader, id)| self.edit(reader, |timeline| timeline.insert(id, cap));
        inserts.iter().filter_map(insert).map(u64::from).sum()
    }

    pub fn replace(&mut self, timeline: Timeline) {
        self.remove(timeline.reader);
        self.bytes += timeline.bytes();
        let hash = |timeline: &Timeline| self.hasher.hash_one(timeline.reader);
        self.timelines.insert_unique(hash(&timeline), timeline, hash);
    }

    pub fn remove(&mut self, reader: UserKey) {
        let hash = self.hasher.hash_one(reader);
        if let Ok(found) = self.timelines.find_entry(hash, |timeline| timeline.reader == reader) {
            let (timeline, _) = found.remove();
            self.bytes -= timeline.bytes();
        }
    }

    pub fn remove_idle(&mut self, since_ms: u64) {
        for idle in self.timelines.extract_if(|timeline| timeline.used_ms < since_ms) {
            self.bytes -= idle.bytes();
        }
    }

    /// Evicts the least recently read timelines until the shard is within the budget.
    pub fn evict_to_fit(&mut self, budget: usize) {
        if self.bytes <= budget {
            return;
        }
        let mut by_age: Vec<_> =
            self.timelines.iter().map(|timeline| (timeline.last_use, timeline.reader)).collect();
        by_age.sort_unstable();
        for (_, reader) in by_age {
            self.remove(reader);
            if self.bytes <= budget - budget / SPARE_SHARE {
                break;
            }
        }
    }
}
