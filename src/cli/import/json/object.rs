//! Turns one JSON object into a record. Its keys are the columns. Those of a nested object are
//! named like `tweet.id`, and are looked at only if `--map` names one of them.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::cli::import::columns::{Column, Columns, Role, list, same_name, shown};
use crate::cli::import::record::{Cell, Record};

pub struct Objects<'a> {
    columns: &'a Columns<'a>,
    /// The columns that `--map` names and no row has had so far. Any row may omit a key, so a
    /// misspelt name shows only at the end of the file. This is `None` before the first row.
    unseen: Option<Vec<&'a str>>,
}

/// The columns of one row, and the value of each.
#[derive(Default)]
struct Row<'a> {
    columns: Vec<Column>,
    values: Vec<&'a RawValue>,
}

impl<'a> Objects<'a> {
    pub fn new(columns: &'a Columns<'a>) -> Self {
        Self { columns, unseen: None }
    }

    pub fn unseen_column(&self) -> Option<&str> {
        self.unseen.as_ref()?.first().copied()
    }

    pub fn record<'r>(&mut self, json: &'r str) -> Result<Record<'r>, String>
    where
        'a: 'r,
    {
        if !json.starts_with('{') {
            return Err("each line must be one JSON object".into());
        }
        let mut row = Row::default();
        self.add_columns(&mut row, json, None)?;
        let unseen = self.unseen.get_or_insert_with(|| self.columns.mapped().collect());
        unseen.retain(|name| !row.columns.iter().any(|column| same_name(&column.name, name)));
        self.columns.check(&row.columns).map_err(|refusal| refusal + &self.advice(&row))?;

        let mut record = self.columns.new_record();
        for (column, value) in row.columns.iter().zip(row.values) {
            if value.get() != "null" {
                self.columns.fill(&mut record, column, Cell::Json(value))?;
            }
        }
        Ok(record)
    }

    /// Adds an object's keys to the row. It recurses no deeper than the names in `--map` go.
    fn add_columns<'r>(
        &self,
        row: &mut Row<'r>,
        object: &'r str,
        parent: Option<&Column>,
    ) -> Result<(), String> {
        for (key, value) in entries(object)? {
            let name = match parent {
                Some(parent) => format!("{}.{key}", parent.name.trim()),
                None => key,
            };
            let role = match self.columns.role(&name) {
                // `--ignore tweet` covers every key of `tweet` that is not mapped.
                Role::Unknown if parent.is_some_and(|it| !it.is_refused()) => Role::LeftOut,
                role => role,
            };
            let mut column = Column { name, role };
            if self.has_mapped_keys(&column.name) && value.get().starts_with(['{', 'n']) {
                if value.get() != "null" {
                    self.add_columns(row, value.get(), Some(&column))?;
                }
                if column.is_refused() {
                    column.role = Role::LeftOut;
                }
            }
            row.columns.push(column);
            row.values.push(value);
        }
        Ok(())
    }

    fn has_mapped_keys(&self, name: &str) -> bool {
        self.columns
            .mapped()
            .any(|mapped| mapped.match_indices('.').any(|(dot, _)| same_name(&mapped[..dot], name)))
    }

    /// For a refused row that lacks a required field, suggests nested objects or arrays that may hold
    /// it.
    fn advice(&self, row: &Row<'_>) -> String {
        if self.columns.missing(&row.columns).next().is_none() {
            return String::new();
        }
        let refused = || row.columns.iter().zip(&row.values).filter(|(it, _)| it.is_refused());
        let holds_objects = |json: &str| {
            json.strip_prefix('[').is_some_and(|items| items.trim_start().starts_with('{'))
        };
        let mut advice = String::new();
        if let Some((column, keys)) =
            refused().find_map(|(column, value)| Some((column, entries(value.get()).ok()?)))
        {
            let names: Vec<_> =
                keys.iter().map(|(key, _)| format!("{}.{key}", shown(&column.name))).collect();
            advice += &format!(". --map can also name {}", list(names.iter().map(String::as_str)));
        }
        if let Some((column, _)) = refused().find(|(_, value)| holds_objects(value.get())) {
            let name = shown(&column.name);
            advice += &format!(". If the rows are in {name}, take them out with jq -c '.{name}[]'");
        }
        advice
    }
}

/// An object's keys and values, in order and with any repeats.
fn entries(object: &str) -> Result<Vec<(String, &RawValue)>, String> {
    let mut json = serde_json::Deserializer::from_str(object);
    let entries = json.deserialize_map(Entries).and_then(|entries| json.end().map(|()| entries));
    // The parser has seen one line only, so its line number would mislead.
    entries.map_err(|error| error.to_string().replace(" at line 1 column ", " at byte "))
}

struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
