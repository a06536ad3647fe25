//! The shared store: a schema in a PostgreSQL database, which any number of nodes write to.

#[macro_use]
mod columns;
#[macro_use]
mod rows;

mod address;
mod archive;
mod clock;
mod commit;
mod contract;
mod import;
mod pool;
mod schema;
mod tls;

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use tokio_postgres::error::SqlState;

use self::address::Address;
use self::clock::StoreClock;
use self::pool::{Pool, Server};
use self::schema::{Leave, Schema};
use super::{Attendee, DiskFull, LEASE, Result, Roster, StoreError};
use crate::clock::{Clock, millis};
use crate::settings;

/// The barrier's rounds, catching up, the lease, and a worker or an operator who reads the log.
const LOG_CONNECTIONS: usize = 4;
/// A commit and a trim.
const WRITE_CONNECTIONS: usize = 2;

/// The oids differ in a copy that `pg_dump` made, so it never shares the original's timelines.
const IDENTITY: &str = "SELECT cursor_key, (extract(epoch FROM clock_timestamp()) * 1000)::bigint,
    left(md5(concat(id, ' ', tableoid, ' ', (SELECT oid FROM pg_database WHERE datname = current_database()))), 12)
    FROM fanline.state";

const HAS_RUNNING_NODES: &str = "SELECT EXISTS (SELECT FROM fanline.nodes WHERE expires > now())";

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{0}")]
    Url(String),
    #[error("{0}")]
    Unfit(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The driver's own message names only the kind of error.
fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        // Its detail may quote users' text.
        (Some(db), _) => format!("{} (SQLSTATE {})", db.message(), db.code().code()),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.code() {
            Some(&SqlState::DISK_FULL) => Self::new(DiskFull),
            _ => Self::new(explain(&error)),
        }
    }
}

impl From<tokio_postgres::Error> for OpenError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Store(error.into())
    }
}

/// With a pool for each kind of call, slow reads hold up neither the barrier nor commits.
pub struct PostgresStore {
    log: Pool,
    reads: Pool,
    writes: Pool,
    cursor_key: [u8; 32],
    id: String,
    clock: Arc<StoreClock>,
}

impl PostgresStore {
    /// Creates the schema if need be.
    pub async fn open(
        url: &str,
        settings: &settings::Store,
    ) -> std::result::Result<Self, OpenError> {
        Self::connect(url, settings, Leave::Create).await
    }

    /// Changes no table.
    pub async fn open_beside(
        url: &str,
        settings: &settings::Store,
    ) -> std::result::Result<Self, OpenError> {
        Self::connect(url, settings, Leave::Read).await
    }

    /// Voids all that was derived from a store before it went back in time.
    pub async fn note_restored(
        url: &str,
        settings: &settings::Store,
    ) -> std::result::Result<(), OpenError> {
        let (store, began) = (Self::connect(url, settings, Leave::Migrate).await?, Instant::now());
        while store.writes.one(HAS_RUNNING_NODES, &[], |row| row.get()).await? {
            if began.elapsed() > LEASE {
                return Err(OpenError::Unfit("nodes are running on it; stop them first".into()));
            }
            tokio::time::sleep(LEASE / 20).await;
        }
        let now_ms = store.clock().now_ms().cast_signed();
        store.writes.query_locked("SELECT fanline.fn_restored($1)", params![now_ms]).await?;
        Ok(())
    }

    async fn connect(
        url: &str,
        settings: &settings::Store,
        leave: Leave,
    ) -> std::result::Result<Self, OpenError> {
        let address = Address::parse(url)?;
        let (hosts, Address { config, tls }) = (address.hosts(), address);
        let schema = Schema::new(&settings.schema);
        let server = Arc::new(Server::new(schema, config, tls.connector()?, settings.timeout));
        let pool = |size, is_scout| Pool::new(server.clone(), size, is_scout);
        let (log, writes) = (pool(LOG_CONNECTIONS, true)?, pool(WRITE_CONNECTIONS, false)?);
        let first = writes.connection().await;
        let mut first = first.map_err(|error| StoreError::new(format!("{hosts}: {error}")))?;
        server.schema.prepare(&mut first, leave).await?;
        drop(first);
        // A database that cannot take commits is better found out now.
        writes.query_locked("SELECT fanline.fn_lock()", &[]).await?;

        let identity =
            writes.one(IDENTITY, &[], |row| Ok((row.cursor_key()?, row.count()?, row.get()?)));
        let (cursor_key, now_ms, id) = identity.await?;
        let (reads, clock) = (pool(settings.connections, false)?, StoreClock::new(now_ms));
        Ok(Self { log, reads, writes, cursor_key, id, clock })
    }

    /// Tells this store from every other, and from what it was before it was restored.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn clock(&self) -> Clock {
        self.clock.clone().into_clock()
    }
}

#[async_trait]
impl Roster for PostgresStore {
    async fn attend(&self, node: &Attendee) -> Result<Vec<Attendee>> {
        let (asked, lease_ms) = (Instant::now(), millis(LEASE).cast_signed());
        let sql = "SELECT * FROM fanline.fn_attend($1, $2, $3, $4, $5)";
        let given = params![node.id, node.timelines, node.delivers, node.report, lease_ms];
        self.log
            .all(sql, given, |row| {
                let (id, timelines, delivers, report) =
                    (row.get()?, row.get()?, row.get()?, row.get()?);
                self.clock.set(row.count()?, asked);
                Ok(Attendee { id, timelines, delivers, report })
            })
            .await
    }

    async fn leave(&self, id: i64) -> Result<()> {
        self.log.query("DELETE FROM fanline.nodes WHERE id = $1", params![id]).await.map(drop)
    }
}
