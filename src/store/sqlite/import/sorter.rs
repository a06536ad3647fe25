//! Checks any number of posts against each other and puts them in date order, in bounded memory.

use rusqlite::types::FromSql;
use rusqlite::{Connection, params};

use crate::model::{Content, Draft, PostId, PostRef, UserKey};
use crate::store::sqlite::columns;
use crate::store::{DatedPost, Result};

/// A temporary database, which SQLite removes however the process ends.
pub struct Sorter {
    db: Connection,
    pub rows: u64,
    may_have_orphans: bool,
}

impl Sorter {
    pub fn new() -> Result<Self> {
        let db = Connection::open("")?;
        db.execute_batch(include_str!("../sql/sorter_begin.sql"))?;
        Ok(Self { db, rows: 0, may_have_orphans: false })
    }

    /// A reply awaits its parent if that is not stored yet.
    pub fn add(
        &mut self,
        DatedPost { line, created_ms, draft, .. }: &DatedPost,
        author: UserKey,
        parent: Option<&str>,
        awaits_parent: bool,
    ) -> Result<()> {
        self.rows += 1;
        self.may_have_orphans |= awaits_parent;
        self.db
            .prepare_cached("INSERT INTO staged VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
            .execute(params![
                line.cast_signed(),
                awaits_parent,
                created_ms.cast_signed(),
                author,
                draft.fingerprint,
                draft.external_id,
                parent,
                draft.visibility,
                draft.content.text,
                draft.content.media,
                draft.content.data,
            ])?;
        Ok(())
    }

    /// Of the posts that share an external id, keeps the one added first. Visits the line and id of
    /// each other one that differs from it.
    pub fn drop_repeats(&self, mut visit: impl FnMut(u64, String) -> Result<()>) -> Result<()> {
        self.db.execute_batch(include_str!("../sql/sorter_drop_repeats.sql"))?;
        self.each("SELECT * FROM clashes", |line: i64, id| visit(line.cast_unsigned(), id))
    }

    /// Drops the replies that no chain of parents leads away from, and visits their line and parent.
    pub fn drop_orphans(&self, mut visit: impl FnMut(u64, String) -> Result<()>) -> Result<()> {
        if !self.may_have_orphans {
            return Ok(());
        }
        self.db.execute_batch(include_str!("../sql/sorter_drop_orphans.sql"))?;
        let orphans = "SELECT line, parent FROM orphans ORDER BY line";
        self.each(orphans, |line: i64, parent| visit(line.cast_unsigned(), parent))
    }

    /// Visits the posts by date, and then in the order they were added.
    pub fn by_date(&self, mut visit: impl FnMut(u64, UserKey, Draft) -> Result<()>) -> Result<()> {
        let mut sorted = self.db.prepare(
            "SELECT created_ms, author, fingerprint, external_id, parent, visibility, text, media, data
             FROM staged ORDER BY created_ms, rowid",
        )?;
        let mut rows = sorted.query([])?;
        while let Some(row) = rows.next()? {
            let draft = Draft {
                fingerprint: row.get(2)?,
                external_id: row.get(3)?,
                reply_to: row.get::<_, Option<_>>(4)?.map(PostRef::External),
                visibility: row.get(5)?,
                content: Content { text: row.get(6)?, media: row.get(7)?, data: row.get(8)? },
            };
            visit(columns::count(row, 0)?, row.get(1)?, draft)?;
        }
        Ok(())
    }

    pub fn add_link(&self, reply: PostId, parent: &str) -> Result<()> {
        self.db.prepare_cached("INSERT INTO links VALUES (?, ?)")?.execute((reply, parent))?;
        Ok(())
    }

    pub fn links(&self, visit: impl FnMut(PostId, String) -> Result<()>) -> Result<()> {
        self.each("SELECT reply, parent FROM links", visit)
    }

    fn each<T: FromSql>(
        &self,
        query: &str,
        mut visit: impl FnMut(T, String) -> Result<()>,
    ) -> Result<()> {
        let mut select = self.db.prepare(query)?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            visit(row.get(0)?, row.get(1)?)?;
        }
        Ok(())
    }
}
