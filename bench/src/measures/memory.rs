//! What timelines cost in memory, and what ten times the data costs a page.

use anyhow::{Context, Result};
use fanline::model::{Position, UserKey};
use fanline::settings;
use fanline::timelines::Timelines;
use fanline::timelines::memory::MemoryTimelines;

use super::budgets::Budgets;
use super::reads::capacity;
use super::{READ_CLIENTS, Run};
use crate::data::Data;
use crate::load::medians;
use crate::process;
use crate::server::Server;

/// Fewer would fit in memory that the allocator already holds.
const MIN_READERS: usize = 5_000;

pub fn bytes_per_entry(run: &Run, readers: usize) -> Result<f64> {
    let readers = readers.max(MIN_READERS);
    Ok(run.cores.output(process::role("fill-timelines")?.arg(readers.to_string()))?.parse()?)
}

/// Prints by how much full timelines grow a process that does nothing else, for each entry.
pub fn fill(readers: &str) -> Result<()> {
    let (readers, resident) =
        (readers.parse::<u32>()?, || process::memory_bytes(std::process::id(), "VmRSS"));
    let settings = settings::Timelines { memory: u64::MAX, ..Default::default() };
    let ids: Vec<_> = (1..=settings.cap as u64).rev().map(Position::at).collect();
    process::runtime()?.block_on(async {
        let (empty, timelines) = (resident()?, MemoryTimelines::new(&settings));
        for reader in (0..readers).filter_map(UserKey::nth) {
            timelines.open(timelines.buckets().of(reader), Position::ZERO, Position::ZERO).await?;
            let token = timelines.begin_rebuild(reader, 0).await?.context("no rebuild began")?;
            timelines.finish_rebuild(reader, token, &ids, Position::ZERO).await?;
        }
        println!("{}", (resident()? - empty) / f64::from(readers) / ids.len() as f64);
        Ok(())
    })
}

pub async fn tenfold(run: &mut Run, reference: &Server, data: &Data) -> Result<()> {
    let (large, budget) = (run.warm_server(data).await?, Budgets::warm(&data.workload).total());
    let cost = async |server: &Server| {
        let reads = server.read(READ_CLIENTS, run.flat_out());
        anyhow::Ok(1e6 / capacity(&[server.process.id()], reads).await?)
    };
    let mut rounds = Vec::new();
    for _ in 0..run.rounds {
        rounds.push([cost(&large).await?, cost(reference).await?]);
    }
    large.check().await?;
    let (name, peak) = (&data.workload.name, process::memory_bytes(large.process.id(), "VmHWM")?);
    let [page, reference] = medians(&rounds);
    run.report.beside(name, "µs a warm page", page, ("the reference graph", reference));
    run.report.beside(name, "Peak resident MB", peak / 1e6, ("its budgets", budget / 1e6));
    Ok(())
}
