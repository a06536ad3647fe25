//! Reads every table in the order of its key, so nothing is sorted unless it is one user's.

use rusqlite::Connection;

use crate::model::{AccountState, Content, Tie, UserKey};
use crate::store::Result;
use crate::store::archive::{Head, Part, PostRow, Row, Sink, UserRow};
use crate::store::sqlite::columns::optional_count;
use crate::store::sqlite::{log, ties};

type Read<'a> = &'a dyn Fn(&rusqlite::Row<'_>) -> rusqlite::Result<Row>;

fn id_of(key: &str) -> String {
    format!("(SELECT id FROM users WHERE users.key = {key})")
}

pub fn run(db: &Connection, user: Option<UserKey>, mut sink: Sink) -> Result<()> {
    let cursor_key = db.query_one("SELECT cursor_key FROM state", [], |row| row.get(0))?;
    sink(Part::Head(Head { log: log::state(db)?, cursor_key }))?;

    // `owners` are the columns in which the one user may stand.
    let mut send = |select: &str, owners: &[&str], order: &str, read: Read<'_>| {
        let filter = user.map_or(String::new(), |user| {
            format!("WHERE {} IN ({})", user.get(), owners.join(", "))
        });
        let mut select = db.prepare(&format!("SELECT {select} {filter} ORDER BY {order}"))?;
        select.query_map([], read)?.try_for_each(|row| sink(Part::Row(row?)))
    };
    let users =
        "key, id, name, avatar_url, data, locked, suspended, erasing, erased_ms, fields_set,
        mode, over_threshold FROM users";
    send(users, &["key"], "key", &user_row)?;
    for tie in Tie::ALL {
        let &ties::Table { name: table, ends: [from, to], .. } = ties::table(tie);
        let owners =
            if matches!(tie, Tie::Follow | Tie::Request) { &[from, to][..] } else { &[from] };
        let ties = format!("{}, {} FROM {table}", id_of(from), id_of(to));
        let read = |row: &rusqlite::Row<'_>| Ok(Row::Tie(tie, row.get(0)?, row.get(1)?));
        send(&ties, owners, &format!("{from}, {to}"), &read)?;
    }
    let posts = format!(
        "id, {}, external_id, text, media, data, visibility, parent, {}, edited_ms, deleted,
         fingerprint FROM posts",
        id_of("author"),
        id_of("parent_author")
    );
    send(&posts, &["author"], "id", &post_row)?;
    let likes = format!("{}, post, liked_ms FROM likes", id_of("actor"));
    send(&likes, &["actor"], "actor, post", &|row| {
        Ok(Row::Like { user: row.get(0)?, post: row.get(1)?, liked_ms: optional_count(row, 2)? })
    })?;
    let keys = format!("{}, key, post, visibility FROM idempotency_keys", id_of("author"));
    send(&keys, &["author"], "post", &|row| {
        let (user, key, post, visibility) = row.try_into()?;
        Ok(Row::Key { user, key, post, visibility })
    })
}

fn user_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Row> {
    Ok(Row::User(UserRow {
        key: row.get(0)?,
        id: row.get(1)?,
        name: row.get(2)?,
        avatar_url: row.get(3)?,
        data: row.get(4)?,
        state: AccountState { locked: row.get(5)?, suspended: row.get(6)?, erasing: row.get(7)? },
        erased_ms: optional_count(row, 8)?,
        fields_set: row.get(9)?,
        mode: row.get(10)?,
        over_threshold: row.get(11)?,
    }))
}

fn post_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Row> {
    Ok(Row::Post(PostRow {
        id: row.get(0)?,
        author: row.get(1)?,
        external_id: row.get(2)?,
        content: Content { text: row.get(3)?, media: row.get(4)?, data: row.get(5)? },
        visibility: row.get(6)?,
        parent: row.get::<_, Option<_>>(7)?.zip(row.get(8)?),
        edited_ms: optional_count(row, 9)?,
        is_deleted: row.get(10)?,
        fingerprint: row.get(11)?,
    }))
}
