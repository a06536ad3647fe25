//! A page of a ranked walk.

use std::time::Duration;

use tokio::time::Instant;

use super::background::Job;
use super::{Order, RankedWalk, Ranking, Remainder, Window};
use crate::feed::{Filler, HomePage, Item, Page, Path, Read, Requester, Viewer, Walk};
use crate::metrics::Stage;
use crate::model::{Cohort, PostId};
use crate::store::Result;

#[derive(Debug)]
pub struct RankedPage {
    pub items: Vec<Item>,
    pub next: Option<RankedWalk>,
    pub newest_id: PostId,
    pub path: Path,
    pub order: Order,
    pub cohort: Cohort,
}

impl RankedPage {
    fn add(&mut self, items: impl IntoIterator<Item = Item>, order: Order, path: Path) {
        let before = self.items.len();
        self.items.extend(items);
        self.path = self.path.max(path);
        if self.items.len() > before {
            self.order = self.order.max(order);
        }
    }
}

/// The next stretch of the feed: a whole window, or only as many posts as the page still lacks.
struct Stretch {
    found: HomePage,
    asked: usize,
    /// The indexes of the posts in ranked order, or `None` for time order.
    ranked: Option<Vec<usize>>,
}

impl Ranking {
    pub async fn home(
        &self,
        user: Requester<'_>,
        mut walk: RankedWalk,
        limit: usize,
    ) -> Result<Read<RankedPage>> {
        let viewer = self.feed.viewer(user).await?;
        let cohort = self.feed.view.progress().rollout.cohort(user.id);
        let (is_poll, is_at_top, filter) = (walk.is_poll, walk.is_at_top(), walk.below.filter);
        let ranks = cohort == Cohort::Ranked && !is_poll;
        if !ranks {
            walk.remainder.put_in_time_order();
        }

        let mut page = RankedPage {
            items: Vec::new(),
            next: None,
            newest_id: walk.below.newest_id.unwrap_or_default().max(walk.below.span.above),
            path: self.feed.best_path(),
            order: Order::Chronological,
            cohort,
        };
        self.fill_from_remainder(&viewer, &mut walk, &mut page, limit).await?;
        self.fill_from_below(&viewer, &mut walk, &mut page, limit, ranks).await?;
        page.next = Some(walk).filter(|walk| !walk.is_at_end());

        if !is_poll {
            self.figures.count_page(&page);
            if cohort == Cohort::Shadow && is_at_top && !page.items.is_empty() {
                self.in_background(Job::of(&viewer, Walk { filter, ..Walk::FROM_THE_TOP }, cohort));
            }
        }
        Ok(viewer.answer(page))
    }

    /// Fills the page from the ids that the cursor carries. The cursor gives only their order, so
    /// each post's visibility is checked again.
    async fn fill_from_remainder(
        &self,
        viewer: &Viewer<'_>,
        RankedWalk { remainder, below, .. }: &mut RankedWalk,
        page: &mut RankedPage,
        limit: usize,
    ) -> Result<()> {
        if remainder.ids.is_empty() {
            return Ok(());
        }
        let mut watch = viewer.context.stopwatch();
        let (mut filler, mut remaining) = (Filler::of_posts(limit), &remainder.ids[..]);
        while let Some(count) = filler.wanted() {
            let ids;
            (ids, remaining) = remaining.split_at(count.min(remaining.len()));
            let shown = self.feed.show(viewer, ids, &self.feed.home_rule(below.filter)).await?;
            filler.take(shown, ids.len(), ids.last().copied().filter(|_| !remaining.is_empty()));
        }
        watch.lap(Stage::Hydrate);
        let Page { items, last } = filler.finish();
        let passed = remainder.ids.iter().position(|&id| Some(id) == last);
        remainder.ids.drain(..passed.map_or(remainder.ids.len(), |index| index + 1));
        page.add(items, remainder.order, remainder.path);
        Ok(())
    }

    /// Fills the page from the feed below the cursor's window. However many windows the page spans,
    /// they share one budget of time for the ranker, and after one failure the page goes on in time
    /// order.
    async fn fill_from_below(
        &self,
        viewer: &Viewer<'_>,
        walk: &mut RankedWalk,
        page: &mut RankedPage,
        limit: usize,
        mut ranks: bool,
    ) -> Result<()> {
        let mut budget = self.settings.budget;
        while page.items.len() < limit && !walk.below.span.is_empty() {
            let missing = limit - page.items.len();
            let window =
                if ranks { self.next_window(viewer, walk.below, &mut budget).await } else { None };
            let Stretch { found, asked, ranked } = match window {
                Some(window) => window,
                None => {
                    let found = self.feed.home_page(viewer, walk.below, missing).await?;
                    Stretch { found, asked: missing, ranked: None }
                }
            };
            let order = if ranked.is_some() { Order::Ranked } else { Order::Chronological };
            let indexes = ranked.unwrap_or_else(|| (0..found.items.len()).collect());
            let (now, later) = indexes.split_at(missing.min(indexes.len()));
            page.add(now.iter().map(|&index| found.items[index].clone()), order, found.path);
            page.newest_id = found.newest_id;

            let ids = later.iter().map(|&index| found.items[index].post.id).collect();
            let end = Walk {
                span: walk.below.span.through(PostId::ZERO),
                newest_id: Some(found.newest_id),
                ..walk.below
            };
            (walk.remainder, walk.below) =
                (Remainder { ids, order, path: found.path }, found.next.unwrap_or(end));
            ranks = order == Order::Ranked;
            if found.items.len() < asked {
                // The feed has ended, or the page has passed over as many hidden posts as it may.
                break;
            }
        }
        Ok(())
    }

    /// Gathers and ranks the next window, and subtracts the time spent waiting for the ranker from
    /// `budget`. Returns `None` if the page should be read in time order without a window.
    async fn next_window(
        &self,
        viewer: &Viewer<'_>,
        walk: Walk,
        budget: &mut Duration,
    ) -> Option<Stretch> {
        let fall_back = || self.figures.of(Cohort::Ranked).fallbacks += 1;
        // A window needs more posts than a page does, and a node that cannot reach the store may have
        // only the page's posts in its caches.
        if viewer.is_stale || self.is_shed() || self.breaker.is_open(viewer.id) || budget.is_zero()
        {
            if self.breaker.is_probe_due() {
                self.in_background(Job::of(viewer, walk, Cohort::Ranked));
            }
            fall_back();
            return None;
        }
        let (found, affinities) =
            self.gather(viewer, walk).await.inspect_err(|_| fall_back()).ok()?;
        let mut ranked = None;
        if !found.items.is_empty() {
            let trace = viewer.context.trace();
            let window = Window { reader: viewer.id, items: &found.items, affinities, trace };
            viewer.context.release_permit();
            let (began, mut watch) = (Instant::now(), viewer.context.stopwatch());
            let outcome = self.call_ranker(&window, Cohort::Ranked, *budget).await;
            watch.lap(Stage::Rank);
            *budget = budget.saturating_sub(began.elapsed());
            ranked = outcome.inspect_err(|_| fall_back()).ok().map(|ranked| ranked.order);
        }
        Some(Stretch { found, asked: self.settings.window, ranked })
    }
}
