//! Puts any number of posts in date order, in bounded memory.

use rusqlite::{Connection, Result};

use crate::model::{Content, Draft, UserKey};
use crate::store::sqlite::columns;

/// A temporary database, which SQLite removes however the process ends.
pub struct Sorter {
    db: Connection,
    pub rows: u64,
}

impl Sorter {
    pub fn new() -> Result<Self> {
        let db = Connection::open("")?;
        db.execute_batch(include_str!("../sql/sorter_begin.sql"))?;
        Ok(Self { db, rows: 0 })
    }

    pub fn add(&mut self, created_ms: u64, author: UserKey, draft: &Draft) -> Result<()> {
        let Draft { external_id, content: Content { text, media, data }, fingerprint } = draft;
        self.rows += 1;
        self.db
            .prepare_cached("INSERT INTO staged VALUES (?, ?, ?, ?, ?, ?, ?)")?
            .execute((
                created_ms.cast_signed(),
                author,
                fingerprint,
                external_id,
                text,
                media,
                data,
            ))
            .map(drop)
    }

    /// Visits the posts by date, and then in the order they were added. Of those that share an
    /// external id, it visits only the one added first.
    pub fn drain<E: From<rusqlite::Error>>(
        self,
        mut visit: impl FnMut(u64, UserKey, Draft) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.db.execute_batch(include_str!("../sql/sorter_drop_repeats.sql"))?;
        let mut sorted = self.db.prepare("SELECT * FROM staged ORDER BY created_ms, rowid")?;
        let mut rows = sorted.query([])?;
        while let Some(row) = rows.next()? {
            let content = Content { text: row.get(4)?, media: row.get(5)?, data: row.get(6)? };
            let draft = Draft { fingerprint: row.get(2)?, external_id: row.get(3)?, content };
            visit(columns::count(row, 0)?, row.get(1)?, draft)?;
        }
        Ok(())
    }
}
