//! A map within a memory budget that many threads use at once.

use std::hash::Hash;

use parking_lot::{RwLock, RwLockWriteGuard};

use super::table::Table;
use crate::cores::{self, Shards};
use crate::metrics::Size;
use crate::prefetch;

/// A table that grows moves all its entries while it holds its lock. At this size that takes a few milliseconds.
const MAX_SHARD_BYTES: u64 = 32 << 20;
/// A value must fit in its shard, so a small budget is not split further than this.
const MIN_SHARD_BYTES: u64 = 4 << 20;
const MAX_SHARDS: u64 = 4_096;

/// The keys are spread over [tables](Table), each with its own lock and an equal part of the budget.
pub struct Sharded<K, V>(Shards<RwLock<Table<K, V>>>);

impl<K: Clone + Eq + Hash, V> Sharded<K, V> {
    pub fn new(budget: u64, heap_bytes: fn(&K, &V) -> usize) -> Self {
        let for_cores = (2 * cores::count() as u64).min(budget / MIN_SHARD_BYTES);
        let count = budget.div_ceil(MAX_SHARD_BYTES).max(for_cores).clamp(1, MAX_SHARDS);
        Self(Shards::new(count as usize, || Table::new(budget / count, heap_bytes).into()))
    }

    /// Lends `read` the key's value.
    pub fn read<T>(&self, key: &K, read: impl FnOnce(&V) -> T) -> Option<T> {
        self.0.of(key).read().get(key).map(read)
    }

    /// Lends `read` the value of each key, in the order of the keys.
    pub fn read_each<T>(&self, keys: &[K], read: impl FnOnce(Vec<Option<&V>>) -> T) -> T {
        let places: Vec<_> = keys.iter().map(|key| self.0.place_of(key)).collect();
        // Every thread takes these locks in the same order, and a writer holds only one, so none can
        // wait for another in a circle.
        let mut locked = places.clone();
        locked.sort_unstable();
        locked.dedup();
        let guards: Vec<_> = locked.iter().map(|&place| self.0.at(place).read()).collect();
        let table_at = |place: &usize| &*guards[locked.partition_point(|other| other < place)];
        let lookups = places.iter().map(table_at).zip(keys);

        let likely: Vec<_> = lookups.clone().map(|(table, key)| table.likely_slot(key)).collect();
        prefetch::each(likely.iter().flatten(), |slot| slot.fields_of_a_read());
        read(lookups.zip(likely).map(|((table, key), slot)| table.confirm(slot?, key)).collect())
    }

    /// Locks the table that holds the key.
    pub fn write(&self, key: &K) -> RwLockWriteGuard<'_, Table<K, V>> {
        self.0.of(key).write()
    }

    pub fn size(&self) -> Size {
        self.0.iter().map(|table| table.read().size()).fold(Size::default(), |sum, size| Size {
            bytes: sum.bytes + size.bytes,
            budget: sum.budget.saturating_add(size.budget),
        })
    }

    /// Empties it, and returns what it held. Freeing that takes long, so the caller does it without a lock.
    pub fn take_all(&self) -> Vec<Table<K, V>> {
        self.0.iter().map(|table| table.write().take_all()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_found_in_order_across_shards_that_share_the_budget() {
        let budget = 8 * MAX_SHARD_BYTES;
        let map = Sharded::new(budget, |_: &u32, _: &u32| 0);
        (0..1_000).step_by(2).for_each(|key| map.write(&key).insert(key, key + 1));
        let keys: Vec<_> = (0..1_000).rev().chain(0..10).collect();
        let found: Vec<_> =
            map.read_each(&keys, |found| found.into_iter().map(Option::<&_>::copied).collect());
        assert!(found.into_iter().eq(keys.iter().map(|key| (key % 2 == 0).then_some(key + 1))));
        assert!(map.size().budget as u64 <= budget && map.size().budget as u64 > budget - 4_096);

        let tables = map.take_all();
        assert!(tables.len() >= 8 && tables.iter().all(|table| table.size().bytes > 0));
        assert_eq!((map.size().bytes, map.read(&0, |_| ())), (0, None));
    }
}
