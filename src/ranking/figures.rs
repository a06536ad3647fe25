//! What this node has counted of each cohort since it started.

use std::time::Duration;

use hdrhistogram::Histogram;
use parking_lot::{Mutex, MutexGuard};
use strum::VariantArray;

use super::{Failure, Order, Ranked, RankedPage};
use crate::cores::{self, Shards};
use crate::model::Cohort;

#[derive(Clone, Default)]
pub struct Figures {
    /// How many pages had posts. Polls are left out, since they are never ranked.
    pub pages: u64,
    pub ranked_pages: u64,
    /// The sum of each page's distinct authors.
    pub authors: u64,
    /// The latency of every call to the ranker, in microseconds. `None` before the first call.
    latencies: Option<Histogram<u64>>,
    pub timeouts: u64,
    pub errors: u64,
    /// How often a window was due to be ranked, and was not.
    pub fallbacks: u64,
    /// How many lines were written to the shadow log.
    pub logged: u64,
    /// Walks that the shadow log has no line for, because of one of its bounds or a fault.
    pub unlogged: u64,
}

impl Figures {
    fn plus(self, other: &Self) -> Self {
        let latencies = self.latencies.into_iter().chain(other.latencies.clone());
        Self {
            pages: self.pages + other.pages,
            ranked_pages: self.ranked_pages + other.ranked_pages,
            authors: self.authors + other.authors,
            // A histogram that grows takes any other, so this cannot fail.
            latencies: latencies.reduce(|mut sum, more| {
                _ = sum.add(more);
                sum
            }),
            timeouts: self.timeouts + other.timeouts,
            errors: self.errors + other.errors,
            fallbacks: self.fallbacks + other.fallbacks,
            logged: self.logged + other.logged,
            unlogged: self.unlogged + other.unlogged,
        }
    }

    pub fn calls(&self) -> u64 {
        self.latencies.as_ref().map_or(0, Histogram::len)
    }

    pub fn latency_ms(&self, quantile: f64) -> Option<f64> {
        Some(self.latencies.as_ref()?.value_at_quantile(quantile) as f64 / 1e3)
    }
}

/// The counts are split into shards, so that pages on different cores seldom wait for each other.
pub struct AllFigures(Shards<[Mutex<Figures>; Cohort::VARIANTS.len()]>);

impl Default for AllFigures {
    fn default() -> Self {
        Self(Shards::new(cores::count(), Default::default))
    }
}

impl AllFigures {
    /// Any one shard of the cohort's figures, to count in.
    pub fn of(&self, cohort: Cohort) -> MutexGuard<'_, Figures> {
        self.0.of(&std::thread::current().id())[cohort as usize].lock()
    }

    pub fn total(&self, cohort: Cohort) -> Figures {
        self.0
            .iter()
            .fold(Figures::default(), |sum, shard| sum.plus(&shard[cohort as usize].lock()))
    }

    pub fn count_page(&self, page: &RankedPage) {
        let mut authors: Vec<_> = page.items.iter().map(|item| item.post.author).collect();
        authors.sort_unstable();
        authors.dedup();
        let mut figures = self.of(page.cohort);
        figures.pages += u64::from(!authors.is_empty());
        figures.ranked_pages += u64::from(page.order == Order::Ranked);
        figures.authors += authors.len() as u64;
    }

    pub fn count_call(&self, cohort: Cohort, took: Duration, outcome: &Result<Ranked, Failure>) {
        const SIGNIFICANT_DIGITS: u8 = 2;
        let mut figures = self.of(cohort);
        match outcome {
            Ok(_) => {}
            Err(Failure::Late) => figures.timeouts += 1,
            Err(Failure::Fault(_)) => figures.errors += 1,
            Err(Failure::Busy | Failure::BreakerOpen) => return,
        }
        figures.latencies =
            figures.latencies.take().or_else(|| Histogram::new(SIGNIFICANT_DIGITS).ok());
        // The error can be ignored, because the histogram grows to take any value. Its size grows
        // only with the value's logarithm.
        figures.latencies.iter_mut().for_each(|all| _ = all.record(took.as_micros() as u64));
    }
}
