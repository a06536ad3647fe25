//! The follows table.

use rusqlite::{Connection, Result};

use super::columns;
use crate::model::UserKey;
use crate::store::Side;

/// Returns whether the follow is new.
pub fn insert(db: &Connection, follower: UserKey, followee: UserKey) -> Result<bool> {
    db.prepare_cached("INSERT OR IGNORE INTO follows VALUES (?, ?)")?
        .execute([follower, followee])
        .map(|rows| rows > 0)
}

/// Returns whether there was such a follow.
pub fn delete(db: &Connection, follower: UserKey, followee: UserKey) -> Result<bool> {
    db.prepare_cached("DELETE FROM follows WHERE follower = ? AND followee = ?")?
        .execute([follower, followee])
        .map(|rows| rows > 0)
}

pub fn side(
    db: &Connection,
    user: UserKey,
    side: Side,
    after: Option<UserKey>,
    limit: usize,
) -> Result<Vec<UserKey>> {
    db.prepare_cached(match side {
        Side::Followers => {
            "SELECT follower FROM follows WHERE followee = ? AND follower > ? ORDER BY 1 LIMIT ?"
        }
        Side::Following => {
            "SELECT followee FROM follows WHERE follower = ? AND followee > ? ORDER BY 1 LIMIT ?"
        }
    })?
    .query_map((user, columns::after(after), columns::limit(limit)), |row| row.get(0))?
    .collect()
}

pub fn followers(
    db: &Connection,
    authors: &[UserKey],
    mut after: Option<UserKey>,
    mut limit: usize,
) -> Result<Vec<Vec<UserKey>>> {
    let mut lists = Vec::new();
    for &author in authors {
        if limit == 0 {
            break;
        }
        let list = side(db, author, Side::Followers, after.take(), limit)?;
        limit -= list.len();
        lists.push(list);
    }
    Ok(lists)
}
