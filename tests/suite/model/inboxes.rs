//! Walks through a user's notifications, and judges each page and its badge.

use std::collections::BTreeSet;
use std::sync::Arc;

use fanline::clock::millis;
use fanline::engine::Engine;
use fanline::feed::{NotificationItem, NotificationWalk, Requester};
use fanline::model::Position;
use serde_json::Value;

use super::check::Shown;
use super::naive::{List, USERS, User, World};
use super::notified::{Action, Item, Notified};
use crate::support::user;

#[derive(Clone, Debug)]
pub struct Walk {
    pub viewer: User,
    pub limit: usize,
    types: &'static [&'static str],
    since: u64,
    cursor: NotificationWalk,
    /// The oldest world that its first page could reflect.
    began: Option<usize>,
    /// The groups that it has shown.
    shown: BTreeSet<u64>,
    /// The latest start of the retention that any of its pages has had. The clock may have stepped back since.
    latest_oldest_ms: u64,
}

#[derive(Debug)]
pub struct Answer {
    walk: Walk,
    items: Vec<ShownItem>,
    next: Option<NotificationWalk>,
    pub newest_id: u64,
    unread_count: usize,
    /// The start of the retention, by the clock before the read and after it.
    oldest_ms: [u64; 2],
    pub is_stale: bool,
}

#[derive(Debug)]
struct ShownItem {
    id: u64,
    kind: &'static str,
    unix_ms: u64,
    post: Option<Shown>,
    /// Each with their name.
    actors: Vec<(User, Option<String>)>,
    actor_count: usize,
    is_unread: bool,
}

impl ShownItem {
    fn of(item: &NotificationItem) -> Self {
        let actor = |json: &[u8]| {
            let json: Value = serde_json::from_slice(json).unwrap();
            (
                USERS.into_iter().find(|&it| json["id"] == it).unwrap(),
                json["name"].as_str().map(Into::into),
            )
        };
        Self {
            id: item.id.get(),
            kind: item.kind.name(),
            unix_ms: item.unix_ms,
            post: item.post.as_ref().map(Shown::of),
            actors: item.actors.iter().map(|it| actor(&it.json)).collect(),
            actor_count: item.actor_count as usize,
            is_unread: item.is_unread,
        }
    }

    fn is(&self, item: &Item) -> bool {
        (self.id, self.kind, self.unix_ms, self.actor_count)
            == (item.id, item.kind, item.unix_ms, item.actors.len())
            && self.post.as_ref().map(|it| it.id) == item.post
            && self.actors.iter().map(|it| it.0).eq(item.actors.iter().copied().take(3))
    }
}

impl Walk {
    pub fn new(viewer: User, types: &'static [&'static str], since: u64, limit: usize) -> Self {
        let cursor =
            NotificationWalk::from_the_top(types.iter().map(|it| it.parse().unwrap()).collect());
        let cursor = cursor.since(Position::new(since).unwrap());
        Self {
            viewer,
            limit,
            types,
            since,
            cursor,
            began: None,
            shown: BTreeSet::new(),
            latest_oldest_ms: 0,
        }
    }

    /// `None` if an injected fault made the read fail.
    pub async fn send(self, engine: Arc<Engine>) -> Option<Answer> {
        let (feed, id) = (&engine.feed, user(self.viewer));
        let oldest_ms = || feed.clock.now_ms().saturating_sub(millis(feed.notification_retention));
        let before = oldest_ms();
        let read = feed
            .notifications(Requester::in_background(&id), self.cursor.clone(), self.limit)
            .await
            .ok()?;
        Some(Answer {
            items: read.value.items.iter().map(ShownItem::of).collect(),
            next: read.value.next,
            newest_id: read.value.newest_id.get(),
            unread_count: read.value.unread_count,
            oldest_ms: [before, oldest_ms()],
            is_stale: read.is_stale,
            walk: self,
        })
    }

    fn wanted(&self, world: &World, oldest_ms: u64) -> Vec<Item> {
        let mut items = world.notifications(self.viewer, oldest_ms);
        items.retain(|item| self.types.contains(&item.kind) && item.id > self.since);
        items
    }
}

/// Whether the group has gained no action between the first and the last of these worlds.
fn has_kept_its_place(worlds: &[World], group: u64, viewer: User) -> bool {
    let actions = |world: &World| {
        world
            .notified
            .iter()
            .filter(|it| it.group == group && it.action.recipient == viewer)
            .count()
    };
    actions(&worlds[0]) == actions(&worlds[worlds.len() - 1])
}

impl Answer {
    /// The cases that this page is an example of, which the histories are meant to come to.
    pub fn cases(&self) -> [(&'static str, bool); 5] {
        [
            ("pages of notifications", !self.items.is_empty()),
            ("groups of notifications", self.items.iter().any(|it| it.actor_count > 1)),
            ("mentions", self.items.iter().any(|it| it.kind == "mention")),
            ("read notifications", self.items.iter().any(|it| !it.is_unread)),
            ("badges", self.unread_count > 0),
        ]
    }

    pub fn viewer(&self) -> User {
        self.walk.viewer
    }

    /// The read may reflect the worlds from `began` on. Returns the rest of the walk.
    pub fn check(&self, all: &[World], began: usize) -> Result<Option<Walk>, String> {
        let (mut walk, worlds) = (self.walk.clone(), &all[began..]);
        let walk_began = walk.began.unwrap_or(began).min(began);
        for item in &self.items {
            let group = self.check_item(item, worlds)?;
            if !walk.shown.insert(group) {
                return Err(format!("shows the group of {} a second time", item.id));
            }
        }
        self.check_badge(worlds)?;
        // A first page whose only items were hidden while it was read gives the log's position.
        let first =
            self.items.first().map(|it| it.id).or(self.next.as_ref().map(|_| self.newest_id));
        if self.newest_id
            != walk.cursor.newest_id.map(Position::get).or(first).unwrap_or(walk.since)
        {
            return Err("has the wrong newest_id".into());
        }
        if self.items.len() > walk.limit || !self.items.is_sorted_by(|one, next| one.id > next.id) {
            return Err("is too long or out of order".into());
        }
        if self.oldest_ms[0] == self.oldest_ms[1] {
            self.check_equals_definition(&all[walk_began..], worlds)?;
        }
        walk.latest_oldest_ms = self.oldest_ms.into_iter().fold(walk.latest_oldest_ms, u64::max);
        if self.next.is_none() {
            self.check_nothing_is_skipped(&walk, &all[walk_began..])?;
        }
        Ok(self.next.clone().map(|cursor| Walk { cursor, began: Some(walk_began), ..walk }))
    }

    /// Whatever was written meanwhile, each actor and the post must have been there to see. Returns the item's group.
    fn check_item(&self, shown: &ShownItem, worlds: &[World]) -> Result<u64, String> {
        let (viewer, oldest_ms) = (self.walk.viewer, self.oldest_ms[0].min(self.oldest_ms[1]));
        let mut notified = worlds[worlds.len() - 1].notified.iter();
        let action = notified.find(|it| {
            (it.at.position, it.action.recipient, it.action.kind) == (shown.id, viewer, shown.kind)
        });
        let action = action.ok_or(format!("shows {shown:?}, which nobody has done"))?;
        if !self.walk.types.contains(&shown.kind)
            || shown.id <= self.walk.since
            || action.at.unix_ms < oldest_ms
        {
            return Err(format!("shows {shown:?}, which was not asked for"));
        }
        for (actor, name) in &shown.actors {
            // The post is judged below, at a moment of its own.
            let was_so = |world: &World| {
                world.name(actor) == name.as_deref()
                    && world.may_hear_from(viewer, actor, shown.kind)
            };
            let has_acted = |world: &World| {
                world.notified.iter().any(|it| {
                    it.group == action.group && it.action.actor == *actor && !it.is_undone
                })
            };
            if !worlds.iter().any(was_so) || !worlds.iter().any(has_acted) {
                return Err(format!("names {actor} in {shown:?}"));
            }
        }
        if shown.post.as_ref().map(|it| it.id) != action.action.post {
            return Err(format!("has the wrong post in {shown:?}"));
        }
        shown.post.iter().try_for_each(|post| post.check(viewer, List::One(post.id), worlds))?;
        if !worlds.iter().any(|world| (shown.id > world.marker(viewer)) == shown.is_unread) {
            return Err(format!("has the wrong `unread` in {shown:?}"));
        }
        Ok(action.group)
    }

    /// It counts at least the groups that were unread all the time, and at most those that a page could show as
    /// unread. One that gains an action during the read may be left to the next.
    fn check_badge(&self, worlds: &[World]) -> Result<(), String> {
        let (viewer, [first, last]) = (self.walk.viewer, [&worlds[0], &worlds[worlds.len() - 1]]);
        let markers = worlds.iter().map(|world| world.marker(viewer));
        let (lowest, highest) = (markers.clone().min().unwrap(), markers.max().unwrap());
        let lists =
            worlds.iter().flat_map(|it| self.oldest_ms.map(|ms| it.notifications(viewer, ms)));
        let unread =
            lists.map(|items| items.into_iter().filter(|it| it.id > highest).map(|it| it.group));
        let always = unread.map(BTreeSet::from_iter).reduce(|one, other| &one & &other).unwrap();
        let always = always.iter().filter(|&&it| has_kept_its_place(worlds, it, viewer)).count();

        // As in `check_item`, the marker, the action, its actor and its post are each read at a moment of their own.
        let could_show = |&(index, it): &(usize, &Notified)| {
            let Action { actor, kind, post, recipient } = it.action;
            let stands = |world: &World| world.notified.get(index).is_some_and(|it| !it.is_undone);
            recipient == viewer
                && it.at.position > lowest.max(first.erased_at(viewer)).max(first.erased_at(actor))
                && it.at.unix_ms >= self.oldest_ms[0].min(self.oldest_ms[1])
                && worlds.iter().any(stands)
                && worlds.iter().any(|world| world.may_hear_from(viewer, actor, kind))
                && worlds.iter().any(|world| world.may_hear_of(viewer, post))
        };
        let ever = last.notified.iter().enumerate().filter(could_show);
        let ever = BTreeSet::from_iter(ever.map(|(_, it)| it.group)).len();
        match (always.min(100)..=ever.min(100)).contains(&self.unread_count) {
            true => Ok(()),
            false => Err(format!("has a badge that is not between {always} and {ever}")),
        }
    }

    /// If the viewer's notifications stayed the same during the read, it has one right answer: the newest of those that the
    /// walk has not shown. Only a group that has changed since the walk began may be left to a poll.
    fn check_equals_definition(
        &self,
        since_walk_began: &[World],
        worlds: &[World],
    ) -> Result<(), String> {
        let (walk, oldest_ms) = (&self.walk, self.oldest_ms[0]);
        let mut items = walk.wanted(&worlds[0], oldest_ms);
        // An action may be undone while its post is hidden, and the post come back before the read judges it.
        let was_undone_meanwhile = |shown: &ShownItem| {
            let action = |it: &Notified| it.at.position == shown.id && !it.is_undone;
            let stands = |world: &World| world.notified.iter().any(action);
            worlds.windows(2).any(|pair| stands(&pair[0]) && !stands(&pair[1]))
        };
        if worlds.iter().any(|world| walk.wanted(world, oldest_ms) != items)
            || self.items.iter().any(was_undone_meanwhile)
        {
            return Ok(());
        }
        let has_changed = |item: &Item| {
            !has_kept_its_place(since_walk_began, item.group, walk.viewer)
                || since_walk_began
                    .iter()
                    .any(|world| !walk.wanted(world, oldest_ms).contains(item))
                || walk.latest_oldest_ms > item.unix_ms
        };
        let is_on_page = |item: &Item| self.items.iter().any(|shown| shown.id == item.id);
        items.retain(|item| {
            !walk.shown.contains(&item.group)
                && (walk.began.is_none() || is_on_page(item) || !has_changed(item))
        });
        let is_equal = self.items.len() == items.len().min(walk.limit)
            && self.items.iter().zip(&items).all(|(shown, item)| shown.is(item))
            && (self.next.is_some() == (items.len() > walk.limit)
                || walk.began.is_some() && self.items.len() == walk.limit);
        if is_equal { Ok(()) } else { Err(format!("is not the start of {items:?}")) }
    }

    fn check_nothing_is_skipped(&self, walk: &Walk, worlds: &[World]) -> Result<(), String> {
        let oldest_ms = walk.latest_oldest_ms;
        let lists: Vec<_> = worlds.iter().map(|world| walk.wanted(world, oldest_ms)).collect();
        let has_stayed = |item: &&Item| {
            lists.iter().all(|list| list.iter().any(|it| it.group == item.group))
                && has_kept_its_place(worlds, item.group, walk.viewer)
        };
        match lists[0].iter().filter(has_stayed).find(|item| !walk.shown.contains(&item.group)) {
            Some(item) => Err(format!("ends a walk that has skipped {item:?}")),
            None => Ok(()),
        }
    }
}
