//! The log table and the row that says where it stands.

use rusqlite::types::FromSqlError;
use rusqlite::{Connection, Result, Row};

use super::columns;
use crate::model::{Change, Event, Position, PostId, Span, Subjects};
use crate::store::{LogState, codes};

macro_rules! state_columns {
    () => {
        "head, trimmed_through, last_reset, paused, ranking, ranking_share, ranking_holdout,
         pull_followers, pull_daily_writes, large_followers, large_lane_writes"
    };
}

pub fn state(db: &Connection) -> Result<LogState> {
    db.prepare_cached(concat!("SELECT ", state_columns!(), " FROM state"))?.query_one([], |row| {
        let mut numbers = codes::StateNumbers::default();
        for (index, number) in numbers.iter_mut().enumerate() {
            *number = row.get(index)?;
        }
        Ok(codes::state(numbers).ok_or(FromSqlError::InvalidType)?)
    })
}

pub fn save_state(db: &Connection, log: &LogState) -> Result<()> {
    const SAVE: &str =
        concat!("UPDATE state SET (", state_columns!(), ") = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
    db.prepare_cached(SAVE)?.execute(codes::state_numbers(log)).map(drop)
}

/// Appends an event and moves `log` past it. The caller saves `log` before it commits.
pub fn append(db: &Connection, log: &mut LogState, change: Change, now_ms: u64) -> Result<Event> {
    let event = Event { position: log.head.next(now_ms), change };
    let Subjects { user, target, post, parent } = event.subjects();
    let post = post.filter(|&post| post != event.position);
    db.prepare_cached("INSERT INTO log VALUES (?, ?, ?, ?, ?, ?)")?.execute((
        event.position,
        codes::kind(change),
        user,
        target,
        post,
        parent,
    ))?;
    log.pass(&event);
    Ok(event)
}

fn event_row(row: &Row<'_>) -> Result<Event> {
    let subjects =
        Subjects { user: row.get(2)?, target: row.get(3)?, post: row.get(4)?, parent: row.get(5)? };
    let change = codes::change(row.get_ref(1)?.as_str()?, subjects);
    Ok(Event { position: row.get(0)?, change: change.ok_or(FromSqlError::InvalidType)? })
}

pub fn events_backwards(db: &Connection, through: Position, limit: usize) -> Result<Vec<Event>> {
    db.prepare_cached(
        "SELECT position, kind, actor, target, post, parent FROM log
         WHERE position <= ? ORDER BY position DESC LIMIT ?",
    )?
    .query_map((through, columns::limit(limit)), event_row)?
    .collect()
}

pub fn events(db: &Connection, span: Span, limit: usize) -> Result<Vec<Event>> {
    db.prepare_cached(
        "SELECT position, kind, actor, target, post, parent FROM log
         WHERE position > ? AND position <= ? ORDER BY position LIMIT ?",
    )?
    .query_map((span.above, span.through, columns::limit(limit)), event_row)?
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
