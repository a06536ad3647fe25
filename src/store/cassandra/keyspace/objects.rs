//! Reads and writes objects, each in the Cassandra table for its kind.

use std::sync::Arc;
use std::time::Duration;

use scylla::response::PagingState;
use scylla::value::{CqlValue, MaybeUnset, Row};

use super::{Keyspace, Traffic, rows_of};
use crate::store::cassandra::objects::{List, Object, ObjectKey, Page, Stored, is_kept_by_year};
use crate::store::cassandra::retry::retrying;
use crate::store::sql::{self, joined, list};
use crate::store::tables::{Column, Key, Kind, TABLES, Table, Value};
use crate::store::{Result, StoreError};

const KEYS_PER_SCAN: i32 = 2_000;
/// A page of a scan times out when a node has just died, so it is tried again for so long.
const SCAN_PATIENCE: Duration = Duration::from_secs(60);

/// An object as some batch has left it.
pub struct Version {
    pub batch_number: u64,
    pub stored: Stored,
    /// Bit `n` is set if Cassandra may hold a value in column `n` of the row. A null is written only
    /// there, because each one is a tombstone.
    pub filled_columns: u64,
}

/// The Cassandra table for one kind of object.
pub struct Layout {
    pub name: String,
    holds: Holds,
}

#[derive(Clone, Copy)]
enum Holds {
    Rows(&'static Table),
    AlternateKeys(&'static Table),
    Pages,
}

pub fn all_layouts(years: &[i16]) -> impl Iterator<Item = Layout> {
    let tables = || TABLES.iter().copied();
    let rows =
        tables().filter(|table| List::with_rows_of(table).is_none() && !is_kept_by_year(table));
    let keys = tables().filter(|table| !table.alternate_key.is_empty());
    let kinds = rows.map(Holds::Rows).chain(keys.map(Holds::AlternateKeys)).chain([Holds::Pages]);
    kinds
        .map(|holds| Layout::new(holds, None))
        .chain(years.iter().copied().flat_map(layouts_of_year))
}

pub fn layouts_of_year(year: i16) -> impl Iterator<Item = Layout> {
    let tables = TABLES.iter().filter(|table| is_kept_by_year(table));
    tables.map(move |table| Layout::new(Holds::Rows(table), Some(year)))
}

impl Layout {
    fn new(holds: Holds, year: Option<i16>) -> Self {
        let name = match (holds, year) {
            (Holds::Rows(table), Some(year)) => format!("{}_{year}", table.name),
            (Holds::Rows(table), None) => table.name.into(),
            (Holds::AlternateKeys(table), _) => {
                format!("{}_by_{}", table.name, table.alternate_key.join("_"))
            }
            (Holds::Pages, _) => "lists".into(),
        };
        Self { name, holds }
    }

    fn of(key: &ObjectKey) -> Self {
        let holds = match *key {
            ObjectKey::Row(table, _) => Holds::Rows(table),
            ObjectKey::Alternate(table, _) => Holds::AlternateKeys(table),
            ObjectKey::Page { .. } => Holds::Pages,
        };
        Self::new(holds, key.year())
    }

    /// The names and types of the partition key.
    fn key_columns(&self) -> Vec<(&'static str, &'static str)> {
        match self.holds {
            Holds::Rows(table) => table.key_columns().iter().map(typed).collect(),
            Holds::AlternateKeys(table) => {
                sql::key_columns(table, true).into_iter().map(typed).collect()
            }
            Holds::Pages => vec![("list", "text"), ("owner", "bigint"), ("page", "bigint")],
        }
    }

    /// The names and types of the other columns.
    fn value_columns(&self) -> Vec<(&'static str, &'static str)> {
        match self.holds {
            Holds::Pages => {
                vec![
                    ("numbers", "frozen<list<bigint>>"),
                    ("pointers", "frozen<list<frozen<list<bigint>>>>"),
                ]
            }
            _ => self.declared_values().iter().map(typed).collect(),
        }
    }

    fn declared_values(&self) -> &'static [Column] {
        match self.holds {
            Holds::Rows(table) => &table.columns[table.key_length..],
            Holds::AlternateKeys(table) => table.key_columns(),
            Holds::Pages => &[],
        }
    }

    /// How many of an object's values are its key, and so are not among the value columns.
    fn key_values(&self) -> usize {
        if let Holds::Rows(table) = self.holds { table.key_length } else { 0 }
    }

    pub fn definition(&self) -> String {
        let columns = [self.key_columns(), self.value_columns()].concat();
        let columns = list(columns, |(name, kind)| format!("\"{name}\" {kind}"));
        format!("{columns}, PRIMARY KEY (({}))", quoted(&self.key_columns()))
    }

    fn key_condition(&self) -> String {
        joined(self.key_columns(), " AND ", |(name, _)| format!("\"{name}\" = ?"))
    }

    fn key_in(&self, row: Row) -> Option<ObjectKey> {
        let values: Vec<_> = row.columns.into_iter().map(value_of).collect();
        let key = || Key([0, 1].map(|n| values.get(n).cloned().unwrap_or_default()));
        Some(match (self.holds, &values[..]) {
            (Holds::Rows(table), _) => ObjectKey::Row(table, key()),
            (Holds::AlternateKeys(table), _) => ObjectKey::Alternate(table, key()),
            (Holds::Pages, [name, owner, number]) => ObjectKey::Page {
                list: List::all().find(|list| name.text() == Some(&list.name))?,
                owner: owner.number()?,
                number: number.number()?,
            },
            (Holds::Pages, _) => return None,
        })
    }
}

fn typed(column: &Column) -> (&'static str, &'static str) {
    let kind = match column.kind {
        Kind::Number => "bigint",
        Kind::Flag => "boolean",
        Kind::Text => "text",
    };
    (column.name, kind)
}

fn quoted(columns: &[(&str, &str)]) -> String {
    list(columns, |(name, _)| format!("\"{name}\""))
}

fn cql_value(kind: Kind, value: &Value) -> Option<CqlValue> {
    match value {
        Value::Null => None,
        Value::Number(number) if kind == Kind::Flag => Some(CqlValue::Boolean(*number != 0)),
        Value::Number(number) => Some(CqlValue::BigInt(*number)),
        Value::Text(text) => Some(CqlValue::Text(text.to_string())),
    }
}

fn value_of(value: Option<CqlValue>) -> Value {
    match value {
        Some(CqlValue::BigInt(number)) => Value::Number(number),
        Some(CqlValue::Boolean(flag)) => Value::Number(flag.into()),
        Some(CqlValue::Text(text)) => Value::Text(text.into()),
        _ => Value::Null,
    }
}

fn key_values(key: &ObjectKey) -> Vec<CqlValue> {
    match key {
        ObjectKey::Row(_, key) | ObjectKey::Alternate(_, key) => {
            key.0.iter().filter_map(|value| cql_value(Kind::Number, value)).collect()
        }
        ObjectKey::Page { list, owner, number } => {
            vec![
                CqlValue::Text(list.name.clone()),
                CqlValue::BigInt(*owner),
                CqlValue::BigInt(*number),
            ]
        }
    }
}

const READ_PAGE: &str =
    "SELECT numbers, pointers FROM fanline.lists WHERE list = ? AND owner = ? AND page = ?";
const WRITE_PAGE: &str = "INSERT INTO fanline.lists (list, owner, page, numbers, pointers) VALUES (?, ?, ?, ?, ?) USING TIMESTAMP ?";

impl Keyspace {
    pub async fn read_object(&self, key: &ObjectKey) -> Result<Stored> {
        let object = match key {
            ObjectKey::Page { .. } => {
                let page = self.rows(Traffic::Reads, READ_PAGE, key_values(key)).await?.pop();
                page.map(|(entries, pointers)| Object::Page(Page { entries, pointers }))
            }
            ObjectKey::Row(_, own) | ObjectKey::Alternate(_, own) => {
                let layout = Layout::of(key);
                let (columns, condition) =
                    (quoted(&layout.value_columns()), layout.key_condition());
                let cql =
                    format!("SELECT {columns} FROM fanline.{} WHERE {condition}", layout.name);
                let own = own.0[..layout.key_values()].iter().cloned();
                let row = self.rows::<Row>(Traffic::Reads, &cql, key_values(key)).await?.pop();
                row.map(|row| {
                    Object::Row(own.chain(row.columns.into_iter().map(value_of)).collect())
                })
            }
        };
        Ok(object.map(Arc::new))
    }

    /// The batch's number is the write's timestamp. So the newest version wins, in whatever order and
    /// however often the versions arrive.
    pub async fn write_object(&self, key: &ObjectKey, version: &Version) -> Result<()> {
        let (layout, timestamp) = (Layout::of(key), version.batch_number.cast_signed());
        let name = &layout.name;
        match (key, version.stored.as_deref()) {
            (
                ObjectKey::Page { list, owner, number },
                Some(Object::Page(Page { entries, pointers })),
            ) => {
                self.write(
                    Traffic::Applier,
                    WRITE_PAGE,
                    (&list.name, owner, number, entries, pointers, timestamp),
                )
                .await
            }
            (_, Some(Object::Row(row))) => {
                let columns = [layout.key_columns(), layout.value_columns()].concat();
                let (names, marks) = (quoted(&columns), vec!["?"; columns.len()].join(", "));
                let cql = format!(
                    "INSERT INTO fanline.{name} ({names}) VALUES ({marks}) USING TIMESTAMP ?"
                );
                let mut values: Vec<_> =
                    key_values(key).into_iter().map(|it| MaybeUnset::Set(Some(it))).collect();
                let places = row.iter().enumerate().skip(layout.key_values());
                for ((place, value), column) in places.zip(layout.declared_values()) {
                    values.push(match cql_value(column.kind, value) {
                        None if version.filled_columns >> place & 1 == 0 => MaybeUnset::Unset,
                        value => MaybeUnset::Set(value),
                    });
                }
                values.push(MaybeUnset::Set(Some(CqlValue::BigInt(timestamp))));
                self.write(Traffic::Applier, &cql, values).await
            }
            _ => {
                let cql = format!(
                    "DELETE FROM fanline.{name} USING TIMESTAMP ? WHERE {}",
                    layout.key_condition()
                );
                self.write(
                    Traffic::Applier,
                    &cql,
                    [vec![CqlValue::BigInt(timestamp)], key_values(key)].concat(),
                )
                .await
            }
        }
    }

    /// Visits the keys of all objects, some thousands at a time. It is the only scan of a table.
    pub async fn scan_keys(
        &self,
        years: &[i16],
        mut visit: impl AsyncFnMut(Vec<ObjectKey>) -> Result<()>,
    ) -> Result<()> {
        for layout in all_layouts(years) {
            let cql =
                format!("SELECT {} FROM fanline.{}", quoted(&layout.key_columns()), layout.name);
            let statement = self.statement(&cql).with_page_size(KEYS_PER_SCAN);
            let mut next = Some(PagingState::start());
            while let Some(place) = next {
                let page = || {
                    self.call(
                        Traffic::Reads,
                        self.session.execute_single_page(statement.clone(), (), place.clone()),
                    )
                };
                let (result, rest) = retrying(SCAN_PATIENCE, page).await?;
                let keys = rows_of(result)?
                    .into_iter()
                    .map(|row| layout.key_in(row))
                    .collect::<Option<_>>();
                visit(keys.ok_or_else(|| {
                    StoreError::new(format!("{} has a malformed key", layout.name))
                })?)
                .await?;
                next = rest.into_paging_control_flow().continue_value();
            }
        }
        Ok(())
    }
}
