//! `fanline export`.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::backends::ReadOnlyStore;
use super::dump::write;
use super::settings::Sources;
use super::terminal;
use crate::model::UserId;
use crate::store::StoreError;
use crate::store::archive::Part;

#[derive(clap::Args)]
pub struct Args {
    /// Only this user's data, which cannot be restored
    #[arg(long, value_name = "ID")]
    user: Option<UserId>,
    #[command(flatten)]
    sources: Sources,
}

struct Output {
    out: BufWriter<io::Stdout>,
    rows: u64,
}

pub fn run(Args { user, sources }: Args) -> Result<()> {
    let db = ReadOnlyStore::live_or_copy(&sources.load()?)?;
    let key_of = |id| {
        db.block_on(db.store.user_key(id))?.with_context(|| format!("the store has no user {id}"))
    };
    let key = user.as_ref().map(key_of).transpose()?;
    let out = BufWriter::with_capacity(1 << 16, io::stdout());
    let output = Arc::new(Mutex::new(Output { out, rows: 0 }));
    let shared = output.clone();
    let sink = move |part| {
        let Output { out, rows } = &mut *shared.lock();
        *rows += u64::from(matches!(part, Part::Row(_)));
        match part {
            Part::Head(head) => write::head(out, &head, user.as_ref()),
            Part::Row(row) => write::row(out, row),
        }
        .map_err(|error| StoreError::new(format!("standard output: {error}")))
    };
    db.block_on(db.store.export(key, Box::new(sink))).context("the export is not complete")?;
    let Output { out, rows } = &mut *output.lock();
    let ended = write::end(out, *rows).and_then(|()| out.flush());
    ended.context("the export is not complete: standard output")?;
    terminal::note(format_args!("Exported {}.", terminal::counted(*rows, "row")));
    Ok(())
}
