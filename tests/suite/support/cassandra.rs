//! Stores on one Cassandra node and one Kafka broker, which all tests share because they start slowly.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fanline::settings::{self, Settings};
use fanline::store::archive::Archive;
use fanline::store::cassandra::CassandraStore;
use fanline::timelines::Timelines;
use fanline_testbed::{Cassandra, CassandraOptions, Kafka, KafkaOptions, wait_until};
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::deserialize::row::DeserializeRow;
use scylla::statement::Statement;

use super::ground::{Kind, RigStore, StoreKind, in_real_time};

/// It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);
/// The least that Fanline accepts of a topic on one broker.
pub const SAFE_TOPIC: [(&str, &str); 3] =
    [("retention.ms", "-1"), ("flush.messages", "1"), ("segment.ms", "1000")];

pub struct Servers {
    pub cassandra: Vec<Cassandra>,
    pub kafka: Vec<Kafka>,
}

impl Servers {
    /// Starts so many of each.
    pub fn start(count: u8, cassandra: &CassandraOptions, kafka: &KafkaOptions) -> Self {
        let servers = std::thread::scope(|scope| {
            let brokers = scope.spawn(|| Kafka::cluster(count.into(), kafka).unwrap());
            let mut nodes = vec![Cassandra::start(cassandra.clone()).unwrap()];
            for number in 2..=count {
                nodes.push(nodes[0].start_node(number, cassandra.clone()).unwrap());
            }
            Self { cassandra: nodes, kafka: brokers.join().unwrap() }
        });
        // A node takes connections before it has heard of the others.
        for node in servers.cassandra.iter().filter(|_| count > 1) {
            let mut place = servers.new_place();
            place.cassandra = vec![node.address()];
            let known = || in_real_time(place.session()).get_cluster_state().get_nodes_info().len();
            wait_until("Cassandra's nodes know each other", || Ok(known() == usize::from(count)))
                .unwrap();
        }
        servers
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
            name: format!("feeds_{}_", COUNT.fetch_add(1, Relaxed)),
            cassandra: self.cassandra.iter().map(Cassandra::address).collect(),
            kafka: self.kafka.iter().map(Kafka::address).collect(),
            is_dropped_after_use: false,
        }
    }
}

/// The name of a keyspace and of a topic that no other test uses. Names that begin with it are the test's too.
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

    /// On the shared servers, for the one test that needs this very name.
    pub fn named(name: &str) -> Self {
        let mut place = Self::new();
        place.name = name.into();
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
        (settings.store.replicas, settings.store.timeout) = (self.kafka.len(), PATIENCE);
        settings
    }

    pub async fn open(&self) -> Arc<CassandraStore> {
        Arc::new(CassandraStore::open(&self.settings()).await.unwrap())
    }

    pub async fn session(&self) -> Session {
        SessionBuilder::new()
            .known_nodes(&self.cassandra)
            .fetch_schema_metadata(false)
            .auto_await_schema_agreement(false)
            .build()
            .await
            .unwrap()
    }

    /// In `cql`, `KEYSPACE_NAME` stands for the keyspace.
    pub fn cql<R: for<'a, 'b> DeserializeRow<'a, 'b> + Send>(&self, cql: &str) -> Vec<R> {
        let mut statement = Statement::new(cql.replace("KEYSPACE_NAME", &self.name));
        statement.set_consistency(scylla::statement::Consistency::Quorum);
        statement.set_request_timeout(Some(PATIENCE * 2));
        in_real_time(async {
            let result = self.session().await.query_unpaged(statement, ()).await.unwrap();
            let Ok(rows) = result.into_rows_result() else { return Vec::new() };
            rows.rows().unwrap().map(Result::unwrap).collect()
        })
    }

    pub fn run_cql(&self, cql: &str) {
        self.cql::<scylla::value::Row>(cql);
    }

    pub fn run_all(&self, statements: Vec<&str>) {
        in_real_time(async {
            let session = self.session().await;
            for cql in statements {
                session.query_unpaged(cql, ()).await.unwrap();
            }
        });
    }

    pub fn kafka_config(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", self.kafka.join(",")).clone()
    }

    pub fn kafka_admin(&self) -> AdminClient<DefaultClientContext> {
        self.kafka_config().create().unwrap()
    }

    /// Creates the log topic with these settings, and Kafka's defaults for all others.
    pub fn create_topic(&self, settings: &[(&str, &str)]) {
        let topic = NewTopic::new(&self.name, 1, TopicReplication::Fixed(1));
        let topic = settings.iter().fold(topic, |topic, (name, value)| topic.set(name, value));
        let answer = in_real_time(self.kafka_admin().create_topics([&topic], &AdminOptions::new()));
        answer.unwrap().remove(0).unwrap();
    }

    /// The records of the topic whose name is the log's and this suffix.
    pub fn records(&self, suffix: &str) -> Vec<Vec<u8>> {
        let consumer: BaseConsumer = self.kafka_config().set("group.id", "tests").create().unwrap();
        let (topic, mut start) = (self.name.clone() + suffix, TopicPartitionList::new());
        start.add_partition_offset(&topic, 0, Offset::Beginning).unwrap();
        consumer.assign(&start).unwrap();
        let (first, end) = consumer.fetch_watermarks(&topic, 0, PATIENCE).unwrap();
        (first..end)
            .map(|_| consumer.poll(PATIENCE).unwrap().unwrap().payload().unwrap().into())
            .collect()
    }

    pub fn append(&self, suffix: &str, records: impl IntoIterator<Item = Vec<u8>>) {
        let producer: BaseProducer =
            self.kafka_config().set("enable.idempotence", "true").create().unwrap();
        for record in records {
            producer
                .send(BaseRecord::<(), _>::to(&(self.name.clone() + suffix)).payload(&record))
                .map_err(|it| it.0)
                .unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }

    pub fn has_topic(&self) -> bool {
        let all = self.kafka_admin().inner().fetch_metadata(None, PATIENCE).unwrap();
        all.topics().iter().any(|it| it.name() == self.name)
    }

    /// It does what the writer does after `log.retention`.
    pub fn trim_log_below(&self, offset: i64) {
        let mut place = TopicPartitionList::new();
        place.add_partition_offset(&self.name, 0, Offset::Offset(offset)).unwrap();
        in_real_time(self.kafka_admin().delete_records(&place, &AdminOptions::new())).unwrap();
    }

    pub fn delete_topics(&self) {
        self.delete_topics_that(|name| name.starts_with(&self.name));
    }

    pub fn delete_topics_that(&self, is_chosen: impl Fn(&str) -> bool) {
        let admin = self.kafka_admin();
        let all = admin.inner().fetch_metadata(None, PATIENCE).unwrap();
        let own: Vec<_> =
            all.topics().iter().map(|it| it.name()).filter(|it| is_chosen(it)).collect();
        if !own.is_empty() {
            in_real_time(admin.delete_topics(&own, &AdminOptions::new())).unwrap();
        }
    }

    /// Gives the log topic these settings, and Kafka's defaults for all others.
    pub fn set_topic(&self, settings: &[(&str, &str)]) {
        let change = AlterConfig::new(ResourceSpecifier::Topic(&self.name));
        let change = settings.iter().fold(change, |change, (name, value)| change.set(name, value));
        let answer =
            in_real_time(self.kafka_admin().alter_configs([&change], &AdminOptions::new()));
        answer.unwrap().remove(0).unwrap();
    }

    /// The offset of the log's first record that is not trimmed.
    pub fn log_start(&self) -> i64 {
        self.kafka_admin().inner().fetch_watermarks(&self.name, 0, PATIENCE).unwrap().0
    }

    pub fn leading_broker(&self) -> usize {
        let metadata =
            self.kafka_admin().inner().fetch_metadata(Some(&self.name), PATIENCE).unwrap();
        metadata.topics()[0].partitions()[0].leader() as usize
    }
}

/// Cassandra slows down with every table that it holds.
impl Drop for Place {
    fn drop(&mut self) {
        if self.is_dropped_after_use && !std::thread::panicking() {
            let keyspaces =
                self.cql::<(String,)>("SELECT keyspace_name FROM system_schema.keyspaces");
            for (name,) in keyspaces.iter().filter(|(name,)| name.starts_with(&self.name)) {
                self.run_cql(&format!("DROP KEYSPACE {name}"));
            }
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
/// other's writer. The first is the writer until the second runs an import. It has no room in its cache, and so
/// decides every write from Cassandra, the overlay and the batches that are on their way.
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
        let first = Arc::new(in_real_time(CassandraStore::open(&settings)).unwrap());
        let second = in_real_time(place.open());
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
