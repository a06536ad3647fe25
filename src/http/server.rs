//! Accepts a bounded number of connections, and drains them on shutdown.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, Request, header};
use axum::response::Response;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::buffers::Buffers;
use super::connection::{Patience, Watched};
use super::cors;
use super::error::{Code, Problem};
use super::extract::BodyWasRead;
use super::observer::Observer;
use super::owner::Owner;
use crate::settings::Http;

const MAX_HEAD_BYTES: usize = 32 << 10;
const NEVER_CACHED: HeaderValue = HeaderValue::from_static("private, no-store");
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
/// Making room wakes every connection, so it is done at most this often.
const MAKE_ROOM_EVERY: Duration = Duration::from_millis(250);
const WAIT_FOR_ROOM: Duration = Duration::from_millis(50);
/// So many connections past the bound are told why they are refused. Further ones are just closed.
const REFUSALS: usize = 64;
/// File descriptors kept for the store, the runtime and refusals.
const SPARE_FILES: usize = 64 + REFUSALS;

/// A way in for so many connections at a time.
struct Acceptor {
    places: Arc<Semaphore>,
    is_full: Arc<Notify>,
    next_making_room: Instant,
    http: http1::Builder,
    routes: Arc<Routes>,
}

struct Routes {
    router: TowerToHyperService<Router>,
    buffers: Buffers,
    observer: Arc<Observer>,
}

/// `other_sockets` is how many the process may open beside those of its clients.
pub async fn run(
    listener: TcpListener,
    router: Router,
    (buffers, observer): (&Buffers, Observer),
    settings: &Http,
    other_sockets: usize,
    shutdown: impl Future<Output = ()>,
) {
    let full =
        async || Problem::new(Code::Overloaded, "too many connections (http.max_connections)");
    let observer = Arc::new(observer);
    let acceptor = |places, router| {
        let router = TowerToHyperService::new(cors::allow(router, &settings.allowed_origins));
        Acceptor::new(
            places,
            Routes { router, buffers: buffers.clone(), observer: observer.clone() },
        )
    };
    let mut main = acceptor(
        connections_allowed(settings.max_connections, SPARE_FILES + other_sockets),
        router,
    );
    let mut refusing = acceptor(REFUSALS, Router::new().fallback(full));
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
    if timeout(DRAIN_TIMEOUT, connections.shutdown()).await.is_err() {
        tracing::warn!("stopping although some requests have not finished");
    }
}

/// Raises the limit on open files, which often starts at 1,024, and stays within what it gets.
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
    fn new(places: usize, routes: Routes) -> Self {
        let mut http = http1::Builder::new();
        http.header_read_timeout(None).max_buf_size(MAX_HEAD_BYTES);
        Self {
            places: Arc::new(Semaphore::new(places)),
            is_full: Arc::default(),
            next_making_room: Instant::now(),
            http,
            routes: Arc::new(routes),
        }
    }

    /// If all places are taken, it closes the idle connections.
    async fn has_or_makes_room(&mut self) -> bool {
        if self.places.available_permits() == 0 && Instant::now() >= self.next_making_room {
            self.next_making_room = Instant::now() + MAKE_ROOM_EVERY;
            self.is_full.notify_waiters();
            drop(timeout(WAIT_FOR_ROOM, self.places.acquire()).await);
        }
        self.places.available_permits() > 0
    }

    fn admit(&self, stream: TcpStream, settings: &Http, connections: &GracefulShutdown) {
        let Ok(place) = self.places.clone().try_acquire_owned() else { return };
        // Failing here or below means that the client has gone, which concerns only them.
        drop(stream.set_nodelay(true));
        let patience = Patience::new();
        let socket = TokioIo::new(Watched(stream, patience.clone()));
        let service = service_fn({
            let (routes, patience) = (self.routes.clone(), patience.clone());
            // Boxed, or hyper would keep its 6 KB for as long as the connection, a stream's too.
            move |request| Box::pin(patience.clone().while_serving(routes.clone().answer(request)))
        });
        let connection = connections.watch(self.http.serve_connection(socket, service));
        let (head, idle) = (settings.header_timeout, settings.idle_timeout);
        let is_full = self.is_full.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = connection => {}
                () = patience.runs_out(head, idle) => {}
                () = patience.must_make_room(&is_full) => {}
            }
            drop(place);
        });
    }
}

impl Routes {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response, Infallible> {
        Ok(self.observer.around(request, |request| self.route(request)).await)
    }

    async fn route(&self, mut request: Request<Incoming>) -> Response {
        // A write's answer is no larger than a body, and other paths answer with shared bytes.
        let is_read = request.method().is_safe() && request.uri().path().starts_with("/v1/");
        let was_read = (!request.body().is_end_stream()).then(BodyWasRead::default);
        if let Some(was_read) = &was_read {
            request.extensions_mut().insert(was_read.clone());
        }
        let owner = Owner::default();
        request.extensions_mut().insert(owner.clone());
        let Ok(mut answer) = self.router.call(request).await;
        if is_read {
            answer = self.buffers.hold(answer, &owner).await;
        }
        // Otherwise a caching proxy may give one user's answer to the next. Only the files of the
        // built-in pages, which hold no data, say something else.
        answer.headers_mut().entry(header::CACHE_CONTROL).or_insert(NEVER_CACHED);
        // What is left of a body cannot be told from a slow head, so say that this is the end.
        if was_read.is_some_and(|it| it.get().is_none()) {
            answer.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        answer
    }
}
