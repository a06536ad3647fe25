//! What compression and traces add to a warm page.

use anyhow::{Result, ensure};
use fanline_testbed::{Webhook, wait_until};

use super::budgets::Budgets;
use super::{Run, pages};
use crate::client::with_header;
use crate::data::Data;
use crate::server::Server;

const TABLE: &str = "Compression and traces";
const PLAIN: &str = "a plain page";

pub async fn all(run: &mut Run, data: &Data) -> Result<()> {
    let plain = run.warm_server(data).await?;
    let plain_bytes = pages::mean_bytes(&plain, &plain.reads).await?;
    for encoding in ["gzip", "zstd"] {
        let header = format!("Accept-Encoding: {encoding}");
        let reads: Vec<_> = plain.reads.iter().map(|read| with_header(read, &header)).collect();
        let bytes = pages::mean_bytes(&plain, &reads).await?;
        ensure!(bytes < plain_bytes, "pages were not compressed with {encoding}");
        let measure = format!("Bytes a page with {encoding}");
        run.report.beside(TABLE, &measure, bytes, (PLAIN, plain_bytes));
        let [cost, plain_cost] = pages::costs(run, &plain, &reads, &plain).await?;
        let measure = format!("µs a warm page with {encoding}");
        run.report.beside(TABLE, &measure, cost, (PLAIN, plain_cost));
    }

    let without = warm_server_with(run, data, &[("HTTP_COMPRESSION", "false".into())]).await?;
    let [cost, cost_without] = pages::costs(run, &plain, &plain.reads, &without).await?;
    run.report.beside(TABLE, "µs a plain page", cost, ("with compression off", cost_without));
    drop(without);

    for (share, label) in [("0.01", "1%"), ("1", "all")] {
        // Any endpoint that accepts a POST can stand in for the collector.
        let collector = Webhook::start()?;
        let settings =
            [("TRACING_OTLP_URL", collector.url.clone()), ("TRACING_SAMPLE", share.into())];
        let traced = warm_server_with(run, data, &settings).await?;
        let [cost, plain_cost] = pages::costs(run, &traced, &traced.reads, &plain).await?;
        wait_until("spans have arrived", || Ok(!collector.take_calls().is_empty()))?;
        let measure = format!("µs a warm page when {label} are traced");
        run.report.beside(TABLE, &measure, cost, (PLAIN, plain_cost));
    }
    Ok(())
}

async fn warm_server_with(run: &Run, data: &Data, settings: &[(&str, String)]) -> Result<Server> {
    let mut settings = settings.to_vec();
    for budget in Budgets::warm(&data.workload).settings() {
        settings.push(budget);
    }
    let server = Server::start(&run.cores, data, &settings).await?;
    Run::post_live(&server).await?;
    run.warm_all(&server).await.map(|()| server)
}
