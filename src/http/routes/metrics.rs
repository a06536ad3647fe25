//! `/metrics`: what the node has counted, and readings of its parts.

use std::time::Duration;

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
use crate::metrics::{COHORT, LANE, Sheet};
use crate::model::{Cohort, Lane};
use crate::overload::Step;
use crate::ranking::Figures;
use crate::view::CACHES;

/// Well within Prometheus's own timeout, so that a silent store does not cost the other metrics.
const STORE_PATIENCE: Duration = Duration::from_secs(3);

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
    let status = timeout(STORE_PATIENCE, api.engine.fanout.status()).await;
    let text = text(&api, status.ok().and_then(std::result::Result::ok));
    Ok((
        [(CONTENT_TYPE, TEXT_FORMAT)],
        text.map_err(|error| Problem::new(Code::Overloaded, error))?,
    ))
}

fn text(api: &Api, status: Option<Status>) -> Result<String> {
    let (sheet, Engine { feed, .. }) = (Sheet::default(), &api.engine);
    let version = ("version", &[env!("CARGO_PKG_VERSION")][..]);
    sheet.readings("fanline_info", "Always 1.", &[version], [1.0])?;
    sheet.reading(
        "fanline_store_up",
        "Whether the store answered for this scrape.",
        status.is_some().into(),
    )?;
    sheet.reading(
        "fanline_rebuilds_waiting",
        "Timelines that wait to be rebuilt.",
        feed.rebuilder.waiting() as f64,
    )?;
    sheet.reading(
        "fanline_overload_step",
        "Where the node is on the ladder.",
        f64::from(feed.ladder.step() as u8),
    )?;
    let (steps, times) = (
        ("step", &["0", "1", "2", "3", "4"][..]),
        Step::ALL.map(|it| feed.ladder.time_at(it).as_secs_f64()),
    );
    sheet.readings(
        "fanline_overload_seconds_total",
        "The time spent on each step.",
        &[steps],
        times,
    )?;
    sheet.reading(
        "fanline_open_streams",
        "Live streams that are open.",
        api.streams.taken() as f64,
    )?;
    fanout(&sheet, &api.engine, status)?;
    ranking(&sheet, &api.engine)?;
    memory(&sheet, api)?;
    Ok(feed.metrics.sheet.text()? + &sheet.text()?)
}

fn fanout(
    sheet: &Sheet,
    Engine { fanout, feed, .. }: &Engine,
    status: Option<Status>,
) -> Result<()> {
    let counts = Lane::BOTH.map(|lane| fanout.inserts_and_retries(lane).map(|count| count as f64));
    sheet.readings(
        "fanline_fanout_inserts_total",
        "Ids added to timelines.",
        &[LANE],
        counts.map(|it| it[0]),
    )?;
    sheet.readings(
        "fanline_fanout_retries_total",
        "Deliveries that failed or were refused.",
        &[LANE],
        counts.map(|it| it[1]),
    )?;
    sheet.reading(
        "fanline_fanout_paused",
        "Whether fan-out is paused.",
        feed.view.progress().paused.into(),
    )?;
    let Some(status) = status else { return Ok(()) };
    let ages = Lane::BOTH.map(|lane| status.lanes[lane].oldest_pending_ms as f64 / 1e3);
    sheet.readings(
        "fanline_fanout_oldest_pending_seconds",
        "The age of the oldest undelivered event.",
        &[LANE],
        ages,
    )?;
    sheet.reading("fanline_fanout_workers", "Nodes that deliver.", status.workers as f64)?;
    sheet.reading(
        "fanline_unreachable_buckets",
        "Buckets whose Redis does not answer, or refuses a command.",
        status.unreachable_buckets as f64,
    )?;
    sheet.reading(
        "fanline_pulled_authors",
        "Authors whose next post will be pulled.",
        status.pulled_authors as f64,
    )
}

fn ranking(sheet: &Sheet, Engine { ranking, .. }: &Engine) -> Result<()> {
    let figures = Cohort::ALL.map(|cohort| ranking.figures(cohort));
    let by_cohort = |name, help, of: fn(&Figures) -> u64| {
        sheet.readings(name, help, &[COHORT], figures.iter().map(|it| of(it) as f64))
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
    sheet.reading(
        "fanline_ranker_breaker_open",
        "Whether the ranker is left alone for failing.",
        ranking.health().is_open.into(),
    )
}

fn memory(sheet: &Sheet, api: &Api) -> Result<()> {
    const PARTS: &[&str] = &{
        let mut parts = ["timelines"; CACHES.len() + 3];
        parts.split_at_mut(CACHES.len()).0.copy_from_slice(&CACHES);
        parts[CACHES.len() + 1] = "buffers";
        parts[CACHES.len() + 2] = "streams";
        parts
    };
    let (feed, parts) = (&api.engine.feed, [("part", PARTS)]);
    let caches = feed.view.usage();
    let lookups = caches.iter().flat_map(|cache| [cache.hits as f64, cache.misses as f64]);
    let labels = [("cache", &CACHES[..]), ("result", &["hit", "miss"][..])];
    sheet.readings(
        "fanline_cache_lookups_total",
        "Keys that were looked up in each cache.",
        &labels,
        lookups,
    )?;
    let sizes = caches.iter().map(|cache| cache.size).chain([
        feed.timelines.size(),
        api.buffers.size(),
        api.engine.hub.size(),
    ]);
    sheet.readings(
        "fanline_memory_bytes",
        "What each part holds.",
        &parts,
        sizes.clone().map(|it| it.bytes as f64),
    )?;
    sheet.readings(
        "fanline_memory_budget_bytes",
        "What each part may hold.",
        &parts,
        sizes.map(|it| it.budget as f64),
    )?;
    let resident = memory_stats::memory_stats().map_or(f64::NAN, |it| it.physical_mem as f64);
    sheet.reading("process_resident_memory_bytes", "The process's resident memory.", resident)
}
