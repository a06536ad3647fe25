//! Bulk loading beside live nodes. The rows are copied into tables of their own and checked there,
//! and then added in short steps under the write lock, so that live writes go on in between.

mod stage;

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Row, SimpleQueryMessage};

use super::HAS_RUNNING_NODES;
use super::columns::{Param, typed};
use super::pool::{Pool, begin_unhurried};
use super::rows::Columns;
use crate::store::{Finding, Import, Imported, Result, StoreError};

/// Each with the table that numbers its rows.
const PARTS: [(&str, &str); 5] = [
    ("users", "import_users_plan"),
    ("profiles", "import_profiles"),
    ("ties", "import_ties_plan"),
    ("likes", "import_likes_plan"),
    ("posts", "import_posts_plan"),
];
const FIRST_STEP_ROWS: i64 = 2_000;
/// About how long a step holds up live writes.
const STEP_TIME: Duration = Duration::from_millis(300);

struct Importer<'a> {
    pool: &'a Pool,
    db: &'a Client,
    run: i64,
    import: Import,
    placed: u64,
    imported: Imported,
}

/// However it ends, its two connections close, which ends their transactions.
pub async fn run(pool: &Pool, import: Import) -> Result<Imported> {
    let (lock, db) = (pool.own_connection().await?, pool.own_connection().await?);
    // A transaction's lock, because a session's would not survive a pooler.
    lock.batch_execute(&begin_unhurried()).await?;
    // A simple query, because the other kind keeps its snapshot, and so holds up vacuuming.
    let locked =
        lock.simple_query(&pool.qualify("SELECT WHERE fanline.fn_import_try_lock()")).await?;
    if !locked.iter().any(|message| matches!(message, SimpleQueryMessage::Row(_))) {
        return Err(StoreError::new("another import is running; imports go one at a time"));
    }
    let (run, placed, imported) = (fastrand::i64(..), 0, Imported::default());
    let mut importer = Importer { pool, db: &db, run, import, placed, imported };
    let result = importer.load().await;
    lock.batch_execute("COMMIT").await?;
    result
}

impl Importer<'_> {
    async fn query(&mut self, sql: &str, params: &[&dyn Param]) -> Result<Row> {
        Ok(self.db.query_typed_one(&self.pool.qualify(sql), &typed(params)).await?)
    }

    async fn unhurried(&mut self, sql: &str) -> Result<()> {
        let sql = format!("{}; {}; COMMIT", begin_unhurried(), self.pool.qualify(sql));
        Ok(self.db.batch_execute(&sql).await?)
    }

    async fn load(&mut self) -> Result<Imported> {
        self.db.batch_execute(&begin_unhurried()).await?;
        let run = self.run;
        self.query("SELECT fanline.fn_import_begin($1)", params![run]).await?;
        if !stage::all(self.pool, self.db, &mut self.import.parts).await? {
            return Ok(Imported::default());
        }
        let keep_orphans = self.import.keep_orphans;
        self.query("SELECT fanline.fn_import_check($1)", params![keep_orphans]).await?;
        self.report_findings().await?;
        self.db.batch_execute("COMMIT").await?;

        for (part, table) in PARTS {
            self.unhurried(&format!("SELECT fanline.fn_import_plan_{part}()")).await?;
            let last = self
                .query(&format!("SELECT coalesce(max(n), 0) FROM fanline.{table}"), &[])
                .await?;
            self.add(part, last.try_get(0)?).await?;
        }
        self.unhurried("SELECT fanline.fn_import_clear()").await?;
        if self.imported.added > 0 {
            self.unhurried("ANALYZE fanline.users, fanline.ties, fanline.posts, fanline.likes")
                .await?;
        }
        Ok(self.imported)
    }

    async fn report_findings(&mut self) -> Result<()> {
        let sql = self.pool.qualify("SELECT * FROM fanline.import_findings ORDER BY line");
        let mut findings = pin!(self.db.query_typed_raw(&sql, typed(&[])).await?);
        while let Some(row) = findings.try_next().await? {
            let mut row = Columns::of(&row, 0);
            let (line, kind, id): (_, &str, _) = (row.count()?, row.get()?, row.get()?);
            let finding = Finding::named(kind, id)?;
            self.imported.invalid += u64::from(finding.is_invalid());
            (self.import.report)(line, finding)?;
        }
        Ok(())
    }

    /// Adds a part's rows, in steps whose size follows the store's speed.
    async fn add(&mut self, part: &str, last: i64) -> Result<()> {
        let sql = self.pool.qualify("SELECT * FROM fanline.fn_import_step($1, $2, $3, $4, $5)");
        let (mut done, mut size, run) = (0, FIRST_STEP_ROWS, self.run);
        while done < last {
            let (began, now_ms) = (Instant::now(), self.import.clock.now_ms().cast_signed());
            match self
                .db
                .query_typed_one(&sql, &typed(params![run, part, done, done + size, now_ms]))
                .await
            {
                Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                    self.pool.evict_stalled().await?;
                }
                step => {
                    self.count(Columns::of(&step?, 0))?;
                    done += size;
                    let factor = STEP_TIME.div_duration_f64(began.elapsed()).min(2.0);
                    size = ((size as f64 * factor) as i64).max(FIRST_STEP_ROWS);
                    self.make_way(began.elapsed()).await?;
                }
            }
        }
        Ok(())
    }

    /// Leaves running nodes a third of the time, since each takes only a batch between two steps.
    async fn make_way(&mut self, step: Duration) -> Result<()> {
        if self.query(HAS_RUNNING_NODES, &[]).await?.try_get(0)? {
            tokio::time::sleep(step.min(STEP_TIME) / 2).await;
        }
        Ok(())
    }

    fn count(&mut self, mut step: Columns<'_>) -> Result<()> {
        self.placed += step.count()?;
        self.imported.added += step.count()?;
        self.imported.moot += step.count()?;
        self.imported.of_erased_users += step.count()?;
        (self.import.progress)(self.placed);
        let mut stay_open = step.get::<Vec<i64>>()?.into_iter();
        stay_open
            .try_for_each(|line| (self.import.report)(line.cast_unsigned(), Finding::StaysOpen))
    }
}
