//! Opens a connection to whichever of the URL's hosts is the primary, or to a reading region's standby.

use std::error::Error;
use std::future::poll_fn;
use std::io;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres::{AsyncMessage, Client};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::{Address, Host};
use super::{OpenError, explain};
use crate::store::{Result, StoreError};

/// The host that was the primary last gets this long to answer, before the others are tried beside it.
const HEAD_START: Duration = Duration::from_millis(500);
/// At the start, all hosts get this long to say whether they are primaries.
const SURVEY_TIME: Duration = Duration::from_secs(2);
/// The server's function that warns when its wait for a synchronous standby is cancelled.
const STANDBY_WAIT: &str = "SyncRepWaitForLSN";

pub struct Connector {
    hosts: Vec<Host>,
    pub tls: MakeRustlsConnect,
    timeout: Duration,
    /// The one host is a reading region's standby, which then stands in for the primary.
    is_replica: bool,
    /// The server that was last found to be the primary.
    primary: Mutex<Origin>,
}

/// The server that a connection leads to.
#[derive(Clone, Copy, Default)]
struct Origin {
    /// Its index among the URL's hosts.
    host: usize,
    /// `None` if it is the only host, or if it is a hosted service that has no WAL files.
    lineage: Option<Lineage>,
}

#[derive(Clone, Copy)]
struct Lineage {
    /// A primary and its standbys share this.
    system_identifier: i64,
    /// PostgreSQL raises this number with each promotion.
    wal_timeline: u32,
}

impl Origin {
    fn was_replaced_by(&self, other: &Self) -> bool {
        let Some((old, new)) = self.lineage.zip(other.lineage) else { return false };
        self.host != other.host
            && old.system_identifier == new.system_identifier
            && old.wal_timeline < new.wal_timeline
    }
}

/// It is closed when it is dropped.
pub struct Connection {
    client: Client,
    driver: AbortHandle,
    origin: Origin,
}

/// What a host that answers turns out to be.
enum Found {
    /// Or the standby that a reading region uses in its place.
    Primary(Connection),
    /// A primary with `default_transaction_read_only`, which providers set when its disk is full.
    ReadOnlyPrimary(Connection),
    /// Reading from it would let a page pass the barrier without the latest writes.
    Standby,
    /// A former primary that has come back without knowing that another was promoted.
    Replaced,
}

impl Connector {
    pub fn new(
        address: Address,
        timeout: Duration,
        is_replica: bool,
    ) -> std::result::Result<Self, OpenError> {
        if is_replica && address.hosts.len() > 1 {
            return Err(OpenError::Url(
                "in a reading region it must name one standby, because a read from a second could \
                 lack a write that the first has already shown"
                    .into(),
            ));
        }
        let mut tls = address.tls.client_config().map_err(|it| OpenError::Url(it.to_string()))?;
        tls.alpn_protocols = vec![b"postgresql".into()];
        let (tls, hosts) = (MakeRustlsConnect::new(tls), address.hosts);
        Ok(Self { tls, hosts, timeout, is_replica, primary: Mutex::default() })
    }

    /// A former primary may come back after a failover and take writes again. A node that starts then
    /// must not use it, although the URL names it first.
    pub async fn find_newest_primary(&self) {
        if self.hosts.len() == 1 {
            return;
        }
        let examined = (0..self.hosts.len()).map(|host| timeout(SURVEY_TIME, self.examine(host)));
        let primaries = join_all(examined).await.into_iter().filter_map(|found| match found {
            Ok(Ok(Found::Primary(it) | Found::ReadOnlyPrimary(it))) => Some(it.origin),
            _ => None,
        });
        let newest =
            primaries.reduce(|kept, next| if kept.was_replaced_by(&next) { next } else { kept });
        *self.primary.lock() = newest.unwrap_or_default();
    }

    /// False once another host has been found to be the primary.
    pub fn leads_to_primary(&self, connection: &Connection) -> bool {
        connection.origin.host == self.primary.lock().host
    }

    /// The hosts are tried side by side, so that one which is frozen does not hide the others.
    pub async fn connect(&self) -> Result<Connection> {
        let last_primary = self.primary.lock().host;
        let has_answered = watch::Sender::new(false);
        let attempt = async |index: usize| {
            if index != last_primary {
                drop(timeout(HEAD_START, has_answered.subscribe().wait_for(|&yes| yes)).await);
            }
            (index, timeout(self.timeout, self.examine(index)).await)
        };
        let mut attempts: FuturesUnordered<_> = (0..self.hosts.len()).map(attempt).collect();
        let mut read_only = Vec::new();
        let mut ruled_out = 0;
        let mut causes = Vec::new();
        while let Some((index, found)) = attempts.next().await {
            has_answered.send_replace(true);
            let cause = match found {
                Ok(Ok(Found::Primary(connection))) => return Ok(self.choose(connection)),
                Ok(Ok(Found::ReadOnlyPrimary(connection))) => {
                    read_only.push(connection);
                    "it is read-only, and another host may have taken its place".into()
                }
                Ok(Ok(Found::Standby)) => {
                    ruled_out += 1;
                    "it is a standby, and Fanline needs the primary unless region.writer_url is set"
                        .into()
                }
                Ok(Ok(Found::Replaced)) => {
                    ruled_out += 1;
                    "another host was promoted after it, so it may lack the latest writes".into()
                }
                Ok(Err(error)) => explain(&error),
                Err(_) => "it did not answer within store.timeout".into(),
            };
            causes.push(format!("{}: {cause}", self.hosts[index].name));
        }
        // Operators also make an old primary read-only when they promote another. So such a server
        // is trusted only if every other host is a standby or an older primary.
        match read_only.pop() {
            Some(connection) if ruled_out + 1 == self.hosts.len() => Ok(self.choose(connection)),
            _ => Err(StoreError::new(causes.join("; "))),
        }
    }

    fn choose(&self, connection: Connection) -> Connection {
        let before = std::mem::replace(&mut *self.primary.lock(), connection.origin);
        if before.host != connection.origin.host {
            tracing::info!("the primary is {}", self.hosts[connection.origin.host].name);
        }
        connection
    }

    async fn examine(&self, host: usize) -> std::result::Result<Found, tokio_postgres::Error> {
        if self.is_replica {
            return self.open(host, TargetSessionAttrs::Any).await.map(Found::Primary);
        }
        // The driver looks for a server that takes writes among all the addresses of the host's name.
        let (mut connection, takes_writes) =
            match self.open(host, TargetSessionAttrs::ReadWrite).await {
                Err(error) if takes_no_writes(&error) => {
                    (self.open(host, TargetSessionAttrs::Any).await?, false)
                }
                opened => (opened?, true),
            };
        if !takes_writes && connection.is_standby().await? {
            return Ok(Found::Standby);
        }
        if self.hosts.len() > 1 {
            connection.origin.lineage = connection.read_lineage().await;
        }
        let primary = *self.primary.lock();
        Ok(if connection.origin.was_replaced_by(&primary) {
            Found::Replaced
        } else if takes_writes {
            Found::Primary(connection)
        } else {
            Found::ReadOnlyPrimary(connection)
        })
    }

    async fn open(
        &self,
        host: usize,
        wanted: TargetSessionAttrs,
    ) -> std::result::Result<Connection, tokio_postgres::Error> {
        let mut config = self.hosts[host].config.clone();
        let (client, mut socket) =
            config.target_session_attrs(wanted).connect(self.tls.clone()).await?;
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|cx| socket.poll_message(cx)).await {
                // The server is about to report success for a commit that the standby may lack.
                // Closing the connection here makes that commit fail instead.
                if matches!(&message, AsyncMessage::Notice(it) if it.routine() == Some(STANDBY_WAIT))
                {
                    tracing::warn!("a commit's wait for the synchronous standby was cancelled");
                    return;
                }
            }
        });
        Ok(Connection {
            client,
            driver: driver.abort_handle(),
            origin: Origin { host, lineage: None },
        })
    }
}

/// The driver reports a server that does not match `target_session_attrs` as this kind of I/O error.
fn takes_no_writes(error: &tokio_postgres::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
}

impl Connection {
    pub async fn is_standby(&self) -> std::result::Result<bool, tokio_postgres::Error> {
        self.query_typed_one("SELECT pg_is_in_recovery()", &[]).await?.try_get(0)
    }

    async fn read_lineage(&self) -> Option<Lineage> {
        // The name of a WAL file begins with its timeline.
        let sql = "SELECT system_identifier, left(pg_walfile_name(pg_current_wal_lsn()), 8)
            FROM pg_control_system()";
        let row = self.query_typed_one(sql, &[]).await.ok()?;
        Some(Lineage {
            system_identifier: row.try_get(0).ok()?,
            wal_timeline: u32::from_str_radix(row.try_get(1).ok()?, 16).ok()?,
        })
    }
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl DerefMut for Connection {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.client
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}
