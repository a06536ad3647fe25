//! The real back ends behind a [`Gate`].

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use fanline::model::{
    Account, AuthorFigures, Channel, ChannelId, ChannelKey, Event, Group, Inbox, MarkerName,
    Notification, NotificationTypes, Position, Post, PostId, PostList, PostRef, PostWithViewer,
    Profile, Reaction, ReactionPlace, Reader, Relation, ReposterShard, Rule, Signal, Span, UserId,
    UserKey, UserList, Visibility,
};
use fanline::ranking::{Failure, Ranked, Ranker, Window};
use fanline::store::{
    self, Committed, Import, Imported, Names, Outcome, PeriodStart, ReaderLimits, Rules, Store,
    StoreError, StoredPost, WebhookProgress, WithLogState, Write,
};
use fanline::timelines::{
    self, Bucket, BucketState, Buckets, Delivered, Delivery, RebuildToken, Slice, Timelines,
    TimelinesError,
};
use parking_lot::Mutex;

use super::gate::{Call, Gate};

pub struct GatedStore {
    /// A replica is replaced when it catches up, so the store is looked up for each call.
    pub real: Box<dyn Fn() -> Arc<dyn Store> + Send + Sync>,
    pub gate: Arc<Gate>,
    pub journal: Arc<Mutex<Journal>>,
}

#[derive(Default)]
pub struct Journal {
    /// Every write that was committed, whether or not its answer arrived.
    pub writes: Vec<Entry>,
}

pub struct Entry {
    pub write: Write,
    pub outcome: Outcome,
    /// They have the positions and times that no outcome tells.
    pub events: Vec<Event>,
}

pub struct GatedTimelines {
    /// A fault may replace them, so they are looked up for each call.
    pub real: Box<dyn Fn() -> Arc<dyn Timelines> + Send + Sync>,
    pub gate: Arc<Gate>,
}

pub struct GatedRanker {
    pub real: Arc<dyn Ranker>,
    pub gate: Arc<Gate>,
}

#[async_trait]
impl Ranker for GatedRanker {
    async fn rank(&self, window: &Window<'_>, within: Duration) -> Result<Ranked, Failure> {
        let failure = |cause: &str| Failure::Fault(cause.into());
        self.gate.around(Call::Rank, self.real.rank(window, within), failure).await
    }
}

macro_rules! gated {
    (
        impl $contract:ident for $gated:ident, $module:ident, $failure:expr, |$this:ident| $real:expr;
        $($call:ident: fn $name:ident($($argument:ident: $kind:ty),*) -> $answer:ty;)*
        { $($others:tt)* }
    ) => {
        #[async_trait]
        impl $contract for $gated {
            $(async fn $name(&self, $($argument: $kind),*) -> $module::Result<$answer> {
                let $this = self;
                let real = async { $real.$name($($argument),*).await };
                self.gate.around(Call::$call, real, $failure).await
            })*
            $($others)*
        }
    };
}

gated! {
    impl Store for GatedStore, store, StoreError::new, |this| (this.real)();
    Commit: fn import(import: Import) -> Imported;
    Trim: fn trim(events_below: Position, keys_below: PostId, limit: usize) -> bool;
    Figures: fn period_start(since_ms: u64, now_ms: u64) -> PeriodStart;
    Log: fn log(span: Span, limit: usize) -> WithLogState<Vec<Event>>;
    Log: fn log_reaching(committed: Position, span: Span, limit: usize) -> WithLogState<Vec<Event>>;
    Log: fn log_backwards(through: Position, limit: usize) -> WithLogState<Vec<Event>>;
    UserKey: fn user_key(id: &UserId) -> Option<UserKey>;
    Posts: fn posts(ids: Vec<PostId>) -> WithLogState<Vec<Option<Post>>>;
    PostIds: fn post_ids(lists: Vec<PostList>, span: Span, limit: usize) -> WithLogState<Vec<Vec<PostId>>>;
    Readers: fn readers(users: Vec<UserKey>, limits: ReaderLimits) -> WithLogState<Vec<Reader>>;
    Readers: fn reader_named(id: &UserId, limits: ReaderLimits, own_posts: usize) -> WithLogState<Option<(Reader, Vec<PostId>)>>;
    Scan: fn scan_posts(through: PostId, limit: usize) -> WithLogState<Vec<(PostId, UserKey)>>;
    Figures: fn count_users() -> u64;
    Accounts: fn accounts(users: Vec<UserKey>) -> WithLogState<Vec<Account>>;
    Liked: fn reacted(keys: Vec<(UserKey, PostId, Reaction)>) -> WithLogState<Vec<bool>>;
    Reposters: fn reposters(shards: Vec<ReposterShard>) -> WithLogState<Vec<Vec<(UserKey, PostId)>>>;
    Figures: fn reactors(post: PostId, reaction: Reaction, viewer: Option<UserKey>, after: Option<ReactionPlace>, limit: usize) -> Vec<(ReactionPlace, Profile)>;
    Figures: fn stored_post(post: PostRef) -> Option<StoredPost>;
    Figures: fn profiles(users: Vec<UserId>, viewer: Option<UserKey>) -> Vec<Profile>;
    Figures: fn channel(id: &ChannelId, viewer: Option<UserKey>) -> (Option<ChannelKey>, Channel);
    Figures: fn followed_channels(user: UserKey, after: Option<ChannelKey>, limit: usize) -> Vec<(ChannelKey, Channel)>;
    PostsWithViewer: fn posts_with_viewer(viewer: &UserId, ids: Vec<PostId>, rule: Rule) -> Vec<PostWithViewer>;
    Signals: fn signals(readers: Vec<UserKey>, limit: usize) -> WithLogState<Vec<Vec<Signal>>>;
    Figures: fn names(users: Vec<UserKey>, posts: Vec<PostId>) -> Names;
    Figures: fn find_posts(external_ids: Vec<String>) -> Vec<Option<PostId>>;
    Figures: fn reply_ids(parent: PostId, span: Span, limit: usize) -> Vec<PostId>;
    Figures: fn thread_ids(root: PostId, span: Span, limit: usize) -> Vec<PostId>;
    Figures: fn parent_of(post: PostId) -> Option<PostId>;
    PostsWithViewer: fn hidden(viewer: &UserId, ids: Vec<PostId>, rule: Rule) -> Vec<PostId>;
    Accounts: fn roots(ids: Vec<PostId>) -> WithLogState<Vec<Option<(UserKey, Visibility)>>>;
    Followers: fn followers(authors: Vec<UserKey>, after: Option<UserKey>, limit: usize) -> WithLogState<Vec<Vec<UserKey>>>;
    LastPulled: fn last_pulled(limit: usize) -> WithLogState<Vec<(UserKey, PostId)>>;
    Figures: fn profile(user: UserKey, viewer: Option<UserKey>) -> Profile;
    Figures: fn neighbours(user: UserKey, list: UserList, viewer: Option<UserKey>, after: Option<UserKey>, limit: usize) -> Vec<(UserKey, Profile)>;
    Figures: fn authors(keys: Vec<UserKey>, above: PostId) -> Vec<AuthorFigures>;
    Figures: fn followed_authors(after: Option<UserKey>, above: PostId, limit: usize) -> Vec<AuthorFigures>;
    Trim: fn trim_notifications(begun_below: Position, undone_below: Position, limit: usize) -> bool;
    Notifications: fn inboxes(users: Vec<UserKey>, depth: usize) -> WithLogState<Vec<Inbox>>;
    Notifications: fn notifications(user: UserKey, types: NotificationTypes, span: Span, limit: usize) -> Vec<Notification>;
    Notifications: fn groups(keys: Vec<Position>, span: Span, limit: usize) -> WithLogState<Vec<Option<Group>>>;
    Accounts: fn accounts_with_viewer(viewer: UserKey, users: Vec<UserKey>) -> Vec<(Account, Relation)>;
    Figures: fn marker(user: UserKey, name: MarkerName) -> Position;
    Figures: fn webhook_progress() -> Option<WebhookProgress>;
    Figures: fn count_pulled() -> u64;
    {
        fn cursor_key(&self) -> [u8; 32] {
            (self.real)().cursor_key()
        }

        fn log_read_interval(&self) -> Duration {
            (self.real)().log_read_interval()
        }

        fn is_shared(&self) -> bool {
            self.gate.is_shared
        }

        async fn commit(&self, writes: Vec<Write>, rules: Rules, now_ms: u64) -> store::Result<Committed> {
            let real = async {
                let commit = (self.real)().commit(writes.clone(), rules, now_ms).await?;
                let mut events = commit.events.value.iter().copied();
                for ((write, outcome), &count) in writes.into_iter().zip(commit.outcomes.clone()).zip(&commit.event_counts) {
                    let events = events.by_ref().take(count).collect();
                    self.journal.lock().writes.push(Entry { write, outcome, events });
                }
                Ok(commit)
            };
            self.gate.around(Call::Commit, real, StoreError::new).await
        }
    }
}

gated! {
    impl Timelines for GatedTimelines, timelines, |cause| TimelinesError(cause.into()), |this| (this.real)();
    Housekeeping: fn state(bucket: Bucket) -> Option<BucketState>;
    Open: fn open(bucket: Bucket, void_below: Position, head: Position) -> BucketState;
    Deliver: fn deliver(delivery: &Delivery) -> Delivered;
    ReadTimeline: fn read(reader: UserKey, span: Span, limit: usize, now_ms: u64) -> Option<Slice>;
    BeginRebuild: fn begin_rebuild(reader: UserKey, now_ms: u64) -> Option<RebuildToken>;
    FinishRebuild: fn finish_rebuild(reader: UserKey, token: RebuildToken, ids: &[PostId], floor: PostId) -> bool;
    Housekeeping: fn remove(reader: UserKey) -> ();
    Housekeeping: fn remove_idle(bucket: Bucket, since_ms: u64) -> ();
    {
        fn buckets(&self) -> Buckets {
            (self.real)().buckets()
        }

        fn entries_per_reader(&self) -> usize {
            (self.real)().entries_per_reader()
        }

        fn is_worth_building(&self, reader: UserKey) -> bool {
            (self.real)().is_worth_building(reader)
        }
    }
}
