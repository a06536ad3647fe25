//! `fanout.mode`, with warm caches and with caches a tenth of the data.

use anyhow::Result;

use super::Run;
use super::budgets::Budgets;
use super::cold::pages_with_rebuilds;
use super::writes::delivered_posts;
use crate::data::Data;
use crate::load::medians;
use crate::process::memory_bytes;
use crate::report::figure;
use crate::server::Server;

const MODES: [&str; 3] = ["hybrid", "push", "pull"];
const MAX_ROUNDS: usize = 3;

pub async fn compare(run: &mut Run, data: &Data) -> Result<()> {
    let workload = &data.workload;
    for (caches, budgets) in
        [("warm", Budgets::warm(workload)), ("small", Budgets::tenth_of(workload))]
    {
        let mut figures = Vec::new();
        for mode in MODES {
            run.say(&format!("{mode}, with {caches} caches"));
            let server = run.live_server(data, &budgets, mode).await?;
            run.warm(&server, &server.reads).await?;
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
        rounds.push([pages_with_rebuilds(run, server).await?, delivered_posts(run, server).await?]);
    }
    server.check().await?;
    let [pages, posts] = medians(&rounds);
    Ok([pages, posts, memory_bytes(pid, "VmHWM")? / 1e6])
}
