//! The terms in which tables are declared.

use super::{Key, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Number,
    Flag,
    Text,
}

#[derive(Debug)]
pub struct Column {
    pub name: &'static str,
    pub kind: Kind,
}

#[derive(Debug)]
pub struct Table {
    pub name: &'static str,
    pub columns: &'static [Column],
    /// The primary key is so many of the first columns: one or two.
    pub key_length: usize,
    /// The columns of a second unique key, if there is one. They never change in a stored row.
    pub alternate_key: &'static [&'static str],
}

/// An order in which some of a table's rows can be listed. A store's migrations give it an index.
#[derive(Debug)]
pub struct Order {
    pub table: &'static Table,
    /// `None` for the order of the primary key.
    pub index: Option<&'static str>,
    /// The column that all rows of one list share. Without one, the whole table is one list.
    pub partition: Option<&'static str>,
    /// Columns of numbers. A range has its bounds in the first.
    pub sort: &'static [&'static str],
    pub is_descending: bool,
    /// Only the rows that pass all of these are listed.
    pub filter: &'static [Condition],
    /// Whether a list has whole rows, or only the values of the sort columns.
    pub has_whole_rows: bool,
}

/// A condition on the columns of a row.
#[derive(Debug)]
pub enum Condition {
    True(&'static str),
    False(&'static str),
    Present(&'static str),
    Positive(&'static str),
    IsText(&'static str, &'static str),
    IsNumber(&'static str, i64),
    IsNotNumber(&'static str, i64),
    Either(&'static Condition, &'static Condition),
}

/// The typed form of a table's rows.
pub trait Row: Sized {
    const TABLE: &'static Table;

    fn into_values(self) -> impl Iterator<Item = Value>;

    /// Returns `None` if a value does not fit its column.
    fn from_values(values: &[Value]) -> Option<Self>;
}

/// Declares a [`Table`] and its [`Row`]. The fields are named like the columns.
macro_rules! table {
    (
        $(#[$about:meta])*
        $table:ident: $name:literal, key $key_length:literal $(, unique $alternate:expr)?;
        struct $row:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* }
    ) => {
        pub static $table: Table = Table {
            name: $name,
            columns: &[$(Column { name: stringify!($field), kind: <$type as Field>::KIND }),*],
            key_length: $key_length,
            alternate_key: table!(@or_none $($alternate)?),
        };

        $(#[$about])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $row {
            $($(#[$note])* pub $field: $type,)*
        }

        impl Row for $row {
            const TABLE: &'static Table = &$table;

            fn into_values(self) -> impl Iterator<Item = Value> {
                [$(self.$field.into_value()),*].into_iter()
            }

            fn from_values(values: &[Value]) -> Option<Self> {
                let [$($field),*] = values else { return None };
                Some(Self { $($field: Field::from_value($field)?),* })
            }
        }
    };
    (@or_none) => { &[] };
    (@or_none $columns:expr) => { &$columns };
}

impl Table {
    pub fn key_columns(&self) -> &'static [Column] {
        &self.columns[..self.key_length]
    }

    pub fn key_of(&self, row: &[Value]) -> Key {
        Key::of(row.iter().take(self.key_length))
    }

    /// Returns `None` if the table or this row has no alternate key.
    pub fn alternate_key_of(&self, row: &[Value]) -> Option<Key> {
        let key = Key::of(self.alternate_key.iter().map(|column| self.value(row, column)));
        (key.0[0] != Value::Null).then_some(key)
    }

    pub fn value<'a>(&self, row: &'a [Value], column: &str) -> &'a Value {
        let place = self.columns.iter().position(|it| it.name == column);
        place.and_then(|place| row.get(place)).unwrap_or(&Value::Null)
    }
}

impl Order {
    /// All of a table's rows by its primary key, as numbers. The methods below narrow that down.
    pub const fn of(table: &'static Table, sort: &'static [&'static str]) -> Self {
        Self {
            table,
            index: None,
            partition: None,
            sort,
            is_descending: false,
            filter: &[],
            has_whole_rows: false,
        }
    }

    pub const fn index(self, name: &'static str) -> Self {
        Self { index: Some(name), ..self }
    }

    pub const fn partitioned_by(self, column: &'static str) -> Self {
        Self { partition: Some(column), ..self }
    }

    pub const fn only(self, filter: &'static [Condition]) -> Self {
        Self { filter, ..self }
    }

    pub const fn descending(self) -> Self {
        Self { is_descending: true, ..self }
    }

    pub const fn whole_rows(self) -> Self {
        Self { has_whole_rows: true, ..self }
    }
}

impl Condition {
    pub fn holds(&self, table: &Table, row: &[Value]) -> bool {
        let value = |column| table.value(row, column);
        match *self {
            Self::True(column) | Self::Positive(column) => value(column).number() > Some(0),
            Self::False(column) => value(column).number() == Some(0),
            Self::Present(column) => *value(column) != Value::Null,
            Self::IsText(column, text) => value(column).text() == Some(text),
            Self::IsNumber(column, number) => value(column).number() == Some(number),
            Self::IsNotNumber(column, number) => value(column).number() != Some(number),
            Self::Either(one, other) => one.holds(table, row) || other.holds(table, row),
        }
    }
}

/// For a type whose values are all `static`, such as tables and orders, so that an address identifies one.
macro_rules! identified_by_address {
    ($($type:ty),*) => {$(
        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                std::ptr::eq(self, other)
            }
        }

        impl Eq for $type {}

        impl std::hash::Hash for $type {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                std::ptr::hash(self, state);
            }
        }
    )*};
}

identified_by_address!(Table, Order);
