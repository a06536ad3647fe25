//! Opens the store, the timelines and the ranker that the settings name.

use std::sync::Arc;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::data_folder::{DataFolder, Lock};
use super::shared_store::{self, Opened};
use crate::clock::Clock;
use crate::engine::Backends;
use crate::fanout::Lease;
use crate::ranking;
use crate::region::{Region, RegionKey, RegionRoster, WriterClient};
use crate::settings::{Role, Settings};
use crate::store::archive::Archive;
use crate::store::{SharedStore, StoreError};
use crate::timelines::memory::MemoryTimelines;
use crate::timelines::redis::RedisTimelines;
use crate::timelines::tiered::TieredTimelines;
use crate::view::Peers;

pub enum WritableStore {
    Folder(Lock, Arc<dyn Archive>),
    Shared(Opened),
}

impl WritableStore {
    /// Opens the store for writing. `niceness` lowers the priority of the SQLite store's threads, and
    /// has no effect on the others.
    pub async fn new(settings: &Settings, niceness: u8) -> Result<Self> {
        let Some(url) = &settings.store.url else {
            let (lock, mut store) = DataFolder::of(settings).open()?;
            store.set_niceness(niceness);
            return Ok(Self::Folder(lock, Arc::new(store)));
        };
        Ok(Self::Shared(shared_store::open(url, settings).await?))
    }

    pub async fn for_import(settings: &Settings) -> Result<Self> {
        shared_store::refuse_in_reading_region(settings)?;
        Self::new(settings, 0).await
    }

    pub fn store(&self) -> Arc<dyn Archive> {
        match self {
            Self::Folder(_, store) => store.clone(),
            Self::Shared(opened) => opened.store.clone(),
        }
    }

    pub fn clock(&self) -> Clock {
        match self {
            Self::Folder(..) => Clock::system(),
            Self::Shared(opened) => opened.store.clock(),
        }
    }

    /// See [`SharedStore::until_failed`](crate::store::SharedStore::until_failed).
    pub async fn until_failed(&self) -> StoreError {
        match self {
            Self::Folder(..) => std::future::pending().await,
            Self::Shared(opened) => opened.store.until_failed().await,
        }
    }

    pub fn region(&self, settings: &Settings) -> Result<Region> {
        let Self::Shared(opened) = self else { return Ok(Region::Writing(None)) };
        let key = RegionKey { store: opened.store.clone() };
        Ok(match &settings.region.writer_url {
            Some(url) => Region::Reading(WriterClient::new(url, key, &settings.region)?.into()),
            None => Region::Writing(Some(key)),
        })
    }

    /// Adds the timelines and the ranker, and joins the other nodes.
    pub async fn backends(&self, region: &Region, settings: &Settings) -> Result<Backends> {
        let ranker = ranking::ranker(&settings.ranking).context("cannot use ranking.url")?;
        if let Some(path) = &settings.ranking.shadow_log {
            ranking::open_shadow_log(path).with_context(|| {
                format!("cannot write to {} (ranking.shadow_log)", path.display())
            })?;
        }
        let mut backends = Backends {
            store: self.store(),
            timelines: Arc::new(MemoryTimelines::new(&settings.timelines)),
            ranker,
            clock: self.clock(),
            lease: None,
            peers: None,
            writing_region: None,
        };
        let Self::Shared(Opened { store, durable_timelines }) = self else { return Ok(backends) };
        let redis = connect_to_redis(store, settings).await?;
        if let Some(heads) = redis.clone() {
            backends.timelines = match durable_timelines.clone() {
                Some(durable) => Arc::new(TieredTimelines {
                    durable,
                    heads,
                    head_cap: settings.timelines.head_cap(),
                }),
                None => heads,
            };
        }
        let timelines = redis.as_ref().map(|redis| redis.name().to_owned());
        let delivers = settings.node.role != Role::Api;
        if let Region::Reading(writer) = region {
            let roster = Arc::new(RegionRoster { replica: store.clone(), redis });
            backends.lease = Some(Lease::join(roster, timelines, delivers).await?);
            backends.writing_region = Some(writer.clone());
        } else {
            let lease = Lease::join(store.clone(), timelines, delivers).await?;
            backends.peers = Some(meet_peers(&lease, redis, self.clock(), settings).await?);
            backends.lease = Some(lease);
        }
        Ok(backends)
    }
}

async fn connect_to_redis(
    store: &Arc<dyn SharedStore>,
    settings: &Settings,
) -> Result<Option<Arc<RedisTimelines>>> {
    let Some(url) = &settings.timelines.url else { return Ok(None) };
    let (family, reading_region) = (store.family(), settings.region.reading_name());
    if reading_region.is_none() {
        store.wait_for_running_nodes().await?;
    }
    let redis =
        RedisTimelines::connect(url, store.id(), &family, reading_region, &settings.timelines);
    Ok(Some(Arc::new(redis.await.context("cannot use timelines.url")?)))
}

/// The other nodes must know of this one before it writes. A node that is cut off from the store watches
/// only the writers that it knows of, so it would miss ours and go on serving stale answers.
async fn meet_peers(
    lease: &Lease,
    redis: Option<Arc<RedisTimelines>>,
    clock: Clock,
    settings: &Settings,
) -> Result<Peers> {
    let is_alone = redis.is_none();
    let peers = Peers::new(redis.map(|it| it as _), lease.node_id(), lease.first_nodes.clone());
    if !is_alone && !peers.announce().await {
        tracing::warn!(
            "Redis does not answer, so this node waits until the others have seen it in the \
             store; that takes feed.stale_limit if one has just crashed or is cut off"
        );
        lease.wait_until_known(clock.now_ms(), settings.feed.stale_limit).await?;
    }
    Ok(peers)
}

/// An existing store, opened for a command that only reads it. A server may be using it meanwhile.
pub struct ReadOnlyStore {
    pub store: Arc<dyn Archive>,
    pub clock: Clock,
    runtime: Runtime,
    _copy_dir: Option<TempDir>,
}

impl ReadOnlyStore {
    /// Opens the store itself and never a copy, for a command that must see a running server's
    /// writes.
    pub fn live(settings: &Settings) -> Result<Self> {
        Self::open(settings, None)
    }

    /// Opens the store, or an upgraded temporary copy of it if an older release wrote the data
    /// folder. A copy does not see later writes.
    pub fn live_or_copy(settings: &Settings) -> Result<Self> {
        Self::open(settings, TempDir::new().ok())
    }

    fn open(settings: &Settings, copy_dir: Option<TempDir>) -> Result<Self> {
        let runtime = Runtime::new()?;
        let Some(url) = &settings.store.url else {
            let store =
                DataFolder::of(settings).open_read_only(copy_dir.as_ref().map(TempDir::path))?;
            return Ok(Self {
                store: Arc::new(store),
                clock: Clock::system(),
                runtime,
                _copy_dir: copy_dir,
            });
        };
        let store = runtime.block_on(shared_store::open_read_only(url, settings))?;
        Ok(Self { clock: store.clock(), store, runtime, _copy_dir: None })
    }

    pub fn block_on<T>(&self, call: impl Future<Output = T>) -> T {
        self.runtime.block_on(call)
    }
}
