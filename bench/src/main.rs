//! Measures Fanline and its baselines in turn, with the servers on one core and the load on another.
//! `docs/performance.md` gives the method.

mod baselines;
mod chart;
mod client;
mod data;
mod load;
mod measures;
mod process;
mod report;
mod server;
mod workload;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::ArgPredicate;
use clap::{Parser, ValueEnum};
use tokio::signal::unix::{SignalKind, signal};

use self::data::Data;
use self::measures::Run;
use self::workload::Workload;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Args {
    /// Tiny workloads and short runs: shows that the benchmark works, and nothing about speed
    #[arg(long)]
    quick: bool,
    /// What to measure; with --edges nothing else unless given, and with --baseline the parts baseline and cold
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "reads,ranking,writes,overload,plan,streams,threads,compression,memory,modes,star,sources,notifications,cluster"
    )]
    #[arg(default_value_if("edges", ArgPredicate::IsPresent, None))]
    #[arg(default_value_if("baseline", ArgPredicate::IsPresent, "baseline,cold"))]
    parts: Vec<Part>,
    /// Measure reads on this graph: any file that `fanline import follows` takes
    #[arg(long, value_name = "FILE")]
    edges: Option<PathBuf>,
    /// Another `fanline` binary to compare with [default: the last release, built from the history]
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Draw the reference graph's main figures in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Pages a second, latency, wide readers and cold reads
    Reads,
    /// Ranked pages, and a ranker that fails
    Ranking,
    /// Posts, fan-out, memory, and writes beside reads
    Writes,
    /// Ten times the reads that the server can answer
    Overload,
    /// What `fanline plan` predicts, beside what is measured
    Plan,
    /// Open streams, and a post to many of them
    Streams,
    /// Warm pages on two threads against one
    Threads,
    /// What gzip, zstd and traces add to a warm page
    Compression,
    /// Resident memory beside `memory.total`
    Memory,
    /// Warm pages, posts, likes, and posts beside reads, beside the baseline
    Baseline,
    /// Pages with small and with empty caches, beside the baseline
    Cold,
    /// First reads after a reset on PostgreSQL, beside the baseline
    ColdCluster,
    /// Hybrid, push and pull, with warm and small caches, on each workload of the run
    Modes,
    /// One author with 1,000,000 followers
    Star,
    /// Pages with reposts, a rare kind, and a channel with 1,000,000 followers
    Sources,
    /// Pages of notifications, also with 1,000,000 likes of one post, and webhooks
    Notifications,
    /// Ten times the readers and posts
    Tenfold,
    /// Two nodes on PostgreSQL and Redis
    Cluster,
    /// Two nodes on Cassandra, Kafka and Redis
    #[cfg(feature = "cassandra")]
    Cassandra,
    /// Two regions on PostgreSQL
    Regions,
    /// Two regions on Cassandra and Kafka
    #[cfg(feature = "cassandra")]
    CassandraRegions,
}

/// The processes that it measures are this program again, under another name.
fn main() -> ExitCode {
    let args: Vec<_> = std::env::args().collect();
    let result = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["fanline", ..] => return fanline::cli::main(),
        ["floor", port, bytes] => baselines::floor::serve(port, bytes),
        ["single-commits", database, ms] => baselines::sqlite::run(database, ms),
        ["fill-timelines", readers] => measures::memory::fill(readers),
        _ => process::runtime().and_then(|runtime| runtime.block_on(until_stopped(Args::parse()))),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Dropping the run stops its servers and removes their files.
async fn until_stopped(args: Args) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        biased;
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
        result = measure(args) => result,
    }
}

async fn measure(args: Args) -> Result<()> {
    let (scale, rounds, round) = if args.quick { (100, 1, 100) } else { (1, 7, 2_000) };
    let wants = |part| args.parts.contains(&part);
    let needs_baseline = [Part::Baseline, Part::Cold, Part::ColdCluster].into_iter().any(wants);
    // It is built before the run has pinned this process to one core.
    let baseline = match args.baseline.as_deref().map(as_typed) {
        None if needs_baseline => Some(baselines::released::build()?),
        given => given,
    };
    let mut run = Run::new(rounds, Duration::from_millis(round), scale)?;
    let (readers, posts) = (50_000 / scale, 1_000_000 / scale);
    // Whatever can be wrong comes first, so that it does not end a long run.
    if [Part::Reads, Part::Writes, Part::Cluster, Part::ColdCluster, Part::Regions]
        .into_iter()
        .any(wants)
        || args.edges.is_some()
    {
        baselines::check_installed()?;
    }
    let chart = args.chart.as_deref().map(as_typed);
    if let Some(path) = &chart {
        ensure!(wants(Part::Reads) && wants(Part::Writes), "--chart needs --parts reads,writes");
        let is_possible = !path.is_dir() && path.parent().is_some_and(Path::is_dir);
        ensure!(is_possible, "--chart: {} is not a file in a folder that exists", path.display());
    }
    if let Some(path) = &baseline {
        ensure!(path.is_file(), "--baseline: {} is not a file", path.display());
    }
    let edges = args.edges.map(|path| Workload::edge_list(&as_typed(&path), posts)).transpose()?;

    let compare_modes = async |run: &mut Run, data| match wants(Part::Modes) {
        true => measures::modes::compare(run, &data).await,
        false => Ok(()),
    };

    let has_other_workload = edges.is_some() || wants(Part::Star);
    let shares_a_server =
        [Part::Reads, Part::Writes, Part::Plan, Part::Tenfold].into_iter().any(wants);
    if shares_a_server
        || [Part::Ranking, Part::Overload, Part::Streams, Part::Threads, Part::Memory]
            .into_iter()
            .any(wants)
        || [Part::Compression, Part::Baseline, Part::Cold].into_iter().any(wants)
        || wants(Part::Modes) && !has_other_workload
    {
        let data = run.prepare(Workload::reference("Reference", readers, posts)).await?;
        let mut tenfold = None;
        if shares_a_server {
            let server = run.warm_server(&data).await?;
            if wants(Part::Reads) {
                measures::reads::all(&mut run, &data, &server).await?;
            }
            if wants(Part::Tenfold) {
                let times = if args.quick { 2 } else { 10 };
                let large = Workload::reference("Tenfold", readers * times, posts * times);
                let large = tenfold.insert(run.prepare(large).await?);
                measures::memory::tenfold(&mut run, &server, large).await?;
            }
            if wants(Part::Writes) {
                measures::writes::all(&mut run, &data, &server).await?;
            }
            if wants(Part::Plan) {
                measures::plan::compare(&mut run, &server).await?;
            }
        }
        if wants(Part::Streams) {
            measures::streams::all(&mut run, &data).await?;
        }
        if wants(Part::Threads) {
            measures::threads::all(&mut run, &data).await?;
        }
        if wants(Part::Compression) {
            measures::compression::all(&mut run, &data).await?;
        }
        if wants(Part::Memory) {
            measures::memory::bound(&mut run, &data).await?;
        }
        if let Some(program) =
            baseline.as_deref().filter(|_| wants(Part::Baseline) || wants(Part::Cold))
        {
            run.say(&format!("importing the same with {}", program.display()));
            let other = Data::import_with(program, data.workload.clone(), None)?;
            if wants(Part::Baseline) {
                measures::baseline::compare(&mut run, [&data, &other]).await?;
            }
            if wants(Part::Cold) {
                measures::cold::compare(&mut run, [&data, &other]).await?;
            }
        }
        if wants(Part::Overload) {
            measures::overload::all(&mut run, &data).await?;
        }
        if wants(Part::Ranking) {
            measures::ranking::all(&mut run, &data).await?;
        }
        for data in [data].into_iter().chain(tenfold) {
            compare_modes(&mut run, data).await?;
        }
    }
    if let Some(path) = chart {
        std::fs::write(&path, chart::svg(&run.report.panels))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    if let Some(edges) = edges {
        let data = run.prepare(edges).await?;
        let server = run.warm_server(&data).await?;
        measures::reads::all(&mut run, &data, &server).await?;
        drop(server);
        compare_modes(&mut run, data).await?;
    }
    if wants(Part::Star) {
        let data = run.prepare(Workload::star(1_000_000 / scale, posts / 10)).await?;
        measures::star::all(&mut run, &data).await?;
        compare_modes(&mut run, data).await?;
    }
    if wants(Part::Sources) {
        let reference = Workload::reference("Reposts and channels", readers, posts);
        let fans = (1_000_000 / scale) as u32;
        let data = run.prepare(Workload { has_rare_kind: true, fans, ..reference }).await?;
        measures::sources::all(&mut run, &data).await?;
    }
    if wants(Part::Notifications) {
        let data = run.prepare(Workload::reference("Notifications", readers, posts)).await?;
        measures::notifications::all(&mut run, &data).await?;
    }
    if let Some(program) = baseline.filter(|_| wants(Part::ColdCluster)) {
        let workload = Workload::reference("Cold cluster", readers, posts);
        measures::cold::compare_clusters(&mut run, workload.into(), &program).await?;
    }
    if wants(Part::Cluster) {
        measures::cluster::all(&mut run, Workload::reference("Cluster", readers, posts)).await?;
    }
    #[cfg(feature = "cassandra")]
    if wants(Part::Cassandra) {
        measures::cassandra::all(
            &mut run,
            Workload::reference("Cassandra", (readers / 10).max(200), posts / 10),
        )
        .await?;
    }
    let of_regions = |name| Workload::reference(name, (readers / 25).max(200), posts / 25);
    if wants(Part::Regions) {
        measures::regions::on_postgres(&mut run, of_regions("Regions on PostgreSQL")).await?;
    }
    #[cfg(feature = "cassandra")]
    if wants(Part::CassandraRegions) {
        measures::regions::on_cassandra(&mut run, of_regions("Regions on Cassandra")).await?;
    }
    println!("{}", run.report);
    Ok(())
}

/// Cargo runs a benchmark in the benchmark's folder, and the shell says where the user stands.
fn as_typed(path: &Path) -> PathBuf {
    PathBuf::from(std::env::var_os("PWD").unwrap_or_default()).join(path)
}
