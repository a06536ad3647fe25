//! Reads `timelines.url`, and connects to one server or to a cluster.

use std::error::Error;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use redis::ServerErrorKind::{Moved, NoPerm, ResponseError};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, ErrorKind, IntoConnectionInfo, RedisError,
    RedisResult, TlsCertificates, Value,
};
use tokio::time::timeout;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// Enough to follow a slot that is moving. A call's deadline cuts them short.
const CLUSTER_RETRIES: u32 = 4;
const RETRY_WAIT_MS: u64 = 10;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "it must be redis://host:port, or redis+cluster://host:port,host:port, with rediss for TLS; valkey and valkeys work too"
    )]
    Url,
    #[error("timelines.ca_file: cannot read it: {0}")]
    CaFile(io::Error),
    #[error("timelines.ca_file needs a URL that begins with rediss or valkeys")]
    CaFileWithoutTls,
    #[error("the server wants another user or password, as in redis://user:password@host")]
    Login,
    #[error("the server is one of a cluster, so the URL must begin with redis+cluster")]
    OfCluster,
    #[error("{0}; for a server that is not of a cluster, the URL must begin with redis://")]
    NoCluster(RedisError),
    #[error("{}", .0.to_string().replace('\n', " "))]
    Redis(RedisError),
}

impl OpenError {
    /// Returns `None` for an error that may pass, such as that of a server that is down or loading.
    pub fn if_lasting(error: RedisError) -> Option<Self> {
        match (error.kind(), error.code()) {
            (ErrorKind::AuthenticationFailed, _) | (_, Some("NOAUTH")) => Some(Self::Login),
            (ErrorKind::Server(Moved), _) => Some(Self::OfCluster),
            (ErrorKind::Server(NoPerm), _) => Some(error.into()),
            _ => is_bad_certificate(&error).then(|| error.into()),
        }
    }
}

fn is_bad_certificate(error: &RedisError) -> bool {
    let cause =
        error.source().and_then(|cause| cause.downcast_ref::<Arc<dyn Error + Send + Sync>>());
    let tls = cause.and_then(|cause| cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref());
    matches!(tls, Some(rustls::Error::InvalidCertificate(_)))
}

impl From<RedisError> for OpenError {
    fn from(error: RedisError) -> Self {
        Self::Redis(error)
    }
}

#[derive(Clone)]
pub enum Server {
    One(Box<Client>),
    /// The seeds are the servers that the URL names.
    Cluster {
        client: Box<ClusterClient>,
        seeds: Vec<Client>,
    },
}

#[derive(Clone)]
pub enum Connection {
    One(MultiplexedConnection),
    Cluster(ClusterConnection),
}

/// The servers that a URL names, and whether they are of a cluster.
fn parse(url: &str) -> Option<(Vec<ConnectionInfo>, bool)> {
    let (scheme, rest) = url.split_once("://")?;
    let (scheme, is_cluster) =
        scheme.strip_suffix("+cluster").map_or((scheme, false), |it| (it, true));
    let (login, rest) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
    let (hosts, options) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let server = |host| {
        let server = format!("{scheme}://{login}{host}{options}").into_connection_info().ok()?;
        Some(server.set_tcp_settings(TcpSettings::default().set_nodelay(true)))
    };
    let servers: Vec<_> = hosts.split(',').map(server).collect::<Option<_>>()?;
    let is_sound = matches!(scheme, "redis" | "rediss" | "valkey" | "valkeys")
        && (is_cluster || servers.len() == 1);
    is_sound.then_some((servers, is_cluster))
}

impl Server {
    /// Also returns a name for the servers, without their password. No call may take longer
    /// than the deadline.
    pub fn new(
        url: &str,
        ca_file: Option<&Path>,
        deadline: Duration,
    ) -> Result<(Self, String), OpenError> {
        let (servers, is_cluster) = parse(url).ok_or(OpenError::Url)?;
        if ca_file.is_some() && !url.starts_with("rediss") && !url.starts_with("valkeys") {
            return Err(OpenError::CaFileWithoutTls);
        }
        let roots = ca_file.map(std::fs::read).transpose().map_err(OpenError::CaFile)?;
        let tls = roots.map(|roots| TlsCertificates { client_tls: None, root_cert: Some(roots) });
        let name = |it: &ConnectionInfo| format!("{}/{}", it.addr(), it.redis_settings().db());
        let mut names: Vec<_> = servers.iter().map(name).collect();
        names.sort();
        let client = |server: &ConnectionInfo| match tls.clone() {
            Some(tls) => Client::build_with_tls(server.clone(), tls),
            None => Client::open(server.clone()),
        };
        let mut seeds = servers.iter().map(client).collect::<RedisResult<Vec<_>>>()?;
        let server = if is_cluster {
            let mut cluster = ClusterClient::builder(servers)
                .tcp_settings(TcpSettings::default().set_nodelay(true))
                .connection_timeout(CONNECT_TIMEOUT)
                .response_timeout(deadline)
                .retries(CLUSTER_RETRIES)
                .min_retry_wait(RETRY_WAIT_MS)
                .max_retry_wait(RETRY_WAIT_MS * 2);
            if let Some(tls) = tls {
                cluster = cluster.certs(tls);
            }
            Self::Cluster { client: cluster.build()?.into(), seeds }
        } else {
            Self::One(seeds.pop().ok_or(OpenError::Url)?.into())
        };
        Ok((server, names.join(",")))
    }

    /// Asks each server of the URL directly whether it will ever do. The cluster client reports all its
    /// seeds' errors as one text, and a plain `ERR` lasts only if it answers one of these questions.
    pub async fn lasting_error(&self) -> Option<OpenError> {
        let (servers, is_cluster) = match self {
            Self::One(client) => (std::slice::from_ref(&**client), false),
            Self::Cluster { seeds, .. } => (&seeds[..], true),
        };
        let is_plain = |error: &RedisError| error.kind() == ErrorKind::Server(ResponseError);
        let ask = async |server: &Client| match Self::One(server.clone().into()).connect().await {
            // The URL's database does not exist.
            Err(error) if is_plain(&error) => Some(error.into()),
            Err(error) => OpenError::if_lasting(error),
            Ok(mut connection) if is_cluster => {
                match connection.send(redis::cmd("CLUSTER").arg("SLOTS")).await.err()? {
                    error if is_plain(&error) => Some(OpenError::NoCluster(error)),
                    error => OpenError::if_lasting(error),
                }
            }
            Ok(_) => None,
        };
        let answers =
            join_all(servers.iter().map(|it| timeout(2 * CONNECT_TIMEOUT, ask(it)))).await;
        answers.into_iter().find_map(|answer| answer.ok()?)
    }

    pub async fn connect(&self) -> RedisResult<Connection> {
        Ok(match self {
            Self::One(client) => {
                let config = AsyncConnectionConfig::new()
                    .set_connection_timeout(Some(CONNECT_TIMEOUT))
                    .set_response_timeout(None);
                Connection::One(client.get_multiplexed_async_connection_with_config(&config).await?)
            }
            Self::Cluster { client, .. } => {
                Connection::Cluster(client.get_async_connection().await?)
            }
        })
    }
}

impl Connection {
    pub async fn send(&mut self, command: &Cmd) -> RedisResult<Value> {
        match self {
            Self::One(connection) => connection.req_packed_command(command).await,
            Self::Cluster(connection) => connection.req_packed_command(command).await,
        }?
        .extract_error()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_url_gives_each_server_the_login_and_tls() {
        let (servers, is_cluster) = parse("rediss+cluster://app:p%40,s@a:1,[::1]:2,c/").unwrap();
        assert!(is_cluster);
        assert!(servers.iter().all(|it| it.redis_settings().password() == Some("p@,s")));
        assert!(servers.iter().all(|it| matches!(it.addr(), redis::ConnectionAddr::TcpTls { .. })));
        assert_eq!(
            Server::new("redis+cluster://:pw@b:2,a:1", None, CONNECT_TIMEOUT).unwrap().1,
            "a:1/0,b:2/0"
        );
        assert_eq!(Server::new("redis://a/3", None, CONNECT_TIMEOUT).unwrap().1, "a:6379/3");
        for bad in [
            "a:1",
            "redis://a:1,b:2",
            "http://a",
            "redis://",
            "redis+cluster://a:1,",
            "redis://a:x",
        ] {
            assert!(parse(bad).is_none(), "{bad}");
        }
    }
}
