//! One author whom everyone follows.

use std::time::Instant;

use anyhow::Result;

use super::writes::with_lag;
use super::{Run, WRITE_CLIENTS};
use crate::load::{Pace, median};
use crate::server::Data;

const STAR: u32 = 0;
/// Within an author's rate limit, with the pushed ones.
const TIMED_POSTS: usize = 100;
const PUSHED_POSTS: usize = 20;
const OTHER_POSTS_A_SECOND: f64 = 500.0;

pub async fn all(run: &mut Run, data: &Data) -> Result<()> {
    let (server, name) = (run.warm_server(data).await?, &data.workload.name);
    let others = |n: usize| 1 + (n % (data.workload.authors.len() - 1)) as u32;

    run.say("posting as that author");
    let (mut star, mut ordinary) = (Vec::new(), Vec::new());
    for n in 0..TIMED_POSTS {
        for (author, times) in [(STAR, &mut star), (others(n), &mut ordinary)] {
            times.push(server.post(1, Pace::Count(1), |_| author).await?.percentile_ms(50.0));
        }
    }
    run.report.beside(name, "ms for their post", median(&star), ("anyone's", median(&ordinary)));

    server.set_mode(STAR, "push").await?;
    let load = async {
        let pace = Pace::Fixed(OTHER_POSTS_A_SECOND / run.scale as f64, run.round * 5);
        let pushed = async {
            let began = Instant::now();
            server.post(1, Pace::Count(PUSHED_POSTS), |_| STAR).await?;
            server
                .until(|fanout| fanout["lanes"]["large"]["oldest_pending_ms"] == 0)
                .await
                .map(|_| began.elapsed())
        };
        tokio::try_join!(pushed, server.post(WRITE_CLIENTS, pace, others))
    };
    let ((took, _), lag) = with_lag(&server, "/lanes/small/oldest_pending_ms", load).await?;
    run.report.alone(name, "Seconds to push 20 of their posts", took.as_secs_f64());
    run.report.alone(name, "Small-lane lag meanwhile, p99 ms", lag);
    server.check().await.map(drop)
}
