//! Fan-out: deciding who is pushed, and delivering their posts to timelines.

mod budget;
mod lease;
mod policy;
mod round;
mod status;
mod worker;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;

use self::budget::Budget;
pub use self::lease::{Duty, JoinError, Lease};
use self::policy::Survey;
use self::round::Sizes;
pub use self::status::{AuthorReport, LaneStatus, Status};
use crate::clock::Clock;
use crate::metrics::Metrics;
use crate::model::{PerLane, Policy, Position};
use crate::settings::Settings;
use crate::store::Store;
use crate::timelines::Timelines;
use crate::view::View;

pub struct Fanout {
    store: Arc<dyn Store>,
    timelines: Arc<dyn Timelines>,
    view: Arc<View>,
    clock: Clock,
    metrics: Arc<Metrics>,
    /// The policy from the settings, without an admin's tuning. [`Self::policy`] applies that.
    policy: Policy,
    budget: Budget,
    sizes: Sizes,
    /// How long a worker sleeps once it has delivered everything.
    idle_delay: Duration,
    counters: PerLane<Counters>,
    survey: Mutex<Survey>,
    duty: Mutex<Duty>,
    /// Each bucket's marks, as this node last saw them.
    last_marks: Mutex<Vec<PerLane<Position>>>,
}

#[derive(Default)]
struct Counters {
    inserts: AtomicU64,
    retries: AtomicU64,
}

impl Fanout {
    pub fn new(
        store: Arc<dyn Store>,
        timelines: Arc<dyn Timelines>,
        view: Arc<View>,
        clock: Clock,
        metrics: Arc<Metrics>,
        duty: Duty,
        settings: &Settings,
    ) -> Self {
        let sizes = Sizes {
            cap: settings.timelines.cap,
            call_readers: settings.fanout.call_entries,
            call_entries: settings.fanout.call_entries * timelines.entries_per_reader(),
        };
        let start = PerLane::both(view.progress().position);
        let last_marks = Mutex::new(timelines.buckets().all().map(|_| start).collect());

        Self {
            store,
            timelines,
            view,
            clock,
            metrics,
            policy: settings.fanout.policy(),
            budget: Budget::default(),
            sizes,
            idle_delay: settings.fanout.rest,
            counters: PerLane::default(),
            survey: Mutex::default(),
            duty: duty.into(),
            last_marks,
        }
    }

    pub fn policy(&self) -> Policy {
        self.policy.tuned(self.view.progress().tuning)
    }
}
