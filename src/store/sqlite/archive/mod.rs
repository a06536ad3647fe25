//! [`Archive`] on SQLite.

mod export;
mod restore;

use async_trait::async_trait;

use super::columns::{self, count, optional_count};
use super::{SqliteStore, begin_write};
use crate::model::{Position, UserId, UserKey};
use crate::store::archive::{Archive, Entry, Head, Restored, Rows, Sink};
use crate::store::{Result, Seen};

#[async_trait]
impl Archive for SqliteStore {
    async fn export(&self, user: Option<UserKey>, sink: Sink) -> Result<()> {
        self.readers.run(move |db| export::run(&*db.transaction()?, user, sink)).await
    }

    async fn restore(&self, head: Head, rows: Rows, now_ms: u64) -> Result<Restored> {
        self.writer.run(move |db| restore::run(begin_write(db)?, &head, rows, now_ms)).await
    }

    async fn readers_after(
        &self,
        after: Option<UserKey>,
        limit: usize,
    ) -> Result<Vec<(UserKey, UserId)>> {
        self.read(move |db| {
            db.prepare_cached(
                "SELECT key, id FROM users WHERE key > ? AND following_count ORDER BY key LIMIT ?",
            )?
            .query_map((columns::after(after), columns::limit(limit)), |row| row.try_into())?
            .collect()
        })
        .await
    }

    async fn count_readers(&self) -> Result<u64> {
        let sql = "SELECT count(*) FROM users WHERE following_count";
        self.read(|db| db.query_one(sql, [], |row| count(row, 0))).await
    }

    async fn defined_feed(
        &self,
        reader: UserKey,
        through: Position,
        limit: usize,
    ) -> Result<Seen<Vec<Entry>>> {
        self.read_seen(move |db| {
            db.prepare_cached(include_str!("../sql/defined_feed.sql"))?
                .query_map((reader, through, columns::limit(limit)), |row| {
                    Ok((row.get(0)?, optional_count(row, 1)?))
                })?
                .collect()
        })
        .await
    }
}
