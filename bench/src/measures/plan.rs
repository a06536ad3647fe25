//! What `fanline plan` predicts, beside what posts then cost.

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Run, WRITE_CLIENTS};
use crate::data::HISTORY_MS;
use crate::load::Pace;
use crate::report::figure;
use crate::server::Server;

const POSTS: usize = 30_000;

/// Every reader has a timeline. The thresholds fall, so that no author lingers between a threshold and its half.
pub async fn compare(run: &mut Run, server: &Server) -> Result<()> {
    let name = &server.workload.name;
    let inserts = async || {
        let lanes = &server.delivered().await?["lanes"];
        anyhow::Ok(
            ["small", "large"]
                .iter()
                .filter_map(|lane| lanes[lane]["inserts"].as_f64())
                .sum::<f64>(),
        )
    };
    for divisor in [1, 3, 10] {
        let threshold = (server.workload.pull_followers / divisor).max(1);
        run.say(&format!("planning, for a threshold of {threshold}"));
        let plan = server
            .run(&format!("plan --json --over {HISTORY_MS}ms --pull-followers {threshold}"))?;
        let row = serde_json::from_str::<Value>(&plan)?["rows"][1].take();
        let posts_a_second =
            f64::from(server.posts.borrow().next_number) / (HISTORY_MS as f64 / 1e3);

        server
            .admin("PATCH /v1/admin/fanout", &format!(r#"{{"pull_followers":{threshold}}}"#))
            .await?;
        server.until(|fanout| fanout["pulled_authors"] == row["pulled_authors"]).await?;
        let (before, posts) = (inserts().await?, POSTS / run.scale);
        server.post(WRITE_CLIENTS, Pace::Count(posts), server.anyone()).await?;
        let measured = (inserts().await? - before) / posts as f64 * posts_a_second;
        let measure = format!(
            "Timeline writes a second that `plan` predicts, pulling from {} followers",
            figure(threshold.into())
        );
        let predicted = row["writes_per_second"].as_f64().context("the plan has no writes")?;
        run.report.beside(name, &measure, predicted, ("measured", measured));
    }
    Ok(())
}
