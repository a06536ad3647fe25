//! [`Archive`] on PostgreSQL.

mod export;
mod restore;

use async_trait::async_trait;

use super::PostgresStore;
use super::columns::{after, limit};
use crate::model::{Position, UserId, UserKey};
use crate::store::archive::{Archive, Entry, Head, Restored, Rows, Sink};
use crate::store::{Result, Seen};

#[async_trait]
impl Archive for PostgresStore {
    async fn export(&self, user: Option<UserKey>, sink: Sink) -> Result<()> {
        export::run(&self.reads, &*self.reads.own_connection().await?, user, sink).await
    }

    async fn restore(&self, head: Head, rows: Rows, now_ms: u64) -> Result<Restored> {
        let db = self.writes.own_connection().await?;
        restore::run(&self.writes, &db, &head, rows, now_ms).await
    }

    async fn readers_after(
        &self,
        last: Option<UserKey>,
        most: usize,
    ) -> Result<Vec<(UserKey, UserId)>> {
        let sql = "SELECT key, id FROM fanline.users WHERE key > $1 AND following_count > 0
            ORDER BY key LIMIT $2";
        self.reads
            .all(sql, params![after(last), limit(most)], |row| Ok((row.get()?, row.get()?)))
            .await
    }

    async fn count_readers(&self) -> Result<u64> {
        let sql =
            self.reads.qualify("SELECT count(*) FROM fanline.users WHERE following_count > 0");
        let count = self.reads.own_connection().await?.query_typed_one(&sql, &[]).await?;
        Ok(count.try_get::<_, i64>(0)?.cast_unsigned())
    }

    async fn defined_feed(
        &self,
        reader: UserKey,
        through: Position,
        most: usize,
    ) -> Result<Seen<Vec<Entry>>> {
        let (call, given) =
            ("fanline.fn_defined_feed($1, $2, $3)", params![reader, through, limit(most)]);
        self.reads.seen(call, given, |row| Ok((row.get()?, row.optional_count()?))).await
    }
}
