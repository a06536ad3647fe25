//! The applier: it writes the batches that count to Cassandra, and then moves the watermark.
//!
//! It runs beside the writer. A second applier, or one that is late, is harmless, because every write
//! carries its batch's number as its timestamp.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::{Instant, sleep, sleep_until};

use super::Shared;
use super::keyspace::Version;
use super::objects::ObjectKey;
use super::overlay::LastChange;
use super::reads::Loader;
use crate::log_limiter::LogLimiter;
use crate::store::Result;

/// The watermark moves after about so many objects at the latest.
const OBJECTS_PER_PASS: usize = 4_096;
/// Passes begin no more often than this, so that an object which every batch changes is written seldom.
const PASS_EVERY: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// For objects that were written as a batch above the watermark left them, that batch's number.
type WrittenAhead = HashMap<ObjectKey, u64>;

impl Shared {
    pub async fn keep_applying(&self) {
        let (mut written, warnings) = (WrittenAhead::default(), LogLimiter::default());
        loop {
            let next_pass = Instant::now() + PASS_EVERY;
            // A node with a long backlog cannot read as far as the lease until some of that is applied.
            let is_needed =
                self.lease.is_held_by(self.id) || (self.is_stalled() && self.lease.has_expired());
            if is_needed && let Err(error) = self.apply_some(&mut written).await {
                if warnings.is_due() {
                    tracing::warn!(%error, "writing to Cassandra failed and will be tried again");
                }
                sleep(RETRY_AFTER).await;
            }
            let watermark = self.overlay.watermark().number;
            written.retain(|_, number| *number > watermark);
            sleep_until(next_pass).await;
        }
    }

    async fn apply_some(&self, written: &mut WrittenAhead) -> Result<()> {
        let mut loader = Loader::new(self, Duration::ZERO);
        let watermark = self.overlay.watermark();
        let (last, keys) = self.overlay.lock().next_to_apply(watermark.number, OBJECTS_PER_PASS);
        if last.number <= watermark.number {
            return Ok(());
        }
        for &year in last.state.years.iter().filter(|year| !watermark.state.years.contains(year)) {
            self.keyspace.create_year(last.state.store_id, year).await?;
        }
        // A version that is newer than `last` holds its changes too.
        let keys =
            keys.into_iter().filter(|key| written.get(key).is_none_or(|&it| it < last.number));
        let versions = self.newest_versions(&mut loader, keys.collect(), written).await?;
        self.keyspace.write_objects(&versions).await?;
        written.extend(versions.into_iter().map(|(key, version)| (key, version.batch_number)));

        self.keyspace.write_watermark(&last).await?;
        drop(loader);
        self.overlay.raise_watermark(last);
        Ok(())
    }

    /// The objects as they are at the head, which spares later passes their writes. It leaves out those that
    /// are in Cassandra like that already.
    async fn newest_versions(
        &self,
        loader: &mut Loader<'_>,
        mut keys: Vec<ObjectKey>,
        written: &WrittenAhead,
    ) -> Result<Vec<(ObjectKey, Version)>> {
        let mut versions = Vec::new();
        while !keys.is_empty() {
            let mut missing = Vec::new();
            for key in keys {
                let held = self.overlay.lock();
                loader.check(&held)?;
                let change =
                    held.last_change(&key).filter(|it| written.get(&key) != Some(&it.batch_number));
                let Some(LastChange { batch_number, batch_id, filled_columns }) = change else {
                    continue;
                };
                // The log has only a page's edits. The writer nearly always has the whole page.
                match self.writer_cache.as_of(&key, batch_id).or_else(|| loader.find(&held, &key)) {
                    Some(stored) => {
                        versions.push((key, Version { batch_number, stored, filled_columns }))
                    }
                    None => missing.push(key),
                }
            }
            loader.load(missing.clone()).await?;
            keys = missing;
        }
        Ok(versions)
    }
}
