use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use super::{
    ChannelKey, Edge, KindId, MarkerName, NotificationChange, NotificationEffect, NotifiedAction,
    Original, Parent, Position, PostId, SourceKey, UserKey,
};

/// One entry of the log. It holds ids only, never a user's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub position: Position,
    /// When the event happened. That is its position's time, unless the position was ahead of the
    /// clock.
    pub unix_ms: u64,
    /// Whether an import logged the event, which it does so that caches and timelines stay current.
    /// Applications never see such events.
    pub is_imported: bool,
    pub change: Change,
    pub notification: Option<NotificationChange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// The post's id is the event's position.
    Post {
        info: PostInfo,
        route: Route,
    },
    /// A post whose id comes from a past date. No timeline gets it, so it counts as pulled.
    BackdatedPost {
        info: PostInfo,
        post: PostId,
        is_private: bool,
    },
    Edit {
        info: PostInfo,
        post: PostId,
        privacy: Privacy,
    },
    Delete {
        info: PostInfo,
        post: PostId,
        was_private: bool,
        is_takedown: bool,
    },
    /// An edit has hidden this repost's original from some. The event only tells streams of that.
    RepostHidden {
        info: PostInfo,
        post: PostId,
    },
    /// What the event at `main` means for one of its post's channels. These events come right before their
    /// main event, and make a **group** with it.
    InChannel {
        channel: ChannelKey,
        author: UserKey,
        post: PostId,
        kind: Option<KindId>,
        main: Position,
        effect: ChannelEffect,
    },
    /// The post of the event at `main` answers, mentions or quotes one user, whom this event's notification
    /// names. These events come first in the group.
    Addressed {
        author: UserKey,
        user: UserKey,
        post: PostId,
        main: Position,
    },
    /// The user has read a list up to this id.
    Marker {
        user: UserKey,
        name: MarkerName,
        id: Position,
    },
    /// A channel's access, name or data has changed.
    Channel {
        channel: ChannelKey,
    },
    /// The reposts of a post that was deleted or hidden wait for a sweep.
    SweepDue,
    Like {
        user: UserKey,
        post: PostId,
        author: UserKey,
    },
    Unlike {
        user: UserKey,
        post: PostId,
        author: UserKey,
    },
    EdgeAdded {
        edge: Edge,
        from: UserKey,
        to: UserKey,
    },
    EdgeRemoved {
        edge: Edge,
        from: UserKey,
        to: UserKey,
    },
    Account {
        user: UserKey,
        change: AccountChange,
    },
    Pause,
    Resume,
    /// The rollout of ranking has changed. The new value is in the log's state.
    Rollout,
    /// The tuning of fan-out has changed. The new value is in the log's state.
    Tuning,
    /// Ends the events of one step of an import. Applications see it as a reset, but it voids nothing.
    ImportStep,
    /// Voids everything derived from the log before it.
    Reset,
}

/// What an event tells of its post. None of it ever changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PostInfo {
    pub author: UserKey,
    pub link: Link,
    pub kind: Option<KindId>,
    /// The private channel that the post, or the root of its thread, was posted to.
    pub private_channel: Option<ChannelKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Link {
    None,
    Reply(Parent),
    Repost(Original),
}

impl PostInfo {
    /// A post that has no kind and no private channel, and is neither a reply nor a repost.
    pub fn plain(author: UserKey) -> Self {
        Self { author, link: Link::None, kind: None, private_channel: None }
    }

    pub fn parent(self) -> Option<Parent> {
        if let Link::Reply(parent) = self.link { Some(parent) } else { None }
    }

    pub fn original(self) -> Option<Original> {
        if let Link::Repost(original) = self.link { Some(original) } else { None }
    }

    /// Whether its visibility is `members`.
    pub fn is_for_members(self) -> bool {
        self.private_channel.is_some() && self.link == Link::None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChannelEffect {
    Posted(Route),
    Backdated,
    /// An edit has made a private post visible to others.
    Shown,
    Edited,
    /// An edit has left the post to its author's followers, and all of the channel's readers could see it before.
    Narrowed,
    /// The post was deleted or made private.
    Removed {
        was_for_all_readers: bool,
    },
}

impl ChannelEffect {
    /// What it adds to the number of posts in the channel's list.
    pub fn listed_posts(self) -> i64 {
        match self {
            Self::Posted(_) | Self::Backdated | Self::Shown => 1,
            Self::Edited | Self::Narrowed => 0,
            Self::Removed { .. } => -1,
        }
    }
}

/// Whether an edit made a post private, or made a private post visible to others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Privacy {
    Unchanged,
    MadePrivate,
    NoLongerPrivate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AccountChange {
    Profile,
    Suspend,
    Unsuspend,
    /// An erasure begins.
    Erase,
    /// Nothing of the account is left.
    Erased,
}

/// The [name](Change::name) of every type of event that applications see.
#[rustfmt::skip]
pub const EVENT_TYPES: &[&str] = &[
    "post", "edit", "delete", "repost", "unrepost", "like", "unlike",
    "follow", "unfollow", "request", "unrequest", "block", "unblock", "mute", "unmute",
    "channel", "join", "leave", "channel_follow", "channel_unfollow",
    "profile", "suspend", "unsuspend", "erase", "erased",
    "pause", "resume", "rollout", "tuning", "reset",
];

impl Change {
    /// The name of the event's type. Names are stored and published, so they must never change.
    pub fn name(self) -> &'static str {
        match self {
            Self::Post { info, .. } | Self::BackdatedPost { info, .. } => match info.link {
                Link::Repost(_) => "repost",
                _ => "post",
            },
            Self::Delete { info: PostInfo { link: Link::Repost(_), .. }, .. } => "unrepost",
            Self::RepostHidden { .. } => "repost_hidden",
            Self::InChannel { .. } => "in_channel",
            Self::Addressed { .. } => "addressed",
            Self::Marker { .. } => "marker",
            Self::Channel { .. } => "channel",
            Self::SweepDue => "sweep_due",
            Self::Edit { .. } => "edit",
            Self::Delete { .. } => "delete",
            Self::Like { .. } => "like",
            Self::Unlike { .. } => "unlike",
            Self::EdgeAdded { edge: Edge::Follow, .. } => "follow",
            Self::EdgeRemoved { edge: Edge::Follow, .. } => "unfollow",
            Self::EdgeAdded { edge: Edge::Request, .. } => "request",
            Self::EdgeRemoved { edge: Edge::Request, .. } => "unrequest",
            Self::EdgeAdded { edge: Edge::Block, .. } => "block",
            Self::EdgeRemoved { edge: Edge::Block, .. } => "unblock",
            Self::EdgeAdded { edge: Edge::Mute, .. } => "mute",
            Self::EdgeRemoved { edge: Edge::Mute, .. } => "unmute",
            Self::EdgeAdded { edge: Edge::Member, .. } => "join",
            Self::EdgeRemoved { edge: Edge::Member, .. } => "leave",
            Self::EdgeAdded { edge: Edge::ChannelFollow, .. } => "channel_follow",
            Self::EdgeRemoved { edge: Edge::ChannelFollow, .. } => "channel_unfollow",
            Self::Account { change: AccountChange::Profile, .. } => "profile",
            Self::Account { change: AccountChange::Suspend, .. } => "suspend",
            Self::Account { change: AccountChange::Unsuspend, .. } => "unsuspend",
            Self::Account { change: AccountChange::Erase, .. } => "erase",
            Self::Account { change: AccountChange::Erased, .. } => "erased",
            Self::Pause => "pause",
            Self::Resume => "resume",
            Self::Rollout => "rollout",
            Self::Tuning => "tuning",
            Self::ImportStep | Self::Reset => "reset",
        }
    }

    /// The users whose relation to another user or to a channel this change may alter.
    pub fn related_viewers(self) -> [Option<UserKey>; 2] {
        match self {
            Self::EdgeAdded { edge, from, to } | Self::EdgeRemoved { edge, from, to } => match edge
            {
                Edge::Follow | Edge::Mute | Edge::Member | Edge::ChannelFollow => {
                    [Some(from), None]
                }
                Edge::Block => [Some(from), Some(to)],
                Edge::Request => [None; 2],
            },
            Self::Account { user, change: AccountChange::Erase | AccountChange::Erased } => {
                [Some(user), None]
            }
            _ => [None; 2],
        }
    }

    pub fn post_info(self) -> Option<PostInfo> {
        match self {
            Self::Post { info, .. }
            | Self::BackdatedPost { info, .. }
            | Self::Edit { info, .. }
            | Self::Delete { info, .. }
            | Self::RepostHidden { info, .. } => Some(info),
            _ => None,
        }
    }

    /// For a repost that is made or undone, its author and its original.
    pub fn changed_repost(self) -> Option<(UserKey, PostId)> {
        let info = self.post_info().filter(|_| self.counted_posts() != 0)?;
        Some((info.author, info.original()?.post))
    }

    /// For a new follow, the reader and the user or channel that they follow.
    pub fn new_follow(self) -> Option<(UserKey, SourceKey)> {
        match self {
            Self::EdgeAdded { edge, from, to } if edge.is_follow() => Some((from, to)),
            _ => None,
        }
    }

    pub fn ended_follow(self) -> Option<(UserKey, SourceKey)> {
        match self {
            Self::EdgeRemoved { edge, from, to } if edge.is_follow() => Some((from, to)),
            _ => None,
        }
    }

    /// Whether it is in a [group](Self::InChannel), and is not its main event.
    pub fn precedes_main_event(self) -> bool {
        matches!(self, Self::InChannel { .. } | Self::Addressed { .. })
    }

    pub fn adds_post(self) -> bool {
        matches!(self, Self::Post { .. } | Self::BackdatedPost { .. })
    }

    pub fn adds_or_deletes_private_post(self) -> bool {
        matches!(
            self,
            Self::Post { route: Route::Private, .. }
                | Self::BackdatedPost { is_private: true, .. }
                | Self::Delete { was_private: true, .. }
        )
    }

    /// What the change adds to the number of posts that are neither deleted nor private.
    pub fn counted_posts(self) -> i64 {
        match self {
            _ if self.adds_or_deletes_private_post() => 0,
            Self::Post { .. }
            | Self::BackdatedPost { .. }
            | Self::Edit { privacy: Privacy::NoLongerPrivate, .. } => 1,
            Self::Delete { .. } | Self::Edit { privacy: Privacy::MadePrivate, .. } => -1,
            _ => 0,
        }
    }
}

/// Whom and what an event concerns.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subjects {
    /// Who acted, or whose post or account changed.
    pub user: Option<UserKey>,
    /// The other user of an edge, or the author of the post that is liked, answered or reposted.
    pub target: Option<UserKey>,
    pub post: Option<PostId>,
    pub parent: Option<PostId>,
    pub root: Option<PostId>,
    pub original: Option<PostId>,
    pub channel: Option<ChannelKey>,
}

/// A new post on its way to the followers of one of its sources.
#[derive(Clone, Copy)]
pub struct RoutedPost {
    pub source: SourceKey,
    pub post: PostId,
    pub route: Route,
}

/// Leaves out the events at the end whose [group](Change::InChannel) goes on beyond it. Whoever stops
/// only after whole groups never knows of a post in some of its sources and not in the others.
pub fn without_unfinished_group(events: &[Event]) -> &[Event] {
    let last = events.iter().rposition(|event| !event.change.precedes_main_event());
    &events[..last.map_or(0, |last| last + 1)]
}

impl Event {
    /// An event of a live write under a correct clock.
    #[cfg(test)]
    pub fn new(position: Position, change: Change) -> Self {
        Self {
            position,
            unix_ms: position.unix_ms(),
            is_imported: false,
            change,
            notification: None,
        }
    }

    /// The time that must be stored beside the position, because the position does not tell it.
    pub fn clock_ms(&self) -> Option<u64> {
        (self.unix_ms != self.position.unix_ms()).then_some(self.unix_ms)
    }

    /// Whether the event feed has it.
    pub fn is_for_applications(&self) -> bool {
        let is_internal = matches!(
            self.change,
            Change::RepostHidden { .. } | Change::SweepDue | Change::Marker { .. }
        );
        !self.is_imported && !is_internal && !self.change.precedes_main_event()
    }

    /// The user who gets a new notification from this event, or a new actor in one.
    pub fn notified_user(&self) -> Option<UserKey> {
        let change = self.notification.filter(|it| it.effect == NotificationEffect::Added)?;
        Some(change.recipient)
    }

    /// If the event [notifies a user](Self::notified_user), its action and the post that the notification shows.
    pub fn notified_action(&self) -> Option<(NotifiedAction, Option<PostId>)> {
        let Subjects { user, target, post, original, .. } =
            self.notified_user().map(|_| self.subjects())?;
        let actor = self.notification?.kind.orient((user, target)).0?;
        let position = match self.change {
            Change::Addressed { main, .. } => main,
            _ => self.position,
        };
        Some((NotifiedAction { position, actor, unix_ms: self.unix_ms }, original.or(post)))
    }

    pub fn subjects(&self) -> Subjects {
        let between =
            |user, target, post| Subjects { user: Some(user), target, post, ..Subjects::default() };
        let of_post = |info: PostInfo, post| {
            let of_author = |target| between(info.author, target, Some(post));
            match info.link {
                Link::None => of_author(None),
                Link::Reply(Parent { post, author, root }) => {
                    Subjects { parent: Some(post), root: Some(root), ..of_author(Some(author)) }
                }
                Link::Repost(Original { post, author }) => {
                    Subjects { original: Some(post), ..of_author(Some(author)) }
                }
            }
        };
        match self.change {
            Change::Post { info, .. } => of_post(info, self.position),
            Change::BackdatedPost { info, post, .. }
            | Change::Edit { info, post, .. }
            | Change::Delete { info, post, .. }
            | Change::RepostHidden { info, post } => of_post(info, post),
            Change::InChannel { channel, author, post, .. } => {
                Subjects { channel: Some(channel), ..between(author, None, Some(post)) }
            }
            Change::Addressed { author, user, post, .. } => between(author, Some(user), Some(post)),
            Change::Channel { channel } => {
                Subjects { channel: Some(channel), ..Subjects::default() }
            }
            Change::EdgeAdded { edge, from, to } | Change::EdgeRemoved { edge, from, to }
                if edge.leads_to_channel() =>
            {
                Subjects { channel: Some(to), ..between(from, None, None) }
            }
            Change::Like { user, post, author } | Change::Unlike { user, post, author } => {
                between(user, Some(author), Some(post))
            }
            Change::EdgeAdded { from, to, .. } | Change::EdgeRemoved { from, to, .. } => {
                between(from, Some(to), None)
            }
            Change::Account { user, .. } | Change::Marker { user, .. } => between(user, None, None),
            Change::Pause
            | Change::Resume
            | Change::Rollout
            | Change::Tuning
            | Change::SweepDue
            | Change::ImportStep
            | Change::Reset => Subjects::default(),
        }
    }

    pub fn routed_post(&self) -> Option<RoutedPost> {
        match self.change {
            Change::Post { info, route } => {
                Some(RoutedPost { source: info.author, post: self.position, route })
            }
            Change::InChannel { channel, post, effect: ChannelEffect::Posted(route), .. } => {
                Some(RoutedPost { source: channel, post, route })
            }
            _ => None,
        }
    }

    /// A post that joins a source's list without being delivered, so that pages must merge it in.
    pub fn pulled_post(&self) -> Option<(SourceKey, PostId)> {
        use ChannelEffect::{Backdated, Posted, Shown};
        match self.change {
            Change::Post { info, route: Route::Pulled } => Some((info.author, self.position)),
            Change::BackdatedPost { info, post, is_private: false }
            | Change::Edit { info, post, privacy: Privacy::NoLongerPrivate } => {
                Some((info.author, post))
            }
            Change::InChannel {
                channel,
                post,
                effect: Posted(Route::Pulled) | Backdated | Shown,
                ..
            } => Some((channel, post)),
            _ => None,
        }
    }

    /// The lane that delivers this event to timelines, if any does.
    pub fn lane(&self) -> Option<Lane> {
        match self.routed_post() {
            Some(RoutedPost { route: Route::Pushed(lane), .. }) => Some(lane),
            _ => self.change.new_follow().map(|_| Lane::Small),
        }
    }
}

/// How a post reaches the followers of one of its sources. It is fixed when the post is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    Pulled,
    Pushed(Lane),
    /// The post has no reader but its author. If an edit changes that, it counts as pulled.
    Private,
    /// The post is for the members of a private channel, and so is not delivered to its author's followers.
    ChannelOnly,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    strum::IntoStaticStr,
    strum::VariantArray,
    Serialize,
    Deserialize,
)]
#[strum(serialize_all = "snake_case")]
pub enum Lane {
    Small,
    Large,
}

impl Lane {
    pub const BOTH: [Self; 2] = [Self::Small, Self::Large];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PerLane<T> {
    pub small: T,
    pub large: T,
}

impl<T: Copy> PerLane<T> {
    pub fn both(value: T) -> Self {
        Self { small: value, large: value }
    }
}

impl<T> Index<Lane> for PerLane<T> {
    type Output = T;

    fn index(&self, lane: Lane) -> &T {
        match lane {
            Lane::Small => &self.small,
            Lane::Large => &self.large,
        }
    }
}

impl<T> IndexMut<Lane> for PerLane<T> {
    fn index_mut(&mut self, lane: Lane) -> &mut T {
        match lane {
            Lane::Small => &mut self.small,
            Lane::Large => &mut self.large,
        }
    }
}
