//! `fanline import dump`.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use crate::cli::backends::WritableStore;
use crate::cli::dump::read::{self, Line};
use crate::cli::dump::write;
use crate::cli::lines::{BadLine, Lines, text};
use crate::cli::terminal;
use crate::model::Position;
use crate::settings::Settings;
use crate::store::archive::{Archive, Part, Restored, Row, Rows};
use crate::store::{self, StoreError};

struct Reader {
    lines: Lines,
    buffer: Vec<u8>,
    rows: u64,
    is_at_end: bool,
    /// Whether it is the file that has stopped the restore, and not the store.
    has_fault: bool,
}

impl Reader {
    fn line(&mut self) -> Result<Option<&str>, String> {
        let has_line = self.lines.next(&mut self.buffer).map_err(|BadLine { cause, .. }| cause)?;
        has_line.then(|| text(self.buffer.trim_ascii())).transpose()
    }

    fn row(&mut self, head: Position) -> Result<Option<Row>, String> {
        let line =
            self.line()?.ok_or("the dump is cut off after this line: it has no end marker")?;
        match read::line(line, head)? {
            Line::Row(row) => {
                self.rows += 1;
                Ok(Some(row))
            }
            Line::End { rows } if rows != self.rows => {
                Err(format!("the end marker counts {rows} rows, and the dump has {}", self.rows))
            }
            Line::End { .. } if self.line()?.is_some() => Err("this follows the end marker".into()),
            Line::End { .. } => {
                self.is_at_end = true;
                Ok(None)
            }
        }
    }
}

fn rows_of(reader: Arc<Mutex<Reader>>, head: Position) -> Rows {
    let next = move || {
        let mut reader = reader.lock();
        reader
            .row(head)
            .inspect_err(|_| reader.has_fault = true)
            .map_err(StoreError::new)
            .transpose()
    };
    Box::new(std::iter::from_fn(next).fuse())
}

/// Checks whether this dump was already restored, by hashing its rows and the store's. Returns
/// `MaybeAlreadyRestored` if they are exactly the same, and `NotEmpty` otherwise.
async fn compare(
    store: &dyn Archive,
    reader: &Arc<Mutex<Reader>>,
    head: Position,
) -> store::Result<Restored> {
    let [given, stored] = [(); 2].map(|()| Arc::new(Mutex::new(blake3::Hasher::new())));
    let adding_to = |digest: Arc<Mutex<blake3::Hasher>>| {
        move |part| match part {
            Part::Head(_) => Ok(()),
            Part::Row(row) => write::row(&mut *digest.lock(), row).map_err(StoreError::new),
        }
    };
    let add = adding_to(given.clone());
    rows_of(reader.clone(), head).try_for_each(|row| add(Part::Row(row?)))?;
    store.export(None, Box::new(adding_to(stored.clone()))).await?;
    let is_same = given.lock().finalize() == stored.lock().finalize();
    Ok(if is_same { Restored::MaybeAlreadyRestored } else { Restored::NotEmpty })
}

pub fn run(name: &str, lines: Lines, settings: &Settings) -> Result<String> {
    let mut reader =
        Reader { lines, buffer: Vec::new(), rows: 0, is_at_end: false, has_fault: false };
    let head = reader.line().and_then(|line| read::head(line.ok_or("the file is empty")?));
    let head = head.map_err(|cause| anyhow!("{name}, line 1: {cause}. Nothing was imported"))?;

    let runtime = Runtime::new()?;
    let opened = runtime.block_on(WritableStore::for_import(settings))?;
    let (reader, position) = (Arc::new(Mutex::new(reader)), head.log.head);
    let (store, now_ms) = (opened.store(), opened.clock().now_ms());
    let restored = runtime.block_on(store.restore(head, rows_of(reader.clone(), position), now_ms));

    let restored = match restored {
        Ok(Restored::MaybeAlreadyRestored) => runtime.block_on(compare(&*store, &reader, position)),
        other => other,
    };

    let Reader { lines, rows, is_at_end, has_fault, .. } = &*reader.lock();
    match restored {
        Ok(Restored::Now) => Ok(format!("Restored {}.", terminal::counted(*rows, "row"))),
        Ok(Restored::MaybeAlreadyRestored) => Ok("The store already holds this dump.".into()),
        Ok(Restored::NotEmpty) => bail!(
            "a dump needs an empty store, and this one has users; give another --data, store.schema or keyspace"
        ),
        Err(cause) => {
            // An error from the store has no exact line, because the store may take rows in batches,
            // and checks some only when it has them all.
            let location = match (has_fault, is_at_end) {
                (true, _) => format!(", line {}", lines.number),
                (_, false) => format!(", by line {}", lines.number),
                (_, true) => String::new(),
            };
            bail!("{name}{location}: {cause}. Nothing was imported")
        }
    }
}
