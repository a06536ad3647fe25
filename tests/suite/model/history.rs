//! Every state that the naive world has been in, one for each committed write.

use std::collections::BTreeMap;

use fanline::model::{
    AccountChange, Change, Draft, Edge, PostRef, RolloutEdit, UserId, UserKey, Visibility,
};
use fanline::settings::Limits;
use fanline::store::{Action, Applied, Outcome, Refusal, Write};

use super::naive::{Audience, Pairs, Post, USERS, User, World};

pub struct History {
    pub worlds: Vec<World>,
    /// The last world that a client was told of.
    pub acknowledged: usize,
    /// Every post that there ever was, with its external id and its author.
    pub posts: BTreeMap<u64, (Option<String>, User)>,
    /// To understand what a sweep says.
    pub keys: BTreeMap<UserKey, User>,
    limits: Limits,
}

fn name(id: &UserId) -> User {
    USERS.into_iter().find(|&name| name == id.as_str()).unwrap()
}

fn word(visibility: Visibility) -> &'static str {
    match visibility {
        Visibility::Public => "public",
        Visibility::Followers => "followers",
        Visibility::Private => "private",
        Visibility::Thread => "thread",
    }
}

fn refuse_if(holds: bool, refusal: Refusal) -> Result<(), Refusal> {
    if holds { Err(refusal) } else { Ok(()) }
}

impl World {
    pub fn edges(&mut self, edge: Edge) -> &mut Pairs {
        match edge {
            Edge::Follow => &mut self.follows,
            Edge::Request => &mut self.requests,
            Edge::Block => &mut self.blocks,
            Edge::Mute => &mut self.mutes,
        }
    }

    pub fn ended(&mut self, edge: Edge) -> &mut Pairs {
        match edge {
            Edge::Follow | Edge::Request => &mut self.ended_follows,
            Edge::Block => &mut self.ended_blocks,
            Edge::Mute => &mut self.ended_mutes,
        }
    }

    fn end(&mut self, edge: Edge, from: User, to: User) {
        let was_block = edge == Edge::Block && self.blocks.contains(&(from, to));
        match edge {
            Edge::Follow | Edge::Request => self.part(from, to),
            Edge::Block | Edge::Mute => _ = self.edges(edge).remove(&(from, to)),
        }
        self.ended(edge).insert((from, to));
        if was_block {
            self.ended_follows.extend([(from, to), (to, from)]);
        }
    }

    fn part(&mut self, follower: User, followee: User) {
        self.follows.remove(&(follower, followee));
        self.requests.remove(&(follower, followee));
    }

    /// Makes an edge, unless a block is in its way, and ends those that it replaces.
    pub fn edge(&mut self, edge: Edge, from: User, to: User) {
        match edge {
            Edge::Follow if self.is_blocked(from, to) => return,
            Edge::Follow => self.part(from, to),
            Edge::Block => {
                self.part(from, to);
                self.part(to, from);
            }
            Edge::Request | Edge::Mute => {}
        }
        self.edges(edge).insert((from, to));
    }
}

impl History {
    pub fn new(limits: Limits) -> Self {
        let (posts, keys) = Default::default();
        Self { worlds: vec![World::default()], acknowledged: 0, posts, keys, limits }
    }

    pub fn latest(&self) -> usize {
        self.worlds.len() - 1
    }

    pub fn world(&self) -> &World {
        &self.worlds[self.latest()]
    }

    pub fn largest_id(&self) -> u64 {
        self.posts.keys().last().copied().unwrap_or(0)
    }

    fn id(&self, post: &PostRef) -> u64 {
        match post {
            PostRef::Id(id) => id.get(),
            PostRef::External(id) => {
                let mut posts = self.posts.iter();
                posts.find(|(_, known)| known.0.as_ref() == Some(id)).map_or(0, |(id, _)| *id)
            }
        }
    }

    pub fn add_post(&mut self, world: &mut World, id: u64, author: User, draft: &Draft) {
        let parent = draft.reply_to.as_ref().map(|parent| self.id(parent));
        let post = Post {
            author,
            text: draft.content.text.clone().unwrap(),
            visibility: word(draft.visibility),
            reply_to: parent.map(|id| (id, self.posts[&id].1)),
            root: parent.map(|id| world.audiences[&id].root.unwrap_or(id)),
            is_edited: false,
        };
        let Post { visibility, root, .. } = post;
        world.audiences.insert(id, Audience { author, visibility, root, was_open: None });
        world.posts.insert(id, post);
        self.posts.insert(id, (draft.external_id.clone(), author));
    }

    /// Takes from the outcome only a new post's id and the order of a sweep. The rest of it must be
    /// what the model expects.
    pub fn commit(&mut self, write: &Write, outcome: &Outcome) {
        let mut world = self.world().clone();
        let expected = self.write(&mut world, write, outcome);
        assert_eq!(*outcome, expected, "{write:?}");
        self.worlds.push(world);
    }

    fn write(&mut self, world: &mut World, write: &Write, outcome: &Outcome) -> Outcome {
        match write {
            Write::By(user, action) => {
                refuse_if(world.erasing.contains(name(user)), Refusal::Erasing)?;
                refuse_if(world.suspended.contains(name(user)), Refusal::Suspended)?;
                return self.act(world, name(user), action, outcome);
            }
            Write::Erase { user, even_if_suspended } => {
                let user = name(user);
                if !world.erasing.contains(user) {
                    refuse_if(
                        world.suspended.contains(user) && !even_if_suspended,
                        Refusal::Suspended,
                    )?;
                    world.erasing.insert(user);
                    world.ever_erased.insert(user);
                    let was_locked = world.locked.remove(user);
                    for post in world.audiences.values_mut().filter(|post| post.author == user) {
                        post.was_open.get_or_insert(post.visibility == "public" && !was_locked);
                    }
                    world.names.insert(user, None);
                }
            }
            Write::Sweep { .. } if !world.erasing.is_empty() => {
                let Ok(Applied::Swept(changes)) = outcome else { panic!("{outcome:?}") };
                changes.iter().for_each(|&change| self.sweep(world, change));
                return outcome.clone();
            }
            Write::TakeDown(post) => drop(world.posts.remove(&self.id(post))),
            Write::SetSuspended { user, suspended: true } => _ = world.suspended.insert(name(user)),
            Write::SetSuspended { user, .. } => _ = world.suspended.remove(name(user)),
            Write::SetRollout(RolloutEdit { mode, share, holdout }) => {
                world.ranking_mode = mode.map(|it| format!("{it:?}")).or(world.ranking_mode.take());
                world.is_share_empty = share.map_or(world.is_share_empty, |it| it.get() == 0);
                world.is_everyone_held_out =
                    holdout.map_or(world.is_everyone_held_out, |it| it.get() > 0);
            }
            _ => {}
        }
        Ok(Applied::Done)
    }

    fn act(&mut self, world: &mut World, me: User, action: &Action, outcome: &Outcome) -> Outcome {
        let posted = || match outcome {
            Ok(Applied::Posted(seen)) => seen.post.id.get(),
            other => panic!("{action:?} by {me} gave {other:?}"),
        };
        match action {
            Action::Post { draft, .. } => {
                let is_hidden = |parent| !world.sees(me, self.id(parent));
                refuse_if(draft.reply_to.as_ref().is_some_and(is_hidden), Refusal::NoSuchParent)?;
                assert!(posted() > self.largest_id(), "ids must rise");
                self.add_post(world, posted(), me, draft);
                return outcome.clone();
            }
            Action::Edit(post, edit) => {
                refuse_if(!world.sees(me, self.id(post)), Refusal::NoSuchPost)?;
                let post = world.posts.get_mut(&self.id(post)).unwrap();
                refuse_if(post.author != me, Refusal::NotAuthor)?;
                let text = edit.text.clone().flatten().unwrap_or(post.text.clone());
                let visibility = edit.visibility.map_or(post.visibility, word);
                refuse_if(visibility == "thread" && post.root.is_none(), Refusal::NotAReply)?;
                post.is_edited |= (&text, visibility) != (&post.text, post.visibility);
                (post.text, post.visibility) = (text, visibility);
                world.audiences.get_mut(&posted()).unwrap().visibility = visibility;
                assert!(world.posts.contains_key(&posted()));
                return outcome.clone();
            }
            Action::Delete(post)
                if world.posts.get(&self.id(post)).is_some_and(|post| {
                    post.visibility == "thread" && world.audiences[&post.root.unwrap()].author == me
                }) =>
            {
                world.posts.remove(&self.id(post));
            }
            Action::Delete(post) if world.sees(me, self.id(post)) => {
                refuse_if(world.posts[&self.id(post)].author != me, Refusal::NotAuthor)?;
                world.posts.remove(&self.id(post));
            }
            Action::Delete(_) => {}
            Action::Like(post) => {
                refuse_if(!world.sees(me, self.id(post)), Refusal::NoSuchPost)?;
                world.likes.insert((me, self.id(post)));
            }
            Action::Unlike(post) => {
                world.likes.remove(&(me, self.id(post)));
                world.ended_likes.insert((me, self.id(post)));
            }
            Action::Follow(other) => return self.follow(world, me, name(other)),
            Action::Unfollow(other) => world.end(Edge::Follow, me, name(other)),
            Action::RemoveFollower(other) => world.end(Edge::Follow, name(other), me),
            Action::Accept(other) => {
                let waits = world.requests.contains(&(name(other), me));
                refuse_if(!waits || world.erasing.contains(name(other)), Refusal::NoSuchRequest)?;
                world.edge(Edge::Follow, name(other), me);
            }
            Action::Block(other) | Action::Mute(other) if name(other) == me => {
                return Err(Refusal::SelfBlock);
            }
            Action::Block(other) => world.edge(Edge::Block, me, name(other)),
            Action::Mute(other) => world.edge(Edge::Mute, me, name(other)),
            Action::Unblock(other) => world.end(Edge::Block, me, name(other)),
            Action::Unmute(other) => world.end(Edge::Mute, me, name(other)),
            Action::SetProfile(edit) => {
                world.names.extend(edit.name.clone().map(|name| (me, name)));
                if edit.locked == Some(true) {
                    world.locked.insert(me);
                } else if edit.locked == Some(false) {
                    world.locked.remove(me);
                    for (follower, _) in world.requests.clone().into_iter().filter(|it| it.1 == me)
                    {
                        world.edge(Edge::Follow, follower, me);
                    }
                }
            }
        }
        Ok(Applied::Done)
    }

    fn follow(&self, world: &mut World, me: User, other: User) -> Outcome {
        let Limits { followees, follow_requests, .. } = self.limits;
        refuse_if(me == other, Refusal::SelfFollow)?;
        refuse_if(world.erasing.contains(other), Refusal::FolloweeErasing)?;
        refuse_if(world.is_blocked(me, other), Refusal::Blocked)?;
        if !world.follows.contains(&(me, other)) && !world.requests.contains(&(me, other)) {
            let wanted = world.follows.iter().chain(&world.requests).filter(|pair| pair.0 == me);
            refuse_if(wanted.count() as u64 >= followees, Refusal::TooManyFollowees(followees))?;
            if world.locked.contains(other) {
                let waiting = world.requests.iter().filter(|pair| pair.1 == other).count() as u64;
                refuse_if(waiting >= follow_requests, Refusal::TooManyRequests(follow_requests))?;
                world.edge(Edge::Request, me, other);
            } else {
                world.edge(Edge::Follow, me, other);
            }
        }
        Ok(if world.requests.contains(&(me, other)) { Applied::Requested } else { Applied::Done })
    }

    /// A sweep may remove only what belongs to an erased account, and end only when that is all gone.
    fn sweep(&self, world: &mut World, change: Change) {
        let erasing = world.erasing.clone();
        let is_erased = |key| erasing.contains(self.keys[&key]);
        let is_right = match change {
            Change::Delete { post, .. } => {
                world.posts.remove(&post.get()).is_some_and(|post| erasing.contains(post.author))
            }
            Change::Unlike { user, post, .. } => {
                is_erased(user) && world.likes.remove(&(self.keys[&user], post.get()))
            }
            Change::EdgeRemoved { edge, from, to } => {
                (is_erased(from) || is_erased(to) && matches!(edge, Edge::Follow | Edge::Request))
                    && world.edges(edge).remove(&(self.keys[&from], self.keys[&to]))
            }
            Change::Account { user, change: AccountChange::Erased } => {
                let user = self.keys[&user];
                world.erasing.remove(user)
                    && world.posts.values().all(|post| post.author != user)
                    && world.likes.iter().all(|like| like.0 != user)
                    && world.blocks.iter().chain(&world.mutes).all(|pair| pair.0 != user)
                    && world
                        .follows
                        .iter()
                        .chain(&world.requests)
                        .all(|it| it.0 != user && it.1 != user)
            }
            _ => false,
        };
        assert!(is_right, "a sweep logged {change:?}");
    }
}
