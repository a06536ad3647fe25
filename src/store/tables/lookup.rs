//! What can be asked of a store, and what it is given to write.

use serde::{Deserialize, Serialize};

use super::{Field, Order, Table, Value};
use crate::model::Span;
use crate::store::{LogState, Result};

/// The values of a key's columns. A key of one column has a null in the second place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(pub [Value; 2]);

impl Key {
    pub fn one(value: impl Field) -> Self {
        Self([value.into_value(), Value::Null])
    }

    pub fn two(first: impl Field, second: impl Field) -> Self {
        Self([first.into_value(), second.into_value()])
    }

    pub(super) fn of<'a>(mut values: impl Iterator<Item = &'a Value>) -> Self {
        Self([(); 2].map(|()| values.next().cloned().unwrap_or_default()))
    }
}

/// The first `limit` rows of one list, among those whose first sort column is within the bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    pub order: &'static Order,
    /// It is ignored if the order has no partitions.
    pub partition: i64,
    pub above: i64,
    pub through: i64,
    pub limit: i64,
}

fn number(value: impl Field) -> Option<i64> {
    value.into_value().number()
}

impl Order {
    /// The one list of an order without partitions.
    pub fn all(&'static self) -> Range {
        Range { order: self, partition: 0, above: -1, through: i64::MAX, limit: i64::MAX }
    }

    pub fn under(&'static self, partition: impl Field) -> Range {
        Range { partition: number(partition).unwrap_or_default(), ..self.all() }
    }
}

impl Range {
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: limit.try_into().unwrap_or(i64::MAX), ..self }
    }

    pub fn within(self, span: Span) -> Self {
        let [above, through] = [span.above, span.through].map(|it| it.get().cast_signed());
        Self { above, through, ..self }
    }

    /// What follows `last` in the order's own direction.
    pub fn after(self, last: Option<impl Field>) -> Self {
        match number(last) {
            Some(last) if self.order.is_descending => Self { through: last - 1, ..self },
            Some(last) => Self { above: last, ..self },
            None => self,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lookup {
    /// The answer's numbers are the [`StateNumbers`](crate::store::codes::StateNumbers).
    LogState,
    ByKey(&'static Table, Key),
    ByAlternateKey(&'static Table, Key),
    Range(Range),
}

/// It is empty if nothing was found.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// For an order that lists numbers.
    pub numbers: Vec<i64>,
    /// The values of whole rows, one row after the other.
    pub values: Vec<Value>,
}

/// One snapshot of a store.
///
/// A local store answers each lookup at once. A remote store cannot afford a round trip for each,
/// so it gives an empty answer to what it has not fetched yet. It then throws the result away,
/// fetches all that was asked, and runs the same code again. That code must therefore have no side
/// effects, and should ask for all that it may need before it gives up.
pub trait Source {
    fn fetch(&mut self, lookup: Lookup) -> Result<Answer>;

    /// False once an answer was empty only because it has not been fetched yet.
    fn is_complete(&self) -> bool;
}

/// In the order in which a store must apply them, so that a unique key can pass from row to row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    Delete,
    Update,
    Insert,
}

#[derive(Debug)]
pub struct Change {
    pub table: &'static Table,
    pub operation: Operation,
    /// Whole rows one after the other, or only their keys for a delete.
    pub values: Vec<Value>,
    /// For an update, bit `n` is set if any of the rows differs from the stored one in column `n`.
    /// A store may leave the other columns and their indexes alone.
    pub changed_columns: u64,
}

impl Change {
    pub fn values_per_row(&self) -> usize {
        match self.operation {
            Operation::Delete => self.table.key_length,
            Operation::Update | Operation::Insert => self.table.columns.len(),
        }
    }
}

/// All that one commit writes.
#[derive(Debug, Default)]
pub struct Changes {
    pub rows: Vec<Change>,
    /// The log's state before and after the commit, if they differ.
    pub log: Option<(LogState, LogState)>,
    /// A restore brings the key of the store that it copies.
    pub cursor_key: Option<[u8; 32]>,
    /// A client will be told the outcome. Even if nothing is written, the store must then wait until the
    /// rows that were read are durable, because a retry may be confirming a commit that a standby lacks.
    pub is_acknowledged: bool,
}
