//! What clients ask of the engine.

use std::collections::BTreeSet;
use std::sync::Arc;

use fanline::engine::Engine;
use fanline::feed::{Feed, Path, ProfileWalk, Read, Replies, Requester, Walk};
use fanline::http::wire;
use fanline::model::{
    Affinities, AffinityLimits, Filter, Position, PostKind, PostRef, Profile, Reaction, UserList,
};
use fanline::overload::Context;
use fanline::store::WithLogState;
use futures_util::FutureExt;
use serde_json::{Value, json};

use super::check::{Page, Shown};
use super::naive::{self, CHANNELS, List, USERS, User, World};
use crate::support::{channel, user};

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
    /// The path and `newest_id` of a page of the home feed or of a channel.
    pub home: Option<(Path, u64)>,
    pub next: Option<Request>,
    pub is_stale: bool,
}

pub fn named(id: u64) -> PostRef {
    PostRef::Id(Position::new(id).unwrap())
}

impl naive::Filter {
    pub fn for_engine(self) -> Filter {
        let kinds = self.kinds.iter().map(|kind| kind.parse::<PostKind>().unwrap().id());
        let mut filter = Filter::EVERYTHING.with_kinds(kinds).unwrap();
        (filter.with_replies, filter.with_reposts) = (self.with_replies, self.with_reposts);
        filter
    }
}

impl Request {
    pub fn new(viewer: User, list: List, since: u64, limit: usize) -> Self {
        let mut home_cursor = Walk::FROM_THE_TOP.since(Position::new(since).unwrap());
        if let List::Home(filter) | List::Channel(_, filter) = list {
            home_cursor.filter = filter.for_engine();
        }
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
                read.map(|it| it.map(|(_, page)| turn(page)))
            }
            List::Profile(author, filter) => {
                let walk = ProfileWalk { last: cursor, filter: filter.for_engine() };
                feed.posts_of(Requester::in_background(&id), &user(author), walk, limit)
                    .await
                    .ok()?
                    .map(|it| it.map(&mut turn))
            }
            List::Home(_) | List::Channel(..) => {
                let (user, walk) = (Requester::in_background(&id), self.home_cursor);
                let read = match list {
                    List::Channel(id, _) => {
                        let read =
                            feed.channel_posts(user, &channel(id), walk, limit).await.ok()?;
                        read.map(|it| it.map(|(_, page)| page))
                    }
                    _ => feed.home(user, walk, limit).await.ok()?.map(Some),
                };
                read.map(|page| {
                    let page = page?;
                    home = Some((page.path, page.newest_id.get()));
                    next.home_cursor = page.next.unwrap_or(walk);
                    Some((page.items, page.next.is_some()))
                })
            }
        };
        let has_more = found.as_ref().is_some_and(|(_, has_more)| *has_more);
        let posts: Option<Vec<_>> = found.map(|(items, _)| items.iter().map(Shown::of).collect());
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
        let read = async |after| {
            feed.users(Requester::in_background(&ids[0]), &ids[1], list, after, limit)
                .await
                .unwrap()
        };
        let walked = walk(limit, read).await.map(sorted_users);
        let expected = world.users(viewer, owner, &format!("{list:?}"));
        assert_eq!(walked, expected, "{viewer} reads the {list:?} of {owner}");
    }
}

/// All of a list's items, or `None` if it is not found.
async fn walk<T, Key: Copy>(
    limit: usize,
    read: impl AsyncFn(Option<Key>) -> Option<fanline::feed::Page<(Key, T), Key>>,
) -> Option<Vec<T>> {
    let (mut all, mut after) = (Vec::new(), None);
    loop {
        let page = read(after).await?;
        assert!(page.items.len() == limit || page.last.is_none());
        all.extend(page.items.into_iter().map(|(_, item)| item));
        after = page.last;
        if after.is_none() {
            return Some(all);
        }
    }
}

fn sorted_users(users: Vec<Profile>) -> Vec<Value> {
    let mut users: Vec<_> = users.into_iter().map(|it| json!(wire::User::from(it))).collect();
    users.sort_by_key(|user| user["id"].to_string());
    users
}

/// Like [`check_user`], for every channel.
pub async fn check_channels(engine: &Engine, world: &World, viewer: User, limit: usize) {
    let (feed, id) = (&engine.feed, user(viewer));
    let requester = Requester::in_background(&id);
    for name in CHANNELS {
        let id = channel(name);
        let found = feed.channel(requester, &id).await.unwrap();
        let found = found.map(|(_, channel)| json!(wire::Channel::from(channel)));
        assert_eq!(found, world.channel(viewer, name), "{viewer} reads the channel {name}");
        let members =
            walk(limit, async |after| feed.members(requester, &id, after, limit).await.unwrap());
        assert_eq!(
            members.await.map(sorted_users),
            world.members_of(viewer, name),
            "{viewer} in {name}"
        );
    }
    let followed =
        walk(limit, async |after| feed.followed_channels(requester, after, limit).await.ok());
    let followed: BTreeSet<_> =
        followed.await.unwrap().iter().map(|it| it.id.to_string()).collect();
    let expected = CHANNELS.into_iter().filter(|it| world.follows_channel(viewer, it));
    assert_eq!(followed, expected.map(Into::into).collect(), "the channels of {viewer}");
}

/// Like [`check_user`], for those who like a post or have reposted it.
pub async fn check_reactors(engine: &Engine, world: &World, viewer: User, post: u64, limit: usize) {
    let (id, mut found) = (user(viewer), Vec::new());
    for reaction in [Reaction::Like, Reaction::Repost] {
        let read = async |after| {
            let (user, post) = (Requester::in_background(&id), named(post));
            engine.feed.reactors(user, &post, reaction, after, limit).await.unwrap().value
        };
        let name =
            |it: Profile| USERS.into_iter().find(|&user| user == it.account.id.as_str()).unwrap();
        found.extend(
            walk(limit, read).await.map(|users| Vec::from_iter(users.into_iter().map(name))),
        );
    }
    if let Some(likers) = found.first_mut() {
        // An imported like has no time that the model knows.
        let time = |&user: &User| {
            world.live_likes.iter().rposition(|&it| it == (user, world.target(post)))
        };
        assert!(likers.iter().filter_map(time).rev().is_sorted(), "the order of {likers:?}");
        likers.sort_unstable();
    }
    assert_eq!(
        found.try_into().ok(),
        world.reactors(viewer, post),
        "{viewer} reads who reacted to {post}"
    );
}

/// A check that what events have made of a reader's cached affinities is what the store gives now,
/// once erasures are taken into account. It loads nothing, and must run as a task.
pub async fn affinity_check(
    engine: &Engine,
    reader: User,
    memory: AffinityLimits,
) -> Option<impl FnOnce() + use<>> {
    let (Feed { view, store, clock, .. }, mut authors) = (engine.feed.clone(), Vec::new());
    let store = store.unguarded();
    let key = store.user_key(&user(reader)).await.unwrap()?;
    for author in USERS {
        authors.extend(store.user_key(&user(author)).await.unwrap());
    }
    let accounts = store.accounts(authors.clone()).await.unwrap().value;
    let erasures: Vec<_> =
        authors.iter().zip(accounts).map(|(&key, it)| (key, it.state.erased_through)).collect();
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
                let voided = known.after_erasures(key, &erasures, memory);
                let known = voided.as_ref().unwrap_or(known);
                Vec::from_iter(
                    authors.iter().copied().map(known.at(clock.now_ms(), memory.half_life)),
                )
            });
        assert_eq!(cached, stored, "the affinities of {reader}");
    })
}
