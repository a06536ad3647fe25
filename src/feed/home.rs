//! The home feed.

use super::Feed;
use super::merge::Newest;
use super::page::{Filler, Page};
use crate::model::{FanoutMode, PostId, Reader, Span, UserId, UserKey};
use crate::store::Result;
use crate::timelines::Slice;
use crate::view::Source;

/// A timeline is rebuilt when one page finds this many of its ids dead, and more dead than alive.
const MIN_DEAD: usize = 64;

/// Where a walk through the home feed stands. A cursor carries one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Walk {
    pub span: Span,
    /// The feed's largest id when the walk began. `None` before the first page.
    pub newest_id: Option<PostId>,
}

impl Walk {
    pub const FROM_THE_TOP: Self = Self { span: Span::ALL, newest_id: None };

    pub fn since(self, id: PostId) -> Self {
        Self { span: self.span.above(id), ..self }
    }
}

/// Which path served a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    /// The reader's timeline, with what it lacks merged in.
    Precomputed,
    /// Some of the page was merged from all followees.
    Merged,
}

#[derive(Debug)]
pub struct HomePage {
    pub reader: Option<UserKey>,
    pub page: Page,
    pub next: Option<Walk>,
    pub newest_id: PostId,
    pub path: Path,
}

impl HomePage {
    fn new(reader: Option<UserKey>, page: Page, path: Path, walk: Walk) -> Self {
        // A first page that gave up before finding a post still knows that none is above its rest.
        let first = page.posts.first().map(|post| post.id).or(page.rest);
        let newest_id = walk.newest_id.or(first).unwrap_or_default().max(walk.span.above);
        let next = page
            .rest
            .map(|rest| Walk { span: walk.span.through(rest), newest_id: Some(newest_id) });
        Self { reader, page, next, newest_id, path }
    }
}

impl Feed {
    pub async fn home(&self, user: &UserId, walk: Walk, limit: usize) -> Result<HomePage> {
        let now = self.view.barrier();
        let Some(key) = self.view.user_key(user).await? else {
            return Ok(HomePage::new(None, Page::default(), Path::Merged, walk));
        };
        let reader = self.view.reader(key).await?;
        let (page, path) = self.fill_page(&reader, walk.span.through(now), limit).await?;
        Ok(HomePage::new(Some(key), page, path, walk))
    }

    async fn fill_page(&self, reader: &Reader, span: Span, limit: usize) -> Result<(Page, Path)> {
        let mut filler = Filler::new(span, limit);
        let mut page_path = self.best_path();
        let mut dead = 0;
        while let Some((span, count)) = filler.wanted() {
            let (candidates, path) = self.candidates(reader, span, count).await?;
            if path == Path::Merged && !filler.is_full() {
                page_path = Path::Merged;
            }
            let posts = self.view.posts(candidates.ids()).await?.into_iter();
            let visible =
                posts.map(|post| post.filter(|post| reader.has_in_home_feed(post.author)));
            let hidden = filler.take(&candidates, visible);
            dead += if path == Path::Precomputed { hidden } else { 0 };
        }
        let page = filler.finish();
        if dead > MIN_DEAD.min(self.cap / 2).max(page.posts.len()) {
            self.replace_timeline(reader.key).await;
        }
        Ok((page, page_path))
    }

    fn best_path(&self) -> Path {
        if self.mode == FanoutMode::Pull { Path::Merged } else { Path::Precomputed }
    }

    /// The newest ids of the span that may be in the feed, with none missing among them. Each call
    /// reads a slice of its own, because marks vouch only for the slice that they came with.
    async fn candidates(
        &self,
        reader: &Reader,
        span: Span,
        count: usize,
    ) -> Result<(Newest, Path)> {
        let slice = self.slice(reader.key, span, count).await;
        let (mut candidates, mut sources, path) =
            match slice.and_then(|slice| self.vouch(slice, reader, span, count)) {
                Some((candidates, gaps)) => (candidates, gaps, Path::Precomputed),
                None => {
                    let everyone = reader.followees.iter().copied().map(Source::any_post_of);
                    (Newest::new(span, count), everyone.collect(), Path::Merged)
                }
            };
        sources.push(Source::any_post_of(reader.key));
        candidates.merge(sources, &self.view, &*self.store).await?;
        Ok((candidates, path))
    }

    async fn slice(&self, reader: UserKey, span: Span, count: usize) -> Option<Slice> {
        if self.best_path() == Path::Merged {
            return None;
        }
        let read = self.timelines.read(reader, span, count, self.clock.now_ms()).await;
        let slice = read.inspect_err(|error| tracing::debug!(%error, "no timeline read")).ok()?;
        if slice.is_none() {
            self.rebuilder.request(reader);
        }
        slice
    }

    /// What the slice is good for, and whose posts it may lack. `None` if the span starts at or
    /// below a floor, or the tail cannot tell what happened after the marks.
    fn vouch(
        &self,
        slice: Slice,
        reader: &Reader,
        span: Span,
        count: usize,
    ) -> Option<(Newest, Vec<Source>)> {
        let mut candidates = Newest::starting_with(slice.ids, span, count);
        let gaps = self.view.gaps(reader, slice.marks, candidates.covered().above)?;
        candidates.stop_at(slice.floor.max(gaps.floor));
        (!candidates.covered().is_empty()).then_some((candidates, gaps.sources))
    }

    async fn replace_timeline(&self, reader: UserKey) {
        if self.timelines.remove(reader).await.is_ok() {
            self.rebuilder.request(reader);
        }
    }
}
