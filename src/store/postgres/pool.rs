//! Connections, and a bound on the time and the number of the calls that use them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use deadpool::Runtime;
use deadpool::managed::{self, Manager, Metrics, PoolError, RecycleError, RecycleResult};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::error::{Severity, SqlState};

use super::columns::{Param, typed};
use super::connect::{Connection, Connector};
use super::rows::{Columns, is_set};
use super::schema::Schema;
use crate::store::{Busy, MAX_WAITING, Outage, Result, Seen, StoreError, before_read};

/// Each try waits a second for the write lock.
const LOCK_TRIES: usize = 10;
/// A commit that holds the write lock while it waits for a synchronous standby.
const WAITING_COMMIT: &str = "SELECT FROM fanline.fn_lock_holder() WHERE o_wait = 'SyncRep'";
/// Lifts the role's timeouts for one transaction. The last one exists only from PostgreSQL 17.
pub const NO_TIMEOUTS: &str = "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;
    SET LOCAL idle_in_transaction_session_timeout = 0;
    SELECT set_config('transaction_timeout', '0', true)
    WHERE current_setting('transaction_timeout', true) IS NOT NULL";

/// Begins a transaction that may take as long as it takes.
pub fn begin_unhurried() -> String {
    format!("BEGIN; {NO_TIMEOUTS}")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// These calls are short and never stop, so they tell the other pools whether to try at all.
    Log,
    Reads,
    Writes,
}

pub struct Pool {
    connections: managed::Pool<Opener>,
    places: Semaphore,
    server: Arc<Server>,
    purpose: Purpose,
    /// What broke one connection has likely broken those from before then, perhaps without a sign.
    broke: Mutex<Instant>,
}

type Pooled = managed::Object<Opener>;

/// What a store's pools have in common.
pub struct Server {
    pub schema: Schema,
    connector: Connector,
    timeout: Duration,
    /// What the log's pool has found.
    is_out: AtomicBool,
    broke: Mutex<Instant>,
}

impl Server {
    pub fn new(schema: Schema, connector: Connector, timeout: Duration) -> Self {
        Self { schema, connector, timeout, is_out: false.into(), broke: Instant::now().into() }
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
        let places = Semaphore::new(size + MAX_WAITING);
        Ok(Self { connections, places, server, purpose, broke: Instant::now().into() })
    }

    pub fn qualify(&self, sql: &str) -> String {
        self.server.schema.qualify(sql)
    }

    /// A connection outside the pool, for work that takes as long as it takes.
    pub async fn own_connection(&self) -> Result<Connection> {
        self.server.connector.connect().await
    }

    async fn connection(&self) -> Result<Pooled> {
        loop {
            let connection = self.connections.get().await?;
            let broke = (*self.broke.lock()).max(*self.server.broke.lock());
            if Pooled::metrics(&connection).created >= broke {
                return Ok(connection);
            }
            drop(Pooled::take(connection));
        }
    }

    async fn try_query(
        &self,
        sql: &str,
        params: &[&dyn Param],
    ) -> std::result::Result<Vec<Row>, Failure> {
        let is_log = self.purpose == Purpose::Log;
        if !is_log && self.server.is_out.load(Relaxed) {
            return Err(Failure::Other(StoreError::new(Outage)));
        }
        before_read().await.map_err(Failure::Other)?;
        let _place =
            self.places.try_acquire().map_err(|_| Failure::Other(StoreError::new(Busy)))?;
        let db = self.connection().await.map_err(|error| self.unanswered(error))?;
        let (sql, params) = (self.qualify(sql), typed(params));
        match timeout(self.server.timeout, db.query_typed(&sql, &params)).await {
            Ok(Ok(rows)) => {
                self.server.is_out.fetch_and(!is_log, Relaxed);
                Ok(rows)
            }
            Ok(Err(error)) => Err(self.refused(db, error).await),
            Err(_) => {
                self.abandon(db);
                Err(self.unanswered(late()))
            }
        }
    }

    async fn refused(&self, db: Pooled, error: tokio_postgres::Error) -> Failure {
        let is_session_alive =
            error.as_db_error().is_some_and(|it| it.parsed_severity() == Some(Severity::Error));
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
            _ if is_session_alive => Failure::Other(error.into()),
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
            *if is_log { &self.server.broke } else { &self.broke }.lock() = Instant::now();
            self.server.is_out.fetch_or(is_log, Relaxed);
        }
        Failure::Other(error)
    }

    pub async fn query(&self, sql: &str, params: &[&dyn Param]) -> Result<Vec<Row>> {
        Ok(self.try_query(sql, params).await?)
    }

    /// For a statement that takes the write lock.
    pub async fn query_locked(&self, sql: &str, params: &[&dyn Param]) -> Result<Vec<Row>> {
        for _ in 0..LOCK_TRIES {
            match self.try_query(sql, params).await {
                Err(Failure::LockedOut) => {
                    let sql = format!(
                        "SELECT EXISTS ({WAITING_COMMIT} AND o_since < now() - interval '1s')"
                    );
                    if self.one(&sql, &[], |row| row.get()).await? {
                        return Err(StoreError::new("a commit waits for the synchronous standby"));
                    }
                    self.evict_stalled().await?;
                }
                result => return Ok(result?),
            }
        }
        Err(Failure::LockedOut.into())
    }

    pub async fn evict_stalled(&self) -> Result<()> {
        if self.one("SELECT fanline.fn_evict_stalled()", &[], |it| it.count()).await? > 0 {
            tracing::warn!("ended the session of a stalled node, which held the write lock");
        }
        Ok(())
    }

    pub async fn all<T>(
        &self,
        sql: &str,
        params: &[&dyn Param],
        read: impl Fn(&mut Columns<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.query(sql, params).await?.iter().map(|row| read(&mut Columns::of(row, 0))).collect()
    }

    pub async fn one<T>(
        &self,
        sql: &str,
        params: &[&dyn Param],
        read: impl Fn(&mut Columns<'_>) -> Result<T>,
    ) -> Result<T> {
        self.all(sql, params, read).await?.pop().ok_or_else(no_row)
    }

    /// Calls a routine whose first column is never null, beside the one for the log's state.
    pub async fn seen<T>(
        &self,
        call: &str,
        params: &[&dyn Param],
        read: impl Fn(&mut Columns<'_>) -> Result<T>,
    ) -> Result<Seen<Vec<T>>> {
        let sql = format!("SELECT * FROM ROWS FROM (fanline.fn_state(), {call})");
        let rows = self.query(&sql, params).await?;
        let log = Columns::of(rows.first().ok_or_else(no_row)?, 0).log_state()?;
        let values = rows.iter().filter(|row| is_set(row, 1));
        Ok(Seen {
            log,
            value: values.map(|row| read(&mut Columns::of(row, 1))).collect::<Result<_>>()?,
        })
    }
}

fn late() -> StoreError {
    StoreError::new("PostgreSQL did not answer within store.timeout")
}

pub fn no_row() -> StoreError {
    StoreError::new("PostgreSQL answered without a row")
}
