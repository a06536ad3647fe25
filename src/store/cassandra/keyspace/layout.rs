//! Which Cassandra table holds each kind of object, and in which columns.

use scylla::value::{CqlValue, Row};

use crate::store::cassandra::objects::{List, ObjectKey, is_kept_by_year};
use crate::store::sql::{self, joined, list};
use crate::store::tables::{Column, Key, Kind, TABLES, Table, Value};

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

    pub fn of(key: &ObjectKey) -> Self {
        let holds = match *key {
            ObjectKey::Row(table, _) => Holds::Rows(table),
            ObjectKey::Alternate(table, _) => Holds::AlternateKeys(table),
            ObjectKey::Page { .. } => Holds::Pages,
        };
        Self::new(holds, key.year())
    }

    /// The names and types of the partition key.
    pub fn key_columns(&self) -> Vec<(&'static str, &'static str)> {
        match self.holds {
            Holds::Rows(table) => table.key_columns().iter().map(typed).collect(),
            Holds::AlternateKeys(table) => {
                sql::key_columns(table, true).into_iter().map(typed).collect()
            }
            Holds::Pages => vec![("list", "text"), ("owner", "bigint"), ("page", "bigint")],
        }
    }

    /// The names and types of the other columns.
    pub fn value_columns(&self) -> Vec<(&'static str, &'static str)> {
        match self.holds {
            Holds::Pages => vec![("contents", "blob")],
            _ => self.declared_values().iter().map(typed).collect(),
        }
    }

    pub fn declared_values(&self) -> &'static [Column] {
        match self.holds {
            Holds::Rows(table) => &table.columns[table.key_length..],
            Holds::AlternateKeys(table) => table.key_columns(),
            Holds::Pages => &[],
        }
    }

    /// How many of an object's values are its key, and so are not among the value columns.
    pub fn key_values(&self) -> usize {
        if let Holds::Rows(table) = self.holds { table.key_length } else { 0 }
    }

    pub fn definition(&self) -> String {
        let columns = [self.key_columns(), self.value_columns()].concat();
        let columns = list(columns, |(name, kind)| format!("\"{name}\" {kind}"));
        format!("{columns}, PRIMARY KEY (({}))", quoted(&self.key_columns()))
    }

    pub fn key_condition(&self) -> String {
        joined(self.key_columns(), " AND ", |(name, _)| format!("\"{name}\" = ?"))
    }

    pub fn key_in(&self, row: Row) -> Option<ObjectKey> {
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

pub fn quoted(columns: &[(&str, &str)]) -> String {
    list(columns, |(name, _)| format!("\"{name}\""))
}

pub fn cql_value(kind: Kind, value: &Value) -> Option<CqlValue> {
    match value {
        Value::Null => None,
        Value::Number(number) if kind == Kind::Flag => Some(CqlValue::Boolean(*number != 0)),
        Value::Number(number) => Some(CqlValue::BigInt(*number)),
        Value::Text(text) => Some(CqlValue::Text(text.to_string())),
    }
}

pub fn value_of(value: Option<CqlValue>) -> Value {
    match value {
        Some(CqlValue::BigInt(number)) => Value::Number(number),
        Some(CqlValue::Boolean(flag)) => Value::Number(flag.into()),
        Some(CqlValue::Text(text)) => Value::Text(text.into()),
        _ => Value::Null,
    }
}

pub fn key_values(key: &ObjectKey) -> Vec<CqlValue> {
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
