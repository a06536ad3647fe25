//! One SQLite transaction, as a source of rows and as a session.

use rusqlite::Connection;

use super::statements;
use crate::store::Result;
use crate::store::backend::Session;
use crate::store::tables::{Answer, Changes, Lookup, Source, TABLES, Table};

/// It is rolled back unless it is [finished](Session::finish).
pub struct Transaction<'a> {
    db: &'a Connection,
    /// Each index that was dropped for a bulk load, with the statement that builds it again.
    dropped_indexes: Vec<(&'static Table, String)>,
    /// Tables that are known to have no rows. An import would otherwise search several for each user.
    empty_tables: Vec<&'static Table>,
}

impl<'a> Transaction<'a> {
    pub fn for_reading(db: &'a Connection) -> Result<Self> {
        Self::begin(db, "BEGIN")
    }

    pub fn for_writing(db: &'a Connection) -> Result<Self> {
        Self::begin(db, "BEGIN IMMEDIATE")
    }

    pub fn for_loading(db: &'a Connection) -> Result<Self> {
        let mut transaction = Self::for_writing(db)?;
        for &table in TABLES {
            if !transaction.has_more_rows_than(table, 0)? {
                transaction.empty_tables.push(table);
            }
        }
        Ok(transaction)
    }

    fn has_more_rows_than(&self, table: &Table, rows: u64) -> Result<bool> {
        let sql = format!("SELECT 1 FROM {} LIMIT 1 OFFSET ?", table.name);
        Ok(self.db.prepare(&sql)?.exists([rows.cast_signed()])?)
    }

    fn begin(db: &'a Connection, sql: &str) -> Result<Self> {
        db.prepare_cached(sql)?.execute([])?;
        Ok(Self { db, dropped_indexes: Vec::new(), empty_tables: Vec::new() })
    }

    pub fn apply(&mut self, changes: &Changes) -> Result<()> {
        self.empty_tables.retain(|&table| changes.rows.iter().all(|change| change.table != table));
        Ok(statements::apply(self.db, changes)?)
    }

    fn rebuild_indexes(&mut self, is_needed: impl Fn(&Table) -> bool) -> Result<()> {
        for (_, sql) in self.dropped_indexes.extract_if(.., |(table, _)| is_needed(table)) {
            self.db.execute_batch(&sql)?;
        }
        Ok(())
    }
}

impl Source for Transaction<'_> {
    fn fetch(&mut self, lookup: Lookup) -> Result<Answer> {
        if matches!(lookup, Lookup::Range(range) if self.empty_tables.contains(&range.order.table))
        {
            return Ok(Answer::default());
        }
        let indexed = match &lookup {
            Lookup::ByAlternateKey(table, _) => Some(*table),
            Lookup::Range(range) => range.order.index.and(Some(range.order.table)),
            Lookup::LogState | Lookup::ByKey(..) => None,
        };
        self.rebuild_indexes(|table| Some(table) == indexed)?;
        Ok(statements::fetch(self.db, &lookup)?)
    }

    fn is_complete(&self) -> bool {
        true
    }
}

impl Session for Transaction<'_> {
    fn is_atomic(&self) -> bool {
        true
    }

    fn run_read(&mut self, query: &mut dyn FnMut(&mut dyn Source) -> Result<()>) -> Result<()> {
        query(self)
    }

    fn run_write(
        &mut self,
        decide: &mut dyn FnMut(&mut dyn Source) -> Result<Changes>,
    ) -> Result<()> {
        let changes = decide(self)?;
        self.apply(&changes)
    }

    /// Rows come in their table's order, but in none of its indexes'. If they will more than double
    /// the table, it is much faster to drop the indexes, and to build them when they are next needed.
    fn expect_rows(&mut self, table: &'static Table, rows: u64) -> Result<()> {
        let indexes = "SELECT name, sql FROM sqlite_schema
            WHERE type = 'index' AND tbl_name = ? AND sql NOT NULL";
        let indexes: Vec<(String, String)> = (self.db.prepare(indexes)?)
            .query_map([table.name], |row| row.try_into())?
            .collect::<rusqlite::Result<_>>()?;
        if rows == 0 || indexes.is_empty() || self.has_more_rows_than(table, rows)? {
            return Ok(());
        }
        for (name, sql) in indexes {
            self.db.execute_batch(&format!("DROP INDEX \"{}\"", name.replace('"', "\"\"")))?;
            self.dropped_indexes.push((table, sql));
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.rebuild_indexes(|_| true)?;
        self.db.prepare_cached("COMMIT")?.execute([])?;
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !self.db.is_autocommit() {
            // If even this fails, the next transaction cannot begin, and reports why.
            drop(self.db.prepare_cached("ROLLBACK").and_then(|mut it| it.execute([])));
        }
    }
}
