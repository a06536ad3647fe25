//! What is different in a reading region.
//!
//! Its topic is a copy of the log that MirrorMaker keeps, and its applier fills a keyspace of its own from that.
//! The chain of batches makes the copy's repeats harmless, and shows its gaps. The region's nodes append their
//! own markers and claims to the copy, so its offsets are not those of the original.

use rdkafka::Message;
use tokio::time::timeout;

use super::Shared;
use super::kafka::{Kafka, Topic};
use super::records::{self, Checkpoint, LogRecord};
use crate::store::{OpenError, ReadOnly, Result, StoreError};

pub const REPLICA_HAS_GAP: &str = "it lacks batches that this region needs, or the region has batches that \
    were lost in a failover; the log may have been trimmed before the mirror had copied it; \
    make the region's replica anew from snapshots";

pub fn not_copied_yet(kafka: &Kafka) -> OpenError {
    OpenError::Unfit(format!(
        "the Kafka topic {} does not have the log as far as this region needs it to start; \
         start the mirror, and wait until it has caught up",
        kafka.name(Topic::Log)
    ))
}

/// Returns the watermark with its offset in this region's topic. A keyspace that was made from snapshots
/// has the offset in the original, until this region's applier has moved the watermark.
pub async fn locate(
    kafka: &Kafka,
    watermark: Checkpoint,
    patience: std::time::Duration,
) -> std::result::Result<Checkpoint, OpenError> {
    let held = kafka.offsets(Topic::Log).await?;
    let as_recorded = watermark.offset.max(held.start)..(watermark.offset + 1).min(held.end);
    for (offsets, is_whole_topic) in [(as_recorded, false), (held, true)] {
        if offsets.is_empty() {
            continue;
        }
        let (reader, mut next) = (kafka.read_from(Topic::Log, offsets.start)?, offsets.start);
        while next < offsets.end {
            let message = timeout(patience, reader.next()).await.map_err(|_| kafka.no_answer())?;
            let message = message.map_err(|_| StoreError::new("the log was trimmed meanwhile"))?;
            next = message.offset() + 1;
            let record = records::decode(message.payload().unwrap_or_default());
            let Ok(LogRecord::Batch { link, part }) = record else { continue };
            if part.id == watermark.id && part.index + 1 == part.count {
                return Ok(Checkpoint { offset: message.offset(), ..watermark });
            } else if is_whole_topic && link.seen >= watermark.number {
                let topic = kafka.name(Topic::Log);
                return Err(OpenError::Unfit(format!(
                    "the Kafka topic {topic} cannot be used: {REPLICA_HAS_GAP}"
                )));
            }
        }
    }
    Err(not_copied_yet(kafka))
}

impl Shared {
    pub fn refuse_in_reading_region(&self) -> Result<()> {
        self.reading_region.as_ref().map_or(Ok(()), |_| Err(StoreError::new(ReadOnly)))
    }
}
