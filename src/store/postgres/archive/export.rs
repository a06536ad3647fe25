//! Streams every table from one read-only transaction.

use std::pin::pin;

use futures_util::TryStreamExt;
use tokio_postgres::Client;

use crate::model::{Account, Content, Tie, UserKey};
use crate::store::Result;
use crate::store::archive::{Head, Part, PostRow, Row, Sink, UserRow};
use crate::store::postgres::columns::{tie_kind, typed};
use crate::store::postgres::pool::{NO_TIMEOUTS, Pool};
use crate::store::postgres::rows::Columns;

struct Exporter<'a> {
    pool: &'a Pool,
    db: &'a Client,
    user: Option<UserKey>,
    sink: Sink,
}

impl Exporter<'_> {
    /// `$1` is the one user, or null.
    async fn send(&mut self, sql: &str, read: impl Fn(Columns<'_>) -> Result<Row>) -> Result<()> {
        let sql = self.pool.qualify(sql);
        let mut rows = pin!(self.db.query_typed_raw(&sql, typed(params![self.user])).await?);
        while let Some(row) = rows.try_next().await? {
            (self.sink)(Part::Row(read(Columns::of(&row, 0))?))?;
        }
        Ok(())
    }
}

pub async fn run(pool: &Pool, db: &Client, user: Option<UserKey>, mut sink: Sink) -> Result<()> {
    db.batch_execute(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; {NO_TIMEOUTS}"))
        .await?;
    let head = pool.qualify("SELECT fanline.fn_state(), cursor_key FROM fanline.state");
    let head = db.query_typed_one(&head, &[]).await?;
    let mut head = Columns::of(&head, 0);
    sink(Part::Head(Head { log: head.log_state()?, cursor_key: head.cursor_key()? }))?;

    let mut exporter = Exporter { pool, db, user, sink };
    let users = "SELECT id, name, avatar_url, locked, suspended, erasing, key, data, erased_ms,
            fields_set, mode, over_threshold
        FROM fanline.users WHERE $1 IS NULL OR key = $1 ORDER BY key";
    exporter.send(users, user_row).await?;
    for tie in Tie::ALL {
        let ties = format!(
            "SELECT one.id, other.id FROM fanline.ties
             JOIN fanline.users AS one ON one.key = actor JOIN fanline.users AS other ON other.key = target
             WHERE kind = {} AND ($1 IS NULL OR actor = $1 OR (target = $1 AND kind < 2))
             ORDER BY actor, target",
            tie_kind(tie)
        );
        exporter.send(&ties, |mut row| Ok(Row::Tie(tie, row.get()?, row.get()?))).await?;
    }
    let posts =
        "SELECT posts.id, writer.id, external_id, text, media, posts.data, visibility, parent,
            answered.id, edited_ms, deleted, fingerprint
        FROM fanline.posts JOIN fanline.users AS writer ON writer.key = author
        LEFT JOIN fanline.users AS answered ON answered.key = parent_author
        WHERE $1 IS NULL OR author = $1 ORDER BY posts.id";
    exporter.send(posts, post_row).await?;
    let likes = "SELECT id, post, liked_ms FROM fanline.likes JOIN fanline.users ON key = actor
        WHERE $1 IS NULL OR actor = $1 ORDER BY actor, post";
    let like = |mut row: Columns<'_>| {
        Ok(Row::Like { user: row.get()?, post: row.get()?, liked_ms: row.optional_count()? })
    };
    exporter.send(likes, like).await?;
    let keys = "SELECT id, keys.key, post, visibility
        FROM fanline.idempotency_keys AS keys JOIN fanline.users ON users.key = author
        WHERE $1 IS NULL OR author = $1 ORDER BY post";
    let key = |mut row: Columns<'_>| {
        Ok(Row::Key { user: row.get()?, key: row.get()?, post: row.get()?, visibility: row.get()? })
    };
    exporter.send(keys, key).await?;
    Ok(db.batch_execute("COMMIT").await?)
}

fn user_row(mut row: Columns<'_>) -> Result<Row> {
    let Account { id, name, avatar_url, state } = row.account()?;
    Ok(Row::User(UserRow {
        id,
        name,
        avatar_url,
        state,
        key: row.get()?,
        data: row.get()?,
        erased_ms: row.optional_count()?,
        fields_set: row.get::<i32>()? as u8,
        mode: row.get()?,
        over_threshold: row.get()?,
    }))
}

fn post_row(mut row: Columns<'_>) -> Result<Row> {
    Ok(Row::Post(PostRow {
        id: row.get()?,
        author: row.get()?,
        external_id: row.get()?,
        content: Content { text: row.get()?, media: row.get()?, data: row.get()? },
        visibility: row.get()?,
        parent: row.get::<Option<_>>()?.zip(row.get()?),
        edited_ms: row.optional_count()?,
        is_deleted: row.get()?,
        fingerprint: row.get()?,
    }))
}
