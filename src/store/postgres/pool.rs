//! Connections, and a bound on the time and the number of the calls that use them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use deadpool_postgres::{Manager, Object, PoolError, Runtime, TimeoutType};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::columns::{Param, typed};
use super::rows::{Columns, is_set};
use super::schema::Schema;
use crate::store::{Busy, MAX_WAITING, Outage, Result, Seen, StoreError, before_read};

/// Each try waits a second for the write lock.
const LOCK_TRIES: usize = 10;
pub const BEGIN_UNHURRIED: &str =
    "BEGIN; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;
    SET LOCAL idle_in_transaction_session_timeout = 0";

pub struct Pool {
    connections: deadpool_postgres::Pool,
    places: Semaphore,
    server: Arc<Server>,
    /// Its calls are short and never stop, so they tell the other pools whether to try at all.
    is_scout: bool,
    /// What broke one connection has likely broken those from before then, perhaps without a sign.
    broke: Mutex<Instant>,
}

/// What a store's pools have in common.
pub struct Server {
    pub schema: Schema,
    config: Config,
    tls: MakeRustlsConnect,
    timeout: Duration,
    /// What the scout has found.
    is_out: AtomicBool,
    broke: Mutex<Instant>,
}

impl Server {
    pub fn new(schema: Schema, config: Config, tls: MakeRustlsConnect, timeout: Duration) -> Self {
        Self { schema, config, tls, timeout, is_out: false.into(), broke: Instant::now().into() }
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
            Failure::LockedOut => Self::new("a lock in PostgreSQL stays taken"),
            Failure::Other(error) => error,
        }
    }
}

impl From<PoolError> for StoreError {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            PoolError::Timeout(TimeoutType::Wait) => Self::new(Busy),
            PoolError::Timeout(_) => late(),
            other => Self::new(other.to_string()),
        }
    }
}

impl Pool {
    pub fn new(server: Arc<Server>, size: usize, is_scout: bool) -> Result<Self> {
        let manager = Manager::new(server.config.clone(), server.tls.clone());
        let connections = deadpool_postgres::Pool::builder(manager)
            .max_size(size)
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(server.timeout))
            .create_timeout(Some(server.timeout))
            .build()
            .map_err(StoreError::new)?;
        let places = Semaphore::new(size + MAX_WAITING);
        Ok(Self { connections, places, server, is_scout, broke: Instant::now().into() })
    }

    pub fn qualify(&self, sql: &str) -> String {
        self.server.schema.qualify(sql)
    }

    /// For work that takes as long as it takes.
    pub async fn connection(&self) -> Result<Object> {
        loop {
            let connection = self.connections.get().await?;
            let broke = (*self.broke.lock()).max(*self.server.broke.lock());
            if Object::metrics(&connection).created >= broke {
                return Ok(connection);
            }
            drop(Object::take(connection));
        }
    }

    async fn try_query(
        &self,
        sql: &str,
        params: &[&dyn Param],
    ) -> std::result::Result<Vec<Row>, Failure> {
        if !self.is_scout && self.server.is_out.load(Relaxed) {
            return Err(Failure::Other(StoreError::new(Outage)));
        }
        before_read().await.map_err(Failure::Other)?;
        let _place =
            self.places.try_acquire().map_err(|_| Failure::Other(StoreError::new(Busy)))?;
        let db = self.connection().await.map_err(|error| self.unanswered(error))?;
        let (sql, params) = (self.qualify(sql), typed(params));
        match timeout(self.server.timeout, db.query_typed(&sql, &params)).await {
            Ok(Ok(rows)) => {
                self.server.is_out.fetch_and(!self.is_scout, Relaxed);
                Ok(rows)
            }
            Ok(Err(error)) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                Err(Failure::LockedOut)
            }
            Ok(Err(error)) if leaves_a_primary(&error) => Err(Failure::Other(error.into())),
            Ok(Err(error)) => {
                drop(Object::take(db));
                Err(self.unanswered(error.into()))
            }
            Err(_) => {
                self.cancel(db);
                Err(self.unanswered(late()))
            }
        }
    }

    /// A server does not notice that a statement's client has left, and would go on with it.
    fn cancel(&self, db: Object) {
        let (db, server) = (Object::take(db), self.server.clone());
        tokio::spawn(timeout(server.timeout, async move {
            drop(db.cancel_token().cancel_query(server.tls.clone()).await);
        }));
    }

    fn unanswered(&self, error: StoreError) -> Failure {
        if !error.is_busy() {
            *if self.is_scout { &self.server.broke } else { &self.broke }.lock() = Instant::now();
            self.server.is_out.fetch_or(self.is_scout, Relaxed);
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
                Err(Failure::LockedOut) => self.evict_stalled().await?,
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

/// Whether the connection still leads to a server that works and takes writes.
fn leaves_a_primary(error: &tokio_postgres::Error) -> bool {
    error.as_db_error().is_some_and(|error| {
        error.parsed_severity() == Some(Severity::Error)
            && *error.code() != SqlState::READ_ONLY_SQL_TRANSACTION
    })
}

fn late() -> StoreError {
    StoreError::new("PostgreSQL did not answer within store.timeout")
}

pub fn no_row() -> StoreError {
    StoreError::new("PostgreSQL answered without a row")
}
