//! Every order in which a table is listed.

use super::Condition::{Either, False, IsNotNumber, IsNumber, IsText, Positive, Present, True};
use super::Order;
use super::edges::*;
use super::notifications::*;
use super::schema::*;
use crate::store::codes::PRIVATE;

/// Declares orders, and [`ORDERS`] with all of them.
macro_rules! orders {
    ($($(#[$about:meta])* $name:ident = $order:expr;)*) => {
        $($(#[$about])* pub static $name: Order = $order;)*

        pub static ORDERS: &[&Order] = &[
            $(&$name,)*
            &FOLLOWEES, &FOLLOWERS, &REQUESTS_SENT, &REQUESTS_WAITING, &BLOCKED, &BLOCKERS, &MUTED,
            &UNFOLLOWED, &UNFOLLOWERS, &UNBLOCKED, &UNMUTED, &UNLIKED,
            &MEMBERSHIPS, &CHANNEL_MEMBERS, &FOLLOWED_CHANNELS, &CHANNEL_FOLLOWERS,
            &UNREPOSTED, &LEFT_CHANNELS, &UNFOLLOWED_CHANNELS,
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
    /// The posts of all the lists of `POSTS_BY_AUTHOR`, each with its author.
    NEWEST_POSTS_WITH_AUTHORS = Order::of(&POSTS, &["id", "author"]).descending()
        .only(&[False("deleted"), IsNotNumber("visibility", PRIVATE)]);

    LISTED_POSTS = Order::of(&LISTINGS, &["post"]).partitioned_by("list").descending();

    REPOSTED_POSTS = Order::of(&REPOSTS, &["post"]).partitioned_by("actor").descending();
    LATEST_REPOSTERS = Order::of(&REPOSTS, &["repost", "actor"]).partitioned_by("post").descending()
        .index("reposts_by_time");
    REPOSTERS_BY_KEY = Order::of(&REPOSTS, &["actor", "repost"]).partitioned_by("post")
        .index("reposts_by_post");
    DUE_SWEEPS = Order::of(&REPOST_SWEEPS, &["post"]);

    LATEST_LIKERS = Order::of(&LIKES, &["position", "actor"]).partitioned_by("post").descending()
        .index("likes_by_time");
    LIKED_POSTS = Order::of(&LIKES, &["post"]).partitioned_by("actor").descending();
    NEWEST_LIKES = Order::of(&LIKES, &["post"]).partitioned_by("actor").descending().whole_rows();
    OLDEST_LIKES = Order::of(&LIKES, &["post"]).partitioned_by("actor").whole_rows();

    NEWEST_NOTIFICATIONS = Order::of(&NOTIFICATIONS, &["place", "key"]).partitioned_by("list").descending()
        .only(&[Present("list")]).index("notifications_by_list").whole_rows();
    NOTIFICATIONS_BY_CAUSE = Order::of(&NOTIFICATIONS, &["key"]).partitioned_by("cause")
        .only(&[Present("cause")]).index("notifications_by_cause");
    ALL_NOTIFICATIONS = Order::of(&NOTIFICATIONS, &["key"]).whole_rows();
    LATEST_ACTIONS = Order::of(&EARLIER_ACTIONS, &["position"]).partitioned_by("notification").descending().whole_rows();
    /// Cassandra keeps the table's rows in this list. Nothing else reads it.
    FOLLOW_RECEIPTS = Order::of(&NOTIFIED_FOLLOWS, &["followee"]).partitioned_by("follower");
    ALL_UNDONE = Order::of(&UNDONE_ACTIONS, &["position"]).whole_rows();
    UNDONE_BY_ACTOR = Order::of(&UNDONE_ACTIONS, &["position"]).partitioned_by("actor").index("undone_by_actor");
    UNDONE_BY_RECIPIENT = Order::of(&UNDONE_ACTIONS, &["position"]).partitioned_by("recipient").index("undone_by_recipient");

    ALL_IDEMPOTENCY_KEYS = Order::of(&IDEMPOTENCY_KEYS, &["post"]).whole_rows();
    KEYS_BY_AUTHOR = Order::of(&IDEMPOTENCY_KEYS, &["post"]).partitioned_by("author").index("keys_by_author");

    ALL_USERS = Order::of(&USERS, &["key"]).whole_rows();
    USERS_WHO_FOLLOW = Order::of(&USERS, &["key"])
        .only(&[Either(&Positive("following_count"), &Positive("channels_followed"))]).whole_rows();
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

    // Channels are pushed or pulled like authors, so they have the same orders for that.
    ALL_CHANNELS = Order::of(&CHANNELS, &["key"]).whole_rows();
    CHANNELS_WITH_FOLLOWERS = Order::of(&CHANNELS, &["key"])
        .only(&[Either(&Positive("follower_count"), &True("over_threshold"))]).whole_rows();
    LAST_PULLED_CHANNELS = Order::of(&CHANNELS, &["last_pulled", "key"]).descending()
        .only(&[Present("last_pulled")]).index("channels_by_last_pulled");
    CHANNELS_PULLED_BY_MODE = Order::of(&CHANNELS, &["key"])
        .only(&[IsText("mode", "pull")]).index("channels_pulled_by_mode");
    CHANNELS_PULLED_BY_THRESHOLD = Order::of(&CHANNELS, &["key"])
        .only(&[IsText("mode", "auto"), True("over_threshold")]).index("channels_pulled_by_threshold");
}
