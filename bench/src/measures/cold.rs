//! Reads that the caches cannot answer: with small caches, with empty ones, and after a reset.

use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;

use super::baseline::{BASELINE, TABLE};
use super::budgets::Budgets;
use super::cluster::{self, Cluster, POSTGRES};
use super::reads::capacity;
use super::{READ_CLIENTS, Run};
use crate::baselines::postgres::{Postgres, Session};
use crate::client::Connection;
use crate::data::Data;
use crate::load::{Pace, medians};
use crate::process::{memory_bytes, until_idle};
use crate::server::Server;
use crate::workload::Workload;

const FIRST_READS: usize = 100;
const FIRST_READ: &str = "ms for a first read with no timeline and empty caches";

/// Pages for each second of the server's processor time. The rebuilds that they leave behind are part of their cost.
pub async fn pages_with_rebuilds(run: &Run, server: &Server) -> Result<f64> {
    let reads = async {
        let timings = server.read(READ_CLIENTS, run.flat_out()).await?;
        server.at_rest().await.map(|()| timings)
    };
    capacity(&[server.process.id()], reads).await
}

/// This build beside another on SQLite, and beside its own mode `pull`.
pub async fn compare(run: &mut Run, [data, other]: [&Data; 2]) -> Result<()> {
    let (budgets, mut servers) = (Budgets::tenth_of(&data.workload), Vec::new());
    for (data, mode) in [(data, "hybrid"), (other, "hybrid"), (data, "pull")] {
        run.say(&format!("{mode}, with small caches"));
        let server = run.live_server(data, &budgets, mode).await?;
        run.warm(&server, &server.reads).await?;
        servers.push(server);
    }
    let mut rounds = vec![[0.0; 3]; run.rounds];
    for round in &mut rounds {
        for (figure, server) in round.iter_mut().zip(&servers) {
            *figure = pages_with_rebuilds(run, server).await?;
        }
    }
    let [pages, of_other, pulled] = medians(&rounds);
    let measure = "Pages for each second of processor time, with caches a tenth of the data";
    run.report.beside(TABLE, measure, pages, (BASELINE, of_other));
    run.report.beside(TABLE, "The same", pages, ("this build in the mode pull", pulled));
    let peak = |n: usize| memory_bytes(servers[n].process.id(), "VmHWM").map(|it| it / 1e6);
    run.report.beside(TABLE, "Its peak resident MB", peak(0)?, (BASELINE, peak(1)?));
    for server in &servers {
        server.check().await?;
        server.read_files()?;
    }

    let mut rounds = Vec::new();
    for _ in 0..(FIRST_READS / run.scale).max(3) {
        rounds.push([first_read_ms(&servers[0]).await?, first_read_ms(&servers[1]).await?]);
    }
    let [read, of_other] = medians(&rounds);
    run.report.beside(TABLE, FIRST_READ, read, (BASELINE, of_other));
    Ok(())
}

async fn first_read_ms(server: &Server) -> Result<f64> {
    server.admin("DELETE /v1/admin/timelines", "").await?;
    server.at_rest().await?;
    let read = server.read(1, Pace::Count(1)).await?;
    server.at_rest().await.map(|()| read.percentile_ms(50.0))
}

/// The read follows as soon as the server has scanned its newest posts, so its core has not been idle.
async fn first_read_at_once_ms(server: &Server) -> Result<f64> {
    let mut connection = Connection::open(server.address).await?;
    server.admin("DELETE /v1/admin/timelines", "").await?;
    until_idle(server.process.id())?;
    let began = Instant::now();
    connection.send(&server.reads[fastrand::usize(..server.reads.len())]).await?;
    let took = began.elapsed().as_secs_f64() * 1e3;
    until_idle(server.process.id()).map(|()| took)
}

/// A core that has been idle is slower for a moment, so both sides are timed after a pause and without one.
pub async fn first_reads(
    run: &mut Run,
    data: &Data,
    (postgres, session): (&Postgres, &[Session]),
) -> Result<()> {
    run.say("reading with empty caches");
    let server = run.live_server(data, &Budgets::warm(&data.workload), "hybrid").await?;
    let (count, mut rounds) = ((FIRST_READS / run.scale).max(3), Vec::new());
    let back_to_back = postgres.read(session, Pace::Count(count)).await?.percentile_ms(50.0);
    server.read_files()?;
    for _ in 0..count {
        let read = first_read_ms(&server).await?;
        rounds.push([read, postgres.read(session, Pace::Count(1)).await?.percentile_ms(50.0)]);
    }
    let mut at_once = Vec::new();
    for _ in 0..count {
        at_once.push([first_read_at_once_ms(&server).await?]);
    }
    let (name, [read, query], [at_once]) =
        (&data.workload.name, medians(&rounds), medians(&at_once));
    let back_to_back = ("warm PostgreSQL, back to back", back_to_back);
    run.report.beside(name, FIRST_READ, read, ("warm PostgreSQL, also after a pause", query));
    run.report.beside(name, "The same", read, back_to_back);
    run.report.beside(name, "The same, without a pause", at_once, back_to_back);
    server.check().await.map(drop)
}

/// This build beside another, each with two nodes on a PostgreSQL of its own.
pub async fn compare_clusters(run: &mut Run, workload: Rc<Workload>, program: &Path) -> Result<()> {
    let this = Cluster::start_cold(run, workload.clone()).await?;
    run.say(&format!("importing the same with {}", program.display()));
    let postgres = run.cores.on_servers_core(|| fanline_testbed::Postgres::start(&POSTGRES))?;
    Data::import_with(program, workload.clone(), Some(&postgres.url()))?;
    let other = cluster::start_pair(run, Some(program), workload, &postgres).await?;

    let mut rounds = vec![[0.0; 2]; run.rounds];
    for round in &mut rounds {
        for (figure, pair) in round.iter_mut().zip([&this.pair, &other]) {
            let spent = pair.read_after_reset(run).await?;
            *figure = spent.done / spent.database;
        }
    }
    let [reads, of_other] = medians(&rounds);
    let measure = "First reads after a reset, for each second of PostgreSQL's processor time";
    run.report.beside(TABLE, measure, reads, (BASELINE, of_other));
    this.pair.nodes[0].check().await.map(drop)
}
