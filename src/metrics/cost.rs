//! What a request has cost.

use std::time::Duration;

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
