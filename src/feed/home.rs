//! The home feed.

use super::Feed;
use super::merge::Newest;
use super::page::{Filler, Page};
use super::sight::{Item, Read, Viewer};
use crate::model::{Facts, FanoutMode, PostId, Reader, Relation, Span, UserId, UserKey};
use crate::store::Result;
use crate::timelines::Slice;
use crate::view::{RenderedPost, Source};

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

/// Which path served a page. A page of several parts has the greatest of theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Path {
    /// The reader's timeline, with what it lacks merged in.
    Precomputed,
    /// Some of the page was merged from all followees.
    Merged,
}

#[derive(Debug)]
pub struct HomePage {
    /// Newest first.
    pub items: Vec<Item>,
    pub next: Option<Walk>,
    pub newest_id: PostId,
    pub path: Path,
}

impl HomePage {
    fn new(Page { items, last }: Page, path: Path, walk: Walk) -> Self {
        let rest = last.map(|_| walk.span.below(last));
        // A first page that gave up before finding a post still knows that none is above its rest.
        let first = items.first().map(|item| item.post.id).or(rest.map(|rest| rest.through));
        let newest_id = walk.newest_id.or(first).unwrap_or_default().max(walk.span.above);
        let next = rest.map(|span| Walk { span, newest_id: Some(newest_id) });
        Self { items, next, newest_id, path }
    }
}

impl Feed {
    pub async fn home(&self, user: &UserId, walk: Walk, limit: usize) -> Result<Read<HomePage>> {
        let viewer = self.viewer(user).await?;
        Ok(viewer.sees(self.home_page(&viewer, walk, limit).await?))
    }

    pub async fn home_page(
        &self,
        viewer: &Viewer<'_>,
        walk: Walk,
        limit: usize,
    ) -> Result<HomePage> {
        let span = walk.span.through(viewer.now);
        let (page, path) = match &viewer.reader {
            None => (Page::default(), Path::Merged),
            Some(_) if span.is_empty() => (Page::default(), self.best_path()),
            Some(reader) => self.fill_page(viewer, reader, span, limit).await?,
        };
        Ok(HomePage::new(page, path, walk))
    }

    async fn fill_page(
        &self,
        viewer: &Viewer<'_>,
        reader: &Reader,
        span: Span,
        limit: usize,
    ) -> Result<(Page, Path)> {
        let mut filler = Filler::of_posts(limit);
        let mut page_path = self.best_path();
        let mut dead = 0;
        let mut rebuild = self.rebuilder.after_this_read(reader.key);
        while let Some(count) = filler.wanted() {
            let rest = span.below(filler.reached());
            let slice = self.slice(reader.key, rest, count, &mut rebuild.is_needed).await;
            let (found, path) = self.candidates(reader, slice, rest, count).await?;
            if path == Path::Merged && !filler.is_full() {
                page_path = Path::Merged;
            }
            let (posts, gone) = self.posts_of_the_heard(reader, found.ids()).await?;
            dead += if path == Path::Precomputed { gone } else { 0 };
            let shown = self.filter(viewer, posts, Facts::is_in_home_feed).await?;
            filler.take(shown, found.ids().len(), found.reached_in(span));
        }
        let page = filler.finish();
        if dead > MIN_DEAD.min(self.cap / 2).max(page.items.len()) {
            rebuild.is_needed |= self.timelines.remove(reader.key).await.is_ok();
        }
        Ok((page, page_path))
    }

    /// Also returns how many of the ids are dead: deleted or unfollowed. Posts that are hidden for
    /// any other reason may show again, so a rebuild would bring them back.
    async fn posts_of_the_heard(
        &self,
        reader: &Reader,
        ids: &[PostId],
    ) -> Result<(Vec<RenderedPost>, usize)> {
        let (mut heard, mut muted) = (Vec::with_capacity(ids.len()), 0);
        for post in self.view.posts(ids).await?.into_iter().flatten() {
            match reader.relation(post.author) {
                Some(relation) if relation.is_heard() => heard.push(post),
                relation => muted += usize::from(relation == Some(Relation::Muting)),
            }
        }
        let dead = ids.len() - heard.len() - muted;
        Ok((heard, dead))
    }

    pub fn best_path(&self) -> Path {
        if self.mode == FanoutMode::Pull { Path::Merged } else { Path::Precomputed }
    }

    /// The newest ids of the span that may be in the feed, with none missing among them. Each call
    /// needs a slice of its own, because marks vouch only for the slice that they came with.
    async fn candidates(
        &self,
        reader: &Reader,
        slice: Option<Slice>,
        span: Span,
        count: usize,
    ) -> Result<(Newest, Path)> {
        let (mut candidates, mut sources, path) =
            match slice.and_then(|slice| self.vouch(slice, reader, span, count)) {
                Some((candidates, gaps)) => (candidates, gaps, Path::Precomputed),
                None => {
                    let everyone = reader.followees.iter().copied().map(Source::any_post_of);
                    (Newest::new(span, count), everyone.collect(), Path::Merged)
                }
            };
        sources.retain(|source| !reader.mutes(source.author));
        sources.push(Source::any_post_of(reader.key));
        candidates.merge(sources, &self.view, &*self.store).await?;
        Ok((candidates, path))
    }

    async fn slice(
        &self,
        reader: UserKey,
        span: Span,
        count: usize,
        is_missing: &mut bool,
    ) -> Option<Slice> {
        if self.best_path() == Path::Merged {
            return None;
        }
        let read = self.timelines.read(reader, span, count, self.clock.now_ms()).await;
        let slice = read.inspect_err(|error| tracing::debug!(%error, "no timeline read")).ok()?;
        *is_missing |= slice.is_none();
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
}
