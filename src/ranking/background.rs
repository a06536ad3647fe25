//! Ranks windows that no reader waits for: those of the shadow cohort, and the breaker's probes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{Failure, Ranking, Window, shadow_log};
use crate::feed::{Requester, Viewer, Walk};
use crate::model::{Cohort, UserId};
use crate::store::Result;

const SECOND: Duration = Duration::from_secs(1);
const AT_ONCE: usize = 16;

pub struct Job {
    reader: UserId,
    walk: Walk,
    cohort: Cohort,
}

impl Job {
    /// Makes a job for the window that the viewer would get now.
    pub fn of(viewer: &Viewer<'_>, walk: Walk, cohort: Cohort) -> Self {
        let walk = Walk { span: walk.span.through(viewer.now), ..walk };
        Self { reader: viewer.id.clone(), walk, cohort }
    }
}

/// A queue that accepts a limited number of jobs each second, and holds no more than that number.
pub struct Queue {
    jobs: mpsc::Sender<Job>,
    /// The jobs that were offered in the current second.
    second: Mutex<Second>,
}

struct Second {
    began: Instant,
    offered: usize,
}

impl Second {
    fn starting_now() -> Self {
        Self { began: Instant::now(), offered: 0 }
    }
}

impl Queue {
    pub fn new(per_second: usize) -> (Self, mpsc::Receiver<Job>) {
        let (jobs, receiver) = mpsc::channel(per_second);
        (Self { jobs, second: Mutex::new(Second::starting_now()) }, receiver)
    }

    fn try_push(&self, job: Job) -> bool {
        let mut second = self.second.lock();
        if second.began.elapsed() >= SECOND {
            *second = Second::starting_now();
        }
        second.offered += 1;
        second.offered <= self.jobs.max_capacity() && self.jobs.try_send(job).is_ok()
    }
}

impl Ranking {
    pub(super) fn in_background(&self, job: Job) {
        let cohort = job.cohort;
        if self.is_shed() || !self.queue.try_push(job) {
            self.count_lost(cohort);
        }
    }

    pub(super) async fn run_jobs(self: Arc<Self>, mut jobs: mpsc::Receiver<Job>) {
        let work = async |job: Job| {
            if self.run_job(&job).await.is_err() {
                self.count_lost(job.cohort);
            }
        };
        stream::poll_fn(|context| jobs.poll_recv(context)).for_each_concurrent(AT_ONCE, work).await;
    }

    fn count_lost(&self, cohort: Cohort) {
        self.figures.of(cohort).unlogged += u64::from(cohort == Cohort::Shadow);
    }

    async fn run_job(&self, &Job { ref reader, walk, cohort }: &Job) -> Result<()> {
        let (found, affinities) =
            self.gather(&self.feed.viewer(Requester::in_background(reader)).await?, walk).await?;
        if found.items.is_empty() {
            return Ok(());
        }
        let (window, began) =
            (Window { reader, items: &found.items, affinities, trace: None }, Instant::now());
        let outcome = match self.breaker.admits_in_background(reader) {
            true => self.call_ranker(&window, cohort, self.settings.budget).await,
            false => Err(Failure::BreakerOpen),
        };
        if cohort == Cohort::Shadow {
            self.figures.of(cohort).fallbacks += u64::from(outcome.is_err());
            let now_ms = self.feed.clock.now_ms();
            self.log.write(shadow_log::line(&window, &outcome, began.elapsed(), now_ms));
        }
        Ok(())
    }
}
