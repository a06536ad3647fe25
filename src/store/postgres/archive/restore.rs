//! Fills an empty schema in one transaction, which takes the write lock only at its end.

use serde_json::{Value, json};
use tokio_postgres::Client;

use crate::store::archive::{Head, Restored, Row, Rows, refuse_contradiction};
use crate::store::postgres::columns::{Param, tie_kind, typed};
use crate::store::postgres::pool::{Pool, begin_unhurried};
use crate::store::postgres::rows::Columns;
use crate::store::{Result, codes};

const BATCH_BYTES: usize = 1 << 20;

pub async fn run(
    pool: &Pool,
    db: &Client,
    head: &Head,
    rows: Rows,
    now_ms: u64,
) -> Result<Restored> {
    let call = async |sql: &str, params: &[&dyn Param]| {
        db.query_typed_one(&pool.qualify(sql), &typed(params)).await
    };
    db.batch_execute(&begin_unhurried()).await?;
    let before = call("SELECT fanline.fn_state(), EXISTS (SELECT FROM fanline.users)", &[]).await?;
    if before.try_get(1)? {
        return Ok(Restored::of_used_store(Columns::of(&before, 0).log_state()?, head));
    }

    let (mut users, mut last_number, mut batch) = (0_i64, 0, String::new());
    let mut rows = rows.map(|row| {
        if let Ok(Row::User(user)) = &row {
            (users, last_number) = (users + 1, user.key.number().max(last_number));
        }
        row.map(as_json)
    });
    let mut next = rows.next().transpose()?;
    while let Some((table, row)) = next {
        batch.extend([if batch.is_empty() { "[" } else { "," }, &row.to_string()]);
        next = rows.next().transpose()?;
        if batch.len() >= BATCH_BYTES || next.as_ref().is_none_or(|(other, _)| *other != table) {
            let batch = std::mem::take(&mut batch) + "]";
            call("SELECT fanline.fn_restore_rows($1, $2::json)", params![table, batch]).await?;
        }
    }
    drop(rows);
    refuse_contradiction(call("SELECT fanline.fn_restore_check()", &[]).await?.try_get(0)?)?;
    let (last_number, key) = (i64::from(last_number), head.cursor_key.to_vec());
    let state = codes::state_numbers(&head.log).to_vec();
    let given = params![users, last_number, state, key, now_ms.cast_signed()];
    call("SELECT fanline.fn_restore_finish($1, $2, $3, $4, $5)", given).await?;
    db.batch_execute("COMMIT").await?;
    Ok(Restored::Now)
}

/// With its table, as `fn_restore_rows` takes them.
fn as_json(row: Row) -> (&'static str, Value) {
    match row {
        Row::User(user) => (
            "users",
            json!({
                "key": user.key.get(), "id": user.id.as_str(), "name": user.name,
                "avatar_url": user.avatar_url, "data": user.data, "locked": user.state.locked,
                "suspended": user.state.suspended, "erasing": user.state.erasing,
                "erased_ms": user.erased_ms, "fields_set": user.fields_set,
                "mode": codes::mode_name(user.mode), "over_threshold": user.over_threshold,
            }),
        ),
        Row::Tie(tie, from, to) => (
            "ties",
            json!({ "actor": from.as_str(), "kind": tie_kind(tie), "target": to.as_str() }),
        ),
        Row::Post(post) => (
            "posts",
            json!({
                "id": post.id.get(), "author": post.author.as_str(), "external_id": post.external_id,
                "text": post.content.text, "media": post.content.media, "data": post.content.data,
                "visibility": codes::visibility_number(post.visibility),
                "parent": post.parent.as_ref().map(|(id, _)| id.get()),
                "parent_author": post.parent.as_ref().map(|(_, author)| author.as_str()),
                "edited_ms": post.edited_ms, "deleted": post.is_deleted, "fingerprint": post.fingerprint,
            }),
        ),
        Row::Like { user, post, liked_ms } => {
            ("likes", json!({ "actor": user.as_str(), "post": post.get(), "liked_ms": liked_ms }))
        }
        Row::Key { user, key, post, visibility } => (
            "keys",
            json!({
                "author": user.as_str(), "key": key, "post": post.get(),
                "visibility": codes::visibility_number(visibility),
            }),
        ),
    }
}
