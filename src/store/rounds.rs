//! A [`Source`] for a remote store, which fetches many lookups in each round trip.

use foldhash::HashMap;

use super::Result;
use super::tables::{Answer, Lookup, Source};

/// No query goes nearly so deep. One that needs more rounds is chasing rows that keep changing.
pub const MAX_ROUNDS: usize = 32;

#[derive(Default)]
pub struct Fetched {
    /// Every lookup that was fetched or asked for. The answer is `None` until it is fetched.
    lookups: HashMap<Lookup, Entry>,
    is_complete: bool,
}

#[derive(Default)]
struct Entry {
    answer: Option<Answer>,
    is_asked_in_last_run: bool,
}

impl Fetched {
    /// Returns `None` if the code asked for something that is not fetched yet.
    pub fn run<T>(&mut self, code: impl FnOnce(&mut dyn Source) -> T) -> Option<T> {
        self.lookups.values_mut().for_each(|entry| entry.is_asked_in_last_run = false);
        self.is_complete = true;
        Some(code(self)).filter(|_| self.is_complete)
    }

    /// What the last run asked for in vain.
    pub fn missing(&self) -> impl Iterator<Item = Lookup> {
        let missing =
            self.lookups.iter().filter(|(_, it)| it.is_asked_in_last_run && it.answer.is_none());
        missing.map(|(lookup, _)| lookup.clone())
    }

    /// Forgets all answers, and returns all that the last run asked for. Fetching that in one round
    /// gives the next run a single snapshot.
    pub fn start_over(&mut self) -> impl Iterator<Item = Lookup> {
        self.lookups.drain().filter(|(_, it)| it.is_asked_in_last_run).map(|(lookup, _)| lookup)
    }

    pub fn add(&mut self, answers: impl Iterator<Item = (Lookup, Answer)>) {
        for (lookup, answer) in answers {
            self.lookups.entry(lookup).or_default().answer = Some(answer);
        }
    }
}

impl Source for Fetched {
    fn fetch(&mut self, lookup: Lookup) -> Result<Answer> {
        let entry = self.lookups.entry(lookup).or_default();
        entry.is_asked_in_last_run = true;
        self.is_complete &= entry.answer.is_some();
        Ok(entry.answer.clone().unwrap_or_default())
    }

    fn is_complete(&self) -> bool {
        self.is_complete
    }
}
