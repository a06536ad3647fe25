//! Real servers on loopback ports, each in a throwaway folder, and stopped when it is dropped.
//! `testbed/install` installs their programs.

mod cassandra;
mod certificates;
mod http;
mod java;
mod kafka;
mod mirror;
mod nginx;
mod postgres;
mod process;
mod prometheus;
mod proxy;
mod ranker;
mod redis;
mod webhook;

pub use self::cassandra::{Cassandra, CassandraOptions};
pub use self::certificates::Certificates;
pub use self::java::Tuning;
pub use self::kafka::{Kafka, KafkaOptions, KafkaSecurity};
pub use self::mirror::Mirror;
pub use self::nginx::Nginx;
pub use self::postgres::{PgBouncer, Postgres};
pub use self::process::{Signal, free_port, output, signal, wait_until};
pub use self::prometheus::Prometheus;
pub use self::proxy::{Direction, Proxy};
pub use self::ranker::{Conduct, Heard, Ranker};
pub use self::redis::{Redis, RedisCluster};
pub use self::webhook::{Reply, Webhook, WebhookCall};
