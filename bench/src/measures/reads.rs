//! First pages, beside the floor, PostgreSQL and Redis.

use anyhow::Result;

use super::budgets::Budgets;
use super::{READ_CLIENTS, ROUNDS, Run};
use crate::baselines::postgres::Postgres;
use crate::baselines::redis::Redis;
use crate::load::{self, Pace, Timings, median};
use crate::process::{self, Process};
use crate::server::{self, Data, Server};

const COLD_READS: usize = 100;
const POSTGRES_CLIENTS: usize = 4;

/// Answers for each second of the server's own processor time. Unlike the plain rate, it does not
/// depend on whether the load keeps up with a very fast server.
pub async fn capacity(
    process: &Process,
    load: impl Future<Output = Result<Timings>>,
) -> Result<f64> {
    let before = process.processor_time()?;
    let answered = load.await?.answered;
    Ok(answered as f64 / (process.processor_time()? - before).as_secs_f64())
}

pub async fn beside_baselines(run: &mut Run, data: &Data, server: &Server) -> Result<()> {
    let workload = server.workload.clone();
    let wide = Server::reads_of(&workload.wide_readers)?;
    let (page_bytes, _) = server.check().await?;

    run.say("loading PostgreSQL and Redis");
    let postgres = Postgres::load(&run.cores, workload.clone()).await?;
    let mut redis = Redis::load(&run.cores, &workload)?;
    let address = process::free_address()?;
    let floor = run.cores.serve(
        process::role("floor")?.args([address.to_string(), page_bytes.to_string()]),
        address,
    )?;

    let (pace, mut rates) = (run.flat_out(), [const { Vec::new() }; 5]);
    for round in 1..=ROUNDS {
        run.say(&format!("reading, round {round} of {ROUNDS}"));
        rates[0].push(capacity(&server.process, server.read(READ_CLIENTS, pace)).await?);
        rates[1].push(
            capacity(&floor, server::get(address, READ_CLIENTS, pace, &server.reads, 0)).await?,
        );
        rates[2].push(postgres.read(POSTGRES_CLIENTS, pace).await?.rate());
        rates[3].push(redis.pages_a_second(run.round)?);
        if !wide.is_empty() {
            rates[4].push(
                capacity(
                    &server.process,
                    server::get(server.address, READ_CLIENTS, pace, &wide, 0),
                )
                .await?,
            );
        }
    }
    let [pages, floor, query, sorted_sets, wide_pages] = rates.map(|rates| median(&rates));
    let (report, name) = (&mut run.report, &workload.name);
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
    if !wide.is_empty() {
        let measure = "µs a page for a reader of 5,000 accounts, 500 of them pulled";
        report.beside(name, measure, 1e6 / wide_pages, ("an ordinary page", 1e6 / pages));
    }
    let (mut p50, mut p99) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let timings = server.read(READ_CLIENTS, Pace::Fixed(pages / 2.0, run.round)).await?;
        p50.push(timings.percentile_ms(50.0));
        p99.push(timings.percentile_ms(99.0));
    }
    report.alone(name, "ms a page at half the warm rate, p50", median(&p50));
    report.alone(name, "The same, p99", median(&p99));
    server.check().await?;
    cold(run, data, &postgres).await
}

async fn cold(run: &mut Run, data: &Data, postgres: &Postgres) -> Result<()> {
    run.say("reading with empty caches");
    let server = run.live_server(data, &Budgets::warm(&data.workload), "hybrid").await?;
    let (count, session) = ((COLD_READS / run.scale).max(3), postgres.session().await?);
    let query = async |pace, first| {
        let page = async |session: &mut &_, n| postgres.page(session, first + n).await;
        anyhow::Ok(load::drive(vec![&session], pace, page).await?.percentile_ms(50.0))
    };
    // A new session is slow until it has touched the shared buffers.
    query(run.flat_out(), 0).await?;
    let back_to_back = query(Pace::Count(count), 0).await?;
    server.read_files()?;
    let (mut reads, mut queries) = (Vec::new(), Vec::new());
    for n in 0..count {
        server.admin("DELETE /v1/admin/timelines", "").await?;
        server.at_rest().await?;
        reads.push(server.read(1, Pace::Count(1)).await?.percentile_ms(50.0));
        server.at_rest().await?;
        queries.push(query(Pace::Count(1), n).await?);
    }
    let (name, read) = (&data.workload.name, median(&reads));
    let measure = "ms for a first read with no timeline and empty caches";
    run.report.beside(name, measure, read, ("warm PostgreSQL, in turn", median(&queries)));
    run.report.beside(name, "The same", read, ("warm PostgreSQL, back to back", back_to_back));
    server.check().await.map(drop)
}
