//! Precomputed home timelines, which know how far they are complete.

mod bucket;
mod heads;
pub mod memory;
pub mod redis;
pub mod tiered;

use std::error::Error;
use std::time::Duration;

use async_trait::async_trait;

pub use self::bucket::{Bucket, BucketState, Buckets, Generation, Mark};
pub use self::heads::{Heads, PublishedHead};
use crate::metrics::Size;
use crate::model::{Lane, PerLane, Position, PostId, Span, UserKey};

/// A rebuild that has not finished after this long counts as abandoned.
pub const REBUILD_TIMEOUT: Duration = Duration::from_secs(2);

/// The timelines did not answer. The call may or may not have taken effect.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct TimelinesError(pub Box<dyn Error + Send + Sync>);

pub type Result<T> = std::result::Result<T, TimelinesError>;

/// Part of a timeline, with the floor and the marks that say how far it is complete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    /// Newest first, all above the floor.
    pub ids: Vec<PostId>,
    pub floor: PostId,
    /// The position up to which each lane has delivered everything.
    pub marks: PerLane<Position>,
}

impl Slice {
    /// Keeps the newest `limit` ids in the span.
    pub fn within(mut self, span: Span, limit: usize) -> Self {
        self.ids.retain(|&id| span.above < id && id <= span.through);
        self.ids.truncate(limit);
        self
    }
}

/// Everything that one lane owes a bucket between two marks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub bucket: Bucket,
    pub lane: Lane,
    pub generation: Generation,
    pub from: Mark,
    pub to: Mark,
    pub inserts: Vec<(UserKey, PostId)>,
    /// Floors to raise, for readers whose backfill left posts out.
    pub floors: Vec<(UserKey, PostId)>,
}

impl Delivery {
    pub fn applies_to(&self, state: &BucketState) -> bool {
        state.generation == self.generation && state.marks[self.lane] == self.from
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivered {
    /// `inserted` counts the ids that were new to an existing timeline. An id beyond the mark may
    /// count although a rebuild had put it there.
    Applied { inserted: u64 },
    /// Nothing changed. This is the bucket's state, if it has one.
    Refused(Option<BucketState>),
}

/// Names one attempt at a rebuild.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RebuildToken(pub u64);

/// A back end that stores timelines. With its callers, it keeps this invariant:
///
/// > A timeline holds every pushed post of its reader's followees whose id is above the floor and
/// > not above its lane's mark, except from follows newer than the small lane's mark. It may hold more.
///
/// - Every call concerns one bucket, so it can be one round trip to one server. A delivery's entries may
///   show before its mark does, and never after.
/// - Nothing need be durable. At any time a back end may lose a whole timeline or a bucket's state, or
///   return a bucket to an earlier moment, marks and timelines together. It never loses part of one.
/// - A timeline holds at most the cap. Trimming raises its floor, and a floor never falls.
#[async_trait]
pub trait Timelines: Send + Sync {
    fn buckets(&self) -> Buckets;

    /// A delivery may carry this many times the usual number of entries, as long as they are for no
    /// more readers than usual. It is above 1 for a back end whose cost depends on the number of
    /// readers rather than of entries.
    fn entries_per_reader(&self) -> usize;

    /// How much of this process's memory the timelines take, and may take.
    fn size(&self) -> Size {
        Size::default()
    }

    /// Notes that a read has found no timeline, and returns whether the reader is likely to be back before
    /// a new one would be evicted. A back end that cannot tell how full it is says yes.
    fn is_worth_building(&self, _reader: UserKey) -> bool {
        true
    }

    async fn state(&self, bucket: Bucket) -> Result<Option<BucketState>>;

    /// Returns the bucket's state. If it has none, or a mark below `void_below`, first gives it a new
    /// generation, without timelines and with both marks at `head`.
    async fn open(
        &self,
        bucket: Bucket,
        void_below: Position,
        head: Position,
    ) -> Result<BucketState>;

    /// Applies the delivery if the generation matches and the lane's mark equals `from`. Inserts into
    /// the timelines that exist, those being built included, and creates none.
    async fn deliver(&self, delivery: &Delivery) -> Result<Delivered>;

    /// The newest `limit` ids in the span. `None` if the timeline is missing or being built.
    /// Reading keeps a timeline from going idle.
    async fn read(
        &self,
        reader: UserKey,
        span: Span,
        limit: usize,
        now_ms: u64,
    ) -> Result<Option<Slice>>;

    /// Creates an empty timeline that takes deliveries but cannot be read yet. `None` if the bucket
    /// has no state, the timeline is ready, or another attempt began within [`REBUILD_TIMEOUT`].
    async fn begin_rebuild(&self, reader: UserKey, now_ms: u64) -> Result<Option<RebuildToken>>;

    /// If the timeline is still the one that the token began, adds the ids, which are newest
    /// first, raises the floor and makes it readable. Returns whether it did.
    async fn finish_rebuild(
        &self,
        reader: UserKey,
        token: RebuildToken,
        ids: &[PostId],
        floor: PostId,
    ) -> Result<bool>;

    async fn remove(&self, reader: UserKey) -> Result<()>;

    /// Removes the bucket's timelines that have been neither read nor begun since this time,
    /// unless they expire by themselves after `timelines.idle`.
    async fn remove_idle(&self, bucket: Bucket, since_ms: u64) -> Result<()>;
}

/// Splits up to `cap + 1` ids, newest first, into those that fit a timeline and the floor that says
/// what was left out.
pub fn fit(newest: &[PostId], cap: usize) -> (&[PostId], PostId) {
    match newest.get(cap) {
        Some(&left_out) => (&newest[..cap], left_out),
        None => (newest, PostId::ZERO),
    }
}
