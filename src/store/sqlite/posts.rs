//! The posts table.

use rusqlite::{Connection, OptionalExtension, Result};

use super::columns;
use crate::model::{Content, Draft, Post, PostId, Span, UserKey};

pub fn insert(db: &Connection, id: PostId, author: UserKey, draft: &Draft) -> Result<()> {
    let Content { text, media, data } = &draft.content;
    db.prepare_cached(
        "INSERT INTO posts (id, author, fingerprint, external_id, text, media, data)
         VALUES (?, ?, ?, ?, ?, ?, ?)",
    )?
    .execute((id, author, draft.fingerprint, &draft.external_id, text, media, data))
    .map(drop)
}

pub fn erase(db: &Connection, id: PostId) -> Result<()> {
    db.prepare_cached(
        "UPDATE posts SET deleted = 1, text = NULL, media = NULL, data = NULL WHERE id = ?",
    )?
    .execute([id])
    .map(drop)
}

pub fn get(db: &Connection, id: PostId) -> Result<Option<Post>> {
    db.prepare_cached(
        "SELECT author, users.id, external_id, text, media, data
         FROM posts JOIN users ON key = author WHERE posts.id = ? AND deleted = 0",
    )?
    .query_one([id], |row| {
        Ok(Post {
            id,
            author: row.get(0)?,
            author_id: row.get(1)?,
            external_id: row.get(2)?,
            content: Content { text: row.get(3)?, media: row.get(4)?, data: row.get(5)? },
        })
    })
    .optional()
}

/// The post, deleted or not, that holds the draft's external id.
pub fn holder_of_external_id(db: &Connection, draft: &Draft) -> Result<Option<PostId>> {
    let Some(external_id) = &draft.external_id else { return Ok(None) };
    db.prepare_cached("SELECT id FROM posts WHERE external_id = ?")?
        .query_one([external_id], |row| row.get(0))
        .optional()
}

pub fn ids(
    db: &Connection,
    authors: &[UserKey],
    span: Span,
    limit: usize,
) -> Result<Vec<Vec<PostId>>> {
    let mut select = db.prepare_cached(
        "SELECT id FROM posts INDEXED BY posts_by_author
         WHERE author = ? AND id > ? AND id <= ? AND deleted = 0 ORDER BY id DESC LIMIT ?",
    )?;
    let limit = columns::limit(limit);
    authors
        .iter()
        .map(|author| {
            select.query_map((author, span.above, span.through, limit), |row| row.get(0))?.collect()
        })
        .collect()
}
