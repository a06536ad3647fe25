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
use crate::settings::{Role, Settings};
use crate::store::StoreError;
use crate::store::archive::Archive;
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

    /// Adds the timelines and the ranker, and joins the other nodes.
    pub async fn backends(&self, settings: &Settings) -> Result<Backends> {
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
        };
        let Self::Shared(Opened { store, durable_timelines }) = self else { return Ok(backends) };
        let delivers = settings.node.role != Role::Api;
        let Some(url) = &settings.timelines.url else {
            let lease = Lease::join(store.clone(), None, delivers).await?;
            backends.peers = Some(Peers::new(None, lease.node_id(), lease.first_nodes.clone()));
            backends.lease = Some(lease);
            return Ok(backends);
        };
        store.wait_for_running_nodes().await?;
        let redis =
            RedisTimelines::connect(url, store.id(), &store.family(), &settings.timelines).await;
        let redis = Arc::new(redis.context("cannot use timelines.url")?);
        let lease = Lease::join(store.clone(), Some(redis.name().into()), delivers).await?;
        let peers = Peers::new(Some(redis.clone()), lease.node_id(), lease.first_nodes.clone());
        // The other nodes must know of this one before it writes. A node that is cut off from the
        // store watches only the writers that it knows of, so it would miss ours and go on serving
        // stale answers.
        if !peers.announce().await {
            tracing::warn!(
                "Redis does not answer, so this node waits until the others have seen it in the \
                 store; that takes feed.stale_limit if one has just crashed or is cut off"
            );
            lease.wait_until_known(self.clock().now_ms(), settings.feed.stale_limit).await?;
        }
        backends.peers = Some(peers);
        backends.timelines = match durable_timelines.clone() {
            Some(durable) => Arc::new(TieredTimelines {
                durable,
                heads: redis,
                head_cap: settings.timelines.head_cap(),
            }),
            None => redis,
        };
        backends.lease = Some(lease);
        Ok(backends)
    }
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
