//! Opens the store, the timelines and the ranker that the settings name.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::data_folder::{DataFolder, Lock};
use crate::clock::Clock;
use crate::engine::Backends;
use crate::fanout::Lease;
use crate::ranking;
use crate::settings::{Role, Settings};
use crate::store::Store;
use crate::store::postgres::PostgresStore;
use crate::timelines::Timelines;
use crate::timelines::memory::MemoryTimelines;
use crate::timelines::redis::RedisTimelines;

pub enum Opened {
    Folder(Lock, Arc<dyn Store>),
    Postgres(Arc<PostgresStore>),
}

impl Opened {
    /// `niceness` is for the threads of an embedded store.
    pub async fn new(settings: &Settings, niceness: u8) -> Result<Self> {
        let Some(url) = &settings.store.url else {
            let (lock, mut store) = DataFolder::of(settings).open()?;
            store.set_niceness(niceness);
            return Ok(Self::Folder(lock, Arc::new(store)));
        };
        let store = PostgresStore::open(url, &settings.store).await;
        Ok(Self::Postgres(Arc::new(store.context("cannot open store.url")?)))
    }

    pub fn store(&self) -> Arc<dyn Store> {
        match self {
            Self::Folder(_, store) => store.clone(),
            Self::Postgres(store) => store.clone(),
        }
    }

    pub fn clock(&self) -> Clock {
        match self {
            Self::Folder(..) => Clock::system(),
            Self::Postgres(store) => store.clock(),
        }
    }

    /// Adds the timelines and the ranker, and joins the other nodes.
    pub async fn backends(&self, settings: &Settings) -> Result<Backends> {
        let ranker = ranking::ranker(&settings.ranking).context("cannot use ranking.url")?;
        if let Some(path) = &settings.ranking.shadow_log {
            let opened = File::options().append(true).create(true).open(path);
            opened.with_context(|| {
                format!("cannot write to {} (ranking.shadow_log)", path.display())
            })?;
        }
        let (timelines, name): (Arc<dyn Timelines>, _) = match (self, &settings.timelines.url) {
            (Self::Postgres(store), Some(url)) => {
                let redis = RedisTimelines::connect(url, store.id(), &settings.timelines).await;
                let redis = Arc::new(redis.context("cannot use timelines.url")?);
                (redis.clone(), Some(redis.name().into()))
            }
            _ => (Arc::new(MemoryTimelines::new(&settings.timelines)), None),
        };
        let lease = match self {
            Self::Postgres(store) => {
                Some(Lease::join(store.clone(), name, settings.node.role != Role::Api).await?)
            }
            Self::Folder(..) => None,
        };
        Ok(Backends { store: self.store(), timelines, ranker, clock: self.clock(), lease })
    }
}
