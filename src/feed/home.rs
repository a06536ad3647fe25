//! The home feed.

use super::merge::Newest;
use super::page::{Filler, Page};
use super::sourcing::Sourcing;
use super::{Feed, Item, Read, Requester, Viewer};
use crate::metrics::{Stage, TimelineRead};
use crate::model::{FanoutMode, Filter, Position, PostId, PostList, Reader, Relation, Rule, Span};
use crate::store::Result;
use crate::view::{RenderedPost, Source};

/// A merge finds so many more ids than the page wants. Their posts are loaded only if some others are hidden,
/// which then costs no second merge.
const SPARE_IDS: usize = 3;

/// What a slice of a timeline contributes to a batch of candidates.
struct TimelineStart {
    candidates: Newest,
    /// The authors whose posts the slice may lack.
    sources: Vec<Source>,
}

struct FilledPage {
    page: Page,
    path: Path,
}

/// The candidates that the reader wrote, or that have a source which the reader follows and has not muted.
struct FollowedPosts {
    posts: Vec<RenderedPost>,
    /// How many of the others are deleted or unfollowed. Posts that are hidden for any other reason
    /// may show again, so a rebuild would bring them back.
    dead_ids: usize,
}

/// Where a walk through the home feed, or through a channel's posts, stands. A cursor carries one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Walk {
    pub span: Span,
    /// The feed's largest id when the walk began. `None` before the first page.
    pub newest_id: Option<PostId>,
    pub filter: Filter,
}

impl Walk {
    pub const FROM_THE_TOP: Self =
        Self { span: Span::ALL, newest_id: None, filter: Filter::EVERYTHING };

    pub fn since(self, id: PostId) -> Self {
        Self { span: self.span.above(id), ..self }
    }
}

/// Which path served a page. A page counts as `Merged` if any part of it was.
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
    pub(super) fn new(Page { items, last }: Page, path: Path, walk: Walk, now: Position) -> Self {
        let remaining = last.map(|_| walk.span.below(last));
        // A first page that stopped before it found a post reports the log's head as the newest id,
        // since no post is above that. It must not report how far it had looked, because that is the
        // id of a hidden post.
        let first = items.first().map(|item| item.post.id).or(remaining.map(|_| now));
        let newest_id = walk.newest_id.or(first).unwrap_or_default().max(walk.span.above);
        let next = remaining.map(|span| Walk { span, newest_id: Some(newest_id), ..walk });
        Self { items, next, newest_id, path }
    }
}

impl Feed {
    pub async fn home(
        &self,
        user: Requester<'_>,
        walk: Walk,
        limit: usize,
    ) -> Result<Read<HomePage>> {
        let viewer = self.viewer(user).await?;
        Ok(viewer.answer(self.home_page(&viewer, walk, limit).await?))
    }

    pub async fn home_page(
        &self,
        viewer: &Viewer<'_>,
        walk: Walk,
        limit: usize,
    ) -> Result<HomePage> {
        let span = walk.span.through(viewer.now);
        let empty = |path| FilledPage { page: Page::default(), path };
        let FilledPage { page, path } = match &viewer.reader {
            None => empty(Path::Merged),
            Some(_) if span.is_empty() => empty(self.best_path()),
            Some(reader) => {
                let filled = self.fill_page(viewer, reader, Walk { span, ..walk }, limit).await?;
                if filled.path == Path::Precomputed {
                    self.sampler.offer(viewer.id, walk, limit);
                }
                filled
            }
        };
        Ok(HomePage::new(page, path, walk, viewer.now))
    }

    /// Takes batches of candidates, newest first, until the page is full or the span is used up.
    async fn fill_page(
        &self,
        viewer: &Viewer<'_>,
        reader: &Reader,
        walk: Walk,
        limit: usize,
    ) -> Result<FilledPage> {
        let mut filler = Filler::of_posts(limit);
        let mut sourcing = Sourcing::new(self, viewer.context, reader.key);
        let (mut watch, rule) = (viewer.context.stopwatch(), self.home_rule(walk.filter));
        let mut spare = None;
        while let Some(count) = filler.wanted() {
            let (mut candidates, path) = match spare.take() {
                Some(spare) => spare,
                None => {
                    let (span, count) = (walk.span.below(filler.reached()), count + SPARE_IDS);
                    let (start, read) = self.try_timeline(reader, &walk.filter, span, count).await;
                    let path = sourcing.note_timeline(read, &filler, walk);
                    watch.lap(Stage::Timeline);

                    let empty = Newest::new(span, count);
                    let found = self.candidates(viewer, reader, start, &walk.filter, empty).await?;
                    watch.lap(Stage::Merge);
                    (found, path)
                }
            };
            spare = candidates.split_off(count).map(|rest| (rest, path));

            let ids = self.screen(viewer, candidates.ids(), &rule, filler.hidden()).await?;
            let followed = self.followed_posts(viewer, reader, &ids).await?;
            sourcing.note_dead_ids(path, followed.dead_ids);
            let shown = self.filter(viewer, followed.posts, &rule).await?;
            filler.take(shown, candidates.ids().len(), candidates.reached_in(walk.span));
            watch.lap(Stage::Hydrate);
        }
        let page = filler.finish();
        Ok(FilledPage { path: sourcing.finish(page.items.len()).await, page })
    }

    async fn followed_posts(
        &self,
        viewer: &Viewer<'_>,
        reader: &Reader,
        ids: &[PostId],
    ) -> Result<FollowedPosts> {
        let (mut followed, mut muted) = (Vec::with_capacity(ids.len()), 0);
        for post in self.view.posts(viewer.context, ids).await?.into_iter().flatten() {
            match reader.relation(post.author) {
                Some(relation) if relation.is_own_or_following() => followed.push(post),
                _ if reader.follows_any(post.channels()) => followed.push(post),
                relation => muted += usize::from(relation == Some(Relation::Muting)),
            }
        }
        Ok(FollowedPosts { dead_ids: ids.len() - followed.len() - muted, posts: followed })
    }

    pub fn home_rule(&self, filter: Filter) -> Rule {
        Rule { home: Some(self.repost_window), filter, ..Rule::VISIBLE }
    }

    pub fn best_path(&self) -> Path {
        if self.mode == FanoutMode::Pull { Path::Merged } else { Path::Precomputed }
    }

    /// The newest ids that may be in the feed, with none missing among them. Without a `start`, they are merged
    /// into `empty` from all followees.
    async fn candidates(
        &self,
        viewer: &Viewer<'_>,
        reader: &Reader,
        start: Option<TimelineStart>,
        filter: &Filter,
        empty: Newest,
    ) -> Result<Newest> {
        let TimelineStart { mut candidates, mut sources } = match start {
            Some(mut start) => {
                start.sources.retain(|source| !reader.mutes(source.list.source));
                start
            }
            None => {
                let unmuted = reader.followees.iter().copied().filter(|&it| !reader.mutes(it));
                let lists = unmuted.flat_map(|source| filter.lists(PostList::for_others(source)));
                if filter.has_kinds() {
                    let needs_store = || lists.clone().any(|it| !self.view.has_recent(it));
                    viewer.context.begin_deep_merge(needs_store);
                    viewer.context.refuse_if_queue_is_full(needs_store)?;
                }
                TimelineStart { candidates: empty, sources: lists.map(Source::all_of).collect() }
            }
        };
        if !filter.has_kinds() {
            sources = candidates.merge_newest_posts(sources, viewer.context, &self.view).await?;
        }
        sources.extend(filter.lists(PostList::own(reader.key)).map(Source::all_of));
        candidates.merge(sources, viewer.context, &self.view, &self.store).await?;
        Ok(candidates)
    }

    /// Returns where the timeline lets the merge start, and how reading it went. Both are `None` if
    /// the node keeps no timelines, and for a filter by kind, which has lists of its own.
    async fn try_timeline(
        &self,
        reader: &Reader,
        filter: &Filter,
        span: Span,
        count: usize,
    ) -> (Option<TimelineStart>, Option<TimelineRead>) {
        if self.best_path() == Path::Merged || filter.has_kinds() {
            return (None, None);
        }
        match self.start_from_timeline(reader, span, count).await {
            Ok(start) => (Some(start), Some(TimelineRead::Hit)),
            Err(miss) => (None, Some(miss)),
        }
    }

    /// Reads a slice of the reader's timeline, and finds the authors whose posts it may lack. Each
    /// batch needs a slice of its own, because marks are valid only for the slice that they were read
    /// with. The error says why the timeline is of no use.
    async fn start_from_timeline(
        &self,
        reader: &Reader,
        span: Span,
        count: usize,
    ) -> std::result::Result<TimelineStart, TimelineRead> {
        let read = self.timelines.read(reader.key, span, count, self.clock.now_ms()).await;
        let read = read.inspect_err(|error| tracing::debug!(%error, "no timeline read"));
        let slice = read.or(Err(TimelineRead::Unreachable))?.ok_or(TimelineRead::Missing)?;
        // Another node's worker may be ahead of this view. Its marks are trusted only once the
        // view has found them in the log, since they could also be of writes that the store has lost.
        if slice.marks.small.max(slice.marks.large) > self.view.reached() {
            drop(Box::pin(self.view.barrier()).await);
        }
        let mut candidates = Newest::starting_with(slice.ids, span, count);
        let gaps = self.view.gaps(reader, slice.marks, candidates.covered().above);
        let gaps = gaps.ok_or(TimelineRead::Behind)?;
        candidates.stop_at(slice.floor.max(gaps.floor));
        if candidates.covered().is_empty() {
            return Err(TimelineRead::PastFloor);
        }
        Ok(TimelineStart { candidates, sources: gaps.sources })
    }
}
