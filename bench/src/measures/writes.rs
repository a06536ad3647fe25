//! Posts, their fan-out, and both beside reads.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Run, WRITE_CLIENTS, memory};
use crate::baselines::redis::Redis;
use crate::data::Data;
use crate::load::{Pace, medians, percentile, sampled};
use crate::process;
use crate::report::figure;
use crate::server::Server;

pub const LANES: &[&str] = &["small", "large"];
pub const POSTS_A_SECOND: f64 = 5_000.0;
const LAG_SAMPLED_EVERY: Duration = Duration::from_millis(100);
/// Enough that a slow answer does not keep the next request from being sent on time.
const PACED_CLIENTS: usize = 256;

pub async fn all(run: &mut Run, data: &Data, server: &Server) -> Result<()> {
    let name = &data.workload.name;
    let mut redis = Redis::load(run.redis()?, &data.workload)?;
    let folder = tempfile::tempdir()?;
    let mut single_commits = process::role("single-commits")?;
    single_commits.arg(data.copy_to(folder.path())?).arg(run.round.as_millis().to_string());

    let mut rounds = Vec::new();
    for round in 1..=run.rounds {
        run.say(&format!("writing, round {round} of {}", run.rounds));
        // The baseline has no fan-out, and the backlog is what the workers are then timed on.
        server.admin("POST /v1/admin/fanout/pause", "").await?;
        let posts = server.post(WRITE_CLIENTS, run.flat_out(), server.anyone()).await?.rate();
        let singles = run.cores.output(&mut single_commits)?.parse()?;
        let (before, began) = (inserts(&server.fanout().await?, LANES), Instant::now());
        server.admin("POST /v1/admin/fanout/resume", "").await?;
        let inserts =
            (inserts(&server.delivered().await?, LANES) - before) / began.elapsed().as_secs_f64();
        let sorted_sets = redis.inserts_a_second(run.round)?;
        rounds.push([posts, delivered_posts(run, server).await?, singles, inserts, sorted_sets]);
    }
    let [posts, delivered, singles, inserts, sorted_sets] = medians(&rounds);
    let baseline = ("one transaction each", singles);
    run.report.beside(name, "Durable posts a second, 64 clients, fan-out paused", posts, baseline);
    run.report.beside(name, "The same, delivered on the same core", delivered, baseline);
    run.report.beside(
        name,
        "Timeline inserts a second, from the log",
        inserts,
        ("Redis", sorted_sets),
    );
    let bytes = memory::bytes_per_entry(run, data.workload.readers.len())?;
    run.report.beside(name, "Bytes a timeline entry", bytes, ("Redis", redis.bytes_per_entry));
    let report = &mut run.report;
    report.draw(
        "Durable posts a second",
        &[("Fanline, with fan-out", delivered), ("One transaction each", singles)],
    );
    report.draw("Timeline inserts a second", &[("Fanline", inserts), ("Redis", sorted_sets)]);
    report.draw("Bytes a timeline entry", &[("Fanline", bytes), ("Redis", redis.bytes_per_entry)]);
    server.check().await?;
    drop(redis);
    for (measure, figure) in mixed_load(run, server, POSTS_A_SECOND).await? {
        run.report.alone(name, &measure, figure);
    }
    Ok(())
}

/// Posts a second, until the last is delivered.
pub async fn delivered_posts(run: &Run, server: &Server) -> Result<f64> {
    let began = Instant::now();
    let posts = server.post(WRITE_CLIENTS, run.flat_out(), server.anyone()).await?.answered;
    server.delivered().await?;
    Ok(posts as f64 / began.elapsed().as_secs_f64())
}

/// The timeline inserts so far, by the status of fan-out.
pub fn inserts(fanout: &Value, lanes: &[&str]) -> f64 {
    lanes.iter().map(|lane| fanout["lanes"][lane]["inserts"].as_f64().unwrap_or(f64::NAN)).sum()
}

/// Posts at a fixed rate beside twice as many reads. Returns each measure with its figure.
pub async fn mixed_load(run: &Run, server: &Server, posts: f64) -> Result<[(String, f64); 5]> {
    let (posts, length) = (posts / run.scale as f64, run.round * 30);
    run.say(&format!("{posts} posts a second beside reads"));
    let load = async {
        tokio::try_join!(
            server.post(PACED_CLIENTS, Pace::Fixed(posts, length), server.anyone()),
            server.read(PACED_CLIENTS, Pace::Fixed(posts * 2.0, length)),
        )
    };
    let ((written, read), lag) = with_lag(server, "/oldest_pending_ms", load).await?;
    let asked = format!("{} posts and {} reads a second", figure(posts), figure(posts * 2.0));
    let share = (written.rate() + read.rate()) / (posts * 3.0);
    server.check().await?;
    server.delivered().await?;
    Ok([
        (format!("{asked} for {} s: % served", length.as_secs()), share * 100.0),
        ("Its reads, p50 ms".into(), read.percentile_ms(50.0)),
        ("Its reads, p99 ms".into(), read.percentile_ms(99.0)),
        ("Its posts, p99 ms".into(), written.percentile_ms(99.0)),
        ("Its delivery lag, p99 ms".into(), lag),
    ])
}

/// Runs a load, and returns beside its result the p99 of an age in the status of fan-out. The age
/// is asked for on a fixed schedule, and an answer's own delay is added to it.
pub async fn with_lag<T>(
    server: &Server,
    age: &str,
    load: impl Future<Output = Result<T>>,
) -> Result<(T, f64)> {
    let mut schedule = tokio::time::interval(LAG_SAMPLED_EVERY);
    let sample = async || {
        let due = schedule.tick().await;
        let age = server.fanout().await?.pointer(age).and_then(Value::as_f64);
        Ok(age.context("the status has no age")? + due.elapsed().as_secs_f64() * 1e3)
    };
    let (result, ages) = sampled(load, sample).await?;
    Ok((result, percentile(&ages, 99.0)))
}
