//! Follows, requests, blocks, mutes and memberships.

use super::{authors, users};
use crate::model::{Edge, Edges, Relation, SourceKey, UserKey};
use crate::store::tables::{CHANNEL_FOLLOWERS, FOLLOWERS, Key, Rows, edge_table};

pub fn has(rows: &mut Rows<'_>, edge: Edge, from: UserKey, to: UserKey) -> bool {
    if users::is_new(rows, from) || users::is_new(rows, to) {
        rows.assume_not_stored(edge_table(edge), Key::two(from, to));
    }
    rows.has(edge_table(edge), Key::two(from, to))
}

/// Like [`has`], for an edge that lets its user see more. Someone who is being erased is a stranger at once,
/// before the sweeps reach their edges.
pub fn counts(rows: &mut Rows<'_>, edge: Edge, from: UserKey, to: SourceKey) -> bool {
    // Both sides are evaluated, so that a remote store fetches them in the same round.
    has(rows, edge, from, to) & !users::get(rows, from).erasing
}

pub fn either_blocks(rows: &mut Rows<'_>, one: UserKey, other: UserKey) -> bool {
    has(rows, Edge::Block, one, other) || has(rows, Edge::Block, other, one)
}

/// The edges that a block between two users ends.
pub fn ended_by_block(one: UserKey, other: UserKey) -> [(Edge, UserKey, UserKey); 4] {
    [
        (Edge::Follow, one, other),
        (Edge::Follow, other, one),
        (Edge::Request, one, other),
        (Edge::Request, other, one),
    ]
}

/// A viewer who has never been named has no key.
fn blocks_and_mute(rows: &mut Rows<'_>, viewer: Option<UserKey>, user: UserKey) -> Edges {
    let Some(viewer) = viewer.filter(|&viewer| viewer != user) else {
        return Edges { is_self: viewer.is_some(), ..Edges::default() };
    };
    Edges {
        blocking: has(rows, Edge::Block, viewer, user),
        blocked_by: has(rows, Edge::Block, user, viewer),
        muting: has(rows, Edge::Mute, viewer, user),
        ..Edges::default()
    }
}

/// The edges that decide a [`Relation`].
fn of_relation(rows: &mut Rows<'_>, viewer: Option<UserKey>, user: UserKey) -> Edges {
    let following =
        viewer.is_some_and(|viewer| viewer != user && counts(rows, Edge::Follow, viewer, user));
    Edges { following, ..blocks_and_mute(rows, viewer, user) }
}

/// Takes a follower for a stranger, which saves a lookup in the largest table where the two are treated alike.
pub fn relation_without_follow(
    rows: &mut Rows<'_>,
    viewer: Option<UserKey>,
    user: UserKey,
) -> Relation {
    blocks_and_mute(rows, viewer, user).relation()
}

pub fn relation(rows: &mut Rows<'_>, viewer: Option<UserKey>, user: UserKey) -> Relation {
    of_relation(rows, viewer, user).relation()
}

pub fn between(rows: &mut Rows<'_>, viewer: Option<UserKey>, user: UserKey) -> Edges {
    Edges {
        followed_by: viewer.is_some_and(|viewer| has(rows, Edge::Follow, user, viewer)),
        requested: viewer.is_some_and(|viewer| has(rows, Edge::Request, viewer, user)),
        ..of_relation(rows, viewer, user)
    }
}

/// See [`Store::followers`](crate::store::Store::followers).
pub fn followers(
    rows: &mut Rows<'_>,
    sources: &[SourceKey],
    mut after: Option<UserKey>,
    limit: usize,
) -> Vec<Vec<UserKey>> {
    // A remote store fetches all lists at once. The counts keep it from fetching many more than fit:
    // `expected` is how many followers it has been asked for so far. One list needs no such care.
    let count = |&source| authors::find(rows, source).map_or(0, |it| it.routing.followers);
    let counts: Vec<_> =
        if sources.len() == 1 { vec![0] } else { sources.iter().map(count).collect() };
    let (mut lists, mut room, mut expected) = (Vec::new(), limit, 0);
    if !rows.is_complete() {
        return lists;
    }
    for (&source, count) in sources.iter().zip(counts) {
        if room == 0 || (expected >= limit as u64 && !rows.is_complete()) {
            break;
        }
        expected += if after.is_some() { 0 } else { count };
        let order = if source.is_channel() { &CHANNEL_FOLLOWERS } else { &FOLLOWERS };
        let mut list = rows.list(order.under(source).after(after.take()).limit(limit));
        list.truncate(room);
        room -= list.len();
        lists.push(list);
    }
    lists
}
