//! The likes table.

use rusqlite::{Connection, Result};

use super::columns;
use crate::model::{PostId, UserKey};

/// Returns whether the like is new.
pub fn insert(db: &Connection, user: UserKey, post: PostId, liked_ms: Option<u64>) -> Result<bool> {
    db.prepare_cached("INSERT OR IGNORE INTO likes VALUES (?, ?, ?)")?
        .execute((user, post, liked_ms.map(u64::cast_signed)))
        .map(|rows| rows > 0)
}

/// Returns whether there was such a like.
pub fn delete(db: &Connection, user: UserKey, post: PostId) -> Result<bool> {
    db.prepare_cached("DELETE FROM likes WHERE actor = ? AND post = ?")?
        .execute((user, post))
        .map(|rows| rows > 0)
}

pub fn exists(db: &Connection, user: UserKey, post: PostId) -> Result<bool> {
    db.prepare_cached("SELECT 1 FROM likes WHERE actor = ? AND post = ?")?.exists((user, post))
}

/// The newest posts that the user likes, newest first.
pub fn newest(db: &Connection, user: UserKey, limit: usize) -> Result<Vec<PostId>> {
    db.prepare_cached("SELECT post FROM likes WHERE actor = ? ORDER BY post DESC LIMIT ?")?
        .query_map((user, columns::limit(limit)), |row| row.get(0))?
        .collect()
}
