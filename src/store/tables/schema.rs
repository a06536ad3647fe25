//! Every table, and every order in which one is listed.

use compact_str::CompactString;

use super::Condition::{Either, False, IsNotNumber, IsNumber, IsText, Positive, Present, True};
use super::{Column, Field, Kind, Lookup, Order, Row, Table, Value};
use crate::model::{
    AccountState, AuthorMode, AuthorRouting, Content, Edge, Parent, Position, PostId, Side, UserId,
    UserKey, Visibility,
};
use crate::store::codes::PRIVATE;

table! {
    /// An event. See [`codes`](crate::store::codes) for its kinds.
    LOG: "log", key 1;
    struct EventRow {
        position: Position,
        kind: CompactString,
        /// The user who acted.
        actor: Option<UserKey>,
        /// The other end of an edge, or the author of the post that is liked or answered.
        target: Option<UserKey>,
        /// `None` for a new post, whose id is the position.
        post: Option<PostId>,
        parent: Option<PostId>,
        root: Option<PostId>,
        /// The clock's time, if the position [was ahead of it](Position::is_ahead_of_clock).
        clock_ms: Option<u64>,
        imported: bool,
    }
}

table! {
    /// The last number that a sequence has given out.
    COUNTERS: "counters", key 1;
    struct CounterRow {
        id: u8,
        last: u64,
    }
}

/// The counter behind [`UserKey::nth`].
pub const USER_COUNTER: u8 = 1;

table! {
    /// Everyone who has been mentioned. The row stays when the account is erased.
    USERS: "users", key 1, unique ["id"];
    struct UserRow {
        key: UserKey,
        id: UserId,
        locked: bool,
        suspended: bool,
        erasing: bool,
        /// When the last erasure began. No import adds a post that is dated before that.
        erased_ms: Option<u64>,
        /// The posts up to here are from before the last erasure.
        erased_through: Option<Position>,
        /// The posts up to here are from before an erasure that found the account locked.
        locked_through: Option<Position>,
        /// The list that the erasure is emptying, and the last entry that it removed there.
        sweep_list: u8,
        sweep_last: Option<i64>,
        /// The profile's fields that have ever been set, which no import may set.
        fields_set: u8,
        follower_count: u64,
        following_count: u64,
        requests_sent: u64,
        requests_waiting: u64,
        /// It counts only the posts up to `counted_through`. Writing this row with every post would
        /// nearly double the pages that a batch writes, so a read adds the few later posts.
        post_count: u64,
        counted_through: PostId,
        mode: AuthorMode,
        over_threshold: bool,
        /// Timelines may lack this author's posts up to this one.
        last_pulled: Option<PostId>,
    }
}

table! {
    /// Only users who have set one of these fields have a row.
    PROFILES: "profiles", key 1;
    struct ProfileRow {
        key: UserKey,
        name: Option<String>,
        avatar_url: Option<String>,
        data: Option<String>,
    }
}

table! {
    /// All of a post but its content, so that a hidden post can be passed over cheaply. A deleted
    /// post keeps this row, so that its external id stays reserved and no import brings it back.
    POSTS: "posts", key 1, unique ["external_id"];
    struct PostRow {
        id: PostId,
        author: UserKey,
        deleted: bool,
        visibility: Visibility,
        parent: Option<PostId>,
        parent_author: Option<UserKey>,
        /// For a reply, the first post of its thread.
        root: Option<PostId>,
        root_author: Option<UserKey>,
        /// As in the post's [event](EventRow::clock_ms).
        clock_ms: Option<u64>,
        edited_ms: Option<u64>,
        like_count: u64,
        reply_count: u64,
        thread_count: u64,
        /// `None` once its author has been erased.
        fingerprint: Option<i64>,
        external_id: Option<String>,
    }
}

table! {
    /// The content of each post that is not deleted.
    BODIES: "bodies", key 1;
    struct BodyRow {
        id: PostId,
        text: Option<String>,
        media: Option<String>,
        data: Option<String>,
    }
}

table! {
    /// The likes of a deleted post stay, so that a delete takes constant time.
    LIKES: "likes", key 2;
    struct LikeRow {
        actor: UserKey,
        post: PostId,
        /// `None` if nobody knows, as after an import.
        liked_ms: Option<u64>,
    }
}

table! {
    IDEMPOTENCY_KEYS: "idempotency_keys", key 1, unique ["author", "key"];
    struct IdempotencyKeyRow {
        post: PostId,
        author: UserKey,
        key: String,
        /// As first asked for, whatever edits came later.
        visibility: Visibility,
    }
}

/// Declares a table of edges, and the orders that list it from each end.
macro_rules! edges {
    ($table:ident: $name:literal, $outgoing:ident $from:literal, $to:literal $(, $incoming:ident $index:literal)?) => {
        static $table: Table = Table {
            name: $name,
            columns: &[Column { name: $from, kind: Kind::Number }, Column { name: $to, kind: Kind::Number }],
            key_length: 2,
            alternate_key: &[],
        };
        pub static $outgoing: Order = Order::of(&$table, &[$to]).partitioned_by($from);
        $(pub static $incoming: Order = Order::of(&$table, &[$from]).partitioned_by($to).index($index);)?
    };
}

edges!(FOLLOWS: "follows", FOLLOWEES "follower", "followee", FOLLOWERS "follows_by_followee");
edges!(REQUESTS: "requests", REQUESTS_SENT "follower", "followee", REQUESTS_WAITING "requests_by_followee");
edges!(BLOCKS: "blocks", BLOCKED "actor", "target", BLOCKERS "blocks_by_target");
edges!(MUTES: "mutes", MUTED "actor", "target");

// What users have ended or taken back. No import adds it again.
edges!(ENDED_FOLLOWS: "ended_follows", UNFOLLOWED "follower", "followee", UNFOLLOWERS "ended_follows_by_followee");
edges!(ENDED_BLOCKS: "ended_blocks", UNBLOCKED "actor", "target");
edges!(ENDED_MUTES: "ended_mutes", UNMUTED "actor", "target");
edges!(ENDED_LIKES: "ended_likes", UNLIKED "actor", "post");

/// A request that was refused or withdrawn counts as an ended follow.
pub fn ended_edges_from(edge: Edge) -> &'static Order {
    match edge {
        Edge::Follow | Edge::Request => &UNFOLLOWED,
        Edge::Block => &UNBLOCKED,
        Edge::Mute => &UNMUTED,
    }
}

pub fn edge_table(edge: Edge) -> &'static Table {
    edges_from(edge).table
}

pub fn edges_from(edge: Edge) -> &'static Order {
    match edge {
        Edge::Follow => &FOLLOWEES,
        Edge::Request => &REQUESTS_SENT,
        Edge::Block => &BLOCKED,
        Edge::Mute => &MUTED,
    }
}

/// Those at the other end of the edges in which a user stands at `side`. Nobody may ask who mutes them.
pub fn edges_at(edge: Edge, side: Side) -> Option<&'static Order> {
    match (edge, side) {
        (_, Side::From) => Some(edges_from(edge)),
        (Edge::Follow, Side::To) => Some(&FOLLOWERS),
        (Edge::Request, Side::To) => Some(&REQUESTS_WAITING),
        (Edge::Block, Side::To) => Some(&BLOCKERS),
        (Edge::Mute, Side::To) => None,
    }
}

/// Declares orders, and [`ORDERS`] with all of them.
macro_rules! orders {
    ($($(#[$about:meta])* $name:ident = $order:expr;)*) => {
        $($(#[$about])* pub static $name: Order = $order;)*

        pub static ORDERS: &[&Order] = &[
            $(&$name,)*
            &FOLLOWEES, &FOLLOWERS, &REQUESTS_SENT, &REQUESTS_WAITING, &BLOCKED, &BLOCKERS, &MUTED,
            &UNFOLLOWED, &UNFOLLOWERS, &UNBLOCKED, &UNMUTED, &UNLIKED,
        ];
    };
}

orders! {
    EVENTS = Order::of(&LOG, &["position"]).whole_rows();
    EVENTS_BACKWARDS = Order::of(&LOG, &["position"]).descending().whole_rows();
    EVENT_POSITIONS = Order::of(&LOG, &["position"]);
    /// This list and the next are empty unless a clock has been ahead.
    EVENTS_BY_CLOCK = Order::of(&LOG, &["clock_ms", "position"]).descending()
        .only(&[Present("clock_ms")]).index("log_by_clock").whole_rows();
    POSTS_BY_CLOCK = Order::of(&POSTS, &["clock_ms", "id"]).descending()
        .only(&[Present("clock_ms")]).index("posts_by_clock").whole_rows();

    POSTS_BY_AUTHOR = Order::of(&POSTS, &["id"]).partitioned_by("author").descending()
        .only(&[False("deleted"), IsNotNumber("visibility", PRIVATE)]).index("posts_by_author");
    OLDEST_POSTS_BY_AUTHOR = Order::of(&POSTS, &["id"]).partitioned_by("author")
        .only(&[False("deleted"), IsNotNumber("visibility", PRIVATE)]).index("posts_by_author");
    PRIVATE_POSTS_BY_AUTHOR = Order::of(&POSTS, &["id"]).partitioned_by("author").descending()
        .only(&[False("deleted"), IsNumber("visibility", PRIVATE)]).index("posts_private");
    /// Those that an erasure must still clear.
    DELETED_POSTS_BY_AUTHOR = Order::of(&POSTS, &["id"]).partitioned_by("author")
        .only(&[True("deleted"), Present("fingerprint")]).index("posts_deleted");
    REPLIES_BY_PARENT = Order::of(&POSTS, &["id"]).partitioned_by("parent")
        .only(&[Present("parent"), False("deleted")]).index("posts_by_parent");
    REPLIES_BY_ROOT = Order::of(&POSTS, &["id"]).partitioned_by("root")
        .only(&[Present("root"), False("deleted")]).index("posts_by_root");
    /// Those that answer the newest posts come first.
    REPLIES_BY_AUTHOR = Order::of(&POSTS, &["parent", "id"]).partitioned_by("author").descending()
        .only(&[Present("parent"), False("deleted")]).index("posts_replies").whole_rows();
    ALL_POSTS = Order::of(&POSTS, &["id"]).whole_rows();
    NEWEST_POSTS = Order::of(&POSTS, &["id"]).descending();

    LIKED_POSTS = Order::of(&LIKES, &["post"]).partitioned_by("actor").descending();
    NEWEST_LIKES = Order::of(&LIKES, &["post"]).partitioned_by("actor").descending().whole_rows();
    OLDEST_LIKES = Order::of(&LIKES, &["post"]).partitioned_by("actor").whole_rows();

    ALL_IDEMPOTENCY_KEYS = Order::of(&IDEMPOTENCY_KEYS, &["post"]).whole_rows();
    KEYS_BY_AUTHOR = Order::of(&IDEMPOTENCY_KEYS, &["post"]).partitioned_by("author").index("keys_by_author");

    ALL_USERS = Order::of(&USERS, &["key"]).whole_rows();
    USERS_WHO_FOLLOW = Order::of(&USERS, &["key"]).only(&[Positive("following_count")]).whole_rows();
    FOLLOWED_AUTHORS = Order::of(&USERS, &["key"])
        .only(&[Either(&Positive("follower_count"), &True("over_threshold"))]).whole_rows();
    LAST_PULLED = Order::of(&USERS, &["last_pulled", "key"]).descending()
        .only(&[Present("last_pulled")]).index("users_by_last_pulled");
    PULLED_BY_MODE = Order::of(&USERS, &["key"])
        .only(&[IsText("mode", "pull")]).index("users_pulled_by_mode");
    PULLED_BY_THRESHOLD = Order::of(&USERS, &["key"])
        .only(&[IsText("mode", "auto"), True("over_threshold")]).index("users_pulled_by_threshold");
    ERASING_USERS = Order::of(&USERS, &["key"]).only(&[True("erasing")]).index("users_erasing");
    ERASED_USERS = Order::of(&USERS, &["key"]).only(&[Present("erased_through")]).index("users_erased");
}

pub static TABLES: &[&Table] = &[
    &USERS,
    &POSTS,
    &BODIES,
    &LOG,
    &FOLLOWS,
    &LIKES,
    &PROFILES,
    &REQUESTS,
    &BLOCKS,
    &MUTES,
    &IDEMPOTENCY_KEYS,
    &COUNTERS,
    &ENDED_FOLLOWS,
    &ENDED_BLOCKS,
    &ENDED_MUTES,
    &ENDED_LIKES,
];

impl Lookup {
    /// Whether the answer mostly tells which other rows to read, in columns that never change: a
    /// user's key, or a post's author. A remote store fetches these before it takes the write lock.
    pub fn leads_to_other_rows(&self) -> bool {
        match self {
            Self::ByAlternateKey(table, _) => **table == USERS || **table == POSTS,
            Self::ByKey(table, _) => **table == POSTS,
            Self::LogState | Self::Range(_) => false,
        }
    }
}

impl UserRow {
    pub fn new(key: UserKey, id: UserId) -> Self {
        Self {
            key,
            id,
            locked: false,
            suspended: false,
            erasing: false,
            erased_ms: None,
            erased_through: None,
            locked_through: None,
            sweep_list: 0,
            sweep_last: None,
            fields_set: 0,
            follower_count: 0,
            following_count: 0,
            requests_sent: 0,
            requests_waiting: 0,
            post_count: 0,
            counted_through: PostId::ZERO,
            mode: AuthorMode::Auto,
            over_threshold: false,
            last_pulled: None,
        }
    }

    pub fn state(&self) -> AccountState {
        AccountState {
            locked: self.locked,
            suspended: self.suspended,
            erasing: self.erasing,
            erased_through: self.erased_through.unwrap_or_default(),
            locked_through: self.locked_through.unwrap_or_default(),
        }
    }

    pub fn routing(&self) -> AuthorRouting {
        let Self { mode, over_threshold, follower_count: followers, .. } = *self;
        AuthorRouting { mode, over_threshold, followers }
    }
}

impl ProfileRow {
    pub fn empty(key: UserKey) -> Self {
        Self { key, name: None, avatar_url: None, data: None }
    }
}

impl BodyRow {
    pub fn new(id: PostId, Content { text, media, data }: Content) -> Self {
        Self { id, text, media, data }
    }
}

impl PostRow {
    /// A post that is no reply, and has no external id.
    pub fn new(id: PostId, author: UserKey, visibility: Visibility) -> Self {
        Self {
            id,
            author,
            deleted: false,
            visibility,
            parent: None,
            parent_author: None,
            root: None,
            root_author: None,
            clock_ms: None,
            edited_ms: None,
            like_count: 0,
            reply_count: 0,
            thread_count: 0,
            fingerprint: None,
            external_id: None,
        }
    }

    pub fn parent(&self) -> Option<Parent> {
        Some(Parent { post: self.parent?, author: self.parent_author?, root: self.root? })
    }

    pub fn created_ms(&self) -> u64 {
        self.clock_ms.unwrap_or(self.id.unix_ms())
    }

    /// Makes this post a reply.
    pub fn set_parent(&mut self, parent: &Self) {
        (self.parent, self.parent_author) = (Some(parent.id), Some(parent.author));
        self.root = parent.root.or(Some(parent.id));
        self.root_author = parent.root_author.or(Some(parent.author));
    }

    pub fn is_private(&self) -> bool {
        self.visibility == Visibility::Private
    }
}
