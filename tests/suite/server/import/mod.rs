//! `fanline import`, of files that each test writes for itself.

mod columns;
mod dates;
mod exports;
mod files;
mod json;
pub mod post_ids;
mod properties;
pub mod removals;
pub mod sources;
mod values;

use std::process::Output;

use serde_json::Value;

use super::process::{Folder, error_line, stdout};

/// A store that files are imported into, and read back from through `fanline export`.
struct Store(Folder);

impl Store {
    fn new() -> Self {
        Self(Folder::new())
    }

    /// `line` is the kind, the file's name and any options, as a shell would take them.
    fn output(&self, line: &str, contents: &str) -> Output {
        let arguments: Vec<_> = line
            .split('\'')
            .enumerate()
            .flat_map(|(index, part)| match index % 2 {
                0 => part.split_whitespace().collect(),
                _ => vec![part],
            })
            .collect();
        self.0.write(arguments[1], contents);
        self.0.command("import").args(arguments).output().unwrap()
    }

    /// Returns the summary.
    fn import(&self, line: &str, contents: &str) -> String {
        stdout(self.output(line, contents))
    }

    /// Asserts that the import fails with one line, which has each of these phrases.
    #[track_caller]
    fn refuses(&self, line: &str, contents: &str, phrases: &[&str]) {
        let error = error_line(self.output(line, contents));
        for phrase in phrases {
            assert!(error.contains(phrase), "{line}: no {phrase:?} in {error}");
        }
    }

    /// The dump's rows of one type, sorted, each as these fields with bars between them. A post
    /// that is referred to is shown by its external id, and null as `-`.
    fn rows(&self, kind: &str, fields: &str) -> Vec<String> {
        let dump = self.0.run("export");
        let all: Vec<Value> = dump.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
        let external_id = |id: &Value| {
            &all.iter().find(|it| it["type"] == "post" && it["post_id"] == *id).unwrap()["external_id"]
        };
        let shown = |row: &Value, field: &str| {
            let value = match (field, &row[field]) {
                ("post_id", id) => external_id(id),
                ("reply_to", Value::Object(parent)) => external_id(&parent["post_id"]),
                (_, value) => value,
            };
            match value {
                Value::Null => "-".into(),
                Value::String(text) => text.clone(),
                other => other.to_string(),
            }
        };
        let line = |row| fields.split(' ').map(|it| shown(row, it)).collect::<Vec<_>>().join("|");
        let mut rows: Vec<_> = all.iter().filter(|row| row["type"] == kind).map(line).collect();
        rows.sort();
        rows
    }
}

/// A new store with one file in it.
fn store_with(line: &str, contents: &str) -> Store {
    let store = Store::new();
    store.import(line, contents);
    store
}
