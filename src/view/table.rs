//! A map within a memory budget.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::metrics::Size;

/// What the allocator and a reference count add to a value.
const HEAP_OVERHEAD_BYTES: usize = 32;
/// One insert spares at most this many entries. Otherwise, when every entry has been read, it would
/// go through the whole table while it holds the lock.
const MAX_SPARED: usize = 64;

/// Evicts entries in order of arrival. An entry that was read since it was last considered for
/// eviction is spared, and goes to the back of the queue.
pub struct Table<K, V> {
    slots: HashTable<Slot<K, V>>,
    hasher: RandomState,
    /// The eviction queue, oldest first. It holds each slot's key exactly once.
    arrivals: VecDeque<K>,
    heap_bytes: fn(&K, &V) -> usize,
    bytes: usize,
    budget: usize,
}

pub struct Slot<K, V> {
    key: K,
    /// `None` once the value is taken. The slot stays until it comes up for eviction, so that its key
    /// need not be searched for in `arrivals`.
    value: Option<V>,
    was_read: AtomicBool,
}

impl<K: Clone, V> Slot<K, V> {
    /// For prefetching. The values are not used.
    pub fn fields_of_a_read(&self) -> (K, bool, bool) {
        (self.key.clone(), self.value.is_some(), self.was_read.load(Relaxed))
    }

    fn read(&self) -> Option<&V> {
        if !self.was_read.load(Relaxed) {
            self.was_read.store(true, Relaxed);
        }
        self.value.as_ref()
    }
}

impl<K: Clone + Eq + Hash, V> Table<K, V> {
    /// The table and the queue grow by doubling, so about half of each is spare.
    const SLOT_BYTES: usize = 2 * (size_of::<Slot<K, V>>() + size_of::<K>());

    pub fn new(budget: u64, heap_bytes: fn(&K, &V) -> usize) -> Self {
        let budget = budget.try_into().unwrap_or(usize::MAX);
        Self {
            slots: HashTable::new(),
            hasher: RandomState::default(),
            arrivals: VecDeque::new(),
            heap_bytes,
            bytes: 0,
            budget,
        }
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.slots.find(self.hasher.hash_one(key), |slot| slot.key == *key)?.read()
    }

    /// The first slot that may hold the key, which is nearly always the one that does, or `None` if no slot
    /// can. It does not read the slot, so that a caller can [prefetch](crate::prefetch) many.
    pub fn likely_slot(&self, key: &K) -> Option<&Slot<K, V>> {
        self.slots.find(self.hasher.hash_one(key), |_| true)
    }

    /// Finishes a lookup that [`Self::likely_slot`] began.
    pub fn confirm<'a>(&'a self, slot: &'a Slot<K, V>, key: &K) -> Option<&'a V> {
        if slot.key == *key { slot.read() } else { self.get(key) }
    }

    /// Removes a value. If another is inserted before the slot is evicted, the key keeps its place in
    /// the eviction queue.
    pub fn take(&mut self, key: &K) -> Option<V> {
        let slot = self.slots.find_mut(self.hasher.hash_one(key), |slot| slot.key == *key)?;
        let value = slot.value.take()?;
        self.bytes -= self.weight(key, &value);
        Some(value)
    }

    /// A value that is too large for the budget is not stored, but the key's old value is still
    /// removed.
    pub fn insert(&mut self, key: K, value: V) {
        self.take(&key);
        let weight = self.weight(&key, &value);
        let Some(room) = self.budget.checked_sub(Self::SLOT_BYTES + weight) else { return };
        self.shrink_to(room);
        let hash = |key: &K| self.hasher.hash_one(key);
        let entry = self.slots.entry(hash(&key), |slot| slot.key == key, |slot| hash(&slot.key));
        let mut slot = entry.or_insert_with(|| {
            self.bytes += Self::SLOT_BYTES;
            self.arrivals.push_back(key.clone());
            Slot { key, value: None, was_read: false.into() }
        });
        slot.get_mut().value = Some(value);
        self.bytes += weight;
    }

    pub fn size(&self) -> Size {
        Size { bytes: self.bytes, budget: self.budget }
    }

    pub fn take_all(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.budget as u64, self.heap_bytes))
    }

    fn weight(&self, key: &K, value: &V) -> usize {
        HEAP_OVERHEAD_BYTES + (self.heap_bytes)(key, value)
    }

    fn shrink_to(&mut self, bytes: usize) {
        let mut spared = 0;
        while self.bytes > bytes
            && let Some(key) = self.arrivals.pop_front()
            && let Ok(mut slot) =
                self.slots.find_entry(self.hasher.hash_one(&key), |slot| slot.key == key)
        {
            if std::mem::take(slot.get_mut().was_read.get_mut()) && spared < MAX_SPARED {
                spared += 1;
                self.arrivals.push_back(key);
            } else {
                let (Slot { value, .. }, _) = slot.remove();
                self.bytes -= Self::SLOT_BYTES + value.map_or(0, |value| self.weight(&key, &value));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// Makes a table in which each value is its own size in bytes.
    fn table(budget: usize) -> Table<u32, usize> {
        Table::new(budget as u64, |_, &bytes| bytes)
    }

    fn get_each<'a>(table: &'a Table<u32, usize>, keys: &[u32]) -> Vec<Option<&'a usize>> {
        keys.iter().map(|key| table.confirm(table.likely_slot(key)?, key)).collect()
    }

    const EMPTY: usize = Table::<u32, usize>::SLOT_BYTES + HEAP_OVERHEAD_BYTES;

    #[test]
    fn it_gives_the_last_value_or_none_and_keeps_its_budget() {
        let (mut rng, keys) = (fastrand::Rng::with_seed(1), Vec::from_iter(0..300));
        for budget in [0, 500, 20_000, usize::MAX] {
            let (mut table, mut last) = (table(budget), HashMap::new());
            for _ in 0..1_000 {
                let (key, value) = (rng.u32(..300), rng.usize(..600));
                if rng.u8(..4) == 0 {
                    assert!([None, last.remove(&key)].contains(&table.take(&key)));
                } else {
                    table.insert(key, value);
                    last.insert(key, value);
                    assert_eq!(table.get(&key), (EMPTY + value <= budget).then_some(&value));
                }
                let found = get_each(&table, &keys);
                for (key, &found) in keys.iter().zip(&found) {
                    assert_eq!(found, table.get(key));
                    assert!(found == last.get(key) || (found.is_none() && budget < usize::MAX));
                }
                let held: usize = found.into_iter().flatten().map(|value| EMPTY + value).sum();
                assert!(held <= table.bytes && table.bytes <= budget);
                assert_eq!(table.arrivals.len(), table.slots.len());
            }
            table.shrink_to(0);
            assert_eq!((table.bytes, table.slots.len()), (0, 0));
        }
    }

    #[test]
    fn one_insert_passes_over_a_bounded_number_of_keys() {
        let (mut table, keys) = (table(1_000 * EMPTY), Vec::from_iter(0..1_000));
        keys.iter().for_each(|&key| table.insert(key, 0));
        assert!(get_each(&table, &keys).iter().all(Option::is_some));
        table.insert(1_000, 0);
        assert_eq!(get_each(&table, &keys).iter().position(Option::is_none), Some(MAX_SPARED));
    }

    #[test]
    fn what_is_read_outlasts_what_only_passes_through() {
        let mut table = table(4 * EMPTY);
        for key in 0..100 {
            table.insert(key, 0);
            assert!(table.get(&0).is_some());
        }
        assert_eq!(get_each(&table, &[1, 96, 97, 99]), [None, None, Some(&0), Some(&0)]);
    }
}
