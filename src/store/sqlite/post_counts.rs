//! How many posts each user has.
//!
//! Writing the author's row with every post would nearly double the pages that a batch writes. So
//! the row counts the posts up to `counted_through`, and a read adds the few that came later.

use rusqlite::{Connection, Result};

use super::columns::count;
use crate::model::{PostId, UserKey};

/// One post in so many updates the row. It is a prime, so that every part of the id has a say.
const UPDATE_EVERY: u64 = 17;

macro_rules! with_later_posts {
    () => {
        "post_count + (SELECT count(*) FROM posts INDEXED BY posts_by_author
             WHERE author = key AND posts.id > counted_through AND deleted = 0)"
    };
}

pub fn get(db: &Connection, user: UserKey) -> Result<u64> {
    db.prepare_cached(concat!("SELECT ", with_later_posts!(), " FROM users WHERE key = ?"))?
        .query_one([user], |row| count(row, 0))
}

/// The post is the newest of all.
pub fn posted(db: &Connection, author: UserKey, post: PostId) -> Result<()> {
    const UPDATE: &str = concat!(
        "UPDATE users SET counted_through = ?, post_count = ",
        with_later_posts!(),
        " WHERE key = ?"
    );
    if post.get().is_multiple_of(UPDATE_EVERY) {
        db.prepare_cached(UPDATE)?.execute((post, author))?;
    }
    Ok(())
}

pub fn deleted(db: &Connection, author: UserKey, post: PostId) -> Result<()> {
    db.prepare_cached(
        "UPDATE users SET post_count = post_count - 1 WHERE key = ? AND counted_through >= ?",
    )?
    .execute((author, post))
    .map(drop)
}

/// For after posts were put in among older ones.
pub fn recount(db: &Connection) -> Result<()> {
    db.execute_batch(
        "UPDATE users SET (post_count, counted_through) = (SELECT count(*), coalesce(max(id), 0)
             FROM posts INDEXED BY posts_by_author WHERE author = key AND deleted = 0)",
    )
}
