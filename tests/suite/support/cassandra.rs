//! Stores on one Cassandra node and one Kafka broker, which all tests share because they start slowly.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fanline::settings::{self, Settings};
use fanline::store::archive::Archive;
use fanline::store::cassandra::CassandraStore;
use fanline::timelines::Timelines;
use fanline_testbed::{Cassandra, CassandraOptions, Kafka, KafkaOptions};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::deserialize::row::DeserializeRow;
use scylla::statement::Statement;

use super::ground::{Kind, RigStore, StoreKind, in_real_time};

pub struct Servers {
    pub cassandra: Vec<Cassandra>,
    pub kafka: Vec<Kafka>,
}

impl Servers {
    /// Starts so many of each.
    pub fn start(count: u8, cassandra: &CassandraOptions, kafka: &KafkaOptions) -> Self {
        std::thread::scope(|scope| {
            let brokers = scope.spawn(|| Kafka::cluster(count.into(), kafka).unwrap());
            let mut nodes = vec![Cassandra::start(cassandra.clone()).unwrap()];
            for number in 2..=count {
                nodes.push(nodes[0].start_node(number, cassandra.clone()).unwrap());
            }
            Self { cassandra: nodes, kafka: brokers.join().unwrap() }
        })
    }

    /// A test must not stop or freeze these.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Servers> = LazyLock::new(|| {
            let options = CassandraOptions { skips_schema_sync: true, ..Default::default() };
            Servers::start(1, &options, &KafkaOptions::default())
        });
        &SHARED
    }

    pub fn new_place(&self) -> Place {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Place {
            name: format!("feeds_{}", COUNT.fetch_add(1, Relaxed)),
            cassandra: self.cassandra.iter().map(Cassandra::address).collect(),
            kafka: self.kafka.iter().map(Kafka::address).collect(),
            is_dropped_after_use: false,
        }
    }
}

/// The name of a keyspace and of a topic that no other test uses.
pub struct Place {
    pub name: String,
    cassandra: Vec<String>,
    kafka: Vec<String>,
    is_dropped_after_use: bool,
}

impl Place {
    /// On the shared servers.
    pub fn new() -> Self {
        let mut place = Servers::shared().new_place();
        place.is_dropped_after_use = true;
        place
    }

    pub fn store_url(&self) -> String {
        format!("cassandra://{}/{}", self.cassandra.join(","), self.name)
    }

    pub fn log_url(&self) -> String {
        format!("kafka://{}/{}", self.kafka.join(","), self.name)
    }

    pub fn variables(&self) -> Vec<(&'static str, String)> {
        vec![
            ("FANLINE_STORE_URL", self.store_url()),
            ("FANLINE_STORE_LOG_URL", self.log_url()),
            ("FANLINE_STORE_REPLICAS", self.kafka.len().to_string()),
        ]
    }

    /// Deadlines are long, because a test that does not look for a fault must not meet one.
    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        (settings.store.url, settings.store.log_url) =
            (Some(self.store_url()), Some(self.log_url()));
        (settings.store.replicas, settings.store.timeout) =
            (self.kafka.len(), Duration::from_secs(60));
        settings
    }

    pub async fn open(&self) -> Arc<CassandraStore> {
        Arc::new(CassandraStore::open(&self.settings()).await.unwrap())
    }

    pub async fn session(&self) -> Session {
        SessionBuilder::new()
            .known_nodes(&self.cassandra)
            .fetch_schema_metadata(false)
            .build()
            .await
            .unwrap()
    }

    /// In `cql`, `KEYSPACE_NAME` stands for the keyspace.
    pub fn cql<R: for<'a, 'b> DeserializeRow<'a, 'b> + Send>(&self, cql: &str) -> Vec<R> {
        let mut statement = Statement::new(cql.replace("KEYSPACE_NAME", &self.name));
        statement.set_consistency(scylla::statement::Consistency::Quorum);
        statement.set_request_timeout(Some(Duration::from_secs(120)));
        in_real_time(async {
            let result = self.session().await.query_unpaged(statement, ()).await.unwrap();
            let Ok(rows) = result.into_rows_result() else { return Vec::new() };
            rows.rows().unwrap().map(Result::unwrap).collect()
        })
    }

    pub fn run_cql(&self, cql: &str) {
        self.cql::<scylla::value::Row>(cql);
    }

    pub fn kafka_config(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", self.kafka.join(",")).clone()
    }

    pub fn kafka_admin(&self) -> AdminClient<DefaultClientContext> {
        self.kafka_config().create().unwrap()
    }

    pub fn delete_topics(&self) {
        let (admin, requests) = (self.kafka_admin(), format!("{}-requests", self.name));
        in_real_time(admin.delete_topics(&[&self.name, &requests], &AdminOptions::new())).unwrap();
    }
}

/// Cassandra slows down with every table that it holds.
impl Drop for Place {
    fn drop(&mut self) {
        if self.is_dropped_after_use && !std::thread::panicking() {
            self.run_cql("DROP KEYSPACE IF EXISTS KEYSPACE_NAME");
            self.delete_topics();
        }
    }
}

impl Kind {
    pub fn cassandra() -> Self {
        Self { store: Arc::new(SharedServers), ..Self::embedded() }
    }
}

struct SharedServers;

/// Two processes' connections, which the nodes that start take in turn. So one node's writes go through the
/// other's writer. The second has no room in its cache, and decides every write from Cassandra and the overlay.
struct TwoConnections {
    stores: [Arc<CassandraStore>; 2],
    opened: AtomicUsize,
    _place: Place,
}

impl StoreKind for SharedServers {
    fn new_store(&self, _: &Settings) -> Box<dyn RigStore> {
        let place = Place::new();
        let mut settings = place.settings();
        settings.store.writer_cache = 1;
        let first = in_real_time(place.open());
        let second = Arc::new(in_real_time(CassandraStore::open(&settings)).unwrap());
        Box::new(TwoConnections {
            stores: [first, second],
            opened: AtomicUsize::new(0),
            _place: place,
        })
    }
}

impl RigStore for TwoConnections {
    fn open(&self) -> Arc<dyn Archive> {
        self.stores[self.opened.fetch_add(1, Relaxed) % 2].clone()
    }

    fn durable_timelines(&self, settings: &settings::Timelines) -> Arc<dyn Timelines> {
        Arc::new(self.stores[0].timelines(settings))
    }
}
