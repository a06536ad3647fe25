//! Every state that the naive world has been in, one for each committed write.

use std::collections::BTreeMap;

use fanline::model::{
    Access, AccountChange, Change, ChannelId, Draft, Edge, Event, PostId, PostRef, RolloutEdit,
    UserId, UserKey, Visibility,
};
use fanline::settings::{Limits, Settings};
use fanline::store::{Action, Applied, Outcome, Refusal, Write};

use super::naive::{Audience, CHANNELS, Channel, KINDS, Pairs, Post, USERS, User, World};
use super::notifying::{self, Logged};

pub struct History {
    pub worlds: Vec<World>,
    /// The last world that a client was told of.
    pub acknowledged: usize,
    /// Every post that there ever was, with its external id and its author.
    pub posts: BTreeMap<u64, (Option<String>, User)>,
    /// The events of the write that is being committed.
    events: Vec<Event>,
    /// The users and channels by their keys, to understand what events say.
    pub keys: BTreeMap<UserKey, User>,
    limits: Limits,
}

fn name(id: &UserId) -> User {
    USERS.into_iter().find(|&name| name == id.as_str()).unwrap()
}

fn channel_name(id: &ChannelId) -> Channel {
    CHANNELS.into_iter().find(|&name| name == id.as_str()).unwrap()
}

fn word(visibility: Visibility) -> &'static str {
    match visibility {
        Visibility::Public => "public",
        Visibility::Followers => "followers",
        Visibility::Private => "private",
        Visibility::Thread => "thread",
        Visibility::Members => "members",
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
            Edge::Member => &mut self.members,
            Edge::ChannelFollow => &mut self.channel_follows,
        }
    }

    pub fn ended(&mut self, edge: Edge) -> &mut Pairs {
        match edge {
            Edge::Follow | Edge::Request => &mut self.ended_follows,
            Edge::Block => &mut self.ended_blocks,
            Edge::Mute => &mut self.ended_mutes,
            Edge::Member => &mut self.ended_members,
            Edge::ChannelFollow => &mut self.ended_channel_follows,
        }
    }

    fn end(&mut self, edge: Edge, from: User, to: User) {
        let was_block = edge == Edge::Block && self.blocks.contains(&(from, to));
        match edge {
            Edge::Follow | Edge::Request => self.part(from, to),
            _ => _ = self.edges(edge).remove(&(from, to)),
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

    /// Makes an edge, unless a block or a private channel is in its way, and ends those that it replaces.
    pub fn edge(&mut self, edge: Edge, from: User, to: User) {
        match edge {
            Edge::Follow if self.is_blocked(from, to) => return,
            Edge::Follow => self.part(from, to),
            Edge::Block => {
                self.part(from, to);
                self.part(to, from);
            }
            Edge::ChannelFollow if !self.sees_channel(from, to) => return,
            _ => {}
        }
        self.edges(edge).insert((from, to));
    }

    fn wanted_followees(&self, user: User) -> u64 {
        let edges = self.follows.iter().chain(&self.requests).chain(&self.channel_follows);
        edges.filter(|pair| pair.0 == user).count() as u64
    }

    /// The post that the user's like, reply, quote or repost of this one is for.
    fn open_target(&self, user: User, id: u64, missing: Refusal) -> Result<u64, Refusal> {
        refuse_if(!self.sees(user, id), missing)?;
        refuse_if(self.is_outsider(user, self.target(id)), Refusal::Outsider)?;
        Ok(self.target(id))
    }

    fn is_for_everyone(&self, id: u64) -> bool {
        self.sees("a stranger", id)
    }

    fn set_access(&mut self, channel: Channel, access: Access) -> Result<(), Refusal> {
        let posts = self.posts.iter().filter(|(_, post)| post.channels.contains(&channel));
        let is_private = access == Access::Private;
        if let Some(newest) = posts.map(|(&id, _)| id).max()
            && is_private != (self.access(channel) == "private")
        {
            return Err(Refusal::ChannelHasPosts(PostId::new(newest).unwrap()));
        }
        let names = [
            (Access::Open, "open"),
            (Access::Restricted, "restricted"),
            (Access::Private, "private"),
        ];
        self.access.insert(channel, names.into_iter().find(|it| it.0 == access).unwrap().1);
        self.channel_follows
            .retain(|it| !is_private || it.1 != channel || self.members.contains(it));
        Ok(())
    }

    fn check_channels(&self, author: User, draft: &Draft) -> Result<(), Refusal> {
        let channels = draft.channels.iter().map(channel_name);
        for (index, channel) in channels.clone().enumerate() {
            refuse_if(!self.sees_channel(author, channel), Refusal::NoSuchChannelOfPost(index))?;
            let is_kept_out =
                self.access(channel) == "restricted" && !self.is_member(author, channel);
            refuse_if(is_kept_out, Refusal::RestrictedChannel(index))?;
        }
        let is_private = channels.clone().any(|channel| self.access(channel) == "private");
        refuse_if(is_private && channels.count() > 1, Refusal::PrivateAmongOthers)?;
        match draft.visibility.map(|it| it == Visibility::Members) {
            Some(true) if !is_private => Err(Refusal::MembersWithoutChannel),
            Some(false) if is_private => Err(Refusal::MustBeForMembers),
            _ => Ok(()),
        }
    }

    /// Reposts of deleted posts wait for a sweep.
    pub fn has_orphans(&self) -> bool {
        self.posts
            .values()
            .any(|post| post.original.is_some_and(|it| !self.posts.contains_key(&it)))
    }

    /// As a request does it, which also keeps imports from bringing a repost back.
    fn delete(&mut self, id: u64) {
        let repost = self.posts.remove(&id).and_then(|post| Some((post.author, post.original?)));
        self.ended_reposts.extend(repost);
    }
}

impl History {
    pub fn new(settings: &Settings) -> Self {
        let (posts, events, keys) = Default::default();
        let repost_window_ms = settings.feed.repost_window.as_millis() as u64;
        let (worlds, limits) =
            (vec![World { repost_window_ms, ..World::default() }], settings.limits.clone());
        Self { worlds, acknowledged: 0, posts, events, keys, limits }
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
        let [parent, quoted] = [&draft.reply_to, &draft.quote_of]
            .map(|post| Some(world.target(self.id(post.as_ref()?))));
        let channels: Vec<_> = draft.channels.iter().map(channel_name).collect();
        let is_private = channels.iter().any(|channel| world.access(channel) == "private");
        let post = Post {
            author,
            text: draft.content.text.clone().unwrap(),
            visibility: draft
                .visibility
                .map_or(if is_private { "members" } else { "public" }, word),
            reply_to: parent.map(|id| (id, self.posts[&id].1)),
            root: parent.map(|id| world.audiences[&id].root.unwrap_or(id)),
            kind: draft
                .kind
                .as_ref()
                .and_then(|kind| KINDS.into_iter().find(|&it| it == kind.as_str())),
            channels,
            quoted,
            mentions: draft.content.mentioned_users().iter().map(name).collect(),
            ..Post::default()
        };
        self.add(world, id, post, draft.external_id.clone());
    }

    pub fn add_repost(&mut self, world: &mut World, id: u64, author: User, original: u64) {
        let (kind, original) = (world.posts[&original].kind, Some(original));
        self.add(
            world,
            id,
            Post { author, visibility: "public", kind, original, ..Post::default() },
            None,
        );
    }

    fn add(&mut self, world: &mut World, id: u64, post: Post, external_id: Option<String>) {
        let Post { author, visibility, root, original, .. } = post;
        let club = match root {
            Some(root) => world.audiences[&root].club,
            None => post.channels.first().copied().filter(|_| visibility == "members"),
        };
        world
            .audiences
            .insert(id, Audience { author, visibility, root, was_open: None, club, original });
        world.posts.insert(id, post);
        assert!(self.posts.insert(id, (external_id, author)).is_none(), "an id is given out twice");
    }

    /// Takes from the outcome and the events only ids, times and the order of a sweep. The rest must be
    /// what the model expects.
    pub fn commit(&mut self, write: &Write, outcome: &Outcome, events: &[Event]) {
        let mut world = self.world().clone();
        self.events = events.into();
        let expected = self.write(&mut world, write, outcome);
        assert_eq!(*outcome, expected, "{write:?}");
        notifying::after_write(self.world(), &mut world, &Logged { events, keys: &self.keys });
        self.worlds.push(world);
    }

    fn write(&mut self, world: &mut World, write: &Write, outcome: &Outcome) -> Outcome {
        match write {
            Write::By(user, action) => {
                refuse_if(world.erasing.contains(name(user)), Refusal::Erasing)?;
                let is_marker = matches!(action, Action::SetMarker(..));
                refuse_if(world.suspended.contains(name(user)) && !is_marker, Refusal::Suspended)?;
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
                    world.forget_notifications_of(user, self.events[0].position.get());
                    let was_locked = world.locked.remove(user);
                    for post in world.audiences.values_mut().filter(|post| post.author == user) {
                        let was_open = post.was_open.unwrap_or(post.visibility == "public");
                        post.was_open = Some(was_open && !was_locked);
                        post.original = None;
                    }
                    world.names.insert(user, None);
                }
            }
            Write::Sweep { .. } => {
                if let Ok(Applied::Swept(changes)) = outcome {
                    changes.iter().for_each(|&change| self.sweep(world, change));
                    return outcome.clone();
                }
                assert!(
                    world.erasing.is_empty() && !world.has_orphans(),
                    "a sweep gave {outcome:?}"
                );
            }
            Write::TakeDown(post) => {
                refuse_if(!self.posts.contains_key(&self.id(post)), Refusal::NoSuchPost)?;
                world.delete(self.id(post));
            }
            Write::SetChannel(channel, edit) => {
                world.set_access(channel_name(channel), edit.access.unwrap())?
            }
            Write::SetMember { channel, user, is_member: true } => {
                let (user, channel, most) =
                    (name(user), channel_name(channel), self.limits.followees);
                refuse_if(world.erasing.contains(user), Refusal::MemberErasing)?;
                let others =
                    world.members.iter().filter(|it| it.0 == user && it.1 != channel).count();
                let is_refused = others as u64 >= most && !world.is_member(user, channel);
                refuse_if(is_refused, Refusal::TooManyMemberships(most))?;
                world.edge(Edge::Member, user, channel);
            }
            Write::SetMember { channel, user, .. } => {
                world.end(Edge::Member, name(user), channel_name(channel));
                if world.access(channel_name(channel)) == "private" {
                    world.end(Edge::ChannelFollow, name(user), channel_name(channel));
                }
            }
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
                // The model does not know the position of an erasure.
                if *outcome == Err(Refusal::DatedBeforeErasure)
                    && draft.created_ms.is_some()
                    && world.ever_erased.contains(me)
                {
                    return outcome.clone();
                }
                let open = |post: &Option<PostRef>, missing| {
                    post.as_ref()
                        .map(|post| world.open_target(me, self.id(post), missing))
                        .transpose()
                };
                open(&draft.reply_to, Refusal::NoSuchParent)?;
                let quoted = open(&draft.quote_of, Refusal::NoSuchQuotedPost)?;
                world.check_channels(me, draft)?;
                refuse_if(
                    quoted.is_some_and(|it| !world.is_for_everyone(it)),
                    Refusal::NotQuotable,
                )?;
                let has_its_date = Some(posted() >> 21) == draft.created_ms;
                assert!(posted() > self.largest_id() || has_its_date, "ids must rise");
                self.add_post(world, posted(), me, draft);
                return outcome.clone();
            }
            Action::Edit(post, edit) => {
                refuse_if(!world.sees(me, self.id(post)), Refusal::NoSuchPost)?;
                let is_outsider = world.is_outsider(me, self.id(post));
                let barred = world.posts[&self.id(post)].channels.iter().position(|&channel| {
                    world.access(channel) != "open" && !world.members.contains(&(me, channel))
                });
                let post = world.posts.get_mut(&self.id(post)).unwrap();
                refuse_if(post.author != me, Refusal::NotAuthor)?;
                refuse_if(post.original.is_some(), Refusal::EditOfRepost)?;
                refuse_if(is_outsider, Refusal::Outsider)?;
                let text = edit.text.clone().flatten().unwrap_or(post.text.clone());
                let visibility = edit.visibility.map_or(post.visibility, word);
                refuse_if(visibility == "thread" && post.root.is_none(), Refusal::NotAReply)?;
                refuse_if(
                    post.visibility == "members" && visibility != "members",
                    Refusal::MustBeForMembers,
                )?;
                refuse_if(
                    post.visibility != "members" && visibility == "members",
                    Refusal::MembersWithoutChannel,
                )?;
                let is_wider = matches!(
                    (post.visibility, visibility),
                    ("private", _) | ("followers", "public")
                );
                if visibility != "private" && (is_wider || text != post.text) {
                    barred.map_or(Ok(()), |index| Err(Refusal::RestrictedChannel(index)))?;
                }
                post.is_edited |= (&text, visibility) != (&post.text, post.visibility);
                (post.text, post.visibility) = (text, visibility);
                world.audiences.get_mut(&posted()).unwrap().visibility = visibility;
                assert!(world.posts.contains_key(&posted()));
                return outcome.clone();
            }
            Action::Delete(post) => {
                let id = self.id(post);
                let may_delete = world.posts.get(&id).is_some_and(|post| {
                    let is_under_mine =
                        post.root.is_some_and(|root| world.audiences[&root].author == me);
                    post.author == me
                        || (post.visibility == "thread"
                            && is_under_mine
                            && !world.is_outsider(me, id))
                });
                refuse_if(!may_delete && world.sees(me, id), Refusal::NotAuthor)?;
                if may_delete {
                    world.delete(id);
                }
            }
            Action::Like(post) => {
                let like = (me, world.open_target(me, self.id(post), Refusal::NoSuchPost)?);
                if world.likes.insert(like) {
                    world.live_likes.push(like);
                }
            }
            Action::Unlike(post) => {
                let like = (me, world.target(self.id(post)));
                world.likes.remove(&like);
                world.ended_likes.insert(like);
            }
            Action::Repost(post) => {
                let original = world.open_target(me, self.id(post), Refusal::NoSuchPost)?;
                if world.repost_by(me, original).is_none() {
                    refuse_if(!world.is_for_everyone(original), Refusal::NotRepostable)?;
                    let id = self.events.last().expect("the repost is not logged").position.get();
                    assert!(id > self.largest_id(), "ids must rise");
                    self.add_repost(world, id, me, original);
                }
            }
            Action::Unrepost(post) => {
                let original = world.target(self.id(post));
                world.delete(world.repost_by(me, original).unwrap_or_default());
                world.ended_reposts.insert((me, original));
            }
            Action::SetMarker(_, id) => {
                let marker = world.marker(me).max(id.get());
                world.markers.insert(me, marker);
                return Ok(Applied::Marked(PostId::new(marker).unwrap()));
            }
            Action::FollowChannel(channel) => {
                let (channel, most) = (channel_name(channel), self.limits.followees);
                refuse_if(!world.sees_channel(me, channel), Refusal::NoSuchChannel)?;
                let is_refused =
                    world.wanted_followees(me) >= most && !world.follows_channel(me, channel);
                refuse_if(is_refused, Refusal::TooManyFollowees(most))?;
                world.edge(Edge::ChannelFollow, me, channel);
            }
            Action::UnfollowChannel(channel) => {
                world.end(Edge::ChannelFollow, me, channel_name(channel))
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
            refuse_if(
                world.wanted_followees(me) >= followees,
                Refusal::TooManyFollowees(followees),
            )?;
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

    /// A sweep may remove only reposts of deleted posts, and what belongs to an erased account. It may end an
    /// erasure only when that is all gone.
    fn sweep(&self, world: &mut World, change: Change) {
        let erasing = world.erasing.clone();
        let is_erased = |key| erasing.contains(self.keys[&key]);
        let is_right = match change {
            Change::Delete { post, .. } => {
                let is_orphan = |post: &Post, world: &World| {
                    post.original.is_some_and(|it| !world.posts.contains_key(&it))
                };
                let post = world.posts.remove(&post.get());
                post.is_some_and(|post| erasing.contains(post.author) || is_orphan(&post, world))
            }
            Change::InChannel { .. } | Change::RepostHidden { .. } | Change::SweepDue => true,
            Change::Unlike { user, post, .. } => {
                is_erased(user) && world.likes.remove(&(self.keys[&user], post.get()))
            }
            Change::EdgeRemoved { edge, from, to } => {
                (is_erased(from) || matches!(edge, Edge::Follow | Edge::Request) && is_erased(to))
                    && world.edges(edge).remove(&(self.keys[&from], self.keys[&to]))
            }
            Change::Account { user, change: AccountChange::Erased } => {
                let user = self.keys[&user];
                world.erasing.remove(user)
                    && world.posts.values().all(|post| post.author != user)
                    && world.likes.iter().all(|like| like.0 != user)
                    && world.members.iter().chain(&world.channel_follows).all(|pair| pair.0 != user)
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
