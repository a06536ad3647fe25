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
    /// A Cassandra node may join later, and any setting may be changed. Writes are refused while one is unsafe.
    pub async fn keep_checking_settings(&self, replicas: usize) {
        let (mut of_cassandra, mut of_kafka) = (None, None);
        loop {
            sleep(CHECK_SETTINGS_EVERY).await;
            // A server that does not answer keeps its last verdict. The outage is logged elsewhere.
            let verdicts = tokio::join!(
                self.keyspace.check_settings(replicas),
                self.kafka.unsafe_setting(replicas)
            );
            of_cassandra = verdicts.0.unwrap_or(of_cassandra);
            of_kafka = verdicts.1.unwrap_or(of_kafka);
            let fault = of_cassandra.clone().or(of_kafka.clone());
            match (std::mem::replace(&mut *self.unsafe_setting.lock(), fault.clone()), fault) {
                (before, Some(fault)) if before.as_ref() != Some(&fault) => {
                    tracing::error!("writes are refused, because {fault}");
                }
                (Some(_), None) => tracing::info!("the servers' settings are safe again"),
                _ => {}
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
        self.kafka.delete_below(Topic::Requests, watermark.state.next_request).await?;
        self.keyspace.compress_old_years(&watermark.state.years).await
    }
}
