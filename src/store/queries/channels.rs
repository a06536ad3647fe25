//! Channels, and how a viewer stands to them.

use super::{edges, users};
use crate::model::{Channel, ChannelId, ChannelKey, Edge, PostId, PostList, UserId, UserKey};
use crate::store::tables::{
    ChannelRow, FOLLOWED_CHANNELS, Key, LISTED_POSTS, ListingRow, ProfileRow, Rows,
};

/// Returns `None` for a channel that has never been named.
pub fn find(rows: &mut Rows<'_>, id: &ChannelId) -> Option<ChannelRow> {
    rows.find(Key::one(id.clone()))
}

/// For a key that the store has given out. If it has no row, the whole query fails.
pub fn get(rows: &mut Rows<'_>, key: ChannelKey) -> ChannelRow {
    rows.get(Key::one(key)).unwrap_or_else(|| {
        rows.fail("a row names a channel that does not exist");
        ChannelRow::new(key, ChannelId(UserId::placeholder()))
    })
}

/// The newest of the channel's posts that are not deleted, also if it is private.
pub fn newest_post(rows: &mut Rows<'_>, source: ChannelKey) -> Option<PostId> {
    let newest = |has_private_posts| {
        let list = ListingRow::list_number(PostList { source, has_private_posts, kind: None });
        rows.list_with_changes(LISTED_POSTS.under(list).limit(1)).pop()
    };
    [false, true].map(newest).into_iter().max().flatten()
}

pub fn is_member(rows: &mut Rows<'_>, viewer: Option<UserKey>, channel: ChannelKey) -> bool {
    viewer.is_some_and(|viewer| edges::counts(rows, Edge::Member, viewer, channel))
}

pub fn is_followed(rows: &mut Rows<'_>, viewer: Option<UserKey>, channel: ChannelKey) -> bool {
    viewer.is_some_and(|viewer| edges::counts(rows, Edge::ChannelFollow, viewer, channel))
}

/// The channel, whether or not the viewer may see it.
pub fn with_viewer(rows: &mut Rows<'_>, key: ChannelKey, viewer: Option<UserKey>) -> Channel {
    let ProfileRow { name, data, .. } = users::profile_row(rows, key);
    let ChannelRow { id, access, follower_count, member_count, post_count, .. } = get(rows, key);
    Channel {
        id,
        access,
        name,
        data,
        follower_count,
        member_count,
        post_count,
        is_followed: is_followed(rows, viewer, key),
        is_member: is_member(rows, viewer, key),
    }
}

/// The channels to which the user has a follow, in key order.
pub fn followed_by(
    rows: &mut Rows<'_>,
    user: UserKey,
    after: Option<ChannelKey>,
    limit: usize,
) -> Vec<(ChannelKey, Channel)> {
    let keys: Vec<ChannelKey> = rows.list(FOLLOWED_CHANNELS.under(user).after(after).limit(limit));
    keys.into_iter().map(|key| (key, with_viewer(rows, key, Some(user)))).collect()
}
