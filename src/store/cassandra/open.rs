//! Connects to both servers, creates a store where there is none, and starts the background tasks.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::address::{CASSANDRA, KAFKA};
use super::cache::ObjectCache;
use super::kafka::{Kafka, Topic};
use super::keyspace::Keyspace;
use super::overlay::Overlay;
use super::records::{Checkpoint, Id, State};
use super::term::Term;
use super::{CassandraStore, Shared, replica};
use crate::settings::{self, Settings};
use crate::store::{Found, LEASE, MAX_WAITING, OpenError, SharedStore, StoreError};

const CHECK_EVERY: Duration = Duration::from_millis(200);

type Result<T> = std::result::Result<T, OpenError>;

#[derive(Clone, Copy, PartialEq)]
enum Permission {
    /// It only appends the barrier's markers.
    Read,
    Write,
    /// It may also create the store.
    Create,
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(StoreError::new)?;
    Ok(bytes)
}

/// The ids that a process counts up from this one neither overflow nor reach 0.
fn random_id() -> Result<Id> {
    Ok((Id::from_be_bytes(random()?) >> 1) + 1)
}

impl CassandraStore {
    /// Creates the topics, the keyspace and its tables if need be.
    pub async fn open(settings: &Settings) -> Result<Self> {
        Self::connect(settings, Permission::Create).await
    }

    /// Changes no table, and never becomes the writer.
    pub async fn open_read_only(settings: &Settings) -> Result<Self> {
        Self::connect(settings, Permission::Read).await
    }

    /// Checks the servers and their settings, and creates nothing.
    pub async fn check(settings: &Settings) -> Result<Found> {
        let (keyspace, kafka) = connect_to_servers(&settings.store).await?;
        let (_, has_tables) = keyspace.inspect().await?;
        keyspace.check_cluster(settings.store.replicas).await?;
        kafka.check_topics(settings.store.replicas, settings.log.retention).await?;
        match has_tables {
            true => Self::open_read_only(settings).await.map(|_| Found::Current),
            false => Ok(Found::Nothing),
        }
    }

    /// Voids all that was derived from a store before it went back in time.
    pub async fn note_restored(settings: &Settings) -> Result<()> {
        let (store, began) = (Self::connect(settings, Permission::Write).await?, Instant::now());
        while !store.shared.running_nodes().await?.is_empty() {
            if began.elapsed() > LEASE {
                return Err(OpenError::Unfit("nodes are running on it; stop them first".into()));
            }
            sleep(CHECK_EVERY).await;
        }
        Ok(store.append_reset().await?)
    }

    async fn connect(settings: &Settings, permission: Permission) -> Result<Self> {
        let (Settings { store: own, .. }, retention) = (settings, settings.log.retention);
        let (keyspace, kafka) = connect_to_servers(own).await?;
        let (stored_id, has_tables) = keyspace.inspect().await?;
        let has_log = kafka.has_log().await?;
        let is_replica = settings.region.is_reading();
        if is_replica && !has_log {
            return Err(replica::not_copied_yet(&kafka));
        } else if stored_id.is_some() && !has_log {
            return Err(mismatch(&keyspace, &kafka, "does not exist"));
        } else if !has_tables && permission != Permission::Create {
            return Err(OpenError::Unfit(format!(
                "the keyspace {} holds no store",
                keyspace.name()
            )));
        } else if permission != Permission::Read {
            keyspace.check_cluster(own.replicas).await?;
            kafka.prepare_topics(own.replicas, retention).await?;
        }
        let mut watermark = if has_tables { keyspace.read_watermark().await? } else { None };
        if let Some(recorded) = watermark.take_if(|_| is_replica) {
            watermark = Some(replica::locate(&kafka, recorded, own.timeout).await?);
        }
        let own_parts = vec![keyspace.full_name(), kafka.full_name().await?];

        let shared = Shared::new(keyspace, kafka, watermark.unwrap_or_default(), settings)?;
        let mut store = Self {
            shared: Arc::new(shared),
            reads: Semaphore::new(MAX_WAITING),
            id: watch::Sender::default(),
            own_parts,
            tasks: JoinSet::new(),
        };
        store.spawn(|it| async move { it.follow_log().await });
        store.spawn(|it| async move { it.keep_sending_markers().await });
        let shared = store.shared.clone();
        let store_id = shared.find_or_create_store(stored_id).await?;
        // A table that has been dropped from a finished keyspace must not come back empty.
        if !has_tables {
            shared.keyspace.create_tables(store_id, own.replicas).await?;
        }
        if permission != Permission::Read {
            store.spawn(|it| async move { it.keep_applying().await });
        }
        store.spawn(|it| async move { it.keep_reading_watermark().await });
        store.spawn(|it| async move { it.keyspace.keep_watching_for_silence().await });
        shared.catch_up().await?;
        if permission != Permission::Read {
            let replicas = own.replicas;
            store.spawn(|it| async move { it.keep_lease().await });
            if !is_replica {
                store.spawn(|it| async move { it.keep_writing().await });
            }
            store.spawn(|it| async move { it.keep_checking_settings(replicas).await });
            store.spawn(|it| async move { it.keep_tidying(retention).await });
        }
        store.id.send_replace(format!("{store_id:x}"));
        shared.is_open.store(true, Relaxed);
        Ok(store)
    }

    fn spawn<Task>(&mut self, task: impl FnOnce(Arc<Shared>) -> Task)
    where
        Task: Future<Output = ()> + Send + 'static,
    {
        let (shared, task) = (self.shared.clone(), AssertUnwindSafe(task(self.shared.clone())));
        self.tasks.spawn(async move {
            // The store cannot work without any of its tasks, and must not go on holding the lease.
            drop(task.catch_unwind().await);
            shared.barrier.stop(StoreError::new("one of the store's background tasks has ended"));
        });
    }
}

async fn connect_to_servers(own: &settings::Store) -> Result<(Keyspace, Kafka)> {
    let tables = CASSANDRA.parse(own.url.as_deref().unwrap_or_default())?;
    let log = KAFKA.parse(own.log_url.as_deref().unwrap_or_default())?;
    if own.ca_file.is_some() && tables.tls.or(log.tls).is_none() {
        return Err(OpenError::Url(
            "store.ca_file needs a URL with cassandra+tls or kafka+tls".into(),
        ));
    }
    Ok((Keyspace::connect(&tables, own).await?, Kafka::new(&log, own)?))
}

fn mismatch(keyspace: &Keyspace, kafka: &Kafka, fault: &str) -> OpenError {
    OpenError::Unfit(format!(
        "the keyspace {} holds a store, and the Kafka topic {} {fault}; \
         store.log_url must name the topic that the store was created with",
        keyspace.name(),
        kafka.name(Topic::Log)
    ))
}

impl Shared {
    fn new(
        keyspace: Keyspace,
        kafka: Kafka,
        watermark: Checkpoint,
        settings: &Settings,
    ) -> Result<Self> {
        let (id, claim) = (random_id()?, watermark.state.claim);
        let shared = Self {
            id,
            last_id: id.into(),
            reading_region: settings.region.reading_name().map(Into::into),
            kafka,
            clock: keyspace.clock(),
            keyspace: Arc::new(keyspace),
            timeout: settings.store.timeout,
            overlay: Overlay::new(Arc::new(watermark), settings.store.overlay as usize),
            barrier: Default::default(),
            lease: Default::default(),
            replies: Default::default(),
            exports: Default::default(),
            term: Default::default(),
            writer_cache: ObjectCache::new(settings.store.writer_cache),
            log_bytes: Default::default(),
            is_open: Default::default(),
        };
        shared.note_claim(claim, None);
        Ok(shared)
    }

    /// Returns the id of the store whose log the topic is. If it has no batch yet, each node that starts sends
    /// a first one, and the chain picks one of those. `stored_id` is that of the keyspace's tables.
    async fn find_or_create_store(&self, stored_id: Option<Id>) -> Result<Id> {
        while self.overlay.head().number == 0 {
            tokio::select! {
                passed = self.pass_barrier() => passed?,
                () = self.overlay.until_head(|head| head.number > 0) => {}
            }
            if self.overlay.head().number > 0 {
                break;
            } else if self.reading_region.is_some() {
                return Err(replica::not_copied_yet(&self.kafka));
            } else if stored_id.is_some() {
                return Err(mismatch(&self.keyspace, &self.kafka, "is empty"));
            }
            let (store_id, keyspace) = (random_id()?, self.keyspace.name().into());
            let state = State { store_id, keyspace, cursor_key: random()?, ..State::default() };
            let mut term =
                Term::after(&Checkpoint { state, ..Checkpoint::default() }, self.new_id());
            let draft = term.new_draft(self);
            term.send(self, draft)?;
        }
        let store_id = self.overlay.head().state.store_id;
        if stored_id.is_some_and(|id| id != store_id) {
            return Err(mismatch(&self.keyspace, &self.kafka, "is the log of another"));
        }
        Ok(store_id)
    }

    /// Reads to the log's end, however far that is, for as long as it gets on.
    async fn catch_up(&self) -> Result<()> {
        loop {
            let progress = || (self.overlay.head().number, self.overlay.watermark().number);
            let before = progress();
            match self.pass_barrier().await {
                Err(_) if progress() != before && self.barrier.fault().is_none() => {}
                passed => return Ok(passed?),
            }
        }
    }
}
