//! The posts table.

use rusqlite::{Connection, OptionalExtension, Result};

use super::columns::{self, count};
use crate::model::{
    Content, Draft, Parent, Post, PostCounts, PostId, PostRef, Span, UserKey, Visibility,
};

pub fn insert(
    db: &Connection,
    id: PostId,
    author: UserKey,
    draft: &Draft,
    parent: Option<Parent>,
) -> Result<()> {
    let Draft { external_id, content, visibility, fingerprint, .. } = draft;
    let Content { text, media, data } = content;
    let (parent, answered) = parent.map(|parent| (parent.post, parent.author)).unzip();
    let row =
        (id, author, visibility, parent, answered, fingerprint, external_id, text, media, data);
    db.prepare_cached(
        "INSERT INTO posts (id, author, visibility, parent, parent_author,
             fingerprint, external_id, text, media, data)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )?
    .execute(row)
    .map(drop)
}

/// A post as an erasure leaves it.
pub fn insert_erased(
    db: &Connection,
    id: PostId,
    author: UserKey,
    external_id: &str,
) -> Result<()> {
    db.prepare_cached(
        "INSERT INTO posts (id, author, deleted, visibility, external_id) VALUES (?, ?, 1, ?, ?)",
    )?
    .execute((id, author, Visibility::Private, external_id))
    .map(drop)
}

/// Saves what an edit can change.
pub fn update(db: &Connection, post: &Post) -> Result<()> {
    let Content { text, media, data } = &post.content;
    db.prepare_cached(
        "UPDATE posts SET text = ?, media = ?, data = ?, visibility = ?, edited_ms = ? WHERE id = ?",
    )?
    .execute((text, media, data, post.visibility, post.edited_ms.map(u64::cast_signed), post.id))
    .map(drop)
}

pub fn set_parent(db: &Connection, id: PostId, parent: Parent) -> Result<()> {
    db.prepare_cached("UPDATE posts SET parent = ?, parent_author = ? WHERE id = ?")?
        .execute((parent.post, parent.author, id))
        .map(drop)
}

/// Amounts to add to a post's counts.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub likes: i64,
    pub replies: i64,
}

pub fn add_counts(db: &Connection, id: PostId, add: Counts) -> Result<()> {
    db.prepare_cached(
        "UPDATE posts SET like_count = like_count + ?, reply_count = reply_count + ? WHERE id = ?",
    )?
    .execute((add.likes, add.replies, id))
    .map(drop)
}

pub fn delete(db: &Connection, id: PostId) -> Result<()> {
    db.prepare_cached(
        "UPDATE posts SET deleted = 1, text = NULL, media = NULL, data = NULL WHERE id = ?",
    )?
    .execute([id])
    .map(drop)
}

/// Removes the hashes that an author's deleted posts keep, since a guess at the text can be checked
/// against one. Returns how many.
pub fn forget_fingerprints(db: &Connection, author: UserKey, limit: usize) -> Result<usize> {
    db.prepare_cached(
        "UPDATE posts SET fingerprint = NULL WHERE id IN (SELECT id FROM posts INDEXED BY posts_deleted
             WHERE author = ? AND deleted = 1 AND fingerprint IS NOT NULL LIMIT ?)",
    )?
    .execute((author, columns::limit(limit)))
}

pub fn get(db: &Connection, id: PostId) -> Result<Option<Post>> {
    db.prepare_cached(
        "SELECT author, external_id, text, media, posts.data, visibility, edited_ms,
             like_count, reply_count, parent, parent_author, users.id
         FROM posts LEFT JOIN users ON key = parent_author WHERE posts.id = ? AND deleted = 0",
    )?
    .query_one([id], |row| {
        let reply_to = match row.get(9)? {
            Some(post) => Some((Parent { post, author: row.get(10)? }, row.get(11)?)),
            None => None,
        };
        Ok(Post {
            id,
            author: row.get(0)?,
            external_id: row.get(1)?,
            content: Content { text: row.get(2)?, media: row.get(3)?, data: row.get(4)? },
            visibility: row.get(5)?,
            edited_ms: row.get::<_, Option<_>>(6)?.map(i64::cast_unsigned),
            counts: PostCounts { likes: count(row, 7)?, replies: count(row, 8)? },
            reply_to,
        })
    })
    .optional()
}

/// The post, deleted or not, that has this external id.
pub fn find(db: &Connection, external_id: &str) -> Result<Option<PostId>> {
    db.prepare_cached("SELECT id FROM posts WHERE external_id = ?")?
        .query_one([external_id], |row| row.get(0))
        .optional()
}

/// The id that a reference stands for, which need not be a post's.
pub fn resolve(db: &Connection, post: &PostRef) -> Result<Option<PostId>> {
    match post {
        PostRef::Id(id) => Ok(Some(*id)),
        PostRef::External(external_id) => find(db, external_id),
    }
}

/// The author of a post that has a row, and whether it is deleted.
pub fn author(db: &Connection, id: PostId) -> Result<(UserKey, bool)> {
    db.prepare_cached("SELECT author, deleted FROM posts WHERE id = ?")?
        .query_one([id], |row| row.try_into())
}

pub fn external_id(db: &Connection, id: PostId) -> Result<Option<String>> {
    db.prepare_cached("SELECT external_id FROM posts WHERE id = ? AND external_id IS NOT NULL")?
        .query_one([id], |row| row.get(0))
        .optional()
}

pub fn reply_ids(db: &Connection, parent: PostId, span: Span, limit: usize) -> Result<Vec<PostId>> {
    db.prepare_cached(
        "SELECT id FROM posts INDEXED BY posts_by_parent
         WHERE parent = ? AND id > ? AND id <= ? AND deleted = 0 ORDER BY id LIMIT ?",
    )?
    .query_map((parent, span.above, span.through, columns::limit(limit)), |row| row.get(0))?
    .collect()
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
    let (limit, mut ids) = (columns::limit(limit), Vec::new());
    let list = |author| {
        let mut rows = select.query((author, span.above, span.through, limit))?;
        ids.clear();
        while let Some(row) = rows.next()? {
            ids.push(row.get(0)?);
        }
        Ok(ids.clone())
    };
    authors.iter().map(list).collect()
}
