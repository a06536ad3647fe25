//! Ranked walks. Their order is the ranker's affair, so what is judged is the walk as a whole.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fanline::engine::Engine;
use fanline::feed::Read;
use fanline::feed::Requester;
use fanline::model::{Cohort, PostId};
use fanline::ranking::{Order, RankedWalk};

use super::check::Shown;
use super::naive::{Filter, List, User, World};
use crate::support::user;

/// What a client knows of a walk.
#[derive(Clone, Debug)]
pub struct Walk {
    viewer: User,
    list: List,
    pub limit: usize,
    cursor: RankedWalk,
    shown: BTreeSet<u64>,
    /// The first world that it may have seen, and its `newest_id`. `None` before the first page.
    began: Option<(usize, u64)>,
    /// The order of the page before.
    order: Option<Order>,
    pub is_from_before_a_restart: bool,
}

#[derive(Debug)]
pub struct Answer {
    walk: Walk,
    posts: Vec<Shown>,
    next: Option<RankedWalk>,
    newest_id: u64,
    order: Order,
    cohort: Cohort,
    pub is_stale: bool,
}

/// What the histories are meant to come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Case {
    Reordered,
    EndOfSeveralPages,
    HiddenAfterRanking,
    SwitchedOffWithinAWindow,
    FellBackMidWalk,
    WentOnAfterARestart,
}

/// How many pages met each case.
#[derive(Debug, Default)]
pub struct Reach(BTreeMap<Case, usize>);

impl Reach {
    pub fn add(&mut self, other: Self) {
        other.0.into_iter().for_each(|(case, pages)| *self.0.entry(case).or_default() += pages);
    }

    pub fn rarest(&self) -> usize {
        self.0.values().copied().min().unwrap_or_default()
    }
}

impl Walk {
    pub fn new(viewer: User, filter: Filter, limit: usize) -> Self {
        let (mut cursor, shown) = (RankedWalk::FROM_THE_TOP, BTreeSet::new());
        cursor.below.filter = filter.for_engine();
        Self {
            viewer,
            list: List::Home(filter),
            limit,
            cursor,
            shown,
            began: None,
            order: None,
            is_from_before_a_restart: false,
        }
    }

    /// The reader, and the post that their cursor names first.
    pub fn next_due(&self) -> Option<(User, u64)> {
        Some((self.viewer, self.cursor.remainder.ids.first()?.get()))
    }

    /// A walk whose read an injected fault made fail comes back, to be tried again.
    pub async fn send(self, engine: Arc<Engine>) -> Result<Answer, Box<Self>> {
        let read = engine
            .ranking
            .home(Requester::in_background(&user(self.viewer)), self.cursor.clone(), self.limit)
            .await;
        let Ok(Read { value: page, is_stale }) = read else { return Err(self.into()) };
        Ok(Answer {
            walk: self,
            posts: page.items.iter().map(Shown::of).collect(),
            next: page.next,
            newest_id: page.newest_id.get(),
            order: page.order,
            cohort: page.cohort,
            is_stale,
        })
    }
}

impl Answer {
    /// `worlds` are all that there have been, and the read began in the one at `now`. Returns the
    /// rest of the walk.
    pub fn check(
        &self,
        worlds: &[World],
        now: usize,
        reach: &mut Reach,
    ) -> Result<Option<Walk>, String> {
        let mut walk = self.walk.clone();
        let (began, newest_id) = *walk.began.get_or_insert((now, self.newest_id));
        // A stale page may go back before its walk.
        let began = began.min(now);
        walk.began = Some((began, newest_id));
        for post in &self.posts {
            post.check(walk.viewer, walk.list, &worlds[now..])?;
            if !walk.shown.insert(post.id) {
                return Err(format!("repeats {}", post.id));
            }
        }
        let count = self.posts.len();
        if count > walk.limit || (self.next.is_some() && count < walk.limit) {
            return Err("is too long, or not full although it is not the last".into());
        }
        if self.newest_id != newest_id || walk.shown.last().is_some_and(|&top| top > newest_id) {
            return Err(format!("has newest_id {}", self.newest_id));
        }
        self.check_order(&worlds[now..])?;
        self.note(worlds.last().unwrap(), reach);

        let Some(cursor) = self.next.clone() else {
            let stayed =
                |&id: &u64| worlds[began..].iter().all(|it| it.lists(walk.viewer, walk.list, id));
            let skipped =
                worlds[began].posts.keys().find(|id| !walk.shown.contains(id) && stayed(id));
            return skipped.map_or(Ok(None), |id| Err(format!("ends a walk that skipped {id}")));
        };
        Ok(Some(Walk { cursor, order: Some(self.order), is_from_before_a_restart: false, ..walk }))
    }

    fn is_in_time_order(&self) -> bool {
        self.posts.is_sorted_by(|one, next| one.id > next.id)
    }

    fn check_order(&self, worlds: &[World]) -> Result<(), String> {
        if !worlds.iter().any(|world| world.cohort() == format!("{:?}", self.cohort)) {
            return Err("names a cohort that the reader was not in".into());
        }
        match self.order {
            Order::Ranked if self.cohort != Cohort::Ranked => Err("must not be ranked".into()),
            Order::Chronological if !self.is_in_time_order() => Err("is not in time order".into()),
            _ => Ok(()),
        }
    }

    fn note(&self, world: &World, reach: &mut Reach) {
        let Walk { viewer, cursor: RankedWalk { remainder: rest, .. }, order, limit, .. } =
            &self.walk;
        let is_hidden = |id: &PostId| !world.lists(viewer, self.walk.list, id.get());
        let (was_ranked, is_on) = (*order == Some(Order::Ranked), self.cohort == Cohort::Ranked);
        let turned = was_ranked && self.order == Order::Chronological && !self.posts.is_empty();
        let cases = [
            (Case::Reordered, !self.is_in_time_order()),
            (Case::EndOfSeveralPages, order.is_some() && self.next.is_none()),
            (Case::HiddenAfterRanking, was_ranked && rest.ids.iter().take(*limit).any(is_hidden)),
            (Case::SwitchedOffWithinAWindow, turned && !is_on && !rest.ids.is_empty()),
            (Case::FellBackMidWalk, turned && is_on),
            (Case::WentOnAfterARestart, self.walk.is_from_before_a_restart && was_ranked),
        ];
        reach.add(Reach(cases.map(|(case, is_met)| (case, is_met.into())).into()));
    }
}
