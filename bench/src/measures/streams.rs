//! What an open stream weighs, and how soon a post reaches many of them.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;

use super::Run;
use super::budgets::Budgets;
use crate::client::{Connection, request};
use crate::data::Data;
use crate::load::{Pace, percentile};
use crate::process::memory_bytes;
use crate::server::token;
use crate::workload::text;

const TABLE: &str = "Streams";
const STREAMS: usize = 10_000;
const FOLLOWERS: usize = 1_000;
const POSTS: usize = 200;

pub async fn all(run: &mut Run, data: &Data) -> Result<()> {
    run.say("starting Fanline, for streams");
    let (workload, count) = (&data.workload, STREAMS / run.scale);
    let files = rlimit::increase_nofile_limit(count as u64 + 100)?;
    ensure!(files >= count as u64 + 100, "the limit on open files is too low for {count} streams");
    let server = run.live_server(data, &Budgets::warm(workload), "hybrid").await?;
    let readers = &workload.readers[..count];
    run.warm(&server, &server.reads[..count]).await?;

    let (resident, mut streams) = (|| memory_bytes(server.process.id(), "VmRSS"), Vec::new());
    let before = resident()?;
    for &reader in readers {
        let mut stream = Connection::open(server.address).await?;
        stream.listen(&request("GET /v1/feed/home/stream", &token(reader, None)?, "")).await?;
        streams.push(stream);
    }

    let follows =
        |reader: u32, author| workload.followees[reader as usize].binary_search(&author).is_ok();
    let listening = |author| readers.iter().filter(|&&reader| follows(reader, author)).count();
    let author = (0..count as u32).take_while(|&it| listening(it) >= FOLLOWERS / run.scale).last();
    let author = author.context("no author has enough followers")?;
    let mut followers: Vec<_> = readers
        .iter()
        .zip(&mut streams)
        .filter(|(reader, _)| follows(**reader, author))
        .map(|it| it.1)
        .collect();
    let mut last_ms = Vec::new();
    for _ in 0..POSTS / run.scale {
        let (began, words) = (Instant::now(), text(server.posts.borrow().next_number));
        let heard =
            try_join_all(followers.iter_mut().map(|stream| stream.hear(&words.as_bytes()[..20])));
        tokio::try_join!(server.post(1, Pace::Count(1), |_| author), heard)?;
        last_ms.push(began.elapsed().as_secs_f64() * 1e3);
    }
    ensure!(server.metric("fanline_open_streams").await? == count as f64, "a stream has ended");

    let measure = format!("KB of resident memory for each of {count} open streams");
    run.report.alone(TABLE, &measure, (resident()? - before) / 1e3 / count as f64);
    let measure = format!(
        "ms from sending a post until the last of {} followers has it, p50",
        followers.len()
    );
    run.report.alone(TABLE, &measure, percentile(&last_ms, 50.0));
    run.report.alone(TABLE, "The same, p99", percentile(&last_ms, 99.0));
    Ok(())
}
