//! Creates a database, or brings an older one up to date.

use rusqlite::{Connection, TransactionBehavior};

use crate::store::sql::log_upgrade;

/// Entry `n` takes the format from version `n` to `n + 1`. A released entry never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("sql/001_initial.sql"),
    include_str!("sql/002_ranking.sql"),
    include_str!("sql/003_tuning.sql"),
    include_str!("sql/004_rows.sql"),
    include_str!("sql/005_sources.sql"),
    include_str!("sql/006_notifications.sql"),
];

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"Fanl");

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "it has format version {0} and this Fanline reads up to {known}; use a newer release",
        known = MIGRATIONS.len()
    )]
    Newer(u32),
    #[error("it is of an older release; serve it once with this one first")]
    Older,
    #[error("it is another program's database")]
    Foreign,
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

/// The format's version, and the migrations that it lacks.
fn survey(db: &Connection) -> Result<(u32, &'static [&'static str]), OpenError> {
    let application: i32 = db.pragma_query_value(None, "application_id", |row| row.get(0))?;
    let version: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let is_blank = !db.prepare("SELECT 1 FROM sqlite_schema")?.exists([])? && version == 0;
    if application != APPLICATION_ID && !is_blank {
        return Err(OpenError::Foreign);
    }
    Ok((version, MIGRATIONS.get(version as usize..).ok_or(OpenError::Newer(version))?))
}

pub fn check_is_current(db: &Connection) -> Result<(), OpenError> {
    if survey(db)?.1.is_empty() { Ok(()) } else { Err(OpenError::Older) }
}

/// Runs every missing migration in one transaction. A database that it refuses is left untouched.
pub fn migrate(db: &mut Connection) -> Result<(), OpenError> {
    let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let (version, missing) = survey(&tx)?;
    for (reached, migration) in (version + 1..).zip(missing) {
        tx.execute_batch(migration)?;
        tx.pragma_update(None, "user_version", reached)?;
        tx.pragma_update(None, "application_id", APPLICATION_ID)?;
    }
    tx.commit()?;
    log_upgrade(db.path().unwrap_or_default(), version as usize, missing.len());
    Ok(())
}
