//! A bounded cache that the log keeps current.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Semaphore;

use super::table::Table;
use super::usage::{Lookups, Usage};
use crate::model::Event;
use crate::store::{Result, Store, WithLogState};

/// One kind of cached value: how much memory it takes, and how events change it.
pub trait Kind: Send + Sync {
    type Key: Copy + Eq + Hash + Send + Sync;
    type Value: Clone + Send + Sync;

    /// How many bytes the value holds on the heap.
    fn bytes(value: &Self::Value) -> usize;

    /// Reads the memory that the value's user is about to need.
    fn prefetch(_: &Self::Value) {}

    /// The keys whose values this event changes.
    fn keys(event: &Event) -> impl IntoIterator<Item = Option<Self::Key>>;

    /// The value after the event, or `None` if it must be loaded again.
    fn apply(&self, key: Self::Key, value: Self::Value, event: &Event) -> Option<Self::Value>;
}

/// A kind that any read may load.
pub trait Load: Kind {
    /// Loads one value for each key, in one call to the store.
    fn load(
        &self,
        store: &dyn Store,
        keys: Vec<Self::Key>,
    ) -> impl Future<Output = Result<WithLogState<Vec<Self::Value>>>> + Send;
}

/// A load in progress. The semaphore has no permits and is closed when the load is over, which wakes
/// all who wait on it.
type Flight = Arc<Semaphore>;

pub struct Cache<K: Kind> {
    pub kind: K,
    pub lookups: Lookups,
    entries: RwLock<Table<K::Key, K::Value>>,
    flights: Mutex<HashMap<K::Key, Flight>>,
}

impl<K: Kind> Cache<K> {
    pub fn new(kind: K, budget: u64) -> Self {
        let entries = Table::new(budget, |_, value| K::bytes(value)).into();
        Self { kind, lookups: Lookups::default(), entries, flights: Mutex::default() }
    }

    pub fn get(&self, key: &K::Key) -> Option<K::Value> {
        self.entries.read().get(key).inspect(|value| K::prefetch(value)).cloned()
    }

    pub fn has(&self, key: &K::Key) -> bool {
        self.entries.read().get(key).is_some()
    }

    /// Returns the cached value of each key, in the order of the keys.
    pub fn get_each(&self, keys: &[K::Key]) -> Vec<Option<K::Value>> {
        let entries = self.entries.read();
        let found = entries.get_each(keys);
        found.iter().copied().flatten().for_each(K::prefetch);
        self.lookups.add(found.iter().flatten().count(), keys.len());
        found.into_iter().map(Option::<&_>::cloned).collect()
    }

    /// Lends `read` the value of each key, in the order of the keys. Returns `None` if any is not cached.
    pub fn lend_all<T>(&self, keys: &[K::Key], read: impl Fn(&[&K::Value]) -> T) -> Option<T> {
        let entries = self.entries.read();
        let found: Vec<_> = entries.get_each(keys).into_iter().map_while(|value| value).collect();
        (found.len() == keys.len()).then(|| {
            self.lookups.add(keys.len(), keys.len());
            read(&found)
        })
    }

    pub fn usage(&self) -> Usage {
        self.lookups.usage(self.entries.read().size())
    }

    pub fn clear(&self) {
        self.entries.write().clear();
    }

    pub fn apply(&self, events: &[Event]) {
        let mut entries = self.entries.write();
        for event in events {
            for key in K::keys(event).into_iter().flatten() {
                let old = entries.take(&key);
                if let Some(new) = old.and_then(|old| self.kind.apply(key, old, event)) {
                    entries.insert(key, new);
                }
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
        let mut entries = self.entries.write();
        for (key, value) in loaded.iter().filter_map(|(key, _)| current.remove_entry(key)) {
            entries.insert(key, value);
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
