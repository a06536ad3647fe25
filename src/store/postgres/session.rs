//! Long work on a connection of its own: an export, an import or a restore.

use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::error::SqlState;

use super::HAS_RUNNING_NODES;
use super::connect::Connection;
use super::pool::{NO_TIMEOUTS, Pool};
use super::rows::{Fault, RowClient};
use super::schema::Schema;
use crate::store::backend::{Session, SessionPurpose};
use crate::store::rounds::{BetweenRounds, Fetched, Remote};
use crate::store::tables::{Changes, Source};
use crate::store::{Result, StoreError};

const LONGEST_PAUSE: Duration = Duration::from_millis(150);

/// However it ends, its connections close, which ends their transactions.
pub struct PostgresSession {
    db: Connection,
    schema: Schema,
    runtime: Handle,
    /// For an import, the connection whose transaction holds the import lock. It is a transaction's
    /// lock because a session's would not survive a pooler.
    import_lock: Option<Connection>,
}

impl PostgresSession {
    pub async fn begin(pool: &Pool, purpose: SessionPurpose) -> Result<Self> {
        let (mut db, schema) = (pool.own_connection().await?, pool.schema().clone());
        let mode = match purpose {
            SessionPurpose::Export => "ISOLATION LEVEL REPEATABLE READ, READ ONLY",
            SessionPurpose::Import | SessionPurpose::Restore => "",
        };
        db.batch_execute(&format!("BEGIN {mode}; {NO_TIMEOUTS}")).await?;
        let mut import_lock = None;
        if purpose == SessionPurpose::Import {
            // A simple query, because the other kind keeps its snapshot, and so holds up vacuuming.
            let sql = schema.qualify("SELECT WHERE fanline.fn_import_try_lock()");
            let locked = db.simple_query(&sql).await?;
            if !locked.iter().any(|message| matches!(message, SimpleQueryMessage::Row(_))) {
                return Err(StoreError::new("another import is running; imports go one at a time"));
            }
            import_lock = Some(std::mem::replace(&mut db, pool.own_connection().await?));
        }
        Ok(Self { db, schema, runtime: Handle::current(), import_lock })
    }

    fn rows(&self) -> RowClient<'_> {
        RowClient { db: &self.db, schema: &self.schema, read_routine: "fn_read" }
    }

    async fn run(&self, sql: &str) -> Result<()> {
        Ok(self.db.batch_execute(&self.schema.qualify(sql)).await?)
    }

    /// Commits one step of an import. Then it leaves running nodes a third of the time, since each
    /// of them commits only one batch between two steps.
    async fn commit_step(
        &self,
        decide: &mut dyn FnMut(&mut dyn Source) -> Result<Changes>,
    ) -> Result<()> {
        let (began, begin) = (Instant::now(), format!("BEGIN; {NO_TIMEOUTS}"));
        loop {
            match self.rows().commit(&begin, &mut None, |source| Ok(((), decide(source)?))).await {
                Err(Fault::Driver(error))
                    if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) =>
                {
                    self.run("SELECT fanline.fn_evict_stalled()").await?;
                }
                result => break result?,
            }
        }
        if self
            .db
            .query_typed_one(&self.schema.qualify(HAS_RUNNING_NODES), &[])
            .await?
            .try_get(0)?
        {
            tokio::time::sleep(LONGEST_PAUSE.min(began.elapsed() / 2)).await;
        }
        Ok(())
    }

    /// Nobody else sees a restore's rows yet, so only a step that adds to the log takes the write lock.
    async fn write_unseen(
        &self,
        decide: &mut dyn FnMut(&mut dyn Source) -> Result<Changes>,
    ) -> Result<()> {
        let rows = self.rows();
        let mut changes = rows
            .run_until_fetched(&mut Fetched::default(), BetweenRounds::RowsStay, &mut *decide)
            .await?;
        if changes.log.is_some() {
            self.run("SELECT fanline.fn_lock()").await?;
            changes = rows
                .run_until_fetched(&mut Fetched::default(), BetweenRounds::RowsStay, decide)
                .await?;
        }
        Ok(rows.write(&changes).await?)
    }
}

impl Session for PostgresSession {
    fn is_atomic(&self) -> bool {
        self.import_lock.is_none()
    }

    fn run_read(&mut self, query: &mut dyn FnMut(&mut dyn Source) -> Result<()>) -> Result<()> {
        let (rows, mut fetched) = (self.rows(), Fetched::default());
        let between =
            if self.is_atomic() { BetweenRounds::RowsStay } else { BetweenRounds::RowsMayChange };
        Ok(self.runtime.block_on(rows.run_until_fetched(&mut fetched, between, query))?)
    }

    fn run_write(
        &mut self,
        decide: &mut dyn FnMut(&mut dyn Source) -> Result<Changes>,
    ) -> Result<()> {
        match &self.import_lock {
            Some(lock) if lock.is_closed() => Err(StoreError::new("the import has lost its lock")),
            Some(_) => self.runtime.block_on(self.commit_step(decide)),
            None => self.runtime.block_on(self.write_unseen(decide)),
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.runtime.block_on(async {
            self.import_lock.as_ref().unwrap_or(&self.db).batch_execute("COMMIT").await?;
            Ok(())
        })
    }
}
