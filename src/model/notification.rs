//! Notifications: who is told of what, and how actions are grouped.
//!
//! An **action** is a like, a repost, a follow, a reply and so on. It is recorded only if it notifies its
//! recipient when it is made, and it is shown only while it still would.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{AccountState, Facts, Position, PostId, Relation, UserKey};

pub const MAX_MENTIONS: usize = 20;
/// A read judges so many of a group's latest actors, and goes on only while it has too few to name.
pub const ACTIONS_EXAMINED: usize = 100;
const DAY_MS: u64 = 86_400_000;

/// Identifies a notification for as long as it is stored. It is the position of the event that began it, and
/// clients never see it.
pub type NotificationKey = Position;

// Each variant's number is stored, so a new one goes at the end.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NotificationType {
    Like,
    Repost,
    Follow,
    Reply,
    Mention,
    Quote,
    FollowRequest,
    FollowAccepted,
}

impl NotificationType {
    pub fn all() -> impl Iterator<Item = Self> {
        <Self as strum::VariantArray>::VARIANTS.iter().copied()
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Turns the user who made a change and its target into the actor and the recipient, or back. They differ only for an
    /// accepted request, whose follow is the follower's although the followee has acted.
    pub fn orient<T>(self, (user, target): (T, T)) -> (T, T) {
        if self == Self::FollowAccepted { (target, user) } else { (user, target) }
    }

    pub fn is_about_a_follow(self) -> bool {
        matches!(self, Self::Follow | Self::FollowRequest | Self::FollowAccepted)
    }

    /// Whether an action of this type notifies someone who has this relation to the actor. Nobody is
    /// notified of their own action. A repost also needs the audience of a public post by the reposter.
    pub fn may_come_from(self, actor: AccountState, to_actor: Relation) -> bool {
        let is_hidden_repost =
            self == Self::Repost && !Facts::of_public_post(actor, to_actor).is_visible();
        matches!(to_actor, Relation::Following | Relation::Stranger)
            && !actor.suspended
            && !actor.erasing
            && !is_hidden_repost
    }
}

impl FromStr for NotificationType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::all().find(|it| it.name() == text).ok_or_else(|| {
            let names: Vec<_> = Self::all().map(Self::name).collect();
            format!("must be one or more of {}", names.join(", "))
        })
    }
}

/// A set of types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NotificationTypes(u8);

impl NotificationTypes {
    pub const ALL: Self = Self(u8::MAX);

    pub fn from_bits(bits: u8) -> Self {
        Self(bits)
    }

    pub fn bits(self) -> u8 {
        self.0
    }

    pub fn has(self, kind: NotificationType) -> bool {
        self.0 >> kind as u8 & 1 == 1
    }
}

impl FromIterator<NotificationType> for NotificationTypes {
    fn from_iter<I: IntoIterator<Item = NotificationType>>(types: I) -> Self {
        Self(types.into_iter().fold(0, |bits, kind| bits | 1 << kind as u8))
    }
}

pub fn is_same_utc_day(one_ms: u64, other_ms: u64) -> bool {
    one_ms / DAY_MS == other_ms / DAY_MS
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NotifiedAction {
    pub position: Position,
    pub actor: UserKey,
    pub unix_ms: u64,
}

impl NotifiedAction {
    /// An erasure hides the actor's earlier actions for good, however far its sweeps have come.
    pub fn is_shown(self, kind: NotificationType, actor: AccountState, to_actor: Relation) -> bool {
        kind.may_come_from(actor, to_actor) && !actor.has_erased(self.position)
    }
}

/// One action, or a group of them, before any is hidden.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Notification {
    pub key: NotificationKey,
    pub kind: NotificationType,
    pub post: Option<PostId>,
    /// The position of the latest action that it has ever had. Lists are in this order, and it never falls.
    pub place: Position,
    /// The action at `place`, unless that was undone.
    pub latest: Option<NotifiedAction>,
    /// The actions that are not undone. No two have the same actor.
    pub actor_count: u64,
}

impl Notification {
    /// Without the actions that came after a position. They are still in its count.
    pub fn as_of(self, position: Position) -> Self {
        let latest = self.latest.filter(|it| it.position <= position);
        Self { place: self.place.min(position), latest, ..self }
    }

    pub fn has_earlier_actions(&self) -> bool {
        self.actor_count > self.latest.is_some().into()
    }
}

/// What an event does to a notification.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NotificationChange {
    pub recipient: UserKey,
    pub key: NotificationKey,
    pub kind: NotificationType,
    pub effect: NotificationEffect,
}

// Each variant's number is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NotificationEffect {
    /// It gains a new action. Only this counts as notifying the recipient.
    Added,
    Undone,
    /// An action that was undone earlier that day is back, at its old position.
    Redone,
}

/// The newest of a user's notifications, and how far they have read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inbox {
    /// All whose place is above the floor, newest first.
    pub newest: Vec<Notification>,
    pub floor: Position,
    pub read_through: Position,
}

impl Inbox {
    pub fn shorten_to(&mut self, depth: usize) {
        self.floor =
            self.newest.get(depth).map_or(self.floor, |first_left_out| first_left_out.place);
        self.newest.truncate(depth);
    }
}

/// A notification and the latest of its actions, newest first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub notification: Notification,
    pub actions: Vec<NotifiedAction>,
}

/// The lists in which a user's reading position is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MarkerName {
    Notifications,
    Home,
}

impl FromStr for MarkerName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "notifications" => Ok(Self::Notifications),
            "home" => Ok(Self::Home),
            _ => Err("must be notifications or home"),
        }
    }
}
