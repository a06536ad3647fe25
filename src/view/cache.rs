//! A bounded cache that the log keeps current.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::model::Event;
use crate::store::{Result, Seen, Store};

/// What an entry costs beside its value: table slot, list links and allocator headers.
const ENTRY_BYTES: usize = 112;

/// One kind of cached value: how it is loaded, and how events change it.
pub trait Kind: Send + Sync {
    type Key: Copy + Eq + Hash + Send + Sync;
    type Value: Clone + Send + Sync;

    /// Sizes the cache's bookkeeping.
    const TYPICAL_BYTES: usize;

    fn bytes(value: &Self::Value) -> usize;

    /// The keys whose values this event changes.
    fn keys(event: &Event) -> [Option<Self::Key>; 2];

    /// The value after the event, or `None` if it must be loaded again.
    fn apply(&self, key: Self::Key, value: Self::Value, event: &Event) -> Option<Self::Value>;

    /// One value for each key, in one call.
    fn load(
        &self,
        store: &dyn Store,
        keys: Vec<Self::Key>,
    ) -> impl Future<Output = Result<Seen<Vec<Self::Value>>>> + Send;
}

/// A cache of at most `budget` bytes, where `bytes` says what an entry holds on the heap.
pub fn weighted<K: Eq + Hash, V: Clone>(
    budget: u64,
    typical_bytes: usize,
    bytes: fn(&K, &V) -> usize,
) -> Weighted<K, V> {
    let entries = budget / (ENTRY_BYTES + typical_bytes) as u64;
    let entries = usize::try_from(entries).unwrap_or(usize::MAX).clamp(1, 1 << 30);
    quick_cache::sync::Cache::with_weighter(entries, budget, Bytes(bytes))
}

pub type Weighted<K, V> = quick_cache::sync::Cache<K, V, Bytes<K, V>>;

pub struct Bytes<K, V>(fn(&K, &V) -> usize);

impl<K, V> Clone for Bytes<K, V> {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

impl<K, V> quick_cache::Weighter<K, V> for Bytes<K, V> {
    fn weight(&self, key: &K, value: &V) -> u64 {
        (ENTRY_BYTES + (self.0)(key, value)) as u64
    }
}

/// A load in progress. It has no permits, and is closed when the load is over.
type Flight = Arc<Semaphore>;

pub struct Cache<K: Kind> {
    pub kind: K,
    entries: Weighted<K::Key, K::Value>,
    flights: Mutex<HashMap<K::Key, Flight>>,
}

impl<K: Kind> Cache<K> {
    pub fn new(kind: K, budget: u64) -> Self {
        let entries = weighted(budget, K::TYPICAL_BYTES, |_, value| K::bytes(value));
        Self { kind, entries, flights: Mutex::default() }
    }

    pub fn get(&self, key: &K::Key) -> Option<K::Value> {
        self.entries.get(key)
    }

    pub fn clear(&self) {
        self.entries.clear();
    }

    pub fn apply(&self, event: &Event) {
        for key in K::keys(event).into_iter().flatten() {
            let Some(value) = self.entries.peek(&key) else { continue };
            match self.kind.apply(key, value, event) {
                // This fails if the entry is gone or has outgrown the cache, and either way leaves
                // no old value behind.
                Some(value) => drop(self.entries.replace(key, value, true)),
                None => drop(self.entries.remove(&key)),
            }
        }
    }

    /// Stores loaded values, after applying the events that they missed.
    pub fn install<'a>(
        &self,
        loaded: &[(K::Key, K::Value)],
        missed: impl Iterator<Item = &'a Event>,
    ) {
        let mut current: HashMap<_, _> = loaded.iter().cloned().collect();
        for event in missed {
            for key in K::keys(event).into_iter().flatten() {
                let value = current.remove(&key).and_then(|old| self.kind.apply(key, old, event));
                current.extend(value.map(|value| (key, value)));
            }
        }
        for (key, value) in loaded.iter().filter_map(|(key, _)| current.remove_entry(key)) {
            self.entries.insert(key, value);
        }
    }

    /// Claims the keys that nobody is loading yet.
    pub fn claim(&self, keys: &[K::Key]) -> Claim<'_, K> {
        let flight = Arc::new(Semaphore::new(0));
        let mut claim = Claim { cache: self, keys: Vec::new(), flight, others: Vec::new() };
        let mut flights = self.flights.lock();
        for &key in keys {
            match flights.get(&key) {
                Some(other) => claim.others.push(other.clone()),
                None => {
                    flights.insert(key, claim.flight.clone());
                    claim.keys.push(key);
                }
            }
        }
        claim
    }
}

/// The duty to load some keys. Dropping it wakes whoever waits for them, also on an error or when
/// the request is cancelled.
pub struct Claim<'a, K: Kind> {
    cache: &'a Cache<K>,
    pub keys: Vec<K::Key>,
    flight: Flight,
    others: Vec<Flight>,
}

impl<K: Kind> Claim<'_, K> {
    /// Releases this claim, then waits for the loads of the keys that others had claimed.
    pub async fn wait_for_others(mut self) {
        let others = std::mem::take(&mut self.others);
        drop(self);
        for flight in others {
            drop(flight.acquire().await);
        }
    }
}

impl<K: Kind> Drop for Claim<'_, K> {
    fn drop(&mut self) {
        let mut flights = self.cache.flights.lock();
        for key in &self.keys {
            flights.remove(key);
        }
        self.flight.close();
    }
}
