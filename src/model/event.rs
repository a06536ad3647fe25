use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use super::{Edge, Parent, Position, PostId, UserKey};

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// The post's id is the event's position.
    Post {
        author: UserKey,
        route: Route,
        parent: Option<Parent>,
    },
    /// A post whose id comes from a past date. No timeline gets it, so it counts as pulled.
    BackdatedPost {
        author: UserKey,
        post: PostId,
        parent: Option<Parent>,
        is_private: bool,
    },
    Edit {
        author: UserKey,
        post: PostId,
        parent: Option<Parent>,
        privacy: Privacy,
    },
    Delete {
        author: UserKey,
        post: PostId,
        parent: Option<Parent>,
        was_private: bool,
    },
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

impl Change {
    /// The name of the event's type. Names are stored and published, so they must never change.
    pub fn name(self) -> &'static str {
        match self {
            Self::Post { .. } | Self::BackdatedPost { .. } => "post",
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

    /// The users whose relation to another user this change may alter.
    pub fn related_viewers(self) -> [Option<UserKey>; 2] {
        match self {
            Self::EdgeAdded { edge, from, to } | Self::EdgeRemoved { edge, from, to } => match edge
            {
                Edge::Follow | Edge::Mute => [Some(from), None],
                Edge::Block => [Some(from), Some(to)],
                Edge::Request => [None; 2],
            },
            Self::Account { user, change: AccountChange::Erase | AccountChange::Erased } => {
                [Some(user), None]
            }
            _ => [None; 2],
        }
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
    /// The other end of an edge, or the author of the post that is liked or answered.
    pub target: Option<UserKey>,
    pub post: Option<PostId>,
    pub parent: Option<PostId>,
    pub root: Option<PostId>,
}

impl Event {
    /// An event of a live write under a correct clock.
    #[cfg(test)]
    pub fn new(position: Position, change: Change) -> Self {
        Self { position, unix_ms: position.unix_ms(), is_imported: false, change }
    }

    /// The time that must be stored beside the position, because the position does not tell it.
    pub fn clock_ms(&self) -> Option<u64> {
        (self.unix_ms != self.position.unix_ms()).then_some(self.unix_ms)
    }

    pub fn subjects(&self) -> Subjects {
        let of_post = |author, post, parent: Option<Parent>| {
            let root = parent.map(|parent| parent.root);
            let (target, parent) = parent.map(|parent| (parent.author, parent.post)).unzip();
            Subjects { user: Some(author), target, post: Some(post), parent, root }
        };
        let between =
            |user, target, post| Subjects { user: Some(user), target, post, ..Subjects::default() };
        match self.change {
            Change::Post { author, parent, .. } => of_post(author, self.position, parent),
            Change::BackdatedPost { author, post, parent, .. }
            | Change::Edit { author, post, parent, .. }
            | Change::Delete { author, post, parent, .. } => of_post(author, post, parent),
            Change::Like { user, post, author } | Change::Unlike { user, post, author } => {
                between(user, Some(author), Some(post))
            }
            Change::EdgeAdded { from, to, .. } | Change::EdgeRemoved { from, to, .. } => {
                between(from, Some(to), None)
            }
            Change::Account { user, .. } => between(user, None, None),
            Change::Pause
            | Change::Resume
            | Change::Rollout
            | Change::Tuning
            | Change::ImportStep
            | Change::Reset => Subjects::default(),
        }
    }

    /// The lane that delivers this event to timelines, if any does.
    pub fn lane(&self) -> Option<Lane> {
        match self.change {
            Change::Post { route: Route::Pushed(lane), .. } => Some(lane),
            Change::EdgeAdded { edge: Edge::Follow, .. } => Some(Lane::Small),
            _ => None,
        }
    }
}

/// How a post reaches its readers. It is fixed when the post is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    Pulled,
    Pushed(Lane),
    /// The post has no reader but its author. If an edit changes that, it counts as pulled.
    Private,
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
