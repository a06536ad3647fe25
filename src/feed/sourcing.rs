//! Keeps track of how well a reader's timeline served a page, and has it rebuilt if need be.

use super::rebuild::PendingRebuild;
use super::{Feed, Filler, Item, Path, Walk};
use crate::metrics::TimelineRead;
use crate::model::{PostId, UserKey};
use crate::overload::Context;

/// An id is dead if its post is deleted or its author is unfollowed. A timeline is rebuilt when one
/// page finds more dead ids than this, or than half the cap if that is less, and also more dead ids
/// than the page has items.
const MIN_DEAD_IDS: usize = 64;

pub struct Sourcing<'a> {
    feed: &'a Feed,
    context: &'a Context,
    reader: UserKey,
    rebuild: PendingRebuild<'a>,
    has_missed: bool,
    page_path: Path,
    dead_ids: usize,
}

impl<'a> Sourcing<'a> {
    pub fn new(feed: &'a Feed, context: &'a Context, reader: UserKey) -> Self {
        let rebuild = feed.rebuilder.after_this_read(reader);
        Self {
            feed,
            context,
            reader,
            rebuild,
            has_missed: false,
            page_path: feed.best_path(),
            dead_ids: 0,
        }
    }

    /// Records whether the timeline can serve the next batch, and returns that batch's path. `read`
    /// is `None` if no timeline was asked.
    pub fn note_timeline(
        &mut self,
        read: Option<TimelineRead>,
        page: &Filler<Item, PostId>,
        walk: Walk,
    ) -> Path {
        let path = if read == Some(TimelineRead::Hit) { Path::Precomputed } else { Path::Merged };
        // One read counts as one visit, however many batches it takes.
        if read == Some(TimelineRead::Missing) && !std::mem::replace(&mut self.has_missed, true) {
            self.rebuild.is_needed |= self.feed.timelines.is_worth_building(self.reader);
        }
        // A batch that only finds out whether there is a next page does not count.
        if !page.is_full() {
            self.page_path = self.page_path.max(path);
            self.context.note_cost(|cost| cost.timeline = cost.timeline.max(read));
        }
        let is_first_page = walk.newest_id.is_none();
        if path == Path::Merged {
            self.context.begin_deep_merge(|| !is_first_page);
        }
        path
    }

    pub fn note_dead_ids(&mut self, path: Path, count: usize) {
        if path == Path::Precomputed {
            self.dead_ids += count;
        }
    }

    /// Drops a timeline that has too many dead ids, so that it is rebuilt. Returns the whole page's
    /// path.
    pub async fn finish(mut self, items: usize) -> Path {
        if self.dead_ids > MIN_DEAD_IDS.min(self.feed.cap / 2).max(items) {
            self.rebuild.is_needed |= self.feed.timelines.remove(self.reader).await.is_ok();
        }
        self.page_path
    }
}
