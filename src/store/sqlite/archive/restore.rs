//! Fills an empty database with a copy's rows.

use rusqlite::{Connection, OptionalExtension, Transaction};

use crate::model::{Change, UserId, UserKey};
use crate::store::archive::{Head, PostRow, Restored, Row, Rows, UserRow, refuse_contradiction};
use crate::store::sqlite::import::Index;
use crate::store::sqlite::{log, post_counts, ties, users};
use crate::store::{LogState, Result, StoreError};

pub fn run(db: Transaction<'_>, head: &Head, rows: Rows, now_ms: u64) -> Result<Restored> {
    let before = log::state(&db)?;
    if db.prepare("SELECT 1 FROM users")?.exists([])? {
        return Ok(Restored::of_used_store(before, head));
    }
    let mut indexes = Index::drop_all(&db, "follows", 1)?;
    indexes.extend(Index::drop_all(&db, "posts", 1)?);
    let mut last_number = 0;
    for row in rows {
        let row = row?;
        if let Row::User(user) = &row {
            last_number = user.key.number().max(last_number);
        }
        insert(&db, row)?;
    }
    indexes.into_iter().try_for_each(|index| index.build(&db))?;
    let contradictions = include_str!("../sql/restore_check.sql");
    refuse_contradiction(db.query_one(contradictions, [], |row| row.get(0)).optional()?)?;
    db.execute_batch(include_str!("../sql/restore_count.sql"))?;
    post_counts::recount(&db)?;

    db.execute("UPDATE state SET user_count = ?, cursor_key = ?", (last_number, head.cursor_key))?;
    db.execute("DELETE FROM log", [])?;
    let mut state = LogState { trimmed_through: head.log.head, ..head.log };
    log::append(&db, &mut state, Change::Reset, now_ms)?;
    log::save_state(&db, &state)?;
    db.commit()?;
    Ok(Restored::Now)
}

fn insert(db: &Connection, row: Row) -> Result<()> {
    let key = |id: &UserId| -> Result<UserKey> {
        let unknown = || StoreError::new(format!("no earlier row is the user {id}"));
        users::key(db, id)?.ok_or_else(unknown)
    };
    let time = |ms: Option<u64>| ms.map(u64::cast_signed);
    match row {
        Row::User(UserRow {
            key,
            id,
            name,
            avatar_url,
            data,
            state,
            erased_ms,
            fields_set,
            mode,
            over_threshold,
        }) => db
            .prepare_cached(
                "INSERT INTO users (key, id, name, avatar_url, data, locked, suspended, erasing,
                     erased_ms, fields_set, mode, over_threshold)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            )?
            .execute((
                key,
                id,
                name,
                avatar_url,
                data,
                state.locked,
                state.suspended,
                state.erasing,
                time(erased_ms),
                fields_set,
                mode,
                over_threshold,
            )),
        Row::Tie(tie, from, to) => db
            .prepare_cached(&format!("INSERT INTO {} VALUES (?, ?)", ties::table(tie).name))?
            .execute((key(&from)?, key(&to)?)),
        Row::Post(PostRow {
            id,
            author,
            external_id,
            content,
            visibility,
            parent,
            edited_ms,
            is_deleted,
            fingerprint,
        }) => {
            let (parent, answered) = parent.unzip();
            let answered = answered.as_ref().map(key).transpose()?;
            db.prepare_cached(
                "INSERT INTO posts (id, author, external_id, text, media, data, visibility, parent,
                     parent_author, edited_ms, deleted, fingerprint)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            )?
            .execute((
                id,
                key(&author)?,
                external_id,
                content.text,
                content.media,
                content.data,
                visibility,
                parent,
                answered,
                time(edited_ms),
                is_deleted,
                fingerprint,
            ))
        }
        Row::Like { user, post, liked_ms } => db
            .prepare_cached("INSERT INTO likes (actor, post, liked_ms) VALUES (?, ?, ?)")?
            .execute((key(&user)?, post, time(liked_ms))),
        Row::Key { user, key: given, post, visibility } => db
            .prepare_cached("INSERT INTO idempotency_keys VALUES (?, ?, ?, ?)")?
            .execute((post, key(&user)?, given, visibility)),
    }?;
    Ok(())
}
