//! What timelines cost in memory, whether `memory.total` holds, and what ten times the data costs a page.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fanline::model::{Position, UserKey};
use fanline::settings;
use fanline::timelines::Timelines;
use fanline::timelines::memory::MemoryTimelines;

use super::budgets::Budgets;
use super::reads::capacity;
use super::{READ_CLIENTS, Run, WRITE_CLIENTS};
use crate::client::{Connection, request};
use crate::data::Data;
use crate::load::{Pace, drive, medians, percentile, sampled};
use crate::process;
use crate::report::figure;
use crate::server::{Server, connect, home, token};

/// Fewer would fit in memory that the allocator already holds.
const MIN_READERS: usize = 5_000;
const PROBE_EVERY: Duration = Duration::from_millis(1);
const TOTALS: [u64; 2] = [192 << 20, 512 << 20];
const DEEP_PAGES: usize = 8;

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
    let budgets = Budgets::warm(&data.workload);
    let large = run.live_server(data, &budgets, "hybrid").await?;
    let pause = longest_pause(&large, run.warm_all(&large)).await?;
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
    run.report.beside(name, "Peak resident MB", peak / 1e6, ("its budgets", budgets.total() / 1e6));
    run.report.alone(name, "ms for the slowest warm page while the caches fill", pause);
    Ok(())
}

/// One reader asks for their page again and again during the load. Returns the longest time that took, in milliseconds.
async fn longest_pause(server: &Server, load: impl Future<Output = Result<()>>) -> Result<f64> {
    let mut connection = Connection::open(server.address).await?;
    connection.send(&server.reads[0]).await?;
    let probe = async || {
        tokio::time::sleep(PROBE_EVERY).await;
        let began = Instant::now();
        connection.send(&server.reads[0]).await?;
        Ok(began.elapsed().as_secs_f64() * 1e3)
    };
    let ((), times) = sampled(load, probe).await?;
    Ok(percentile(&times, 100.0))
}

/// Gives a server less memory than its data would take, and fills it with streams, pages of every depth and posts.
pub async fn bound(run: &mut Run, data: &Data) -> Result<()> {
    for total in TOTALS {
        run.say(&format!("filling a memory.total of {} MiB", total >> 20));
        let server =
            Server::start(&run.cores, data, &[("MEMORY_TOTAL", total.to_string())]).await?;
        Run::post_live(&server).await?;
        let (readers, mut streams) = (&data.workload.readers, Vec::new());
        rlimit::increase_nofile_limit(readers.len() as u64)?;
        for &reader in readers {
            let mut stream = Connection::open(server.address).await?;
            let open = request("GET /v1/feed/home/stream", &token(reader, None)?, "");
            // It is refused once the node has as many as its memory allows.
            let Ok(()) = stream.listen(&open).await else { break };
            streams.push(stream);
        }
        for (query, pages) in [("", 1), ("mode=ranked", 1), ("limit=50", DEEP_PAGES)] {
            let walk = async |connection: &mut Connection, n: usize| {
                let mut query = query.to_owned();
                for _ in 0..pages {
                    let page = connection.json(&home(readers[n], &query)?).await?;
                    let Some(cursor) = page["next_cursor"].as_str() else { break };
                    query = format!("limit=50&cursor={cursor}");
                }
                Ok(())
            };
            let count = Pace::Count(readers.len() / (pages * pages));
            drive(connect(server.address, READ_CLIENTS).await?, count, walk).await?;
            server.post(WRITE_CLIENTS, run.flat_out(), server.anyone()).await?;
            server.delivered().await?;
        }
        server.check().await?;
        let peak = process::memory_bytes(server.process.id(), "VmHWM")?;
        let measure =
            format!("Peak resident MB, with {} streams open", figure(streams.len() as f64));
        run.report.beside("Memory", &measure, peak / 1e6, ("memory.total", total as f64 / 1e6));
    }
    Ok(())
}
