//! The figures behind the choice between pushing and pulling an author.

use crate::model::{AuthorFigures, PostId, Span, UserKey};
use crate::store::tables::{
    LAST_PULLED, POSTS_BY_AUTHOR, PULLED_BY_MODE, PULLED_BY_THRESHOLD, Rows, UserRow,
};

pub fn figures(rows: &mut Rows<'_>, author: UserRow, recent_above: PostId) -> AuthorFigures {
    let recent = POSTS_BY_AUTHOR.under(author.key).within(Span::ALL.above(recent_above));
    AuthorFigures {
        key: author.key,
        routing: author.routing(),
        id: author.id,
        recent_posts: rows.list::<PostId>(recent).len() as u64,
    }
}

pub fn last_pulled(rows: &mut Rows<'_>, limit: usize) -> Vec<(UserKey, PostId)> {
    let authors = rows.list_pairs(LAST_PULLED.all().limit(limit));
    authors.into_iter().map(|(post, author)| (author, post)).collect()
}

pub fn count_pulled(rows: &mut Rows<'_>) -> u64 {
    let orders = [&PULLED_BY_MODE, &PULLED_BY_THRESHOLD];
    orders.into_iter().map(|order| rows.list::<UserKey>(order.all()).len() as u64).sum()
}
