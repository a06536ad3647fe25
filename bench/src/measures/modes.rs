//! `fanout.mode`, with caches that hold everything and with caches a tenth of the data.

use anyhow::Result;

use super::reads::capacity;
use super::{READ_CLIENTS, ROUNDS, Run, WRITE_CLIENTS};
use crate::load::{Pace, median};
use crate::server::Data;
use crate::workload::Workload;

/// What each cache would need for all of a workload, at the sizes that the server counts.
fn tenth(workload: &Workload) -> [(&'static str, String); 5] {
    let (users, posts, follows) =
        (workload.followees.len(), workload.history.len(), workload.follows().count());
    let feed =
        |&reader: &u32| workload.followees[reader as usize].len() * posts / workload.authors.len();
    [
        (
            "TIMELINES_MEMORY",
            workload.readers.iter().map(|reader| 128 + 8 * feed(reader).min(800)).sum(),
        ),
        ("CACHE_POSTS", posts * 500),
        ("CACHE_AUTHORS", users * 112 + posts * 8),
        ("CACHE_READERS", users * 200 + follows * 4),
        ("CACHE_PROFILES", users * 160),
    ]
    .map(|(name, bytes)| (name, (bytes / 10).to_string()))
}

pub async fn compare(run: &mut Run, data: &Data) -> Result<()> {
    let name = format!("{}, by mode", data.workload.name);
    for (caches, sizes) in [("full", &[][..]), ("small", &tenth(&data.workload))] {
        for mode in ["hybrid", "push", "pull"] {
            let server =
                run.live_server(data, &[&[("FANOUT_MODE", mode.into())], sizes].concat()).await?;
            run.warm(&server, server.reads.len() / if sizes.is_empty() { 1 } else { 10 }).await?;
            let mut rates = Vec::new();
            for _ in 0..ROUNDS {
                // The rebuilds that the reads leave behind are part of their cost.
                let reads = async {
                    let timings = server.read(READ_CLIENTS, Pace::FlatOut(run.round / 2)).await?;
                    server.at_rest().await.map(|()| timings)
                };
                rates.push(capacity(&server.process, reads).await?);
            }
            let posts = async {
                let timings = server
                    .post(WRITE_CLIENTS, Pace::FlatOut(run.round / 2), server.anyone())
                    .await?;
                server.delivered().await.map(|_| timings)
            };
            let posts = capacity(&server.process, posts).await?;
            server.check().await?;
            run.report.alone(
                &name,
                &format!("Pages a second: {mode}, {caches} caches"),
                median(&rates),
            );
            run.report.alone(
                &name,
                &format!("Posts a second, delivered: {mode}, {caches} caches"),
                posts,
            );
        }
    }
    Ok(())
}
