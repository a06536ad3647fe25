//! Accepts a bounded number of connections, and drains them on shutdown.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::http::{HeaderValue, Request, header};
use axum::response::Response;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::buffers::Buffers;
use super::compression::{self, Compressor};
use super::connection::{ConnectionTimer, TimedSocket};
use super::cors;
use super::error::{Code, Problem};
use super::extract::BodyWasRead;
use super::observer::Observer;
use super::owner::Owner;
use crate::settings::Http;

const MAX_HEAD_BYTES: usize = 32 << 10;
const NEVER_CACHED: HeaderValue = HeaderValue::from_static("private, no-store");
/// How long the requests in progress may still take once the listener has closed.
const FINISH_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
/// Evicting idle connections wakes every connection, so it is done at most this often.
const EVICTION_INTERVAL: Duration = Duration::from_millis(250);
const EVICTION_WAIT: Duration = Duration::from_millis(50);
/// This many connections beyond the limit are told why they are refused. Further ones are just
/// closed.
const MAX_REFUSALS: usize = 64;
/// File descriptors kept for the store, the runtime and refusals.
const SPARE_FILES: usize = 64 + MAX_REFUSALS;

/// Serves accepted connections, up to a fixed number at a time.
struct Acceptor {
    permits: Arc<Semaphore>,
    is_full: Arc<Notify>,
    next_eviction: Instant,
    http: http1::Builder,
    routes: Arc<Routes>,
}

/// Answers requests, whatever connection they have come on.
pub struct Routes {
    router: TowerToHyperService<Router>,
    /// The same routes. It is `None` if `http.compression` is off.
    compressor: Option<Compressor>,
    buffers: Buffers,
    observer: Arc<Observer>,
}

/// Serves connections until `shutdown`, and then lets their requests finish. `other_sockets` is how many sockets the
/// process may open in addition to those of its clients.
pub async fn run(
    listener: TcpListener,
    router: Router,
    buffers: &Buffers,
    observer: Observer,
    settings: &Http,
    other_sockets: usize,
    shutdown: impl Future<Output = ()>,
) {
    let full =
        async || Problem::new(Code::Overloaded, "too many connections (http.max_connections)");
    let observer = Arc::new(observer);
    let acceptor = |permits, router| {
        Acceptor::new(permits, Routes::new(router, buffers, observer.clone(), settings))
    };
    let mut main = acceptor(
        connections_allowed(settings.max_connections, SPARE_FILES + other_sockets),
        router,
    );
    let mut refusing = acceptor(MAX_REFUSALS, Router::new().fallback(full));
    refusing.http.keep_alive(false);
    let connections = GracefulShutdown::new();
    let mut shutdown = pin!(shutdown);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut shutdown => break,
        };
        match accepted {
            Ok((stream, _)) => {
                let acceptor = if main.has_or_makes_room().await { &main } else { &refusing };
                acceptor.admit(stream, settings, &connections);
            }
            Err(error) => {
                tracing::warn!(%error, "could not accept a connection");
                sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
    drop(listener);
    if timeout(FINISH_TIMEOUT, connections.shutdown()).await.is_err() {
        tracing::warn!("stopping although some requests have not finished");
    }
}

/// Raises the limit on open files, which often starts at 1,024, and returns how many connections fit
/// within the limit that the system grants.
fn connections_allowed(wanted: usize, spare: usize) -> usize {
    let needed = (wanted + spare) as u64;
    let files = rlimit::increase_nofile_limit(needed).map_or(needed, |files| files.min(needed));
    let allowed = (files as usize).saturating_sub(spare).max(1);
    if allowed < wanted {
        tracing::warn!("the limit on open files allows only {allowed} of http.max_connections");
    }
    allowed
}

impl Acceptor {
    fn new(permits: usize, routes: Routes) -> Self {
        let mut http = http1::Builder::new();
        http.header_read_timeout(None).max_buf_size(MAX_HEAD_BYTES);
        Self {
            permits: Arc::new(Semaphore::new(permits)),
            is_full: Arc::default(),
            next_eviction: Instant::now(),
            http,
            routes: Arc::new(routes),
        }
    }

    /// Returns whether a permit is free. If none is, it first closes the idle connections, unless it
    /// has just done so.
    async fn has_or_makes_room(&mut self) -> bool {
        if self.permits.available_permits() == 0 && Instant::now() >= self.next_eviction {
            self.next_eviction = Instant::now() + EVICTION_INTERVAL;
            self.is_full.notify_waiters();
            drop(timeout(EVICTION_WAIT, self.permits.acquire()).await);
        }
        self.permits.available_permits() > 0
    }

    fn admit(&self, stream: TcpStream, settings: &Http, connections: &GracefulShutdown) {
        let Ok(permit) = self.permits.clone().try_acquire_owned() else { return };
        // Failing here or below means that the client has gone, which concerns only them.
        drop(stream.set_nodelay(true));
        let timer = ConnectionTimer::new();
        let socket = TokioIo::new(TimedSocket { stream, timer: timer.clone() });
        let service = service_fn({
            let (routes, timer) = (self.routes.clone(), timer.clone());
            // The future is boxed, because hyper would otherwise keep its 6 KB for as long as the
            // connection lasts, even for a stream.
            move |request: Request<Incoming>| {
                let routes = routes.clone();
                let answer =
                    async move { Ok::<_, Infallible>(routes.answer(request.map(Body::new)).await) };
                Box::pin(timer.clone().while_serving(answer))
            }
        });
        let connection = connections.watch(self.http.serve_connection(socket, service));
        let (head, idle) = (settings.header_timeout, settings.idle_timeout);
        let is_full = self.is_full.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = connection => {}
                () = timer.until_timed_out(head, idle) => {}
                () = timer.until_evicted(&is_full) => {}
            }
            drop(permit);
        });
    }
}

impl Routes {
    pub(super) fn new(
        router: Router,
        buffers: &Buffers,
        observer: Arc<Observer>,
        settings: &Http,
    ) -> Self {
        let router = cors::allow(router, &settings.allowed_origins);
        let compressor = settings.compression.then(|| Compressor::new(router.clone()));
        Self {
            router: TowerToHyperService::new(router),
            compressor,
            buffers: buffers.clone(),
            observer,
        }
    }

    pub async fn answer(&self, request: Request<Body>) -> Response {
        self.observer.around(request, |request| self.route(request)).await
    }

    async fn route(&self, mut request: Request<Body>) -> Response {
        // Only the answers to API reads count against the buffer budget. A write's answer is no
        // larger than a request body, and the paths outside `/v1/` answer with shared bytes.
        let is_read = request.method().is_safe() && request.uri().path().starts_with("/v1/");
        let was_read = (!request.body().is_end_stream()).then(BodyWasRead::default);
        if let Some(was_read) = &was_read {
            request.extensions_mut().insert(was_read.clone());
        }
        let owner = Owner::default();
        request.extensions_mut().insert(owner.clone());
        let Ok(mut answer) =
            match self.compressor.as_ref().filter(|_| compression::is_asked_for(&request)) {
                // Boxed, so that other requests do not carry this future's state.
                Some(compressor) => Ok(Box::pin(compressor.answer(request)).await),
                None => self.router.call(request).await,
            };
        if is_read {
            answer = self.buffers.hold(answer, &owner).await;
        }
        // Answers are marked as not cacheable, or a proxy might give one user's answer to the next.
        // Only the files of the built-in pages, which hold no data, set a header of their own.
        answer.headers_mut().entry(header::CACHE_CONTROL).or_insert(NEVER_CACHED);
        // If the handler did not read the whole body, the rest could not be told from the slow head
        // of a next request. So the client is told that the connection closes.
        if was_read.is_some_and(|it| it.get().is_none()) {
            answer.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        answer
    }
}
