//! Reads the log topic, and keeps the overlay, the barrier and the lease up to date from it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rdkafka::Message;
use tokio::time::sleep;

use super::Shared;
use super::chain::{Chain, Counted, MissingRecords};
use super::kafka::{OffsetIsGone, Topic};
use super::records::{self, Batch, Checkpoint, Id, LogRecord, Unreadable};
use super::replica::REPLICA_HAS_GAP;
use crate::log_limiter::LogLimiter;
use crate::store::{Result, StoreError};

/// The writer refuses writes when its overlay is full, so another node's seldom gets fuller. One that
/// cannot read the watermark would fill without end. At so many times its limit, it stops reading.
const STALL_AT_FULLNESS: f64 = 2.0;
const WATERMARK_EVERY: Duration = Duration::from_millis(250);
const CHECK_FOR_ROOM_EVERY: Duration = Duration::from_millis(10);

impl Shared {
    pub fn is_stalled(&self) -> bool {
        self.overlay.fullness() >= STALL_AT_FULLNESS
    }

    /// Returns only if the log cannot be followed any more, after which every call fails.
    pub async fn follow_log(&self) {
        let cause = loop {
            match self.follow_from_head().await {
                Ok(OffsetIsGone) => {}
                Err(cause) => break cause,
            }
            if let Err(cause) = self.skip_to_watermark().await {
                break cause;
            }
        };
        let fault =
            format!("the Kafka topic {} cannot be used: {cause}", self.kafka.name(Topic::Log));
        self.barrier.stop(StoreError::new(fault));
    }

    async fn follow_from_head(&self) -> Result<OffsetIsGone> {
        let start = self.overlay.head();
        let reader = self.kafka.read_from(Topic::Log, start.offset)?;
        let (mut chain, warnings) = (Chain::after(&start), LogLimiter::default());
        let mut must_be_start = start.number > 0;
        loop {
            while self.is_stalled() {
                sleep(CHECK_FOR_ROOM_EVERY).await;
            }
            let Ok(message) = reader.next().await else { return Ok(OffsetIsGone) };
            let record = records::decode(message.payload().unwrap_or_default());
            if std::mem::take(&mut must_be_start)
                && !matches!(&record, Ok(LogRecord::Batch { part, .. }) if part.id == start.id)
            {
                return Err(self.not_this_keyspaces());
            }
            match record {
                Ok(LogRecord::Marker { node, number }) if node == self.id => {
                    self.barrier.note_read(number)
                }
                Ok(LogRecord::Marker { .. }) => {}
                Ok(LogRecord::Claim(claim)) => self.note_claim(claim, None),
                Ok(LogRecord::ClaimInRegion { region, claim }) => {
                    self.note_claim(claim, Some(region))
                }
                Ok(LogRecord::Resign { node }) => self.lease.note_resignation(node),
                Ok(LogRecord::Batch { link, part }) => match chain.add(link, &part) {
                    Ok(Some(counted)) => self.add_batch(counted, part.id, message.offset())?,
                    Ok(None) => {}
                    Err(MissingRecords) => return Err(self.missing_records()),
                },
                // One stray record must not stop every node for good.
                Err(Unreadable::Foreign) if self.overlay.head().number > 0 => {
                    if warnings.is_due() {
                        tracing::warn!(
                            offset = message.offset(),
                            "skipping a record that Fanline did not write"
                        );
                    }
                }
                Err(unreadable) => return Err(unreadable.into()),
            }
        }
    }

    fn add_batch(&self, Counted { number, bytes }: Counted, id: Id, offset: i64) -> Result<()> {
        let Batch { term, state, changes, replies } = records::decode(&bytes)?;
        if state.keyspace != self.keyspace.name() {
            return Err(StoreError::new(format!(
                "it is the log of the keyspace {}",
                state.keyspace
            )));
        }
        self.log_bytes.fetch_add(bytes.len() as u64, Relaxed);
        // While this is held, no export can begin between the two steps.
        let exports = self.exports.record(&changes);
        // A reply goes out before the head moves. So whoever sees a later batch, and has no reply yet,
        // knows that this one did not answer them.
        self.replies.deliver(replies);
        self.overlay.add(Checkpoint { number, id, term, offset, state }, changes);
        drop(exports);
        Ok(())
    }

    /// A node that was away for longer than `log.retention` finds its place in the log trimmed. Only applied
    /// batches are trimmed, so it can go on from the watermark.
    async fn skip_to_watermark(&self) -> Result<()> {
        let watermark = loop {
            match self.keyspace.read_watermark().await {
                Ok(watermark) => break watermark,
                Err(_) if self.is_open() => sleep(WATERMARK_EVERY).await,
                Err(_) => break None,
            }
        };
        let watermark = watermark.filter(|it| it.number > self.overlay.head().number);
        let watermark = watermark.ok_or_else(|| self.not_this_keyspaces())?;
        self.exports.fail_all();
        self.overlay.skip_to(Arc::new(watermark));
        Ok(())
    }

    fn missing_records(&self) -> StoreError {
        StoreError::new(match self.reading_region {
            Some(_) => REPLICA_HAS_GAP,
            None => "records are missing from the middle of it",
        })
    }

    fn not_this_keyspaces(&self) -> StoreError {
        StoreError::new(format!(
            "it does not go on from where the keyspace {} ends; the two do not belong together, \
             or the topic has lost records or is older than the keyspace, \
             or the keyspace is from a backup that is older than log.retention",
            self.keyspace.name()
        ))
    }

    /// Reads the watermark a few times a second, so that the overlay can drop what is applied.
    pub async fn keep_reading_watermark(&self) {
        let warnings = LogLimiter::default();
        loop {
            match self.keyspace.read_watermark().await {
                Ok(watermark) => {
                    self.overlay.raise_watermark(Arc::new(watermark.unwrap_or_default()))
                }
                Err(error) if warnings.is_due() => {
                    tracing::warn!(%error, "cannot read the watermark")
                }
                Err(_) => {}
            }
            sleep(WATERMARK_EVERY).await;
        }
    }
}
