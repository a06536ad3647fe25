//! Rows come in their table's order but in none of its indexes'. If they will more than double the
//! table, building the indexes anew afterwards is much faster than keeping them up.

use rusqlite::{Connection, Result};

/// An index that has been dropped.
#[must_use]
pub struct Index {
    sql: String,
}

impl Index {
    /// Drops a table's indexes, unless it has more than so many rows.
    pub fn drop_all(db: &Connection, table: &str, rows: u64) -> Result<Vec<Self>> {
        let indexes: Vec<(String, String)> = db
            .prepare("SELECT name, sql FROM sqlite_schema WHERE type = 'index' AND tbl_name = ? AND sql NOT NULL")?
            .query_map([table], |row| row.try_into())?
            .collect::<Result<_>>()?;
        let is_larger = format!("SELECT 1 FROM {table} LIMIT 1 OFFSET ?");
        if rows == 0
            || indexes.is_empty()
            || db.prepare(&is_larger)?.exists([rows.cast_signed()])?
        {
            return Ok(Vec::new());
        }
        let drop = |(name, sql): (String, _)| {
            db.execute_batch(&format!("DROP INDEX \"{}\"", name.replace('"', "\"\"")))?;
            Ok(Self { sql })
        };
        indexes.into_iter().map(drop).collect()
    }

    pub fn build(self, db: &Connection) -> Result<()> {
        db.execute_batch(&self.sql)
    }
}
