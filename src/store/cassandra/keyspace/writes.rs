//! Writes objects, several in each call.
//!
//! Objects that have the same replicas go together in a small unlogged batch. It is sent to one of those
//! replicas, so it makes no node do another's work, and costs Cassandra far less than a call for each.

use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, stream};
use scylla::routing::Token;
use scylla::statement::batch::{Batch, BatchType};
use scylla::statement::prepared::PreparedStatement;
use scylla::value::CqlValue;
use scylla::value::MaybeUnset::{self, Set, Unset};

use super::layout::{Layout, cql_value, key_values, quoted};
use super::{Keyspace, Traffic, cassandra_error};
use crate::store::cassandra::objects::{Object, ObjectKey, Stored};
use crate::store::{Result, StoreError};

const CALLS_AT_ONCE: usize = 64;
/// By default, Cassandra warns of an unlogged batch of more than 10 partitions or 5 KiB.
const OBJECTS_PER_CALL: usize = 10;
const BYTES_PER_CALL: usize = 4_500;
/// What Cassandra counts for a value beside its own bytes.
const VALUE_OVERHEAD_BYTES: usize = 32;

/// An object as some batch of the log has left it.
pub struct Version {
    pub batch_number: u64,
    pub stored: Stored,
    /// Bit `n` is set if Cassandra may hold a value in column `n` of the row. A null is written only
    /// there, because each one is a tombstone.
    pub filled_columns: u64,
}

/// A value for a statement's placeholder. One that is unset leaves its column as it is.
type Bound = MaybeUnset<Option<CqlValue>>;

fn bytes_of(value: &Bound) -> usize {
    match value {
        Unset => 0,
        Set(Some(CqlValue::Text(text))) => VALUE_OVERHEAD_BYTES + text.len(),
        Set(Some(CqlValue::Blob(bytes))) => VALUE_OVERHEAD_BYTES + bytes.len(),
        Set(_) => VALUE_OVERHEAD_BYTES,
    }
}

/// The two ways to write to one table.
struct Statements {
    layout: Layout,
    insert: PreparedStatement,
    delete: PreparedStatement,
}

struct Write<'a> {
    token: Option<Token>,
    statement: &'a PreparedStatement,
    values: Vec<Bound>,
}

impl Statements {
    /// The number of the log's batch is the write's timestamp. So the newest version wins, in whatever order
    /// and however often the versions arrive.
    fn write(&self, key: &ObjectKey, version: &Version) -> Result<Write<'_>> {
        let timestamp = || Set(Some(CqlValue::BigInt(version.batch_number.cast_signed())));
        let key = key_values(key).into_iter().map(|value| Set(Some(value)));
        let mut values: Vec<_> = [timestamp()].into_iter().chain(key).collect();
        let token = self.delete.calculate_token(&values).map_err(cassandra_error)?;
        let Some(object) = version.stored.as_deref() else {
            return Ok(Write { token, statement: &self.delete, values });
        };
        // An insert has its timestamp last.
        values.remove(0);
        match object {
            Object::Page(page) => {
                let bytes = postcard::to_stdvec(page).map_err(StoreError::new)?;
                values.push(Set(Some(CqlValue::Blob(bytes))));
            }
            Object::Row(row) => {
                let places = row.iter().enumerate().skip(self.layout.key_values());
                for ((place, value), column) in places.zip(self.layout.declared_values()) {
                    values.push(match cql_value(column.kind, value) {
                        None if version.filled_columns >> place & 1 == 0 => Unset,
                        value => Set(value),
                    });
                }
            }
        }
        values.push(timestamp());
        Ok(Write { token, statement: &self.insert, values })
    }
}

impl Keyspace {
    async fn statements(&self, layout: Layout) -> Result<Statements> {
        let (name, columns) =
            (&layout.name, [layout.key_columns(), layout.value_columns()].concat());
        let (names, placeholders) = (quoted(&columns), vec!["?"; columns.len()].join(", "));
        let insert = format!(
            "INSERT INTO fanline.{name} ({names}) VALUES ({placeholders}) USING TIMESTAMP ?"
        );
        let delete = format!(
            "DELETE FROM fanline.{name} USING TIMESTAMP ? WHERE {}",
            layout.key_condition()
        );
        Ok(Statements {
            insert: self.prepare(&insert).await?,
            delete: self.prepare(&delete).await?,
            layout,
        })
    }

    pub async fn write_objects(&self, versions: &[(ObjectKey, Version)]) -> Result<()> {
        let (mut tables, mut table_names) = (HashMap::default(), Vec::new());
        for (key, _) in versions {
            let layout = Layout::of(key);
            table_names.push(layout.name.clone());
            if !tables.contains_key(&layout.name) {
                tables.insert(layout.name.clone(), self.statements(layout).await?);
            }
        }
        let writes = versions
            .iter()
            .zip(table_names)
            .map(|((key, version), name)| tables[&name].write(key, version));
        let mut calls = Vec::new();
        for group in self.grouped(writes.collect::<Result<_>>()?) {
            calls.push(self.write_group(group));
        }
        stream::iter(calls).buffer_unordered(CALLS_AT_ONCE).try_collect().await
    }

    /// Neighbours on the ring have the same replicas, so the writes are sorted by their tokens and then cut.
    fn grouped<'a>(&self, mut writes: Vec<Write<'a>>) -> Vec<Vec<Write<'a>>> {
        writes.sort_unstable_by_key(|write| write.token);
        let cluster = self.session.get_session().get_cluster_state();
        let replicas_of = |token| cluster.get_token_endpoints(&self.name, "", token).into_iter();
        let (mut groups, mut replicas, mut bytes) = (Vec::<Vec<_>>::new(), Vec::new(), 0);
        for write in writes {
            let own_replicas: Vec<_> = write
                .token
                .into_iter()
                .flat_map(replicas_of)
                .map(|(node, _)| node.host_id)
                .collect();
            let own_bytes: usize = write.values.iter().map(bytes_of).sum();
            bytes += own_bytes;
            match groups.last_mut() {
                Some(group)
                    if group.len() < OBJECTS_PER_CALL
                        && bytes <= BYTES_PER_CALL
                        && own_replicas == replicas =>
                {
                    group.push(write);
                }
                _ => {
                    groups.push(vec![write]);
                    (replicas, bytes) = (own_replicas, own_bytes);
                }
            }
        }
        groups
    }

    async fn write_group(&self, group: Vec<Write<'_>>) -> Result<()> {
        self.begin_write(Traffic::Applier, group.len())?;
        let mut batch = Batch::new(BatchType::Unlogged);
        batch.set_is_idempotent(true);
        group.iter().for_each(|write| batch.append_statement(write.statement.clone()));
        let values: Vec<_> = group.into_iter().map(|write| write.values).collect();
        self.call(Traffic::Applier, self.session.get_session().batch(&batch, values))
            .await
            .map(drop)
    }
}
