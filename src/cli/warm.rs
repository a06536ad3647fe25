//! `fanline warm`.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Result, bail};
use governor::{Quota, RateLimiter};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde_json::Value;

use super::backends::ReadOnlyStore;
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
    // The burst is one, so that requests do not speed up to make up for time in which the server was
    // slow.
    let limiter = RateLimiter::direct(Quota::per_second(rate).allow_burst(NonZeroU32::MIN));
    let built = AtomicU64::new(0);
    let ready = AtomicU64::new(0);
    let unknown = AtomicU64::new(0);
    readers.for_each(&ReadOnlyStore::live(&settings)?, |reader, _| {
        while let Err(refusal) = limiter.check() {
            std::thread::sleep(refusal.wait_time_from(Instant::now()));
        }
        // The id is not in the path, where a stored user named `..` would lead to another route.
        let id = utf8_percent_encode(reader.as_str(), NON_ALPHANUMERIC);
        let path = format!("/v1/admin/timelines/-?stored_id={id}");
        let answer: Value =
            serde_json::from_str(&remote.call_as_admin(Method::PUT, &path, reader)?)?;
        let count = match answer["timeline"].as_str() {
            Some("built") => &built,
            Some("ready") => &ready,
            Some("unknown_user") => &unknown,
            _ => bail!("the server's fanout.mode is pull, so it keeps no timelines"),
        };
        count.fetch_add(1, Relaxed);
        Ok(())
    })?;
    let [built, ready, unknown] = [built, ready, unknown].map(AtomicU64::into_inner);
    let mut summary =
        format!("Built {}; {} had one.", counted(built, "timeline"), counted(ready, "reader"));
    if unknown > 0 {
        summary += &format!(" The store has never heard of {}.", counted(unknown, "id"));
    }
    Ok(terminal::print(summary)?)
}
