//! The shared store: a schema in a PostgreSQL database, which any number of nodes write to.

#[macro_use]
mod columns;
#[macro_use]
mod rows;

mod address;
mod archive;
mod clock;
mod commit;
mod connect;
mod contract;
mod identity;
mod import;
mod pool;
mod schema;
mod tls;

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio_postgres::error::SqlState;

use self::address::Address;
use self::clock::StoreClock;
use self::connect::Connector;
use self::identity::Identity;
use self::pool::{Pool, Purpose, Server};
use self::schema::{Leave, Schema};
use super::{Attendee, DiskFull, LEASE, ReadOnly, Result, Roster, StoreError};
use crate::clock::{Clock, millis};
use crate::settings;

/// The barrier's rounds, catching up, and a worker or an operator who reads the log.
const LOG_CONNECTIONS: usize = 3;
/// A commit and a trim.
const WRITE_CONNECTIONS: usize = 2;

const KEY_AND_TIME: &str =
    "SELECT cursor_key, (extract(epoch FROM clock_timestamp()) * 1000)::bigint FROM fanline.state";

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
            Some(&SqlState::READ_ONLY_SQL_TRANSACTION) => Self::new(ReadOnly),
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
    /// On a read-only database each renewal costs a new connection, which the barrier must not wait for.
    lease: Pool,
    reads: Pool,
    writes: Pool,
    cursor_key: [u8; 32],
    identity: Identity,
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
        let address = Address::parse(url, |variable| std::env::var(variable).ok())?;
        let connector = Connector::new(address, settings.timeout)?;
        connector.find_newest_primary().await;
        let server =
            Arc::new(Server::new(Schema::new(&settings.schema), connector, settings.timeout));
        let log = Pool::new(server.clone(), LOG_CONNECTIONS, Purpose::Log)?;
        let lease = Pool::new(server.clone(), 1, Purpose::Log)?;
        let reads = Pool::new(server.clone(), settings.connections, Purpose::Reads)?;
        let writes = Pool::new(server.clone(), WRITE_CONNECTIONS, Purpose::Writes)?;
        server.schema.prepare(&mut *writes.own_connection().await?, leave).await?;
        // A role that could never commit is better found out now.
        log.query("SELECT fanline.fn_check_isolation()", &[]).await?;

        let (cursor_key, now_ms) =
            log.one(KEY_AND_TIME, &[], |row| Ok((row.cursor_key()?, row.count()?))).await?;
        let identity = Identity::default();
        identity.load(&log).await?;
        Ok(Self { log, lease, reads, writes, cursor_key, identity, clock: StoreClock::new(now_ms) })
    }

    pub fn clock(&self) -> Clock {
        self.clock.clone().into_clock()
    }
}

#[async_trait]
impl Roster for PostgresStore {
    async fn attend(&self, node: &Attendee) -> Result<Vec<Attendee>> {
        let (asked, lease_ms) = (Instant::now(), millis(LEASE).cast_signed());
        let sql = "SELECT * FROM fanline.fn_attend($1, $2, $3, $4, $5, $6)";
        let store_id = self.identity.stored();
        let given =
            params![node.id, node.timelines, node.delivers, node.report, lease_ms, store_id];
        let all = self.lease.all(sql, given, |row| {
            let (id, timelines, delivers, report) =
                (row.get()?, row.get()?, row.get()?, row.get()?);
            self.clock.set(row.count()?, asked);
            self.identity.take_from(row)?;
            Ok(Attendee { id, timelines, delivers, report })
        });
        match all.await {
            // Nobody can hold a lease then, so each node does all the work, of which there is little.
            Err(error) if error.is_read_only() => Ok(vec![node.clone()]),
            all => all,
        }
    }

    async fn has_unheard_node(&self, since_ms: u64, within: Duration) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT FROM fanline.nodes
            WHERE expires < to_timestamp($1 / 1000.0) AND expires > now() - $2 * interval '1ms')";
        let [expired_ms, within_ms] =
            [since_ms + millis(LEASE), millis(within)].map(u64::cast_signed);
        self.lease.one(sql, params![expired_ms, within_ms], |row| row.get()).await
    }

    async fn leave(&self, id: i64) -> Result<()> {
        self.lease.query("DELETE FROM fanline.nodes WHERE id = $1", params![id]).await.map(drop)
    }
}
