//! The figures behind the choice between pushing and pulling an author or a channel.

use std::cmp::Reverse;

use super::posts;
use crate::model::{AuthorFigures, PostId, PostList, SourceKey, Span};
use crate::store::tables::{
    CHANNELS_PULLED_BY_MODE, CHANNELS_PULLED_BY_THRESHOLD, CHANNELS_WITH_FOLLOWERS, ChannelRow,
    FOLLOWED_AUTHORS, Key, LAST_PULLED, LAST_PULLED_CHANNELS, PULLED_BY_MODE, PULLED_BY_THRESHOLD,
    Rows, UserRow,
};

fn of_user(user: UserRow) -> AuthorFigures {
    AuthorFigures { key: user.key, routing: user.routing(), id: user.id, recent_posts: 0 }
}

fn of_channel(row: ChannelRow) -> AuthorFigures {
    AuthorFigures { key: row.key, routing: row.routing(), id: row.id.0, recent_posts: 0 }
}

/// The source's figures, without its recent posts.
pub fn find(rows: &mut Rows<'_>, key: SourceKey) -> Option<AuthorFigures> {
    match key.is_channel() {
        true => rows.get(Key::one(key)).map(of_channel),
        false => rows.get(Key::one(key)).map(of_user),
    }
}

/// Like [`find`], for the sources that have followers or are over the threshold, in key order.
pub fn followed(rows: &mut Rows<'_>, after: Option<SourceKey>, limit: usize) -> Vec<AuthorFigures> {
    let users = rows.list_rows(FOLLOWED_AUTHORS.all().after(after).limit(limit));
    let channels = rows.list_rows(CHANNELS_WITH_FOLLOWERS.all().after(after).limit(limit));
    let mut sources: Vec<_> =
        users.into_iter().map(of_user).chain(channels.into_iter().map(of_channel)).collect();
    sources.sort_by_key(|source| source.key);
    sources.truncate(limit);
    sources
}

pub fn with_recent_posts(
    rows: &mut Rows<'_>,
    source: AuthorFigures,
    above: PostId,
) -> AuthorFigures {
    let recent =
        posts::ids(rows, PostList::for_others(source.key), Span::ALL.above(above), usize::MAX);
    AuthorFigures { recent_posts: recent.len() as u64, ..source }
}

pub fn last_pulled(rows: &mut Rows<'_>, limit: usize) -> Vec<(SourceKey, PostId)> {
    let lists =
        [&LAST_PULLED, &LAST_PULLED_CHANNELS].map(|it| rows.list_pairs(it.all().limit(limit)));
    let mut sources: Vec<(PostId, SourceKey)> = lists.concat();
    sources.sort_by_key(|&source| Reverse(source));
    sources.into_iter().take(limit).map(|(post, source)| (source, post)).collect()
}

pub fn count_pulled(rows: &mut Rows<'_>) -> u64 {
    let orders = [
        &PULLED_BY_MODE,
        &PULLED_BY_THRESHOLD,
        &CHANNELS_PULLED_BY_MODE,
        &CHANNELS_PULLED_BY_THRESHOLD,
    ];
    orders.into_iter().map(|order| rows.list::<SourceKey>(order.all()).len() as u64).sum()
}
