//! The truth: the tables, and the ordered log of what changed them.

#[macro_use]
mod tables;

pub mod archive;
mod backend;
#[cfg(feature = "cassandra")]
pub mod cassandra;
mod clock;
mod codes;
mod import;
mod over_rows;
pub mod postgres;
mod queries;
mod request;
mod roster;
mod rounds;
mod rules;
mod session;
mod shared;
mod sql;
pub mod sqlite;
mod write;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub use self::import::{
    DatedPost, Finding, Import, ImportPart, Imported, PastChannel, PastProfile, PastReaction,
};
pub use self::roster::{LEASE, Node, Roster};
pub use self::shared::{ApplierStatus, Found, OpenError, SharedStore};
pub use self::write::{
    Action, Applied, Committed, IDEMPOTENCY_WINDOW, Outcome, Refusal, Rules, WebhookProgress, Write,
};
use crate::model::{
    Account, AuthorFigures, Change, Channel, ChannelId, ChannelKey, Event, Group, Inbox,
    MarkerName, Notification, NotificationKey, NotificationTypes, Position, Post, PostId, PostKind,
    PostList, PostRef, PostWithViewer, Profile, Reaction, ReactionPlace, Reader, Relation,
    ReposterShard, Rollout, Rule, Signal, SourceKey, Span, Tuning, UserId, UserKey, UserList,
    Visibility,
};

/// Past so many calls that wait for a connection, a quick refusal serves a caller better.
const MAX_WAITING: usize = 2_048;

/// The store did not answer. A write that fails this way may or may not have been committed.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct StoreError(Arc<dyn Error + Send + Sync>);

impl StoreError {
    pub fn new(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(cause.into().into())
    }

    pub fn is_busy(&self) -> bool {
        self.0.is::<Busy>() || self.0.is::<Shed>()
    }

    pub fn is_applier_behind(&self) -> bool {
        self.0.is::<ApplierIsBehind>()
    }

    pub fn is_being_restored(&self) -> bool {
        self.0.is::<BeingRestored>()
    }

    pub fn is_disk_full(&self) -> bool {
        self.0.is::<DiskFull>()
    }

    pub fn is_read_only(&self) -> bool {
        self.0.is::<ReadOnly>()
    }

    pub fn is_known_outage(&self) -> bool {
        self.0.is::<Outage>() || self.0.is::<ReplicaIsBehind>()
    }
}

/// The cause of a [`StoreError`] when the call was not made, because too many were waiting.
#[derive(Debug, thiserror::Error)]
#[error("too many calls to the store are waiting")]
pub struct Busy;

/// The cause of a [`StoreError`] when the call was not made, because the store has stopped
/// answering. Whoever found that out has logged why.
#[derive(Debug, thiserror::Error)]
#[error("this node cannot reach the store")]
pub struct Outage;

#[derive(Debug, thiserror::Error)]
#[error("this region is too far behind the writing region, or cannot reach it")]
pub struct ReplicaIsBehind;

/// The cause of a [`StoreError`] when a write was refused, because too many are not in the tables yet.
#[derive(Debug, thiserror::Error)]
#[error("the store's tables are too far behind its log (store.overlay)")]
pub struct ApplierIsBehind;

#[derive(Debug, thiserror::Error)]
#[error(
    "a restore is filling this store, or was interrupted; wait for it to end, or run `fanline import dump` again"
)]
pub struct BeingRestored;

#[derive(Debug, thiserror::Error)]
#[error("the store's disk is full")]
pub struct DiskFull;

#[derive(Debug, thiserror::Error)]
#[error("the store is read-only")]
pub struct ReadOnly;

/// The cause of a [`StoreError`] when a read was refused before it had done anything.
#[derive(Debug, thiserror::Error)]
#[error("this node is overloaded")]
pub struct Shed;

impl From<Shed> for StoreError {
    fn from(shed: Shed) -> Self {
        Self::new(shed)
    }
}

pub type Result<T> = std::result::Result<T, StoreError>;

/// Where the log stands. Positions are sparse, so only this can tell a reader that it missed some.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogState {
    /// The position of the last event.
    pub head: Position,
    /// The position of the last event that was trimmed.
    pub trimmed_through: Position,
    pub last_reset: Position,
    pub paused: bool,
    pub rollout: Rollout,
    pub tuning: Tuning,
}

impl LogState {
    /// State derived up to a position below this cannot be brought up to date from the log.
    pub fn void_below(&self) -> Position {
        self.trimmed_through.max(self.last_reset)
    }

    fn apply(&mut self, event: &Event) {
        self.head = event.position;
        match event.change {
            Change::Pause => self.paused = true,
            Change::Resume => self.paused = false,
            Change::Reset => self.last_reset = event.position,
            _ => {}
        }
    }
}

/// An answer, and the log's state in the same snapshot: it reflects exactly the events up to the head.
#[derive(Debug, Serialize, Deserialize)]
pub struct WithLogState<T> {
    pub log: LogState,
    pub value: T,
}

impl<T> WithLogState<Vec<T>> {
    pub fn map_each<U>(self, change: impl FnMut(T) -> U) -> WithLogState<Vec<U>> {
        WithLogState { log: self.log, value: self.value.into_iter().map(change).collect() }
    }
}

/// All events, and all posts, below these positions are from before the period.
#[derive(Clone, Copy, Debug)]
pub struct PeriodStart {
    pub event: Position,
    pub post: PostId,
}

/// How many of a reader's likes and blocks are loaded. The same numbers hold for their reposts and mutes.
#[derive(Clone, Copy, Debug)]
pub struct ReaderLimits {
    pub likes: usize,
    pub blocks: usize,
}

/// What the application calls some users, channels and posts.
#[derive(Debug, Default)]
pub struct Names {
    pub users: HashMap<UserKey, UserId>,
    pub channels: HashMap<ChannelKey, ChannelId>,
    pub posts: HashMap<PostId, PostLabels>,
}

/// What is known of a post, deleted or not, beside its content.
#[derive(Debug)]
pub struct PostLabels {
    pub external_id: Option<String>,
    pub kind: Option<PostKind>,
    pub channels: Vec<ChannelId>,
    pub quoted: Option<PostId>,
}

/// A post as a moderator is shown it. A deleted one has no content.
pub struct StoredPost {
    pub post: PostWithViewer,
    pub is_deleted: bool,
}

/// A durable home for the tables and the log.
///
/// - A commit is atomic, and durable against power loss before it returns.
/// - Positions rise in commit order, across processes and whatever their clocks say.
/// - Every call reads one snapshot, which holds every commit that returned before the call began.
/// - Calls may be remote, so reads take their keys in batches, and answer in the
///   order of those keys. Each is a lookup or a range under one key.
/// - A user key is one that the store has given out, unless a method says otherwise.
/// - Where a method deals with followers, pushing or pulling, an author may also be a channel.
#[async_trait]
pub trait Store: Send + Sync {
    /// The secret that signs cursors. It is made with the store, so every node shares it.
    fn cursor_key(&self) -> [u8; 32];

    /// Whether other processes may write to it while this one has it open.
    fn is_shared(&self) -> bool;

    /// A busy node should read the log's head no more often than this.
    fn log_read_interval(&self) -> Duration;

    /// `None` for a store whose tables are never behind its log.
    fn applier_status(&self) -> Option<ApplierStatus> {
        None
    }

    /// Applies the writes in order in one transaction, and appends an event for each change. A
    /// refused write changes nothing and does not affect the others. A post's counts are updated
    /// once, however many of the writes concern it.
    async fn commit(&self, writes: Vec<Write>, rules: Rules, now_ms: u64) -> Result<Committed>;

    /// Adds what is not there yet, and logs that as events or as a reset. Writes nothing unless
    /// the parts close with [`ImportPart::End`] and no report fails. It may commit in several steps,
    /// each of them logged; after any of them, importing the same parts gives the same data.
    async fn import(&self, import: Import) -> Result<Imported>;

    /// Forgets up to `limit` events below `events_below`, and as many idempotency keys of posts
    /// below `keys_below`. Returns whether there may be more.
    async fn trim(&self, events_below: Position, keys_below: PostId, limit: usize) -> Result<bool>;

    /// Forgets about `limit` rows of the notifications that began below `begun_below`, and as many of the actions that
    /// were undone below `undone_below`. Returns whether there may be more.
    async fn trim_notifications(
        &self,
        begun_below: NotificationKey,
        undone_below: Position,
        limit: usize,
    ) -> Result<bool>;

    /// The lowest event position and the lowest post id that can date from `since_ms` or later.
    async fn period_start(&self, since_ms: u64, now_ms: u64) -> Result<PeriodStart>;

    /// The first `limit` events in the span that have not been trimmed.
    async fn log(&self, span: Span, limit: usize) -> Result<WithLogState<Vec<Event>>>;

    /// Like [`Self::log`], for a caller who only needs to get to `committed`, which the log is known to have
    /// reached. The snapshot may lack later commits, if that makes the call cheaper.
    async fn log_reaching(
        &self,
        committed: Position,
        span: Span,
        limit: usize,
    ) -> Result<WithLogState<Vec<Event>>>;

    /// The last `limit` events up to and including `through` that have not been trimmed, newest first.
    async fn log_backwards(
        &self,
        through: Position,
        limit: usize,
    ) -> Result<WithLogState<Vec<Event>>>;

    async fn user_key(&self, id: &UserId) -> Result<Option<UserKey>>;

    /// Keys that the store has not given out are left out.
    async fn names(&self, sources: Vec<SourceKey>, posts: Vec<PostId>) -> Result<Names>;

    /// The post, deleted or not, that has each external id.
    async fn find_posts(&self, external_ids: Vec<String>) -> Result<Vec<Option<PostId>>>;

    /// `None` for a post that is deleted or unknown.
    async fn posts(&self, ids: Vec<PostId>) -> Result<WithLogState<Vec<Option<Post>>>>;

    /// Those of the posts that are not deleted and pass the rule. The others' content is not loaded.
    async fn posts_with_viewer(
        &self,
        viewer: &UserId,
        ids: Vec<PostId>,
        rule: Rule,
    ) -> Result<Vec<PostWithViewer>>;

    /// Those of the posts that are not deleted and fail the rule, without regard to rival reposts. No content is loaded.
    async fn hidden(&self, viewer: &UserId, ids: Vec<PostId>, rule: Rule) -> Result<Vec<PostId>>;

    /// The post, whatever hides it. `None` if there has never been such a post.
    async fn stored_post(&self, post: PostRef) -> Result<Option<StoredPost>>;

    /// The author and the visibility of each post, deleted or not.
    async fn roots(
        &self,
        ids: Vec<PostId>,
    ) -> Result<WithLogState<Vec<Option<(UserKey, Visibility)>>>>;

    /// The post that this one answers, whether or not either is deleted.
    async fn parent_of(&self, post: PostId) -> Result<Option<PostId>>;

    /// The oldest `limit` direct replies in the span that are not deleted, oldest first.
    async fn reply_ids(&self, parent: PostId, span: Span, limit: usize) -> Result<Vec<PostId>>;

    /// The same for the replies at any depth under a root.
    async fn thread_ids(&self, root: PostId, span: Span, limit: usize) -> Result<Vec<PostId>>;

    /// Whether each user likes or has reposted each post.
    async fn reacted(
        &self,
        keys: Vec<(UserKey, PostId, Reaction)>,
    ) -> Result<WithLogState<Vec<bool>>>;

    /// The users in each shard with their reposts, in key order.
    async fn reposters(
        &self,
        shards: Vec<ReposterShard>,
    ) -> Result<WithLogState<Vec<Vec<(UserKey, PostId)>>>>;

    /// Those who like or have reposted the post, whether or not the viewer may see them, latest first.
    async fn reactors(
        &self,
        post: PostId,
        reaction: Reaction,
        viewer: Option<UserKey>,
        after: Option<ReactionPlace>,
        limit: usize,
    ) -> Result<Vec<(ReactionPlace, Profile)>>;

    async fn accounts(&self, users: Vec<UserKey>) -> Result<WithLogState<Vec<Account>>>;

    /// The newest `limit` posts of each list that are in the span, newest first.
    async fn post_ids(
        &self,
        lists: Vec<PostList>,
        span: Span,
        limit: usize,
    ) -> Result<WithLogState<Vec<Vec<PostId>>>>;

    /// The `limit` newest posts up to `through` that are neither deleted nor private, each with its author,
    /// newest first.
    async fn scan_posts(
        &self,
        through: PostId,
        limit: usize,
    ) -> Result<WithLogState<Vec<(PostId, UserKey)>>>;

    /// How many users have been named in a write.
    async fn count_users(&self) -> Result<u64>;

    /// The reader with this id, and the newest `own_posts` of their own list. `None` if nobody has the id.
    async fn reader_named(
        &self,
        id: &UserId,
        limits: ReaderLimits,
        own_posts: usize,
    ) -> Result<WithLogState<Option<(Reader, Vec<PostId>)>>>;

    async fn readers(
        &self,
        users: Vec<UserKey>,
        limits: ReaderLimits,
    ) -> Result<WithLogState<Vec<Reader>>>;

    /// Each reader's `limit` likes of the newest posts, and as many replies to the newest posts,
    /// in any order. An imported like was given when its post was written.
    async fn signals(
        &self,
        readers: Vec<UserKey>,
        limit: usize,
    ) -> Result<WithLogState<Vec<Vec<Signal>>>>;

    /// Each author's followers in key order, those of the first author from above `after`. Stops at
    /// `limit` followers in all: then the last list may be cut short, and later authors have none.
    async fn followers(
        &self,
        authors: Vec<UserKey>,
        after: Option<UserKey>,
        limit: usize,
    ) -> Result<WithLogState<Vec<Vec<UserKey>>>>;

    /// The `limit` authors who most recently had a post pulled, each with that post, newest first.
    async fn last_pulled(&self, limit: usize) -> Result<WithLogState<Vec<(UserKey, PostId)>>>;

    async fn profile(&self, user: UserKey, viewer: Option<UserKey>) -> Result<Profile>;

    /// The profile of each id, whether or not the viewer may see it.
    async fn profiles(&self, users: Vec<UserId>, viewer: Option<UserKey>) -> Result<Vec<Profile>>;

    /// The channel, whether or not the viewer may see it. One that has never been named has no key.
    async fn channel(
        &self,
        id: &ChannelId,
        viewer: Option<UserKey>,
    ) -> Result<(Option<ChannelKey>, Channel)>;

    /// The channels that the user follows, in key order from above `after`.
    async fn followed_channels(
        &self,
        user: UserKey,
        after: Option<ChannelKey>,
        limit: usize,
    ) -> Result<Vec<(ChannelKey, Channel)>>;

    /// The users in a user's or a channel's list, whether or not the viewer may see them, in key order
    /// from above `after`.
    async fn neighbours(
        &self,
        user: UserKey,
        list: UserList,
        viewer: Option<UserKey>,
        after: Option<UserKey>,
        limit: usize,
    ) -> Result<Vec<(UserKey, Profile)>>;

    /// The figures of those of these authors who exist. Posts above `recent_above` are recent.
    async fn authors(&self, keys: Vec<UserKey>, recent_above: PostId)
    -> Result<Vec<AuthorFigures>>;

    /// The figures of everyone who has followers or is over the threshold, in key order from above
    /// `after`.
    async fn followed_authors(
        &self,
        after: Option<UserKey>,
        recent_above: PostId,
        limit: usize,
    ) -> Result<Vec<AuthorFigures>>;

    /// Each user's `depth` newest notifications, and their marker.
    async fn inboxes(&self, users: Vec<UserKey>, depth: usize) -> Result<WithLogState<Vec<Inbox>>>;

    /// The user's newest `limit` notifications of these types whose place is in the span, newest first.
    async fn notifications(
        &self,
        user: UserKey,
        types: NotificationTypes,
        span: Span,
        limit: usize,
    ) -> Result<Vec<Notification>>;

    /// Each notification with the latest `limit` of its actions in the span. `None` for one that is gone.
    async fn groups(
        &self,
        keys: Vec<NotificationKey>,
        span: Span,
        limit: usize,
    ) -> Result<WithLogState<Vec<Option<Group>>>>;

    /// Each user's account, and the viewer's relation to them.
    async fn accounts_with_viewer(
        &self,
        viewer: UserKey,
        users: Vec<UserKey>,
    ) -> Result<Vec<(Account, Relation)>>;

    async fn marker(&self, user: UserKey, name: MarkerName) -> Result<Position>;

    /// `None` if no node has ever had a webhook.
    async fn webhook_progress(&self) -> Result<Option<WebhookProgress>>;

    /// How many authors a hybrid deployment pulls.
    async fn count_pulled(&self) -> Result<u64>;
}
