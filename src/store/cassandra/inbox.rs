//! The writer's end of the topic of requests.

use std::time::Duration;

use foldhash::HashMap;
use futures_util::FutureExt;
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use tokio::time::timeout;

use super::kafka::{Kafka, OffsetIsGone, Reader, Topic};
use super::records::{self, Assembly, Id, Part, RequestHeader, SentRequest, State};
use crate::store::{Result, StoreError};

/// A batch takes no further request once it has so many, or so many bytes of them.
const REQUESTS_PER_BATCH: usize = 64;
const REQUEST_BYTES_PER_BATCH: usize = 1 << 20;
/// Requests of which only some parts have been read. Beyond so many, their senders must have died.
const MAX_UNFINISHED: usize = 256;
/// A sender's last request is remembered for so long after its deadline, in case the clock steps back.
const REMEMBERED_MS: u64 = 60_000;

pub struct Inbox {
    reader: Reader,
    unfinished: HashMap<Id, Assembly>,
    next_offset: i64,
}

/// The requests for one batch.
pub struct Arrived {
    requests: Vec<SentRequest>,
    bytes: usize,
    next_offset: i64,
}

impl Inbox {
    /// Goes on from where the last batch stopped. If the topic has no such offset, as in a region that has just
    /// taken over the writes, it begins at the topic's start.
    pub async fn open(kafka: &Kafka, state: &State) -> Result<Self> {
        let offsets = kafka.offsets(Topic::Requests).await?;
        let is_held = (offsets.start..=offsets.end).contains(&state.next_request);
        let next_offset = if is_held { state.next_request } else { offsets.start };
        Ok(Self {
            reader: kafka.read_from(Topic::Requests, next_offset)?,
            unfinished: HashMap::default(),
            next_offset,
        })
    }

    /// Waits for a request, though no longer than `patience`, and then takes all that have arrived.
    pub async fn next(&mut self, patience: Duration) -> Result<Arrived> {
        let Self { reader, unfinished, next_offset } = self;
        let mut arrived = Arrived { requests: Vec::new(), bytes: 0, next_offset: *next_offset };
        let mut next = timeout(patience, reader.next()).await.ok();
        while let Some(message) = next {
            let lost = |OffsetIsGone| StoreError::new("the topic of requests has lost records");
            arrived.add(&message.map_err(lost)?, unfinished);
            let has_room = arrived.requests.len() < REQUESTS_PER_BATCH
                && arrived.bytes < REQUEST_BYTES_PER_BATCH;
            next = has_room.then(|| reader.next().now_or_never()).flatten();
        }
        *next_offset = arrived.next_offset;
        Ok(arrived)
    }
}

impl Arrived {
    fn add(&mut self, message: &BorrowedMessage<'_>, unfinished: &mut HashMap<Id, Assembly>) {
        self.next_offset = message.offset() + 1;
        let Ok(part) = records::decode::<Part<'_>>(message.payload().unwrap_or_default()) else {
            return;
        };
        if unfinished.len() >= MAX_UNFINISHED {
            unfinished.clear();
        }
        self.bytes += part.bytes.len();
        if let Some(bytes) = unfinished.entry(part.id).or_default().add(&part) {
            unfinished.remove(&part.id);
            self.requests.extend(records::decode(&bytes).ok());
        }
    }

    /// Records in a batch's state that it takes these requests, and returns those that no batch has taken
    /// before. A request can come twice, because Kafka's client may send it again after a failure, and because a
    /// deposed broker may make a new writer start at too low an offset.
    pub fn take(mut self, state: &mut State, now_ms: u64) -> Vec<SentRequest> {
        state.next_request = self.next_offset;
        let known = &mut state.last_requests;
        known.retain(|last| last.deadline_ms + REMEMBERED_MS > now_ms);
        self.requests.retain(|&SentRequest { header, .. }| {
            let is_senders = |last: &RequestHeader| last.sender == header.sender;
            let is_new = !known.iter().any(|last| is_senders(last) && last.id >= header.id);
            if is_new {
                known.retain(|last| !is_senders(last));
                known.push(header);
            }
            is_new
        });
        self.requests
    }
}
