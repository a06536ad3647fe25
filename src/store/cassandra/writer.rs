//! The writer: while this process holds the lease, it decides all nodes' requests and appends the batches.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::FutureExt;
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use tokio::time::{sleep, timeout};

use super::Shared;
use super::kafka::{OffsetIsGone, Reader, Topic};
use super::reads::Loader;
use super::records::{self, Assembly, Failure, Id, Outcome, Part, SentRequest};
use super::term::{Attempt, Draft, Term, TermStart};
use crate::log_limiter::LogLimiter;
use crate::store::{Result, StoreError};

/// So many batches may be on their way. Requests wait meanwhile, which makes the next batch larger.
const BATCHES_AHEAD: u64 = 4;
/// A batch takes no further request once it has so many, or so many bytes of them.
const REQUESTS_PER_BATCH: usize = 64;
const REQUEST_BYTES_PER_BATCH: usize = 1 << 20;
/// Requests of which only some parts have been read. Beyond so many, their senders must have died.
const MAX_UNFINISHED: usize = 256;
/// An idle writer still appends a batch this often. The watermark then moves past the barrier's markers,
/// so that they can be trimmed, and a node that starts need not read them.
const IDLE_BATCH_EVERY: Duration = Duration::from_secs(2);
const CHECK_FOR_LOSS_EVERY: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// The topic of requests, from where the last batch stopped.
struct Inbox {
    unfinished: HashMap<Id, Assembly>,
    next_offset: i64,
    /// A request that this release cannot decode is `None`.
    requests: VecDeque<(Id, Option<SentRequest>)>,
    bytes: usize,
}

impl Inbox {
    /// Waits for a request, though not for long, and then takes all that have arrived.
    async fn fill(&mut self, reader: &Reader) -> Result<()> {
        self.bytes = 0;
        let mut next = timeout(IDLE_BATCH_EVERY, reader.next()).await.ok();
        while let Some(message) = next {
            self.add(&message.map_err(|OffsetIsGone| {
                StoreError::new("the topic of requests has lost records")
            })?);
            let has_room =
                self.requests.len() < REQUESTS_PER_BATCH && self.bytes < REQUEST_BYTES_PER_BATCH;
            next = has_room.then(|| reader.next().now_or_never()).flatten();
        }
        Ok(())
    }

    fn add(&mut self, message: &BorrowedMessage<'_>) {
        self.next_offset = message.offset() + 1;
        let Ok(part) = records::decode::<Part<'_>>(message.payload().unwrap_or_default()) else {
            return;
        };
        if self.unfinished.len() >= MAX_UNFINISHED {
            self.unfinished.clear();
        }
        self.bytes += part.bytes.len();
        if let Some(bytes) = self.unfinished.entry(part.id).or_default().add(&part) {
            self.unfinished.remove(&part.id);
            self.requests.push_back((part.id, records::decode(&bytes).ok()));
        }
    }
}

fn reply(draft: &mut Draft, id: Id, outcome: &Outcome) -> Result<()> {
    draft.replies.push((id, records::encode(outcome)?.into()));
    Ok(())
}

impl Shared {
    /// Serves one term after another while this process holds the lease.
    pub async fn keep_writing(&self) {
        let warnings = LogLimiter::default();
        loop {
            self.lease.until_held_by(self.id, true).await;
            let ended = tokio::select! {
                () = self.lease.until_held_by(self.id, false) => Ok(()),
                ended = self.serve_term() => ended,
            };
            *self.term.lock().await = None;
            self.writer_cache.clear();
            if let Err(error) = ended {
                if warnings.is_due() {
                    tracing::warn!(%error, "the writer failed, and starts again from the log's head");
                }
                sleep(RETRY_AFTER).await;
            }
        }
    }

    async fn serve_term(&self) -> Result<()> {
        let offsets = self.kafka.offsets(Topic::Requests).await?;
        self.pass_barrier().await?;
        let head = self.overlay.head();
        let mut term = Term::after(&head, self.new_id());
        // An empty batch comes first, so that those which an earlier writer still has on their way cannot count.
        let draft = term.new_draft(self);
        term.send(self, draft)?;
        let start = term.start;
        *self.term.lock().await = Some(term);
        tokio::select! {
            () = self.overlay.until_head(|head| start.is_superseded(head)) => Ok(()),
            lost = self.until_a_batch_is_lost() => Err(lost),
            failed = self.decide_requests(start, head.state.next_request.max(offsets.start)) => failed,
        }
    }

    async fn last_sent(&self) -> u64 {
        self.term.lock().await.as_ref().map_or(0, |term| term.last_number)
    }

    /// A marker that is sent after a batch also arrives after it, unless the batch is lost.
    async fn until_a_batch_is_lost(&self) -> StoreError {
        loop {
            let sent = self.last_sent().await;
            sleep(CHECK_FOR_LOSS_EVERY).await;
            let is_pending = || self.overlay.head().number < sent;
            if is_pending() && self.pass_barrier().await.is_ok() && is_pending() {
                return StoreError::new("a batch did not reach the log");
            }
        }
    }

    async fn decide_requests(&self, start: TermStart, offset: i64) -> Result<()> {
        self.overlay.until_head(|head| head.term == start.id).await;
        // An offset beyond the end is that of a topic which has been made anew.
        let next_offset = offset.min(self.kafka.offsets(Topic::Requests).await?.end);
        let reader = self.kafka.read_from(Topic::Requests, next_offset)?;
        let mut inbox = Inbox {
            unfinished: HashMap::default(),
            next_offset,
            requests: VecDeque::new(),
            bytes: 0,
        };
        loop {
            let sent = self.last_sent().await;
            self.overlay.until_head(|head| head.number + BATCHES_AHEAD > sent).await;
            inbox.fill(&reader).await?;
            let Some(term) = &mut *self.term.lock().await else { return Ok(()) };
            let mut draft = term.new_draft(self);
            draft.state.next_request = inbox.next_offset;
            if let Some(refusal) = self.refusal(&draft) {
                inbox
                    .requests
                    .drain(..)
                    .try_for_each(|(id, _)| reply(&mut draft, id, &Err(refusal.clone())))?;
            }
            self.decide_all(term, &mut draft, &mut inbox.requests).await?;
            term.send(self, draft)?;
        }
    }

    fn refusal(&self, draft: &Draft) -> Option<Failure> {
        if draft.state.is_restoring {
            Some(Failure::BeingRestored)
        } else if self.overlay.fullness() >= 1.0 {
            Some(Failure::ApplierIsBehind)
        } else {
            self.unsafe_setting.lock().clone().map(Failure::Other)
        }
    }

    /// Decides the requests in order.
    async fn decide_all(
        &self,
        term: &Term,
        draft: &mut Draft,
        requests: &mut VecDeque<(Id, Option<SentRequest>)>,
    ) -> Result<()> {
        let mut loader = Loader::new(self, Duration::ZERO);
        while let Some(&(id, ref sent)) = requests.front() {
            let attempt = |sent: &SentRequest| {
                term.attempt(self, draft, &loader, |rows| sent.request.decide(rows))
            };
            let is_late = |sent: &SentRequest| self.clock.now_ms() > sent.deadline_ms;
            let outcome = match sent {
                None => Err(Failure::Other(
                    "the writer runs an older release, which lacks this write".into(),
                )),
                Some(sent) if is_late(sent) => {
                    Err(Failure::Other("the write reached the writer too late".into()))
                }
                Some(sent) => match attempt(sent) {
                    Attempt::Decided(decision) => Ok(draft.add(*decision)),
                    Attempt::Failed(error) => Err(error.into()),
                    Attempt::Missing(mut keys) => {
                        // What the later requests lack is loaded in the same round trip.
                        for later in requests.iter().skip(1).filter_map(|(_, sent)| sent.as_ref()) {
                            if let Attempt::Missing(more) = attempt(later) {
                                keys.extend(more);
                            }
                        }
                        let Err(error) = loader.load(keys).await else { continue };
                        Err(error.into())
                    }
                },
            };
            reply(draft, id, &outcome)?;
            requests.pop_front();
        }
        Ok(())
    }
}
