//! Connections, and a bound on the time and the number of the calls that use them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use deadpool::Runtime;
use deadpool::managed::{self, Manager, Metrics, PoolError, RecycleError, RecycleResult};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::FromSqlOwned;

use super::connect::{Connection, Connector};
use super::params::{Param, typed};
use super::rows::{CallResult, Fault, RowClient};
use super::schema::Schema;
use crate::store::rounds::{BetweenRounds, Fetched, Remote};
use crate::store::tables::{Changes, Source};
use crate::store::{Busy, MAX_WAITING, Outage, Result, StoreError};

/// Each try waits a second for the write lock.
const COMMIT_TRIES: usize = 10;
/// A commit that holds the write lock while it waits for a synchronous standby.
const WAITING_COMMIT: &str = "SELECT FROM fanline.fn_lock_holder() WHERE o_wait = 'SyncRep'";
/// Lifts the role's timeouts for one transaction. The last one exists only from PostgreSQL 17.
pub const NO_TIMEOUTS: &str = "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;
    SET LOCAL idle_in_transaction_session_timeout = 0;
    SELECT set_config('transaction_timeout', '0', true)
    WHERE current_setting('transaction_timeout', true) IS NOT NULL";

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The log is read all the time, so this pool sees an outage first. The others then fail at once.
    Log,
    Reads,
    Writes,
}

pub struct Pool {
    connections: managed::Pool<Opener>,
    permits: Semaphore,
    server: Arc<Server>,
    purpose: Purpose,
    /// Older connections are discarded, since the same fault may have killed them silently.
    last_broken_at: Mutex<Instant>,
}

type Pooled = managed::Object<Opener>;

/// What a store's pools have in common.
pub struct Server {
    pub schema: Schema,
    connector: Connector,
    timeout: Duration,
    /// What the log's pool has found.
    is_unreachable: AtomicBool,
    last_broken_at: Mutex<Instant>,
}

impl Server {
    pub fn new(schema: Schema, connector: Connector, timeout: Duration) -> Self {
        Self {
            schema,
            connector,
            timeout,
            is_unreachable: false.into(),
            last_broken_at: Instant::now().into(),
        }
    }

    async fn commit_waits_for_standby(&self) -> Result<bool> {
        let sql = self.schema.qualify(&format!("SELECT EXISTS ({WAITING_COMMIT})"));
        let db = self.connector.connect().await?;
        Ok(db.query_typed_one(&sql, &[]).await?.try_get(0)?)
    }
}

struct Opener(Arc<Server>);

impl Manager for Opener {
    type Type = Connection;
    type Error = StoreError;

    async fn create(&self) -> Result<Connection> {
        self.0.connector.connect().await
    }

    async fn recycle(&self, db: &mut Connection, _: &Metrics) -> RecycleResult<StoreError> {
        match !db.is_closed() && self.0.connector.leads_to_primary(db) {
            true => Ok(()),
            false => Err(RecycleError::message("it no longer leads to the primary")),
        }
    }
}

/// Why a call failed.
enum Failure {
    /// It waited for a lock in vain, and did nothing.
    LockedOut,
    Other(StoreError),
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::LockedOut => Self::new("a lock that another session holds stays taken"),
            Failure::Other(error) => error,
        }
    }
}

impl From<PoolError<StoreError>> for StoreError {
    fn from(error: PoolError<StoreError>) -> Self {
        match error {
            PoolError::Backend(error) => error,
            PoolError::Timeout(_) => Self::new(Busy),
            other => Self::new(other.to_string()),
        }
    }
}

impl Pool {
    pub fn new(server: Arc<Server>, size: usize, purpose: Purpose) -> Result<Self> {
        let connections = managed::Pool::builder(Opener(server.clone()))
            .max_size(size)
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(server.timeout))
            .build()
            .map_err(StoreError::new)?;
        let permits = Semaphore::new(size + MAX_WAITING);
        Ok(Self { connections, permits, server, purpose, last_broken_at: Instant::now().into() })
    }

    pub fn schema(&self) -> &Schema {
        &self.server.schema
    }

    /// A connection outside the pool, for work that takes as long as it takes.
    pub async fn own_connection(&self) -> Result<Connection> {
        self.server.connector.connect().await
    }

    async fn connection(&self) -> Result<Pooled> {
        loop {
            let connection = self.connections.get().await?;
            let last_broken_at =
                (*self.last_broken_at.lock()).max(*self.server.last_broken_at.lock());
            if Pooled::metrics(&connection).created >= last_broken_at {
                return Ok(connection);
            }
            drop(Pooled::take(connection));
        }
    }

    async fn lend(&self) -> std::result::Result<Lent<'_>, Failure> {
        if self.purpose != Purpose::Log && self.server.is_unreachable.load(Relaxed) {
            return Err(Failure::Other(StoreError::new(Outage)));
        }
        let _permit =
            self.permits.try_acquire().map_err(|_| Failure::Other(StoreError::new(Busy)))?;
        let db = self.connection().await.map_err(|error| self.unanswered(error))?;
        Ok(Lent { db: Some(db), pool: self, _permit })
    }

    /// Takes a connection back, and draws the conclusions from what it did. `None` is a timeout.
    async fn take_back<T>(
        &self,
        mut lent: Lent<'_>,
        result: Option<CallResult<T>>,
    ) -> std::result::Result<T, Failure> {
        let db = lent.db.take().ok_or_else(|| Failure::Other(timed_out()))?;
        match result {
            Some(Ok(value)) => {
                self.server.is_unreachable.fetch_and(self.purpose != Purpose::Log, Relaxed);
                Ok(value)
            }
            Some(Err(Fault::Rows(error))) => Err(Failure::Other(error)),
            Some(Err(Fault::Driver(error))) => Err(self.refused(db, error).await),
            None => {
                self.abandon(db);
                Err(self.unanswered(timed_out()))
            }
        }
    }

    async fn refused(&self, db: Pooled, error: tokio_postgres::Error) -> Failure {
        match error.code() {
            Some(&SqlState::LOCK_NOT_AVAILABLE) => Failure::LockedOut,
            // A session stays read-only when the setting is lifted, so it is closed. A pooler may
            // also have begun to lead to a standby, and then reads must stop too.
            Some(&SqlState::READ_ONLY_SQL_TRANSACTION) => {
                match timeout(self.server.timeout, Pooled::take(db).is_standby()).await {
                    Ok(Ok(false)) => Failure::Other(error.into()),
                    _ => self.unanswered(StoreError::new("PostgreSQL is no longer the primary")),
                }
            }
            _ if is_session_alive(&error) => Failure::Other(error.into()),
            _ => {
                drop(Pooled::take(db));
                self.unanswered(error.into())
            }
        }
    }

    /// A server does not notice that a statement's client has left, so the statement is cancelled.
    /// The exception is a write that waits for a synchronous standby. Cancelling that wait would show
    /// the write to every reader, although a failover could still lose it.
    fn abandon(&self, db: Pooled) {
        let (db, server) = (Pooled::take(db), self.server.clone());
        let is_write = self.purpose == Purpose::Writes;
        tokio::spawn(timeout(server.timeout, async move {
            if !is_write || matches!(server.commit_waits_for_standby().await, Ok(false)) {
                drop(db.cancel_token().cancel_query(server.connector.tls.clone()).await);
            }
        }));
    }

    fn unanswered(&self, error: StoreError) -> Failure {
        if !error.is_busy() {
            let is_log = self.purpose == Purpose::Log;
            *if is_log { &self.server.last_broken_at } else { &self.last_broken_at }.lock() =
                Instant::now();
            self.server.is_unreachable.fetch_or(is_log, Relaxed);
        }
        Failure::Other(error)
    }

    pub async fn query(&self, sql: &str, params: &[&dyn Param]) -> Result<Vec<Row>> {
        let (lent, sql, params) = (self.lend().await?, self.schema().qualify(sql), typed(params));
        let result = timeout(self.server.timeout, lent.rows()?.db.query_typed(&sql, &params)).await;
        Ok(self.take_back(lent, result.ok().map(|result| Ok(result?))).await?)
    }

    pub async fn row(&self, sql: &str, params: &[&dyn Param]) -> Result<Row> {
        let row = self.query(sql, params).await?.pop();
        row.ok_or_else(|| StoreError::new("PostgreSQL answered without a row"))
    }

    pub async fn value<T: FromSqlOwned>(&self, sql: &str, params: &[&dyn Param]) -> Result<T> {
        Ok(self.row(sql, params).await?.try_get(0)?)
    }

    pub async fn read<T>(&self, query: &QueryFn<'_, T>) -> Result<T> {
        let (lent, mut fetched) = (self.lend().await?, Fetched::default());
        let rows = lent.rows()?;
        let result = timeout(
            self.server.timeout,
            rows.run_until_fetched(&mut fetched, BetweenRounds::RowsMayChange, query),
        )
        .await;
        Ok(self.take_back(lent, result.ok()).await?)
    }

    pub async fn commit<T>(&self, decide: &QueryFn<'_, (T, Changes)>) -> Result<T> {
        for _ in 0..COMMIT_TRIES {
            let (lent, mut sent) = (self.lend().await?, None);
            let rows = lent.rows()?;
            let result =
                timeout(self.server.timeout, rows.commit("BEGIN", &mut sent, decide)).await;
            let has_ended =
                matches!(&result, Ok(Err(Fault::Driver(error))) if !is_session_alive(error));
            match self.take_back(lent, result.ok()).await {
                Err(Failure::LockedOut) => self.evict_stalled_holder().await?,
                // The session has ended, for example because another node found this one stalled.
                Err(_) if has_ended && self.is_surely_not_committed(sent).await => {}
                result => return Ok(result?),
            }
        }
        Err(StoreError::new("the write lock stays taken, or PostgreSQL keeps ending the session"))
    }

    async fn is_surely_not_committed(&self, sent_transaction: Option<String>) -> bool {
        let Some(id) = sent_transaction else { return true };
        let sql = "SELECT pg_xact_status($1::xid8) = 'aborted'";
        matches!(self.value(sql, params![id]).await, Ok(true))
    }

    /// Called when the write lock has stayed taken for a second.
    async fn evict_stalled_holder(&self) -> Result<()> {
        let sql = format!("SELECT EXISTS ({WAITING_COMMIT} AND o_since < now() - interval '1s')");
        if self.value(&sql, &[]).await? {
            return Err(StoreError::new("a commit waits for the synchronous standby"));
        }
        if self.value::<i64>("SELECT fanline.fn_evict_stalled()", &[]).await? > 0 {
            tracing::warn!("ended the session of a stalled node, which held the write lock");
        }
        Ok(())
    }
}

/// A query or a batch of rules.
pub type QueryFn<'a, T> = dyn Fn(&mut dyn Source) -> Result<T> + Send + Sync + 'a;

/// A connection in use.
struct Lent<'a> {
    db: Option<Pooled>,
    pool: &'a Pool,
    _permit: SemaphorePermit<'a>,
}

impl Lent<'_> {
    fn rows(&self) -> Result<RowClient<'_>> {
        let read_routine =
            if self.pool.purpose == Purpose::Log { "fn_follow_log" } else { "fn_read" };
        Ok(RowClient {
            db: self.db.as_ref().ok_or_else(timed_out)?,
            schema: self.pool.schema(),
            read_routine,
        })
    }
}

impl Drop for Lent<'_> {
    /// A commit that is given up halfway would leave its transaction open, so its connection is closed.
    fn drop(&mut self) {
        if let Some(db) = self.db.take().filter(|_| self.pool.purpose == Purpose::Writes) {
            drop(Pooled::take(db));
        }
    }
}

fn is_session_alive(error: &tokio_postgres::Error) -> bool {
    error.as_db_error().is_some_and(|it| it.parsed_severity() == Some(Severity::Error))
}

fn timed_out() -> StoreError {
    StoreError::new("PostgreSQL did not answer within store.timeout")
}
