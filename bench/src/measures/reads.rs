//! First pages, beside the floor, PostgreSQL and Redis.

use anyhow::Result;

use super::{READ_CLIENTS, Run, cold};
use crate::baselines::postgres::{Postgres, Session};
use crate::baselines::redis::Redis;
use crate::data::Data;
use crate::load::{Pace, Timings, medians};
use crate::process::{self, processor_time};
use crate::report::figure;
use crate::server::{self, Server};
use crate::workload::Workload;

/// Answers for each second of the serving processes' own processor time. Unlike the plain rate, it
/// does not depend on whether the load keeps up with a very fast server.
pub async fn capacity(pids: &[u32], load: impl Future<Output = Result<Timings>>) -> Result<f64> {
    let before = processor_time(pids)?;
    let answered = load.await?.answered;
    Ok(answered as f64 / (processor_time(pids)? - before).as_secs_f64())
}

pub async fn all(run: &mut Run, data: &Data, server: &Server) -> Result<()> {
    run.say("loading PostgreSQL");
    let postgres = Postgres::load(&run.cores, data.workload.clone()).await?;
    let sessions = postgres.warm_sessions(run.round * 3).await?;

    let pages = warm(run, server, (&postgres, &sessions)).await?;
    latency(run, server, pages / 2.0).await?;
    wide(run, server).await?;
    server.check().await?;
    cold::first_reads(run, data, (&postgres, &sessions[..1])).await
}

/// Returns Fanline's pages a second.
async fn warm(
    run: &mut Run,
    server: &Server,
    (postgres, sessions): (&Postgres, &[Session]),
) -> Result<f64> {
    let ((page_bytes, _), address) = (server.check().await?, process::free_address());
    let mut redis = Redis::load(run.redis()?, &server.workload)?;
    let floor = run.cores.serve(
        process::role("floor")?.args([address.to_string(), page_bytes.to_string()]),
        address,
    )?;
    let (pace, backends) = (run.flat_out(), Vec::from_iter(sessions.iter().map(|it| it.pid)));
    let mut rounds = Vec::new();
    for round in 1..=run.rounds {
        run.say(&format!("reading, round {round} of {}", run.rounds));
        let constant = server::get(address, READ_CLIENTS, pace, &server.reads, 0);
        rounds.push([
            capacity(&[server.process.id()], server.read(READ_CLIENTS, pace)).await?,
            capacity(&[floor.id()], constant).await?,
            capacity(&backends, postgres.read(sessions, pace)).await?,
            redis.pages_a_second(run.round)?,
        ]);
    }
    let [pages, floor, query, sorted_sets] = medians(&rounds);
    let (report, name) = (&mut run.report, &server.workload.name);
    let measure = format!("Warm pages a second ({:.1} KB each)", page_bytes as f64 / 1e3);
    report.beside(name, &measure, pages, ("a constant body", floor));
    report.beside(name, "The same", pages, ("PostgreSQL", query));
    report.beside(name, "The same", pages, ("Redis", sorted_sets));
    let bars = [
        ("Fanline", pages),
        ("Constant body, same HTTP", floor),
        ("Redis, without HTTP", sorted_sets),
        ("PostgreSQL, without HTTP", query),
    ];
    report.draw("Pages a second on one core", &bars);
    Ok(pages)
}

async fn latency(run: &mut Run, server: &Server, rate: f64) -> Result<()> {
    let mut rounds = Vec::new();
    for _ in 0..run.rounds {
        let timings = server.read(READ_CLIENTS, Pace::Fixed(rate, run.round)).await?;
        rounds.push([50.0, 99.0].map(|percent| timings.percentile_ms(percent)));
    }
    let ([p50, p99], name) = (medians(&rounds), &server.workload.name);
    run.report.alone(name, "ms a page at half that rate, p50", p50);
    run.report.alone(name, "The same, p99", p99);
    Ok(())
}

/// Beside as many ordinary readers, so that the processor's caches help both alike.
async fn wide(run: &mut Run, server: &Server) -> Result<()> {
    let wide = Server::reads_of(&server.workload.wide_readers)?;
    if wide.is_empty() {
        return Ok(());
    }
    let cost = async |reads| {
        let load = server::get(server.address, READ_CLIENTS, run.flat_out(), reads, 0);
        anyhow::Ok(1e6 / capacity(&[server.process.id()], load).await?)
    };
    let mut rounds = Vec::new();
    for _ in 0..run.rounds {
        rounds.push([cost(&wide).await?, cost(&server.reads[..wide.len()]).await?]);
    }
    let [wide, ordinary] = medians(&rounds);
    let Workload { name, followees, wide_readers, set_to_pull, .. } = &*server.workload;
    let (accounts, pulled) =
        (figure(followees[wide_readers[0] as usize].len() as f64), set_to_pull.len());
    let measure = format!("µs a page for a reader of {accounts} accounts, {pulled} of them pulled");
    run.report.beside(name, &measure, wide, ("an ordinary reader", ordinary));
    Ok(())
}
