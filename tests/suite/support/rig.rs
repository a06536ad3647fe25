//! A node that a test can stop, damage and start again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fanline::clock::Clock;
use fanline::engine::{Backends, Engine, Tasks};
use fanline::feed::{Item, Rebuilder};
use fanline::http::wire::{RENDER, RawJson};
use fanline::model::{Lane, Position};
use fanline::ranking;
use fanline::settings::Settings;
use fanline::store::{Outcome, Rules, Store, Write};
use fanline::timelines::Timelines;
use fanline::timelines::tiered::TieredTimelines;
use parking_lot::Mutex;

use super::gate::{Gate, Parked};
use super::gated::{GatedRanker, GatedStore, GatedTimelines, Journal};
use super::ground::{Ground, Kind, Snapshot};
use super::region::ReadingRegion;
use super::{START_MS, user};

pub struct Rig {
    pub engine: Arc<Engine>,
    /// They die with the node.
    pub tasks: Tasks,
    /// A second node, if the back ends are shared. It delivers every bucket too, and never restarts.
    pub other: Option<(Arc<Engine>, Tasks)>,
    pub reading_region: Option<ReadingRegion>,
    pub around: Surroundings,
}

/// What outlives a restart.
pub struct Surroundings {
    pub settings: Settings,
    pub gate: Arc<Gate>,
    pub journal: Arc<Mutex<Journal>>,
    pub ground: Arc<Ground>,
    pub timelines: Arc<dyn Timelines>,
    now_ms: Arc<AtomicU64>,
}

impl Surroundings {
    pub fn clock(&self) -> Clock {
        let now_ms = self.now_ms.clone();
        Clock::new(move || now_ms.load(Relaxed))
    }

    pub fn step_clock(&self, ms: i64) {
        self.now_ms.store(self.now_ms.load(Relaxed).saturating_add_signed(ms), Relaxed);
    }

    pub fn snapshot(&self) -> Snapshot {
        self.ground.snapshot()
    }

    pub fn restore(&self, snapshot: Snapshot) {
        self.ground.restore(snapshot);
    }

    pub fn lose_timelines(&self) {
        self.ground.lose_timelines();
    }

    async fn boot(&self) -> (Arc<Engine>, Tasks) {
        let store: Arc<dyn Store> = self.ground.store.open();
        let backends = self.backends(Box::new(move || store.clone()));
        let (engine, tasks) = Engine::start(backends, RENDER, &self.settings).await.unwrap();
        (Arc::new(engine), tasks)
    }

    pub fn backends(&self, real: Box<dyn Fn() -> Arc<dyn Store> + Send + Sync>) -> Backends {
        let (gate, journal) = (self.gate.clone(), self.journal.clone());
        let ranker = ranking::ranker(&self.settings.ranking).unwrap();
        Backends {
            store: Arc::new(GatedStore { real, gate: gate.clone(), journal }),
            timelines: self.timelines.clone(),
            ranker: Arc::new(GatedRanker { real: ranker, gate }),
            clock: self.clock(),
            lease: None,
            peers: None,
            writing_region: None,
        }
    }
}

/// Each tier of durable timelines has its own pause points, so that tasks also interleave between the two.
fn gated_timelines(
    ground: &Arc<Ground>,
    gate: &Arc<Gate>,
    settings: &Settings,
) -> Arc<dyn Timelines> {
    let (own, gated) =
        (ground.clone(), |real| Arc::new(GatedTimelines { real, gate: gate.clone() }));
    let volatile = gated(Box::new(move || own.volatile_timelines()));
    let Some(durable) = ground.durable.clone() else { return volatile };
    let durable = gated(Box::new(move || durable.clone()));
    Arc::new(TieredTimelines { durable, heads: volatile, head_cap: settings.timelines.head_cap() })
}

impl Rig {
    pub async fn start(settings: Settings, kind: &Kind) -> Self {
        settings.check().unwrap();
        let is_shared = kind.nodes > 1;
        let gate = Arc::new(Gate {
            is_shared,
            is_remote: is_shared || kind.store.is_remote(),
            ..Gate::default()
        });
        let ground = Arc::new(Ground::new(kind, &settings));
        let around = Surroundings {
            timelines: gated_timelines(&ground, &gate, &settings),
            settings,
            ground,
            gate,
            journal: Arc::default(),
            now_ms: Arc::new(START_MS.into()),
        };
        let (engine, tasks) = around.boot().await;
        let other = if around.gate.is_shared { Some(around.boot().await) } else { None };
        let reading_region = match &other {
            Some((writer, _)) if kind.has_reading_region => {
                Some(ReadingRegion::start(&around, writer).await)
            }
            _ => None,
        };
        Self { engine, tasks, other, reading_region, around }
    }

    /// Kills every task where it stands. The timelines survive, as a server's would.
    pub async fn restart(&mut self) {
        self.tasks.shutdown().await;
        self.around.gate.parked.lock().retain(Parked::is_alive);
        (self.engine, self.tasks) = self.around.boot().await;
    }

    pub fn store(&self) -> &dyn Store {
        &**self.engine.feed.store.unguarded()
    }

    /// Commits behind the view's back, as another node would.
    pub async fn write_elsewhere(&self, write: Write) -> Outcome {
        let rules = Rules::of(&self.around.settings);
        let commit = self.store().commit(vec![write], rules, self.around.clock().now_ms()).await;
        commit.unwrap().outcomes.remove(0)
    }

    pub async fn trim_whole_log(&self) {
        while self.store().trim(Position::MAX, Position::ZERO, 1_000).await.unwrap() {}
    }

    /// Starts a rebuild that this node's own rebuilder knows nothing of.
    pub async fn rebuild_elsewhere(&mut self, reader: &str) {
        let feed = &self.engine.feed;
        let Some(key) = self.store().user_key(&user(reader)).await.unwrap() else { return };
        let (view, store, timelines) =
            (feed.view.clone(), feed.store.clone(), feed.timelines.clone());
        let rebuilder = Arc::new(Rebuilder::new(
            view,
            store,
            timelines,
            feed.clock.clone(),
            feed.metrics.clone(),
            feed.cap,
        ));
        rebuilder.request(key);
        self.tasks.spawn(rebuilder.run(feed.ladder.clone()));
    }

    pub fn add_worker(&mut self, lane: Lane) {
        self.tasks.spawn(self.engine.fanout.clone().run_lane(lane));
    }

    /// Lets a panic in any task fail the test.
    pub fn reap(&mut self) {
        let far = self.reading_region.iter_mut().map(|region| &mut region.tasks);
        for tasks in
            self.other.iter_mut().map(|(_, tasks)| tasks).chain(far).chain([&mut self.tasks])
        {
            while let Some(ended) = tasks.try_join_next() {
                ended.unwrap();
            }
        }
    }
}

/// A post as a client would read it.
pub fn as_json(item: &Item) -> serde_json::Value {
    serde_json::from_slice(&RawJson::post(item, "").0).unwrap()
}
