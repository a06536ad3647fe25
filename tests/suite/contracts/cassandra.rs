//! The contracts on Cassandra and Kafka.

use std::sync::Arc;

use fanline::settings;
use fanline::store::Store;
use fanline::store::cassandra::CassandraStore;
use fanline::timelines::Timelines;
use fanline::timelines::tiered::TieredTimelines;
use fanline_testbed::Redis;
use parking_lot::Mutex;

use super::{store, timelines};
use crate::support::cassandra::Place;
use crate::support::servers;

store::suite!(tables, super::Place::new(), ignore = "needs servers");
timelines::suite!(durable, super::Durable::new(false), ignore = "needs servers");
timelines::suite!(durable_with_heads, super::Durable::new(true), ignore = "needs servers");

impl store::Backend for Place {
    async fn connect(&self) -> Arc<dyn Store> {
        self.open().await
    }
}

struct Durable {
    /// The stores go before their keyspaces do.
    used: Mutex<Vec<(Arc<CassandraStore>, Place)>>,
    heads: Option<Redis>,
}

impl Durable {
    fn new(has_heads: bool) -> Self {
        Self { used: Mutex::default(), heads: has_heads.then(|| Redis::start(&[]).unwrap()) }
    }
}

impl timelines::Backend for Durable {
    fn has_heads(&self) -> bool {
        self.heads.is_some()
    }

    async fn timelines(&self, settings: &settings::Timelines) -> Box<dyn Timelines> {
        let place = Place::new();
        let (store, name) = (place.open().await, place.name.clone());
        let durable = store.timelines(settings);
        self.used.lock().push((store, place));
        let Some(redis) = &self.heads else { return Box::new(durable) };
        let settings = settings::Timelines {
            durable: true,
            head: settings.cap.div_ceil(2),
            ..settings.clone()
        };
        let heads = servers::redis_timelines(&redis.url(), &name, &settings).await;
        Box::new(TieredTimelines {
            durable: Arc::new(durable),
            heads: Arc::new(heads),
            head_cap: settings.head,
        })
    }
}
