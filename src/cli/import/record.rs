//! A row as every format gives it: cells by column.

use serde_json::value::RawValue;

use crate::cli::lines::BadLine;

pub const MAX_COLUMNS: usize = 8;

/// Indexed like [`Columns::names`]. `None` is a cell that is absent, empty or null.
pub type Record<'a> = [Option<Cell<'a>>; MAX_COLUMNS];

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Text {
        text: &'a str,
        is_quoted: bool,
    },
    Json(&'a RawValue),
    /// A bare `\N` in CSV, which is MySQL's null and PostgreSQL's text.
    MaybeNull,
}

/// Receives each row's line, and its cells or why it has none. Returns whether to read on.
pub type Take<'a> = &'a mut dyn FnMut(u64, Result<&Record<'_>, String>) -> Result<bool, BadLine>;

/// The columns of one kind of import.
pub struct Columns {
    pub names: &'static [&'static str],
    /// The first so many names must be in a header.
    pub required: usize,
    /// Columns to leave out. `None` leaves out all that are not in `names`.
    pub ignored: Option<Vec<String>>,
}

impl Columns {
    pub fn required(&self) -> &[&str] {
        &self.names[..self.required]
    }

    /// Where a file's column goes in a record. `None` if it is left out.
    pub fn place(&self, name: &str) -> Result<Option<usize>, String> {
        let is_ignored = |ignored: &Vec<String>| ignored.iter().any(|other| same_name(name, other));
        if self.ignored.as_ref().is_some_and(is_ignored) {
            return Ok(None);
        }
        let exact = self.names.iter().position(|&known| known == name);
        match exact.or_else(|| self.names.iter().position(|known| same_name(name, known))) {
            None if self.ignored.is_some() => Err(format!(
                "unknown column {name:?}; rename it to one of {}, or leave it out with --ignore",
                self.names.join(", ")
            )),
            place => Ok(place),
        }
    }
}

/// `Created At` is `created_at`.
pub fn same_name(one: &str, other: &str) -> bool {
    fn plain(name: &str) -> impl Iterator<Item = u8> {
        let fold = |byte: u8| if b" -".contains(&byte) { b'_' } else { byte.to_ascii_lowercase() };
        name.trim().bytes().map(fold)
    }
    plain(one).eq(plain(other))
}
