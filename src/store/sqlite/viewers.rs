//! Reads from one user's point of view, which span several tables.

use rusqlite::{Connection, Result};

use super::{accounts, columns, likes, posts, ties};
use crate::model::{PostId, Reader, Recent, Side, Sighting, Signal, Tie, Ties, UserKey};
use crate::store::Depths;

pub fn reader(db: &Connection, key: UserKey, depths: Depths) -> Result<Reader> {
    let others = |tie, side, limit| ties::others(db, key, (tie, side), None, limit);
    let mut blocked = others(Tie::Block, Side::From, depths.blocks + 1)?;
    blocked.extend(others(Tie::Block, Side::To, depths.blocks + 1)?);
    blocked.sort_unstable();
    let has_mutes = !others(Tie::Mute, Side::From, 1)?.is_empty();
    Ok(Reader {
        key,
        followees: others(Tie::Follow, Side::From, usize::MAX)?.into(),
        muted: has_mutes.then(|| ties::muted_followees(db, key)).transpose()?.map(Into::into),
        blocked: (blocked.len() <= depths.blocks).then(|| blocked.into()),
        likes: Recent::new(likes::newest(db, key, depths.likes + 1)?, depths.likes),
    })
}

pub fn signals(db: &Connection, reader: UserKey, limit: usize) -> Result<Vec<Signal>> {
    db.prepare_cached(include_str!("sql/signals.sql"))?
        .query_map((reader, columns::limit(limit)), |row| {
            let unix_ms = columns::count(row, 2)?;
            Ok(Signal { post: row.get(0)?, is_reply: row.get(1)?, unix_ms, author: row.get(3)? })
        })?
        .collect()
}

/// `None` for a post that is deleted or unknown.
pub fn sighting(db: &Connection, viewer: Option<UserKey>, id: PostId) -> Result<Option<Sighting>> {
    let Some(post) = posts::get(db, id)? else { return Ok(None) };
    let relation = |user| ties::between(db, viewer, user).map(Ties::relation);
    Ok(Some(Sighting {
        author: accounts::get(db, post.author)?,
        to_author: relation(post.author)?,
        to_answered: post.parent().map(|parent| relation(parent.author)).transpose()?,
        liked: viewer.map_or(Ok(false), |viewer| likes::exists(db, viewer, id))?,
        post,
    }))
}
