//! One seeded history. Every task stops at every pause point, and the seed picks who goes on.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::Duration;

use fanline::feed::Path;
use fanline::model::{AuthorMode, FanoutMode, Lane, Position, Span};
use fanline::settings::Settings;
use fanline::store::{ImportPart, Write};
use fanline::timelines::Timelines;
use fanline::timelines::memory::MemoryTimelines;
use fastrand::Rng;

use super::clients::{Answer, Request};
use super::history::History;
use super::naive::{List, Post};
use crate::support::gate::{Hold, Parked};
use crate::support::rig::{Rig, id_and_text};
use crate::support::{self, START_MS, dated, draft, rest, user};

const USERS: [&str; 6] = ["ana", "bo", "cy", "di", "ed", "fay"];
const ACTIONS: usize = 250;
const STEP_MS: u64 = 10;

#[derive(Clone, Copy, Debug)]
enum Action {
    Post,
    Delete,
    Follow,
    Unfollow,
    SetMode,
    PauseOrResume,
    Reset,
    Read,
    ReadOn,
    Poll,
    ReadProfile,
    ReadPost,
    StepClock,
    Evict,
    LoseTimelines,
    SnapshotOrRollBack,
    TrimLog,
    Restart,
    Import,
    WriteElsewhere,
    RebuildElsewhere,
    AddWorker,
}

/// Each history leaves out a random half of the rare actions, so that the others get room.
const COMMON: [(Action, usize); 8] = [
    (Action::Post, 60),
    (Action::Delete, 12),
    (Action::Follow, 24),
    (Action::Unfollow, 10),
    (Action::Read, 30),
    (Action::ReadOn, 50),
    (Action::Poll, 20),
    (Action::StepClock, 8),
];
const RARE: [(Action, usize); 14] = [
    (Action::SetMode, 10),
    (Action::PauseOrResume, 4),
    (Action::Reset, 2),
    (Action::ReadProfile, 6),
    (Action::ReadPost, 12),
    (Action::Evict, 12),
    (Action::LoseTimelines, 1),
    (Action::SnapshotOrRollBack, 4),
    (Action::TrimLog, 3),
    (Action::Restart, 2),
    (Action::Import, 2),
    (Action::WriteElsewhere, 8),
    (Action::RebuildElsewhere, 10),
    (Action::AddWorker, 1),
];

enum Report {
    Acknowledged,
    /// With the world that was acknowledged when the read began.
    Page(usize, Box<Answer>),
    Post(usize, u64, Option<String>),
}

#[derive(Default)]
pub struct Record {
    pub trace: Vec<String>,
    pub precomputed_pages: usize,
    pub merged_pages: usize,
}

pub struct Simulation {
    seed: u64,
    rng: Rng,
    rig: Rig,
    history: History,
    /// The world that this node's last commit made.
    committed_here: usize,
    /// Each with the step before which it does not go on.
    waiting: Vec<(usize, Parked)>,
    step: usize,
    failure_rate: f32,
    reports: (mpsc::Sender<Report>, mpsc::Receiver<Report>),
    open_walks: Vec<Request>,
    newest_ids: BTreeMap<String, u64>,
    snapshot: Option<MemoryTimelines>,
    record: Record,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn fanout_mode(rng: &mut Rng) -> FanoutMode {
    match rng.u8(..12) {
        0 => FanoutMode::Push,
        1 => FanoutMode::Pull,
        _ => FanoutMode::Hybrid,
    }
}

fn tiny_settings(rng: &mut Rng) -> Settings {
    let mut settings = Settings::default();
    let Settings { fanout, timelines, cache, .. } = &mut settings;
    fanout.mode = fanout_mode(rng);
    fanout.pull_followers = pick(rng, &[3, 4, 100]);
    fanout.pull_daily_writes = pick(rng, &[4, 1_000]);
    fanout.large_followers = pick(rng, &[2, 3, 100]);
    fanout.policy_interval = Duration::from_secs(2);
    fanout.call_entries = pick(rng, &[1, 2, 1_000]);
    timelines.cap = pick(rng, &[2, 4, 8, 30]);
    timelines.buckets = pick(rng, &[1, 2, 3]);
    timelines.memory = u64::from(timelines.buckets) * pick(rng, &[500, 100_000, 100_000]);
    timelines.idle = Duration::from_secs(pick(rng, &[4, 86_400]));
    cache.posts = pick(rng, &[0, 2_000, 1_000_000]);
    cache.authors = pick(rng, &[0, 400, 100_000, 100_000]);
    cache.readers = pick(rng, &[0, 400, 100_000, 100_000]);
    cache.author_posts = pick(rng, &[1, 3, 50]);
    cache.tail_events = pick(rng, &[1, 6, 1_000, 1_000]);
    cache.pulled_authors = pick(rng, &[1, 100, 100]);
    settings.log.retention = Duration::from_secs(pick(rng, &[4, 86_400]));
    settings
}

impl Simulation {
    pub async fn run(seed: u64) -> Record {
        let mut rng = Rng::with_seed(seed);
        let rare = RARE.into_iter().filter(|_| rng.bool());
        let weighted = COMMON.into_iter().chain(rare);
        let actions: Vec<_> = weighted.flat_map(|(action, weight)| vec![action; weight]).collect();
        let releases_per_action = pick(&mut rng, &[6, 12, 24]);
        let mut simulation = Self {
            seed,
            rig: Rig::start(tiny_settings(&mut rng)).await,
            history: History::new(),
            committed_here: 0,
            waiting: Vec::new(),
            step: 0,
            failure_rate: pick(&mut rng, &[0.0, 0.0, 0.01]),
            reports: mpsc::channel(),
            open_walks: Vec::new(),
            newest_ids: BTreeMap::new(),
            snapshot: None,
            record: Record::default(),
            rng,
        };
        *simulation.rig.around.gate.hold.lock() = Hold::Everything;
        for _ in 0..ACTIONS {
            let action = pick(&mut simulation.rng, &actions);
            simulation.act(action).await;
            simulation.settle().await;
            for _ in 0..simulation.rng.usize(..releases_per_action * 2) {
                simulation.release_one();
                simulation.settle().await;
            }
        }
        simulation.converge().await;
        std::mem::take(&mut simulation.record)
    }

    fn someone(&mut self) -> &'static str {
        pick(&mut self.rng, &USERS)
    }

    /// Reads favour two users, so that their timelines and caches are warm and raced over.
    fn reader(&mut self) -> &'static str {
        let among = if self.rng.bool() { 2 } else { USERS.len() };
        pick(&mut self.rng, &USERS[..among])
    }

    fn some_post(&mut self) -> (u64, String) {
        let posts = self.history.world().posts.iter().rev().take(pick(&mut self.rng, &[3, 1_000]));
        let posts: Vec<_> = posts.map(|(id, post)| (*id, post.author.clone())).collect();
        self.rng.choice(posts).unwrap_or((1, "ana".into()))
    }

    fn some_write(&mut self, action: Action) -> Write {
        match action {
            Action::Post => support::post(self.someone(), &format!("p{}", self.step)),
            Action::Follow => support::follow(self.reader(), self.someone()),
            Action::Unfollow => support::unfollow(self.reader(), self.someone()),
            Action::SetMode => {
                let mode =
                    pick(&mut self.rng, &[AuthorMode::Auto, AuthorMode::Push, AuthorMode::Pull]);
                Write::SetMode { author: user(self.someone()), mode }
            }
            Action::PauseOrResume => Write::SetPaused(self.rng.u8(..3) == 0),
            Action::Reset => Write::Reset,
            _ => {
                let (id, author) = self.some_post();
                let actor = if self.rng.u8(..8) == 0 { self.someone() } else { &author };
                Write::Delete { actor: user(actor), post: Position::new(id).unwrap() }
            }
        }
    }

    async fn act(&mut self, action: Action) {
        use Action::*;
        self.record.trace.push(format!("{action:?}"));
        let limit = pick(&mut self.rng, &[1, 2, 3, 5, 20]);
        let reader = self.reader();
        match action {
            Post | Delete | Follow | Unfollow | SetMode | PauseOrResume | Reset => {
                let write = self.some_write(action);
                self.write(write);
            }
            Read => self.read(Request::new(List::Home(reader.into()), 0, limit)),
            ReadProfile => self.read(Request::new(List::Profile(reader.into()), 0, limit)),
            Poll => {
                let since = self.newest_ids.get(reader).copied().unwrap_or(0);
                self.read(Request::new(List::Home(reader.into()), since, limit));
            }
            ReadOn if self.open_walks.is_empty() => {}
            ReadOn => {
                let walk = self.open_walks.swap_remove(self.rng.usize(..self.open_walks.len()));
                self.read(walk);
            }
            ReadPost => self.read_post(),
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
                self.rig.around.settings.fanout.mode = fanout_mode(&mut self.rng);
                self.rig.restart().await;
                self.waiting.clear();
                self.history.acknowledged = self.history.latest();
            }
            Import => self.import().await,
            WriteElsewhere => {
                let action = pick(&mut self.rng, &[Post, Delete, Follow, Unfollow]);
                let write = self.some_write(action);
                drop(self.rig.write_elsewhere(write).await);
                self.read_journal();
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

    fn write(&mut self, write: Write) {
        let writer = self.rig.engine.writer.clone();
        self.spawn(async move { writer.write(write).await.ok().map(|_| Report::Acknowledged) });
    }

    fn read(&mut self, request: Request) {
        let (engine, began) = (self.rig.engine.clone(), self.history.acknowledged);
        self.spawn(async move { Some(Report::Page(began, request.send(engine).await?.into())) });
    }

    /// Sometimes asks for the id that the next post is likely to get.
    fn read_post(&mut self) {
        let id = if self.rng.bool() { self.some_post().0 } else { self.history.largest_id() + 1 };
        let (engine, began) = (self.rig.engine.clone(), self.history.acknowledged);
        self.spawn(async move {
            let post = engine.feed.post(Position::new(id).unwrap()).await.ok()?;
            Some(Report::Post(began, id, post.map(|post| id_and_text(&post).1)))
        });
    }

    async fn import(&mut self) {
        let (author, follower, text) = (self.someone(), self.reader(), format!("i{}", self.step));
        let clock = self.rig.around.clock();
        let created_ms = self.rng.u64(START_MS.min(clock.now_ms()) - 10..=clock.now_ms());
        let follows =
            if follower == author { vec![] } else { vec![(user(follower), user(author))] };
        let posts = vec![dated(author, created_ms, draft(&text, None))];
        let parts =
            vec![ImportPart::Follows(follows.clone()), ImportPart::Posts(posts), ImportPart::End];
        let store = self.rig.store();
        support::import(store, clock, parts).await;

        let key = store.user_key(&user(author)).await.unwrap().unwrap();
        let instant = Span::ALL.through(Position::at(created_ms + 1).previous());
        let id = store.post_ids(vec![key], instant, 1).await.unwrap().value[0][0];
        assert_eq!(id.unix_ms(), created_ms);
        self.history.change(|world| {
            world.posts.insert(id.get(), Post { author: author.into(), text, is_imported: true });
            world
                .follows
                .extend(follows.iter().map(|(from, to)| (from.to_string(), to.to_string())));
        });
    }

    fn release_one(&mut self) {
        let ready = (0..self.waiting.len()).filter(|&index| self.waiting[index].0 <= self.step);
        let Some(index) = self.rng.choice(ready.collect::<Vec<_>>()) else { return };
        let (_, parked) = self.waiting.remove(index);
        let fails = self.rng.f32() < self.failure_rate;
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
        if self.read_journal() {
            self.committed_here = self.history.latest();
        }
        while let Ok(report) = self.reports.1.try_recv() {
            self.judge(report);
        }
    }

    fn read_journal(&mut self) -> bool {
        let journal = std::mem::take(&mut *self.rig.around.journal.lock());
        for (write, outcome) in &journal {
            self.record.trace.push(format!("  committed {write:?}"));
            self.history.commit(write, outcome);
        }
        !journal.is_empty()
    }

    fn judge(&mut self, report: Report) {
        match report {
            Report::Acknowledged => self.history.acknowledged = self.committed_here,
            Report::Post(began, id, text) => {
                let mut worlds = self.history.worlds[began..].iter();
                let is_right = worlds
                    .any(|world| world.posts.get(&id).map(|post| &post.text) == text.as_ref());
                assert!(is_right, "post {id} was never {text:?} during the read");
            }
            Report::Page(began, answer) => {
                self.record.trace.push(format!("  answered {:?} {:?}", answer.page, answer.home));
                if let Err(fault) = answer.check(&self.history.worlds[began..]) {
                    panic!("this page {fault}: {:?}", answer.page);
                }
                if let (List::Home(reader), Some((path, newest_id))) =
                    (answer.page.list, answer.home)
                {
                    self.newest_ids.insert(reader, newest_id);
                    match path {
                        Path::Precomputed => self.record.precomputed_pages += 1,
                        Path::Merged => self.record.merged_pages += 1,
                    }
                }
                self.open_walks.extend(answer.next);
            }
        }
    }

    /// Without further faults, fan-out must catch up and every reader must get a timeline back.
    async fn converge(&mut self) {
        self.record.trace.push("Converge".into());
        self.failure_rate = 0.0;
        self.write(Write::SetPaused(false));
        for reader in USERS {
            self.write(support::post(reader, "last"));
        }
        self.drain().await;
        // Lets the workers' timers fire, so that they retry and notice lost buckets.
        rest(1_500).await;
        self.drain().await;
        let lanes = self.rig.engine.fanout.status().await.unwrap().lanes;
        assert_eq!((lanes.small.oldest_pending_ms, lanes.large.oldest_pending_ms), (0, 0));

        for reader in USERS {
            self.write(support::post(reader, "very last"));
            self.drain().await;
            // An abandoned rebuild is taken over within these steps, whenever it began.
            let mut paths = Vec::new();
            for _ in 0..4 {
                self.open_walks.clear();
                paths.push(self.read_now(Request::new(List::Home(reader.into()), 0, 1)).await);
                self.drain().await;
                self.rig.around.step_clock(2_000);
            }
            let is_pulling = self.rig.around.settings.fanout.mode == FanoutMode::Pull;
            assert_eq!(paths.contains(&Some(Path::Precomputed)), !is_pulling, "{reader}");
            while let Some(walk) = self.open_walks.pop() {
                self.read_now(Request { limit: 7, ..walk }).await;
            }
        }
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

    async fn read_now(&mut self, request: Request) -> Option<Path> {
        let began = self.history.latest();
        let answer = request.send(self.rig.engine.clone()).await.expect("no fault is injected");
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
