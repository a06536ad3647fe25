//! The tables of notifications and of markers.

use compact_str::{CompactString, format_compact};

use super::{Column, Field, Key, Row, Table, Value};
use crate::model::{
    MarkerName, Notification, NotificationKey, NotificationType, NotifiedAction, Position, PostId,
    Reaction, UserKey,
};

table! {
    /// Each notification, with its latest action. So one that has a single action is a single row.
    NOTIFICATIONS: "notifications", key 1;
    struct NotificationRow {
        key: NotificationKey,
        kind: NotificationType,
        /// Both are `None` while it has no action, and once its recipient has been erased. It is then in
        /// nobody's list, and waits to be trimmed. See [`Self::list_number`].
        recipient: Option<UserKey>,
        list: Option<u64>,
        post: Option<PostId>,
        /// The same as `post` if that post caused the notification, so that its delete can find this row.
        cause: Option<PostId>,
        /// The position and the time of the latest action that it has ever had.
        place: Position,
        place_ms: u64,
        /// Who made that action. `None` if they have undone it.
        actor: Option<UserKey>,
        actor_count: u64,
    }
}

table! {
    /// The actions of a group that are not undone, but for the one that its own row has.
    EARLIER_ACTIONS: "earlier_actions", key 2;
    struct EarlierActionRow {
        notification: NotificationKey,
        position: Position,
        actor: UserKey,
        acted_ms: u64,
    }
}

table! {
    /// The [`Receipt`] of each follow or request that has notified either of its users.
    NOTIFIED_FOLLOWS: "notified_follows", key 2;
    struct NotifiedFollowRow {
        follower: UserKey,
        followee: UserKey,
        notification: NotificationKey,
        notified_at: Position,
    }
}

table! {
    /// What was undone in the last day, so that doing it again notifies nobody.
    UNDONE_ACTIONS: "undone_actions", key 1, unique ["actor", "action"];
    struct UndoneActionRow {
        /// The position and the time of the event that undid it.
        position: Position,
        undone_ms: u64,
        actor: UserKey,
        /// See [`Topic::name`].
        action: CompactString,
        kind: NotificationType,
        recipient: UserKey,
        post: Option<PostId>,
        /// Its [`Receipt`] and its time, if it had notified anyone.
        notification: Option<NotificationKey>,
        notified_at: Option<Position>,
        acted_ms: Option<u64>,
    }
}

table! {
    /// How far a user has read. Only those who have set a marker have a row.
    MARKERS: "markers", key 1;
    struct MarkerRow {
        key: UserKey,
        notifications: Position,
        home: Position,
    }
}

/// Says where an action is recorded, so that undoing it can find that place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub notification: NotificationKey,
    /// The action's position there. An action that was redone keeps its first one.
    pub position: Position,
}

impl Receipt {
    pub fn from_columns(
        notification: Option<NotificationKey>,
        at: Option<Position>,
    ) -> Option<Self> {
        Some(Self { notification: notification?, position: at? })
    }

    pub fn columns(receipt: Option<Self>) -> (Option<NotificationKey>, Option<Position>) {
        receipt.map(|it| (it.notification, it.position)).unzip()
    }
}

/// What a notification is about. The likes, reposts and follows of one topic and one day are one notification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Topic {
    pub kind: NotificationType,
    pub recipient: UserKey,
    pub post: Option<PostId>,
}

impl Topic {
    /// The type and its object, like `like 3771362510923776001`.
    pub fn name(self) -> CompactString {
        let object = self.post.map_or(self.recipient.get().into(), PostId::get);
        format_compact!("{} {object}", self.kind.name())
    }

    /// The topic and the actor.
    pub fn of_follow(
        kind: NotificationType,
        follower: UserKey,
        followee: UserKey,
    ) -> (Self, UserKey) {
        let (actor, recipient) = kind.orient((follower, followee));
        (Self { kind, recipient, post: None }, actor)
    }

    pub fn of_reaction(reaction: Reaction, post: PostId, author: UserKey) -> Self {
        let kind = match reaction {
            Reaction::Like => NotificationType::Like,
            Reaction::Repost => NotificationType::Repost,
        };
        Self { kind, recipient: author, post: Some(post) }
    }

    /// For the three types that are about a follow, its key in [`NOTIFIED_FOLLOWS`].
    pub fn follow_key(self, actor: UserKey) -> Option<(UserKey, UserKey)> {
        self.kind.is_about_a_follow().then(|| self.kind.orient((actor, self.recipient)))
    }
}

impl NotificationRow {
    /// Each user has one list for each type, so that a page of a rare type passes over no other.
    pub fn list_number(recipient: UserKey, kind: NotificationType) -> u64 {
        u64::from(recipient.get()) << 8 | kind as u64
    }

    /// A notification without any action.
    pub fn empty(key: NotificationKey, kind: NotificationType, post: Option<PostId>) -> Self {
        use NotificationType::{Mention, Quote, Reply};
        Self {
            key,
            kind,
            recipient: None,
            list: None,
            post,
            cause: post.filter(|_| matches!(kind, Reply | Mention | Quote)),
            place: Position::ZERO,
            place_ms: 0,
            actor: None,
            actor_count: 0,
        }
    }

    pub fn set_recipient(&mut self, recipient: Option<UserKey>) {
        self.recipient = recipient;
        self.list = recipient.map(|recipient| Self::list_number(recipient, self.kind));
    }

    /// Returns the action that this row has no room for, and that belongs in [`EARLIER_ACTIONS`].
    pub fn add(&mut self, action: NotifiedAction) -> Option<NotifiedAction> {
        self.actor_count += 1;
        if action.position < self.place {
            return Some(action);
        }
        let earlier = self.latest();
        (self.place, self.place_ms, self.actor) =
            (action.position, action.unix_ms, Some(action.actor));
        earlier
    }

    pub fn earlier_actions(&self) -> u64 {
        self.actor_count.saturating_sub(self.actor.is_some().into())
    }

    pub fn topic(&self) -> Option<Topic> {
        Some(Topic { kind: self.kind, recipient: self.recipient?, post: self.post })
    }

    pub fn latest(&self) -> Option<NotifiedAction> {
        Some(NotifiedAction { position: self.place, actor: self.actor?, unix_ms: self.place_ms })
    }

    pub fn notification(&self) -> Notification {
        let Self { key, kind, post, place, actor_count, .. } = *self;
        Notification { key, kind, post, place, latest: self.latest(), actor_count }
    }
}

impl EarlierActionRow {
    pub fn new(notification: NotificationKey, action: NotifiedAction) -> Self {
        let NotifiedAction { position, actor, unix_ms } = action;
        Self { notification, position, actor, acted_ms: unix_ms }
    }

    pub fn action(&self) -> NotifiedAction {
        NotifiedAction { position: self.position, actor: self.actor, unix_ms: self.acted_ms }
    }
}

impl NotifiedFollowRow {
    pub fn new(follower: UserKey, followee: UserKey, receipt: Receipt) -> Self {
        Self {
            follower,
            followee,
            notification: receipt.notification,
            notified_at: receipt.position,
        }
    }

    pub fn receipt(&self) -> Receipt {
        Receipt { notification: self.notification, position: self.notified_at }
    }
}

impl UndoneActionRow {
    /// For `recorded`, see [`Self::recorded`].
    pub fn new(
        position: Position,
        undone_ms: u64,
        topic: Topic,
        actor: UserKey,
        recorded: Option<(NotificationKey, NotifiedAction)>,
    ) -> Self {
        let (Topic { kind, recipient, post }, (notification, action)) = (topic, recorded.unzip());
        let (notified_at, acted_ms) = action.map(|it| (it.position, it.unix_ms)).unzip();
        let action = topic.name();
        Self {
            position,
            undone_ms,
            actor,
            action,
            kind,
            recipient,
            post,
            notification,
            notified_at,
            acted_ms,
        }
    }

    pub fn alternate_key(topic: Topic, actor: UserKey) -> Key {
        Key::two(actor, topic.name())
    }

    /// The notification that had the action, and the action as it was there.
    pub fn recorded(&self) -> Option<(NotificationKey, NotifiedAction)> {
        let (position, unix_ms) = self.notified_at.zip(self.acted_ms)?;
        Some((self.notification?, NotifiedAction { position, actor: self.actor, unix_ms }))
    }
}

impl MarkerRow {
    pub fn unread(key: UserKey) -> Self {
        Self { key, notifications: Position::ZERO, home: Position::ZERO }
    }

    pub fn marker(&mut self, name: MarkerName) -> &mut Position {
        match name {
            MarkerName::Notifications => &mut self.notifications,
            MarkerName::Home => &mut self.home,
        }
    }
}
