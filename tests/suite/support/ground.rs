//! What a [`super::rig::Rig`] stands on: the store's data and the timelines, which outlive a node.

use std::sync::Arc;

use fanline::settings::{self, Settings};
use fanline::store::archive::Archive;
use fanline::store::sqlite::SqliteStore;
use fanline::timelines::Timelines;
use fanline::timelines::memory::MemoryTimelines;
use fanline_testbed::{Postgres, Redis, RedisCluster};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::servers;

/// Its servers are used by many rigs, one after the other.
#[derive(Clone)]
pub struct Kind {
    pub store: Arc<dyn StoreKind>,
    /// `None` for timelines in process.
    pub redis: Option<Arc<RedisServers>>,
    /// With two, the store is taken for one that nodes share, whatever it is.
    pub nodes: usize,
    /// The timelines above then hold only the heads of the store's durable ones.
    pub is_durable: bool,
    /// A further node then reads from a replica that lags. It needs SQLite, and two nodes in the writing region.
    pub has_reading_region: bool,
}

impl Kind {
    pub fn embedded() -> Self {
        Self {
            store: Arc::new(Sqlite),
            redis: None,
            nodes: 1,
            is_durable: false,
            has_reading_region: false,
        }
    }

    pub fn postgres(redis: RedisServers) -> Self {
        Self {
            store: Arc::new(servers::postgres()),
            redis: Some(Arc::new(redis)),
            nodes: 2,
            ..Self::embedded()
        }
    }
}

pub struct RedisServers {
    /// Those that hold keys.
    primaries: Vec<Redis>,
    url: String,
    _replicas: Vec<Redis>,
}

impl RedisServers {
    pub fn one() -> Self {
        let redis = Redis::start(&[]).unwrap();
        Self { url: redis.url(), primaries: vec![redis], _replicas: Vec::new() }
    }

    pub fn cluster() -> Self {
        let cluster = RedisCluster::start().unwrap();
        let (url, mut primaries) = (cluster.url(), cluster.servers);
        let _replicas = primaries.split_off(3);
        Self { primaries, url, _replicas }
    }
}

pub trait StoreKind: Send + Sync {
    /// Whether its calls cross a network, for which virtual time would not wait.
    fn is_remote(&self) -> bool {
        true
    }

    fn new_store(&self, settings: &Settings) -> Box<dyn RigStore>;
}

/// One rig's store.
pub trait RigStore: Send + Sync {
    /// For a node that starts.
    fn open(&self) -> Arc<dyn Archive>;

    /// A copy of the store as it is now, if it can make one.
    fn copy(&self) -> Option<Arc<dyn Archive>> {
        None
    }

    /// Timelines in process that no fault touches can stand in for durable ones.
    fn durable_timelines(&self, settings: &settings::Timelines) -> Arc<dyn Timelines> {
        Arc::new(MemoryTimelines::new(settings))
    }
}

struct Sqlite;

impl StoreKind for Sqlite {
    fn is_remote(&self) -> bool {
        false
    }

    fn new_store(&self, _: &Settings) -> Box<dyn RigStore> {
        Box::new(TempDir::new().unwrap())
    }
}

impl RigStore for TempDir {
    fn open(&self) -> Arc<dyn Archive> {
        Arc::new(SqliteStore::open(&self.path().join("db")).unwrap())
    }

    fn copy(&self) -> Option<Arc<dyn Archive>> {
        let copy = TempDir::new_in(self).unwrap().keep().join("db");
        let original = rusqlite::Connection::open(self.path().join("db")).unwrap();
        original.execute("VACUUM INTO ?", [copy.to_str().unwrap()]).unwrap();
        Some(Arc::new(SqliteStore::open(&copy).unwrap()))
    }
}

impl StoreKind for Postgres {
    fn new_store(&self, _: &Settings) -> Box<dyn RigStore> {
        self.sql("DROP SCHEMA IF EXISTS feeds CASCADE").unwrap();
        let store: Arc<dyn Archive> =
            Arc::new(in_real_time(servers::postgres_store(&self.url(), "feeds")));
        Box::new(store)
    }
}

impl RigStore for Arc<dyn Archive> {
    fn open(&self) -> Arc<dyn Archive> {
        self.clone()
    }
}

pub struct Ground {
    /// `None` unless the kind is durable.
    pub durable: Option<Arc<dyn Timelines>>,
    pub store: Box<dyn RigStore>,
    /// The timelines that faults befall.
    volatile: Volatile,
}

enum Volatile {
    Memory { timelines: Mutex<Arc<MemoryTimelines>>, settings: settings::Timelines },
    Redis { timelines: Arc<dyn Timelines>, servers: Arc<RedisServers> },
}

pub enum Snapshot {
    Memory(MemoryTimelines),
    /// Each server's keys, with their dumps.
    Keys(Vec<Vec<(String, Vec<u8>)>>),
}

/// Runs a future to its end in real time, while the test's own runtime and its time stand still.
pub fn in_real_time<T: Send>(work: impl Future<Output = T> + Send) -> T {
    static REAL: std::sync::LazyLock<Runtime> =
        std::sync::LazyLock::new(|| Runtime::new().unwrap());
    std::thread::scope(|scope| scope.spawn(|| REAL.block_on(work)).join().unwrap())
}

impl Ground {
    pub fn new(kind: &Kind, settings: &Settings) -> Self {
        // A server's time to live runs in real time, which would make a history depend on the machine.
        let idle = Settings::default().timelines.idle;
        let lasting =
            settings::Timelines { idle, durable: kind.is_durable, ..settings.timelines.clone() };
        let volatile = match kind.redis.clone() {
            Some(servers) => {
                let timelines =
                    in_real_time(servers::redis_timelines(&servers.url, "feeds", &lasting));
                Volatile::Redis { timelines: Arc::new(timelines), servers }
            }
            None => {
                let cap = if kind.is_durable { lasting.head_cap() } else { lasting.cap };
                let settings = settings::Timelines { cap, ..lasting.clone() };
                Volatile::Memory {
                    timelines: Arc::new(MemoryTimelines::new(&settings)).into(),
                    settings,
                }
            }
        };
        let store = kind.store.new_store(settings);
        let durable = kind.is_durable.then(|| store.durable_timelines(&lasting));
        let ground = Self { durable, store, volatile };
        ground.lose_timelines();
        ground
    }

    pub fn volatile_timelines(&self) -> Arc<dyn Timelines> {
        match &self.volatile {
            Volatile::Memory { timelines, .. } => timelines.lock().clone(),
            Volatile::Redis { timelines, .. } => timelines.clone(),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let dump = |redis: &Redis| {
            let keys: Vec<String> = redis.call("KEYS *").unwrap();
            keys.into_iter()
                .map(|key| (key.clone(), redis.call(&format!("DUMP {key}")).unwrap()))
                .collect()
        };
        match &self.volatile {
            Volatile::Memory { timelines, .. } => Snapshot::Memory((**timelines.lock()).clone()),
            Volatile::Redis { servers, .. } => {
                Snapshot::Keys(servers.primaries.iter().map(dump).collect())
            }
        }
    }

    pub fn restore(&self, snapshot: Snapshot) {
        match (&self.volatile, snapshot) {
            (Volatile::Memory { timelines, .. }, Snapshot::Memory(copy)) => {
                *timelines.lock() = Arc::new(copy)
            }
            (Volatile::Redis { servers, .. }, Snapshot::Keys(dumps)) => {
                for (n, redis) in servers.primaries.iter().enumerate() {
                    let mut commands = redis::pipe();
                    commands.cmd("FLUSHALL");
                    for (key, dump) in dumps.get(n).into_iter().flatten() {
                        commands.cmd("RESTORE").arg(key).arg(0).arg(dump);
                    }
                    commands.exec(&mut redis.connect().unwrap()).unwrap();
                }
            }
            _ => panic!("the snapshot is of other timelines"),
        }
    }

    pub fn lose_timelines(&self) {
        self.restore(match &self.volatile {
            Volatile::Memory { settings, .. } => Snapshot::Memory(MemoryTimelines::new(settings)),
            Volatile::Redis { .. } => Snapshot::Keys(Vec::new()),
        });
    }
}
