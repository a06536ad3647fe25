//! Durable timelines, with the newest ids of each in a faster back end: the timeline's **head**.
//!
//! The durable tier's marks say what is delivered, and every delivery goes there first. The heads have marks
//! of their own, and so are right in themselves whatever they miss. A bucket of heads that has missed a
//! delivery starts over, and each head is then refilled by its reader's next read.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{
    Bucket, BucketState, Buckets, Delivered, Delivery, RebuildToken, Result, Slice, Timelines, fit,
};
use crate::model::{Lane, Position, PostId, Span, UserKey};

/// Heads that are still behind after so many checks are not just waiting for a delivery that is on its way.
const CHECKS: usize = 10;
const CHECK_EVERY: Duration = Duration::from_millis(25);

/// A failure of the heads fails no call but [`Timelines::state`], through which it shows in the status.
pub struct TieredTimelines {
    pub durable: Arc<dyn Timelines>,
    /// It must have the same buckets.
    pub heads: Arc<dyn Timelines>,
    pub head_cap: usize,
}

fn is_behind(heads: &BucketState, durable: &BucketState) -> bool {
    Lane::BOTH.into_iter().any(|lane| heads.marks[lane] < durable.marks[lane])
}

impl TieredTimelines {
    /// Drops a bucket's heads, and gives it the durable tier's marks. Those are true of every head that is
    /// filled from now on, because the durable timelines already hold what they say.
    async fn start_heads_over(&self, bucket: Bucket) -> Result<()> {
        let Some(durable) = self.durable.state(bucket).await? else { return Ok(()) };
        let lower = durable.marks.small.min(durable.marks.large).position();
        let BucketState { generation, marks } =
            self.heads.open(bucket, Position::MAX, lower).await?;
        for lane in Lane::BOTH.into_iter().filter(|&lane| marks[lane] < durable.marks[lane]) {
            let (from, to, inserts, floors) =
                (marks[lane], durable.marks[lane], Vec::new(), Vec::new());
            self.heads
                .deliver(&Delivery { bucket, lane, generation, from, to, inserts, floors })
                .await?;
        }
        Ok(())
    }

    /// Finds heads that were lost or rolled back while nothing is being delivered.
    async fn check_heads(
        &self,
        bucket: Bucket,
        void_below: Position,
        durable: &BucketState,
    ) -> Result<()> {
        let lower = durable.marks.small.min(durable.marks.large).position();
        let mut heads = Some(self.heads.open(bucket, void_below, lower).await?);
        for _ in 0..CHECKS {
            if heads.is_some_and(|heads| !is_behind(&heads, durable)) {
                return Ok(());
            }
            tokio::time::sleep(CHECK_EVERY).await;
            heads = self.heads.state(bucket).await?;
        }
        self.start_heads_over(bucket).await
    }

    async fn deliver_to_heads(&self, delivery: &Delivery) -> Result<()> {
        let state = self.heads.state(delivery.bucket).await?;
        match state.map(|state| (state.generation, state.marks[delivery.lane])) {
            Some((_, mark)) if mark >= delivery.to => Ok(()),
            Some((generation, mark)) if mark >= delivery.from => self
                .heads
                .deliver(&Delivery { generation, from: mark, ..delivery.clone() })
                .await
                .map(drop),
            _ => self.start_heads_over(delivery.bucket).await,
        }
    }

    /// Reads the whole durable timeline, and gives the reader a head. As in any rebuild, the head takes
    /// deliveries from before the read on, so it misses none.
    async fn refill(&self, reader: UserKey, now_ms: u64) -> Result<Option<Slice>> {
        let token = self.heads.begin_rebuild(reader, now_ms).await.ok().flatten();
        let whole = self.durable.read(reader, Span::ALL, usize::MAX, now_ms).await;
        match (token, &whole) {
            (Some(token), Ok(Some(whole))) => {
                let (ids, floor) = fit(&whole.ids, self.head_cap);
                drop(self.heads.finish_rebuild(reader, token, ids, floor.max(whole.floor)).await);
            }
            // Otherwise the next refill would have to wait until this one counts as abandoned.
            (Some(_), _) => drop(self.heads.remove(reader).await),
            (None, _) => {}
        }
        whole
    }
}

#[async_trait]
impl Timelines for TieredTimelines {
    fn buckets(&self) -> Buckets {
        self.durable.buckets()
    }

    fn entries_per_reader(&self) -> usize {
        self.durable.entries_per_reader()
    }

    async fn state(&self, bucket: Bucket) -> Result<Option<BucketState>> {
        self.heads.state(bucket).await?;
        self.durable.state(bucket).await
    }

    async fn open(
        &self,
        bucket: Bucket,
        void_below: Position,
        head: Position,
    ) -> Result<BucketState> {
        let state = self.durable.open(bucket, void_below, head).await?;
        drop(self.check_heads(bucket, void_below, &state).await);
        Ok(state)
    }

    async fn deliver(&self, delivery: &Delivery) -> Result<Delivered> {
        let delivered = self.durable.deliver(delivery).await?;
        if matches!(delivered, Delivered::Applied { .. }) {
            drop(self.deliver_to_heads(delivery).await);
        }
        Ok(delivered)
    }

    async fn read(
        &self,
        reader: UserKey,
        span: Span,
        limit: usize,
        now_ms: u64,
    ) -> Result<Option<Slice>> {
        match self.heads.read(reader, span, limit, now_ms).await {
            Ok(Some(head)) if head.ids.len() >= limit || head.floor <= span.above => Ok(Some(head)),
            Ok(None) => {
                Ok(self.refill(reader, now_ms).await?.map(|whole| whole.within(span, limit)))
            }
            _ => self.durable.read(reader, span, limit, now_ms).await,
        }
    }

    async fn begin_rebuild(&self, reader: UserKey, now_ms: u64) -> Result<Option<RebuildToken>> {
        self.durable.begin_rebuild(reader, now_ms).await
    }

    async fn finish_rebuild(
        &self,
        reader: UserKey,
        token: RebuildToken,
        ids: &[PostId],
        floor: PostId,
    ) -> Result<bool> {
        self.durable.finish_rebuild(reader, token, ids, floor).await
    }

    async fn remove(&self, reader: UserKey) -> Result<()> {
        self.durable.remove(reader).await?;
        drop(self.heads.remove(reader).await);
        Ok(())
    }

    async fn remove_idle(&self, bucket: Bucket, since_ms: u64) -> Result<()> {
        drop(self.heads.remove_idle(bucket, since_ms).await);
        self.durable.remove_idle(bucket, since_ms).await
    }
}
