//! What the request of this task has cost so far. Outside a request, nothing is noted.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::labels;

labels!(Stage { Timeline: "timeline", Merge: "merge", Rank: "rank", Hydrate: "hydrate" });
labels!(Source { Precomputed: "precomputed", Merged: "merged" });
labels!(
    /// Why a timeline did not serve all of a page, if it did not. A page has the greatest of its parts'.
    TimelineRead { Hit: "hit", PastFloor: "past_floor", Behind: "behind", Missing: "missing", Unreachable: "unreachable" }
);

#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// Set once a page of the home feed has been served.
    pub source: Option<Source>,
    pub followees: usize,
    pub timeline: Option<TimelineRead>,
    pub stages: [Duration; Stage::ALL.len()],
    /// Authors' lists of posts that were merged in.
    pub lists: usize,
    pub store_reads: usize,
}

tokio::task_local!(static COST: Cell<Cost>);

pub fn measured<T>(request: impl Future<Output = T>) -> impl Future<Output = T> {
    COST.scope(Cell::default(), request)
}

pub fn so_far() -> Cost {
    COST.try_with(Cell::get).unwrap_or_default()
}

pub fn note(change: impl FnOnce(&mut Cost)) {
    _ = COST.try_with(|cell| {
        let mut cost = cell.get();
        change(&mut cost);
        cell.set(cost);
    });
}

/// Times stages that follow one another.
pub struct Stopwatch(Instant);

impl Stopwatch {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// The time since the last lap was this stage's.
    pub fn lap(&mut self, stage: Stage) {
        let began = std::mem::replace(&mut self.0, Instant::now());
        note(|cost| cost.stages[stage as usize] += self.0 - began);
    }
}
