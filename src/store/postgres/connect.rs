//! Opens a connection to whichever of the URL's hosts is the primary.

use std::error::Error;
use std::future::poll_fn;
use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres::{AsyncMessage, Client};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::{Address, Host};
use super::{OpenError, explain};
use crate::store::{Result, StoreError};

/// The host that was the primary last gets this long before the others are tried beside it.
const HEAD_START: Duration = Duration::from_millis(500);
/// The server's function that warns when its wait for a synchronous standby is cancelled.
const STANDBY_WAIT: &str = "SyncRepWaitForLSN";

pub struct Connector {
    hosts: Vec<Host>,
    pub tls: MakeRustlsConnect,
    timeout: Duration,
    /// The index of the host that was last found to be the primary.
    primary: AtomicUsize,
}

/// It is closed when it is dropped.
pub struct Connection {
    client: Client,
    driver: AbortHandle,
    host: usize,
}

/// What a host that answers turns out to be.
enum Found {
    Primary(Connection),
    /// A primary with `default_transaction_read_only`, which providers set when its disk is full.
    ReadOnlyPrimary(Connection),
    /// Reading from it would let a page pass the barrier without the latest writes.
    Standby,
}

impl Connector {
    pub fn new(address: Address, timeout: Duration) -> std::result::Result<Self, OpenError> {
        Ok(Self { tls: address.tls.connector()?, hosts: address.hosts, timeout, primary: 0.into() })
    }

    /// False once another host has been found to be the primary.
    pub fn leads_to_primary(&self, connection: &Connection) -> bool {
        connection.host == self.primary.load(Relaxed)
    }

    /// The hosts are tried side by side, so that one which is frozen does not hide the others.
    pub async fn connect(&self) -> Result<Connection> {
        let last_primary = self.primary.load(Relaxed);
        let attempt = async |index: usize| {
            if index != last_primary {
                sleep(HEAD_START).await;
            }
            (index, timeout(self.timeout, self.examine(index)).await)
        };
        let mut attempts: FuturesUnordered<_> = (0..self.hosts.len()).map(attempt).collect();
        let mut read_only = Vec::new();
        let mut standbys = 0;
        let mut causes = Vec::new();
        while let Some((index, found)) = attempts.next().await {
            let cause = match found {
                Ok(Ok(Found::Primary(connection))) => return Ok(self.choose(connection)),
                Ok(Ok(Found::ReadOnlyPrimary(connection))) => {
                    read_only.push(connection);
                    "it is read-only, and another host may have taken its place".into()
                }
                Ok(Ok(Found::Standby)) => {
                    standbys += 1;
                    "it is a standby, and Fanline needs the primary".into()
                }
                Ok(Err(error)) => explain(&error),
                Err(_) => "it did not answer within store.timeout".into(),
            };
            causes.push(format!("{}: {cause}", self.hosts[index].name));
        }
        // Operators also make an old primary read-only when they promote another. So such a server
        // is trusted only if every other host says that it is a standby.
        match read_only.pop() {
            Some(connection) if standbys + 1 == self.hosts.len() => Ok(self.choose(connection)),
            _ => Err(StoreError::new(causes.join("; "))),
        }
    }

    fn choose(&self, connection: Connection) -> Connection {
        if self.primary.swap(connection.host, Relaxed) != connection.host {
            tracing::info!("the primary is {}", self.hosts[connection.host].name);
        }
        connection
    }

    async fn examine(&self, host: usize) -> std::result::Result<Found, tokio_postgres::Error> {
        // The driver looks for a server that takes writes among all the addresses of the host's name.
        match self.open(host, TargetSessionAttrs::ReadWrite).await {
            Err(error) if takes_no_writes(&error) => {}
            opened => return opened.map(Found::Primary),
        }
        let connection = self.open(host, TargetSessionAttrs::Any).await?;
        Ok(match connection.is_standby().await? {
            true => Found::Standby,
            false => Found::ReadOnlyPrimary(connection),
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
        Ok(Connection { client, driver: driver.abort_handle(), host })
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
