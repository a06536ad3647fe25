//! The Kafka client: it appends to the two topics, and reads them from an offset.

mod failures;
mod topics;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use rdkafka::admin::AdminClient;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{BaseRecord, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde::Serialize;

use self::failures::{Failures, lacks};
use super::address::Address;
use super::records::{self, MAX_BYTES};
use crate::clock::millis;
use crate::settings;
use crate::store::{Result, StoreError};
use crate::tls::Check;

/// Each topic has one partition, because all writes are ordered in one place.
const PARTITION: i32 = 0;
/// How much a consumer fetches ahead of what has been handled.
const PREFETCH_KIB: usize = 16 << 10;
/// A process that ends waits so long for its last record to be sent.
const FLUSH_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub enum Topic {
    Log,
    /// What nodes ask the writer to write.
    Requests,
}

impl From<KafkaError> for StoreError {
    fn from(error: KafkaError) -> Self {
        Self::new(format!("Kafka: {error}"))
    }
}

pub struct Kafka {
    config: ClientConfig,
    log_topic: String,
    request_topic: String,
    /// It is replaced after a fatal error.
    producer: RwLock<ThreadedProducer<Failures>>,
    admin: Arc<AdminClient<Failures>>,
    failures: Failures,
    unsafe_setting: Mutex<Option<String>>,
    timeout: Duration,
}

fn common_config(address: &Address, settings: &settings::Store) -> ClientConfig {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", address.hosts.join(","))
        .set("client.id", "fanline")
        .set("allow.auto.create.topics", "false")
        .set("enable.metrics.push", "false")
        .set("socket.nagle.disable", "true")
        .set("socket.timeout.ms", client_timeout_ms(settings.timeout))
        .set("socket.connection.setup.timeout.ms", client_timeout_ms(settings.timeout))
        // These three keep the client from adding much to the time that a new leader takes.
        .set("reconnect.backoff.max.ms", "500")
        .set("retry.backoff.max.ms", "250")
        .set("topic.metadata.refresh.interval.ms", "3000");
    let protocol = match (&address.login, address.tls) {
        (None, None) => "plaintext",
        (None, Some(_)) => "ssl",
        (Some(_), None) => "sasl_plaintext",
        (Some(_), Some(_)) => "sasl_ssl",
    };
    config.set("security.protocol", protocol);
    if let Some(login) = &address.login {
        config.set("sasl.mechanism", login.mechanism);
        config.set("sasl.username", &login.user).set("sasl.password", &login.password);
    }
    if let Some(check) = address.tls {
        let names = if check == Check::IssuerAndName { "https" } else { "none" };
        config.set("ssl.endpoint.identification.algorithm", names);
        let roots = settings.ca_file.as_ref().map(|path| path.to_string_lossy());
        // `probe` looks in the usual places for the system's certificates.
        config.set("ssl.ca.location", roots.unwrap_or("probe".into()));
    }
    config
}

/// Within the range that the client accepts.
fn client_timeout_ms(timeout: Duration) -> String {
    millis(timeout).clamp(2_000, 300_000).to_string()
}

fn new_producer(
    config: &ClientConfig,
    timeout: Duration,
    failures: &Failures,
) -> Result<ThreadedProducer<Failures>> {
    let mut config = config.clone();
    config
        .set("acks", "all")
        // It keeps records in order when some have to be sent again.
        .set("enable.idempotence", "true")
        .set("linger.ms", "0")
        .set("batch.size", records::PART_BYTES.to_string())
        .set("delivery.report.only.error", "true")
        .set("queue.buffering.max.kbytes", ((2 * MAX_BYTES) >> 10).to_string())
        .set("request.timeout.ms", client_timeout_ms(timeout))
        .set("message.timeout.ms", client_timeout_ms(timeout));
    Ok(ThreadedProducer::from_config_and_context(&config, failures.clone())?)
}

impl Kafka {
    /// It connects in the background.
    pub fn new(address: &Address, settings: &settings::Store) -> Result<Self> {
        let (config, failures) = (common_config(address, settings), Failures::default());
        Ok(Self {
            producer: new_producer(&config, settings.timeout, &failures)?.into(),
            admin: Arc::new(config.create_with_context(failures.clone())?),
            log_topic: address.name.clone(),
            request_topic: format!("{}-requests", address.name),
            unsafe_setting: Mutex::default(),
            timeout: settings.timeout,
            config,
            failures,
        })
    }

    pub fn name(&self, topic: Topic) -> &str {
        match topic {
            Topic::Log => &self.log_topic,
            Topic::Requests => &self.request_topic,
        }
    }

    /// The error for a call that has timed out.
    pub fn no_answer(&self) -> StoreError {
        self.failures.no_answer(self.timeout)
    }

    /// A login or a permission that a broker has refused lately.
    pub fn refusal_within(&self, period: Duration) -> Option<String> {
        self.failures.refusal_within(period)
    }

    /// Queues a record. Records of one topic arrive in order, but any of them may be lost.
    pub fn append(&self, topic: Topic, record: &impl Serialize) -> Result<()> {
        let bytes = records::encode(record)?;
        let record = BaseRecord::<(), _>::to(self.name(topic)).partition(PARTITION).payload(&bytes);
        let sent = self.producer.read().send(record).map_err(|(error, _)| error);
        if sent
            .as_ref()
            .is_err_and(|error| error.rdkafka_error_code() == Some(RDKafkaErrorCode::Fatal))
        {
            *self.producer.write() = new_producer(&self.config, self.timeout, &self.failures)?;
        }
        Ok(sent?)
    }

    /// Blocks until the queued records are sent, or for a moment.
    pub fn flush(&self) {
        drop(self.producer.read().flush(FLUSH_TIME));
    }

    pub fn read_from(&self, topic: Topic, offset: i64) -> Result<Reader> {
        let mut config = self.config.clone();
        config
            // The client needs a group's name, but it never joins the group and commits no offset.
            .set("group.id", &self.log_topic)
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "error")
            .set("fetch.queue.backoff.ms", "1")
            .set("fetch.error.backoff.ms", "100")
            .set("queued.max.messages.kbytes", PREFETCH_KIB.to_string());
        let consumer: StreamConsumer<_> = config.create_with_context(self.failures.clone())?;
        consumer.assign(&self.place(topic, offset)?)?;
        Ok(Reader { consumer, topic: self.name(topic).into(), failures: self.failures.clone() })
    }

    fn place(&self, topic: Topic, offset: i64) -> Result<TopicPartitionList> {
        let mut place = TopicPartitionList::new();
        place.add_partition_offset(self.name(topic), PARTITION, Offset::Offset(offset))?;
        Ok(place)
    }
}

pub struct Reader {
    consumer: StreamConsumer<Failures>,
    topic: String,
    failures: Failures,
}

/// The topic no longer has the offset that a reader has come to, or does not have it yet.
pub struct OffsetIsGone;

impl Reader {
    /// Waits for the next record, through any outage. Dropping the future loses no record.
    pub async fn next(&self) -> std::result::Result<BorrowedMessage<'_>, OffsetIsGone> {
        use RDKafkaErrorCode::{AutoOffsetReset, LogTruncation, TopicAuthorizationFailed};
        loop {
            match self.consumer.recv().await {
                Ok(message) => return Ok(message),
                Err(error) => match error.rdkafka_error_code() {
                    Some(AutoOffsetReset | LogTruncation) => return Err(OffsetIsGone),
                    Some(TopicAuthorizationFailed) => {
                        self.failures.note_refusal(lacks("Read", &self.topic))
                    }
                    _ => {}
                },
            }
        }
    }
}
