//! The rows of one snapshot, with a batch's own changes laid over them.

use foldhash::HashMap;

use super::{Answer, Change, Field, Key, Lookup, Operation, Range, Row, Source, Table, Value};
use crate::store::{LogState, Result, StoreError, codes};

/// A list that must show the batch's changes reads at least so many rows more than its limit.
const SPARE_ROWS: usize = 1_024;

/// No method fails. If the store does, or has a malformed row, that row counts as absent and
/// [`Self::finish`] returns the error. So a rule needs no error handling of its own.
pub struct Rows<'a> {
    source: &'a mut dyn Source,
    tables: HashMap<&'static Table, TableRows>,
    fault: Option<StoreError>,
}

#[derive(Default)]
struct TableRows {
    /// Every row that was read or written, by its primary key.
    held: HashMap<Key, HeldRow>,
    /// The primary keys of the rows in `held`, by their alternate keys.
    primary_keys: HashMap<Key, Key>,
    changed: Vec<Key>,
    /// As in [`Change`].
    changed_columns: u64,
    appended: Vec<Value>,
}

struct HeldRow {
    /// Empty if there is no such row.
    values: Vec<Value>,
    is_stored: bool,
    is_changed: bool,
}

impl HeldRow {
    fn as_read(values: Vec<Value>) -> Self {
        Self { is_stored: !values.is_empty(), values, is_changed: false }
    }
}

impl<'a> Rows<'a> {
    pub fn new(source: &'a mut dyn Source) -> Self {
        Self { source, tables: HashMap::default(), fault: None }
    }

    /// See [`Source::is_complete`].
    pub fn is_complete(&self) -> bool {
        self.source.is_complete()
    }

    pub fn fail(&mut self, cause: impl Into<String>) {
        self.fault.get_or_insert_with(|| StoreError::new(cause.into()));
    }

    fn fetch(&mut self, lookup: Lookup) -> Answer {
        self.source.fetch(lookup).unwrap_or_else(|error| {
            self.fault.get_or_insert(error);
            Answer::default()
        })
    }

    fn table(&mut self, table: &'static Table) -> &mut TableRows {
        self.tables.entry(table).or_default()
    }

    fn checked<T>(&mut self, table: &Table, decoded: Option<T>) -> Option<T> {
        if decoded.is_none() {
            self.fail(format!("the table {} has a malformed row", table.name));
        }
        decoded
    }

    pub fn log_state(&mut self) -> LogState {
        let numbers = self.fetch(Lookup::LogState).numbers;
        numbers.try_into().ok().and_then(codes::state).unwrap_or_else(|| {
            self.fail("the log's state is malformed");
            LogState::default()
        })
    }

    fn with_row<T>(&mut self, table: &'static Table, key: Key, read: impl Fn(&[Value]) -> T) -> T {
        if let Some(held) = self.table(table).held.get(&key) {
            return read(&held.values);
        }
        let values = self.fetch(Lookup::ByKey(table, key.clone())).values;
        let result = read(&values);
        self.table(table).held.insert(key, HeldRow::as_read(values));
        result
    }

    pub fn has(&mut self, table: &'static Table, key: Key) -> bool {
        self.with_row(table, key, |values| !values.is_empty())
    }

    pub fn get<R: Row>(&mut self, key: Key) -> Option<R> {
        let decode = |values: &[Value]| (!values.is_empty()).then(|| R::from_values(values));
        let decoded = self.with_row(R::TABLE, key, decode)?;
        self.checked(R::TABLE, decoded)
    }

    /// Looks a row up by its table's alternate key.
    pub fn find<R: Row>(&mut self, alternate_key: Key) -> Option<R> {
        if let Some(key) = self.table(R::TABLE).primary_keys.get(&alternate_key).cloned() {
            return self.get(key);
        }
        let values = self.fetch(Lookup::ByAlternateKey(R::TABLE, alternate_key.clone())).values;
        if values.is_empty() {
            return None;
        }
        let (key, table) = (R::TABLE.key_of(&values), self.table(R::TABLE));
        table.primary_keys.insert(alternate_key, key.clone());
        // This also replaces a row that only seemed absent, because it was not fetched by that key yet.
        if table.held.get(&key).is_none_or(|held| !held.is_changed) {
            table.held.insert(key.clone(), HeldRow::as_read(values));
        }
        self.get(key)
    }

    /// Whether this batch has created the row.
    pub fn is_new(&mut self, table: &'static Table, key: Key) -> bool {
        self.table(table).held.get(&key).is_some_and(|held| held.is_changed && !held.is_stored)
    }

    /// Whether this batch has written or deleted the row.
    pub fn is_changed(&mut self, table: &'static Table, key: Key) -> bool {
        self.table(table).held.get(&key).is_some_and(|held| held.is_changed)
    }

    /// Saves the lookup of a row that the store cannot have.
    pub fn assume_not_stored(&mut self, table: &'static Table, key: Key) {
        self.table(table).held.entry(key).or_insert(HeldRow::as_read(Vec::new()));
    }

    /// A range of an order that lists numbers, as the store has it.
    pub fn list<T: Field>(&mut self, range: Range) -> Vec<T> {
        let numbers = self.fetch(Lookup::Range(range)).numbers;
        self.decode_numbers(range, numbers)
    }

    fn decode_numbers<T: Field>(&mut self, range: Range, numbers: Vec<i64>) -> Vec<T> {
        let mut list = Vec::with_capacity(numbers.len());
        list.extend(numbers.iter().map_while(|&number| T::from_value(&Value::Number(number))));
        let is_whole = list.len() == numbers.len();
        self.checked(range.order.table, is_whole.then_some(list)).unwrap_or_default()
    }

    /// A range of an order that lists numbers and has two sort columns, as the store has it.
    pub fn list_pairs<A: Field, B: Field>(&mut self, range: Range) -> Vec<(A, B)> {
        let numbers = self.fetch(Lookup::Range(range)).numbers;
        let decode = |&[first, second]: &[i64; 2]| {
            A::from_value(&Value::Number(first)).zip(B::from_value(&Value::Number(second)))
        };
        let pairs = numbers.as_chunks().0.iter().map(decode).collect();
        self.checked(range.order.table, pairs).unwrap_or_default()
    }

    /// A range of an order that lists whole rows, as the store has it.
    pub fn list_rows<R: Row>(&mut self, range: Range) -> Vec<R> {
        let values = self.fetch(Lookup::Range(range)).values;
        let rows = values.chunks(R::TABLE.columns.len()).map(R::from_values).collect();
        self.checked(R::TABLE, rows).unwrap_or_default()
    }

    /// Like [`Self::list`], but with this batch's changes. The sort column must be part of the
    /// primary key, and the partition its other part if it has one.
    pub fn list_with_changes<T: Field>(&mut self, range: Range) -> Vec<T> {
        let (order, table) = (range.order, range.order.table);
        // Every changed row may have left the list. Rounding that up keeps the lookup the same from
        // one run to the next, so that a remote store need not fetch again.
        let spare = self.table(table).changed.len().max(SPARE_ROWS).next_power_of_two();
        let limit = range.limit.saturating_add(spare as i64);
        let mut numbers = self.fetch(Lookup::Range(Range { limit, ..range })).numbers;

        let number = |row: &[Value], column| table.value(row, column).number();
        // `row` may be only a primary key. If that lacks the partition column, assume that the row
        // may belong to this list.
        let is_other_list = |row: &[Value]| {
            let partition = order.partition.and_then(|column| number(row, column));
            partition.is_some_and(|partition| partition != range.partition)
        };
        let (mut removed, mut added) = (Vec::new(), Vec::new());
        let rows = self.table(table);
        for key in rows.changed.iter().filter(|key| !is_other_list(&key.0)) {
            let Some(entry) = number(&key.0, order.sort[0]) else { continue };
            removed.push(entry);
            let row = &rows.held[key].values;
            if !row.is_empty()
                && !is_other_list(row)
                && (range.above < entry && entry <= range.through)
                && order.filter.iter().all(|test| test.holds(table, row))
            {
                added.push(entry);
            }
        }
        removed.sort_unstable();
        numbers.retain(|entry| removed.binary_search(entry).is_err());
        numbers.append(&mut added);
        numbers.sort_unstable_by_key(|&entry| if order.is_descending { -entry } else { entry });
        numbers.truncate(range.limit.try_into().unwrap_or(usize::MAX));
        self.decode_numbers(range, numbers)
    }

    /// Adds a row, or replaces one that has been read.
    pub fn put<R: Row>(&mut self, row: R) {
        self.put_values(R::TABLE, row.into_values().collect());
    }

    pub fn put_values(&mut self, table: &'static Table, values: Vec<Value>) {
        let key = table.key_of(&values);
        if let Some(alternate_key) = table.alternate_key_of(&values) {
            self.table(table).primary_keys.insert(alternate_key, key.clone());
        }
        self.change(table, key, values);
    }

    /// Deletes a row that is known to exist.
    pub fn delete(&mut self, table: &'static Table, key: Key) {
        self.change(table, key, Vec::new());
    }

    fn change(&mut self, table: &'static Table, key: Key, values: Vec<Value>) {
        let rows = self.table(table);
        // For a row that was never read, assume that a delete finds it and that a put creates it.
        let unread =
            HeldRow { values: Vec::new(), is_stored: values.is_empty(), is_changed: false };
        let held = rows.held.entry(key.clone()).or_insert(unread);
        if held.is_stored {
            let differs = |&column: &usize| held.values.get(column) != values.get(column);
            rows.changed_columns |=
                (0..values.len()).filter(differs).map(|it| 1 << it).sum::<u64>();
        }
        held.values = values;
        if !std::mem::replace(&mut held.is_changed, true) {
            rows.changed.push(key);
        }
    }

    /// Adds a row that nothing in this batch will read or change, which is cheaper than a put.
    pub fn append(&mut self, table: &'static Table, row: impl IntoIterator<Item = Value>) {
        self.table(table).appended.extend(row);
    }

    /// Returns what must be written. Each row is written once, however often it was changed.
    pub fn finish(self) -> Result<Vec<Change>> {
        self.fault.map_or(Ok(()), Err)?;
        let mut changes = Vec::new();
        for (table, TableRows { mut held, mut changed, changed_columns, appended, .. }) in
            self.tables
        {
            let (mut deleted, mut updated, mut inserted) = (Vec::new(), Vec::new(), appended);
            // A row that is all key can be deleted and put back, but never updated.
            let has_updates = changed_columns >> table.key_length != 0;
            // A B-tree takes rows fastest in the order of their keys.
            changed.sort_unstable();
            for (key, row) in changed.iter().filter_map(|key| held.remove_entry(key)) {
                match (row.is_stored, row.values.is_empty()) {
                    (true, true) => deleted.extend(key.0.into_iter().take(table.key_length)),
                    (true, false) if !has_updates => {}
                    (true, false) => updated.extend(row.values),
                    (false, _) => inserted.extend(row.values),
                }
            }
            let operations = [Operation::Delete, Operation::Update, Operation::Insert];
            for (operation, values) in operations.into_iter().zip([deleted, updated, inserted]) {
                if !values.is_empty() {
                    changes.push(Change { table, operation, values, changed_columns });
                }
            }
        }
        changes.sort_unstable_by_key(|change| (change.operation, change.table.name));
        Ok(changes)
    }
}
