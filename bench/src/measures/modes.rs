//! `fanout.mode`, with warm caches and with caches a tenth of the data.

use anyhow::Result;

use super::budgets::Budgets;
use super::reads::capacity;
use super::{READ_CLIENTS, Run, WRITE_CLIENTS};
use crate::load::{Pace, median};
use crate::server::{Data, Server};

const MODES: [&str; 3] = ["hybrid", "push", "pull"];
const ROUNDS: usize = 5;

pub async fn compare(run: &mut Run, data: &Data) -> Result<()> {
    let workload = &data.workload;
    // Small caches are full after a tenth of the readers.
    let sizes = [("warm", Budgets::warm(workload), 1), ("small", Budgets::tenth_of(workload), 10)];
    for (caches, budgets, share) in sizes {
        let (mut pages, mut posts) = (Vec::new(), Vec::new());
        for mode in MODES {
            run.say(&format!("{mode}, with {caches} caches"));
            let server = run.live_server(data, &budgets, mode).await?;
            run.warm(&server, server.reads.len() / share).await?;
            pages.push(pages_a_second(run, &server).await?);
            posts.push(posts_a_second(run, &server).await?);
            server.check().await?;
        }
        for (measure, rates) in [("pages", pages), ("delivered posts", posts)] {
            let label = format!("{}: {measure}, {caches} caches", workload.name);
            run.report.across("A second, by mode", &MODES, &label, &rates);
        }
    }
    Ok(())
}

/// The rebuilds that the reads leave behind are part of their cost.
async fn pages_a_second(run: &Run, server: &Server) -> Result<f64> {
    let mut rates = Vec::new();
    for _ in 0..ROUNDS {
        let reads = async {
            let timings = server.read(READ_CLIENTS, Pace::FlatOut(run.round / 2)).await?;
            server.at_rest().await.map(|()| timings)
        };
        rates.push(capacity(&server.process, reads).await?);
    }
    Ok(median(&rates))
}

async fn posts_a_second(run: &Run, server: &Server) -> Result<f64> {
    let posts = async {
        let timings = server.post(WRITE_CLIENTS, run.flat_out(), server.anyone()).await?;
        server.delivered().await.map(|_| timings)
    };
    capacity(&server.process, posts).await
}
