//! `fanout.mode`, with warm caches and with caches a tenth of the data.

use anyhow::Result;

use super::budgets::Budgets;
use super::reads::capacity;
use super::writes::delivered_posts;
use super::{READ_CLIENTS, Run};
use crate::data::Data;
use crate::load::medians;
use crate::process::memory_bytes;
use crate::report::figure;
use crate::server::Server;

const MODES: [&str; 3] = ["hybrid", "push", "pull"];
const MAX_ROUNDS: usize = 3;

pub async fn compare(run: &mut Run, data: &Data) -> Result<()> {
    let workload = &data.workload;
    // Small caches are full after a tenth of the readers.
    let sizes = [("warm", Budgets::warm(workload), 1), ("small", Budgets::tenth_of(workload), 10)];
    for (caches, budgets, share) in sizes {
        let mut figures = Vec::new();
        for mode in MODES {
            run.say(&format!("{mode}, with {caches} caches"));
            let server = run.live_server(data, &budgets, mode).await?;
            run.warm(&server, &server.reads[server.reads.len() - server.reads.len() / share..])
                .await?;
            figures.push(measure(run, &server).await?);
        }
        let memory = format!("peak MB with budgets of {}", figure(budgets.total() / 1e6));
        for (n, measure) in ["pages a second", "posts a second", &memory].iter().enumerate() {
            let label = format!("{}, {caches}: {measure}", workload.name);
            let values: Vec<_> = figures.iter().map(|figures| figures[n]).collect();
            run.report.across("Workload and caches", &MODES, &label, &values);
        }
    }
    Ok(())
}

/// Pages and posts a second, and the peak of resident megabytes.
async fn measure(run: &Run, server: &Server) -> Result<[f64; 3]> {
    let (pid, mut rounds) = (server.process.id(), Vec::new());
    for _ in 0..run.rounds.min(MAX_ROUNDS) {
        // The rebuilds that the reads leave behind are part of their cost.
        let reads = async {
            let timings = server.read(READ_CLIENTS, run.flat_out()).await?;
            server.at_rest().await.map(|()| timings)
        };
        rounds.push([capacity(&[pid], reads).await?, delivered_posts(run, server).await?]);
    }
    server.check().await?;
    let [pages, posts] = medians(&rounds);
    Ok([pages, posts, memory_bytes(pid, "VmHWM")? / 1e6])
}
