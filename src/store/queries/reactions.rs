//! Who has liked or reposted a post.

use super::users;
use crate::model::{PostId, Reaction, ReactionPlace, ReposterShard, Span, UserKey};
use crate::store::tables::{
    Key, LATEST_LIKERS, LATEST_REPOSTERS, LIKES, REPOSTERS_BY_KEY, REPOSTS, Range, RepostRow, Rows,
};

pub fn has(rows: &mut Rows<'_>, reaction: Reaction, user: UserKey, post: PostId) -> bool {
    let table = match reaction {
        Reaction::Like => &LIKES,
        Reaction::Repost => &REPOSTS,
    };
    if users::is_new(rows, user) {
        rows.assume_not_stored(table, Key::two(user, post));
    }
    rows.has(table, Key::two(user, post))
}

/// The id of the user's repost of this original.
pub fn repost_by(rows: &mut Rows<'_>, user: UserKey, original: PostId) -> Option<PostId> {
    Some(rows.get::<RepostRow>(Key::two(user, original))?.repost)
}

/// Each reposter in the shard with their repost, in key order.
pub fn reposters(rows: &mut Rows<'_>, shard: ReposterShard) -> Vec<(UserKey, PostId)> {
    let (above, through) = (i64::from(*shard.keys().start()) - 1, i64::from(*shard.keys().end()));
    rows.list_pairs(Range { above, through, ..REPOSTERS_BY_KEY.under(shard.post) })
}

/// See [`Store::reactors`](crate::store::Store::reactors).
pub fn latest(
    rows: &mut Rows<'_>,
    post: PostId,
    reaction: Reaction,
    after: Option<ReactionPlace>,
    limit: usize,
) -> Vec<ReactionPlace> {
    let all = match reaction {
        Reaction::Like => LATEST_LIKERS.under(post),
        Reaction::Repost => LATEST_REPOSTERS.under(post),
    };
    // A range is bounded only by the position, which a few likes may share with the last one of the page before.
    let last = after.map(|after| after.position);
    let tied = last.map(|last| all.within(Span { above: last.previous(), through: last }));
    let ranges = tied.into_iter().chain([all.after(last).limit(limit)]);
    let pairs: Vec<_> = ranges.flat_map(|range| rows.list_pairs(range)).collect();
    let places = pairs.into_iter().map(|(position, user)| ReactionPlace { position, user });
    places.filter(|&place| after.is_none_or(|after| place < after)).take(limit).collect()
}
