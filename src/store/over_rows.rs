//! [`Store`] for every [`Backend`]: each call is one query or one batch of rules.

use std::time::Duration;

use async_trait::async_trait;

use super::archive::{self, Archive, Entry, Head, Restored, Sink};
use super::backend::{Backend, SessionPurpose, Urgency};
use super::queries::viewing::{self, Quotes};
use super::queries::{
    self, authors, channels, dates, defined_feed, edges, log, markers, notifications, posts,
    reactions, readers, rivals, users,
};
use super::request::{Reply, Request};
use super::tables::{
    ChannelRow, EVENTS, EVENTS_BACKWARDS, Key, NEWEST_POSTS_WITH_AUTHORS, REPLIES_BY_PARENT,
    REPLIES_BY_ROOT, Rows, USERS_WHO_FOLLOW, UserRow,
};
use super::{
    ApplierStatus, Committed, Import, Imported, Names, PeriodStart, PostLabels, ReaderLimits,
    Result, Rules, Store, StoreError, StoredPost, WebhookProgress, WithLogState, Write, import,
};
use crate::clock::millis;
use crate::model::{
    Account, AuthorFigures, Channel, ChannelId, ChannelKey, Event, Group, Inbox, MarkerName,
    Notification, NotificationKey, NotificationTypes, Position, Post, PostId, PostList, PostRef,
    PostWithViewer, Profile, Reaction, ReactionPlace, Reader, Relation, ReposterShard, Rivals,
    Rule, Signal, SourceKey, Span, UserId, UserKey, UserList, Visibility,
};

const READERS_PER_READ: usize = 10_000;

trait Query<T>: Fn(&mut Rows<'_>) -> T + Send + Sync + 'static {}

impl<T, F: Fn(&mut Rows<'_>) -> T + Send + Sync + 'static> Query<T> for F {}

async fn ask_with<T: Send + 'static>(
    store: &impl Backend,
    urgency: Urgency,
    query: impl Query<T>,
) -> Result<T> {
    store.read(urgency, move |source| queries::run(source, &query)).await
}

async fn ask<T: Send + 'static>(store: &impl Backend, query: impl Query<T>) -> Result<T> {
    ask_with(store, Urgency::Normal, query).await
}

/// Adds the log's state of the same snapshot to a query's answer.
fn with_log_state<T>(query: impl Query<T>) -> impl Query<WithLogState<T>> {
    move |rows: &mut Rows<'_>| WithLogState { log: rows.log_state(), value: query(rows) }
}

async fn ask_with_log_state<T: Send + 'static>(
    store: &impl Backend,
    query: impl Query<T>,
) -> Result<WithLogState<T>> {
    ask(store, with_log_state(query)).await
}

/// A query that answers for each key, in order.
fn for_each<K: Send + Sync + 'static, T>(
    keys: Vec<K>,
    one: impl Fn(&mut Rows<'_>, &K) -> T + Send + Sync + 'static,
) -> impl Query<Vec<T>> {
    move |rows: &mut Rows<'_>| keys.iter().map(|key| one(rows, key)).collect()
}

fn events_in(span: Span, limit: usize) -> impl Query<WithLogState<Vec<Event>>> {
    let range = EVENTS.all().within(span).limit(limit);
    with_log_state(move |rows| log::events(rows, range))
}

fn wrong_reply() -> StoreError {
    StoreError::new("the store's reply is to another kind of request")
}

#[async_trait]
impl<B: Backend> Store for B {
    fn cursor_key(&self) -> [u8; 32] {
        self.stored_cursor_key()
    }

    fn is_shared(&self) -> bool {
        B::IS_SHARED
    }

    fn log_read_interval(&self) -> Duration {
        B::LOG_READ_INTERVAL
    }

    fn applier_status(&self) -> Option<ApplierStatus> {
        self.status_of_applier()
    }

    async fn commit(&self, writes: Vec<Write>, rules: Rules, now_ms: u64) -> Result<Committed> {
        match self.write(Request::Commit { writes, rules, now_ms }).await? {
            Reply::Committed(committed) => Ok(*committed),
            Reply::Trimmed { .. } => Err(wrong_reply()),
        }
    }

    async fn import(&self, import: Import) -> Result<Imported> {
        self.session(SessionPurpose::Import, |session| import::run(session, import)).await
    }

    async fn trim(&self, events_below: Position, keys_below: PostId, limit: usize) -> Result<bool> {
        let reply = self.write(Request::Trim { events_below, keys_below, limit }).await?;
        let Reply::Trimmed { may_have_more } = reply else { return Err(wrong_reply()) };
        if !may_have_more {
            self.compact().await?;
        }
        Ok(may_have_more)
    }

    async fn trim_notifications(
        &self,
        begun_below: NotificationKey,
        undone_below: Position,
        limit: usize,
    ) -> Result<bool> {
        match self.write(Request::TrimNotifications { begun_below, undone_below, limit }).await? {
            Reply::Trimmed { may_have_more } => Ok(may_have_more),
            Reply::Committed(_) => Err(wrong_reply()),
        }
    }

    async fn period_start(&self, since_ms: u64, now_ms: u64) -> Result<PeriodStart> {
        ask(self, move |rows| PeriodStart {
            event: dates::first_event_since(rows, since_ms, now_ms),
            post: dates::first_post_since(rows, since_ms, now_ms),
        })
        .await
    }

    async fn log(&self, span: Span, limit: usize) -> Result<WithLogState<Vec<Event>>> {
        ask_with(self, Urgency::FollowingTheLog, events_in(span, limit)).await
    }

    async fn log_reaching(
        &self,
        committed: Position,
        span: Span,
        limit: usize,
    ) -> Result<WithLogState<Vec<Event>>> {
        ask_with(self, Urgency::CatchingUpTo(committed), events_in(span, limit)).await
    }

    async fn log_backwards(
        &self,
        through: Position,
        limit: usize,
    ) -> Result<WithLogState<Vec<Event>>> {
        let range = EVENTS_BACKWARDS.all().within(Span::ALL.through(through)).limit(limit);
        ask_with_log_state(self, move |rows| log::events(rows, range)).await
    }

    async fn user_key(&self, id: &UserId) -> Result<Option<UserKey>> {
        let id = id.clone();
        ask(self, move |rows| users::find(rows, &id).map(|user| user.key)).await
    }

    async fn names(&self, sources: Vec<SourceKey>, posts: Vec<PostId>) -> Result<Names> {
        let user = |rows: &mut Rows<'_>, key| Some((key, rows.get::<UserRow>(Key::one(key))?.id));
        let channel =
            |rows: &mut Rows<'_>, key| Some((key, rows.get::<ChannelRow>(Key::one(key))?.id));
        let post = |rows: &mut Rows<'_>, id| {
            let post = posts::get(rows, id)?;
            let channels = post.channels.iter().map(|&key| channels::get(rows, key).id).collect();
            let (external_id, kind, quoted) = (post.external_id, post.kind, post.quoted);
            Some((id, PostLabels { external_id, kind, channels, quoted }))
        };
        let (channels, users): (Vec<_>, Vec<_>) = sources.iter().partition(|key| key.is_channel());
        ask(self, move |rows| Names {
            users: users.iter().filter_map(|&key| user(rows, key)).collect(),
            channels: channels.iter().filter_map(|&key| channel(rows, key)).collect(),
            posts: posts.iter().filter_map(|&id| post(rows, id)).collect(),
        })
        .await
    }

    async fn find_posts(&self, external_ids: Vec<String>) -> Result<Vec<Option<PostId>>> {
        ask(self, for_each(external_ids, |rows, id| Some(posts::by_external_id(rows, id)?.id)))
            .await
    }

    async fn posts(&self, ids: Vec<PostId>) -> Result<WithLogState<Vec<Option<Post>>>> {
        ask_with_log_state(self, for_each(ids, |rows, &id| posts::whole(rows, id))).await
    }

    async fn posts_with_viewer(
        &self,
        viewer: &UserId,
        ids: Vec<PostId>,
        rule: Rule,
    ) -> Result<Vec<PostWithViewer>> {
        let viewer = viewer.clone();
        ask(self, move |rows| {
            let viewer = users::find(rows, &viewer).map(|user| user.key);
            let mut passing: Vec<_> = ids.iter().filter_map(|&id| posts::get(rows, id)).collect();
            let rivals =
                viewer.zip(rule.home).map(|(it, window)| rivals::of(rows, it, &passing, window));
            let rivals = rivals.unwrap_or_default();
            passing.retain(|post| viewing::passes(rows, viewer, post, &rule, &rivals));
            if !rows.is_complete() {
                return Vec::new();
            }
            passing
                .into_iter()
                .filter_map(|post| viewing::with_viewer(rows, viewer, post.id, Quotes::Visible))
                .collect()
        })
        .await
    }

    async fn reply_ids(&self, parent: PostId, span: Span, limit: usize) -> Result<Vec<PostId>> {
        let range = REPLIES_BY_PARENT.under(parent).within(span).limit(limit);
        ask(self, move |rows| rows.list(range)).await
    }

    async fn thread_ids(&self, root: PostId, span: Span, limit: usize) -> Result<Vec<PostId>> {
        let range = REPLIES_BY_ROOT.under(root).within(span).limit(limit);
        ask(self, move |rows| rows.list(range)).await
    }

    async fn hidden(&self, viewer: &UserId, ids: Vec<PostId>, rule: Rule) -> Result<Vec<PostId>> {
        let viewer = viewer.clone();
        ask(self, move |rows| {
            let viewer = users::find(rows, &viewer).map(|user| user.key);
            // A repost has no content to spare, and once it is cached, the next page need not come here for it.
            let rivals = Rivals::default();
            let is_hidden = |&id: &PostId| {
                let post = posts::get(rows, id);
                post.is_some_and(|post| {
                    !post.deleted && !viewing::passes(rows, viewer, &post, &rule, &rivals)
                })
            };
            ids.iter().copied().filter(is_hidden).collect()
        })
        .await
    }

    async fn stored_post(&self, post: PostRef) -> Result<Option<StoredPost>> {
        ask(self, move |rows| {
            let row = posts::find(rows, &post)?;
            let post = viewing::with_viewer(rows, None, row.id, Quotes::Stored)?;
            Some(StoredPost { post, is_deleted: row.deleted })
        })
        .await
    }

    async fn roots(
        &self,
        ids: Vec<PostId>,
    ) -> Result<WithLogState<Vec<Option<(UserKey, Visibility)>>>> {
        let query =
            for_each(ids, |rows, &id| posts::get(rows, id).map(|it| (it.author, it.visibility)));
        ask_with_log_state(self, query).await
    }

    async fn parent_of(&self, post: PostId) -> Result<Option<PostId>> {
        ask(self, move |rows| posts::get(rows, post)?.parent).await
    }

    async fn reacted(
        &self,
        keys: Vec<(UserKey, PostId, Reaction)>,
    ) -> Result<WithLogState<Vec<bool>>> {
        let query =
            for_each(keys, |rows, &(user, id, reaction)| reactions::has(rows, reaction, user, id));
        ask_with_log_state(self, query).await
    }

    async fn reposters(
        &self,
        shards: Vec<ReposterShard>,
    ) -> Result<WithLogState<Vec<Vec<(UserKey, PostId)>>>> {
        ask_with_log_state(self, for_each(shards, |rows, &it| reactions::reposters(rows, it))).await
    }

    async fn reactors(
        &self,
        post: PostId,
        reaction: Reaction,
        viewer: Option<UserKey>,
        after: Option<ReactionPlace>,
        limit: usize,
    ) -> Result<Vec<(ReactionPlace, Profile)>> {
        // Two reads, since a list that keeps changing would make a remote store try again and again.
        let places =
            ask(self, move |rows| reactions::latest(rows, post, reaction, after, limit)).await?;
        ask(self, for_each(places, move |rows, &it| (it, users::profile(rows, it.user, viewer))))
            .await
    }

    async fn accounts(&self, users: Vec<UserKey>) -> Result<WithLogState<Vec<Account>>> {
        ask_with_log_state(self, for_each(users, |rows, &key| users::account(rows, key))).await
    }

    async fn post_ids(
        &self,
        lists: Vec<PostList>,
        span: Span,
        limit: usize,
    ) -> Result<WithLogState<Vec<Vec<PostId>>>> {
        ask_with_log_state(
            self,
            for_each(lists, move |rows, &list| posts::ids(rows, list, span, limit)),
        )
        .await
    }

    async fn scan_posts(
        &self,
        through: PostId,
        limit: usize,
    ) -> Result<WithLogState<Vec<(PostId, UserKey)>>> {
        let range = NEWEST_POSTS_WITH_AUTHORS.all().within(Span::ALL.through(through)).limit(limit);
        ask_with_log_state(self, move |rows| rows.list_pairs(range)).await
    }

    async fn count_users(&self) -> Result<u64> {
        ask(self, users::count).await
    }

    async fn reader_named(
        &self,
        id: &UserId,
        limits: ReaderLimits,
        own_posts: usize,
    ) -> Result<WithLogState<Option<(Reader, Vec<PostId>)>>> {
        let id = id.clone();
        ask_with_log_state(self, move |rows| {
            let key = users::find(rows, &id)?.key;
            let own_posts = posts::ids(rows, PostList::own(key), Span::ALL, own_posts);
            Some((readers::reader(rows, key, limits), own_posts))
        })
        .await
    }

    async fn readers(
        &self,
        users: Vec<UserKey>,
        limits: ReaderLimits,
    ) -> Result<WithLogState<Vec<Reader>>> {
        ask_with_log_state(
            self,
            for_each(users, move |rows, &key| readers::reader(rows, key, limits)),
        )
        .await
    }

    async fn signals(
        &self,
        readers: Vec<UserKey>,
        limit: usize,
    ) -> Result<WithLogState<Vec<Vec<Signal>>>> {
        let query = for_each(readers, move |rows, &key| readers::signals(rows, key, limit));
        ask_with_log_state(self, query).await
    }

    async fn followers(
        &self,
        authors: Vec<UserKey>,
        after: Option<UserKey>,
        limit: usize,
    ) -> Result<WithLogState<Vec<Vec<UserKey>>>> {
        ask_with_log_state(self, move |rows| edges::followers(rows, &authors, after, limit)).await
    }

    async fn last_pulled(&self, limit: usize) -> Result<WithLogState<Vec<(UserKey, PostId)>>> {
        let query = with_log_state(move |rows| authors::last_pulled(rows, limit));
        ask_with(self, Urgency::FollowingTheLog, query).await
    }

    async fn profile(&self, user: UserKey, viewer: Option<UserKey>) -> Result<Profile> {
        ask(self, move |rows| users::profile(rows, user, viewer)).await
    }

    async fn profiles(&self, users: Vec<UserId>, viewer: Option<UserKey>) -> Result<Vec<Profile>> {
        let query = for_each(users, move |rows, id| match users::find(rows, id) {
            Some(user) => users::profile(rows, user.key, viewer),
            None => Profile::unknown(id.clone()),
        });
        ask(self, query).await
    }

    async fn channel(
        &self,
        id: &ChannelId,
        viewer: Option<UserKey>,
    ) -> Result<(Option<ChannelKey>, Channel)> {
        let id = id.clone();
        ask(self, move |rows| match channels::find(rows, &id) {
            Some(row) => (Some(row.key), channels::with_viewer(rows, row.key, viewer)),
            None => (None, Channel::unknown(id.clone())),
        })
        .await
    }

    async fn followed_channels(
        &self,
        user: UserKey,
        after: Option<ChannelKey>,
        limit: usize,
    ) -> Result<Vec<(ChannelKey, Channel)>> {
        ask(self, move |rows| channels::followed_by(rows, user, after, limit)).await
    }

    async fn neighbours(
        &self,
        user: UserKey,
        list: UserList,
        viewer: Option<UserKey>,
        after: Option<UserKey>,
        limit: usize,
    ) -> Result<Vec<(UserKey, Profile)>> {
        ask(self, move |rows| users::neighbours(rows, user, list, viewer, after, limit)).await
    }

    async fn authors(
        &self,
        keys: Vec<UserKey>,
        recent_above: PostId,
    ) -> Result<Vec<AuthorFigures>> {
        ask(self, move |rows| {
            let found: Vec<_> = keys.iter().filter_map(|&key| authors::find(rows, key)).collect();
            found
                .into_iter()
                .map(|author| authors::with_recent_posts(rows, author, recent_above))
                .collect()
        })
        .await
    }

    async fn followed_authors(
        &self,
        after: Option<UserKey>,
        recent_above: PostId,
        limit: usize,
    ) -> Result<Vec<AuthorFigures>> {
        // Two reads, since a list that keeps changing would make a remote store try again and again.
        let found = ask(self, move |rows| authors::followed(rows, after, limit)).await?;
        ask(
            self,
            for_each(found, move |rows, it| {
                authors::with_recent_posts(rows, it.clone(), recent_above)
            }),
        )
        .await
    }

    async fn inboxes(&self, users: Vec<UserKey>, depth: usize) -> Result<WithLogState<Vec<Inbox>>> {
        ask_with_log_state(
            self,
            for_each(users, move |rows, &it| notifications::inbox(rows, it, depth)),
        )
        .await
    }

    async fn notifications(
        &self,
        user: UserKey,
        types: NotificationTypes,
        span: Span,
        limit: usize,
    ) -> Result<Vec<Notification>> {
        ask(self, move |rows| notifications::newest(rows, user, types, span, limit)).await
    }

    async fn groups(
        &self,
        keys: Vec<NotificationKey>,
        span: Span,
        limit: usize,
    ) -> Result<WithLogState<Vec<Option<Group>>>> {
        let query = for_each(keys, move |rows, &key| notifications::group(rows, key, span, limit));
        ask_with_log_state(self, query).await
    }

    async fn accounts_with_viewer(
        &self,
        viewer: UserKey,
        users: Vec<UserKey>,
    ) -> Result<Vec<(Account, Relation)>> {
        let query = for_each(users, move |rows, &user| {
            (users::account(rows, user), edges::relation(rows, Some(viewer), user))
        });
        ask(self, query).await
    }

    async fn marker(&self, user: UserKey, name: MarkerName) -> Result<Position> {
        ask(self, move |rows| *markers::of_user(rows, user).marker(name)).await
    }

    async fn webhook_progress(&self) -> Result<Option<WebhookProgress>> {
        ask(self, markers::webhook_progress).await
    }

    async fn count_pulled(&self) -> Result<u64> {
        ask(self, authors::count_pulled).await
    }
}

#[async_trait]
impl<B: Backend> Archive for B {
    async fn export(&self, user: Option<UserKey>, sink: Sink) -> Result<()> {
        let cursor_key = self.stored_cursor_key();
        self.session(SessionPurpose::Export, move |it| archive::export(it, cursor_key, user, sink))
            .await
    }

    async fn restore(&self, head: Head, rows: archive::Rows, now_ms: u64) -> Result<Restored> {
        self.session(SessionPurpose::Restore, move |it| archive::restore(it, &head, rows, now_ms))
            .await
    }

    async fn readers_after(
        &self,
        after: Option<UserKey>,
        limit: usize,
    ) -> Result<Vec<(UserKey, UserId)>> {
        let range = USERS_WHO_FOLLOW.all().after(after).limit(limit);
        let found: Vec<UserRow> = ask(self, move |rows| rows.list_rows(range)).await?;
        Ok(found.into_iter().map(|user| (user.key, user.id)).collect())
    }

    async fn count_readers(&self) -> Result<u64> {
        let (mut count, mut after) = (0, None);
        loop {
            let readers = self.readers_after(after, READERS_PER_READ).await?;
            let Some((last, _)) = readers.last() else { return Ok(count) };
            (count, after) = (count + readers.len() as u64, Some(*last));
        }
    }

    async fn defined_feed(
        &self,
        reader: UserKey,
        through: Position,
        limit: usize,
        repost_window: Duration,
    ) -> Result<WithLogState<Vec<Entry>>> {
        let (span, window_ms) = (Span::ALL.through(through), millis(repost_window));
        ask_with_log_state(self, move |rows| {
            defined_feed::newest(rows, reader, span, limit, window_ms)
        })
        .await
    }
}
