//! The HTTP API.

mod auth;
mod buffers;
mod claims;
mod compression;
mod concurrency;
mod connection;
mod cors;
mod cursor;
mod cursor_states;
mod error;
mod examples;
mod extract;
mod filter;
mod forward;
mod ids;
mod jwks;
mod observer;
mod openapi;
mod outage;
mod owner;
mod position;
mod rate;
mod routes;
mod server;
mod stream_limit;
mod token;
mod traces;
mod usage;
pub mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use axum::Router;
use axum::body::Bytes;
use axum::middleware::from_fn_with_state;
use tokio::net::TcpListener;
use tokio::sync::watch;

pub use self::buffers::Buffers;
pub use self::claims::ADMIN_SCOPE;
use self::concurrency::ReadsInProgress;
use self::cursor::Cursors;
pub use self::error::Code;
use self::error::Problem;
use self::forward::Forwarder;
pub use self::jwks::Jwks;
pub use self::observer::Observer;
use self::rate::RateLimits;
pub use self::server::{Routes, run as serve_router};
use self::stream_limit::StreamLimit;
use self::token::Verifier;
pub use self::token::mint;
use self::traces::RequestSpans;
use crate::engine::Engine;
use crate::log_limiter::LogLimiter;
use crate::region::Region;
use crate::settings::{Http, Limits, Role, Settings};
use crate::trace::Exporter;

/// What every handler shares.
struct Api {
    engine: Engine,
    role: Role,
    node_name: String,
    started: SystemTime,
    region: Region,
    region_name: Option<String>,
    /// How long a read waits for the replica.
    replica_patience: Duration,
    verifier: Verifier,
    rate_limits: RateLimits,
    reads_in_progress: ReadsInProgress,
    cursors: Cursors,
    limits: Limits,
    body_timeout: Duration,
    buffers: Buffers,
    openapi: Bytes,
    has_public_metrics: bool,
    /// Whether the node has no secret to check tokens with, and so accepts only those that a key of
    /// `auth.jwks_url` has signed.
    needs_provider_keys: bool,
    streams: StreamLimit,
    stream_warnings: LogLimiter,
    heartbeat: Duration,
    /// The server has been told to stop. For `http.drain`, it is unready and still answers.
    is_draining: AtomicBool,
    /// Turns true when the listener closes, so that requests stop waiting.
    stopping: watch::Sender<bool>,
}

type Shared = Arc<Api>;

/// The API on an engine, before it has a listener.
pub struct Service {
    api: Shared,
    router: Router,
    observer: Observer,
    exporter: Option<Exporter>,
    settings: Http,
    /// How many sockets it may open in addition to those of its clients.
    other_sockets: usize,
}

impl Service {
    /// `secret` is `auth.secret`, or what stands in for it.
    pub fn new(
        engine: Engine,
        region: Region,
        secret: &str,
        settings: &Settings,
    ) -> anyhow::Result<Self> {
        let role = settings.node.role;
        let (routes, missing) = match role {
            Role::Fanout => {
                (routes::for_operators(), "a node with the role fanout has no such route")
            }
            Role::Api | Role::All => (routes::all(), "there is no such route"),
        };
        let (mut routes, document) = routes.split_for_parts();
        let exporter = settings.tracing.otlp_url.as_deref().map(|url| Exporter::new(url, settings));
        let exporter = exporter.transpose().context("cannot use tracing.otlp_url")?;
        let traces = RequestSpans {
            tracer: exporter.as_ref().map(Exporter::tracer),
            routes: document.paths.paths.keys().cloned().collect(),
        };
        let observer = Observer::new(
            engine.feed.metrics.clone(),
            engine.feed.ladder.clone(),
            &settings.logging,
        )
        .with_positions_of(engine.feed.view.clone())
        .with_traces(traces);
        let api = Arc::new(Api {
            verifier: Verifier::new(secret, &settings.auth, settings.cache.tokens)?,
            rate_limits: RateLimits::new(
                &settings.limits,
                settings.cache.rate_limits,
                governor::clock::MonotonicClock,
            ),
            reads_in_progress: ReadsInProgress::default(),
            cursors: Cursors::new(engine.feed.store.unguarded().cursor_key()),
            limits: settings.limits.clone(),
            body_timeout: settings.http.body_timeout,
            buffers: Buffers::new(settings.http.buffers),
            openapi: openapi::complete(&document).into(),
            streams: StreamLimit::new(&settings.stream),
            stream_warnings: LogLimiter::default(),
            // Heartbeats must come within the idle timeout, because a stream on which nothing is written
            // is closed as idle.
            heartbeat: settings.stream.heartbeat.min(settings.http.idle_timeout / 2),
            has_public_metrics: settings.metrics.public,
            needs_provider_keys: settings.is_cluster_without_secret()
                && settings.auth.previous_secret.is_none(),
            is_draining: AtomicBool::new(false),
            stopping: watch::Sender::new(false),
            node_name: settings.node.name.clone().unwrap_or_default(),
            started: SystemTime::now(),
            region_name: settings.region.name.clone(),
            replica_patience: settings.feed.stale_after * 2,
            engine,
            role,
            region,
        });
        let mut other_sockets =
            settings.ranking.url.as_ref().map_or(0, |_| settings.ranking.connections);
        if let Region::Reading(writer) = &api.region {
            let forwarder = Forwarder::new(api.clone(), writer.clone(), &settings.region);
            routes = routes.route_layer(from_fn_with_state(forwarder, forward::forward_writes));
            other_sockets += settings.region.connections;
        }
        let mut router = with_fallbacks(routes, missing).with_state(api.clone());
        if api.engine.feed.store.unguarded().is_shared() {
            router = router
                .layer(from_fn_with_state(api.engine.feed.view.clone(), outage::cut_reads_short));
        }
        Ok(Self { api, router, observer, exporter, settings: settings.http.clone(), other_sockets })
    }

    /// Serves until `stop_signal` returns, then for `http.drain` or until it returns again, and then lets
    /// the requests in progress finish.
    pub async fn serve(self, listener: TcpListener, mut stop_signal: impl AsyncFnMut()) {
        let Self { api, router, observer, exporter, settings, other_sockets } = self;
        let shutdown = async {
            stop_signal().await;
            api.is_draining.store(true, Ordering::Relaxed);
            if !settings.drain.is_zero() {
                let time = humantime::format_duration(settings.drain);
                tracing::info!(
                    "unready, and stopping in {time} (http.drain) or at a second signal"
                );
                drop(tokio::time::timeout(settings.drain, stop_signal()).await);
            }
            api.stopping.send_replace(true);
        };
        tokio::select! {
            // `biased` polls in order, so the first fetch of keys begins before any request can prompt
            // one.
            biased;
            () = api.verifier.keep_keys_fresh() => {}
            () = server::run(listener, router, &api.buffers, observer, &settings, other_sockets, shutdown) => {}
        }
        if let Some(exporter) = exporter {
            exporter.stop().await;
        }
    }

    /// For requests that are made in this process. They pass all that a connection's requests do.
    pub fn without_listener(self) -> Routes {
        Routes::new(self.router, &self.api.buffers, self.observer.into(), &self.settings)
    }
}

fn with_fallbacks(routes: Router<Shared>, missing: &'static str) -> Router<Shared> {
    routes
        .fallback(async move || Problem::new(Code::NotFound, missing))
        .method_not_allowed_fallback(async || {
            Problem::new(Code::MethodNotAllowed, "the route does not take this method")
        })
}
