//! One seeded history. Every task stops at every pause point, and the seed picks who goes on.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::check::{Page, Shown};
use super::imports::import_one_of_each;
use fanline::engine::Engine;
use fanline::feed::Path;
use fanline::model::{Access, Event, FanoutMode, Lane, Position, Span, TuningEdit};
use fanline::store::Write;
use fastrand::Rng;

use super::clients::{Answer, Request, affinity_check, check_channels, check_reactors, check_user};
use super::history::History;
use super::inboxes;
use super::naive::{CHANNELS, EVERYTHING, Filter, HOME, List, USERS, User};
use super::notified::TYPES;
use super::plan::{self, Action, pick};
use super::ranked::{self, Reach};
use crate::support::gate::{Call, Hold, Parked};
use crate::support::gated::Entry;
use crate::support::ground::{Kind, Snapshot};
use crate::support::region::ReadingRegion;
use crate::support::rig::Rig;
use crate::support::{self, rest, user};

const ACTIONS: usize = 400;
/// On average, the replica catches up after so many actions.
const REPLICATES_EVERY: u8 = 6;
/// In virtual time.
const LONGEST_HISTORY: Duration = Duration::from_hours(1);
const STEP_MS: u64 = 10;
/// How long a read waits for the replica.
const PATIENCE: Duration = Duration::from_secs(6);

enum Report {
    Acknowledged,
    /// With the world that was acknowledged when the read began.
    Page(usize, Box<Answer>),
    /// A page of the reading region. It must reflect the world `began` even if it is marked stale.
    FarPage {
        began: usize,
        lags: bool,
        answer: Box<Answer>,
    },
    RankedPage(usize, Result<Box<ranked::Answer>, Box<ranked::Walk>>),
    Notifications(usize, Box<inboxes::Answer>),
}

#[derive(Default)]
pub struct Record {
    pub trace: Vec<String>,
    pub precomputed_pages: usize,
    pub merged_pages: usize,
    pub stale_pages: usize,
    /// Pages of a reading region that were begun while its replica lacked writes.
    pub lagging_pages: usize,
    pub ranked: Reach,
    /// How often pages met each case of reposts, channels and notifications.
    pub cases: BTreeMap<&'static str, usize>,
}

pub struct Simulation {
    seed: u64,
    rng: Rng,
    rig: Rig,
    actions: Vec<Action>,
    history: History,
    /// The world that this node's last commit made.
    committed_here: usize,
    /// The world that the reading region's replica has.
    replicated: usize,
    /// Each with the step before which it does not go on.
    waiting: Vec<(usize, Parked)>,
    step: usize,
    failure_rate: f32,
    ranker_failure_rate: f32,
    reports: (mpsc::Sender<Report>, mpsc::Receiver<Report>),
    open_walks: Vec<Request>,
    ranked_walks: Vec<ranked::Walk>,
    newest_ids: BTreeMap<User, u64>,
    notification_walks: Vec<inboxes::Walk>,
    newest_notifications: BTreeMap<User, u64>,
    snapshot: Option<Snapshot>,
    record: Record,
}

impl Simulation {
    pub async fn run(seed: u64, kind: &Kind) -> Record {
        let mut rng = Rng::with_seed(seed);
        let (actions, settings) = (plan::actions(&mut rng), plan::tiny_settings(&mut rng));
        let nodes = kind.nodes + usize::from(kind.has_reading_region);
        let releases_per_action = pick(&mut rng, &[6, 12, 24]) * nodes;
        let mut simulation = Self {
            seed,
            actions,
            history: History::new(&settings),
            rig: Rig::start(settings, kind).await,
            committed_here: 0,
            replicated: 0,
            waiting: Vec::new(),
            step: 0,
            failure_rate: pick(&mut rng, &[0.0, 0.0, 0.01]),
            reports: mpsc::channel(),
            open_walks: Vec::new(),
            ranked_walks: Vec::new(),
            ranker_failure_rate: pick(&mut rng, &[0.0, 0.15, 0.3]),
            newest_ids: BTreeMap::new(),
            notification_walks: Vec::new(),
            newest_notifications: BTreeMap::new(),
            snapshot: None,
            record: Record::default(),
            rng,
        };
        *simulation.rig.around.gate.hold.lock() = Hold::Everything;
        simulation.write(support::set_access("club", Access::Private));
        let history = async {
            for _ in 0..ACTIONS {
                let action = pick(&mut simulation.rng, &simulation.actions);
                simulation.act(action).await;
                simulation.settle().await;
                if kind.has_reading_region && simulation.rng.u8(..REPLICATES_EVERY) == 0 {
                    simulation.replicate();
                }
                for _ in 0..simulation.rng.usize(..releases_per_action * 2) {
                    simulation.release_one();
                    simulation.settle().await;
                }
            }
            simulation.converge().await;
        };
        let has_ended = tokio::time::timeout(LONGEST_HISTORY, history).await.is_ok();
        assert!(has_ended, "the history waits for something that never happens");
        std::mem::take(&mut simulation.record)
    }

    fn some_write(&mut self, change: plan::Change) -> Write {
        plan::write(
            &mut self.rng,
            &self.history,
            change,
            &format!("p{}", self.step),
            self.rig.around.clock().now_ms(),
        )
    }

    async fn act(&mut self, action: Action) {
        use Action::*;
        self.record.trace.push(format!("{action:?}"));
        let limit = pick(&mut self.rng, &[1, 2, 3, 5, 20]);
        let (reader, other) = (plan::reader(&mut self.rng), plan::someone(&mut self.rng));
        let (_, post, _) = plan::some_post(&mut self.rng, &self.history);
        let filter = plan::filter(&mut self.rng);
        let whole = |list| Request::new(reader, list, 0, limit);
        match action {
            Write(change) => {
                let write = self.some_write(change);
                self.write(write);
            }
            Read => self.read(whole(HOME)),
            ReadFiltered => self.read(whole(List::Home(filter))),
            ReadProfile => self.read(whole(List::Profile(other, filter))),
            ReadChannel => {
                let list = List::Channel(
                    pick(&mut self.rng, &CHANNELS),
                    pick(&mut self.rng, &[filter, EVERYTHING]),
                );
                let since = pick(&mut self.rng, &[0, 0, post]);
                self.read(Request::new(reader, list, since, limit));
            }
            ReadReplies => {
                let parents = self.history.world().posts.values().filter_map(|post| post.reply_to);
                let parent = self.rng.choice(parents.collect::<Vec<_>>());
                let list = pick(&mut self.rng, &[List::Replies, List::Thread]);
                self.read(whole(list(parent.map_or(post, |(id, _)| id))));
            }
            // Sometimes for the id that the next post is likely to get.
            ReadPost if self.rng.u8(..3) == 0 => {
                self.read(whole(List::One(self.history.largest_id() + 1)))
            }
            ReadPost => self.read(whole(List::One(post))),
            ReadUser => {
                check_user(&self.rig.engine, self.history.world(), reader, other, limit).await;
                check_channels(&self.rig.engine, self.history.world(), reader, limit).await;
            }
            ReadNotifications => {
                let types =
                    pick(&mut self.rng, &[&TYPES[..], &TYPES, &TYPES, &TYPES[..1], &TYPES[2..5]]);
                let newest =
                    self.newest_notifications.get(reader).filter(|_| self.rng.u8(..4) == 0);
                self.read_notifications(inboxes::Walk::new(
                    reader,
                    types,
                    newest.copied().unwrap_or(0),
                    limit,
                ));
            }
            ReadNotificationsOn if self.notification_walks.is_empty() => {}
            ReadNotificationsOn => {
                let index = self.rng.usize(..self.notification_walks.len());
                let walk = self.notification_walks.swap_remove(index);
                self.read_notifications(walk);
            }
            Poll => {
                let since = self.newest_ids.get(reader).copied().unwrap_or(0);
                self.read(Request::new(reader, HOME, since, limit));
            }
            ReadOn if self.open_walks.is_empty() => {}
            ReadOn => {
                let walk = self.open_walks.swap_remove(self.rng.usize(..self.open_walks.len()));
                self.read(walk);
            }
            ReadRanked => {
                let limit = pick(&mut self.rng, &[1, 1, limit]);
                let filter = pick(&mut self.rng, &[filter, EVERYTHING, EVERYTHING, EVERYTHING]);
                self.read_ranked(ranked::Walk::new(reader, filter, limit));
            }
            ReadRankedOn if self.ranked_walks.is_empty() => {}
            ReadRankedOn => {
                let mut walk =
                    self.ranked_walks.swap_remove(self.rng.usize(..self.ranked_walks.len()));
                walk.limit = pick(&mut self.rng, &[1, 2, limit]);
                self.read_ranked(walk);
            }
            HideRanked => {
                let due = self.ranked_walks.iter().filter_map(ranked::Walk::next_due);
                if let Some((reader, post)) = self.rng.choice(due.collect::<Vec<_>>()) {
                    let write = plan::hide(&mut self.rng, &self.history, reader, post);
                    self.write(write);
                }
            }
            CheckAffinities => {
                let memory = self.rig.around.settings.ranking.affinity_limits();
                let check = affinity_check(&self.rig.engine, reader, memory).await;
                self.rig.tasks.spawn(async { check.into_iter().for_each(|check| check()) });
            }
            StepClock => {
                let step =
                    pick(&mut self.rng, &[-5_000, 1, 1, 2_500, 2_500, 5_000, 2 * 86_400_000]);
                self.rig.around.step_clock(step);
            }
            Evict => {
                if let Some(key) = self.rig.store().user_key(&user(reader)).await.unwrap() {
                    self.rig.around.timelines.remove(key).await.unwrap();
                }
            }
            LoseTimelines => self.rig.around.lose_timelines(),
            SnapshotOrRollBack => match self.snapshot.take() {
                Some(snapshot) => self.rig.around.restore(snapshot),
                None => self.snapshot = Some(self.rig.around.snapshot()),
            },
            TrimLog => self.rig.trim_whole_log().await,
            Restart => {
                if self.rng.bool() {
                    self.rig.around.lose_timelines();
                }
                self.rig.around.settings.fanout.mode = plan::fanout_mode(&mut self.rng);
                self.rig.restart().await;
                self.ranked_walks.iter_mut().for_each(|walk| walk.is_from_before_a_restart = true);
                self.waiting.retain(|(_, parked)| parked.is_alive());
                self.history.acknowledged = self.history.latest();
            }
            Import => {
                let text = format!("i{}", self.step);
                import_one_of_each(
                    &self.rig,
                    &mut self.history,
                    &mut self.rng,
                    [reader, other],
                    text,
                )
                .await;
            }
            WriteElsewhere => {
                if let Write(change) = pick(&mut self.rng, &self.actions) {
                    let write = self.some_write(change);
                    drop(self.rig.write_elsewhere(write).await);
                    self.read_journal().await;
                }
            }
            RebuildElsewhere => self.rig.rebuild_elsewhere(reader).await,
            AddWorker => self.rig.add_worker(pick(&mut self.rng, &Lane::BOTH)),
        }
    }

    fn spawn(&mut self, client: impl Future<Output = Option<Report>> + Send + 'static) {
        let reports = self.reports.0.clone();
        self.rig.tasks.spawn(async move {
            if let Some(report) = client.await {
                reports.send(report).unwrap();
            }
        });
    }

    fn some_node(&mut self) -> Arc<Engine> {
        let other = self.rig.other.as_ref().filter(|_| self.rng.bool());
        other.map_or(&self.rig.engine, |(engine, _)| engine).clone()
    }

    fn write(&mut self, write: Write) {
        let writer = self.some_node().writer.clone();
        self.spawn(async move { writer.write(write).await.ok().map(|_| Report::Acknowledged) });
    }

    /// On a shared store a read must reflect whatever was committed, by whichever node.
    fn oldest_allowed(&self) -> usize {
        if self.rig.other.is_some() { self.history.latest() } else { self.history.acknowledged }
    }

    fn replicate(&mut self) {
        self.rig.reading_region.as_ref().unwrap().catch_up(&self.rig.around);
        self.replicated = self.history.latest();
    }

    /// The reading region's node, for half of the reads.
    fn far_node(&mut self) -> Option<Arc<Engine>> {
        let region = self.rig.reading_region.as_ref().filter(|_| self.rng.bool());
        region.map(|it| it.engine.clone())
    }

    /// Waits as a read does whose `Fanline-After` is the log's head. The result is `None` if that fails.
    fn after_head(&self, engine: Arc<Engine>) -> impl Future<Output = Option<()>> + use<> {
        let head = self.rig.reading_region.as_ref().map(|_| {
            let store = self.rig.around.ground.store.open();
            support::ground::in_real_time(store.log(Span::ALL, 0)).unwrap().log.head
        });
        async move { engine.feed.view.wait_for_replica(head.unwrap_or_default(), PATIENCE).await.ok() }
    }

    fn read_ranked(&mut self, walk: ranked::Walk) {
        let (engine, began) =
            (self.far_node().unwrap_or_else(|| self.some_node()), self.oldest_allowed());
        let replicated = self.after_head(engine.clone());
        self.spawn(async move {
            if replicated.await.is_none() {
                return Some(Report::RankedPage(began, Err(walk.into())));
            }
            Some(Report::RankedPage(began, walk.send(engine).await.map(Box::new)))
        });
    }

    fn read_notifications(&mut self, walk: inboxes::Walk) {
        let (engine, began) =
            (self.far_node().unwrap_or_else(|| self.some_node()), self.oldest_allowed());
        let replicated = self.after_head(engine.clone());
        self.spawn(async move {
            replicated.await?;
            Some(Report::Notifications(began, walk.send(engine).await?.into()))
        });
    }

    fn read(&mut self, request: Request) {
        let Some(engine) = self.far_node() else {
            let (engine, began) = (self.some_node(), self.oldest_allowed());
            return self.spawn(async move {
                Some(Report::Page(began, request.send(engine).await?.into()))
            });
        };
        // A cursor always carries a position.
        let has_position = !request.is_first_page() || self.rng.u8(..3) == 0;
        let replicated = has_position.then(|| self.after_head(engine.clone()));
        let began = if has_position { self.history.latest() } else { self.replicated };
        let lags = self.replicated < self.history.latest();
        self.spawn(async move {
            if let Some(replicated) = replicated {
                replicated.await?;
            }
            Some(Report::FarPage { began, lags, answer: request.send(engine).await?.into() })
        });
    }

    fn release_one(&mut self) {
        let ready = (0..self.waiting.len()).filter(|&index| self.waiting[index].0 <= self.step);
        let Some(index) = self.rng.choice(ready.collect::<Vec<_>>()) else { return };
        let (_, parked) = self.waiting.remove(index);
        let is_to_ranker = parked.point.1 == Call::Rank;
        let fails = self.rng.f32()
            < if is_to_ranker { self.ranker_failure_rate } else { self.failure_rate };
        self.record.trace.push(format!(
            "  {:?}{}",
            parked.point,
            if fails { " fails" } else { "" }
        ));
        if fails { parked.fail() } else { parked.release() }
    }

    /// Lets every task run to its next pause point, then judges what has been answered.
    async fn settle(&mut self) {
        rest(STEP_MS).await;
        self.step += 1;
        self.rig.reap();
        let mut arrived = std::mem::take(&mut *self.rig.around.gate.parked.lock());
        arrived.sort_by_key(|parked| parked.task);
        for parked in arrived {
            // A few stall for long enough that whole writes, deliveries and rebuilds overtake them.
            let stall = if self.rng.u8(..25) == 0 { self.rng.usize(..200) } else { 0 };
            self.waiting.push((self.step + stall, parked));
        }
        if self.read_journal().await {
            self.committed_here = self.history.latest();
        }
        while let Ok(report) = self.reports.1.try_recv() {
            self.judge(report);
        }
    }

    async fn read_journal(&mut self) -> bool {
        let journal = std::mem::take(&mut *self.rig.around.journal.lock());
        let subjects = journal.writes.iter().flat_map(|it| &it.events).map(Event::subjects);
        let mut keys = subjects.flat_map(|it| [it.user, it.target, it.channel]).flatten();
        if keys.any(|key| !self.history.keys.contains_key(&key)) {
            for name in USERS {
                let key = self.rig.store().user_key(&user(name)).await.unwrap();
                self.history.keys.extend(key.map(|key| (key, name)));
            }
            for name in CHANNELS {
                let (key, _) =
                    self.rig.store().channel(&support::channel(name), None).await.unwrap();
                self.history.keys.extend(key.map(|key| (key, name)));
            }
        }
        for Entry { write, outcome, events } in &journal.writes {
            self.record.trace.push(format!("  committed {write:?}"));
            self.history.commit(write, outcome, events);
        }
        !journal.writes.is_empty()
    }

    fn count_cases(&mut self, page: &Page) {
        let world = self.history.world();
        let is_left_out = |&id: &u64| matches!(page.list, List::Home(filter) if world.is_repeat(page.viewer, filter, id));
        let repeats = ("feeds with repeats left out", world.posts.keys().any(is_left_out));
        for (case, is_met) in page.posts.iter().flatten().flat_map(Shown::cases).chain([repeats]) {
            *self.record.cases.entry(case).or_default() += usize::from(is_met);
        }
    }

    fn judge(&mut self, report: Report) {
        match report {
            Report::Acknowledged => self.history.acknowledged = self.committed_here,
            Report::FarPage { began, lags, mut answer } => {
                self.record.lagging_pages += usize::from(lags);
                answer.is_stale = false;
                self.judge(Report::Page(began, answer));
            }
            Report::Page(began, answer) => {
                self.record.trace.push(format!("  answered {:?} {:?}", answer.page, answer.home));
                self.record.stale_pages += usize::from(answer.is_stale);
                let began = if answer.is_stale { 0 } else { began };
                if let Err(fault) = answer.check(&self.history.worlds[began..]) {
                    panic!("this page {fault}: {:?}", answer.page);
                }
                self.count_cases(&answer.page);
                if let (Some((path, newest_id)), List::Home(Filter { kinds: [], .. })) =
                    (answer.home, answer.page.list)
                {
                    self.newest_ids.insert(answer.page.viewer, newest_id);
                    match path {
                        Path::Precomputed => self.record.precomputed_pages += 1,
                        Path::Merged => self.record.merged_pages += 1,
                    }
                }
                self.open_walks.extend(answer.next);
            }
            Report::Notifications(began, answer) => {
                self.record.trace.push(format!("  answered {answer:?}"));
                match answer.check(&self.history.worlds, if answer.is_stale { 0 } else { began }) {
                    Ok(next) => self.notification_walks.extend(next),
                    Err(fault) => panic!("this page of notifications {fault}: {answer:?}"),
                }
                self.newest_notifications.insert(answer.viewer(), answer.newest_id);
                for (case, is_met) in answer.cases() {
                    *self.record.cases.entry(case).or_default() += usize::from(is_met);
                }
            }
            Report::RankedPage(_, Err(walk)) => self.ranked_walks.push(*walk),
            Report::RankedPage(began, Ok(answer)) => {
                self.record.trace.push(format!("  answered {answer:?}"));
                let began = if answer.is_stale { 0 } else { began };
                match answer.check(&self.history.worlds, began, &mut self.record.ranked) {
                    Ok(next) => self.ranked_walks.extend(next),
                    Err(fault) => panic!("this ranked page {fault}: {answer:?}"),
                }
            }
        }
    }

    /// Without further faults, fan-out must catch up, erasures must end and every reader must get a timeline back.
    async fn converge(&mut self) {
        self.record.trace.push("Converge".into());
        (self.failure_rate, self.ranker_failure_rate) = (0.0, 0.0);
        // Both branches finish the history's own writes. One that is still under way on the other node, such as
        // a pause, could otherwise commit after the write below that is meant to undo it.
        if self.rig.reading_region.is_some() {
            self.converge_reading_region().await;
        } else {
            self.drain().await;
        }
        self.write(Write::SetPaused(false));
        self.write(Write::Tune(TuningEdit([None, None, None, Some(None)])));
        for reader in USERS {
            self.write(Write::SetSuspended { user: user(reader), suspended: false });
            self.write(support::post(reader, "last"));
        }
        self.drain().await;
        // Lets the workers' timers fire, so that they retry and notice lost buckets.
        rest(1_500).await;
        self.drain().await;
        let engine = self.rig.engine.clone();
        let lanes = self.unhindered(engine.fanout.status()).await.unwrap().lanes;
        assert_eq!((lanes.small.oldest_pending_ms, lanes.large.oldest_pending_ms), (0, 0));
        assert!(self.history.world().erasing.is_empty() && !self.history.world().has_orphans());
        while let Some(mut walk) = self.ranked_walks.pop() {
            walk.limit = 7;
            let answer = self.unhindered(walk.send(engine.clone())).await;
            let answer = answer.expect("no fault is injected").into();
            self.judge(Report::RankedPage(self.history.latest(), Ok(answer)));
            self.drain().await;
        }

        self.notification_walks
            .extend(USERS.map(|reader| inboxes::Walk::new(reader, &TYPES, 0, 0)));
        while let Some(mut walk) = self.notification_walks.pop() {
            walk.limit = 4;
            let answer = self.unhindered(walk.send(engine.clone())).await;
            self.judge(Report::Notifications(
                self.history.latest(),
                answer.expect("no fault is injected").into(),
            ));
        }

        for reader in USERS {
            self.write(support::post(reader, "very last"));
            self.drain().await;
            // An abandoned rebuild is taken over within these steps, whenever it began.
            let mut paths = Vec::new();
            for _ in 0..4 {
                self.open_walks.clear();
                paths.push(self.read_now(Request::new(reader, HOME, 0, 1)).await);
                self.drain().await;
                self.rig.around.step_clock(2_000);
            }
            let is_pulling = self.rig.around.settings.fanout.mode == FanoutMode::Pull;
            assert_eq!(paths.contains(&Some(Path::Precomputed)), !is_pulling, "{reader}");
            while let Some(walk) = self.open_walks.pop() {
                self.read_now(walk.with_limit(7)).await;
            }
            check_user(&self.rig.engine, self.history.world(), reader, reader, 2).await;
            check_channels(&self.rig.engine, self.history.world(), reader, 2).await;
            let world = self.history.world().clone();
            let liked = world.likes.iter().map(|like| like.1);
            let reposts = world.posts.keys().copied().filter(|&id| world.target(id) != id);
            for post in self.rng.choose_multiple(liked.chain(reposts), 3) {
                self.unhindered(check_reactors(&engine, &world, reader, post, 2)).await;
            }
            self.check_defined_feed(reader);
        }
        let metrics = engine.feed.metrics.registry.text().unwrap();
        assert!(metrics.contains("fanline_feed_checks_total{result=\"different\"} 0\n"));
    }

    /// Once its replica has caught up, its pages are the latest and are not stale. It is then stopped.
    async fn converge_reading_region(&mut self) {
        // Erasures go on for a while, and then the node must ask for the head again.
        loop {
            self.replicate();
            for _ in 0..100 {
                self.drain().await;
            }
            if self.replicated == self.history.latest() {
                break;
            }
        }
        let ReadingRegion { engine, mut tasks, .. } = self.rig.reading_region.take().unwrap();
        for reader in USERS {
            let answer =
                self.unhindered(Request::new(reader, HOME, 0, 20).send(engine.clone())).await;
            let answer = answer.expect("no fault is injected");
            assert!(!answer.is_stale, "the lag is {:?}", engine.feed.view.lag());
            self.judge(Report::Page(self.history.latest(), answer.into()));
        }
        tasks.shutdown().await;
        self.rig.around.gate.parked.lock().retain(Parked::is_alive);
    }

    /// What `fanline verify` goes by.
    fn check_defined_feed(&self, reader: User) {
        let (store, world) = (self.rig.around.ground.store.open(), self.history.world());
        let window = self.rig.around.settings.feed.repost_window;
        let defined = support::ground::in_real_time(async {
            let key = store.user_key(&user(reader)).await.unwrap().unwrap();
            store.defined_feed(key, Position::MAX, 1_000, window).await.unwrap().value
        });
        let naive = world.posts.iter().rev().filter(|&(&id, _)| world.lists(reader, HOME, id));
        assert_eq!(
            Vec::from_iter(
                defined.into_iter().map(|(id, edited_ms)| (id.get(), edited_ms.is_some()))
            ),
            Vec::from_iter(naive.map(|(&id, post)| (id, post.is_edited))),
            "the defined feed of {reader}"
        );
    }

    /// Releases tasks until none is waiting.
    async fn drain(&mut self) {
        for _ in 0..100_000 {
            self.settle().await;
            if self.waiting.is_empty() {
                return;
            }
            self.waiting.iter_mut().for_each(|(stalled_until, _)| *stalled_until = 0);
            self.release_one();
        }
        panic!("the engine does not come to rest");
    }

    /// For a call by the test itself, which on a shared store waits for a task at the barrier.
    async fn unhindered<T>(&mut self, call: impl Future<Output = T>) -> T {
        // No task may be ready or parked during the call, not even one whose timer is due just now.
        // It would race with the call, or hold a claim on a key that the call then waits for forever.
        loop {
            self.drain().await;
            tokio::task::yield_now().await;
            if self.rig.around.gate.parked.lock().is_empty() {
                break;
            }
        }
        if self.rig.other.is_none() {
            return call.await;
        }
        *self.rig.around.gate.hold.lock() = Hold::Nothing;
        let answer = call.await;
        *self.rig.around.gate.hold.lock() = Hold::Everything;
        answer
    }

    async fn read_now(&mut self, request: Request) -> Option<Path> {
        let began = self.history.latest();
        let answer = self.unhindered(request.send(self.rig.engine.clone())).await;
        let answer = answer.filter(|it| !it.is_stale).expect("no fault is injected");
        let path = answer.home.map(|(path, _)| path);
        self.judge(Report::Page(began, answer.into()));
        path
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let trace = &self.record.trace;
            eprintln!("{}", trace[trace.len().saturating_sub(300)..].join("\n"));
            eprintln!("replay with MODEL_SEEDS={}", self.seed);
        }
    }
}
