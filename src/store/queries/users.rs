//! Users and their profiles.

use super::edges;
use crate::model::{Account, PostId, Profile, Span, UserId, UserKey, UserList};
use crate::store::tables::{
    CounterRow, Key, POSTS_BY_AUTHOR, PROFILES, ProfileRow, Rows, USER_COUNTER, USERS, UserRow,
    edges_at,
};

const NEWEST_LISTED: usize = 48;

/// Returns `None` for someone who has never been named.
pub fn find(rows: &mut Rows<'_>, id: &UserId) -> Option<UserRow> {
    rows.find(Key::one(id.clone()))
}

/// For a key that the store has given out. If it has no row, the whole query fails.
pub fn get(rows: &mut Rows<'_>, key: UserKey) -> UserRow {
    rows.get(Key::one(key)).unwrap_or_else(|| {
        rows.fail("a row names a user who does not exist");
        UserRow::new(key, UserId::placeholder())
    })
}

pub fn count(rows: &mut Rows<'_>) -> u64 {
    rows.get::<CounterRow>(Key::one(USER_COUNTER)).map_or(0, |counter| counter.last)
}

/// Whether this batch has created the user. Then no stored row can name them.
pub fn is_new(rows: &mut Rows<'_>, key: UserKey) -> bool {
    rows.is_new(&USERS, Key::one(key))
}

pub fn profile_row(rows: &mut Rows<'_>, key: UserKey) -> ProfileRow {
    if is_new(rows, key) {
        rows.assume_not_stored(&PROFILES, Key::one(key));
    }
    rows.get(Key::one(key)).unwrap_or(ProfileRow::empty(key))
}

pub fn account(rows: &mut Rows<'_>, key: UserKey) -> Account {
    let (user, ProfileRow { name, avatar_url, .. }) = (get(rows, key), profile_row(rows, key));
    Account { state: user.state(), id: user.id, name, avatar_url }
}

pub fn profile(rows: &mut Rows<'_>, key: UserKey, viewer: Option<UserKey>) -> Profile {
    let (user, ProfileRow { data, app_data, .. }) = (get(rows, key), profile_row(rows, key));
    Profile {
        post_count: post_count(rows, &user),
        account: account(rows, key),
        data,
        app_data,
        follower_count: user.follower_count,
        following_count: user.following_count,
        edges: edges::between(rows, viewer, key),
    }
}

/// The newest posts are listed without regard to the user's row, so that a remote store can fetch
/// both in one round. That nearly always covers all posts that the row does not count yet.
fn post_count(rows: &mut Rows<'_>, user: &UserRow) -> u64 {
    let mut later: Vec<PostId> = rows.list(POSTS_BY_AUTHOR.under(user.key).limit(NEWEST_LISTED));
    later.retain(|&post| post > user.counted_through);
    if later.len() == NEWEST_LISTED {
        let span = Span::ALL.above(user.counted_through);
        later = rows.list(POSTS_BY_AUTHOR.under(user.key).within(span));
    }
    (user.post_count + later.len() as u64).saturating_sub(user.uncounted_posts)
}

/// The users in a user's or a channel's list, whether or not the viewer may see them, in key order.
pub fn neighbours(
    rows: &mut Rows<'_>,
    user: UserKey,
    list: UserList,
    viewer: Option<UserKey>,
    after: Option<UserKey>,
    limit: usize,
) -> Vec<(UserKey, Profile)> {
    let (edge, side) = list.edges();
    let Some(order) = edges_at(edge, side) else { return Vec::new() };
    let members: Vec<UserKey> = rows.list(order.under(user).after(after).limit(limit));
    members.into_iter().map(|key| (key, profile(rows, key, viewer))).collect()
}
