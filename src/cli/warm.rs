//! `fanline warm`.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::backends::Beside;
use super::readers::Choice;
use super::remote;
use super::terminal::{self, counted};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    readers: Choice,
    /// The most readers a second
    #[arg(long, default_value = "200")]
    rate: NonZeroU32,
    #[command(flatten)]
    server: remote::Args,
}

pub fn run(Args { readers, rate, server }: Args) -> Result<()> {
    let (remote, settings) = server.load()?;
    let (gap, next_turn) = (Duration::from_secs(1) / rate.get(), Mutex::new(Instant::now()));
    let tally = Mutex::new([0; 3]);
    readers.for_each(&Beside::live(&settings)?, |reader, _| {
        // Time that a slow server has cost is not made up for.
        let start = {
            let mut next = next_turn.lock();
            let start = Instant::now().max(*next);
            *next = start + gap;
            start
        };
        std::thread::sleep(start.saturating_duration_since(Instant::now()));
        let path = format!(
            "/v1/admin/timelines/{}",
            utf8_percent_encode(reader.as_str(), NON_ALPHANUMERIC)
        );
        let answer: Value = serde_json::from_str(&remote.insist("PUT", &path, reader)?)?;
        tally.lock()[match answer["timeline"].as_str() {
            Some("built") => 0,
            Some("ready") => 1,
            Some("unknown_user") => 2,
            _ => bail!("the server's fanout.mode is pull, so it keeps no timelines"),
        }] += 1;
        Ok(())
    })?;
    let [built, ready, unknown] = tally.into_inner();
    let mut summary =
        format!("Built {}; {} had one.", counted(built, "timeline"), counted(ready, "reader"));
    if unknown > 0 {
        summary += &format!(" The store has never heard of {}.", counted(unknown, "id"));
    }
    Ok(terminal::print(summary)?)
}
