//! How the view fills its caches.

use std::sync::Arc;

use foldhash::HashMap;

use super::View;
use super::cache::{Cache, Kind, Load};
use crate::model::{Position, PostList, Reader, UserId, UserKey};
use crate::overload::Context;
use crate::store::{Result, StoreError};

impl View {
    /// The reader with this id, or `None` if no write has ever named them.
    pub async fn reader_named(
        &self,
        context: &Context,
        id: &UserId,
    ) -> Result<Option<Arc<Reader>>> {
        match self.cached_key(id) {
            Some(key) => self.reader(context, key).await.map(Some),
            // Boxed, so that a warm read does not carry this future's state.
            None => Box::pin(self.load_reader_named(context, id)).await,
        }
    }

    /// A user whose key is not cached has not read for a long time. So one call loads the key, the reader and
    /// their own posts, all of which a page of their feed needs.
    async fn load_reader_named(
        &self,
        context: &Context,
        id: &UserId,
    ) -> Result<Option<Arc<Reader>>> {
        context.take_permit().await?;
        // A request that has waited for another's load goes on without a claim, in case that load has failed.
        let mut claim = Some(self.key_flights.claim(std::slice::from_ref(id)));
        if let Some(claim) = claim.take_if(|claim| claim.keys.is_empty()) {
            claim.wait_for_others().await;
        }
        if let Some(key) = self.keys.read(id, |&key| key) {
            drop(claim);
            return self.reader(context, key).await.map(Some);
        }
        let (store, lists) = (self.store.admit(context).await?, &self.authors.kind);
        let began = self.reached();
        let read = store.reader_named(id, self.readers.kind.0, lists.ids_to_load()).await?;
        let Some((reader, own_posts)) = read.value else { return Ok(None) };
        self.catch_up(read.log.head).await?;
        let (key, reader) = (reader.key, Arc::new(reader));
        self.readers.lookups.add(0, 1);
        self.install(&self.readers, &[(key, reader.clone())], read.log.head);
        self.install(
            &self.authors,
            &[(PostList::own(key), lists.list_of(own_posts))],
            read.log.head,
        );
        self.install_key(id, key, began);
        Ok(Some(reader))
    }

    /// Caches a key, unless the view has started over since its load `began`. A store that has lost writes may
    /// have given the same key to someone else.
    pub(super) fn install_key(&self, id: &UserId, key: UserKey, began: Position) {
        let state = self.state.read();
        if state.tail.reaches(began) {
            self.keys.write(id).insert(id.clone(), key);
        }
    }

    /// Returns one value for each key, in order, and loads those that are not cached.
    pub(super) async fn get<K: Load>(
        &self,
        context: &Context,
        cache: &Cache<K>,
        keys: &[K::Key],
    ) -> Result<Vec<K::Value>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let mut values = cache.get_each(keys);
        if values.iter().any(Option::is_none) {
            // Boxed, so that a warm read does not carry this future's state.
            Box::pin(self.fill(context, cache, keys, &mut values)).await?;
        }
        Ok(values.into_iter().map_while(|value| value).collect())
    }

    /// Like [`Self::get`], but lends the values to `read`, which must be quick because it may hold the cache's
    /// lock. Cloning a value that many requests share makes the cores contend for its reference count.
    pub(super) async fn lend<K: Load, T>(
        &self,
        context: &Context,
        cache: &Cache<K>,
        keys: &[K::Key],
        read: impl Fn(&[&K::Value]) -> T,
    ) -> Result<T> {
        if let Some(result) = cache.lend_all(keys, &read) {
            return Ok(result);
        }
        let values = self.get(context, cache, keys).await?;
        Ok(read(&Vec::from_iter(&values)))
    }

    pub(super) async fn get_one<K: Load>(
        &self,
        context: &Context,
        cache: &Cache<K>,
        key: K::Key,
    ) -> Result<K::Value> {
        if let Some(value) = cache.get(&key) {
            cache.lookups.add(1, 1);
            return Ok(value);
        }
        self.get(context, cache, &[key])
            .await?
            .pop()
            .ok_or_else(|| StoreError::new("the store left out a key"))
    }

    /// Loads the misses in one batch, except those that another request is already loading. Those are
    /// taken from the cache afterwards, and never from the other load itself, which may have begun
    /// before our barrier. Whatever is still missing then is loaded without waiting for anyone, so a
    /// request cannot starve.
    async fn fill<K: Load>(
        &self,
        context: &Context,
        cache: &Cache<K>,
        keys: &[K::Key],
        values: &mut [Option<K::Value>],
    ) -> Result<()> {
        let missing = |values: &[Option<K::Value>]| -> Vec<K::Key> {
            keys.iter()
                .zip(values)
                .filter(|(_, value)| value.is_none())
                .map(|(key, _)| *key)
                .collect()
        };
        let fill_in = |values: &mut [Option<K::Value>], loaded: HashMap<K::Key, K::Value>| {
            for (key, value) in keys.iter().zip(values).filter(|(_, value)| value.is_none()) {
                *value = loaded.get(key).cloned().or_else(|| cache.get(key));
            }
        };

        // Take the store permit before claiming keys. In the other order, permit holders could wait
        // for our keys while we wait for their permits.
        context.take_permit().await?;
        // Others may have loaded the same keys while we waited.
        fill_in(values, HashMap::default());
        let claim = cache.flights.claim(&missing(values));
        let loaded = self.load(context, cache, claim.keys.clone()).await?;
        claim.wait_for_others().await;
        fill_in(values, loaded);
        let loaded = self.load(context, cache, missing(values)).await?;
        fill_in(values, loaded);
        Ok(())
    }

    async fn load<K: Load>(
        &self,
        context: &Context,
        cache: &Cache<K>,
        keys: Vec<K::Key>,
    ) -> Result<HashMap<K::Key, K::Value>> {
        if keys.is_empty() {
            return Ok(HashMap::default());
        }
        let read = cache.kind.load(self.store.admit(context).await?, keys.clone()).await?;
        // The store may be ahead of the view. Without catching up, a loaded value could show a follow
        // that the tail does not have yet.
        self.catch_up(read.log.head).await?;
        let loaded: Vec<_> = keys.into_iter().zip(read.value).collect();
        self.install(cache, &loaded, read.log.head);
        Ok(loaded.into_iter().collect())
    }

    /// Caches values that were read at the position `loaded_at`, if the tail can bring them up to date.
    pub(super) fn install<K: Kind>(
        &self,
        cache: &Cache<K>,
        loaded: &[(K::Key, K::Value)],
        loaded_at: Position,
    ) {
        let state = self.state.read();
        if state.tail.reaches(loaded_at) {
            cache.install(loaded, state.tail.after(loaded_at));
        }
    }
}
