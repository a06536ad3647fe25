//! This build beside another, on a workload that both can serve.

use anyhow::Result;

use super::reads::capacity;
use super::writes::{POSTS_A_SECOND, mixed_load};
use super::{READ_CLIENTS, Run, WRITE_CLIENTS};
use crate::data::Data;
use crate::load::medians;
use crate::server::Server;

/// A difference of a few percent needs more rounds than the other measures do.
const MORE_ROUNDS: usize = 3;

pub const TABLE: &str = "Beside the baseline";
pub const BASELINE: &str = "the baseline";

pub async fn compare(run: &mut Run, [data, other]: [&Data; 2]) -> Result<()> {
    let servers = [run.warm_server(data).await?, run.warm_server(other).await?];
    let pace = run.flat_out();

    let pages = async |server: &Server| {
        capacity(&[server.process.id()], server.read(READ_CLIENTS, pace)).await
    };
    in_turn(run, &servers, "Warm pages", pages).await?;

    let posts = async |server: &Server| {
        let load = async {
            let timings = server.post(WRITE_CLIENTS, pace, server.anyone()).await?;
            server.delivered().await.map(|_| timings)
        };
        capacity(&[server.process.id()], load).await
    };
    in_turn(run, &servers, "Posts, delivered,", posts).await?;

    let likes = async |server: &Server| {
        let ids = server.posts.borrow().live_ids(&server.workload);
        let like = |_| format!("PUT /v1/posts/{}/like", ids[fastrand::usize(..ids.len())]);
        capacity(&[server.process.id()], server.write(WRITE_CLIENTS, pace, like)).await
    };
    in_turn(run, &servers, "Likes", likes).await?;

    // The full rate can take all of a core, and then shows only how fast a queue grows.
    for posts in [POSTS_A_SECOND / 2.0, POSTS_A_SECOND] {
        let this = mixed_load(run, &servers[0], posts).await?;
        let other = mixed_load(run, &servers[1], posts).await?;
        for ((measure, this), (_, other)) in this.into_iter().zip(other) {
            run.report.beside(TABLE, &measure, this, (BASELINE, other));
        }
    }
    Ok(())
}

async fn in_turn(
    run: &mut Run,
    [this, other]: &[Server; 2],
    work: &str,
    measure: impl AsyncFn(&Server) -> Result<f64>,
) -> Result<()> {
    let mut rounds = Vec::new();
    for _ in 0..run.rounds * MORE_ROUNDS {
        let mut round = [0.0; 2];
        for (figure, server) in round.iter_mut().zip([this, other]) {
            *figure = measure(server).await?;
            server.at_rest().await?;
        }
        rounds.push(round);
    }
    let [this_build, other_build] = medians(&rounds);
    let measure = format!("{work} for each second of the server's processor time");
    run.report.beside(TABLE, &measure, this_build, (BASELINE, other_build));
    Ok(())
}
