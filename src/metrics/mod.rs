//! What a node counts as it goes. No label has a value that a user chose.

pub mod cost;
mod sheet;

use std::time::Duration;

use prometheus::{Histogram, IntCounter, Result};

use self::cost::{Cost, Source, Stage, TimelineRead};
pub use self::sheet::{Label, Sheet};
use crate::model::{Cohort, Lane};

/// Declares an enum whose variants are a label's values.
macro_rules! labels {
    ($(#[$doc:meta])* $name:ident { $($variant:ident: $value:literal),* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { $($variant),* }

        impl $name {
            pub const ALL: &[&str] = &[$($value),*];
        }
    };
}
use labels;

labels!(Kind { Feed: "feed", Read: "read", Write: "write", Admin: "admin", Other: "other" });
labels!(Rebuild { Built: "built", Skipped: "skipped", Failed: "failed", Dropped: "dropped" });
labels!(StreamFailure { Store: "store", Memory: "memory", Buffers: "buffers" });
labels!(Check { Equal: "equal", Different: "different" });

pub const LANE: Label = ("lane", &["small", "large"]);
pub const COHORT: Label = ("cohort", &["ranked", "shadow", "control", "holdout", "off"]);
const KIND: Label = ("kind", Kind::ALL);
const SOURCE: Label = ("source", Source::ALL);
const STATUS: Label = ("status", &["2xx", "3xx", "4xx", "5xx"]);
const FOLLOWING: Label = ("following", &["0-99", "100-499", "500-1999", "2000+"]);
const FOLLOWING_FROM: [usize; 3] = [100, 500, 2_000];

/// With the service levels and the alert's threshold among them.
const SECONDS: &[f64] = &[
    1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.08, 0.2, 0.3, 0.6, 1.0, 2.5,
    10.0,
];
const STAGE_SECONDS: &[f64] = &[1e-5, 1e-4, 0.001, 0.01, 0.1, 1.0];
const LAG_SECONDS: &[f64] = &[0.01, 0.05, 0.1, 0.25, 1.0, 5.0, 15.0, 60.0, 300.0, 3_600.0];
const LISTS: &[f64] = &[1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 500.0, 2_000.0, 5_000.0];
const STORE_READS: &[f64] = &[0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0];
const BATCHES: &[f64] = &[1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0, 512.0];

/// What a bounded part of memory holds, and may hold.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub bytes: usize,
    pub budget: usize,
}

macro_rules! metrics {
    ($($field:ident: $series:ty = $declare:ident($($argument:expr),*);)*) => {
        pub struct Metrics {
            pub sheet: Sheet,
            $($field: Vec<$series>,)*
        }

        impl Metrics {
            pub fn new() -> Result<Self> {
                let sheet = Sheet::default();
                Ok(Self { $($field: sheet.$declare($($argument),*)?,)* sheet })
            }
        }
    };
}

metrics! {
    requests: IntCounter = counters("fanline_requests_total", "Answered requests.", &[KIND, STATUS]);
    shed: IntCounter = counters("fanline_shed_requests_total", "Requests that were refused as overloaded.", &[KIND]);
    stale: IntCounter = counters("fanline_stale_answers_total", "Answers given while the store was out of reach.", &[]);
    failed_streams: IntCounter = counters("fanline_stream_failures_total", "Open streams that a fault has ended.", &[("cause", StreamFailure::ALL)]);
    feeds: Histogram = histograms("fanline_feed_seconds", "The time to serve a page of the home feed.", &[SOURCE, FOLLOWING], SECONDS);
    stages: Histogram = histograms("fanline_feed_stage_seconds", "A page's time in each stage that it had.", &[("stage", Stage::ALL), FOLLOWING], STAGE_SECONDS);
    lists: Histogram = histograms("fanline_feed_merged_lists", "Authors' lists that were merged into a page.", &[SOURCE, FOLLOWING], LISTS);
    store_reads: Histogram = histograms("fanline_feed_store_reads", "A page's calls to the store.", &[SOURCE, FOLLOWING], STORE_READS);
    timelines: IntCounter = counters("fanline_timeline_reads_total", "Pages that a timeline served, or why it did not.", &[("result", TimelineRead::ALL), FOLLOWING]);
    checks: IntCounter = counters("fanline_feed_checks_total", "Precomputed pages that were compared with merged ones.", &[("result", Check::ALL)]);
    rebuilds: IntCounter = counters("fanline_rebuilds_total", "Rebuilds of timelines.", &[("result", Rebuild::ALL)]);
    lags: Histogram = histograms("fanline_fanout_lag_seconds", "The time from an event to the end of its delivery.", &[LANE], LAG_SECONDS);
    commits: Histogram = histograms("fanline_commit_seconds", "The time to commit a batch of writes.", &[], SECONDS);
    batches: Histogram = histograms("fanline_commit_batch_writes", "The writes in a batch.", &[], BATCHES);
    failed_commits: IntCounter = counters("fanline_commit_failures_total", "Batches that the store failed.", &[]);
    ranker: Histogram = histograms("fanline_ranker_seconds", "The time of a call to the ranker.", &[("cohort", &["ranked", "shadow"])], SECONDS);
}

impl Metrics {
    pub fn count_request(&self, kind: Kind, status: u16, is_shed: bool, is_stale: bool) {
        let class = usize::from(status / 100).clamp(2, 5) - 2;
        self.requests[kind as usize * STATUS.1.len() + class].inc();
        if is_shed {
            self.shed[kind as usize].inc();
        }
        if is_stale {
            self.stale[0].inc();
        }
    }

    /// Does nothing unless the request has served a page of the home feed.
    pub fn count_page(&self, cost: &Cost, took: Duration) {
        let Some(source) = cost.source else { return };
        let following = FOLLOWING_FROM.partition_point(|&from| from <= cost.followees);
        let at = |first: usize| first * FOLLOWING.1.len() + following;
        self.feeds[at(source as usize)].observe(took.as_secs_f64());
        self.lists[at(source as usize)].observe(cost.lists as f64);
        self.store_reads[at(source as usize)].observe(cost.store_reads as f64);
        for (stage, time) in cost.stages.iter().enumerate().filter(|(_, time)| !time.is_zero()) {
            self.stages[at(stage)].observe(time.as_secs_f64());
        }
        cost.timeline.inspect(|&read| self.timelines[at(read as usize)].inc());
    }

    pub fn count_stream_failure(&self, failure: StreamFailure) {
        self.failed_streams[failure as usize].inc();
    }

    pub fn count_check(&self, check: Check) {
        self.checks[check as usize].inc();
    }

    pub fn count_rebuild(&self, rebuild: Rebuild) {
        self.rebuilds[rebuild as usize].inc();
    }

    pub fn count_delivery(&self, lane: Lane, lag_ms: u64) {
        self.lags[lane as usize].observe(lag_ms as f64 / 1e3);
    }

    pub fn count_commit(&self, writes: usize, took: Duration, has_failed: bool) {
        self.commits[0].observe(took.as_secs_f64());
        self.batches[0].observe(writes as f64);
        self.failed_commits[0].inc_by(has_failed.into());
    }

    pub fn count_ranker_call(&self, cohort: Cohort, took: Duration) {
        self.ranker[usize::from(cohort == Cohort::Shadow)].observe(took.as_secs_f64());
    }
}
