//! What a request has cost.

use std::time::Duration;

use strum::VariantArray;

use super::{Source, Stage, TimelineRead};

#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// Set once a page of the home feed has been served.
    pub source: Option<Source>,
    pub followees: usize,
    pub timeline: Option<TimelineRead>,
    pub stages: [Duration; Stage::VARIANTS.len()],
    /// Authors' lists of posts that were merged in.
    pub lists: usize,
    pub store_reads: usize,
}
