//! The lists that stand in for SQL's indexes, derived from the declared orders.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::{NoAnswer, failed};
use crate::store::codes;
use crate::store::tables::Condition::{
    self, Either, False, IsNotNumber, IsNumber, IsText, Positive, Present, True,
};
use crate::store::tables::{Kind, LOG, ORDERS, Order, Table, Value};

/// In an entry, it stands for a column without a value.
const NULL: i64 = -1;

/// The rows that pass an order's filter, in that order. Each value of the partition column owns one
/// such list. An **entry** is a few numbers: first those that sort it, and then any others.
#[derive(Debug)]
pub struct List {
    pub name: String,
    pub table: &'static Table,
    order: &'static Order,
    /// The place of the partition column in a row.
    owner_column: Option<usize>,
    /// The place in a row of each number of an entry.
    entry_columns: Vec<usize>,
    /// So many of an entry's numbers sort it: one or two.
    key_width: usize,
    /// Whether its entries are the table's rows, which then have no objects of their own. That is so
    /// for small rows that are nearly always read as lists: edges, likes and events.
    pub holds_rows: bool,
}

identified_by_address!(List);

pub type SortKey = [i64; 2];

/// Orders that differ only in their direction, or in what they return, share a list.
static LISTS: LazyLock<Vec<List>> = LazyLock::new(|| {
    let mut lists: Vec<_> = ORDERS.iter().copied().map(List::new).collect();
    lists.sort_by(|one, other| one.name.cmp(&other.name));
    lists.dedup_by(|one, other| one.name == other.name);
    lists
});

static LIST_OF_ORDER: LazyLock<HashMap<&Order, &List>> = LazyLock::new(|| {
    let list_of = |order| LISTS.iter().find(|list| list.name == name_of(order));
    ORDERS.iter().filter_map(|&order| Some((order, list_of(order)?))).collect()
});

static LIST_OF_ROWS: LazyLock<HashMap<&Table, &List>> = LazyLock::new(|| {
    LISTS.iter().filter(|list| list.holds_rows).map(|list| (list.table, list)).collect()
});

fn name_of(order: &Order) -> String {
    match (order.index, order.filter.first()) {
        (Some(index), _) => index.into(),
        (None, None) => order.table.name.into(),
        (None, Some(False(column))) => format!("{}_without_{column}", order.table.name),
        (None, Some(condition)) => format!("{}_with_{}", order.table.name, first_column(condition)),
    }
}

fn first_column(condition: &Condition) -> &'static str {
    match *condition {
        Either(one, _) => first_column(one),
        True(column) | False(column) | Present(column) | Positive(column) => column,
        IsText(column, _) | IsNumber(column, _) | IsNotNumber(column, _) => column,
    }
}

impl List {
    fn new(order: &'static Order) -> Self {
        let (name, table) = (name_of(order), order.table);
        let place = |column: &str| table.columns.iter().position(|it| it.name == column);
        let owner_column = order.partition.and_then(place);
        let mut entry_columns: Vec<_> = order.sort.iter().copied().filter_map(place).collect();
        let mut add_columns_below = |end: usize| {
            for column in 0..end {
                if Some(column) != owner_column && !entry_columns.contains(&column) {
                    entry_columns.push(column);
                }
            }
            entry_columns.len()
        };
        let key_width = add_columns_below(table.key_length);
        let has_text = table.columns.iter().any(|column| column.kind == Kind::Text);
        let holds_rows =
            name == table.name && (*table == LOG || table.key_length == 2 && !has_text);
        if holds_rows {
            add_columns_below(table.columns.len());
        }
        Self { name, table, order, owner_column, entry_columns, key_width, holds_rows }
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        LISTS.iter()
    }

    pub(super) fn of(order: &'static Order) -> &'static Self {
        LIST_OF_ORDER[order]
    }

    /// The list that holds a table's rows, unless each is an object of its own.
    pub fn with_rows_of(table: &Table) -> Option<&'static Self> {
        LIST_OF_ROWS.get(table).copied()
    }

    pub(super) fn width(&self) -> usize {
        self.entry_columns.len()
    }

    pub(super) fn key_width(&self) -> usize {
        self.key_width
    }

    /// The owner of the list that a row, or its primary key, belongs to.
    pub(super) fn owner_of(&self, row: &[Value]) -> i64 {
        self.owner_column.and_then(|column| row.get(column)?.number()).unwrap_or(0)
    }

    /// The number by which a row, or its primary key, is sorted first.
    pub(super) fn first_number_of(&self, row: &[Value]) -> i64 {
        row.get(self.entry_columns[0]).and_then(Value::number).unwrap_or(NULL)
    }

    /// Returns `None` if the row does not pass the filter.
    pub(super) fn entry_of(&self, row: &[Value]) -> Result<Option<Vec<i64>>, NoAnswer> {
        if !self.order.filter.iter().all(|condition| condition.holds(self.table, row)) {
            return Ok(None);
        }
        let number = |&column: &usize| match row.get(column)? {
            Value::Null => Some(NULL),
            &Value::Number(number) => (number >= 0).then_some(number),
            Value::Text(kind) => codes::KINDS.iter().position(|it| it == kind)?.try_into().ok(),
        };
        let entry = self.entry_columns.iter().map(number).collect::<Option<_>>();
        entry.map(Some).ok_or_else(|| failed(format!("a row does not fit the list {}", self.name)))
    }

    /// As much of the row as an entry tells, which includes its primary key.
    pub(super) fn row_of(&self, owner: i64, entry: &[i64]) -> Vec<Value> {
        let mut row = vec![Value::Null; self.table.columns.len()];
        if let Some(column) = self.owner_column {
            row[column] = Value::Number(owner);
        }
        for (&column, &number) in self.entry_columns.iter().zip(entry).filter(|it| *it.1 != NULL) {
            let kind = || Value::Text((*codes::KINDS.get(number as usize).unwrap_or(&"")).into());
            let is_text = self.table.columns[column].kind == Kind::Text;
            row[column] = if is_text { kind() } else { Value::Number(number) };
        }
        row
    }
}
