//! A writer's term: an unbroken run of its batches, each decided on the one before it.
//!
//! A batch is sent without waiting for the last one to count. If one is lost, or a rival's counts in its
//! place, none of the later ones can count, and a new term begins from the log's head.

use foldhash::HashMap;
use serde_bytes::ByteBuf;

use super::Shared;
use super::kafka::Topic;
use super::objects::{
    NoAnswer, ObjectChange, ObjectKey, ObjectSource, Rewrite, Stored, rewrites_of,
};
use super::reads::Loader;
use super::records::{self, Batch, Checkpoint, Id, Link, LogRecord, State};
use crate::store::tables::{Changes, Source};
use crate::store::{Result, StoreError};

#[derive(Clone, Copy)]
pub struct TermStart {
    pub id: Id,
    /// The number of the batch that the term's first one follows.
    after: u64,
}

impl TermStart {
    /// Whether another term's batch has counted, after which no more of this one's can.
    pub fn is_superseded(self, head: &Checkpoint) -> bool {
        head.number > self.after && head.term != self.id
    }
}

pub struct Term {
    pub start: TermStart,
    last_id: Id,
    /// The number that the last batch sent has if it counts.
    pub last_number: u64,
    state: State,
    /// The objects that batches have changed which are not known to count yet, each with the last such
    /// batch's number. Unlike the cache, it forgets none of them.
    unconfirmed: HashMap<ObjectKey, (u64, Stored)>,
}

/// A batch that is being decided.
pub struct Draft {
    pub state: State,
    rewrites: HashMap<ObjectKey, Rewrite>,
    pub replies: Vec<(Id, ByteBuf)>,
}

/// What one request or one step of an import adds to a draft.
pub struct Decision<T> {
    pub result: T,
    state: State,
    rewrites: Vec<Rewrite>,
}

pub enum Attempt<T> {
    Decided(Box<Decision<T>>),
    Missing(Vec<ObjectKey>),
    Failed(StoreError),
}

impl Draft {
    pub fn add<T>(&mut self, Decision { result, state, rewrites }: Decision<T>) -> T {
        self.state = state;
        rewrites.into_iter().for_each(|rewrite| self.rewrite(rewrite));
        result
    }

    /// An object that several requests change is written once.
    pub fn rewrite(&mut self, rewrite: Rewrite) {
        if let Some(year) = rewrite.key.year().filter(|year| !self.state.years.contains(year)) {
            self.state.years.push(year);
        }
        match self.rewrites.get_mut(&rewrite.key) {
            Some(earlier) => earlier.after = rewrite.after,
            None => _ = self.rewrites.insert(rewrite.key.clone(), rewrite),
        }
    }
}

impl Term {
    pub fn after(head: &Checkpoint, id: Id) -> Self {
        Self {
            start: TermStart { id, after: head.number },
            last_id: head.id,
            last_number: head.number,
            state: head.state.clone(),
            unconfirmed: HashMap::default(),
        }
    }

    pub fn new_draft(&mut self, shared: &Shared) -> Draft {
        let head = shared.overlay.head();
        if head.term == self.start.id {
            self.unconfirmed.retain(|_, (number, _)| *number > head.number);
        }
        Draft { state: self.state.clone(), rewrites: HashMap::default(), replies: Vec::new() }
    }

    /// Runs the rules on the store as the draft leaves it.
    ///
    /// This needs no barrier after its loads. They can hold a batch that this node has not read only if a
    /// rival has written it, and then the draft will not count.
    pub fn attempt<T>(
        &self,
        shared: &Shared,
        draft: &Draft,
        loader: &Loader<'_>,
        decide: impl FnOnce(&mut dyn Source) -> Result<(T, Changes)>,
    ) -> Attempt<T> {
        if let Err(error) = loader.check(&shared.overlay.lock()) {
            return Attempt::Failed(error);
        }
        let find = |key: &ObjectKey| {
            let drafted = draft.rewrites.get(key).map(|rewrite| &rewrite.after);
            let written = drafted.or_else(|| self.unconfirmed.get(key).map(|(_, stored)| stored));
            written.cloned().or_else(|| shared.writer_cache.get(key)).or_else(|| {
                let stored = loader.find(&shared.overlay.lock(), key)?;
                shared.writer_cache.insert(key.clone(), stored.clone(), None);
                Some(stored)
            })
        };
        let mut source = ObjectSource::new(&find, draft.state.log);
        let decided = decide(&mut source);
        let ObjectSource { mut objects, missing_leads, .. } = source;
        // Rules that lack a user go on as if it were a new one, and ask for rows that they will not need.
        if !objects.missing.is_empty() {
            return Attempt::Missing(if missing_leads.is_empty() {
                objects.missing
            } else {
                missing_leads
            });
        }
        let (result, changes) = match decided {
            Ok(decided) => decided,
            Err(error) => return Attempt::Failed(error),
        };
        let mut state = draft.state.clone();
        state.log = changes.log.map_or(state.log, |(_, after)| after);
        state.cursor_key = changes.cursor_key.unwrap_or(state.cursor_key);
        match rewrites_of(&mut objects, &changes.rows, &mut state.last_page) {
            Ok(rewrites) => Attempt::Decided(Decision { result, state, rewrites }.into()),
            Err(NoAnswer::NotLoaded) => Attempt::Missing(objects.missing),
            Err(NoAnswer::Failed(error)) => Attempt::Failed(error),
        }
    }

    /// Appends the batch to the log. After an error it may be there in part, and the term can go on.
    pub fn send(&mut self, shared: &Shared, draft: Draft) -> Result<()> {
        let Draft { mut state, rewrites, replies } = draft;
        state.claim = shared.claim();
        let (mut changes, mut written) = (Vec::new(), Vec::new());
        for Rewrite { key, before, after } in rewrites.into_values() {
            if let Some(change) = ObjectChange::between(&key, before, after.clone()) {
                changes.push((key.clone(), change));
                written.push((key, after));
            }
        }
        let batch = Batch { term: self.start.id, state, changes, replies };
        let (id, bytes) = (shared.new_id(), records::encode(&batch)?);
        let link = Link { follows: self.last_id, seen: shared.overlay.head().number };
        for part in records::parts(id, &bytes)? {
            shared.kafka.append(Topic::Log, &LogRecord::Batch { link, part })?;
        }
        (self.last_id, self.last_number, self.state) = (id, self.last_number + 1, batch.state);
        for (key, stored) in written {
            shared.writer_cache.insert(key.clone(), stored.clone(), Some(id));
            self.unconfirmed.insert(key, (self.last_number, stored));
        }
        Ok(())
    }
}
