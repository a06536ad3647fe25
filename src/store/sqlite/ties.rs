//! The four tables of ties: follows, requests, blocks and mutes.

use rusqlite::{Connection, Result};

use super::columns;
use crate::model::{Side, Tie, Ties, UserKey};

pub struct Table {
    pub name: &'static str,
    pub ends: [&'static str; 2],
    insert: &'static str,
    delete: &'static str,
    from_user: &'static str,
    to_user: &'static str,
}

macro_rules! table {
    ($name:literal, $from:literal, $to:literal) => {
        &Table {
            name: $name,
            ends: [$from, $to],
            insert: concat!("INSERT OR IGNORE INTO ", $name, " VALUES (?, ?)"),
            delete: concat!("DELETE FROM ", $name, " WHERE ", $from, " = ? AND ", $to, " = ?"),
            from_user: table!(others $name, $from, $to),
            to_user: table!(others $name, $to, $from),
        }
    };
    (others $name:literal, $own:literal, $other:literal) => {
        concat!(
            "SELECT ", $other, " FROM ", $name,
            " WHERE ", $own, " = ? AND ", $other, " > ? ORDER BY 1 LIMIT ?"
        )
    };
}

pub fn table(tie: Tie) -> &'static Table {
    match tie {
        Tie::Follow => table!("follows", "follower", "followee"),
        Tie::Request => table!("requests", "follower", "followee"),
        Tie::Block => table!("blocks", "actor", "target"),
        Tie::Mute => table!("mutes", "actor", "target"),
    }
}

/// Returns whether the tie is new.
pub fn insert(db: &Connection, tie: Tie, from: UserKey, to: UserKey) -> Result<bool> {
    db.prepare_cached(table(tie).insert)?.execute([from, to]).map(|rows| rows > 0)
}

/// Returns whether there was such a tie.
pub fn delete(db: &Connection, tie: Tie, from: UserKey, to: UserKey) -> Result<bool> {
    db.prepare_cached(table(tie).delete)?.execute([from, to]).map(|rows| rows > 0)
}

/// The ties that a block between two users ends.
pub fn ended_by_block(one: UserKey, other: UserKey) -> [(Tie, UserKey, UserKey); 4] {
    [
        (Tie::Follow, one, other),
        (Tie::Follow, other, one),
        (Tie::Request, one, other),
        (Tie::Request, other, one),
    ]
}

/// Those at the other end of the ties in which the user stands at `side`, in key order.
pub fn others(
    db: &Connection,
    user: UserKey,
    (tie, side): (Tie, Side),
    after: Option<UserKey>,
    limit: usize,
) -> Result<Vec<UserKey>> {
    db.prepare_cached(match side {
        Side::From => table(tie).from_user,
        Side::To => table(tie).to_user,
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
        let list = others(db, author, (Tie::Follow, Side::To), after.take(), limit)?;
        limit -= list.len();
        lists.push(list);
    }
    Ok(lists)
}

/// A viewer who has never been mentioned has no key, and no ties.
pub fn between(db: &Connection, viewer: Option<UserKey>, user: UserKey) -> Result<Ties> {
    let Some(viewer) = viewer.filter(|&viewer| viewer != user) else {
        return Ok(Ties { is_self: viewer.is_some(), ..Ties::default() });
    };
    db.prepare_cached(include_str!("sql/ties_between.sql"))?.query_one([viewer, user], |row| {
        let (following, followed_by, requested, blocking, blocked_by, muting) = row.try_into()?;
        Ok(Ties { is_self: false, following, followed_by, requested, blocking, blocked_by, muting })
    })
}

pub fn muted_followees(db: &Connection, user: UserKey) -> Result<Vec<UserKey>> {
    // The cross join makes the follows, which are bounded, the outer loop.
    db.prepare_cached(
        "SELECT followee FROM follows CROSS JOIN mutes ON actor = follower AND target = followee
         WHERE follower = ? ORDER BY 1",
    )?
    .query_map([user], |row| row.get(0))?
    .collect()
}

pub fn count_requests(db: &Connection, user: UserKey, side: Side) -> Result<u64> {
    db.prepare_cached(match side {
        Side::From => "SELECT count(*) FROM requests WHERE follower = ?",
        Side::To => "SELECT count(*) FROM requests WHERE followee = ?",
    })?
    .query_one([user], |row| columns::count(row, 0))
}
