//! The users table: interning, counts and the figures behind push or pull.

use rusqlite::{Connection, OptionalExtension, Result, Row};

use super::columns::{self, count};
use crate::model::{AuthorFigures, PostId, Standing, UserId, UserKey};

pub fn key(db: &Connection, id: &UserId) -> Result<Option<UserKey>> {
    db.prepare_cached("SELECT key FROM users WHERE id = ?")?
        .query_one([id], |row| row.get(0))
        .optional()
}

pub fn intern(db: &Connection, id: &UserId) -> Result<UserKey> {
    if let Some(key) = key(db, id)? {
        return Ok(key);
    }
    db.prepare_cached("UPDATE state SET user_count = user_count + 1")?.execute([])?;
    let n = db.prepare_cached("SELECT user_count FROM state")?.query_one([], |row| row.get(0))?;
    let key = UserKey::nth(n).ok_or(rusqlite::Error::IntegralValueOutOfRange(0, n.into()))?;
    db.prepare_cached("INSERT INTO users (key, id) VALUES (?, ?)")?.execute((key, id))?;
    Ok(key)
}

/// Amounts to add to a user's counts.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub followers: i64,
    pub following: i64,
}

pub fn add_counts(db: &Connection, user: UserKey, add: Counts) -> Result<()> {
    db.prepare_cached(
        "UPDATE users SET follower_count = follower_count + ?,
             following_count = following_count + ? WHERE key = ?",
    )?
    .execute((add.followers, add.following, user))
    .map(drop)
}

pub fn following_count(db: &Connection, user: UserKey) -> Result<u64> {
    db.prepare_cached("SELECT following_count FROM users WHERE key = ?")?
        .query_one([user], |row| count(row, 0))
}

pub fn standing(db: &Connection, author: UserKey) -> Result<Standing> {
    db.prepare_cached("SELECT mode, over_threshold, follower_count FROM users WHERE key = ?")?
        .query_one([author], standing_row)
}

fn standing_row(row: &Row<'_>) -> Result<Standing> {
    Ok(Standing { mode: row.get(0)?, over_threshold: row.get(1)?, followers: count(row, 2)? })
}

macro_rules! select_figures {
    ($rest:literal) => {
        concat!(
            "SELECT mode, over_threshold, follower_count, key, id,
                 (SELECT count(*) FROM posts WHERE author = key AND posts.id > ?1 AND deleted = 0)
             FROM users ",
            $rest
        )
    };
}

fn figures_row(row: &Row<'_>) -> Result<AuthorFigures> {
    Ok(AuthorFigures {
        standing: standing_row(row)?,
        key: row.get(3)?,
        id: row.get(4)?,
        recent_posts: count(row, 5)?,
    })
}

pub fn figures(db: &Connection, keys: &[UserKey], above: PostId) -> Result<Vec<AuthorFigures>> {
    let mut select = db.prepare_cached(select_figures!("WHERE key = ?2"))?;
    keys.iter()
        .filter_map(|key| select.query_one((above, key), figures_row).optional().transpose())
        .collect()
}

pub fn followed(
    db: &Connection,
    after: Option<UserKey>,
    above: PostId,
    limit: usize,
) -> Result<Vec<AuthorFigures>> {
    db.prepare_cached(select_figures!(
        "WHERE key > ?2 AND (follower_count OR over_threshold) ORDER BY key LIMIT ?3"
    ))?
    .query_map((above, columns::after(after), columns::limit(limit)), figures_row)?
    .collect()
}

pub fn last_pulled(db: &Connection, limit: usize) -> Result<Vec<(UserKey, PostId)>> {
    db.prepare_cached(
        "SELECT key, last_pulled FROM users WHERE last_pulled IS NOT NULL
         ORDER BY last_pulled DESC LIMIT ?",
    )?
    .query_map([columns::limit(limit)], |row| row.try_into())?
    .collect()
}

pub fn count_pulled(db: &Connection) -> Result<u64> {
    db.prepare_cached(
        "SELECT count(*) FROM users WHERE mode = 'pull' OR (mode = 'auto' AND over_threshold)",
    )?
    .query_one([], |row| count(row, 0))
}
