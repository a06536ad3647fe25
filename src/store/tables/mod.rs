//! The tables, declared once for every store, and the rows that rules and queries see of them.

#[macro_use]
mod declare;

mod edges;
mod event_rows;
mod lookup;
mod notifications;
mod orders;
mod row_methods;
mod rows;
mod schema;
mod value;

pub use self::declare::{Column, Condition, Kind, Order, Row, Table};
pub use self::edges::*;
pub use self::lookup::{Answer, Change, Changes, Key, Lookup, Operation, Range, Source};
pub use self::notifications::*;
pub use self::orders::*;
pub use self::rows::Rows;
pub use self::schema::*;
pub use self::value::{Field, Value};
