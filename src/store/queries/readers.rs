//! What a page of the home feed needs to know of its reader.

use super::{edges, posts, users};
use crate::model::{Edge, Reader, Recent, Signal, UserKey};
use crate::store::ReaderLimits;
use crate::store::tables::{
    BLOCKED, BLOCKERS, FOLLOWEES, LIKED_POSTS, LikeRow, MUTED, NEWEST_LIKES, PostRow,
    REPLIES_BY_AUTHOR, Rows,
};

/// For a reader with more mutes than this, each followee is looked up instead.
const MUTES_LISTED: usize = 4_096;

pub fn reader(rows: &mut Rows<'_>, key: UserKey, limits: ReaderLimits) -> Reader {
    let is_erasing = users::get(rows, key).erasing;
    let followees: Vec<UserKey> =
        if is_erasing { Vec::new() } else { rows.list(FOLLOWEES.under(key)) };
    let mut blocked: Vec<UserKey> = rows.list(BLOCKED.under(key).limit(limits.blocks + 1));
    blocked.extend(rows.list::<UserKey>(BLOCKERS.under(key).limit(limits.blocks + 1)));
    blocked.sort_unstable();
    let liked = rows.list(LIKED_POSTS.under(key).limit(limits.likes + 1));
    Reader {
        key,
        is_erasing,
        muted: muted_followees(rows, key, &followees).map(Into::into),
        followees: followees.into(),
        blocked: (blocked.len() <= limits.blocks).then(|| blocked.into()),
        likes: Recent::new(liked, limits.likes),
    }
}

/// Returns `None` if the reader has muted nobody, followed or not.
fn muted_followees(
    rows: &mut Rows<'_>,
    reader: UserKey,
    followees: &[UserKey],
) -> Option<Vec<UserKey>> {
    let muted: Vec<UserKey> = rows.list(MUTED.under(reader).limit(MUTES_LISTED + 1));
    let is_muted = |followee: &UserKey| match muted.len() {
        ..=MUTES_LISTED => muted.binary_search(followee).is_ok(),
        _ => edges::has(rows, Edge::Mute, reader, *followee),
    };
    (!muted.is_empty()).then(|| followees.iter().copied().filter(is_muted).collect())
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
