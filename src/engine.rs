//! Puts the parts together on a store and timelines, and runs their background work.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use crate::clock::Clock;
use crate::fanout::{Duty, Fanout, Lease};
use crate::feed::{Feed, Rebuilder};
use crate::live::Hub;
use crate::metrics::Metrics;
use crate::model::{Lane, RepostWindow};
use crate::overload::{GuardedStore, Ladder};
use crate::ranking::{Ranker, Ranking};
use crate::region::{self, WritingRegion};
use crate::settings::{DAY, Erasure, Settings};
use crate::store::{self, Applied, IDEMPOTENCY_WINDOW, Rules, Store, StoreError, Write};
use crate::timelines::{self, Timelines};
use crate::view::{Peers, Render, View};
use crate::webhooks::{Endpoint, Webhooks};
use crate::write::Writer;

const UPKEEP_EVERY: Duration = Duration::from_secs(60);
/// A trim deletes this many rows at a time, so that a write never waits long behind it.
const ROWS_PER_TRIM: usize = 2_000;
const SWEEP_RETRY_AFTER: Duration = Duration::from_secs(1);
const LOSS_CHECK_EVERY: Duration = Duration::from_millis(100);

/// What an engine runs on.
pub struct Backends {
    pub store: Arc<dyn Store>,
    pub timelines: Arc<dyn Timelines>,
    pub ranker: Arc<dyn Ranker>,
    pub clock: Clock,
    /// `None` if the node shares its work with no other, and so does all of it.
    pub lease: Option<Lease>,
    /// `None` if no other node can run on the store.
    pub peers: Option<Peers>,
    /// `None` unless the node is in a reading region. Its store is then a replica, which takes no writes.
    pub writing_region: Option<Arc<dyn WritingRegion>>,
}

pub struct Engine {
    pub feed: Feed,
    pub ranking: Arc<Ranking>,
    pub hub: Arc<Hub>,
    pub writer: Writer,
    pub fanout: Arc<Fanout>,
    /// `None` without `webhooks.url`, and in a reading region.
    pub webhooks: Option<Arc<Webhooks>>,
}

/// The engine's background tasks. None ends by itself, and dropping the set stops them. They may
/// stop at any moment, since nothing that was acknowledged depends on them.
pub type Tasks = JoinSet<()>;

impl Engine {
    pub async fn start(
        Backends { store, timelines, ranker, clock, lease, peers, writing_region }: Backends,
        render: Render,
        settings: &Settings,
    ) -> store::Result<(Self, Tasks)> {
        let mut tasks = Tasks::new();
        let metrics = Arc::new(Metrics::new().map_err(StoreError::new)?);
        let view = Arc::new(View::open(store.clone(), peers, settings, render).await?);
        tasks.spawn(view.clone().keep_scanning());
        if store.is_shared() {
            tasks.spawn(view.clone().follow());
            tasks.spawn(view.clone().keep_publishing());
        }
        if let Some(writing_region) = writing_region {
            tasks.spawn(region::keep_asking(view.clone(), writing_region));
        }

        let (writer, committing) = Writer::new(
            store.clone(),
            view.clone(),
            Rules::of(settings),
            clock.clone(),
            metrics.clone(),
        );
        tasks.spawn(committing);

        let duty = lease.as_ref().map_or(Duty::ALONE, |lease| lease.first_duty);
        let fanout = Fanout::new(
            store.clone(),
            timelines.clone(),
            view.clone(),
            clock.clone(),
            metrics.clone(),
            duty,
            settings,
        );
        let fanout = Arc::new(fanout);
        if let Some(lease) = lease {
            tasks.spawn(fanout.clone().keep_renewing(lease));
        }
        for lane in Lane::BOTH {
            tasks.spawn(fanout.clone().run_lane(lane));
        }

        let cap = settings.timelines.cap;
        let ladder = Ladder::new(settings);
        let store = GuardedStore::new(store);
        let rebuilder = Rebuilder::new(
            view.clone(),
            store.clone(),
            timelines.clone(),
            clock.clone(),
            metrics.clone(),
            cap,
        );
        let rebuilder = Arc::new(rebuilder);
        for _ in 0..settings.timelines.rebuilds {
            tasks.spawn(rebuilder.clone().run(ladder.clone()));
        }

        let sampler = Arc::default();
        let (mode, repost_window) =
            (settings.fanout.mode, RepostWindow(settings.feed.repost_window));
        let feed = Feed {
            view,
            store,
            timelines,
            rebuilder,
            sampler,
            ladder,
            metrics,
            clock,
            mode,
            cap,
            repost_window,
            notification_retention: settings.notifications.retention,
        };
        let (ranking, in_background) = Ranking::new(feed.clone(), ranker, &settings.ranking);
        tasks.spawn(in_background);
        let hub = Arc::new(Hub::new(feed.view.clone(), feed.store.clone(), settings));
        tasks.spawn(hub.clone().run());
        let webhooks = start_webhooks(&feed, &writer, &mut tasks, settings).await?;
        let engine = Self { feed, ranking, hub, writer, fanout, webhooks };
        engine.schedule(&mut tasks, settings);
        if !settings.region.is_reading() {
            engine.schedule_writes(&mut tasks, settings);
        }
        Ok((engine, tasks))
    }

    fn schedule(&self, tasks: &mut Tasks, settings: &Settings) {
        let (Feed { timelines, clock, .. }, idle) = (&self.feed, settings.timelines.idle);
        let writer = Some(self.writer.clone()).filter(|_| !settings.region.is_reading());
        tasks.spawn(
            self.fanout.clone().keep_applying_thresholds(writer, settings.fanout.policy_interval),
        );
        if !settings.feed.check_every.is_zero() {
            tasks.spawn(self.feed.clone().keep_checking(settings.feed.check_every));
        }
        tasks.spawn(repeat(
            "dropping idle timelines",
            UPKEEP_EVERY.min(idle),
            (timelines.clone(), clock.clone()),
            move |(timelines, clock)| drop_idle(timelines, clock.ago_ms(idle)),
        ));
    }

    /// The background work that changes the store.
    fn schedule_writes(&self, tasks: &mut Tasks, settings: &Settings) {
        let (Feed { view, store, .. }, retention) = (&self.feed, settings.log.retention);
        tasks.spawn(keep_sweeping(self.writer.clone(), view.clone(), settings.erasure.clone()));
        if store.unguarded().is_shared() {
            tasks.spawn(repeat("a reset", LOSS_CHECK_EVERY, self.feed.clone(), reset_after_loss));
        }
        tasks.spawn(repeat(
            "trimming the log",
            UPKEEP_EVERY.min(retention),
            (self.fanout.clone(), self.feed.clone()),
            move |(fanout, feed)| async move {
                if fanout.duty().leads { trim_log(&feed, retention).await } else { Ok(()) }
            },
        ));
        tasks.spawn(repeat(
            "trimming notifications",
            UPKEEP_EVERY,
            (self.fanout.clone(), self.feed.clone()),
            |(fanout, feed)| async move {
                if fanout.duty().leads { trim_notifications(&feed).await } else { Ok(()) }
            },
        ));
    }
}

async fn start_webhooks(
    feed: &Feed,
    writer: &Writer,
    tasks: &mut Tasks,
    Settings { webhooks, region, .. }: &Settings,
) -> store::Result<Option<Arc<Webhooks>>> {
    let Some(url) = webhooks.url.as_ref().filter(|_| !region.is_reading()) else { return Ok(None) };
    let endpoint = Endpoint::new(url, webhooks)
        .map_err(|error| StoreError::new(format!("webhooks.url: {error:#}")))?;
    let webhooks =
        Arc::new(Webhooks::open(feed.clone(), writer.clone(), endpoint, webhooks).await?);
    tasks.spawn(webhooks.clone().run());
    Ok(Some(webhooks))
}

/// Runs a job at once, and then again `interval` after each run has ended.
async fn repeat<T: Clone, E: Display, Job: Future<Output = Result<(), E>>>(
    name: &'static str,
    interval: Duration,
    parts: T,
    job: impl Fn(T) -> Job,
) {
    loop {
        if let Err(error) = job(parts.clone()).await {
            tracing::warn!(%error, "{name} failed and will be tried again");
        }
        tokio::time::sleep(interval).await;
    }
}

async fn reset_after_loss(Feed { view, clock, .. }: Feed) -> store::Result<()> {
    let Some(lost) = view.lost_through() else { return Ok(()) };
    view.reset_above(lost, clock.now_ms()).await
}

/// Finishes erasures and goes through the reposts of deleted posts, beginning with the work that a crash
/// interrupted. Each sweep queues behind the writes that wait, so a large account delays none of them for long.
async fn keep_sweeping(writer: Writer, view: Arc<View>, Erasure { rows, rest: delay }: Erasure) {
    loop {
        match writer.write(Write::Sweep { rows }).await {
            Ok(Applied::Swept(_)) => {}
            Ok(_) => view.sweep_due().await,
            Err(error) => {
                tracing::warn!(%error, "a sweep of an erased account or of reposts failed and will be tried again");
                tokio::time::sleep(SWEEP_RETRY_AFTER).await;
            }
        }
        tokio::time::sleep(delay).await;
    }
}

async fn trim_log(Feed { store, clock, .. }: &Feed, retention: Duration) -> store::Result<()> {
    let store = store.unguarded();
    let start_of = |period| store.period_start(clock.ago_ms(period), clock.now_ms());
    let events_below = start_of(retention).await?.event;
    let keys_below = start_of(IDEMPOTENCY_WINDOW).await?.post;
    while store.trim(events_below, keys_below, ROWS_PER_TRIM).await? {}
    Ok(())
}

async fn trim_notifications(feed: &Feed) -> store::Result<()> {
    let (store, clock) = (feed.store.unguarded(), &feed.clock);
    let start_of = |period| store.period_start(clock.ago_ms(period), clock.now_ms());
    // A group gains actions for up to a day after it began.
    let begun_below = start_of(feed.notification_retention + DAY).await?.post;
    let undone_below = start_of(DAY).await?.post;
    while store.trim_notifications(begun_below, undone_below, ROWS_PER_TRIM).await? {}
    Ok(())
}

async fn drop_idle(timelines: Arc<dyn Timelines>, since_ms: u64) -> timelines::Result<()> {
    for bucket in timelines.buckets().all() {
        timelines.remove_idle(bucket, since_ms).await?;
    }
    Ok(())
}
