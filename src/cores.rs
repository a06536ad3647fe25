//! How many cores the process has, and a value that is split so that they seldom wait for each other.

use std::hash::{BuildHasher, Hash};
use std::num::NonZeroUsize;
use std::sync::LazyLock;

use crossbeam_utils::CachePadded;
use foldhash::fast::FixedState;

/// The cores that this process may use, within its container's quota.
pub fn count() -> usize {
    static COUNT: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));
    *COUNT
}

/// Several values, of which each key belongs to one. No two share a line of the processor's cache.
pub struct Shards<T>(Box<[CachePadded<T>]>);

impl<T> Shards<T> {
    /// Makes at least one.
    pub fn new(count: usize, shard: impl Fn() -> T) -> Self {
        Self((0..count.max(1)).map(|_| shard().into()).collect())
    }

    /// A key has the same place in every run, so that a seeded test evicts the same keys each time.
    pub fn place_of(&self, key: &impl Hash) -> usize {
        let hash = FixedState::default().hash_one(key);
        (((hash >> 32) * self.0.len() as u64) >> 32) as usize
    }

    pub fn at(&self, place: usize) -> &T {
        &self.0[place]
    }

    pub fn of(&self, key: &impl Hash) -> &T {
        self.at(self.place_of(key))
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|shard| &**shard)
    }
}
