//! One author whom everyone follows.

use std::time::Instant;

use anyhow::Result;
use serde_json::Value;

use super::writes::{inserts, with_lag};
use super::{Run, WRITE_CLIENTS};
use crate::data::Data;
use crate::load::{Pace, medians};
use crate::report::figure;
use crate::server::Server;
use crate::workload::STAR;

const TIMED_POSTS: usize = 100;
const PUSHED_POSTS: usize = 20;
const OTHER_POSTS_A_SECOND: f64 = 500.0;

pub async fn all(run: &mut Run, data: &Data) -> Result<()> {
    let (server, name) = (run.warm_server(data).await?, &data.workload.name);
    let others = |n: usize| 1 + (n % (data.workload.authors.len() - 1)) as u32;

    // So that a pushed post has a timeline to enter for every follower.
    let idle =
        Vec::from_iter(data.workload.authors.len() as u32..data.workload.followees.len() as u32);
    run.warm(&server, &Server::reads_of(&idle)?).await?;

    run.say("posting as that author");
    let time = async |author| {
        anyhow::Ok(server.post(1, Pace::Count(1), |_| author).await?.percentile_ms(50.0))
    };
    let mut rounds = Vec::new();
    for n in 0..TIMED_POSTS {
        rounds.push([time(STAR).await?, time(others(n)).await?]);
    }
    let [star, ordinary] = medians(&rounds);
    run.report.beside(name, "ms for a post by the star", star, ("anyone's", ordinary));

    let large_inserts = |fanout: &Value| inserts(fanout, &["large"]);
    server.set_mode(STAR, "push").await?;
    let load = async {
        let pace = Pace::Fixed(OTHER_POSTS_A_SECOND / run.scale as f64, run.round * 5);
        let pushed = async {
            let (began, before) = (Instant::now(), large_inserts(&server.fanout().await?));
            server.post(1, Pace::Count(PUSHED_POSTS), |_| STAR).await?;
            server
                .until(|fanout| fanout["lanes"]["large"]["oldest_pending_ms"] == 0)
                .await
                .map(|fanout| (large_inserts(&fanout) - before, began.elapsed()))
        };
        tokio::try_join!(pushed, server.post(WRITE_CLIENTS, pace, others))
    };
    let (((inserts, took), _), lag) =
        with_lag(&server, "/lanes/small/oldest_pending_ms", load).await?;
    let measure =
        format!("Seconds to push {PUSHED_POSTS} of the star's posts: {} inserts", figure(inserts));
    run.report.alone(name, &measure, took.as_secs_f64());
    run.report.alone(name, "Small-lane lag meanwhile, p99 ms", lag);
    server.check().await.map(drop)
}
