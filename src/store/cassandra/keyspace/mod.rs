//! The Cassandra client. Every call is at `QUORUM`, has a deadline, and is safe to repeat.

mod checks;
mod layout;
mod reads;
mod schema;
mod writes;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use scylla::client::caching_session::{CachingSession, CachingSessionBuilder};
use scylla::client::execution_profile::{ExecutionProfile, ExecutionProfileHandle};
use scylla::client::session_builder::SessionBuilder;
use scylla::deserialize::row::DeserializeRow;
use scylla::policies::speculative_execution::SimpleSpeculativeExecutionPolicy;
use scylla::response::query_result::QueryResult;
use scylla::serialize::batch::BatchValues;
use scylla::serialize::row::SerializeRow;
use scylla::statement::batch::{Batch, BatchType};
use scylla::statement::prepared::PreparedStatement;
use scylla::statement::{Consistency, Statement};
use tokio::sync::{Semaphore, watch};

pub use self::writes::Version;
use super::address::Address;
use super::records::{self, Checkpoint};
use super::silent_after;
use crate::clock::Clock;
use crate::settings;
use crate::store::clock::StoreClock;
use crate::store::{OpenError, Outage, Result, StoreError};
use crate::tls::{PemFile, Tls};

/// So many calls of each kind are in flight at most, but fewer for fan-out, which can wait.
const CALLS_AT_ONCE: usize = 256;
const FANOUT_CALLS_AT_ONCE: usize = 128;
/// A read that has taken this long is also sent to another node, because its own may just have died.
const ASK_ANOTHER_AFTER: Duration = Duration::from_millis(150);
const SCHEMA_AGREEMENT_EVERY: Duration = Duration::from_millis(20);
const STATEMENTS_KEPT: usize = 1_024;

/// A row type that owns its values.
pub trait OwnedRow: for<'frame, 'metadata> DeserializeRow<'frame, 'metadata> {}

impl<R: for<'frame, 'metadata> DeserializeRow<'frame, 'metadata>> OwnedRow for R {}

/// Each kind of call has its own permits, so that a backlog of one does not queue the others.
#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    /// What a request or the writer waits for.
    Reads,
    Applier,
    /// Deliveries to durable timelines, and their rebuilds.
    Fanout,
    /// What is not the store's data: the schema, the nodes' leases and the checks.
    Upkeep,
}

pub struct Keyspace {
    name: String,
    session: CachingSession,
    read_profile: ExecutionProfileHandle,
    /// In the order of [`Traffic`].
    permits: [Semaphore; 4],
    answered: AtomicU64,
    /// These two leave out upkeep.
    partitions_read: AtomicU64,
    partitions_written: AtomicU64,
    timeout: Duration,
    clock: Arc<StoreClock>,
    /// Cassandra has stopped answering, so calls fail at once instead of waiting for their deadlines.
    is_silent: watch::Sender<bool>,
    /// What is wrong, while some node could lose a write. Nothing is written meanwhile.
    unsafe_setting: Mutex<Option<String>>,
}

fn cassandra_error(error: impl std::fmt::Display) -> StoreError {
    StoreError::new(format!("Cassandra: {error}"))
}

fn cannot_connect(error: impl ToString) -> StoreError {
    // The rest is advice on the driver's own API.
    let error = error.to_string();
    let cause = error.split(" You can use").next().unwrap_or_default().trim_end_matches('.');
    cassandra_error(format!(
        "{cause}; store.url must name the nodes, and have the login and the TLS that they ask for"
    ))
}

fn rows_of<R: OwnedRow>(result: QueryResult) -> Result<Vec<R>> {
    let result = result.into_rows_result().map_err(cassandra_error)?;
    let rows = result.rows::<R>().map_err(cassandra_error)?;
    rows.collect::<std::result::Result<_, _>>().map_err(cassandra_error)
}

impl Keyspace {
    pub async fn connect(
        address: &Address,
        settings: &settings::Store,
    ) -> std::result::Result<Self, OpenError> {
        let timeout = settings.timeout;
        let profile = || {
            ExecutionProfile::builder()
                .consistency(Consistency::Quorum)
                .request_timeout(Some(timeout))
        };
        let mut builder = SessionBuilder::new()
            .known_nodes(&address.hosts)
            .connection_timeout(timeout)
            .keyspaces_to_fetch([&address.name])
            // What is left is enough to send each call to a node that holds its partition.
            .fetch_full_schema_metadata(false)
            .schema_agreement_interval(SCHEMA_AGREEMENT_EVERY)
            .default_execution_profile_handle(profile().build().into_handle());
        if let Some(login) = &address.login {
            builder = builder.user(&login.user, &login.password);
        }
        if let Some(check) = address.tls {
            let roots =
                settings.ca_file.clone().map(|path| PemFile { setting: "store.ca_file", path });
            let config = Tls { check, roots, ..Tls::default() }.client_config();
            let config = config.map_err(|error| OpenError::Url(error.to_string()))?;
            builder = builder.tls_context(Some(Arc::new(config)));
        }
        let session = tokio::time::timeout(timeout * 2, builder.build()).await;
        let session = session.map_err(|_| no_answer())?.map_err(cannot_connect)?;
        let speculation = SimpleSpeculativeExecutionPolicy {
            max_retry_count: 2,
            retry_interval: ASK_ANOTHER_AFTER,
        };
        let session = CachingSessionBuilder::new(session).max_capacity(STATEMENTS_KEPT);
        let keyspace = Self {
            name: address.name.clone(),
            session: session.use_cached_result_metadata(true).build(),
            read_profile: profile()
                .speculative_execution_policy(Some(Arc::new(speculation)))
                .build()
                .into_handle(),
            permits: [CALLS_AT_ONCE, CALLS_AT_ONCE, FANOUT_CALLS_AT_ONCE, CALLS_AT_ONCE]
                .map(Semaphore::new),
            answered: AtomicU64::new(0),
            partitions_read: AtomicU64::new(0),
            partitions_written: AtomicU64::new(0),
            timeout,
            clock: StoreClock::new(0),
            is_silent: watch::Sender::new(false),
            unsafe_setting: Mutex::default(),
        };
        let asked = Instant::now();
        let now: Vec<(i64,)> = keyspace
            .rows(Traffic::Upkeep, "SELECT toUnixTimestamp(now()) FROM system.local", ())
            .await?;
        keyspace.clock.set(now.first().map_or(0, |(now_ms,)| now_ms.cast_unsigned()), asked);
        Ok(keyspace)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn clock(&self) -> Clock {
        self.clock.clone().into_clock()
    }

    /// In `cql`, `fanline.` stands for the keyspace.
    fn statement(&self, cql: &str) -> Statement {
        let mut statement = Statement::new(cql.replace("fanline.", &format!("\"{}\".", self.name)));
        statement.set_is_idempotent(true);
        statement
    }

    async fn prepare(&self, cql: &str) -> Result<PreparedStatement> {
        self.call(Traffic::Upkeep, self.session.add_prepared_statement(&self.statement(cql))).await
    }

    fn read_statement(&self, cql: &str) -> Statement {
        let mut statement = self.statement(cql);
        statement.set_execution_profile_handle(Some(self.read_profile.clone()));
        statement
    }

    async fn call<T, E: std::fmt::Display>(
        &self,
        traffic: Traffic,
        call: impl Future<Output = std::result::Result<T, E>>,
    ) -> Result<T> {
        let in_turn = async {
            let _permit = self.permits[traffic as usize].acquire().await;
            call.await
        };
        let mut is_silent = self.is_silent.subscribe();
        tokio::select! {
            biased;
            _ = is_silent.wait_for(|&it| it) => Err(StoreError::new(Outage)),
            answer = tokio::time::timeout(self.timeout, in_turn) => {
                let answer = answer.map_err(|_| no_answer())?.map_err(cassandra_error)?;
                self.answered.fetch_add(1, Relaxed);
                Ok(answer)
            }
        }
    }

    pub async fn rows<R: OwnedRow>(
        &self,
        traffic: Traffic,
        cql: &str,
        values: impl SerializeRow,
    ) -> Result<Vec<R>> {
        self.partitions_read.fetch_add((traffic != Traffic::Upkeep).into(), Relaxed);
        rows_of(
            self.call(traffic, self.session.execute_unpaged(self.read_statement(cql), values))
                .await?,
        )
    }

    /// Upkeep goes on whatever the settings are, because a lease may be lost without harm.
    fn begin_write(&self, traffic: Traffic, partitions: usize) -> Result<()> {
        if traffic != Traffic::Upkeep {
            self.unsafe_setting().map(StoreError::new).map_or(Ok(()), Err)?;
            self.partitions_written.fetch_add(partitions as u64, Relaxed);
        }
        Ok(())
    }

    pub async fn write(
        &self,
        traffic: Traffic,
        cql: &str,
        values: impl SerializeRow,
    ) -> Result<()> {
        self.begin_write(traffic, 1)?;
        self.call(traffic, self.session.execute_unpaged(self.statement(cql), values))
            .await
            .map(drop)
    }

    /// Runs statements on one partition as one atomic write. Each comes with how often it is run.
    pub async fn write_together(
        &self,
        traffic: Traffic,
        statements: &[(&str, usize)],
        values: impl BatchValues,
    ) -> Result<()> {
        self.begin_write(traffic, 1)?;
        let call = async {
            let mut batch = Batch::new(BatchType::Unlogged);
            batch.set_is_idempotent(true);
            for &(cql, times) in statements {
                let prepared = self.session.add_prepared_statement(&self.statement(cql)).await?;
                (0..times).for_each(|_| batch.append_statement(prepared.clone()));
            }
            self.session.get_session().batch(&batch, values).await
        };
        self.call(traffic, call).await.map(drop)
    }

    /// The last batch that is wholly in the tables. This call is made even while Cassandra is silent, and
    /// so finds out when that ends. It also sets the clock.
    pub async fn read_watermark(&self) -> Result<Option<Checkpoint>> {
        let cql = "SELECT checkpoint, toUnixTimestamp(now()) FROM fanline.watermark WHERE one = 1";
        let (asked, call) =
            (Instant::now(), self.session.execute_unpaged(self.read_statement(cql), ()));
        let answer = tokio::time::timeout(self.timeout, call).await.map_err(|_| no_answer())?;
        let row = rows_of::<(Vec<u8>, i64)>(answer.map_err(cassandra_error)?)?.pop();
        self.answered.fetch_add(1, Relaxed);
        if self.is_silent.send_if_modified(std::mem::take) {
            tracing::info!("Cassandra answers again");
        }
        let Some((checkpoint, now_ms)) = row else { return Ok(None) };
        self.clock.set(now_ms.cast_unsigned(), asked);
        Ok(Some(records::decode(&checkpoint)?))
    }

    /// The batch's number is the write's timestamp, so an applier that is late cannot move it back.
    pub async fn write_watermark(&self, checkpoint: &Checkpoint) -> Result<()> {
        let cql = "INSERT INTO fanline.watermark (one, batch_number, log_offset, checkpoint) VALUES (1, ?, ?, ?) USING TIMESTAMP ?";
        let number = checkpoint.number.cast_signed();
        self.write(
            Traffic::Applier,
            cql,
            (number, checkpoint.offset, records::encode(checkpoint)?, number),
        )
        .await
    }

    /// Tells the keyspace from one of the same name in another cluster. Clusters often have the same name too,
    /// so this goes by one of the nodes.
    pub fn full_name(&self) -> String {
        let cluster = self.session.get_session().get_cluster_state();
        let host = cluster.get_nodes_info().iter().map(|node| node.host_id).min();
        format!("the keyspace {} on the Cassandra node {}", self.name, host.unwrap_or_default())
    }

    pub fn partitions_read(&self) -> u64 {
        self.partitions_read.load(Relaxed)
    }

    pub fn partitions_written(&self) -> u64 {
        self.partitions_written.load(Relaxed)
    }

    pub fn is_silent(&self) -> bool {
        *self.is_silent.borrow()
    }

    /// Counts Cassandra as silent once no call has been answered for a while.
    /// That time is counted in several periods, because a single one also passes without an answer when
    /// this process was paused.
    pub async fn keep_watching_for_silence(&self) {
        let period = silent_after(self.timeout) / 4;
        let answers = || self.answered.load(Relaxed);
        let mut quiet_periods = 0;
        loop {
            let before = answers();
            tokio::time::sleep(period).await;
            quiet_periods = if answers() == before { quiet_periods + 1 } else { 0 };
            if quiet_periods >= 4 && !self.is_silent.send_replace(true) {
                tracing::error!(
                    "Cassandra does not answer: what this node does not have in memory cannot be read"
                );
            }
        }
    }
}

fn no_answer() -> StoreError {
    StoreError::new("Cassandra did not answer within store.timeout")
}
