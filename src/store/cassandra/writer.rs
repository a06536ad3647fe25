//! The writer: while this process holds the lease, it decides all nodes' requests and appends the batches.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::sleep;

use super::Shared;
use super::inbox::Inbox;
use super::overlay::BACKGROUND_FULLNESS;
use super::reads::Loader;
use super::records::{self, Failure, Id, Outcome, RequestHeader, SentRequest, State};
use super::term::{Attempt, Draft, Term, TermStart};
use crate::log_limiter::LogLimiter;
use crate::store::request::Request;
use crate::store::{Result, StoreError};

/// So many batches may be on their way. Requests wait meanwhile, which makes the next batch larger.
const BATCHES_AHEAD: u64 = 4;
/// An idle writer still appends a batch this often. The watermark then moves past the barrier's markers,
/// so that they can be trimmed, and a node that starts need not read them.
const IDLE_BATCH_EVERY: Duration = Duration::from_secs(2);
const CHECK_FOR_LOSS_EVERY: Duration = Duration::from_millis(250);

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
                    tracing::warn!(%error, "the writer has failed, and lets another node try");
                }
                self.step_down().await;
            }
        }
    }

    async fn serve_term(&self) -> Result<()> {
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
            failed = self.decide_requests(start, &head.state) => failed,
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

    async fn decide_requests(&self, start: TermStart, state: &State) -> Result<()> {
        let mut inbox = Inbox::open(&self.kafka, state).await?;
        self.overlay.until_head(|head| head.term == start.id).await;
        // The number of the last batch that has a whole sweep of an erasure.
        let mut last_sweep = 0;
        loop {
            let sent = self.last_sent().await;
            self.overlay.until_head(|head| head.number + BATCHES_AHEAD > sent).await;
            let arrived = inbox.next(IDLE_BATCH_EVERY).await?;
            let Some(term) = &mut *self.term.lock().await else { return Ok(()) };
            let (mut draft, mut requests) = (term.new_draft(self), VecDeque::new());
            for sent in arrived.take(&mut draft.state, self.clock.now_ms()) {
                match self.admit(&sent, &draft.state) {
                    Ok(request) => requests.push_back((sent.header, request)),
                    Err(failure) => reply(&mut draft, sent.header.id, &Err(failure))?,
                }
            }
            // A sweep's batch holds all the text that it deletes. So that erasures cannot fill the overlay, only
            // one at a time has its full size, and only while there is room.
            for rows in requests.iter_mut().flat_map(|(_, request)| request.sweep_sizes()) {
                if self.overlay.head().number >= last_sweep
                    && self.overlay.fullness() < BACKGROUND_FULLNESS
                {
                    last_sweep = term.last_number + 1;
                } else {
                    *rows = 1;
                }
            }
            self.decide_all(term, &mut draft, requests).await?;
            term.send(self, draft)?;
        }
    }

    fn admit(&self, sent: &SentRequest, state: &State) -> std::result::Result<Request, Failure> {
        if state.restore.is_some() {
            Err(Failure::BeingRestored)
        } else if self.overlay.fullness() >= 1.0 {
            Err(Failure::ApplierIsBehind)
        } else if let Some(fault) = self.unsafe_setting() {
            Err(Failure::Other(fault))
        } else {
            let unknown = |_| {
                Failure::Other("the writer runs an older release, which lacks this write".into())
            };
            records::decode(&sent.request).map_err(unknown)
        }
    }

    /// Decides the requests in order.
    async fn decide_all(
        &self,
        term: &Term,
        draft: &mut Draft,
        mut requests: VecDeque<(RequestHeader, Request)>,
    ) -> Result<()> {
        let mut loader = Loader::new(self, Duration::ZERO);
        while let Some(&(header, ref request)) = requests.front() {
            let attempt =
                |request: &Request| term.attempt(self, draft, &loader, |rows| request.decide(rows));
            let is_in_time = self.clock.now_ms() <= header.deadline_ms;
            let outcome = match is_in_time.then(|| attempt(request)) {
                None => Err(Failure::Other("the write reached the writer too late".into())),
                Some(Attempt::Decided(decision)) => Ok(draft.add(*decision)),
                Some(Attempt::Failed(error)) => Err(error.into()),
                Some(Attempt::Missing(mut keys)) => {
                    // What the later requests lack is loaded in the same round trip.
                    for (_, later) in requests.iter().skip(1) {
                        if let Attempt::Missing(more) = attempt(later) {
                            keys.extend(more);
                        }
                    }
                    let Err(error) = loader.load(keys).await else { continue };
                    Err(error.into())
                }
            };
            reply(draft, header.id, &outcome)?;
            requests.pop_front();
        }
        Ok(())
    }
}
