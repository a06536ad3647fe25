//! How the tables are laid out in Cassandra. Nothing here does I/O.
//!
//! Everything is kept as **objects**, each of which is one small Cassandra partition that is read and
//! written whole, by its key. An object is a row, the primary key that an alternate key stands for, or a
//! page of a [list](list). So no partition grows, and no read scans a range or passes a tombstone.

mod change;
mod list;
mod lookups;
mod page;
#[cfg(test)]
mod tests;
mod tree;
mod writes;

use std::sync::Arc;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use self::change::ObjectChange;
pub use self::list::List;
pub use self::lookups::ObjectSource;
use self::page::Page;
pub use self::writes::{Rewrite, rewrites_of};
use crate::model::Position;
use crate::store::StoreError;
use crate::store::tables::{BODIES, Key, LOG, POSTS, TABLES, Table, Value};

/// Cassandra refuses a partition key of 64 KiB or more.
const MAX_KEY_BYTES: usize = 60_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ObjectKey {
    Row(&'static Table, Key),
    /// Its object is a row that holds only the primary key.
    Alternate(&'static Table, Key),
    /// The owner is the value of the order's partition column, or 0 if it has none.
    Page {
        list: &'static List,
        owner: i64,
        number: i64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Object {
    Row(Vec<Value>),
    Page(Page),
}

/// What a key holds, which may be nothing.
pub type Stored = Option<Arc<Object>>;

impl ObjectKey {
    /// For a post and its body, the year of the post's id, which chooses their Cassandra table.
    pub fn year(&self) -> Option<i16> {
        let Self::Row(table, Key([id, _])) = self else { return None };
        let id = Position::new(id.number()?.cast_unsigned()).filter(|_| is_kept_by_year(table))?;
        Some(year_of(id.unix_ms()))
    }

    /// Whether it is a page of the log's events, which every node reads all the time.
    pub fn is_of_events(&self) -> bool {
        matches!(self, Self::Page { list, .. } if *list.table == LOG)
    }

    /// A request may look up any text, but Cassandra takes neither an empty key nor a very long one.
    pub fn can_be_stored(&self) -> bool {
        let (Self::Row(_, key) | Self::Alternate(_, key)) = self else { return true };
        let mut texts = key.0.iter().filter_map(Value::text);
        key.0[0] != Value::Null && texts.all(|text| (1..=MAX_KEY_BYTES).contains(&text.len()))
    }
}

pub fn is_kept_by_year(table: &Table) -> bool {
    *table == POSTS || *table == BODIES
}

pub fn year_of(unix_ms: u64) -> i16 {
    let time = jiff::Timestamp::from_millisecond(unix_ms.cast_signed()).unwrap_or_default();
    jiff::tz::Offset::UTC.to_datetime(time).year()
}

/// About how much memory an object takes in a map, with its key.
pub fn bytes_of(stored: &Stored) -> usize {
    const OVERHEAD: usize = 2 * size_of::<ObjectKey>() + size_of::<Object>();
    let value_bytes = |value: &Value| size_of::<Value>() + value.text().map_or(0, str::len);
    OVERHEAD
        + match stored.as_deref() {
            None => 0,
            Some(Object::Row(values)) => values.iter().map(value_bytes).sum(),
            Some(Object::Page(page)) => page.bytes(),
        }
}

/// The objects that are at hand for one run of a query or a request.
pub struct Objects<'a> {
    /// It returns `None` for an object that is not loaded yet.
    find: &'a dyn Fn(&ObjectKey) -> Option<Stored>,
    /// The objects that were asked for in vain.
    pub missing: Vec<ObjectKey>,
}

/// Why a lookup has no answer.
#[derive(Debug)]
pub enum NoAnswer {
    /// It needs the objects in [`Objects::missing`].
    NotLoaded,
    Failed(StoreError),
}

fn failed(cause: String) -> NoAnswer {
    NoAnswer::Failed(StoreError::new(cause))
}

impl<'a> Objects<'a> {
    pub fn new(find: &'a dyn Fn(&ObjectKey) -> Option<Stored>) -> Self {
        Self { find, missing: Vec::new() }
    }

    fn get(&mut self, key: &ObjectKey) -> Result<Stored, NoAnswer> {
        if !key.can_be_stored() {
            return Ok(None);
        }
        (self.find)(key).ok_or_else(|| {
            self.missing.push(key.clone());
            NoAnswer::NotLoaded
        })
    }
}

/// Lets a loop go on past what is not loaded, so that all of it can be loaded in one round trip.
#[derive(Default)]
struct Gaps {
    has_any: bool,
}

impl Gaps {
    fn pass_over<T>(&mut self, result: Result<T, NoAnswer>) -> Result<Option<T>, NoAnswer> {
        if let Err(NoAnswer::NotLoaded) = result {
            self.has_any = true;
            return Ok(None);
        }
        result.map(Some)
    }

    fn finish<T>(self, value: T) -> Result<T, NoAnswer> {
        if self.has_any { Err(NoAnswer::NotLoaded) } else { Ok(value) }
    }
}

/// The log names each table and each list, so that their order in the code does not matter.
macro_rules! serialized_by_name {
    ($($type:ty: $all:expr;)*) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.name)
            }
        }

        impl<'de> Deserialize<'de> for &'static $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let name = <&str>::deserialize(deserializer)?;
                $all.find(|it| it.name == name).ok_or_else(|| D::Error::custom("an unknown name"))
            }
        }
    )*};
}

serialized_by_name! {
    Table: TABLES.iter().copied();
    List: List::all();
}
