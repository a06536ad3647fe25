//! A node that a test can stop, damage and start again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fanline::clock::Clock;
use fanline::engine::{Engine, Tasks};
use fanline::feed::{Item, Rebuilder};
use fanline::http::wire::{RENDER, RawJson};
use fanline::model::{Lane, Position};
use fanline::settings::Settings;
use fanline::store::sqlite::SqliteStore;
use fanline::store::{Outcome, Rules, Store, Write};
use fanline::timelines::memory::MemoryTimelines;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::gate::Gate;
use super::gated::{GatedStore, GatedTimelines};
use super::{START_MS, user};

pub struct Rig {
    pub engine: Arc<Engine>,
    /// They die with the node.
    pub tasks: Tasks,
    pub around: Surroundings,
}

/// What outlives a restart.
pub struct Surroundings {
    pub settings: Settings,
    pub gate: Arc<Gate>,
    pub journal: Arc<Mutex<Vec<(Write, Outcome)>>>,
    pub timelines: Arc<GatedTimelines>,
    now_ms: Arc<AtomicU64>,
    folder: TempDir,
}

impl Surroundings {
    pub fn clock(&self) -> Clock {
        let now_ms = self.now_ms.clone();
        Clock::new(move || now_ms.load(Relaxed))
    }

    pub fn step_clock(&self, ms: i64) {
        self.now_ms.store(self.now_ms.load(Relaxed).saturating_add_signed(ms), Relaxed);
    }

    pub fn snapshot(&self) -> MemoryTimelines {
        (*self.timelines.real()).clone()
    }

    pub fn restore(&self, snapshot: MemoryTimelines) {
        *self.timelines.real.lock() = Arc::new(snapshot);
    }

    pub fn lose_timelines(&self) {
        self.restore(MemoryTimelines::new(&self.settings.timelines));
    }

    async fn boot(&self) -> (Arc<Engine>, Tasks) {
        let real = Arc::new(SqliteStore::open(&self.folder.path().join("db")).unwrap());
        let store =
            Arc::new(GatedStore { real, gate: self.gate.clone(), journal: self.journal.clone() });
        let started =
            Engine::start(store, self.timelines.clone(), self.clock(), RENDER, &self.settings);
        let (engine, tasks) = started.await.unwrap();
        (Arc::new(engine), tasks)
    }
}

impl Rig {
    pub async fn start(settings: Settings) -> Self {
        settings.check().unwrap();
        let gate = Arc::<Gate>::default();
        let real = Mutex::new(Arc::new(MemoryTimelines::new(&settings.timelines)));
        let around = Surroundings {
            settings,
            timelines: Arc::new(GatedTimelines { real, gate: gate.clone() }),
            gate,
            journal: Arc::default(),
            now_ms: Arc::new(START_MS.into()),
            folder: TempDir::new().unwrap(),
        };
        let (engine, tasks) = around.boot().await;
        Self { engine, tasks, around }
    }

    /// Kills every task where it stands. The timelines survive, as a server's would.
    pub async fn restart(&mut self) {
        self.tasks.shutdown().await;
        self.around.gate.parked.lock().clear();
        (self.engine, self.tasks) = self.around.boot().await;
    }

    pub fn store(&self) -> &dyn Store {
        &*self.engine.feed.store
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
        let Some(key) = feed.store.user_key(&user(reader)).await.unwrap() else { return };
        let (view, store, timelines) =
            (feed.view.clone(), feed.store.clone(), feed.timelines.clone());
        let rebuilder =
            Arc::new(Rebuilder::new(view, store, timelines, feed.clock.clone(), feed.cap));
        rebuilder.request(key);
        self.tasks.spawn(rebuilder.run());
    }

    pub fn add_worker(&mut self, lane: Lane) {
        self.tasks.spawn(self.engine.fanout.clone().run_lane(lane));
    }

    /// Lets a panic in any task fail the test.
    pub fn reap(&mut self) {
        while let Some(ended) = self.tasks.try_join_next() {
            ended.unwrap();
        }
    }
}

/// A post as a client would read it.
pub fn as_json(item: &Item) -> serde_json::Value {
    serde_json::from_slice(&RawJson::post(item).0).unwrap()
}
