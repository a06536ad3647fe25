//! What every back end must do. To hold a new one to it, add a line here.

#[cfg(feature = "cassandra")]
mod cassandra;
mod embedded;
mod networked;
mod store;
mod timelines;

use std::sync::Arc;

use fanline::settings;
use fanline::store::Store;
use fanline::store::sqlite::SqliteStore;
use fanline::timelines::Timelines;
use fanline::timelines::memory::MemoryTimelines;
use fanline_testbed::{PgBouncer, Postgres, Redis, RedisCluster};
use tempfile::TempDir;

use crate::support::servers;

store::suite!(sqlite, super::SqliteFolder::new(), cfg(test));
store::suite!(postgres, super::servers::postgres(), ignore = "needs servers");
store::suite!(pgbouncer, super::Pooled::new(), ignore = "needs servers");
timelines::suite!(memory, super::InProcess, cfg(test));
timelines::suite!(redis, super::Redis::start(&[]).unwrap(), ignore = "needs servers");
timelines::suite!(redis_cluster, super::RedisCluster::start().unwrap(), ignore = "needs servers");

struct SqliteFolder(TempDir);

impl SqliteFolder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl store::Backend for SqliteFolder {
    async fn connect(&self) -> Arc<dyn Store> {
        Arc::new(SqliteStore::open(&self.0.path().join("db")).unwrap())
    }
}

impl store::Backend for Postgres {
    async fn connect(&self) -> Arc<dyn Store> {
        Arc::new(servers::postgres_store(&self.url(), "fanline").await)
    }
}

struct Pooled {
    pooler: PgBouncer,
    _postgres: Postgres,
}

impl Pooled {
    fn new() -> Self {
        let postgres = servers::postgres();
        Self { pooler: PgBouncer::start(&postgres).unwrap(), _postgres: postgres }
    }
}

impl store::Backend for Pooled {
    /// In a schema whose name is a reserved word.
    async fn connect(&self) -> Arc<dyn Store> {
        Arc::new(servers::postgres_store(&Postgres::url_at(self.pooler.port), "user").await)
    }
}

struct InProcess;

impl timelines::Backend for InProcess {
    async fn timelines(&self, settings: &settings::Timelines) -> Box<dyn Timelines> {
        Box::new(MemoryTimelines::new(settings))
    }
}

async fn fresh_timelines(url: String, settings: &settings::Timelines) -> Box<dyn Timelines> {
    Box::new(servers::redis_timelines(&url, &fastrand::u64(..).to_string(), settings).await)
}

impl timelines::Backend for Redis {
    async fn timelines(&self, settings: &settings::Timelines) -> Box<dyn Timelines> {
        fresh_timelines(self.url(), settings).await
    }
}

impl timelines::Backend for RedisCluster {
    async fn timelines(&self, settings: &settings::Timelines) -> Box<dyn Timelines> {
        fresh_timelines(self.url(), settings).await
    }
}
