//! The store for the largest deployments: Kafka is the commit log, and Cassandra holds the tables, a little
//! behind it. `docs/architecture.md` explains the whole.
//!
//! ```text
//! any node ──► requests ──► writer ──► log ──► every node's overlay ──► reads
//!                                               └──► applier ──► Cassandra ──┘
//! ```

mod address;
mod applier;
mod barrier;
mod cache;
mod chain;
mod follower;
mod inbox;
mod kafka;
mod keyspace;
mod lease;
mod objects;
mod open;
mod overlay;
mod reads;
mod records;
mod replica;
mod requests;
mod restore;
mod retry;
mod roster;
mod session;
mod steps;
mod term;
mod timelines;
mod undo;
mod upkeep;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

use self::barrier::Barrier;
use self::cache::ObjectCache;
use self::kafka::Kafka;
use self::keyspace::Keyspace;
use self::lease::Lease;
use self::overlay::Overlay;
use self::reads::ReadOptions;
pub use self::records::FORMAT;
use self::records::Id;
use self::requests::Replies;
use self::session::CassandraSession;
use self::term::Term;
pub use self::timelines::CassandraTimelines;
use self::undo::Exports;
use super::backend::{Backend, Session, SessionPurpose, Urgency};
use super::request::{Reply, Request};
use super::tables::Source;
use super::{ApplierStatus, Busy, Result, SharedStore, StoreError};
use crate::clock::Clock;

/// A server that has answered nothing for this long counts as silent, and calls to it fail at once. With the
/// default `store.timeout` that is 2 s, so a read that cannot be served is refused within 3 s.
fn silent_after(timeout: Duration) -> Duration {
    (timeout * 2 / 5).max(Duration::from_secs(1))
}

/// What the store's calls and its background tasks share. Each file adds the methods of one task, and each part
/// is changed by one of them:
///
/// | Part | Changed by |
/// |---|---|
/// | `overlay`, `lease`, and the reading side of `barrier`, `replies` and `exports` | the follower, as it reads the log |
/// | the overlay's watermark | the applier, and the task that polls Cassandra for it |
/// | `term`, `writer_cache` | the writer, and an import's steps, under the lock on `term` |
struct Shared {
    /// Names this process in the log. It is random.
    id: Id,
    last_id: AtomicU64,
    /// The name of the region, if it is a [reading one](replica).
    reading_region: Option<String>,
    kafka: Kafka,
    keyspace: Arc<Keyspace>,
    clock: Clock,
    /// The deadline of every call to either server.
    timeout: Duration,
    overlay: Overlay,
    barrier: Barrier,
    lease: Lease,
    replies: Replies,
    exports: Exports,
    /// `None` unless this process is the writer. Whoever holds the lock makes the next batch.
    term: tokio::sync::Mutex<Option<Term>>,
    /// The objects as the term's last batch leaves them.
    writer_cache: ObjectCache,
    /// The size of all batches that have counted since the store was opened.
    log_bytes: AtomicU64,
    /// False while the store is being opened, when a fault ends the attempt and is not waited out.
    is_open: AtomicBool,
}

impl Shared {
    fn new_id(&self) -> Id {
        self.last_id.fetch_add(1, Relaxed) + 1
    }

    fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }
}

pub struct CassandraStore {
    shared: Arc<Shared>,
    reads: Semaphore,
    id: watch::Sender<String>,
    own_parts: Vec<String>,
    tasks: JoinSet<()>,
}

impl Drop for CassandraStore {
    fn drop(&mut self) {
        self.tasks.abort_all();
        if self.shared.lease.is_held_by(self.shared.id) {
            self.shared.resign();
            self.shared.kafka.flush();
        }
    }
}

#[async_trait]
impl SharedStore for CassandraStore {
    fn clock(&self) -> Clock {
        self.shared.clock.clone()
    }

    fn id(&self) -> watch::Receiver<String> {
        self.id.subscribe()
    }

    async fn refresh_replica(&self) -> Result<()> {
        self.shared.pass_barrier().await
    }

    fn own_parts(&self) -> Vec<String> {
        self.own_parts.clone()
    }

    async fn until_failed(&self) -> StoreError {
        self.shared.barrier.until_stopped().await
    }
}

impl Backend for CassandraStore {
    const IS_SHARED: bool = true;
    /// Each costs the brokers a synced write, and every node a record to read.
    const LOG_READ_INTERVAL: Duration = Duration::from_millis(5);

    fn stored_cursor_key(&self) -> [u8; 32] {
        self.shared.overlay.head().state.cursor_key
    }

    fn status_of_applier(&self) -> Option<ApplierStatus> {
        let Shared { id, overlay, lease, keyspace, .. } = &*self.shared;
        Some(ApplierStatus {
            lag: overlay.lag(),
            overlay: overlay.size(),
            is_writer: lease.is_held_by(*id) && !lease.has_expired(),
            lease_age: lease.age(),
            has_unsafe_setting: self.shared.unsafe_setting().is_some(),
            log_bytes: self.shared.log_bytes.load(Relaxed),
            partitions_read: keyspace.partitions_read(),
            partitions_written: keyspace.partitions_written(),
        })
    }

    async fn read<T: Send + 'static>(
        &self,
        urgency: Urgency,
        query: impl Fn(&mut dyn Source) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let permit = (urgency == Urgency::Normal).then(|| self.reads.try_acquire());
        let _permit = permit.transpose().map_err(|_| StoreError::new(Busy))?;
        self.shared.read(ReadOptions { urgency, ..ReadOptions::default() }, query).await
    }

    async fn write(&self, request: Request) -> Result<Reply> {
        self.shared.refuse_in_reading_region()?;
        self.shared.submit(request).await
    }

    async fn session<T: Send + 'static>(
        &self,
        purpose: SessionPurpose,
        work: impl FnOnce(&mut dyn Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let session = CassandraSession::begin(self.shared.clone(), purpose).await?;
        tokio::task::spawn_blocking(move || session.run(work)).await.map_err(StoreError::new)?
    }
}
