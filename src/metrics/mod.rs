//! What a node counts as it goes.

mod cost;
mod labels;
mod registry;

use std::time::Duration;

use prometheus::Result;

pub use self::cost::Cost;
pub use self::labels::{
    CacheName, Check, Lookup, MemoryPart, Rebuild, RequestKind, Source, Stage, StreamFailure,
    ThisVersion, TimelineRead, WebhookCall,
};
use self::labels::{Following, RankerCall, StatusClass};
use self::registry::{Counters, Histograms};
pub use self::registry::{Label, Labels, Registry};
use crate::model::{Cohort, Lane};

/// The service levels and the alert's threshold are among these bounds.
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

pub struct Metrics {
    pub registry: Registry,
    requests: Counters<(RequestKind, StatusClass)>,
    shed: Counters<RequestKind>,
    stale: Counters<()>,
    failed_streams: Counters<StreamFailure>,
    feeds: Histograms<(Source, Following)>,
    stages: Histograms<(Stage, Following)>,
    lists: Histograms<(Source, Following)>,
    store_reads: Histograms<(Source, Following)>,
    timelines: Counters<(TimelineRead, Following)>,
    checks: Counters<Check>,
    rebuilds: Counters<Rebuild>,
    lags: Histograms<Lane>,
    commits: Histograms<()>,
    batches: Histograms<()>,
    failed_commits: Counters<()>,
    ranker: Histograms<RankerCall>,
    webhook_calls: Counters<WebhookCall>,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::default();
        Ok(Self {
            requests: registry.counters("fanline_requests_total", "Answered requests.")?,
            shed: registry.counters(
                "fanline_shed_requests_total",
                "Requests that were refused as overloaded.",
            )?,
            stale: registry.counters(
                "fanline_stale_answers_total",
                "Answers given while the store was out of reach.",
            )?,
            failed_streams: registry.counters(
                "fanline_stream_failures_total",
                "Open streams that a fault has ended.",
            )?,
            feeds: registry.histograms(
                "fanline_feed_seconds",
                "The time to serve a page of the home feed.",
                SECONDS,
            )?,
            stages: registry.histograms(
                "fanline_feed_stage_seconds",
                "A page's time in each stage that it had.",
                STAGE_SECONDS,
            )?,
            lists: registry.histograms(
                "fanline_feed_merged_lists",
                "Authors' lists that were merged into a page.",
                LISTS,
            )?,
            store_reads: registry.histograms(
                "fanline_feed_store_reads",
                "A page's calls to the store.",
                STORE_READS,
            )?,
            timelines: registry.counters(
                "fanline_timeline_reads_total",
                "Pages that a timeline served, or why it did not.",
            )?,
            checks: registry.counters(
                "fanline_feed_checks_total",
                "Precomputed pages that were compared with merged ones.",
            )?,
            rebuilds: registry.counters("fanline_rebuilds_total", "Rebuilds of timelines.")?,
            lags: registry.histograms(
                "fanline_fanout_lag_seconds",
                "The time from an event to the end of its delivery.",
                LAG_SECONDS,
            )?,
            commits: registry.histograms(
                "fanline_commit_seconds",
                "The time to commit a batch of writes.",
                SECONDS,
            )?,
            batches: registry.histograms(
                "fanline_commit_batch_writes",
                "The writes in a batch.",
                BATCHES,
            )?,
            failed_commits: registry
                .counters("fanline_commit_failures_total", "Batches that the store failed.")?,
            ranker: registry.histograms(
                "fanline_ranker_seconds",
                "The time of a call to the ranker.",
                SECONDS,
            )?,
            webhook_calls: registry
                .counters("fanline_webhook_calls_total", "This node's calls to webhooks.url.")?,
            registry,
        })
    }

    pub fn count_request(&self, kind: RequestKind, status: u16, is_shed: bool, is_stale: bool) {
        self.requests[(kind, StatusClass::of(status))].inc();
        if is_shed {
            self.shed[kind].inc();
        }
        if is_stale {
            self.stale[()].inc();
        }
    }

    /// Does nothing unless the request has served a page of the home feed.
    pub fn count_page(&self, cost: &Cost, took: Duration) {
        let Some(source) = cost.source else { return };
        let following = Following::of(cost.followees);
        self.feeds[(source, following)].observe(took.as_secs_f64());
        self.lists[(source, following)].observe(cost.lists as f64);
        self.store_reads[(source, following)].observe(cost.store_reads as f64);
        for (stage, time) in Stage::all().zip(cost.stages).filter(|(_, time)| !time.is_zero()) {
            self.stages[(stage, following)].observe(time.as_secs_f64());
        }
        cost.timeline.inspect(|&read| self.timelines[(read, following)].inc());
    }

    pub fn count_stream_failure(&self, failure: StreamFailure) {
        self.failed_streams[failure].inc();
    }

    pub fn count_check(&self, check: Check) {
        self.checks[check].inc();
    }

    pub fn count_webhook_call(&self, call: WebhookCall) {
        self.webhook_calls[call].inc();
    }

    pub fn count_rebuild(&self, rebuild: Rebuild) {
        self.rebuilds[rebuild].inc();
    }

    pub fn count_delivery(&self, lane: Lane, lag_ms: u64) {
        self.lags[lane].observe(lag_ms as f64 / 1e3);
    }

    pub fn count_commit(&self, writes: usize, took: Duration, has_failed: bool) {
        self.commits[()].observe(took.as_secs_f64());
        self.batches[()].observe(writes as f64);
        self.failed_commits[()].inc_by(has_failed.into());
    }

    pub fn count_ranker_call(&self, cohort: Cohort, took: Duration) {
        let call = if cohort == Cohort::Shadow { RankerCall::Shadow } else { RankerCall::Ranked };
        self.ranker[call].observe(took.as_secs_f64());
    }
}
