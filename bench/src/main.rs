//! Measures Fanline and its baselines in turn, with the servers on one core and the load on another.
//! `docs/performance.md` gives the method.

mod baselines;
mod client;
mod load;
mod measures;
mod process;
mod report;
mod server;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use self::measures::Run;
use self::workload::Workload;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Args {
    /// Tiny workloads and short runs: shows that the benchmark works, and nothing about speed
    #[arg(long)]
    quick: bool,
    /// What to measure on the reference graph
    #[arg(long, value_delimiter = ',', default_value = "reads,writes,modes,star")]
    parts: Vec<Part>,
    /// Also measure reads on this edge list: `follower followee` on each line, gzipped or not
    #[arg(long, value_name = "FILE")]
    edges: Option<PathBuf>,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Pages a second, latency, wide readers and cold reads
    Reads,
    /// Posts, fan-out, memory, and writes beside reads
    Writes,
    /// Hybrid, push and pull, with full and small caches
    Modes,
    /// One author with 1,000,000 followers
    Star,
    /// Ten times the readers and posts
    Tenfold,
}

/// The processes that it measures are this program again, under another name.
fn main() -> ExitCode {
    let args: Vec<_> = std::env::args().collect();
    let result = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["fanline", ..] => return fanline::cli::main(),
        ["floor", port, bytes] => baselines::floor::serve(port, bytes),
        ["single-commits", database, ms] => baselines::sqlite::run(database, ms),
        ["fill-timelines", readers] => measures::memory::fill(readers),
        _ => process::runtime().and_then(|runtime| runtime.block_on(measure(Args::parse()))),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn measure(args: Args) -> Result<()> {
    let (scale, round) = if args.quick { (100, 300) } else { (1, 5_000) };
    let mut run = Run::new(Duration::from_millis(round), scale)?;
    let wants = |part| args.parts.contains(&part);
    let (readers, posts) = (50_000 / scale, 1_000_000 / scale);

    if [Part::Reads, Part::Writes, Part::Modes, Part::Tenfold].into_iter().any(wants) {
        let data = run.prepare(Workload::reference("Reference graph", readers, posts)).await?;
        let mut server = run.warm_server(&data, &[]).await?;
        if wants(Part::Reads) {
            measures::reads::beside_baselines(&mut run, &mut server).await?;
        }
        if wants(Part::Tenfold) {
            let large = Workload::reference("Tenfold graph", readers * 10, posts * 10);
            measures::memory::tenfold(&mut run, &server, large).await?;
        }
        if wants(Part::Writes) {
            measures::writes::all(&mut run, &data, &mut server).await?;
        }
        if wants(Part::Reads) {
            measures::reads::cold(&mut run, &server).await?;
        }
        drop(server);
        if wants(Part::Modes) {
            measures::modes::compare(&mut run, &data).await?;
        }
    }
    if let Some(path) = args.edges {
        // Cargo runs a benchmark in its own folder.
        let path = PathBuf::from(std::env::var_os("PWD").unwrap_or_default()).join(path);
        let data = run.prepare(Workload::edge_list(&path, posts)?).await?;
        let mut server = run.warm_server(&data, &[]).await?;
        measures::reads::beside_baselines(&mut run, &mut server).await?;
        measures::reads::cold(&mut run, &server).await?;
        drop(server);
        if wants(Part::Modes) {
            measures::modes::compare(&mut run, &data).await?;
        }
    }
    if wants(Part::Star) {
        measures::star::all(&mut run, Workload::star(1_000_000 / scale, posts / 10)).await?;
    }
    println!("{}", run.report);
    Ok(())
}
