//! What a [`super::rig::Rig`] stands on: the store's data and the timelines, which outlive a node.

use std::sync::Arc;

use fanline::settings::Settings;
use fanline::store::archive::Archive;
use fanline::store::sqlite::SqliteStore;
use fanline::timelines::Timelines;
use fanline::timelines::memory::MemoryTimelines;
use fanline_testbed::{Postgres, Redis, RedisCluster};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::servers;

/// Servers that many rigs use, one after the other.
pub struct Servers {
    postgres: Postgres,
    /// Those that hold keys.
    primaries: Vec<Redis>,
    redis_url: String,
    _replicas: Vec<Redis>,
}

impl Servers {
    pub fn with_one_redis() -> Arc<Self> {
        let redis = Redis::start(&[]).unwrap();
        let (postgres, redis_url) = (servers::postgres(), redis.url());
        Arc::new(Self { postgres, primaries: vec![redis], redis_url, _replicas: Vec::new() })
    }

    pub fn with_redis_cluster() -> Arc<Self> {
        let cluster = RedisCluster::start().unwrap();
        let (redis_url, mut primaries) = (cluster.url(), cluster.servers);
        let _replicas = primaries.split_off(3);
        Arc::new(Self { postgres: servers::postgres(), primaries, redis_url, _replicas })
    }
}

#[derive(Clone)]
pub enum Kind {
    Embedded,
    /// The embedded back ends, taken for ones that other nodes share.
    SharedEmbedded,
    Networked(Arc<Servers>),
}

pub enum Ground {
    Embedded { folder: TempDir, timelines: Mutex<Arc<MemoryTimelines>> },
    Networked { servers: Arc<Servers>, store: Arc<dyn Archive>, timelines: Arc<dyn Timelines> },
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
        let Kind::Networked(servers) = kind else {
            let timelines = Mutex::new(Arc::new(MemoryTimelines::new(&settings.timelines)));
            return Self::Embedded { folder: TempDir::new().unwrap(), timelines };
        };
        servers.postgres.sql("DROP SCHEMA IF EXISTS feeds CASCADE").unwrap();
        // Its time to live runs in real time, which would make a history depend on the machine.
        let lasting = fanline::settings::Timelines {
            idle: Settings::default().timelines.idle,
            ..settings.timelines.clone()
        };
        let (store, timelines) = in_real_time(async {
            let store = servers::postgres_store(&servers.postgres.url(), "feeds").await;
            let timelines =
                servers::redis_timelines(&servers.redis_url, &store.family(), &lasting).await;
            (Arc::new(store), Arc::new(timelines))
        });
        let ground = Self::Networked { servers: servers.clone(), store, timelines };
        ground.lose_timelines(settings);
        ground
    }

    pub fn open_store(&self) -> Arc<dyn Archive> {
        match self {
            Self::Embedded { folder, .. } => {
                Arc::new(SqliteStore::open(&folder.path().join("db")).unwrap())
            }
            Self::Networked { store, .. } => store.clone(),
        }
    }

    pub fn timelines(&self) -> Arc<dyn Timelines> {
        match self {
            Self::Embedded { timelines, .. } => timelines.lock().clone(),
            Self::Networked { timelines, .. } => timelines.clone(),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let dump = |redis: &Redis| {
            let keys: Vec<String> = redis.call("KEYS *").unwrap();
            keys.into_iter()
                .map(|key| (key.clone(), redis.call(&format!("DUMP {key}")).unwrap()))
                .collect()
        };
        match self {
            Self::Embedded { timelines, .. } => Snapshot::Memory((**timelines.lock()).clone()),
            Self::Networked { servers, .. } => {
                Snapshot::Keys(servers.primaries.iter().map(dump).collect())
            }
        }
    }

    pub fn restore(&self, snapshot: Snapshot) {
        match (self, snapshot) {
            (Self::Embedded { timelines, .. }, Snapshot::Memory(copy)) => {
                *timelines.lock() = Arc::new(copy)
            }
            (Self::Networked { servers, .. }, Snapshot::Keys(dumps)) => {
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

    pub fn lose_timelines(&self, settings: &Settings) {
        self.restore(match self {
            Self::Embedded { .. } => Snapshot::Memory(MemoryTimelines::new(&settings.timelines)),
            Self::Networked { .. } => Snapshot::Keys(Vec::new()),
        });
    }
}
