//! `fanline check`. It creates and upgrades nothing, so it can run beside a server of any release.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use tokio::net::TcpListener;

use super::data_folder::DataFolder;
use super::settings::Sources;
use super::{serve, shared_store, terminal};
use crate::http::Jwks;
use crate::region::{RegionKey, WriterClient};
use crate::settings::Settings;
use crate::store::Found;
use crate::timelines::redis::RedisTimelines;
use crate::{http_client, trace};

const HTTP_TIMEOUT: Duration = Duration::from_secs(5);
/// It only keeps a server that never answers from holding the command up.
const CHECK_TIMEOUT: Duration = Duration::from_secs(60);

/// A setting's name, and a check of it that says what it has found.
type Check<'a> = (&'static str, LocalBoxFuture<'a, Result<String>>);

pub fn run(sources: Sources) -> Result<()> {
    let settings = sources.load()?;
    serve::check_tokens(&settings)?;
    terminal::print("ok      settings: they are valid")?;
    if let Some(warning) = settings.auth.secret.as_deref().and_then(serve::warning_about) {
        terminal::print(format!("warning settings: {warning}"))?;
    }
    let finish = async |(name, check): Check<'_>| {
        let outcome = tokio::time::timeout(CHECK_TIMEOUT, check).await;
        (name, outcome.unwrap_or_else(|_| Err(anyhow!("it does not answer"))))
    };
    let outcomes = serve::runtime()?.block_on(join_all(checks(&settings).into_iter().map(finish)));
    for (name, outcome) in &outcomes {
        terminal::print(terminal::one_line(&match outcome {
            Ok(found) => format!("ok      {name}: {found}"),
            Err(error) => format!("FAILED  {name}: {error:#}"),
        }))?;
    }
    let failed = outcomes.iter().filter(|(_, outcome)| outcome.is_err()).count();
    ensure!(failed == 0, "{} failed", terminal::counted(failed as u64, "check"));
    Ok(())
}

fn checks(settings: &Settings) -> Vec<Check<'_>> {
    fn if_set<'a, F: Future<Output = Result<String>> + 'a>(
        name: &'static str,
        url: &'a Option<String>,
        check: impl FnOnce(&'a str) -> F,
    ) -> Option<Check<'a>> {
        Some((name, check(url.as_deref()?).boxed_local()))
    }
    let Settings { store, timelines, region, auth, ranking, webhooks, tracing, .. } = settings;
    let checks = [
        Some(("http.listen", listener(&settings.http.listen).boxed_local())),
        if_set("store.url", &store.url, |url| {
            shared_store::check(url, settings).map(|it| it.map(describe))
        })
        .or_else(|| {
            Some((
                "store.data",
                async { DataFolder::of(settings).check().map(describe) }.boxed_local(),
            ))
        }),
        if_set("timelines.url", &timelines.url, |url| redis(url, settings)),
        if_set("region.writer_url", &region.writer_url, |url| writing_region(url, settings)),
        if_set("auth.jwks_url", &auth.jwks_url, |url| keys(url, settings)),
        if_set("ranking.url", &ranking.url, endpoint),
        if_set("webhooks.url", &webhooks.url, endpoint),
        if_set("tracing.otlp_url", &tracing.otlp_url, collector),
    ];
    checks.into_iter().flatten().collect()
}

fn describe(found: Found) -> String {
    match found {
        Found::Nothing => "it has no store yet, and `fanline serve` will create one",
        Found::Older => {
            "it has an older release's store, which `fanline serve` will upgrade for good"
        }
        Found::Current => "it has a store in this release's format",
    }
    .into()
}

async fn listener(address: &str) -> Result<String> {
    match TcpListener::bind(address).await {
        Ok(_) => Ok(format!("{address} is free")),
        // Settings are often checked while the server that they are for is still running.
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            Ok(format!("{address} is in use now, and must be free when this server starts"))
        }
        Err(error) => Err(error).with_context(|| format!("cannot listen on {address}")),
    }
}

async fn redis(url: &str, settings: &Settings) -> Result<String> {
    RedisTimelines::check(url, settings.region.reading_name(), &settings.timelines).await?;
    Ok("it answers, and allows the commands that Fanline uses".into())
}

async fn writing_region(url: &str, settings: &Settings) -> Result<String> {
    let replica = settings.store.url.as_deref().unwrap_or_default();
    let store = shared_store::open_read_only(replica, settings).await;
    let key = RegionKey { store: store.context("it cannot be asked without the replica")? };
    WriterClient::new(url, key, &settings.region)?.check_now().await?;
    Ok("it answers, and accepts this region's replica".into())
}

async fn keys(url: &str, settings: &Settings) -> Result<String> {
    let count = Jwks::new(url.into(), settings.auth.jwks_refresh)?.count_keys().await?;
    ensure!(count > 0, "it has no key that Fanline can check tokens with");
    Ok(format!("it has {}", terminal::counted(count as u64, "key")))
}

async fn collector(url: &str) -> Result<String> {
    endpoint(trace::traces_url(url)?.as_str()).await
}

/// It sends `HEAD`, which no endpoint takes for a real call. So any status shows that the connection works.
async fn endpoint(url: &str) -> Result<String> {
    let client = http_client::direct()?.timeout(HTTP_TIMEOUT).build()?;
    let answer = client.head(url).send().await.map_err(reqwest::Error::without_url)?;
    Ok(format!("it can be reached, and answers HEAD with status {}", answer.status().as_u16()))
}
