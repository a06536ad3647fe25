//! Creates the keyspace and its tables. Any number of nodes may do so at once.

use std::collections::HashMap;
use std::time::Duration;

use super::layout::{Layout, all_layouts, layouts_of_year};
use super::{Keyspace, Traffic, cassandra_error};
use crate::store::cassandra::objects::year_of;
use crate::store::cassandra::records::Id;
use crate::store::{OpenError, Result, StoreError};

/// Each table's comment is this and the store's id.
const COMMENT: &str = "Fanline store ";
/// Cassandra changes its schema slowly, and one change at a time.
const SCHEMA_TIMEOUT: Duration = Duration::from_secs(60);
const COMPACTION: &str = "compaction = {'class': 'UnifiedCompactionStrategy'}";
const HARD_COMPRESSION: &str =
    "compression = {'class': 'ZstdCompressor', 'compression_level': 9, 'chunk_length_in_kb': 64}";

/// The tables that hold no objects: each one's name, its columns, and its own options.
const OTHER_TABLES: [(&str, &str, &str); 4] = [
    (
        "nodes",
        "one int, id bigint, renewed_ms bigint, timelines text, delivers boolean, \
         report frozen<list<bigint>>, PRIMARY KEY (one, id)",
        // Every node reads this partition each second. A lease that comes back after its delete has ended.
        " AND gc_grace_seconds = 0",
    ),
    (
        "timeline_buckets",
        "buckets int, bucket int, generation bigint, small blob, large blob, \
         PRIMARY KEY ((buckets, bucket), generation)",
        " AND CLUSTERING ORDER BY (generation DESC)",
    ),
    (
        "timelines",
        "reader bigint, id bigint, is_floor boolean, generation bigint, rebuild bigint, begun_ms bigint, \
         lifetime int, renewals int, is_ready boolean, PRIMARY KEY (reader, id)",
        " AND CLUSTERING ORDER BY (id DESC)",
    ),
    // It is last, so that a keyspace which has it has all the others.
    (
        "watermark",
        "one int PRIMARY KEY, batch_number bigint, log_offset bigint, checkpoint blob",
        "",
    ),
];

struct ExistingTable {
    comment: String,
    compression: HashMap<String, String>,
}

impl Keyspace {
    async fn existing_tables(&self) -> Result<HashMap<String, ExistingTable>> {
        let cql = "SELECT table_name, comment, compression FROM system_schema.tables WHERE keyspace_name = ?";
        let tables = self
            .rows::<(String, Option<String>, _)>(Traffic::Upkeep, cql, (&self.name,))
            .await?
            .into_iter();
        let table = |(name, comment, compression): (_, Option<_>, _)| {
            (name, ExistingTable { comment: comment.unwrap_or_default(), compression })
        };
        Ok(tables.map(table).collect())
    }

    /// Returns the id of the store whose tables are in the keyspace, if any are, and whether all are.
    pub async fn inspect(&self) -> std::result::Result<(Option<Id>, bool), OpenError> {
        let (tables, mut store_id) = (self.existing_tables().await?, None);
        for (name, table) in &tables {
            let id = table.comment.strip_prefix(COMMENT).and_then(|id| id.parse().ok());
            store_id = Some(id.ok_or_else(|| {
                OpenError::Unfit(format!(
                    "the keyspace {} has the table {name}, which is not Fanline's; give Fanline a keyspace of its own",
                    self.name
                ))
            })?);
        }
        Ok((store_id, tables.contains_key("watermark")))
    }

    async fn change_schema(&self, cql: &str) -> Result<()> {
        let mut statement = self.statement(cql);
        statement.set_request_timeout(Some(SCHEMA_TIMEOUT));
        let call = self.session.get_session().query_unpaged(statement, ());
        let answer = tokio::time::timeout(SCHEMA_TIMEOUT, call).await;
        answer
            .map_err(|_| StoreError::new("Cassandra's nodes did not agree on the schema in time"))?
            .map_err(cassandra_error)?;
        Ok(())
    }

    /// Two nodes that created one table at once would each give it a random id, which Cassandra cannot
    /// reconcile. So the id is derived from the store's.
    async fn create_table(
        &self,
        store_id: Id,
        name: &str,
        columns: &str,
        options: &str,
    ) -> Result<()> {
        let hash = blake3::hash(format!("{store_id} {} {name}", self.name).as_bytes()).to_hex();
        let id = [&hash[..8], &hash[8..12], &hash[12..16], &hash[16..20], &hash[20..32]].join("-");
        self.change_schema(&format!(
            "CREATE TABLE IF NOT EXISTS fanline.{name} ({columns}) \
             WITH ID = {id} AND comment = '{COMMENT}{store_id}' AND {COMPACTION}{options}"
        ))
        .await
    }

    /// Creates what is missing of the keyspace and of the tables that every store has. An operator who has
    /// created the keyspace need not let Fanline create one.
    pub async fn create_tables(&self, store_id: Id, replicas: usize) -> Result<()> {
        let cql = "SELECT keyspace_name FROM system_schema.keyspaces WHERE keyspace_name = ?";
        if self.rows::<(String,)>(Traffic::Upkeep, cql, (&self.name,)).await?.is_empty() {
            let replication =
                format!("{{'class': 'NetworkTopologyStrategy', 'replication_factor': {replicas}}}");
            let name = &self.name;
            self.change_schema(&format!(
                "CREATE KEYSPACE IF NOT EXISTS \"{name}\" WITH replication = {replication}"
            ))
            .await?;
        }
        let existing = self.existing_tables().await?;
        for layout in all_layouts(&[]).filter(|it| !existing.contains_key(&it.name)) {
            self.create_table(store_id, &layout.name, &layout.definition(), "").await?;
        }
        for (name, columns, options) in
            OTHER_TABLES.into_iter().filter(|it| !existing.contains_key(it.0))
        {
            self.create_table(store_id, name, columns, options).await?;
        }
        Ok(())
    }

    pub async fn create_year(&self, store_id: Id, year: i16) -> Result<()> {
        let options = if self.has_ended(year) { &format!(" AND {HARD_COMPRESSION}") } else { "" };
        for layout in layouts_of_year(year) {
            self.create_table(store_id, &layout.name, &layout.definition(), options).await?;
        }
        Ok(())
    }

    fn has_ended(&self, year: i16) -> bool {
        year < year_of(self.clock().now_ms())
    }

    /// Has the years that have ended compressed harder, unless the operator has chosen another compressor.
    pub async fn compress_old_years(&self, years: &[i16]) -> Result<()> {
        let existing = self.existing_tables().await?;
        let old = years.iter().copied().filter(|&year| self.has_ended(year));
        for Layout { name, .. } in old.flat_map(layouts_of_year) {
            let compressor = existing.get(&name).and_then(|table| table.compression.get("class"));
            if compressor.is_some_and(|class| class.ends_with("LZ4Compressor")) {
                self.change_schema(&format!("ALTER TABLE fanline.{name} WITH {HARD_COMPRESSION}"))
                    .await?;
            }
        }
        Ok(())
    }
}
