//! The shared store: a schema in a PostgreSQL database, which any number of nodes write to.

#[macro_use]
mod params;

mod address;
mod connect;
mod identity;
mod pool;
mod roster;
mod routines;
mod rows;
mod schema;
mod session;

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use tokio_postgres::error::SqlState;

use self::address::Address;
use self::connect::Connector;
use self::identity::Identity;
use self::pool::{Pool, Purpose, Server};
use self::schema::{Permission, Schema};
use self::session::PostgresSession;
use super::backend::{Backend, Session, SessionPurpose, Urgency};
use super::clock::StoreClock;
use super::request::{Reply, Request};
use super::tables::Source;
use super::{DiskFull, Found, LEASE, OpenError, ReadOnly, Result, SharedStore, StoreError};
use crate::settings;

/// The barrier's rounds, catching up, and a worker or an operator who reads the log.
const LOG_CONNECTIONS: usize = 3;
/// A commit and a trim.
const WRITE_CONNECTIONS: usize = 2;

const KEY_AND_TIME: &str =
    "SELECT cursor_key, (extract(epoch FROM clock_timestamp()) * 1000)::bigint FROM fanline.state";

/// A lease that ends far ahead was taken under a wrong clock, and has not been renewed since.
const HAS_RUNNING_NODES: &str = "SELECT EXISTS (SELECT FROM fanline.nodes
    WHERE expires BETWEEN clock_timestamp() AND clock_timestamp() + interval '1 minute')";

type OpenResult<T> = std::result::Result<T, OpenError>;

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
    pub async fn open(url: &str, settings: &settings::Store) -> OpenResult<Self> {
        Self::connect(url, settings, Permission::Create).await
    }

    /// Changes no table.
    pub async fn open_read_only(url: &str, settings: &settings::Store) -> OpenResult<Self> {
        Self::connect(url, settings, Permission::Read).await
    }

    /// For a reading region. The URL leads to a standby, and nothing is written there.
    pub async fn open_replica(url: &str, settings: &settings::Store) -> OpenResult<Self> {
        let store = Self::connect(url, settings, Permission::ReadReplica).await?;
        match store.log.value("SELECT pg_is_in_recovery()", &[]).await? {
            true => Ok(store),
            false => Err(OpenError::Unfit(
                "it is no standby, and a reading region needs one; if it has been promoted, remove region.writer_url".into(),
            )),
        }
    }

    /// Checks the server and the schema, and changes nothing.
    pub async fn check(url: &str, settings: &settings::Store) -> OpenResult<Found> {
        let server = find_server(url, settings, false).await?;
        let pool = Pool::new(server.clone(), 1, Purpose::Writes)?;
        server.schema.check(&mut *pool.own_connection().await?).await
    }

    /// Voids all that was derived from a store before it went back in time.
    pub async fn note_restored(url: &str, settings: &settings::Store) -> OpenResult<()> {
        let (store, began) =
            (Self::connect(url, settings, Permission::Migrate).await?, Instant::now());
        while store.writes.value(HAS_RUNNING_NODES, &[]).await? {
            if began.elapsed() > LEASE {
                return Err(OpenError::Unfit("nodes are running on it; stop them first".into()));
            }
            tokio::time::sleep(LEASE / 20).await;
        }
        // A new id leaves all timelines behind, however far ahead of the restored log they are.
        store.writes.query("UPDATE fanline.state SET id = gen_random_uuid()", &[]).await?;
        Ok(store.append_reset().await?)
    }

    async fn connect(
        url: &str,
        settings: &settings::Store,
        permission: Permission,
    ) -> OpenResult<Self> {
        let is_replica = permission == Permission::ReadReplica;
        let server = find_server(url, settings, is_replica).await?;
        let log = Pool::new(server.clone(), LOG_CONNECTIONS, Purpose::Log)?;
        let lease = Pool::new(server.clone(), 1, Purpose::Log)?;
        let reads = Pool::new(server.clone(), settings.connections, Purpose::Reads)?;
        let writes = Pool::new(server.clone(), WRITE_CONNECTIONS, Purpose::Writes)?;
        server.schema.prepare(&mut *writes.own_connection().await?, permission).await?;
        // A role that could never commit is better found out now.
        log.query("SELECT fanline.fn_check_isolation()", &[]).await?;

        let row = log.row(KEY_AND_TIME, &[]).await?;
        let cursor_key = row.try_get::<_, &[u8]>(0)?.try_into();
        let cursor_key = cursor_key.map_err(|_| StoreError::new("the cursor key is damaged"))?;
        let now_ms = row.try_get::<_, i64>(1)?.cast_unsigned();
        let (identity, clock) = (Identity::default(), StoreClock::new(now_ms));
        let store = Self { log, lease, reads, writes, cursor_key, identity, clock };
        match is_replica {
            true => store.refresh_replica().await?,
            false => store.identity.load(&store.log).await?,
        }
        Ok(store)
    }
}

async fn find_server(
    url: &str,
    settings: &settings::Store,
    is_replica: bool,
) -> OpenResult<Arc<Server>> {
    let address = Address::parse(url, |variable| std::env::var(variable).ok())?;
    let connector = Connector::new(address, settings.timeout, is_replica)?;
    connector.find_newest_primary().await;
    Ok(Arc::new(Server::new(Schema::new(&settings.schema), connector, settings.timeout)))
}

impl Backend for PostgresStore {
    const IS_SHARED: bool = true;

    fn stored_cursor_key(&self) -> [u8; 32] {
        self.cursor_key
    }

    async fn read<T: Send + 'static>(
        &self,
        urgency: Urgency,
        query: impl Fn(&mut dyn Source) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let pool = if urgency == Urgency::Normal { &self.reads } else { &self.log };
        pool.read(&query as &(dyn Fn(&mut dyn Source) -> Result<T> + Send + Sync)).await
    }

    async fn write(&self, request: Request) -> Result<Reply> {
        self.writes.commit(&|source: &mut dyn Source| request.decide(source)).await
    }

    async fn session<T: Send + 'static>(
        &self,
        purpose: SessionPurpose,
        work: impl FnOnce(&mut dyn Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut session = PostgresSession::begin(&self.writes, purpose).await?;
        tokio::task::spawn_blocking(move || work(&mut session)).await.map_err(StoreError::new)?
    }
}
