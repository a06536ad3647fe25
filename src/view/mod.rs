//! What this node knows of the store, kept current from the log.
//!
//! The view stands at one position. Whatever it returns reflects at least the events up to the
//! position it had when it was asked, and no event that it has not applied by the time it answers.

mod advance;
mod barrier;
mod cache;
mod flights;
mod followers;
mod kinds;
mod lag;
mod load;
mod loss;
mod newest;
mod peers;
mod pulled;
mod scan;
mod sharded;
mod table;
mod tail;
mod usage;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::RwLock;
use tokio::sync::{Mutex, Notify, watch};

pub use self::barrier::Now;
use self::barrier::Rounds;
use self::cache::{AnyCache, Cache};
use self::flights::Flights;
use self::followers::Followers;
use self::kinds::{
    Accounts, Authors, Groups, Inboxes, OldReactions, Posts, ReaderAffinities, Readers, Reposters,
    Roots,
};
pub use self::kinds::{Outline, Render, RenderedAuthor, RenderedPost};
use self::lag::Lag;
pub use self::newest::NewestPosts;
use self::newest::NewestTable;
pub use self::peers::Peers;
use self::pulled::Pulled;
use self::sharded::Sharded;
use self::tail::Tail;
use self::usage::Lookups;
use crate::model::{
    AccountState, Affinities, Change, Event, Group, Inbox, NotificationKey, PerLane, Position,
    PostId, PostList, Reaction, Reader, Recent, ReposterShard, Rollout, SourceKey, Span, Tuning,
    UserId, UserKey, Visibility,
};
use crate::overload::{Context, GuardedStore};
use crate::settings::{self, Settings};
use crate::store::{LogState, ReaderLimits, Result, Store, WithLogState};

pub struct View {
    pub render: Render,
    store: GuardedStore,
    settings: settings::Cache,
    /// Events change the caches only under the write lock, and loads fill them only under the read
    /// lock, so a loaded value cannot slip in behind an event.
    state: RwLock<State>,
    /// A copy of the state's position, which a read can take without the lock.
    position: AtomicU64,
    advanced: watch::Sender<()>,
    /// `None` if nobody else writes to the store.
    rounds: Option<Rounds>,
    /// `None` if no other node can run on the store, and in a reading region.
    peers: Option<Peers>,
    /// `None` unless the node is in a reading region.
    lag: Option<Lag>,
    catching_up: Mutex<()>,
    starting_over: Mutex<()>,
    sweeps: Notify,
    /// Each user's key. Only a reset can change a key, so this cache needs no events. Unknown ids are not cached.
    keys: Sharded<UserId, UserKey>,
    key_lookups: Lookups,
    key_flights: Flights<UserId>,
    newest: RwLock<NewestTable>,
    newest_lookups: Lookups,
    newest_flights: Flights<UserKey>,
    scan_wanted: Notify,
    posts: Cache<Posts>,
    roots: Cache<Roots>,
    authors: Cache<Authors>,
    accounts: Cache<Accounts>,
    readers: Cache<Readers>,
    old_reactions: Cache<OldReactions>,
    affinities: Cache<ReaderAffinities>,
    followers: Cache<Followers>,
    reposters: Cache<Reposters>,
    inboxes: Cache<Inboxes>,
    groups: Cache<Groups>,
}

struct State {
    progress: Progress,
    tail: Tail,
    pulled: Pulled,
    /// The last event that the store has lost although the view or a timeline had received it.
    lost: Option<Position>,
}

/// Where the view stands.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub position: Position,
    pub paused: bool,
    /// The rollout and the tuning are as of `position`, or later.
    pub rollout: Rollout,
    pub tuning: Tuning,
}

/// A list whose posts must be merged into a page.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    pub list: PostList,
    /// An upper bound on the ids of the posts that are wanted from this list.
    pub newest: PostId,
}

impl Source {
    pub fn all_of(list: PostList) -> Self {
        Self { list, newest: PostId::MAX }
    }

    pub fn any_post_of(source: SourceKey) -> Self {
        Self::all_of(PostList::for_others(source))
    }
}

/// What a reader has done to a post.
#[derive(Clone, Copy, Debug)]
pub struct Reacted {
    pub liked: bool,
    pub reposted: bool,
}

/// All that a read has taken from the caches to judge some posts, beside the reader and the posts themselves.
#[derive(Default)]
pub struct Dependencies {
    pub accounts: Vec<UserKey>,
    /// The roots of replies, and the originals of reposts.
    pub posts: Vec<PostId>,
}

/// What a reader's timeline may lack.
pub struct Gaps {
    pub sources: Vec<Source>,
    /// At and below this id, the view cannot tell what the timeline lacks.
    pub floor: PostId,
}

impl State {
    fn new(pulled: WithLogState<Vec<(UserKey, PostId)>>, settings: &settings::Cache) -> Self {
        let LogState { head, paused, rollout, tuning, .. } = pulled.log;
        Self {
            progress: Progress { position: head, paused, rollout, tuning },
            tail: Tail::new(head, settings.tail_events),
            pulled: Pulled::new(pulled.value, settings.pulled_authors),
            lost: None,
        }
    }
}

impl View {
    pub async fn open(
        store: Arc<dyn Store>,
        peers: Option<Peers>,
        settings: &Settings,
        render: Render,
    ) -> Result<Self> {
        let memory = settings.ranking.affinity_limits();
        let rounds = store.is_shared().then(|| Rounds::new(settings));
        let lag = settings.region.is_reading().then(Lag::default);
        let settings = &settings.cache;
        let pulled = store.last_pulled(settings.pulled_authors + 1).await?;
        let limits = ReaderLimits { likes: settings.reader_likes, blocks: settings.reader_blocks };
        let head = pulled.log.head;
        Ok(Self {
            render,
            store: GuardedStore::new(store),
            settings: settings.clone(),
            state: RwLock::new(State::new(pulled, settings)),
            position: head.get().into(),
            advanced: watch::Sender::new(()),
            rounds,
            peers,
            lag,
            catching_up: Mutex::default(),
            starting_over: Mutex::default(),
            sweeps: Notify::new(),
            keys: Sharded::new(settings.users, |id: &UserId, _| id.as_str().len()),
            key_lookups: Lookups::default(),
            key_flights: Flights::default(),
            newest: NewestTable::new(head, settings.newest).into(),
            newest_lookups: Lookups::default(),
            newest_flights: Flights::default(),
            scan_wanted: Notify::new(),
            posts: Cache::new(Posts(render), settings.posts),
            roots: Cache::new(Roots, settings.roots),
            authors: Cache::new(Authors { depth: settings.author_posts }, settings.authors),
            accounts: Cache::new(Accounts(render), settings.profiles),
            readers: Cache::new(Readers(limits), settings.readers),
            old_reactions: Cache::new(OldReactions, settings.likes),
            affinities: Cache::new(ReaderAffinities(memory), settings.affinities),
            followers: Cache::new(Followers, settings.followers),
            reposters: Cache::new(Reposters, settings.reposters),
            inboxes: Cache::new(Inboxes { depth: settings.inbox_items }, settings.notifications),
            groups: Cache::new(Groups, settings.actors),
        })
    }

    fn caches(&self) -> [&dyn AnyCache; 11] {
        [
            &self.posts,
            &self.roots,
            &self.authors,
            &self.accounts,
            &self.readers,
            &self.old_reactions,
            &self.affinities,
            &self.followers,
            &self.reposters,
            &self.inboxes,
            &self.groups,
        ]
    }

    /// It waits for the events that are being applied, so no value that the view has returned is ahead of it.
    pub fn progress(&self) -> Progress {
        self.state.read().progress
    }

    /// A position that the view has reached. It takes no lock, so some caches may be a few events further.
    pub fn reached(&self) -> Position {
        Position::new(self.position.load(Ordering::Acquire)).unwrap_or_default()
    }

    /// The first `limit` events of a span that ends at or below the view's position, if the tail
    /// reaches back to it. Then no reset lies within it.
    pub fn events(&self, span: Span, limit: usize) -> Option<Vec<Event>> {
        let tail = &self.state.read().tail;
        let events = tail.after(span.above).take_while(|event| event.position <= span.through);
        tail.reaches(span.above).then(|| events.take(limit).copied().collect())
    }

    /// Whom the reader has followed after a position, if the tail reaches back to it.
    pub fn followed_after(&self, reader: UserKey, position: Position) -> Option<Vec<UserKey>> {
        let tail = &self.state.read().tail;
        tail.reaches(position).then(|| tail.followed_after(reader, position).collect())
    }

    /// Returns a receiver that is notified whenever the view advances.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.advanced.subscribe()
    }

    /// Returns when there may be new work for sweeps since the last call returned. Only one task may wait on
    /// it.
    pub async fn sweep_due(&self) {
        self.sweeps.notified().await;
    }

    /// Returns the user's key, or `None` if no write has ever named them.
    pub async fn user_key(&self, context: &Context, id: &UserId) -> Result<Option<UserKey>> {
        if let Some(key) = self.cached_key(id) {
            return Ok(Some(key));
        }
        let began = self.reached();
        let key = self.store.admit(context).await?.user_key(id).await?;
        Ok(key.inspect(|&key| self.install_key(id, key, began)))
    }

    fn cached_key(&self, id: &UserId) -> Option<UserKey> {
        let cached = self.keys.read(id, |&key| key);
        self.key_lookups.add(cached.iter().count(), 1);
        cached
    }

    pub async fn reader(&self, context: &Context, key: UserKey) -> Result<Arc<Reader>> {
        self.get_one(context, &self.readers, key).await
    }

    pub async fn affinities(&self, context: &Context, reader: UserKey) -> Result<Arc<Affinities>> {
        self.get_one(context, &self.affinities, reader).await
    }

    pub async fn inbox(&self, context: &Context, user: UserKey) -> Result<Arc<Inbox>> {
        self.get_one(context, &self.inboxes, user).await
    }

    /// Returns each notification with its latest actions, in the order given, or `None` for one that is gone.
    pub async fn groups(
        &self,
        context: &Context,
        keys: &[NotificationKey],
    ) -> Result<Vec<Option<Arc<Group>>>> {
        self.get(context, &self.groups, keys).await
    }

    /// Returns each author's account, in the order given.
    pub async fn accounts(
        &self,
        context: &Context,
        authors: &[UserKey],
    ) -> Result<Vec<RenderedAuthor>> {
        self.get(context, &self.accounts, authors).await
    }

    /// Like [`Self::accounts`], without the names.
    pub async fn account_states(
        &self,
        context: &Context,
        users: &[UserKey],
    ) -> Result<Vec<AccountState>> {
        self.lend(context, &self.accounts, users, |found| found.iter().map(|it| it.state).collect())
            .await
    }

    /// What the reader has done to each of the posts.
    pub async fn reacted(
        &self,
        context: &Context,
        reader: &Reader,
        posts: &[RenderedPost],
    ) -> Result<Vec<Reacted>> {
        let known = |post: &RenderedPost, reaction| match reaction {
            Reaction::Repost if post.counts.reposts == 0 => Some(false),
            _ => reader.reactions(reaction).contains(post.id),
        };
        let mut old = Vec::new();
        for post in posts {
            let unknown = [Reaction::Like, Reaction::Repost]
                .into_iter()
                .filter(|&it| known(post, it).is_none());
            old.extend(unknown.map(|reaction| (reader.key, post.id, reaction)));
        }
        let mut old = self.get(context, &self.old_reactions, &old).await?.into_iter();
        let mut has = |post, reaction| known(post, reaction).or_else(|| old.next()) == Some(true);
        let reacted = |post| Reacted {
            liked: has(post, Reaction::Like),
            reposted: has(post, Reaction::Repost),
        };
        Ok(posts.iter().map(reacted).collect())
    }

    /// Lends `read` the users in each shard, with their reposts.
    pub async fn read_reposters<T>(
        &self,
        context: &Context,
        shards: &[ReposterShard],
        read: impl Fn(&[&Arc<HashMap<UserKey, PostId>>]) -> T,
    ) -> Result<T> {
        self.lend(context, &self.reposters, shards, read).await
    }

    /// Whether the reader's relations and the dependencies are all unchanged since a position. If so,
    /// everything that the view has returned about them meanwhile was true at the same moment.
    pub fn is_unchanged(
        &self,
        since: Position,
        reader: &Reader,
        dependencies: &Dependencies,
    ) -> bool {
        let State { progress, tail, .. } = &*self.state.read();
        let Dependencies { accounts, posts } = dependencies;
        let is_rival = |(user, original)| {
            posts.contains(&original) && (user == reader.key || reader.follows(user))
        };
        let matters = |change: Change| match change {
            Change::Account { user, .. } if accounts.contains(&user) => true,
            Change::Edit { post, .. } => posts.contains(&post),
            // A new repost does not matter, because it is newer than all that the read shows.
            Change::BackdatedPost { .. } | Change::Delete { .. } => {
                change.changed_repost().is_some_and(is_rival)
            }
            change => change.related_viewers().contains(&Some(reader.key)),
        };
        progress.position == since
            || (tail.reaches(since) && !tail.after(since).any(|event| matters(event.change)))
    }

    /// Returns each post, in the order of the ids, or `None` for one that is deleted or unknown.
    pub async fn posts(
        &self,
        context: &Context,
        ids: &[PostId],
    ) -> Result<Vec<Option<RenderedPost>>> {
        self.get(context, &self.posts, ids).await
    }

    /// Like [`Self::posts`], with only what decides who sees each.
    pub async fn outlines(
        &self,
        context: &Context,
        ids: &[PostId],
    ) -> Result<Vec<Option<Outline>>> {
        let outline = |post: &&Option<RenderedPost>| post.as_ref().map(RenderedPost::outline);
        self.lend(context, &self.posts, ids, |found| found.iter().map(outline).collect()).await
    }

    pub fn has_post(&self, id: PostId) -> bool {
        self.posts.has(&id)
    }

    /// The author and the visibility of each post, deleted or not, in order.
    pub async fn roots(
        &self,
        context: &Context,
        ids: &[PostId],
    ) -> Result<Vec<Option<(UserKey, Visibility)>>> {
        self.get(context, &self.roots, ids).await
    }

    /// Returns the newest post ids of each list, in the order given.
    pub async fn recent(&self, context: &Context, lists: &[PostList]) -> Result<Vec<Recent>> {
        self.get(context, &self.authors, lists).await
    }

    /// Whether the list's [`recent`](Self::recent) posts are in memory.
    pub fn has_recent(&self, list: PostList) -> bool {
        self.authors.has(&list)
    }

    /// The followees whose posts above `above` may be missing from a timeline with these marks:
    /// those who were pulled, and those who posted or were followed after the marks. `None` if the
    /// tail does not have the marks: they are too old, or of a history that the store has lost.
    pub fn gaps(&self, reader: &Reader, marks: PerLane<Position>, above: PostId) -> Option<Gaps> {
        let State { progress, tail, pulled, .. } = &*self.state.read();
        let oldest_mark = marks.small.min(marks.large);
        if !tail.has_mark(marks.small) || !tail.has_mark(marks.large) {
            return None;
        }
        let mut sources = Vec::new();
        let mut add =
            |author, newest| sources.push(Source { list: PostList::for_others(author), newest });
        pulled.among_followees(reader, above, &mut add);
        if oldest_mark < progress.position {
            tail.undelivered(reader, marks, &mut add);
            let followed = tail.followed_after(reader.key, marks.small);
            sources.extend(followed.filter(|&key| reader.follows(key)).map(Source::any_post_of));
        }
        Some(Gaps { sources, floor: pulled.floor() })
    }
}
