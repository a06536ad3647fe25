//! `fanline plan`.

mod forecast;

use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::{HumanBytes, HumanCount};

use self::forecast::{Assumptions, Forecast, Row};
use super::backends::ReadOnlyStore;
use super::settings::Sources;
use super::terminal::{self, counted};
use crate::model::{FanoutMode, Policy, Span};

const THRESHOLDS: [u64; 11] =
    [10, 30, 100, 300, 1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000];
const COLUMNS: [&str; 7] = [
    "pull_followers",
    "pull_daily_writes",
    "pulled authors",
    "writes a second",
    "pulled a reader",
    "at p99",
    "timeline memory",
];

#[derive(clap::Args)]
pub struct Args {
    /// Values of fanout.pull_followers to try [default: 10 to 1,000,000]
    #[arg(long, value_name = "COUNTS", value_delimiter = ',', value_parser = clap::value_parser!(u64).range(1..))]
    pull_followers: Vec<u64>,
    /// Values of fanout.pull_daily_writes to try [default: 10 to 1,000,000]
    #[arg(long, value_name = "COUNTS", value_delimiter = ',', value_parser = clap::value_parser!(u64).range(1..))]
    pull_daily_writes: Vec<u64>,
    /// Take posting rates from this long a time, up to now
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = humantime::parse_duration)]
    over: Duration,
    /// The percentage of readers who come often enough to keep a timeline
    #[arg(long, value_name = "PERCENT", default_value_t = 100, value_parser = clap::value_parser!(u8).range(1..=100))]
    active: u8,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(args: Args) -> Result<()> {
    let Args { mut pull_followers, mut pull_daily_writes, over, active, json, sources } = args;
    ensure!(over >= Duration::from_secs(1), "--over must be at least 1s");
    let settings = sources.load()?;
    let db = ReadOnlyStore::live_or_copy(&settings)?;
    let tuning = db.block_on(db.store.log(Span::ALL, 0))?.log.tuning;
    let now = Policy { mode: FanoutMode::Hybrid, ..settings.fanout.policy().tuned(tuning) };
    if pull_followers.is_empty() && pull_daily_writes.is_empty() {
        (pull_followers, pull_daily_writes) = (THRESHOLDS.into(), THRESHOLDS.into());
    }
    let policies: Vec<_> = [now]
        .into_iter()
        .chain(pull_followers.iter().map(|&pull_followers| Policy { pull_followers, ..now }))
        .chain(
            pull_daily_writes.iter().map(|&pull_daily_writes| Policy { pull_daily_writes, ..now }),
        )
        .collect();

    let assumptions =
        Assumptions { over, active: f64::from(active) / 100.0, cap: settings.timelines.cap };
    let forecast = assumptions.forecast(&db, &policies)?;
    ensure!(forecast.follows > 0, "the store has no follows, so there is nothing to plan");
    if forecast.posts_per_second == 0.0 {
        let over = humantime::format_duration(over);
        terminal::note(format_args!(
            "warning: no post is from the last {over}; give a longer --over"
        ));
    }
    let text = if json {
        serde_json::to_string_pretty(&forecast)?
    } else {
        table(&forecast, pull_followers.len())
    };
    Ok(terminal::print(text)?)
}

/// Formats the forecast. The first row has the thresholds in force, the next `by_followers` rows vary
/// `pull_followers`, and the others vary `pull_daily_writes`.
fn table(forecast: &Forecast, by_followers: usize) -> String {
    let line = |cells: [String; 7]| {
        let cells = cells.iter().zip(COLUMNS).map(|(cell, name)| format!("{cell:>0$}", name.len()));
        cells.collect::<Vec<_>>().join("  ")
    };
    let mut lines = vec![
        format!(
            "{} with {}. Those whom they follow write {} posts a second.\n",
            counted(forecast.readers, "reader"),
            counted(forecast.follows, "follow"),
            rounded(forecast.posts_per_second),
        ),
        line(COLUMNS.map(Into::into)),
    ];
    for (index, row) in forecast.rows.iter().enumerate() {
        lines.extend((index == 1 || index == 1 + by_followers).then(String::new));
        lines.push(line(cells(row)) + if index == 0 { "  (now)" } else { "" });
    }
    lines.join("\n")
}

fn cells(row: &Row) -> [String; 7] {
    let count = |number| HumanCount(number).to_string();
    [
        count(row.pull_followers),
        count(row.pull_daily_writes),
        count(row.pulled_authors),
        rounded(row.writes_per_second),
        rounded(row.pulled_per_reader),
        count(row.pulled_per_reader_p99 as u64),
        HumanBytes(row.timeline_bytes).to_string(),
    ]
}

/// Rounds to three significant digits, or to a whole number from 100 on.
fn rounded(value: f64) -> String {
    if value >= 100.0 || value == 0.0 {
        return HumanCount(value.round() as u64).to_string();
    }
    format!("{value:.*}", (2.0 - value.log10().floor()) as usize)
}
