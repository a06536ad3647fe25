//! Ranked pages beside chronological ones, and what a failing ranker costs a reader.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fanline::settings::Settings;
use fanline_testbed::{Conduct, Ranker};
use serde_json::Value;

use super::budgets::Budgets;
use super::reads::capacity;
use super::{READ_CLIENTS, Run, WRITE_CLIENTS};
use crate::client::{Connection, request};
use crate::data::Data;
use crate::load::{Pace, medians, percentile};
use crate::server::{self, CHECKED_READERS, Server, home, token};
use crate::workload::{PAGE, text};

const READERS: usize = 10_000;
const LIKES_EACH: usize = 50;
/// Two windows.
const PAGES: usize = 10;
const READS_A_FAULT: usize = 200;
const FAULTS: [(&str, Conduct); 7] = [
    ("hangs", Conduct::Hangs),
    ("stalls within its answer", Conduct::Stalls),
    ("refuses connections", Conduct::RefusesConnections),
    ("answers 500", Conduct::Answers500),
    ("gives too few scores", Conduct::TooFewScores),
    ("gives nulls", Conduct::Nulls),
    ("sends 100 MB", Conduct::Sends100Megabytes),
];

pub async fn all(run: &mut Run, data: &Data) -> Result<()> {
    built_in(run, data).await?;
    outside(run, data).await
}

/// Every reader's walk in one mode.
struct Walks {
    /// For each page's number, each reader's request.
    requests: Vec<Vec<Vec<u8>>>,
    longest_cursor: usize,
}

impl Walks {
    /// Checks that some readers' walks hold the posts of the definition, in the mode's order.
    async fn take(server: &Server, readers: &[u32], mode: &str) -> Result<Self> {
        let mut connection = Connection::open(server.address).await?;
        let mut walks = Self { requests: vec![Vec::new(); PAGES], longest_cursor: 0 };
        for (turn, &reader) in readers.iter().enumerate() {
            let (mut query, mut texts) = (format!("mode={mode}"), Vec::new());
            for requests in &mut walks.requests {
                let read = home(reader, &query)?;
                let page = connection.json(&read).await?;
                requests.push(read);
                ensure!(page["order"] == mode, "a page of reader {reader} is not {mode}");
                texts.extend(each(&page, "text"));
                let cursor = page["next_cursor"].as_str().context("a feed is too short")?;
                walks.longest_cursor = walks.longest_cursor.max(cursor.len());
                query = format!("cursor={cursor}");
            }
            if turn < CHECKED_READERS {
                let feed = server.posts.borrow().feed(&server.workload, reader, PAGES * PAGE);
                let mut expected: Vec<_> = feed.into_iter().map(text).collect();
                let is_in_time_order = texts == expected;
                texts.sort();
                expected.sort();
                let is_right = texts == expected && is_in_time_order == (mode != "ranked");
                ensure!(is_right, "the {mode} walk of reader {reader} is not as defined");
            }
        }
        Ok(walks)
    }

    /// The pages with these numbers, so that a reader's next comes after all other readers' turns.
    fn pages(&self, first: usize, last: usize) -> Vec<Vec<u8>> {
        self.requests[first - 1..last].concat()
    }
}

fn each(page: &Value, field: &str) -> Vec<String> {
    let items = page["items"].as_array().into_iter().flatten();
    items.filter_map(|item| item[field].as_str().map(Into::into)).collect()
}

async fn like_the_newest(server: &Server, readers: &[u32]) -> Result<()> {
    let (mut connection, mut likes) = (Connection::open(server.address).await?, Vec::new());
    for &reader in readers {
        let page = connection.json(&home(reader, &format!("limit={LIKES_EACH}"))?).await?;
        let token = token(reader, None)?;
        let like = |id| request(&format!("PUT /v1/posts/{id}/like"), &token, "");
        likes.extend(each(&page, "post_id").into_iter().map(like));
    }
    server::get(server.address, WRITE_CLIENTS, Pace::Count(likes.len()), &likes, 0).await?;
    server.delivered().await.map(drop)
}

async fn built_in(run: &mut Run, data: &Data) -> Result<()> {
    run.say("starting Fanline, for ranking");
    let server = run.live_server(data, &Budgets::warm(&data.workload), "hybrid").await?;
    let readers = &data.workload.readers[..READERS / run.scale];
    run.warm(&server, &server.reads[..readers.len()]).await?;
    run.say("liking posts");
    like_the_newest(&server, readers).await?;
    run.say("walking feeds");
    let ranked = Walks::take(&server, readers, "ranked").await?;
    let by_time = Walks::take(&server, readers, "chronological").await?;

    for (measure, first, last) in [
        ("µs a first ranked page", 1, 1),
        ("µs a later page of the window: 2 to 5", 2, 5),
        ("µs a later page of a long walk: 2 to 10", 2, PAGES),
    ] {
        let reads = [&ranked, &by_time].map(|walks| walks.pages(first, last));
        let cost = async |reads: &[Vec<u8>]| {
            // Whole passes, so that each page's number has its share.
            let passes = PAGES / (last - first + 1);
            let pace = Pace::Count(reads.len() * passes);
            let load = server::get(server.address, READ_CLIENTS, pace, reads, 0);
            anyhow::Ok(1e6 / capacity(&[server.process.id()], load).await?)
        };
        let mut rounds = Vec::new();
        for _ in 0..run.rounds {
            rounds.push([cost(&reads[0]).await?, cost(&reads[1]).await?]);
        }
        let [ranked, by_time] = medians(&rounds);
        run.report.beside("Ranking", measure, ranked, ("chronological", by_time));
    }
    run.report.alone("Ranking", "Characters of the longest cursor", ranked.longest_cursor as f64);
    Ok(())
}

/// A lone client, who asks for the same few readers' first pages in turn.
struct Lone {
    connection: Connection,
    readers: Vec<u32>,
}

impl Lone {
    /// The median and the most of the milliseconds, for pages that must have this order.
    async fn reads(&mut self, mode: &str, order: &str) -> Result<[f64; 2]> {
        let mut times = Vec::new();
        for &reader in &self.readers {
            let (read, began) = (home(reader, &format!("mode={mode}"))?, Instant::now());
            let answer = self.connection.send(&read).await?;
            times.push(began.elapsed().as_secs_f64() * 1e3);
            let page: Value = serde_json::from_slice(answer)?;
            ensure!(each(&page, "post_id").len() == PAGE, "a page is not full");
            ensure!(order.is_empty() || page["order"] == order, "a page is not {order}");
        }
        Ok([50.0, 100.0].map(|percent| percentile(&times, percent)))
    }

    /// Returns the seconds that it took.
    async fn until_ranked(&mut self) -> Result<f64> {
        let (read, began) = (home(self.readers[0], "mode=ranked")?, Instant::now());
        while self.connection.json(&read).await?["order"] != "ranked" {
            ensure!(began.elapsed() < Duration::from_secs(30), "ranking does not resume");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(began.elapsed().as_secs_f64())
    }
}

async fn outside(run: &mut Run, data: &Data) -> Result<()> {
    run.say("starting Fanline, with a ranker that fails");
    let (mut ranker, count) = (Ranker::start()?, READS_A_FAULT / run.scale);
    // One more than a fault is read for, so that the breaker spares none of those reads.
    let breaker = ("RANKING_BREAKER_FAILURES", (count + 1).to_string());
    let server = Server::start(&run.cores, data, &[("RANKING_URL", ranker.url()), breaker]).await?;
    let connection = Connection::open(server.address).await?;
    let mut lone = Lone { connection, readers: data.workload.readers[..count].into() };
    lone.reads("ranked", "").await?;
    server.at_rest().await?;

    let budget = Settings::default().ranking.budget;
    let table = format!("ms a first page, with a budget of {budget:?}");
    let mut report = |label: &str, times: [f64; 2]| {
        run.report.across(&table, &["Median", "Slowest"], label, &times);
    };
    report("Chronological", lone.reads("chronological", "chronological").await?);
    report("The ranker answers", lone.reads("ranked", "").await?);
    for (fault, conduct) in FAULTS {
        ranker.behave(Conduct::OldestFirst)?;
        lone.until_ranked().await?;
        ranker.behave(conduct)?;
        report(&format!("It {fault}"), lone.reads("ranked", "chronological").await?);
    }
    lone.reads("ranked", "chronological").await?;
    let status = server.admin("GET /v1/admin/ranking", "").await?;
    ensure!(status["ranker"]["breaker_open"] == true, "the breaker has not opened");
    ranker.behave(Conduct::Hangs)?;
    report("It hangs, and the breaker is open", lone.reads("ranked", "chronological").await?);
    ranker.behave(Conduct::OldestFirst)?;
    let seconds = lone.until_ranked().await?;
    run.report.alone("Ranking", "Seconds from a ranker's recovery to a ranked page", seconds);
    Ok(())
}
