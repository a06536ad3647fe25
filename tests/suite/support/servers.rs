//! The real back ends on throwaway servers. A test that uses them is ignored unless asked for.

use fanline::settings;
use fanline::store::postgres::PostgresStore;
use fanline::timelines::redis::RedisTimelines;
use fanline_testbed::Postgres;

/// Lost writes cannot be seen without cutting the power, and syncing them only slows a test.
pub fn postgres() -> Postgres {
    Postgres::start(&["fsync=off", "shared_buffers=32MB"]).unwrap()
}

/// Deadlines are long, because a test that does not look for a fault must not meet one.
pub async fn postgres_store(url: &str, schema: &str) -> PostgresStore {
    let timeout = std::time::Duration::from_secs(60);
    let settings = settings::Store { schema: schema.into(), timeout, ..Default::default() };
    PostgresStore::open(url, &settings).await.unwrap()
}

/// Each `store_id` has timelines of its own.
pub async fn redis_timelines(
    url: &str,
    store_id: &str,
    settings: &settings::Timelines,
) -> RedisTimelines {
    let settings =
        settings::Timelines { timeout: std::time::Duration::from_secs(60), ..settings.clone() };
    let unchanging = tokio::sync::watch::channel(store_id.to_owned()).1;
    RedisTimelines::connect(url, unchanging, store_id, None, &settings).await.unwrap()
}
