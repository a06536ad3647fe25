//! `fanline import`.

mod batcher;
mod cells;
mod columns;
mod dates;
mod edges;
mod faults;
mod json;
mod options;
mod record;
mod restore;
mod rows;
mod splitter;
mod table;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use clap::builder::PossibleValue;
use indicatif::{ProgressBar, ProgressFinish};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

use self::batcher::Batcher;
use self::columns::Columns;
use self::dates::Dates;
use self::faults::Faults;
use self::options::RowOptions;
use self::record::{Location, Record};
use self::rows::{Kind, Prefixes};
use super::backends::WritableStore;
use super::lines::{BadLine, Lines};
use super::settings::Sources;
use super::terminal::{self, show};
use crate::settings::{Limits, MAX_BODY, Settings};
use crate::store::Import;

const PARTS_IN_FLIGHT: usize = 8;
/// A row may be this many times `limits.body`, which leaves room for escapes and ignored columns.
const BODIES_PER_ROW: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// What the file holds
    kind: FileContents,
    /// The file, gzipped or not, or - for standard input
    file: PathBuf,
    /// The file's format [default: by its name]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    options: RowOptions,
    #[command(flatten)]
    sources: Sources,
}

#[derive(Clone, Copy)]
enum FileContents {
    Rows(Kind),
    Dump,
}

impl ValueEnum for FileContents {
    fn value_variants<'a>() -> &'a [Self] {
        use Kind::*;
        &[
            Self::Rows(Users),
            Self::Rows(Follows),
            Self::Rows(Blocks),
            Self::Rows(Mutes),
            Self::Rows(Posts),
            Self::Rows(Likes),
            Self::Rows(Reposts),
            Self::Rows(Channels),
            Self::Rows(Members),
            Self::Rows(ChannelFollows),
            Self::Dump,
        ]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::Rows(kind) => kind.to_possible_value(),
            Self::Dump => Some(
                PossibleValue::new("dump").help("What `fanline export` wrote, for an empty store"),
            ),
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// One object on each line, or an array of objects
    #[value(alias = "jsonl")]
    Json,
    Csv,
    Tsv,
    /// `follower followee` on each line
    Edges,
}

pub fn run(args: Args) -> Result<()> {
    let Args { kind, file, format, options, sources } = args;
    let (names_folder, settings) = (sources.data.is_some(), sources.load()?);
    if names_folder && settings.store.url.is_some() {
        terminal::note(format_args!(
            "warning: store.url is set, so the rows go there and not to --data"
        ));
    }
    let is_stdin = file == Path::new("-");
    let name = if is_stdin { "standard input".into() } else { file.display().to_string() };
    let (input, bar) = open(&file, is_stdin).with_context(|| format!("cannot read {name}"))?;
    let FileContents::Rows(kind) = kind else {
        ensure!(
            options == RowOptions::default() && format.is_none_or(|it| it == Format::Json),
            "a dump is JSON Lines, and is restored whole or not at all; leave out the options for rows"
        );
        // A post may have been given its text, media, data and app_data by four requests of the largest size.
        let lines = Lines::new(bar.wrap_read(input), MAX_BODY as usize * 5);
        let restored =
            restore::run(&name, lines.with_context(|| format!("cannot read {name}"))?, &settings);
        bar.finish_and_clear();
        return Ok(terminal::print(restored?)?);
    };
    let format = choose_format(format, kind, &file, is_stdin)?;
    options.check(kind, format == Format::Json)?;
    let max_row = settings.limits.body.max(Limits::default().body) as usize * BODIES_PER_ROW;
    let lines = Lines::new(bar.wrap_read(input), max_row);
    let lines = lines.with_context(|| format!("cannot read {name}"))?;
    let faults = Arc::new(Faults::new(name, &options, bar));
    Ok(terminal::print(import_rows(kind, format, lines, &options, &settings, &faults)?)?)
}

/// Imports the file's rows, and returns the summary to print.
fn import_rows(
    kind: Kind,
    format: Format,
    mut lines: Lines,
    options: &RowOptions,
    settings: &Settings,
    faults: &Arc<Faults>,
) -> Result<String> {
    let columns = Columns::new(kind, options)?;
    let runtime = Runtime::new()?;
    let opened = runtime.block_on(WritableStore::for_import(settings))?;

    let (store, clock) = (opened.store(), opened.clock());
    let (sender, parts) = mpsc::channel(PARTS_IN_FLIGHT);
    let (writing, reporter) = (faults.writing.clone(), faults.clone());
    let import = Import {
        parts,
        progress: Box::new(move |rows| writing.set_position(rows)),
        report: Box::new(move |line, finding| reporter.found(line, finding)),
        clock: clock.clone(),
        keep_orphans: options.keeps_orphans(),
    };
    let storing = runtime.spawn(async move { store.import(import).await });

    let dates = Dates { format: options.date_format.clone(), clock };
    let mut batcher =
        Batcher::new(kind, sender, dates, Prefixes::new(options), settings.limits.clone());
    let mut sink = |location: Location, record: Result<Record<'_>, String>| {
        batcher
            .add(location.line, record)
            .or_else(|cause| faults.invalid(location.fault(&cause)))?;
        Ok(batcher.is_store_listening())
    };
    let read = match format {
        Format::Json => json::read(&mut lines, &columns, &mut sink),
        Format::Csv | Format::Tsv => table::read(&mut lines, &columns, &mut sink),
        Format::Edges => edges::read(&mut lines, &columns, &mut sink),
    };
    faults.reading.finish_and_clear();
    let tally = batcher.finish(read.is_ok());
    show(&faults.writing, tally.valid, "writing {wide_bar} {human_pos}/{human_len} rows");
    let stored = runtime.block_on(storing)?;
    faults.writing.finish_and_clear();

    if let Some(BadLine { line, cause }) = faults.fatal.get().or(read.as_ref().err()) {
        bail!("{}, line {line}: {cause}. Nothing was imported", faults.file);
    }
    let state = match opened {
        WritableStore::Shared(_) => "Run it again: it adds only what is missing",
        WritableStore::Folder(..) => "Nothing was imported",
    };
    let imported = stored.map_err(|cause| anyhow!("the store failed: {cause}. {state}"))?;
    ensure!(
        !tally.is_all_invalid(imported),
        "{}: every row is invalid. Nothing was imported",
        faults.file
    );
    faults.note_orphans();
    Ok(tally.summary(kind, imported))
}

fn choose_format(given: Option<Format>, kind: Kind, file: &Path, is_stdin: bool) -> Result<Format> {
    let name = file.to_string_lossy().to_lowercase();
    let extension = name.trim_end_matches(".gz").rsplit_once('.').map(|(_, extension)| extension);
    Ok(match (given, extension) {
        (Some(Format::Edges), _) if kind != Kind::Follows => {
            bail!("only follows can be an edge list")
        }
        (Some(format), _) => format,
        (None, _) if is_stdin => bail!("standard input needs --format"),
        // A Twitter archive has `.js` files, and the JSON reader says what to do with them.
        (None, Some("jsonl" | "ndjson" | "json" | "js")) => Format::Json,
        (None, Some("csv")) => Format::Csv,
        (None, Some("tsv")) => Format::Tsv,
        (None, _) if kind == Kind::Follows => Format::Edges,
        (None, _) => {
            bail!("cannot tell the format of {} by its name; give --format", file.display())
        }
    })
}

/// Opens the input, and makes a progress bar for it that shows only on a terminal.
fn open(path: &Path, is_stdin: bool) -> io::Result<(Box<dyn Read + Send>, ProgressBar)> {
    let (input, size): (Box<dyn Read + Send>, _) = if is_stdin {
        (Box::new(io::stdin()), 0)
    } else {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        (Box::new(file), size)
    };
    let bar = ProgressBar::hidden().with_finish(ProgressFinish::AndClear);
    match size {
        0 => show(&bar, 0, "reading {spinner} {bytes}"),
        _ => show(&bar, size, "reading {wide_bar} {bytes}/{total_bytes}"),
    }
    Ok((input, bar))
}
