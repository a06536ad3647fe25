//! Sends the event feed to the application: in order, at least once, and from one node at a time.
//!
//! All that the nodes share is one row of the store, the [`WebhookProgress`]. Before each call a node replaces it with one
//! that names the batch and gives that node a lease until the call must be over. So a node that takes over after a
//! crash sends the same batch again, and never while the earlier call may still be running.

mod endpoint;

use std::sync::Arc;
use std::time::Duration;

use hyper::body::Bytes;
use serde::Serialize;
use tokio::time::{Instant, sleep};

pub use self::endpoint::Endpoint;
use self::endpoint::Failure;
use crate::clock::millis;
use crate::feed::{EventItem, Events, Feed, Trimmed};
use crate::log_limiter::LogLimiter;
use crate::metrics::WebhookCall;
use crate::model::{Position, Span};
use crate::settings;
use crate::store::{self, Applied, StoreError, WebhookProgress, Write};
use crate::write::{WriteError, Writer};

/// A lease outlasts its call by this much, which covers the difference between two nodes' clocks.
const LEASE_MARGIN: Duration = Duration::from_secs(2);
/// How often a node looks at a lease that another holds, and how soon it goes on after the store has failed.
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// After a batch that was not full, events gather for so long. Each batch costs a commit.
const GATHER_FOR: Duration = Duration::from_millis(50);
const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

pub struct Webhooks {
    feed: Feed,
    writer: Writer,
    endpoint: Endpoint,
    settings: settings::Webhooks,
    /// This node's number in a lease.
    sender: u64,
    warnings: LogLimiter,
}

/// The events of one span of the log.
struct Batch {
    through: Position,
    is_full: bool,
    /// `None` if none of the events is of a wanted type.
    message: Option<Message>,
}

struct Message {
    id: String,
    body: Bytes,
}

impl Message {
    fn new(id: String, items: &[EventItem]) -> store::Result<Option<Self>> {
        #[derive(Serialize)]
        struct Body<'a> {
            items: &'a [EventItem],
        }
        let body = serde_json::to_vec(&Body { items }).map_err(StoreError::new)?;
        Ok((!items.is_empty()).then(|| Self { id, body: body.into() }))
    }
}

/// Why this node stops sending for now.
enum Stop {
    /// Another node has taken the lease.
    Overtaken,
    Failed(WriteError),
}

impl<E: Into<WriteError>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl Webhooks {
    /// If the store has never had a webhook, this one gets the events from now on.
    pub async fn open(
        feed: Feed,
        writer: Writer,
        endpoint: Endpoint,
        settings: &settings::Webhooks,
    ) -> store::Result<Self> {
        // Only one process at a time has a store that is not shared, so the lease of an earlier one need not run out.
        let store = feed.store.unguarded().clone();
        let sender = if store.is_shared() { fastrand::u64(1..1 << 63) } else { 0 };
        if store.webhook_progress().await?.is_none() {
            let new = WebhookProgress::idle_at(feed.view.progress().position);
            writer
                .write(Write::SetWebhookProgress { expected: None, new })
                .await
                .map_err(StoreError::new)?;
        }
        Ok(Self {
            feed,
            writer,
            endpoint,
            settings: settings.clone(),
            sender,
            warnings: LogLimiter::default(),
        })
    }

    /// The age of the oldest event that has not been delivered. It is the same on every node.
    pub async fn lag(&self) -> store::Result<Duration> {
        let store = self.feed.store.unguarded();
        let Some(WebhookProgress { delivered, .. }) = store.webhook_progress().await? else {
            return Ok(Duration::ZERO);
        };
        let next = store.log(Span::ALL.above(delivered), 1).await?;
        let oldest_ms = match delivered < next.log.trimmed_through {
            true => Some(delivered.unix_ms()),
            false => next.value.first().map(|event| event.unix_ms),
        };
        Ok(Duration::from_millis(
            oldest_ms.map_or(0, |ms| self.feed.clock.now_ms().saturating_sub(ms)),
        ))
    }

    pub async fn run(self: Arc<Self>) {
        loop {
            if let Err(stop) = self.send_while_possible().await {
                if let Stop::Failed(error) = stop
                    && self.warnings.is_due()
                {
                    tracing::warn!(%error, "the store failed, so webhooks wait");
                }
                sleep(CHECK_EVERY).await;
            }
        }
    }

    /// Sends batch after batch, and returns when the log has had no more and then gets another event.
    async fn send_while_possible(&self) -> Result<(), Stop> {
        let mut stored = self.feed.store.unguarded().webhook_progress().await?;
        let progress =
            stored.unwrap_or(WebhookProgress::idle_at(self.feed.view.progress().position));
        // A lease that ends later than any can was taken under a wrong clock, and must not stop the calls until then.
        let lease_left =
            Duration::from_millis(progress.lease_until_ms.saturating_sub(self.feed.clock.now_ms()));
        if progress.sender != self.sender
            && !lease_left.is_zero()
            && lease_left < LONGEST_RETRY_AFTER * 2
        {
            return Err(Stop::Overtaken);
        }
        let mut delivered = progress.delivered;
        let mut unfinished = Some(progress.sending).filter(|&sending| sending > delivered);
        loop {
            let Batch { through, is_full, message } =
                self.batch_after(delivered, unfinished.take()).await?;
            if let Some(message) = &message {
                self.deliver(message, Span { above: delivered, through }, &mut stored).await?;
            } else if stored.is_none_or(|stored| stored.delivered < through) {
                self.save(&mut stored, Span { above: through, through }, self.settings.timeout)
                    .await?;
            } else {
                self.feed.event_after(through).await;
                return Ok(());
            }
            delivered = through;
            if !is_full {
                sleep(GATHER_FOR).await;
            }
        }
    }

    /// `unfinished` is the end of a batch that may have been sent before, and so must be the same again.
    async fn batch_after(
        &self,
        after: Position,
        unfinished: Option<Position>,
    ) -> store::Result<Batch> {
        let (through, limit) = unfinished
            .map_or((Position::MAX, self.settings.batch), |end| (end, settings::MAX_WEBHOOK_BATCH));
        Ok(match self.feed.events(Some(after), through, limit).await? {
            Ok(Events { mut items, position }) => {
                let (through, is_full, types) =
                    (unfinished.unwrap_or(position), items.len() >= limit, &self.settings.types);
                items.retain(|item| types.is_empty() || types.iter().any(|it| it == item.kind));
                Batch {
                    through,
                    is_full,
                    message: Message::new(format!("msg_{after}_{through}"), &items)?,
                }
            }
            Err(Trimmed(trimmed)) => {
                let through = through.min(trimmed);
                tracing::warn!(%after, %through, "events were trimmed before webhooks.url had taken them (log.retention)");
                let message =
                    Message::new(format!("msg_{after}_{through}_gap"), &[EventItem::gap(through)])?;
                Batch { through, is_full: true, message }
            }
        })
    }

    /// Calls the endpoint until it has taken the message.
    async fn deliver(
        &self,
        message: &Message,
        events: Span,
        stored: &mut Option<WebhookProgress>,
    ) -> Result<(), Stop> {
        let (timeout, mut back_off) = (self.settings.timeout, FIRST_BACK_OFF);
        loop {
            // The time counts from before the lease is taken, so that the call ends within it however long that takes.
            let deadline = Instant::now() + timeout;
            self.save(stored, events, timeout).await?;
            let call = self.endpoint.post(&message.id, message.body.clone(), deadline).await;
            let Err(Failure { cause, retry_after }) = call else {
                self.feed.metrics.count_webhook_call(WebhookCall::Delivered);
                return Ok(());
            };
            self.feed.metrics.count_webhook_call(WebhookCall::Failed);
            let asked = retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
            let wait = back_off.mul_f64(0.5 + fastrand::f64() / 2.0).max(asked);
            if self.warnings.is_due() {
                tracing::warn!(cause, retry_in_ms = millis(wait), "a call to webhooks.url failed");
            }
            // The lease covers the wait, so that no other node calls sooner. This one waits even if the store fails.
            let saved = self.save(stored, events, wait).await;
            sleep(wait).await;
            saved?;
            back_off = LONGEST_BACK_OFF.min(back_off * 2);
        }
    }

    /// Stores that all before these events is delivered, and holds the lease for so long.
    async fn save(
        &self,
        stored: &mut Option<WebhookProgress>,
        events: Span,
        lease: Duration,
    ) -> Result<(), Stop> {
        let new = WebhookProgress {
            delivered: events.above,
            sending: events.through,
            sender: self.sender,
            lease_until_ms: self.feed.clock.now_ms() + millis(lease + LEASE_MARGIN),
        };
        match self
            .writer
            .write(Write::SetWebhookProgress { expected: stored.replace(new), new })
            .await?
        {
            Applied::Overtaken => Err(Stop::Overtaken),
            _ => Ok(()),
        }
    }
}
