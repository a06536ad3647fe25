//! Slow background work: checking the servers' settings, trimming Kafka, and compressing old years.

use std::time::Duration;

use tokio::time::sleep;

use super::Shared;
use super::kafka::Topic;
use crate::store::Result;

const CHECK_SETTINGS_EVERY: Duration = Duration::from_secs(5);
const TIDY_EVERY: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

impl Shared {
    /// What is wrong, while a server has a setting that could lose a write. Writes are refused meanwhile.
    pub fn unsafe_setting(&self) -> Option<String> {
        self.keyspace.unsafe_setting().or_else(|| self.kafka.unsafe_setting())
    }

    /// A Cassandra node may join later, and any setting or permission may be changed.
    pub async fn keep_checking_settings(&self, replicas: usize) {
        loop {
            sleep(CHECK_SETTINGS_EVERY).await;
            if let Some(refusal) = self.kafka.refusal_within(CHECK_SETTINGS_EVERY + self.timeout) {
                tracing::error!("{refusal}");
            }
            let before = self.unsafe_setting();
            // A server that does not answer keeps its last verdict. The outage is logged elsewhere.
            drop(tokio::join!(
                self.keyspace.check_settings(replicas),
                self.kafka.check_settings(replicas)
            ));
            match self.unsafe_setting() {
                now if now == before => {}
                Some(fault) => tracing::error!("writes are refused, because {fault}"),
                None => tracing::info!("the servers' settings are safe again"),
            }
        }
    }

    pub async fn keep_tidying(&self, retention: Duration) {
        loop {
            sleep(retention.clamp(SHORTEST_PAUSE, TIDY_EVERY)).await;
            if self.lease.is_held_by(self.id)
                && let Err(error) = self.tidy(retention).await
            {
                tracing::warn!(%error, "tidying Kafka and Cassandra failed and will be tried again");
            }
        }
    }

    /// Nothing is trimmed from the watermark's batch on, however old it is, because it is nowhere else.
    async fn tidy(&self, retention: Duration) -> Result<()> {
        let watermark = self.overlay.watermark();
        let recent = self.kafka.first_offset_since(self.clock.ago_ms(retention)).await?;
        self.kafka
            .delete_below(Topic::Log, recent.unwrap_or(i64::MAX).min(watermark.offset))
            .await?;
        // In a reading region, that offset is one of the writing region's topic.
        if self.reading_region.is_none() {
            self.kafka.delete_below(Topic::Requests, watermark.state.next_request).await?;
        }
        self.keyspace.compress_old_years(&watermark.state.years).await
    }
}
