//! What a page of the home feed needs to know of its reader.

use super::{edges, posts, users};
use crate::model::{Edge, Reader, Recent, Signal, SourceKey, UserKey};
use crate::store::ReaderLimits;
use crate::store::tables::{
    BLOCKED, BLOCKERS, FOLLOWED_CHANNELS, FOLLOWEES, LIKED_POSTS, LikeRow, MEMBERSHIPS, MUTED,
    NEWEST_LIKES, PostRow, REPLIES_BY_AUTHOR, REPOSTED_POSTS, Rows,
};

/// For a reader with more mutes than this, each followee is looked up instead.
const MUTES_LISTED: usize = 4_096;

pub fn reader(rows: &mut Rows<'_>, key: UserKey, limits: ReaderLimits) -> Reader {
    let is_erasing = users::get(rows, key).erasing;
    let [mut followees, channels, memberships] = [&FOLLOWEES, &FOLLOWED_CHANNELS, &MEMBERSHIPS]
        .map(
            |order| if is_erasing { Vec::new() } else { rows.list::<SourceKey>(order.under(key)) },
        );
    let mut muted: Vec<UserKey> =
        rows.list(MUTED.under(key).limit(limits.blocks.max(MUTES_LISTED) + 1));
    let has_all_mutes = muted.len() <= limits.blocks;
    if !has_all_mutes {
        muted = muted_followees(rows, key, &followees, &muted);
    }
    followees.extend(channels);
    followees.sort();
    let mut blocked: Vec<UserKey> = rows.list(BLOCKED.under(key).limit(limits.blocks + 1));
    blocked.extend(rows.list::<UserKey>(BLOCKERS.under(key).limit(limits.blocks + 1)));
    blocked.sort_unstable();
    let [likes, reposts] = [&LIKED_POSTS, &REPOSTED_POSTS].map(|order| {
        Recent::new(rows.list(order.under(key).limit(limits.likes + 1)), limits.likes)
    });
    Reader {
        key,
        is_erasing,
        followees: followees.into(),
        memberships: memberships.into(),
        muted: muted.into(),
        has_all_mutes,
        blocked: (blocked.len() <= limits.blocks).then(|| blocked.into()),
        likes,
        reposts,
    }
}

/// `muted` has the first of the reader's mutes.
fn muted_followees(
    rows: &mut Rows<'_>,
    reader: UserKey,
    followees: &[UserKey],
    muted: &[UserKey],
) -> Vec<UserKey> {
    let is_muted = |followee: &UserKey| match muted.len() {
        ..=MUTES_LISTED => muted.binary_search(followee).is_ok(),
        _ => edges::has(rows, Edge::Mute, reader, *followee),
    };
    followees.iter().copied().filter(is_muted).collect()
}

/// See [`Store::signals`](crate::store::Store::signals).
pub fn signals(rows: &mut Rows<'_>, reader: UserKey, limit: usize) -> Vec<Signal> {
    let likes: Vec<LikeRow> = rows.list_rows(NEWEST_LIKES.under(reader).limit(limit));
    let replies: Vec<PostRow> = rows.list_rows(REPLIES_BY_AUTHOR.under(reader).limit(limit));
    let mut signal = |post, is_reply, unix_ms: Option<u64>| {
        let row = posts::get(rows, post);
        let unix_ms = unix_ms.or(row.as_ref().map(PostRow::created_ms)).unwrap_or_default();
        // A post has no fingerprint once its author has been erased.
        let kept = row.filter(|post| post.fingerprint.is_some());
        Signal { post, is_reply, unix_ms, author: kept.map(|post| post.author) }
    };
    let mut signals = Vec::new();
    for LikeRow { post, liked_ms, .. } in likes {
        signals.push(signal(post, false, liked_ms));
    }
    for reply in replies {
        signals.extend(reply.parent.map(|parent| signal(parent, true, Some(reply.created_ms()))));
    }
    signals
}
