//! The batches that count and may not be in Cassandra yet, which every node keeps in memory.
//!
//! Cassandra holds each object as the watermark's batch left it, or as some later batch did. Laying all
//! later batches over it gives the object at the log's head, whichever of those versions it was.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::watch;
use tokio::time::Instant;

use super::cache::ObjectCache;
use super::objects::{Object, ObjectChange, ObjectKey, Stored};
use super::records::{Checkpoint, Id};
use crate::metrics::Size;
use crate::store::tables::Value;
use crate::store::{Result, StoreError};

/// It holds about the last 200,000 events.
const EVENT_PAGES_BYTES: u64 = 16 << 20;

/// Imports and erasures hold back while the overlay is fuller than this, which leaves room for users' writes.
pub const BACKGROUND_FULLNESS: f64 = 0.25;

pub struct Overlay {
    held: RwLock<Held>,
    /// The last batch that counts.
    head: watch::Sender<Arc<Checkpoint>>,
    /// The last batch that this node knows to be wholly in Cassandra.
    watermark: watch::Sender<Arc<Checkpoint>>,
    /// For each watermark that reads in progress have noted, how many they are.
    pins: Mutex<BTreeMap<u64, usize>>,
    limit: usize,
}

/// The overlay at one head.
pub struct Held {
    pub head: Arc<Checkpoint>,
    /// Every batch with a higher number is here, unless it changes no object.
    complete_above: u64,
    batches: VecDeque<HeldBatch>,
    /// Oldest first.
    changes: HashMap<ObjectKey, VecDeque<HeldChange>>,
    bytes: usize,
    /// Pages of the log's events as they are at the head, so that following the log needs no query.
    event_pages: ObjectCache,
}

struct HeldBatch {
    checkpoint: Arc<Checkpoint>,
    keys: Vec<ObjectKey>,
    bytes: usize,
    read_at: Instant,
}

struct HeldChange {
    batch_number: u64,
    batch_id: Id,
    change: ObjectChange,
}

/// What the applier needs to know of an object's changes.
pub struct LastChange {
    pub batch_number: u64,
    pub batch_id: Id,
    /// See [`Version::filled_columns`](super::keyspace::Version::filled_columns).
    pub filled_columns: u64,
}

/// Keeps the batches above a watermark in the overlay. A read takes one before it reads Cassandra,
/// because what it reads may lack any batch above the watermark of that moment.
pub struct Pin<'a> {
    overlay: &'a Overlay,
    pub watermark: Arc<Checkpoint>,
}

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        let (mut pins, number) = (self.overlay.pins.lock(), self.watermark.number);
        if let Some(count) = pins.remove(&number).filter(|&count| count > 1) {
            pins.insert(number, count - 1);
        }
    }
}

impl Overlay {
    /// Writes are refused while it holds more than `limit` bytes.
    pub fn new(watermark: Arc<Checkpoint>, limit: usize) -> Self {
        Self {
            held: Held::after(watermark.clone()).into(),
            head: watch::Sender::new(watermark.clone()),
            watermark: watch::Sender::new(watermark),
            pins: Mutex::default(),
            limit,
        }
    }

    /// No batch is added while the guard lives.
    pub fn lock(&self) -> RwLockReadGuard<'_, Held> {
        self.held.read()
    }

    pub fn head(&self) -> Arc<Checkpoint> {
        self.head.borrow().clone()
    }

    pub fn watermark(&self) -> Arc<Checkpoint> {
        self.watermark.borrow().clone()
    }

    pub async fn until_head(&self, holds: impl Fn(&Checkpoint) -> bool) {
        drop(self.head.subscribe().wait_for(|head| holds(head)).await);
    }

    pub async fn until_applied(&self, number: u64) {
        drop(self.watermark.subscribe().wait_for(|watermark| watermark.number >= number).await);
    }

    pub fn pin(&self) -> Pin<'_> {
        let mut pins = self.pins.lock();
        let watermark = self.watermark();
        *pins.entry(watermark.number).or_default() += 1;
        Pin { overlay: self, watermark }
    }

    pub fn add(&self, checkpoint: Checkpoint, changes: Vec<(ObjectKey, ObjectChange)>) {
        let (checkpoint, mut held) = (Arc::new(checkpoint), self.held.write());
        let (mut keys, mut bytes) = (Vec::with_capacity(changes.len()), 0);
        for (key, change) in changes {
            if key.is_of_events()
                && let Some(page) = held.event_pages.get(&key).or(change.is_whole().then_some(None))
            {
                held.event_pages.insert(key.clone(), change.apply(&key, page), None);
            }
            bytes += change.bytes();
            keys.push(key.clone());
            let change =
                HeldChange { batch_number: checkpoint.number, batch_id: checkpoint.id, change };
            held.changes.entry(key).or_insert_with(|| VecDeque::with_capacity(1)).push_back(change);
        }
        if !keys.is_empty() {
            let batch =
                HeldBatch { checkpoint: checkpoint.clone(), keys, bytes, read_at: Instant::now() };
            held.batches.push_back(batch);
        }
        held.bytes += bytes;
        held.head = checkpoint.clone();
        self.head.send_replace(checkpoint);
        // A node that is behind may read a batch that is applied already.
        drop(held);
        self.drop_what_no_read_needs();
    }

    /// Goes on from a watermark that is above the head, without the batches between them.
    pub fn skip_to(&self, watermark: Arc<Checkpoint>) {
        self.raise_watermark(watermark.clone());
        *self.held.write() = Held::after(watermark.clone());
        self.head.send_replace(watermark);
    }

    pub fn raise_watermark(&self, watermark: Arc<Checkpoint>) {
        let is_higher = |known: &mut Arc<Checkpoint>| {
            let is_higher = watermark.number > known.number;
            if is_higher {
                *known = watermark;
            }
            is_higher
        };
        self.watermark.send_if_modified(is_higher);
        self.drop_what_no_read_needs();
    }

    fn drop_what_no_read_needs(&self) {
        let pins = self.pins.lock();
        let oldest_needed = pins.keys().next().copied().unwrap_or(self.watermark().number);
        drop(pins);
        while self.held.write().drop_oldest_through(oldest_needed) {}
    }

    pub fn size(&self) -> Size {
        Size { bytes: self.lock().bytes, budget: self.limit }
    }

    /// How full it is, as a share of its limit.
    pub fn fullness(&self) -> f64 {
        self.lock().bytes as f64 / self.limit as f64
    }

    /// How long ago this node read the oldest batch above the watermark.
    pub fn lag(&self) -> Duration {
        let watermark = self.watermark().number;
        self.lock()
            .batches_above(watermark)
            .next()
            .map_or(Duration::ZERO, |it| it.read_at.elapsed())
    }
}

impl Held {
    fn after(watermark: Arc<Checkpoint>) -> Self {
        Self {
            complete_above: watermark.number,
            head: watermark,
            batches: VecDeque::new(),
            changes: HashMap::default(),
            bytes: 0,
            event_pages: ObjectCache::new(EVENT_PAGES_BYTES),
        }
    }

    fn batches_above(&self, number: u64) -> impl Iterator<Item = &HeldBatch> {
        self.batches.range(self.batches.partition_point(|it| it.checkpoint.number <= number)..)
    }

    /// Returns whether it has dropped a batch.
    fn drop_oldest_through(&mut self, number: u64) -> bool {
        let Some(batch) = self.batches.pop_front_if(|it| it.checkpoint.number <= number) else {
            return false;
        };
        for key in &batch.keys {
            if self.changes.get_mut(key).is_some_and(|it| it.pop_front().is_some() && it.is_empty())
            {
                self.changes.remove(key);
            }
        }
        self.bytes -= batch.bytes;
        true
    }

    /// Fails if batches that the pin was to keep were skipped.
    pub fn check(&self, pin: &Pin<'_>) -> Result<()> {
        match pin.watermark.number >= self.complete_above {
            true => Ok(()),
            false => Err(StoreError::new("the log was trimmed past this node during a read")),
        }
    }

    /// The object at the head. `base` is what Cassandra has given for it under a pin. Returns `None` if that
    /// is needed and has not been read.
    pub fn resolve(&self, key: &ObjectKey, base: Option<&Stored>) -> Option<Stored> {
        if key.is_of_events()
            && let Some(page) = self.event_pages.get(key)
        {
            return Some(page);
        }
        let Some(changes) = self.changes.get(key) else { return base.cloned() };
        let (first, base) = match changes.iter().rposition(|held| held.change.is_whole()) {
            Some(last_whole) => (last_whole, None),
            None => (0, base?.clone()),
        };
        Some(changes.range(first..).fold(base, |stored, held| held.change.apply(key, stored)))
    }

    /// Keeps a page of events. A barrier must have been passed since `base` was read.
    pub fn remember(&self, key: &ObjectKey, base: &Stored) {
        if key.is_of_events()
            && let Some(page) = self.resolve(key, Some(base))
        {
            self.event_pages.insert(key.clone(), page, None);
        }
    }

    /// The next batches to apply after `watermark`, with about `max_keys` objects: the last of them, and
    /// the objects that they change.
    pub fn next_to_apply(
        &self,
        watermark: u64,
        max_keys: usize,
    ) -> (Arc<Checkpoint>, HashSet<ObjectKey>) {
        let mut keys = HashSet::default();
        for batch in self.batches_above(watermark) {
            keys.extend(batch.keys.iter().cloned());
            if keys.len() >= max_keys {
                return (batch.checkpoint.clone(), keys);
            }
        }
        (self.head.clone(), keys)
    }

    pub fn last_change(&self, key: &ObjectKey) -> Option<LastChange> {
        let changes = self.changes.get(key)?;
        let mut filled_columns = 0;
        for held in changes {
            if let ObjectChange::Replace { before: Some(before), .. } = &held.change
                && let Object::Row(row) = &**before
            {
                let filled = row.iter().enumerate().filter(|(_, value)| **value != Value::Null);
                filled_columns |= filled.map(|(column, _)| 1 << column).sum::<u64>();
            }
        }
        let &HeldChange { batch_number, batch_id, .. } = changes.back()?;
        Some(LastChange { batch_number, batch_id, filled_columns })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::tables::{COUNTERS, Key};

    #[test]
    fn a_batch_stays_for_a_read_that_began_before_it_was_applied() {
        let key = ObjectKey::Row(&COUNTERS, Key::one(1_u8));
        let [old, new] = [1, 2].map(|n| Some(Arc::new(Object::Row(vec![Value::Number(n)]))));
        let (overlay, batch) = (
            Overlay::new(Arc::default(), 1_000),
            Checkpoint { number: 1, ..Checkpoint::default() },
        );
        let pin = overlay.pin();
        let change = ObjectChange::Replace { before: old.clone(), after: new.clone() };
        overlay.add(batch.clone(), vec![(key.clone(), change)]);
        overlay.raise_watermark(batch.clone().into());
        assert_eq!(overlay.lock().resolve(&key, Some(&old)), Some(new));

        drop(pin);
        overlay.raise_watermark(batch.into());
        assert_eq!((overlay.lock().resolve(&key, None), overlay.size().bytes), (None, 0));
    }
}
