//! Brings memory into the processor's cache ahead of its use.
//!
//! Reads and deliveries spend most of their time waiting for memory, several times for each key. So
//! a batch first goes through in passes that only read. Nothing depends on those reads until the next
//! pass, and the processor makes many of them at once.

use std::hint::black_box;

use hashbrown::HashTable;

const CACHE_LINE_BYTES: usize = 64;
/// A longer list may not be read at all, as with a large post that turns out to be hidden. If it is, the
/// processor soon fetches ahead by itself.
const MAX_BYTES: usize = 2_048;

/// Reads one item from each cache line at the start of the list.
pub fn list<T: Copy>(items: &[T]) {
    let items = &items[..items.len().min(MAX_BYTES / size_of::<T>())];
    for &item in items.iter().step_by(CACHE_LINE_BYTES / size_of::<T>()).chain(items.last()) {
        black_box(item);
    }
}

/// Returns, for each hash, the first slot that may hold its key, which is nearly always the one that
/// does, or `None` if no slot can. `fields` reads the parts of a slot that the caller will need.
pub fn slots<T, Fields>(
    table: &HashTable<T>,
    hashes: impl Iterator<Item = u64>,
    fields: impl Fn(&T) -> Fields,
) -> Vec<Option<&T>> {
    let likely: Vec<_> = hashes.map(|hash| table.find(hash, |_| true)).collect();
    each(likely.iter().flatten(), |slot| fields(slot));
    likely
}

/// Reads some fields of each item.
pub fn each<T, Fields>(items: impl Iterator<Item = T>, fields: impl Fn(T) -> Fields) {
    for item in items {
        black_box(fields(item));
    }
}
