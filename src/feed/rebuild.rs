//! Builds missing timelines in the background.

use std::error::Error;
use std::sync::Arc;

use foldhash::HashSet;
use tokio::sync::{Mutex, mpsc};

use super::merge::Newest;
use crate::clock::Clock;
use crate::log_limiter::LogLimiter;
use crate::metrics::{Metrics, Rebuild};
use crate::model::{Span, UserKey};
use crate::overload::{Context, GuardedStore, Ladder, Step};
use crate::timelines::{self, Timelines};
use crate::view::{Source, View};

/// A request that finds the queue full is dropped, and the reader's next read makes it again.
const MAX_WAITING: usize = 10_000;
/// A timeline of the full `timelines.cap` needs nearly every followee's list. If more of them than this are
/// not in memory, a read's rebuild makes a short one, for which the table of newest posts nearly suffices.
const MAX_LISTS_TO_LOAD: usize = 16;
/// The ids of a short timeline: six pages, or a window of a ranked feed. Deliveries then fill it to the cap.
const SHORT_TIMELINE: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    Full,
    ShortIfCold,
}

pub struct Rebuilder {
    view: Arc<View>,
    store: GuardedStore,
    timelines: Arc<dyn Timelines>,
    clock: Clock,
    metrics: Arc<Metrics>,
    cap: usize,
    /// Readers who are in the queue or being rebuilt.
    pending: parking_lot::Mutex<HashSet<UserKey>>,
    requests: mpsc::Sender<UserKey>,
    queue: Mutex<mpsc::Receiver<UserKey>>,
    warnings: LogLimiter,
}

/// Requests a rebuild when it is dropped, if one is needed. That happens after the page is built, so
/// the rebuild finds the caches filled and does not compete with the read. It also happens when the
/// read fails or its client leaves.
pub struct PendingRebuild<'a> {
    rebuilder: &'a Rebuilder,
    reader: UserKey,
    pub is_needed: bool,
}

impl Drop for PendingRebuild<'_> {
    fn drop(&mut self) {
        if self.is_needed {
            self.rebuilder.request(self.reader);
        }
    }
}

impl Rebuilder {
    pub fn new(
        view: Arc<View>,
        store: GuardedStore,
        timelines: Arc<dyn Timelines>,
        clock: Clock,
        metrics: Arc<Metrics>,
        cap: usize,
    ) -> Self {
        let (requests, queue) = mpsc::channel(MAX_WAITING);

        Self {
            view,
            store,
            timelines,
            clock,
            metrics,
            cap,
            pending: parking_lot::Mutex::default(),
            requests,
            queue: Mutex::new(queue),
            warnings: LogLimiter::default(),
        }
    }

    pub fn after_this_read(&self, reader: UserKey) -> PendingRebuild<'_> {
        PendingRebuild { rebuilder: self, reader, is_needed: false }
    }

    pub fn request(&self, reader: UserKey) {
        let mut pending = self.pending.lock();
        if pending.contains(&reader) {
            return;
        }
        match self.requests.try_send(reader) {
            Ok(()) => _ = pending.insert(reader),
            Err(_) => self.metrics.count_rebuild(Rebuild::Dropped),
        }
    }

    pub fn waiting(&self) -> usize {
        self.pending.lock().len()
    }

    /// Rebuilds one timeline at a time, forever. Spawn it once for each rebuild that may run
    /// concurrently.
    pub async fn run(self: Arc<Self>, ladder: Arc<Ladder>) {
        loop {
            let Some(reader) = self.queue.lock().await.recv().await else { return };
            ladder.until_below(Step::LessWork).await;
            if let Err(error) = self.rebuild(reader, Depth::ShortIfCold).await
                && self.warnings.is_due()
            {
                tracing::warn!(%error, "could not rebuild a timeline");
            }
            self.pending.lock().remove(&reader);
            // A rebuild from warm caches never waits, so a long queue would keep reads off this thread.
            tokio::task::yield_now().await;
        }
    }

    /// Returns whether it was this call that made the timeline.
    pub(super) async fn rebuild(
        &self,
        key: UserKey,
        depth: Depth,
    ) -> Result<bool, Box<dyn Error + Send + Sync>> {
        let built = self.build(key, depth).await;
        self.metrics.count_rebuild(match built {
            Ok(true) => Rebuild::Built,
            Ok(false) => Rebuild::Skipped,
            Err(_) => Rebuild::Failed,
        });
        built
    }

    async fn build(
        &self,
        key: UserKey,
        depth: Depth,
    ) -> Result<bool, Box<dyn Error + Send + Sync>> {
        let Some(token) = self.timelines.begin_rebuild(key, self.clock.now_ms()).await? else {
            return Ok(false);
        };
        // Deliveries land in the timeline from here on, and the barrier covers all earlier ones.
        let now = self.view.local_head().await?;
        let (view, context) = (&*self.view, Context::background());
        let reader = view.reader(context, key).await?;
        let followees: Vec<_> = reader.followees.iter().copied().map(Source::any_post_of).collect();
        let mut missing = followees.iter().filter(|source| !view.has_recent(source.list));
        let is_short = depth == Depth::ShortIfCold && missing.nth(MAX_LISTS_TO_LOAD).is_some();
        let length = if is_short { SHORT_TIMELINE.min(self.cap) } else { self.cap };

        let mut newest = Newest::new(Span::ALL.through(now), length + 1);
        let sources = match is_short {
            true => newest.merge_newest_posts(followees, context, view).await?,
            false => followees,
        };
        newest.merge(sources, context, view, &self.store).await?;
        let (ids, floor) = timelines::fit(newest.ids(), length);
        Ok(self.timelines.finish_rebuild(key, token, ids, floor).await?)
    }
}
