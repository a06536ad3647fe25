//! A bounded cache that the log keeps current.

use std::hash::Hash;

use foldhash::HashMap;

use super::flights::Flights;
use super::sharded::Sharded;
use super::usage::{Lookups, Usage};
use crate::model::Event;
use crate::store::{Result, Store, WithLogState};

/// One kind of cached value: how much memory it takes, and how events change it.
pub trait Kind: Send + Sync {
    type Key: Copy + Eq + Hash + Send + Sync + 'static;
    type Value: Clone + Send + Sync + 'static;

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

pub struct Cache<K: Kind> {
    pub kind: K,
    pub lookups: Lookups,
    pub flights: Flights<K::Key>,
    entries: Sharded<K::Key, K::Value>,
}

/// What the view does to all of its caches alike.
pub trait AnyCache: Sync {
    fn apply(&self, events: &[Event]);

    /// See [`Sharded::take_all`].
    fn take_all(&self) -> Box<dyn Send>;
}

impl<K: Kind> Cache<K> {
    pub fn new(kind: K, budget: u64) -> Self {
        let entries = Sharded::new(budget, |_, value| K::bytes(value));
        Self { kind, lookups: Lookups::default(), flights: Flights::default(), entries }
    }

    pub fn get(&self, key: &K::Key) -> Option<K::Value> {
        self.entries.read(key, |value| {
            K::prefetch(value);
            value.clone()
        })
    }

    pub fn has(&self, key: &K::Key) -> bool {
        self.entries.read(key, |_| ()).is_some()
    }

    /// Returns the cached value of each key, in the order of the keys.
    pub fn get_each(&self, keys: &[K::Key]) -> Vec<Option<K::Value>> {
        self.entries.read_each(keys, |found| {
            found.iter().copied().flatten().for_each(K::prefetch);
            self.lookups.add(found.iter().flatten().count(), keys.len());
            found.into_iter().map(Option::<&_>::cloned).collect()
        })
    }

    /// Lends `read` the value of each key, in the order of the keys. Returns `None` if any is not cached.
    pub fn lend_all<T>(&self, keys: &[K::Key], read: impl Fn(&[&K::Value]) -> T) -> Option<T> {
        self.entries.read_each(keys, |found| {
            let found: Vec<_> = found.into_iter().map_while(|value| value).collect();
            (found.len() == keys.len()).then(|| {
                self.lookups.add(keys.len(), keys.len());
                read(&found)
            })
        })
    }

    pub fn usage(&self) -> Usage {
        self.lookups.usage(self.entries.size())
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
            self.entries.write(&key).insert(key, value);
        }
    }
}

impl<K: Kind> AnyCache for Cache<K> {
    fn apply(&self, events: &[Event]) {
        for event in events {
            for key in K::keys(event).into_iter().flatten() {
                let mut table = self.entries.write(&key);
                let old = table.take(&key);
                if let Some(new) = old.and_then(|old| self.kind.apply(key, old, event)) {
                    table.insert(key, new);
                }
            }
        }
    }

    fn take_all(&self) -> Box<dyn Send> {
        Box::new(self.entries.take_all())
    }
}
