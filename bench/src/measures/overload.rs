//! Ten times the cold, deep and ranked reads that a server can answer, beside writes.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fanline::settings::Settings;

use super::budgets::Budgets;
use super::{READ_CLIENTS, Run};
use crate::client::Connection;
use crate::data::Data;
use crate::load::{self, Pace, percentile};
use crate::process::memory_bytes;
use crate::server::{self, Server, home};

const TABLE: &str = "Overload";
const FACTOR: f64 = 10.0;
const STORM_ROUNDS: u32 = 30;
/// Within the usual limit of 1,024 open files.
const CONNECTIONS: usize = 900;
const POSTS_A_SECOND: f64 = 50.0;
const DEEP_READERS: usize = 300;

pub async fn all(run: &mut Run, data: &Data) -> Result<()> {
    run.say("starting Fanline, with small caches");
    let budgets = Budgets::tenth_of(&data.workload);
    let ladder = ("OVERLOAD_HIGHEST_STEP", Settings::default().overload.highest_step.to_string());
    let server =
        Server::start(&run.cores, data, &Vec::from_iter(budgets.settings().chain([ladder])))
            .await?;
    let reads = mixture(&server, DEEP_READERS / run.scale).await?;
    let megabytes = |field| anyhow::Ok(memory_bytes(server.process.id(), field)? / 1e6);

    run.say("finding its peak");
    let (mut peak, mut first) = (0.0_f64, 0);
    for clients in [READ_CLIENTS, 4, 8, 16, READ_CLIENTS] {
        let timings =
            server::get(server.address, clients, Pace::FlatOut(run.round * 3), &reads, first)
                .await?;
        (peak, first) = (peak.max(timings.rate()), first + timings.answered);
    }
    let before = megabytes("VmHWM")?;

    run.say("overloading it");
    let length = run.round * STORM_ROUNDS;
    let (storm, posted) = tokio::try_join!(
        Storm::raise(
            &server,
            (&reads, first),
            CONNECTIONS / run.scale,
            Pace::Fixed(peak * FACTOR, length)
        ),
        server.post(READ_CLIENTS, Pace::Fixed(POSTS_A_SECOND, length), server.anyone()),
    )?;
    let recovery = until_normal(&server, &reads, peak / 2.0).await?;
    check_posts(&server).await?;
    server.check().await?;

    let report = &mut run.report;
    let measure = format!("Reads a second that are sent, for {length:?}");
    report.beside(TABLE, &measure, storm.sent_a_second, ("the peak", peak));
    report.beside(TABLE, "Pages a second meanwhile", storm.pages_a_second, ("the peak", peak));
    report.beside(
        TABLE,
        "The same, in the worst sixth of the time",
        storm.worst_pages_a_second,
        ("the peak", peak),
    );
    report.alone(TABLE, "ms for a page, p50", percentile(&storm.page_ms, 50.0));
    report.alone(TABLE, "The same, p99", percentile(&storm.page_ms, 99.0));
    report.alone(TABLE, "ms for a refusal, p50", percentile(&storm.refusal_ms, 50.0));
    report.alone(TABLE, "The same, p99", percentile(&storm.refusal_ms, 99.0));
    report.alone(
        TABLE,
        "Posts that were acknowledged meanwhile, and all found",
        posted.answered as f64,
    );
    report.alone(TABLE, "ms for a post, p99", posted.percentile_ms(99.0));
    report.beside(TABLE, "Peak resident MB", megabytes("VmHWM")?, ("before", before));
    report.alone(TABLE, "Seconds back to step 0, at half the peak", recovery.as_secs_f64());
    Ok(())
}

/// In turn: a first page, a ranked first page, and a page below the end of a timeline.
async fn mixture(server: &Server, deep_readers: usize) -> Result<Vec<Vec<u8>>> {
    let (mut connection, readers) =
        (Connection::open(server.address).await?, &server.workload.readers);
    let mut deep = Vec::new();
    for &reader in &readers[..deep_readers] {
        let mut query = String::new();
        for _ in 0..Settings::default().timelines.cap.div_ceil(50) {
            let page = connection.json(&home(reader, &format!("limit=50&{query}"))?).await?;
            query =
                format!("cursor={}", page["next_cursor"].as_str().context("a feed is too short")?);
        }
        deep.push(home(reader, &query)?);
    }
    let read = |(n, &reader): (usize, &u32)| match n % 3 {
        0 => home(reader, ""),
        1 => home(reader, "mode=ranked"),
        _ => Ok(deep[n / 3 % deep.len()].clone()),
    };
    readers.iter().enumerate().map(read).collect()
}

struct Storm {
    sent_a_second: f64,
    pages_a_second: f64,
    worst_pages_a_second: f64,
    page_ms: Vec<f64>,
    refusal_ms: Vec<f64>,
}

impl Storm {
    /// Its clients do not heed `Retry-After`.
    async fn raise(
        server: &Server,
        (reads, first): (&[Vec<u8>], usize),
        clients: usize,
        pace: Pace,
    ) -> Result<Self> {
        let connections = server::connect(server.address, clients).await?;
        let (began, pages, refusals) =
            (Instant::now(), RefCell::new(Vec::new()), RefCell::new(Vec::new()));
        let timings = load::drive(connections, pace, async |connection, n| {
            let asked = Instant::now();
            let (status, body) = connection.exchange(&reads[(first + n) % reads.len()]).await?;
            let ms = asked.elapsed().as_secs_f64() * 1e3;
            if status == 200 {
                pages.borrow_mut().push((began.elapsed(), ms));
            } else {
                let body = String::from_utf8_lossy(body);
                ensure!(body.contains(r#""code":"overloaded""#), "the server answered {body}");
                refusals.borrow_mut().push(ms);
            }
            Ok(())
        })
        .await?;
        let (pages, sixth) = (pages.into_inner(), timings.elapsed / 6);
        let in_sixth =
            |n| pages.iter().filter(|(at, _)| (sixth * n..sixth * (n + 1)).contains(at)).count();
        Ok(Self {
            sent_a_second: timings.rate(),
            pages_a_second: pages.len() as f64 / timings.elapsed.as_secs_f64(),
            worst_pages_a_second: (0..6).map(in_sixth).min().unwrap_or_default() as f64
                / sixth.as_secs_f64(),
            page_ms: pages.iter().map(|&(_, ms)| ms).collect(),
            refusal_ms: refusals.into_inner(),
        })
    }
}

/// Reads go on meanwhile, and one that is refused ends the run.
async fn until_normal(server: &Server, reads: &[Vec<u8>], rate: f64) -> Result<Duration> {
    let (began, mut first) = (Instant::now(), 0);
    while server.metric("fanline_overload_step").await? > 0.0 {
        ensure!(began.elapsed() < Duration::from_secs(60), "the ladder does not come down");
        let pace = Pace::Fixed(rate, Duration::from_millis(200));
        first += server::get(server.address, 8, pace, reads, first).await?.answered;
    }
    Ok(began.elapsed())
}

async fn check_posts(server: &Server) -> Result<()> {
    let ids = server.posts.borrow().live_ids(&server.workload);
    for ids in ids.chunks(50) {
        let list = ids.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
        let found = server.admin(&format!("GET /v1/posts?ids={list}"), "").await?;
        ensure!(
            found["items"].as_array().map(Vec::len) == Some(ids.len()),
            "an acknowledged post is lost"
        );
    }
    Ok(())
}
