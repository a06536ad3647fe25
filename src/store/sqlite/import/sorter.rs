//! Checks any number of posts against each other and puts them in date order, in bounded memory.

use rusqlite::{Connection, params};

use crate::model::{Content, Draft, PostId, PostRef, UserKey};
use crate::store::sqlite::columns;
use crate::store::{DatedPost, Finding, Result};

/// A temporary database, which SQLite removes however the process ends.
pub struct Sorter {
    db: Connection,
    pub rows: u64,
    may_have_orphans: bool,
    keep_orphans: bool,
}

impl Sorter {
    pub fn new(keep_orphans: bool) -> Result<Self> {
        let db = Connection::open("")?;
        db.execute_batch(include_str!("../sql/sorter_begin.sql"))?;
        Ok(Self { db, rows: 0, may_have_orphans: false, keep_orphans })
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

    /// Notes a row whose external id belongs to another stored post.
    /// `finding` is a name that [`Finding::named`] knows.
    pub fn add_finding(&self, line: u64, finding: &str, external_id: &str) -> Result<()> {
        self.db.prepare_cached("INSERT INTO findings VALUES (?, ?, ?)")?.execute((
            line.cast_signed(),
            finding,
            external_id,
        ))?;
        Ok(())
    }

    /// Drops the posts that repeat an external id, and the replies without a clear parent. Then
    /// visits every finding, in the order of the lines.
    pub fn check(&self, mut visit: impl FnMut(u64, Finding) -> Result<()>) -> Result<()> {
        self.db.execute_batch(include_str!("../sql/sorter_drop_repeats.sql"))?;
        if self.may_have_orphans {
            if self.keep_orphans {
                self.db.execute_batch(include_str!("../sql/sorter_keep_orphans.sql"))?;
            }
            self.db.execute_batch(include_str!("../sql/sorter_drop_orphans.sql"))?;
        }
        let mut select =
            self.db.prepare("SELECT line, finding, external_id FROM findings ORDER BY line")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            let name: String = row.get(1)?;
            visit(columns::count(row, 0)?, Finding::named(&name, row.get(2)?)?)?;
        }
        Ok(())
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

    pub fn links(&self, mut visit: impl FnMut(PostId, String) -> Result<()>) -> Result<()> {
        let mut select = self.db.prepare("SELECT reply, parent FROM links")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            visit(row.get(0)?, row.get(1)?)?;
        }
        Ok(())
    }
}
