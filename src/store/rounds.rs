//! A [`Source`] for a remote store, which fetches many lookups in each round trip.

use foldhash::HashMap;

use super::tables::{Answer, Lookup, Source};
use super::{Busy, Result, StoreError};

/// No query goes nearly so deep. One that needs more rounds is chasing rows that keep changing.
const MAX_ROUNDS: usize = 32;

#[derive(Clone, Copy)]
pub enum BetweenRounds {
    /// Each round then fetches everything again, so that the last run sees one snapshot.
    RowsMayChange,
    /// The transaction holds the write lock or a snapshot.
    RowsStay,
}

pub trait Remote {
    type Error: From<StoreError>;

    /// Answers the lookups from one snapshot, in one round trip.
    async fn fetch(
        &self,
        lookups: Vec<Lookup>,
    ) -> std::result::Result<impl Iterator<Item = (Lookup, Answer)>, Self::Error>;

    /// Runs a query or a batch of rules until it has all that it asks for.
    async fn run_until_fetched<T>(
        &self,
        fetched: &mut Fetched,
        between_rounds: BetweenRounds,
        mut code: impl FnMut(&mut dyn Source) -> Result<T>,
    ) -> std::result::Result<T, Self::Error> {
        for _ in 0..MAX_ROUNDS {
            if let Some(result) = fetched.run(&mut code) {
                return Ok(result?);
            }
            let lookups = match between_rounds {
                BetweenRounds::RowsMayChange => fetched.start_over().collect(),
                BetweenRounds::RowsStay => fetched.missing().collect(),
            };
            fetched.add(self.fetch(lookups).await?);
        }
        Err(StoreError::new(Busy).into())
    }

    /// Finds out, without the write lock, which rows the rules will ask for.
    async fn plan<T>(
        &self,
        mut decide: impl FnMut(&mut dyn Source) -> Result<T>,
    ) -> std::result::Result<Vec<Lookup>, Self::Error> {
        let mut fetched = Fetched::default();
        for _ in 0..MAX_ROUNDS {
            drop(fetched.run(&mut decide));
            let leads: Vec<_> = fetched.missing().filter(Lookup::leads_to_other_rows).collect();
            if leads.is_empty() {
                break;
            }
            fetched.add(self.fetch(leads).await?);
        }
        Ok(fetched.start_over().collect())
    }
}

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
