//! What clients ask of the engine.

use std::sync::Arc;

use fanline::engine::Engine;
use fanline::feed::{Feed, Path, ProfileWalk, Read, Replies, Requester, Walk};
use fanline::http::wire;
use fanline::model::{Affinities, AffinityLimits, Position, PostRef, UserList};
use fanline::overload::Context;
use fanline::store::WithLogState;
use futures_util::FutureExt;
use serde_json::{Value, json};

use super::check::{Page, Shown};
use super::naive::{List, USERS, User, World};
use crate::support::rig::as_json;
use crate::support::user;

/// A page to ask for. The engine's cursor travels beside the client's own idea of where it is.
#[derive(Clone, Debug)]
pub struct Request {
    pub viewer: User,
    pub list: List,
    pub limit: usize,
    since: u64,
    /// The last id that this walk has shown.
    last: Option<u64>,
    newest_id: Option<u64>,
    home_cursor: Walk,
    cursor: Option<Position>,
}

#[derive(Debug)]
pub struct Answer {
    request: Request,
    pub page: Page,
    /// The path and `newest_id` of a home page.
    pub home: Option<(Path, u64)>,
    pub next: Option<Request>,
    pub is_stale: bool,
}

pub fn named(id: u64) -> PostRef {
    PostRef::Id(Position::new(id).unwrap())
}

impl Request {
    pub fn new(viewer: User, list: List, since: u64, limit: usize) -> Self {
        let home_cursor = Walk::FROM_THE_TOP.since(Position::new(since).unwrap());
        Self { viewer, list, limit, since, last: None, newest_id: None, home_cursor, cursor: None }
    }

    pub fn is_first_page(&self) -> bool {
        self.cursor.is_none() && self.home_cursor.newest_id.is_none()
    }

    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// `None` if an injected fault made the read fail.
    pub async fn send(self, engine: Arc<Engine>) -> Option<Answer> {
        let Self { viewer, list, limit, since, last, cursor, .. } = self;
        let (feed, id, mut next, mut home) = (&engine.feed, user(viewer), self.clone(), None);
        let mut turn = |page: fanline::feed::Page| {
            next.cursor = page.last;
            (page.items, page.last.is_some())
        };
        let Read { value: found, is_stale } = match list {
            List::One(post) => feed
                .posts(Requester::in_background(&id), &[named(post)])
                .await
                .ok()?
                .map(|it| Some((it, false))),
            List::Replies(post) | List::Thread(post) => {
                let is_thread = matches!(list, List::Thread(_));
                let which = if is_thread { Replies::WholeThread } else { Replies::Direct };
                let read = feed
                    .replies(Requester::in_background(&id), &named(post), which, cursor, limit)
                    .await
                    .ok()?;
                read.map(|it| it.map(&mut turn))
            }
            List::Profile { author, with_replies } => {
                let walk = ProfileWalk { last: cursor, with_replies };
                feed.posts_of(Requester::in_background(&id), &user(author), walk, limit)
                    .await
                    .ok()?
                    .map(|it| it.map(&mut turn))
            }
            List::Home => {
                feed.home(Requester::in_background(&id), self.home_cursor, limit).await.ok()?.map(
                    |page| {
                        home = Some((page.path, page.newest_id.get()));
                        next.home_cursor = page.next.unwrap_or(self.home_cursor);
                        Some((page.items, page.next.is_some()))
                    },
                )
            }
        };
        let has_more = found.as_ref().is_some_and(|(_, has_more)| *has_more);
        let posts: Option<Vec<_>> =
            found.map(|(items, _)| items.iter().map(|item| Shown::read(&as_json(item))).collect());
        next.last = posts.iter().flatten().last().map(|shown| shown.id).or(last);
        next.newest_id = home.map(|(_, newest_id)| newest_id);
        let page = Page { viewer, list, since, last, limit, posts, has_more };
        Some(Answer { request: self, page, home, next: has_more.then_some(next), is_stale })
    }
}

impl Answer {
    pub fn check(&self, worlds: &[World]) -> Result<(), String> {
        self.page.check(worlds)?;
        let first = self.page.posts.iter().flatten().next().map(|shown| shown.id);
        let expected = self.request.newest_id.or(first).unwrap_or(self.page.since);
        match self.home {
            Some((_, newest_id)) if newest_id != expected => {
                Err(format!("has newest_id {newest_id}"))
            }
            _ => Ok(()),
        }
    }
}

/// Reads a user and walks their lists while nothing else runs, so that there is one right answer.
pub async fn check_user(engine: &Engine, world: &World, viewer: User, owner: User, limit: usize) {
    use UserList::*;
    let (feed, ids) = (&engine.feed, [viewer, owner].map(user));
    let profile = feed
        .profile(Requester::in_background(&ids[0]), &ids[1])
        .await
        .unwrap()
        .map(|it| json!(wire::User::from(it)));
    assert_eq!(profile, world.profile(viewer, owner), "{viewer} reads {owner}");

    let lists = [Followers, Following, Requests, Blocks, Mutes];
    for &list in &lists[..if viewer == owner { 5 } else { 2 }] {
        let (mut walked, mut after) = (None::<Vec<Value>>, None);
        while let Some(page) = feed
            .users(Requester::in_background(&ids[0]), &ids[1], list, after, limit)
            .await
            .unwrap()
        {
            assert!(page.items.len() == limit || page.last.is_none());
            let users = page.items.into_iter().map(|(_, it)| json!(wire::User::from(it)));
            walked.get_or_insert_default().extend(users);
            after = page.last;
            if after.is_none() {
                break;
            }
        }
        walked.iter_mut().for_each(|users| users.sort_by_key(|user| user["id"].to_string()));
        let expected = world.users(viewer, owner, &format!("{list:?}"));
        assert_eq!(walked, expected, "{viewer} reads the {list:?} of {owner}");
    }
}

/// A check that what events have made of a reader's cached affinities is what the store gives now,
/// for everyone whose posts the reader can get. It loads nothing, and must run as a task.
pub async fn affinity_check(
    engine: &Engine,
    world: &World,
    reader: User,
    memory: AffinityLimits,
) -> Option<impl FnOnce() + use<>> {
    let (Feed { view, store, clock, .. }, mut authors) = (engine.feed.clone(), Vec::new());
    let store = store.unguarded();
    let key = store.user_key(&user(reader)).await.unwrap()?;
    for author in USERS.into_iter().filter(|&author| world.hears(reader, author)) {
        authors.extend(store.user_key(&user(author)).await.unwrap());
    }
    let WithLogState { log, value } = store.signals(vec![key], memory.signals).await.unwrap();
    Some(move || {
        let is_current = view.progress().position == log.head;
        let Some(Ok(cached)) =
            view.affinities(Context::background(), key).now_or_never().filter(|_| is_current)
        else {
            return;
        };
        let [stored, cached] =
            [&Affinities::new(key, value.concat(), memory), &cached].map(|known| {
                Vec::from_iter(
                    authors.iter().copied().map(known.at(clock.now_ms(), memory.half_life)),
                )
            });
        assert_eq!(cached, stored, "the affinities of {reader}");
    })
}
