//! The log table and the row that says where it stands.

use rusqlite::{Connection, Result};

use super::{columns, events};
use crate::model::{Change, Event, Position, PostId, Span, Subjects};
use crate::store::LogState;

pub fn state(db: &Connection) -> Result<LogState> {
    db.prepare_cached("SELECT head, trimmed_through, last_reset, paused FROM state")?.query_one(
        [],
        |row| {
            Ok(LogState {
                head: row.get(0)?,
                trimmed_through: row.get(1)?,
                last_reset: row.get(2)?,
                paused: row.get(3)?,
            })
        },
    )
}

pub fn save_state(db: &Connection, log: &LogState) -> Result<()> {
    db.prepare_cached("UPDATE state SET head = ?, trimmed_through = ?, last_reset = ?, paused = ?")?
        .execute((log.head, log.trimmed_through, log.last_reset, log.paused))
        .map(drop)
}

/// Appends an event and moves `log` past it. The caller saves `log` before it commits.
pub fn append(db: &Connection, log: &mut LogState, change: Change, now_ms: u64) -> Result<Event> {
    let event = Event { position: log.head.next(now_ms), change };
    let Subjects { user, target, post, parent } = event.subjects();
    let post = post.filter(|&post| post != event.position);
    db.prepare_cached("INSERT INTO log VALUES (?, ?, ?, ?, ?, ?)")?.execute((
        event.position,
        events::kind(change),
        user,
        target,
        post,
        parent,
    ))?;
    log.head = event.position;
    match change {
        Change::Pause => log.paused = true,
        Change::Resume => log.paused = false,
        Change::Reset => log.last_reset = event.position,
        _ => {}
    }
    Ok(event)
}

pub fn events(db: &Connection, span: Span, limit: usize) -> Result<Vec<Event>> {
    db.prepare_cached(
        "SELECT position, kind, actor, target, post, parent FROM log
         WHERE position > ? AND position <= ? ORDER BY position LIMIT ?",
    )?
    .query_map((span.above, span.through, columns::limit(limit)), events::read)?
    .collect()
}

pub fn trim(
    db: &Connection,
    events_below: Position,
    keys_below: PostId,
    limit: usize,
) -> Result<bool> {
    let old = events(db, Span::ALL.through(events_below.previous()), limit)?;
    if let Some(last) = old.last() {
        db.execute("DELETE FROM log WHERE position <= ?", [last.position])?;
        save_state(db, &LogState { trimmed_through: last.position, ..state(db)? })?;
    }
    let keys = db.execute(
        "DELETE FROM idempotency_keys
         WHERE post IN (SELECT post FROM idempotency_keys WHERE post < ? ORDER BY post LIMIT ?)",
        (keys_below, columns::limit(limit)),
    )?;
    Ok(old.len() == limit || keys == limit)
}
