//! Connections, and a bound on the time and the number of the calls that use them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use deadpool_postgres::{Manager, Object, PoolError};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;

use super::columns::{Param, typed};
use super::rows::{Columns, is_set};
use super::schema::Schema;
use crate::clock::millis;
use crate::store::{Busy, MAX_WAITING, Outage, Result, Seen, StoreError};

/// Each try waits a second for the write lock.
const LOCK_TRIES: usize = 10;

pub struct Pool {
    connections: deadpool_postgres::Pool,
    places: Semaphore,
    shared: Arc<Shared>,
    /// Its calls are short and never stop, so they tell the other pools whether to try at all.
    is_scout: bool,
}

/// What a store's pools have in common.
pub struct Shared {
    pub schema: Schema,
    timeout: Duration,
    is_out: AtomicBool,
    /// How long after this moment a connection last broke, in milliseconds.
    began: Instant,
    broke_ms: AtomicU64,
}

impl Shared {
    pub fn new(schema: Schema, timeout: Duration) -> Self {
        let (is_out, broke_ms) = Default::default();
        Self { schema, timeout, is_out, began: Instant::now(), broke_ms }
    }

    /// What broke one connection has likely broken the others, perhaps without a sign.
    fn trusts(&self, connection: &Object) -> bool {
        let broke = self.began + Duration::from_millis(self.broke_ms.load(Relaxed));
        Object::metrics(connection).created >= broke
    }
}

/// Why a call failed.
enum Failure {
    /// It waited for the write lock in vain, and did nothing.
    LockedOut,
    Other(StoreError),
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::LockedOut => Self::new("the write lock stays taken"),
            Failure::Other(error) => error,
        }
    }
}

impl From<PoolError> for StoreError {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            other => Self::new(other.to_string()),
        }
    }
}

impl Pool {
    pub fn new(manager: Manager, size: usize, shared: Arc<Shared>, is_scout: bool) -> Result<Self> {
        let connections = deadpool_postgres::Pool::builder(manager).max_size(size).build();
        let places = Semaphore::new(size + MAX_WAITING);
        Ok(Self { connections: connections.map_err(StoreError::new)?, places, shared, is_scout })
    }

    pub fn qualify(&self, sql: &str) -> String {
        self.shared.schema.qualify(sql)
    }

    /// For work that takes as long as it takes.
    pub async fn connection(&self) -> Result<Object> {
        loop {
            let connection = timeout(self.shared.timeout, self.connections.get()).await;
            let connection = connection.map_err(|_| late())??;
            if self.shared.trusts(&connection) {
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
        if !self.is_scout && self.shared.is_out.load(Relaxed) {
            return Err(Failure::Other(StoreError::new(Outage)));
        }
        let _place =
            self.places.try_acquire().map_err(|_| Failure::Other(StoreError::new(Busy)))?;
        let db = self.connection().await.map_err(|error| self.unanswered(error))?;
        let error =
            match timeout(self.shared.timeout, db.query_typed(&self.qualify(sql), &typed(params)))
                .await
            {
                Ok(Ok(rows)) => {
                    if self.is_scout {
                        self.shared.is_out.store(false, Relaxed);
                    }
                    return Ok(rows);
                }
                Ok(Err(error)) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                    return Err(Failure::LockedOut);
                }
                Ok(Err(error))
                    if error.as_db_error().is_some_and(|it| it.severity() == "ERROR") =>
                {
                    // A primary that has become a replica refuses writes, and must not serve reads.
                    if error.code() != Some(&SqlState::READ_ONLY_SQL_TRANSACTION) {
                        return Err(Failure::Other(error.into()));
                    }
                    error.into()
                }
                Ok(Err(error)) => error.into(),
                Err(_) => late(),
            };
        drop(Object::take(db));
        self.shared.broke_ms.store(millis(self.shared.began.elapsed()), Relaxed);
        Err(self.unanswered(error))
    }

    fn unanswered(&self, error: StoreError) -> Failure {
        if self.is_scout {
            self.shared.is_out.store(true, Relaxed);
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

fn late() -> StoreError {
    StoreError::new("PostgreSQL did not answer within store.timeout")
}

pub fn no_row() -> StoreError {
    StoreError::new("PostgreSQL answered without a row")
}
