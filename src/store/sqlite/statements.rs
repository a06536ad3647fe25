//! The statements for every declared table and order, and how they are run.

use std::sync::LazyLock;

use foldhash::HashMap;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, Params, Result, ToSql, params_from_iter};

use crate::store::codes::{self, StateNumbers};
use crate::store::sql::{self, joined, list, names};
use crate::store::tables::{
    Answer, Change, Changes, Key, Lookup, ORDERS, Operation, Order, Range, TABLES, Table, Value,
};

const STATE: &str = "head, trimmed_through, last_reset, paused, ranking, ranking_share,
    ranking_holdout, pull_followers, pull_daily_writes, large_followers, large_lane_writes";

struct TableStatements {
    by_key: String,
    by_alternate_key: String,
    insert: String,
    delete: String,
}

struct Statements {
    tables: HashMap<&'static Table, TableStatements>,
    ranges: HashMap<&'static Order, String>,
    read_state: String,
}

static STATEMENTS: LazyLock<Statements> = LazyLock::new(|| Statements {
    tables: TABLES.iter().map(|&table| (table, table_statements(table))).collect(),
    ranges: ORDERS.iter().map(|&order| (order, range_statement(order))).collect(),
    read_state: format!("SELECT {STATE} FROM state"),
});

fn key_condition(table: &'static Table, is_alternate: bool) -> String {
    let key = sql::key_columns(table, is_alternate).into_iter().zip(1..);
    joined(key, " AND ", |(column, place)| format!("{} = ?{place}", column.name))
}

fn table_statements(table: &'static Table) -> TableStatements {
    let (name, columns) = (table.name, names(table.columns));
    let [by_key, by_alternate_key] = [false, true].map(|it| key_condition(table, it));
    let places = list(table.columns, |_| "?".into());
    TableStatements {
        by_key: format!("SELECT {columns} FROM {name} WHERE {by_key}"),
        by_alternate_key: format!("SELECT {columns} FROM {name} WHERE {by_alternate_key}"),
        insert: format!("INSERT INTO {name} ({columns}) VALUES ({places})"),
        delete: format!("DELETE FROM {name} WHERE {by_key}"),
    }
}

/// SQLite rewrites a row's entry in each index that has a column which is set, even to its old value.
fn update_statement(table: &'static Table, changed_columns: u64) -> String {
    let changed = table.columns.iter().zip(0..).filter(|(_, n)| changed_columns >> n & 1 == 1);
    let assignments = list(changed, |(column, n)| format!("{} = ?{}", column.name, n + 1));
    format!("UPDATE {} SET {assignments} WHERE {}", table.name, key_condition(table, false))
}

fn range_statement(order: &Order) -> String {
    let columns =
        if order.has_whole_rows { names(order.table.columns) } else { order.sort.join(", ") };
    let index = order.index.map_or(String::new(), |index| format!("INDEXED BY {index}"));
    let partition = order.partition.map_or(String::new(), |column| format!("{column} = ?1 AND"));
    let (range, ordering) = (sql::range_condition(order, "?2", "?3"), sql::ordering(order));
    let table = order.table.name;
    format!(
        "SELECT {columns} FROM {table} {index} WHERE {partition} {range} ORDER BY {ordering} LIMIT ?4"
    )
}

pub fn fetch(db: &Connection, lookup: &Lookup) -> Result<Answer> {
    let by_key = |sql, key: &Key, length| whole_rows(db, sql, params_from_iter(&key.0[..length]));
    match lookup {
        Lookup::LogState => {
            let state = whole_rows(db, &STATEMENTS.read_state, [])?.values;
            Ok(Answer { numbers: state.iter().filter_map(Value::number).collect(), values: vec![] })
        }
        Lookup::ByKey(table, key) => {
            by_key(&STATEMENTS.tables[table].by_key, key, table.key_length)
        }
        Lookup::ByAlternateKey(table, key) => {
            by_key(&STATEMENTS.tables[table].by_alternate_key, key, table.alternate_key.len())
        }
        &Lookup::Range(Range { order, partition, above, through, limit }) => {
            let (sql, bounds) = (&STATEMENTS.ranges[order], [partition, above, through, limit]);
            if order.has_whole_rows {
                return whole_rows(db, sql, bounds);
            }
            let mut select = db.prepare_cached(sql)?;
            let (mut rows, mut numbers) = (select.query(bounds)?, Vec::new());
            while let Some(row) = rows.next()? {
                for column in 0..order.sort.len() {
                    numbers.push(row.get(column)?);
                }
            }
            Ok(Answer { numbers, values: Vec::new() })
        }
    }
}

fn whole_rows(db: &Connection, sql: &str, params: impl Params) -> Result<Answer> {
    let mut select = db.prepare_cached(sql)?;
    let (columns, mut values) = (select.column_count(), Vec::new());
    let mut rows = select.query(params)?;
    while let Some(row) = rows.next()? {
        values.reserve(columns);
        for column in 0..columns {
            values.push(row.get(column)?);
        }
    }
    Ok(Answer { numbers: Vec::new(), values })
}

pub fn apply(db: &Connection, changes: &Changes) -> Result<()> {
    for change @ Change { table, values, changed_columns, .. } in &changes.rows {
        let mut statement = match change.operation {
            Operation::Delete => db.prepare_cached(&STATEMENTS.tables[table].delete)?,
            Operation::Update => db.prepare_cached(&update_statement(table, *changed_columns))?,
            Operation::Insert => db.prepare_cached(&STATEMENTS.tables[table].insert)?,
        };
        let used = statement.parameter_count();
        for row in values.chunks(change.values_per_row()) {
            statement.execute(params_from_iter(row.iter().take(used)))?;
        }
    }
    if let Some((_, log)) = &changes.log {
        let places = list(StateNumbers::default(), |_| "?".into());
        db.prepare_cached(&format!("UPDATE state SET ({STATE}) = ({places})"))?
            .execute(codes::state_numbers(log))?;
    }
    if let Some(key) = changes.cursor_key {
        db.execute("UPDATE state SET cursor_key = ?", [key])?;
    }
    Ok(())
}

impl ToSql for Value {
    fn to_sql(&self, to: Assign<'_>) -> Result<()> {
        match self {
            Self::Null => rusqlite::types::Null.to_sql(to),
            Self::Number(number) => number.to_sql(to),
            Self::Text(text) => text.as_str().to_sql(to),
        }
    }
}

impl FromSql for Value {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        match value {
            ValueRef::Null => Ok(Self::Null),
            ValueRef::Integer(number) => Ok(Self::Number(number)),
            ValueRef::Text(_) => Ok(Self::Text(value.as_str()?.into())),
            _ => Err(FromSqlError::InvalidType),
        }
    }
}
