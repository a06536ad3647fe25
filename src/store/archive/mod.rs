//! Operations on a whole store: export, restore, and the reference feed for `fanline verify`.

mod export;
mod export_notifications;
mod restore;
mod restore_notifications;
mod restore_rows;

use std::time::Duration;

use async_trait::async_trait;

pub(super) use self::export::export;
pub(super) use self::restore::restore;
use super::{LogState, Result, Store, WithLogState};
use crate::model::{
    Access, AccountState, AuthorMode, ChannelId, ChannelKey, Content, Edge, MarkerName,
    NotificationKey, NotificationType, Position, PostId, PostKind, Reaction, UserId, UserKey,
    Visibility,
};

/// All of a copy that is not a row.
pub struct Head {
    pub log: LogState,
    pub cursor_key: [u8; 32],
}

/// Counts are left out, since they follow from the rows.
pub enum Row {
    User(UserRow),
    Channel(ChannelRow),
    /// For an edge that leads to a channel, the second id is the channel's.
    Edge(Edge, UserId, UserId),
    /// An edge that was ended, and that no import may add again.
    EndedEdge(Edge, UserId, UserId),
    Post(Box<PostRow>),
    Like {
        user: UserId,
        post: PostId,
        liked_ms: Option<u64>,
        /// It sorts the likes of a post. Older dumps lack it.
        position: Option<Position>,
    },
    EndedReaction {
        reaction: Reaction,
        user: UserId,
        post: PostId,
    },
    Key {
        user: UserId,
        key: String,
        post: PostId,
        visibility: Visibility,
        /// For a backdated post, the position of its event, from which the key's 24 hours count.
        position: Option<Position>,
    },
    Notification(NotificationRow),
    /// An action of a notification, but for the latest that it has had.
    EarlierAction {
        notification: NotificationKey,
        actor: UserId,
        at: Moment,
    },
    UndoneAction(UndoneActionRow),
    Marker {
        user: UserId,
        name: MarkerName,
        id: Position,
    },
    /// The webhook has taken the events up to here.
    Webhook(Position),
}

/// The position and the time of an event.
#[derive(Clone, Copy)]
pub struct Moment {
    pub position: Position,
    pub unix_ms: u64,
}

pub struct NotificationRow {
    pub key: NotificationKey,
    pub kind: NotificationType,
    pub recipient: UserId,
    pub post: Option<PostId>,
    /// The latest action that it has had, and who made that, unless they have undone it.
    pub place: Moment,
    pub actor: Option<UserId>,
}

pub struct UndoneActionRow {
    pub kind: NotificationType,
    pub actor: UserId,
    pub recipient: UserId,
    pub post: Option<PostId>,
    pub undone: Moment,
    /// The notification that had the action, and where.
    pub recorded: Option<(NotificationKey, Moment)>,
}

pub struct UserRow {
    pub key: UserKey,
    pub id: UserId,
    pub name: Option<String>,
    pub avatar_url: Option<String>,
    pub data: Option<String>,
    pub app_data: Option<String>,
    pub state: AccountState,
    pub erased_ms: Option<u64>,
    pub fields_set: u8,
    pub mode: AuthorMode,
    pub over_threshold: bool,
}

pub struct ChannelRow {
    pub key: ChannelKey,
    pub id: ChannelId,
    pub access: Access,
    pub name: Option<String>,
    pub data: Option<String>,
    pub fields_set: u8,
    pub mode: AuthorMode,
    pub over_threshold: bool,
}

pub struct PostRow {
    pub id: PostId,
    pub author: UserId,
    pub external_id: Option<String>,
    pub content: Content,
    pub visibility: Visibility,
    /// With its author.
    pub parent: Option<(PostId, UserId)>,
    pub original: Option<PostId>,
    pub quoted: Option<PostId>,
    pub kind: Option<PostKind>,
    pub channels: Vec<ChannelId>,
    pub created_ms: u64,
    pub edited_ms: Option<u64>,
    pub is_deleted: bool,
    pub fingerprint: Option<i64>,
}

pub enum Part {
    Head(Head),
    Row(Row),
}

/// It may block. An error ends the export.
pub type Sink = Box<dyn FnMut(Part) -> Result<()> + Send>;
/// It may block. Users and channels come before the rows that name them. An error undoes the restore.
pub type Rows = Box<dyn Iterator<Item = Result<Row>> + Send>;

#[derive(Debug, PartialEq, Eq)]
pub enum Restored {
    Now,
    /// It has users, and its log is as a restore of this copy leaves it. It was left alone.
    MaybeAlreadyRestored,
    /// It has other users, and was left alone.
    NotEmpty,
}

/// A post of a feed, and when it was last edited.
pub type Entry = (PostId, Option<u64>);

/// None of its calls takes more memory for a larger store.
#[async_trait]
pub trait Archive: Store {
    /// The head and then the rows of one snapshot, in an order that is the same for every store. For
    /// one user, they are what the user has made, and the follows and requests of them.
    async fn export(&self, user: Option<UserKey>, sink: Sink) -> Result<()>;

    /// Fills a store that has no users, in one transaction. Its log goes on from the copy's head
    /// with a reset.
    async fn restore(&self, head: Head, rows: Rows, now_ms: u64) -> Result<Restored>;

    /// Those who follow anyone, in key order from above `after`.
    async fn readers_after(
        &self,
        after: Option<UserKey>,
        limit: usize,
    ) -> Result<Vec<(UserKey, UserId)>>;

    async fn count_readers(&self) -> Result<u64>;

    /// The newest `limit` posts of a home feed, by a query that shares no logic with the read path.
    async fn defined_feed(
        &self,
        reader: UserKey,
        through: Position,
        limit: usize,
        repost_window: Duration,
    ) -> Result<WithLogState<Vec<Entry>>>;
}
