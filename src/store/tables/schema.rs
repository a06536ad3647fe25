//! Every table, but for [those of pairs](super::edges) and [those of notifications](super::notifications).

use compact_str::CompactString;

use super::edges::*;
use super::notifications::*;
use super::{Column, Field, Lookup, Row, Table, Value};
use crate::model::{
    Access, AuthorMode, ChannelId, ChannelKey, KindId, NotificationKey, Position, PostId, PostKind,
    SourceKey, UserId, UserKey, Visibility,
};

table! {
    /// An event. See [`codes`](crate::store::codes) for its kinds.
    LOG: "log", key 1;
    struct EventRow {
        position: Position,
        kind: CompactString,
        /// The user who acted.
        actor: Option<UserKey>,
        /// The other user of an edge, or the author of the post that is liked, answered or reposted.
        target: Option<UserKey>,
        /// `None` for a new post, whose id is the position. For a marker, its id.
        post: Option<PostId>,
        parent: Option<PostId>,
        root: Option<PostId>,
        /// The clock's time, if the position [was ahead of it](Position::is_ahead_of_clock).
        clock_ms: Option<u64>,
        imported: bool,
        original: Option<PostId>,
        post_kind: Option<KindId>,
        /// The channel that the event is about. For an event about a post, that post's private channel.
        channel: Option<ChannelKey>,
        /// For an event that comes before the main event of its group, the position of that.
        main_event: Option<Position>,
        /// The notification that the event changes, and its [code](crate::store::codes::notification_code).
        notification: Option<NotificationKey>,
        notification_code: Option<u8>,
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
/// It counts the channels, whose numbers begin above those of users.
pub const CHANNEL_COUNTER: u8 = 2;

table! {
    /// Everyone who has been named in a write. The row stays when the account is erased.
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
        /// Their reposts, and what they have written in private channels. A profile's count leaves those out.
        uncounted_posts: u64,
        channels_followed: u64,
        memberships: u64,
        /// The channels that this user was the first to name. An erasure leaves the number.
        channels_created: u64,
        /// The newest group of their new followers. It may have been trimmed.
        follow_notification: Option<NotificationKey>,
    }
}

table! {
    /// Every channel that has been named in a write. Its name and data are in [`PROFILES`].
    CHANNELS: "channels", key 1, unique ["id"];
    struct ChannelRow {
        key: ChannelKey,
        id: ChannelId,
        access: Access,
        /// The fields that have ever been set, which no import may set.
        fields_set: u8,
        follower_count: u64,
        member_count: u64,
        /// Its posts that are neither deleted nor private.
        post_count: u64,
        mode: AuthorMode,
        over_threshold: bool,
        last_pulled: Option<PostId>,
    }
}

table! {
    /// Only the users and channels that have one of these fields have a row.
    PROFILES: "profiles", key 1;
    struct ProfileRow {
        key: SourceKey,
        name: Option<String>,
        avatar_url: Option<String>,
        data: Option<String>,
        app_data: Option<String>,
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
        /// For a repost, the post that it shows.
        original: Option<PostId>,
        original_author: Option<UserKey>,
        quoted: Option<PostId>,
        repost_count: u64,
        kind: Option<PostKind>,
        channels: Vec<ChannelKey>,
        /// The private channel that the post, or the root of its thread, was posted to.
        private_channel: Option<ChannelKey>,
        /// The newest groups of its likes and of its reposts. They may have been trimmed.
        like_notification: Option<NotificationKey>,
        repost_notification: Option<NotificationKey>,
    }
}

table! {
    /// The content of each post that is neither deleted nor a repost.
    BODIES: "bodies", key 1;
    struct BodyRow {
        id: PostId,
        text: Option<String>,
        media: Option<String>,
        data: Option<String>,
        app_data: Option<String>,
        mentions: Option<String>,
    }
}

table! {
    /// The posts of each channel, and those of each kind for every source. A deleted post has no row.
    LISTINGS: "listings", key 2;
    struct ListingRow {
        /// See [`Self::list_number`].
        list: u64,
        post: PostId,
    }
}

table! {
    /// Each repost that is not deleted. It also has a row in [`POSTS`].
    REPOSTS: "reposts", key 2;
    struct RepostRow {
        actor: UserKey,
        /// The original.
        post: PostId,
        repost: PostId,
        /// As in a [`LikeRow`].
        notification: Option<NotificationKey>,
        notified_at: Option<Position>,
    }
}

table! {
    /// The posts that were deleted or hidden, and whose reposts the sweeps have not all reached.
    REPOST_SWEEPS: "repost_sweeps", key 1;
    struct RepostSweepRow {
        post: PostId,
        /// The last repost that a sweep has reached. They go from the newest to the oldest.
        last_repost: Option<PostId>,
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
        /// It sorts a post's likes. For a like that a request made, it is the position of its event.
        position: Position,
        /// The like's [`Receipt`], if it has notified the post's author.
        notification: Option<NotificationKey>,
        notified_at: Option<Position>,
    }
}

table! {
    /// How far the log has been sent to `webhooks.url`. It has one row, once a node has had that setting.
    WEBHOOKS: "webhooks", key 1;
    struct WebhookRow {
        id: u8,
        delivered: Position,
        sending: Position,
        sender: u64,
        lease_until_ms: u64,
    }
}

table! {
    IDEMPOTENCY_KEYS: "idempotency_keys", key 1, unique ["author", "key"];
    struct IdempotencyKeyRow {
        /// The position of the post's event, which is the post's id unless that is backdated.
        post: PostId,
        author: UserKey,
        key: String,
        /// As first asked for, whatever edits came later.
        visibility: Visibility,
        backdated_post: Option<PostId>,
    }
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
    &CHANNELS,
    &MEMBERS,
    &CHANNEL_FOLLOWS,
    &LISTINGS,
    &REPOSTS,
    &REPOST_SWEEPS,
    &ENDED_REPOSTS,
    &ENDED_MEMBERS,
    &ENDED_CHANNEL_FOLLOWS,
    &NOTIFICATIONS,
    &EARLIER_ACTIONS,
    &NOTIFIED_FOLLOWS,
    &UNDONE_ACTIONS,
    &MARKERS,
    &WEBHOOKS,
];

impl Lookup {
    /// Whether the answer mostly tells which other rows to read, in columns that never change: a
    /// source's key, or a post's author. A remote store fetches these before it takes the write lock.
    pub fn leads_to_other_rows(&self) -> bool {
        match self {
            Self::ByAlternateKey(table, _) => [&USERS, &POSTS, &CHANNELS].contains(table),
            Self::ByKey(table, _) => **table == POSTS,
            Self::LogState | Self::Range(_) => false,
        }
    }
}
