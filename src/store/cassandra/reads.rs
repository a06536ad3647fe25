//! Reads one snapshot: the store at the log's head.
//!
//! A read notes the watermark, reads objects from Cassandra, passes the barrier, and lays the overlay over
//! them. The barrier comes last because an applier may be ahead of this node. Only then is it certain that
//! the overlay has every batch of which the read may have seen a part.

use std::future::ready;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Shared;
use super::objects::{ObjectKey, ObjectSource, Stored};
use super::overlay::{Held, Pin};
use super::retry::retrying;
use super::undo::Undo;
use crate::store::backend::Urgency;
use crate::store::tables::Source;
use crate::store::{BeingRestored, Busy, Outage, Result, StoreError};

/// No query goes nearly so deep. One that needs more rounds is chasing rows that keep changing.
const MAX_ROUNDS: usize = 128;
/// One read has so many calls in flight at most, so that a large one leaves room for others.
const CALLS_PER_READ: usize = 64;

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

#[derive(Clone, Copy, Default)]
pub struct ReadOptions<'a> {
    /// As in [`Loader`].
    pub patience: Duration,
    pub urgency: Urgency,
    /// The reader is the restore that is filling the store.
    pub is_of_restore: bool,
    /// It takes the snapshot back to the start of an export.
    pub undo: Option<&'a Undo>,
}

enum QueryRun<T> {
    Answered(Result<T>),
    Missing(Vec<ObjectKey>),
}

impl Shared {
    pub async fn read<T>(
        &self,
        options: ReadOptions<'_>,
        mut query: impl FnMut(&mut dyn Source) -> Result<T>,
    ) -> Result<T> {
        // The read could not pass the barrier, and its pin would keep the overlay from making room.
        let check_room =
            || ready(if self.is_stalled() { Err(StoreError::new(Outage)) } else { Ok(()) });
        retrying(options.patience, check_room).await?;
        let mut loader = Loader::new(self, options.patience);
        // A read of the log nearly always finds its pages in memory, so it does not first try what to load.
        let mut is_confirmed = options.urgency != Urgency::Normal;
        let head = self.overlay.head().state.log.head;
        if is_confirmed
            && !matches!(options.urgency, Urgency::CatchingUpTo(target) if target <= head)
        {
            self.pass_barrier().await?;
        }
        loop {
            // Before the barrier the objects may not fit together, so such a run only finds out what to load.
            let missing = match self.run_query(&loader, options, is_confirmed, &mut query) {
                QueryRun::Answered(result) if is_confirmed => return result,
                QueryRun::Answered(_) => Vec::new(),
                QueryRun::Missing(keys) => keys,
            };
            is_confirmed = missing.is_empty();
            if is_confirmed {
                retrying(options.patience, || self.pass_barrier()).await?;
            } else {
                loader.load(missing).await?;
            }
        }
    }

    fn run_query<T>(
        &self,
        loader: &Loader<'_>,
        ReadOptions { undo, is_of_restore, .. }: ReadOptions<'_>,
        is_confirmed: bool,
        query: &mut impl FnMut(&mut dyn Source) -> Result<T>,
    ) -> QueryRun<T> {
        let held = self.overlay.lock();
        let state = undo.map_or(&held.head.state, |undo| &undo.start.state);
        if state.restore.is_some() && !is_of_restore {
            return QueryRun::Answered(Err(StoreError::new(BeingRestored)));
        }
        let find = |key: &ObjectKey| {
            let stored = loader.find(&held, key)?;
            Some(undo.map_or(stored.clone(), |undo| undo.as_at_start(key, stored)))
        };
        let mut source = ObjectSource::new(&find, state.log);
        let result = query(&mut source);
        if !source.is_complete() {
            return QueryRun::Missing(source.objects.missing);
        }
        let checked = loader.check(&held).and(undo.map_or(Ok(()), Undo::check));
        if is_confirmed && checked.is_ok() {
            loader.bases.iter().for_each(|(key, base)| held.remember(key, base));
        }
        QueryRun::Answered(checked.and(result))
    }
}
