//! A connection with a deadline on every call, and a breaker for each bucket.
//!
//! A call that fails opens its bucket's breaker. A task then probes all buckets and reconnects until
//! every one answers, so no caller waits for a server that is known to be down, not even to probe it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::RwLock;
use redis::{Cmd, ErrorKind, RedisError, RedisResult, Value};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::server::{Connection, Server};
use crate::timelines::Bucket;

const PROBE_EVERY: Duration = Duration::from_millis(250);
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Link {
    server: Server,
    connection: RwLock<Option<Connection>>,
    deadline: Duration,
    /// One breaker for each bucket, by the bucket's index.
    breakers: Vec<Breaker>,
    tripped: Notify,
}

struct Breaker {
    /// A command that only a working primary of the bucket answers.
    probe: Cmd,
    is_broken: AtomicBool,
}

fn unavailable(cause: &'static str) -> RedisError {
    (ErrorKind::Io, cause).into()
}

impl Link {
    pub fn new(server: Server, deadline: Duration, probes: impl Iterator<Item = Cmd>) -> Arc<Self> {
        let breakers = probes.map(|probe| Breaker { probe, is_broken: true.into() }).collect();
        Arc::new(Self {
            server,
            connection: None.into(),
            deadline,
            breakers,
            tripped: Notify::new(),
        })
    }

    pub fn refuse_if_broken(&self, bucket: Bucket) -> RedisResult<()> {
        match self.breakers[bucket.0].is_broken.load(Relaxed) {
            true => Err(unavailable("the server of these timelines does not answer, or refuses")),
            false => Ok(()),
        }
    }

    pub async fn call(&self, bucket: Bucket, command: &Cmd) -> RedisResult<Value> {
        self.refuse_if_broken(bucket)?;
        let is_broken = &self.breakers[bucket.0].is_broken;
        // A server that lacks a script or memory still serves reads.
        let is_outage = |error: &RedisError| !matches!(error.code(), Some("NOSCRIPT" | "OOM"));
        let answer = self.send(command).await;
        if answer.as_ref().is_err_and(is_outage) {
            is_broken.store(true, Relaxed);
            self.tripped.notify_one();
        }
        answer
    }

    async fn send(&self, command: &Cmd) -> RedisResult<Value> {
        let mut connection =
            self.connection.read().clone().ok_or_else(|| unavailable("not connected"))?;
        let answer = timeout(self.deadline, connection.send(command)).await;
        answer.map_err(|_| unavailable("no answer within timelines.timeout"))?
    }

    /// Probes every bucket, and opens or closes its breaker. If any fail, returns the error of one.
    async fn probe(&self) -> RedisResult<()> {
        let probes = self.breakers.iter().map(|Breaker { probe, is_broken }| async {
            let answer = self.send(probe).await;
            is_broken.store(answer.is_err(), Relaxed);
            answer.map(drop)
        });
        join_all(probes).await.into_iter().collect()
    }

    /// A new connection also learns anew which server has which slots.
    pub async fn reconnect(&self) -> RedisResult<()> {
        match timeout(RECONNECT_TIMEOUT, self.server.connect()).await {
            Ok(Ok(connection)) => *self.connection.write() = Some(connection),
            // The old connection may still reach some of a cluster.
            Ok(Err(error)) => return self.probe().await.map_err(|_| error),
            Err(_) => {}
        }
        self.probe().await
    }

    /// Reconnects whenever a breaker opens, forever.
    pub async fn keep_connected(self: Arc<Self>, servers: String, purpose: &'static str) {
        loop {
            if self.probe().await.is_err()
                && let Err(error) = self.reconnect().await
            {
                tracing::warn!(%servers, %error, "timelines.url fails for {purpose}; feeds stay exact, and are slower");
                while self.reconnect().await.is_err() {
                    sleep(PROBE_EVERY).await;
                }
                tracing::info!("timelines.url works again for {purpose}");
            }
            self.tripped.notified().await;
        }
    }
}
