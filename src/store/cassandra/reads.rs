//! Reads one snapshot: the store at the log's head.
//!
//! A read notes the watermark, reads objects from Cassandra, passes the barrier, and lays the overlay over
//! them. The barrier comes last because an applier may be ahead of this node. Only then is it certain that
//! the overlay has every batch of which the read may have seen a part.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep};

use super::Shared;
use super::objects::{ObjectKey, ObjectSource, Stored};
use super::overlay::{Held, Pin};
use super::undo::Undo;
use crate::store::tables::Source;
use crate::store::{BeingRestored, Busy, Result, StoreError};

/// No query goes nearly so deep. One that needs more rounds is chasing rows that keep changing.
const MAX_ROUNDS: usize = 128;
/// One read has so many calls in flight at most, so that a large one leaves room for others.
const CALLS_PER_READ: usize = 64;
const RETRY_AFTER: Duration = Duration::from_millis(200);

/// What one query or one batch has read from Cassandra.
pub struct Loader<'a> {
    shared: &'a Shared,
    pin: Pin<'a>,
    bases: HashMap<ObjectKey, Stored>,
    rounds: usize,
    /// For how long a call that fails is tried again.
    patience: Duration,
}

impl<'a> Loader<'a> {
    pub fn new(shared: &'a Shared, patience: Duration) -> Self {
        Self { shared, pin: shared.overlay.pin(), bases: HashMap::default(), rounds: 0, patience }
    }

    pub async fn load(&mut self, keys: Vec<ObjectKey>) -> Result<()> {
        self.rounds += 1;
        if self.rounds > MAX_ROUNDS {
            return Err(StoreError::new(Busy));
        }
        let (keyspace, years, patience) =
            (&self.shared.keyspace, &self.pin.watermark.state.years, self.patience);
        let read = async |key: ObjectKey| {
            // A year that the watermark lacks may have no table yet. The overlay has all of its posts.
            if key.year().is_some_and(|year| !years.contains(&year)) {
                return Ok((key, None));
            }
            let stored = retrying(patience, || keyspace.read_object(&key)).await?;
            Result::Ok((key, stored))
        };
        let mut reads = Vec::new();
        for key in HashSet::from_iter(keys) {
            reads.push(read(key));
        }
        let loaded: Vec<_> =
            stream::iter(reads).buffer_unordered(CALLS_PER_READ).try_collect().await?;
        self.bases.extend(loaded);
        Ok(())
    }

    /// The object at the overlay's head, or `None` if it must be loaded first.
    pub fn find(&self, held: &Held, key: &ObjectKey) -> Option<Stored> {
        held.resolve(key, self.bases.get(key))
    }

    pub fn check(&self, held: &Held) -> Result<()> {
        held.check(&self.pin)
    }
}

/// Makes a call until it succeeds, or has failed for as long as `patience`.
pub async fn retrying<T, Call: Future<Output = Result<T>>>(
    patience: Duration,
    call: impl Fn() -> Call,
) -> Result<T> {
    let began = Instant::now();
    loop {
        match call().await {
            Err(_) if began.elapsed() < patience => sleep(RETRY_AFTER).await,
            result => return result,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct ReadOptions<'a> {
    /// As in [`Loader`].
    pub patience: Duration,
    /// The query is likely to find all it needs in memory.
    pub is_likely_warm: bool,
    /// The reader is the restore that is filling the store.
    pub is_of_restore: bool,
    /// It takes the snapshot back to the start of an export.
    pub undo: Option<&'a Undo>,
}

enum Attempt<T> {
    Answered(Result<T>),
    Missing(Vec<ObjectKey>),
}

impl Shared {
    pub async fn read<T>(
        &self,
        options: ReadOptions<'_>,
        mut query: impl FnMut(&mut dyn Source) -> Result<T>,
    ) -> Result<T> {
        let mut loader = Loader::new(self, options.patience);
        let mut needs_barrier = options.is_likely_warm;
        loop {
            let is_confirmed = needs_barrier;
            if needs_barrier {
                retrying(options.patience, || self.pass_barrier()).await?;
            }
            // Before the barrier the objects may not fit together, so such a run only finds out what to load.
            let missing = match self.attempt(&loader, options, is_confirmed, &mut query) {
                Attempt::Answered(result) if is_confirmed => return result,
                Attempt::Answered(_) => Vec::new(),
                Attempt::Missing(keys) => keys,
            };
            needs_barrier = missing.is_empty();
            if !needs_barrier {
                loader.load(missing).await?;
            }
        }
    }

    fn attempt<T>(
        &self,
        loader: &Loader<'_>,
        ReadOptions { undo, is_of_restore, .. }: ReadOptions<'_>,
        is_confirmed: bool,
        query: &mut impl FnMut(&mut dyn Source) -> Result<T>,
    ) -> Attempt<T> {
        let held = self.overlay.lock();
        let state = undo.map_or(&held.head.state, |undo| &undo.start.state);
        if state.is_restoring && !is_of_restore {
            return Attempt::Answered(Err(StoreError::new(BeingRestored)));
        }
        let find = |key: &ObjectKey| {
            let stored = loader.find(&held, key)?;
            Some(undo.map_or(stored.clone(), |undo| undo.as_at_start(key, stored)))
        };
        let mut source = ObjectSource::new(&find, state.log);
        let result = query(&mut source);
        if !source.is_complete() {
            return Attempt::Missing(source.objects.missing);
        }
        let checked = loader.check(&held).and(undo.map_or(Ok(()), Undo::check));
        if is_confirmed && checked.is_ok() {
            loader.bases.iter().for_each(|(key, base)| held.remember(key, base));
        }
        Attempt::Answered(checked.and(result))
    }
}
