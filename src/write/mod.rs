//! The write path: validation, then a group commit.

mod batches;
mod data;
mod fields;
mod invalid;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use self::batches::Waiting;
pub use self::fields::{ChannelFields, EditFields, PostFields, ProfileFields};
pub use self::invalid::Invalid;
use crate::clock::{Clock, rfc_3339};
use crate::log_limiter::LogLimiter;
use crate::metrics::Metrics;
use crate::model::Event;
use crate::store::{Applied, Refusal, Rules, Store, StoreError, Write};
use crate::view::{Progress, View};

const MAX_WAITING: usize = 8_192;
/// While it answers a large batch, the writer yields after this many answers, so that reads can run.
const ANSWERS_AT_ONCE: usize = 16;
const CLOCK_WARNING_EVERY: Duration = Duration::from_hours(1);

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Nothing was written.
    #[error("too many writes are waiting")]
    Overloaded,
    /// The write may or may not have been committed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

type Reply = oneshot::Sender<Result<Applied, WriteError>>;

/// A handle to this node's one writer.
#[derive(Clone)]
pub struct Writer {
    queue: mpsc::Sender<(Write, Reply)>,
    view: Arc<View>,
}

impl Writer {
    /// Returns the handle, and the task that commits whatever is waiting as one batch.
    pub fn new(
        store: Arc<dyn Store>,
        view: Arc<View>,
        rules: Rules,
        clock: Clock,
        metrics: Arc<Metrics>,
    ) -> (Self, impl Future<Output = ()>) {
        let (sender, mut queue) = mpsc::channel(MAX_WAITING);
        let writer = Self { queue: sender, view: view.clone() };
        let task = async move {
            let mut waiting = Waiting::default();
            let clock_warnings = LogLimiter::once_every(CLOCK_WARNING_EVERY);
            while let Some(batch) = waiting.next_batch(&mut queue).await {
                let (writes, replies): (_, Vec<Reply>) = batch.into_iter().unzip();
                let (began, count) = (Instant::now(), replies.len());
                let outcomes = async {
                    let Progress { position: before, tuning, .. } = view.progress();
                    let rules = Rules { policy: rules.policy.tuned(tuning), ..rules };
                    let commit = store.commit(writes, rules, clock.now_ms()).await;
                    metrics.count_commit(count, began.elapsed(), commit.is_err());
                    let commit = commit?;
                    warn_of_wrong_clock(&commit.events.value, &clock_warnings);
                    view.committed(before, &commit).await?;
                    Ok(commit.outcomes)
                };
                answer(replies, outcomes.await).await;
                if store.is_shared() {
                    waiting.linger(&mut queue, count, began.elapsed()).await;
                }
            }
        };
        (writer, task)
    }

    /// Returns once the write is durable and every later read on this node reflects it.
    pub async fn write(&self, write: Write) -> Result<Applied, WriteError> {
        let (reply, outcome) = oneshot::channel();
        self.queue.try_send((write, reply)).map_err(|_| WriteError::Overloaded)?;
        let applied = outcome.await.map_err(|_| StoreError::new("the writer has stopped"))??;
        self.view.publish_position().await;
        Ok(applied)
    }
}

fn warn_of_wrong_clock(events: &[Event], limiter: &LogLimiter) {
    if let Some(event) = events.last().filter(|event| event.clock_ms().is_some())
        && limiter.is_due()
    {
        tracing::warn!(
            log = rfc_3339(event.position.unix_ms()),
            clock = rfc_3339(event.unix_ms),
            "the log is ahead of the clock, so either the clock is wrong now or it was ahead at an \
             earlier write; ids go on rising, and dates follow the clock"
        );
    }
}

/// Sends each write's outcome to its caller. A caller that has gone away is skipped.
async fn answer(replies: Vec<Reply>, batch: Result<Vec<Result<Applied, Refusal>>, StoreError>) {
    let outcomes: Vec<_> = match batch {
        Ok(outcomes) => outcomes.into_iter().map(|outcome| Ok(outcome?)).collect(),
        Err(error) => replies.iter().map(|_| Err(error.clone().into())).collect(),
    };
    for (answered, (reply, outcome)) in replies.into_iter().zip(outcomes).enumerate() {
        if answered > 0 && answered % ANSWERS_AT_ONCE == 0 {
            tokio::task::yield_now().await;
        }
        drop(reply.send(outcome));
    }
}
