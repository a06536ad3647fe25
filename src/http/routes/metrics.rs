//! `/metrics`: what the node has counted, and readings of its parts.

use std::time::{Duration, UNIX_EPOCH};

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus::{Result, TEXT_FORMAT};
use tokio::time::timeout;

use super::Answer;
use crate::engine::Engine;
use crate::fanout::Status;
use crate::http::auth::Admin;
use crate::http::error::{Code, Problem};
use crate::http::{Api, Shared};
use crate::metrics::{Lookup, MemoryPart, Registry, ThisVersion};
use crate::model::Lane;
use crate::ranking::Figures;
use crate::store::ApplierStatus;

/// This is well within Prometheus's scrape timeout, so that the other metrics still arrive when the
/// store does not answer.
const STORE_TIMEOUT: Duration = Duration::from_secs(3);

/// Read the metrics
///
/// In Prometheus's text format. It needs an admin token, unless `metrics.public` is set.
#[utoipa::path(
    get, path = "/metrics", tag = "service", security((), ("token" = [])),
    responses(
        (status = 200, description = "The metrics of the node that answered", content_type = "text/plain", body = String),
        (status = 401, description = "`unauthorized`: The token is missing, invalid or expired."),
        (status = 403, description = "`forbidden`: The token is no admin's."),
    )
)]
pub async fn get_metrics(
    State(api): State<Shared>,
    admin: Answer<Admin>,
) -> Answer<impl IntoResponse> {
    if !api.has_public_metrics {
        admin?;
    }
    let status = async { timeout(STORE_TIMEOUT, api.engine.fanout.status()).await.ok()?.ok() };
    let webhook_lag =
        async { timeout(STORE_TIMEOUT, api.engine.webhooks.as_ref()?.lag()).await.ok()?.ok() };
    let (status, webhook_lag) = tokio::join!(status, webhook_lag);
    let text = text(&api, status, webhook_lag);
    Ok((
        [(CONTENT_TYPE, TEXT_FORMAT)],
        text.map_err(|error| Problem::new(Code::Overloaded, error))?,
    ))
}

fn text(api: &Api, status: Option<Status>, webhook_lag: Option<Duration>) -> Result<String> {
    let (registry, feed) = (Registry::default(), &api.engine.feed);
    registry.gauge("fanline_info", "Always 1.", |ThisVersion| 1.0)?;
    registry.gauge_with_label(
        "fanline_node_start_time_seconds",
        "When the node that answered began to count, in Unix time.",
        ("name", &api.node_name),
        api.started.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
    )?;
    registry.gauge("fanline_store_up", "Whether the store answered for this scrape.", |()| {
        status.is_some().into()
    })?;
    registry.gauge("fanline_rebuilds_waiting", "Timelines that wait to be rebuilt.", |()| {
        feed.rebuilder.waiting() as f64
    })?;
    registry.gauge("fanline_overload_step", "Where the node is on the ladder.", |()| {
        f64::from(feed.ladder.step() as u8)
    })?;
    registry.total("fanline_overload_seconds_total", "The time spent on each step.", |step| {
        feed.ladder.time_at(step).as_secs_f64()
    })?;
    registry.gauge("fanline_open_streams", "Live streams that are open.", |()| {
        api.streams.open_count() as f64
    })?;
    registry.gauge_with_label(
        "fanline_region_lag_seconds",
        "The node has every write that is older than this.",
        ("region", api.region_name.as_deref().unwrap_or_default()),
        feed.view.lag().map_or(f64::INFINITY, |lag| lag.as_secs_f64()),
    )?;
    if let Some(lag) = webhook_lag {
        let help = "The age of the oldest event that webhooks.url has not taken.";
        registry.gauge("fanline_webhook_lag_seconds", help, |()| lag.as_secs_f64())?;
    }
    fanout(&registry, &api.engine, status)?;
    if let Some(status) = feed.store.unguarded().applier_status() {
        applier(&registry, status)?;
    }
    ranking(&registry, &api.engine)?;
    memory(&registry, api)?;
    Ok(feed.metrics.registry.text()? + &registry.text()?)
}

fn fanout(
    registry: &Registry,
    Engine { fanout, feed, .. }: &Engine,
    status: Option<Status>,
) -> Result<()> {
    registry.total("fanline_fanout_inserts_total", "Ids added to timelines.", |lane| {
        fanout.inserts(lane) as f64
    })?;
    registry.total(
        "fanline_fanout_retries_total",
        "Deliveries that failed or were refused.",
        |lane| fanout.retries(lane) as f64,
    )?;
    registry.gauge("fanline_fanout_paused", "Whether fan-out is paused.", |()| {
        feed.view.progress().paused.into()
    })?;
    let Some(status) = status else { return Ok(()) };
    registry.gauge(
        "fanline_fanout_oldest_pending_seconds",
        "The age of the oldest undelivered event.",
        |lane: Lane| status.lanes[lane].oldest_pending_ms as f64 / 1e3,
    )?;
    registry.gauge("fanline_fanout_workers", "Nodes that deliver.", |()| status.workers as f64)?;
    registry.gauge(
        "fanline_unreachable_buckets",
        "Buckets whose Redis does not answer, or refuses a command.",
        |()| status.unreachable_buckets as f64,
    )?;
    registry.gauge("fanline_pulled_authors", "Authors whose next post will be pulled.", |()| {
        status.pulled_authors as f64
    })
}

fn applier(registry: &Registry, status: ApplierStatus) -> Result<()> {
    let gauge = |name, help, value: f64| registry.gauge(name, help, |()| value);
    gauge(
        "fanline_applier_lag_seconds",
        "The age of the oldest batch that is not in Cassandra.",
        status.lag.as_secs_f64(),
    )?;
    gauge(
        "fanline_overlay_bytes",
        "The batches that are laid over Cassandra's tables.",
        status.overlay.bytes as f64,
    )?;
    gauge(
        "fanline_overlay_budget_bytes",
        "The size of the overlay past which writes are refused.",
        status.overlay.budget as f64,
    )?;
    gauge(
        "fanline_is_writer",
        "Whether this node holds the writer's lease.",
        status.is_writer.into(),
    )?;
    gauge(
        "fanline_writer_lease_age_seconds",
        "The time since any node renewed the writer's lease.",
        status.lease_age.map_or(f64::INFINITY, |age| age.as_secs_f64()),
    )?;
    gauge(
        "fanline_store_unsafe_setting",
        "Whether writes are refused because a server could lose them.",
        status.has_unsafe_setting.into(),
    )?;
    registry.total(
        "fanline_log_read_bytes_total",
        "Batches that this node has read from Kafka.",
        |()| status.log_bytes as f64,
    )?;
    registry.total(
        "fanline_cassandra_reads_total",
        "Partitions that this node has read.",
        |()| status.partitions_read as f64,
    )?;
    registry.total(
        "fanline_cassandra_writes_total",
        "Partitions that this node has written.",
        |()| status.partitions_written as f64,
    )
}

fn ranking(registry: &Registry, Engine { ranking, .. }: &Engine) -> Result<()> {
    let by_cohort = |name, help, count: fn(&Figures) -> u64| {
        registry.total(name, help, |cohort| count(&ranking.figures(cohort)) as f64)
    };
    by_cohort("fanline_ranker_timeouts_total", "Calls to the ranker that were late.", |it| {
        it.timeouts
    })?;
    by_cohort("fanline_ranker_errors_total", "Calls to the ranker that failed.", |it| it.errors)?;
    by_cohort(
        "fanline_ranking_fallbacks_total",
        "Windows that were due to be ranked, and were not.",
        |it| it.fallbacks,
    )?;
    by_cohort("fanline_ranking_pages_total", "Pages of walks that asked for ranking.", |it| {
        it.pages
    })?;
    by_cohort(
        "fanline_ranking_page_authors_total",
        "The sum of those pages' distinct authors.",
        |it| it.authors,
    )?;
    registry.gauge(
        "fanline_ranker_breaker_open",
        "Whether the ranker is left alone for failing.",
        |()| ranking.health().is_open.into(),
    )
}

fn memory(registry: &Registry, api: &Api) -> Result<()> {
    let feed = &api.engine.feed;
    let lookups = |(cache, result)| match result {
        Lookup::Hit => feed.view.usage(cache).hits as f64,
        Lookup::Miss => feed.view.usage(cache).misses as f64,
    };
    registry.total(
        "fanline_cache_lookups_total",
        "Keys that were looked up in each cache.",
        lookups,
    )?;
    let size = |part| match part {
        MemoryPart::Cache(cache) => feed.view.usage(cache).size,
        MemoryPart::Timelines => feed.timelines.size(),
        MemoryPart::Buffers => api.buffers.size(),
        MemoryPart::Streams => api.engine.hub.size(),
    };
    registry
        .gauge("fanline_memory_bytes", "What each part holds.", |part| size(part).bytes as f64)?;
    registry.gauge("fanline_memory_budget_bytes", "What each part may hold.", |part| {
        size(part).budget as f64
    })?;
    let resident = memory_stats::memory_stats().map_or(f64::NAN, |it| it.physical_mem as f64);
    registry.gauge("process_resident_memory_bytes", "The process's resident memory.", |()| resident)
}
