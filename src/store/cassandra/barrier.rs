//! Waits until this node has read all that the log held when the wait began.
//!
//! It appends a marker and reads it back. Asking for the log's end would be cheaper, but a broker that
//! has been deposed and does not know it yet reports an old end. No such broker can commit a record.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::kafka::Topic;
use super::records::LogRecord;
use super::{Shared, silent_after};
use crate::store::{Result, StoreError};

const SEND_AGAIN_AFTER: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Barrier {
    /// The number of the last marker that was sent.
    sent: AtomicU64,
    asked: Notify,
    progress: watch::Sender<Progress>,
    /// No marker has come back for a while.
    is_silent: AtomicBool,
}

#[derive(Default)]
struct Progress {
    /// The number of the last marker that was read back.
    read: u64,
    /// Why this node has stopped following the log for good.
    fault: Option<StoreError>,
}

impl Barrier {
    pub fn note_read(&self, number: u64) {
        self.progress.send_modify(|progress| progress.read = progress.read.max(number));
    }

    /// Makes every wait fail from now on.
    pub fn stop(&self, fault: StoreError) {
        self.progress.send_modify(|progress| _ = progress.fault.get_or_insert(fault));
    }

    pub fn fault(&self) -> Option<StoreError> {
        self.progress.borrow().fault.clone()
    }

    pub async fn until_stopped(&self) -> StoreError {
        loop {
            if let Err(fault) = self.until_read(u64::MAX).await {
                return fault;
            }
        }
    }

    pub fn is_silent(&self) -> bool {
        self.is_silent.load(SeqCst)
    }

    async fn until_read(&self, number: u64) -> Result<()> {
        let mut progress = self.progress.subscribe();
        let progress = progress.wait_for(|it| it.read >= number || it.fault.is_some()).await;
        progress.map_err(StoreError::new)?.fault.clone().map_or(Ok(()), Err)
    }
}

impl Shared {
    /// All who are waiting share the next marker.
    pub async fn pass_barrier(&self) -> Result<()> {
        let next = self.barrier.sent.load(SeqCst) + 1;
        self.barrier.asked.notify_one();
        timeout(self.timeout, self.barrier.until_read(next))
            .await
            .map_err(|_| self.kafka.no_answer())?
    }

    /// Sends one marker at a time, whenever someone waits.
    pub async fn keep_sending_markers(&self) {
        let Barrier { sent, asked, is_silent, .. } = &self.barrier;
        loop {
            asked.notified().await;
            let first = sent.load(SeqCst) + 1;
            for repeats in 1.. {
                let number = sent.fetch_add(1, SeqCst) + 1;
                // A marker that cannot be queued is sent again like one that is lost.
                drop(self.kafka.append(Topic::Log, &LogRecord::Marker { node: self.id, number }));
                if timeout(SEND_AGAIN_AFTER, self.barrier.until_read(first)).await.is_ok() {
                    break;
                }
                is_silent.store(
                    repeats > 1 && SEND_AGAIN_AFTER * repeats >= silent_after(self.timeout),
                    SeqCst,
                );
            }
            is_silent.store(false, SeqCst);
        }
    }
}
