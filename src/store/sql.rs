//! The pieces of SQL that SQLite and PostgreSQL write alike.

use super::tables::{Column, Condition, Order, Table};

pub fn list<T>(items: impl IntoIterator<Item = T>, text: impl FnMut(T) -> String) -> String {
    joined(items, ", ", text)
}

pub fn joined<T>(
    items: impl IntoIterator<Item = T>,
    separator: &str,
    text: impl FnMut(T) -> String,
) -> String {
    items.into_iter().map(text).collect::<Vec<_>>().join(separator)
}

pub fn names(columns: &[Column]) -> String {
    list(columns, |column| column.name.into())
}

/// The columns of the primary key, or of the alternate one.
pub fn key_columns(table: &'static Table, is_alternate: bool) -> Vec<&'static Column> {
    let named = |name: &&str| table.columns.iter().find(|column| column.name == *name);
    match is_alternate {
        true => table.alternate_key.iter().filter_map(named).collect(),
        false => table.key_columns().iter().collect(),
    }
}

/// A partial index is used only if a query repeats its condition, so migrations write it this way too.
fn condition(test: &Condition) -> String {
    match test {
        Condition::True(column) => (*column).into(),
        Condition::False(column) => format!("NOT {column}"),
        Condition::Present(column) => format!("{column} IS NOT NULL"),
        Condition::Positive(column) => format!("{column} > 0"),
        Condition::IsText(column, text) => format!("{column} = '{text}'"),
        Condition::IsNumber(column, number) => format!("{column} = {number}"),
        Condition::IsNotNumber(column, number) => format!("{column} <> {number}"),
        Condition::Either(one, other) => format!("({} OR {})", condition(one), condition(other)),
    }
}

/// The condition of a range, but for its partition. The bounds are expressions.
pub fn range_condition(order: &Order, above: &str, through: &str) -> String {
    let column = order.sort[0];
    let filter = joined(order.filter, "", |test| format!(" AND {}", condition(test)));
    format!("{column} > {above} AND {column} <= {through}{filter}")
}

pub fn ordering(order: &Order) -> String {
    let direction = if order.is_descending { " DESC" } else { "" };
    list(order.partition.iter().chain(order.sort), |column| format!("{column}{direction}"))
}

/// Says that migrations have changed a store that was in the format `from`. A new store has format 0.
pub fn log_upgrade(store: &str, from: usize, migrations: usize) {
    if from > 0 && migrations > 0 {
        let to = from + migrations;
        tracing::info!(
            store,
            "upgraded from format {from} to {to}, which older releases cannot open"
        );
    }
}
