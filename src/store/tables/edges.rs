//! The tables that hold only pairs, and the orders that list them from each end.

use super::{Column, Kind, Order, Table};
use crate::model::{Edge, Reaction, Side};

/// Declares a table of edges, and the orders that list it from each end.
macro_rules! edges {
    ($table:ident: $name:literal, $outgoing:ident $from:literal, $to:literal $(, $incoming:ident $index:literal)?) => {
        pub(super) static $table: Table = Table {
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
edges!(MEMBERS: "members", MEMBERSHIPS "member", "channel", CHANNEL_MEMBERS "members_by_channel");
edges!(CHANNEL_FOLLOWS: "channel_follows", FOLLOWED_CHANNELS "follower", "channel", CHANNEL_FOLLOWERS "channel_follows_by_channel");

// What users have ended or taken back. No import adds it again.
edges!(ENDED_FOLLOWS: "ended_follows", UNFOLLOWED "follower", "followee", UNFOLLOWERS "ended_follows_by_followee");
edges!(ENDED_BLOCKS: "ended_blocks", UNBLOCKED "actor", "target");
edges!(ENDED_MUTES: "ended_mutes", UNMUTED "actor", "target");
edges!(ENDED_LIKES: "ended_likes", UNLIKED "actor", "post");
edges!(ENDED_REPOSTS: "ended_reposts", UNREPOSTED "actor", "post");
edges!(ENDED_MEMBERS: "ended_members", LEFT_CHANNELS "member", "channel");
edges!(ENDED_CHANNEL_FOLLOWS: "ended_channel_follows", UNFOLLOWED_CHANNELS "follower", "channel");

pub fn ended_reactions_of(reaction: Reaction) -> &'static Order {
    match reaction {
        Reaction::Like => &UNLIKED,
        Reaction::Repost => &UNREPOSTED,
    }
}

/// A request that was refused or withdrawn counts as an ended follow.
pub fn ended_edges_from(edge: Edge) -> &'static Order {
    match edge {
        Edge::Follow | Edge::Request => &UNFOLLOWED,
        Edge::Block => &UNBLOCKED,
        Edge::Mute => &UNMUTED,
        Edge::Member => &LEFT_CHANNELS,
        Edge::ChannelFollow => &UNFOLLOWED_CHANNELS,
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
        Edge::Member => &MEMBERSHIPS,
        Edge::ChannelFollow => &FOLLOWED_CHANNELS,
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
        (Edge::Member, Side::To) => Some(&CHANNEL_MEMBERS),
        (Edge::ChannelFollow, Side::To) => Some(&CHANNEL_FOLLOWERS),
    }
}
