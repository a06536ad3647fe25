//! Objects in memory, up to a number of bytes.

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::objects::{ObjectKey, Stored, bytes_of};
use super::records::Id;

const TYPICAL_BYTES: u64 = 512;

#[derive(Clone)]
struct Cached {
    stored: Stored,
    /// The batch that gave it this value, if that is known.
    batch: Option<Id>,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<ObjectKey, Cached> for ByBytes {
    fn weight(&self, _: &ObjectKey, cached: &Cached) -> u64 {
        bytes_of(&cached.stored) as u64
    }
}

pub struct ObjectCache(Cache<ObjectKey, Cached, ByBytes>);

impl ObjectCache {
    pub fn new(bytes: u64) -> Self {
        Self(Cache::with_weighter((bytes / TYPICAL_BYTES) as usize, bytes, ByBytes))
    }

    pub fn get(&self, key: &ObjectKey) -> Option<Stored> {
        self.0.get(key).map(|cached| cached.stored)
    }

    /// The object, but only if it is held as this batch has left it.
    pub fn as_of(&self, key: &ObjectKey, batch: Id) -> Option<Stored> {
        self.0.peek(key).filter(|cached| cached.batch == Some(batch)).map(|cached| cached.stored)
    }

    /// An object that is too large is not kept, but its old value still goes.
    pub fn insert(&self, key: ObjectKey, stored: Stored, batch: Option<Id>) {
        self.0.insert(key, Cached { stored, batch });
    }

    pub fn clear(&self) {
        self.0.clear();
    }
}
