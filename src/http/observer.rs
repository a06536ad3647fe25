//! Gives each request an id and its context, and its answer a position. It also counts, logs and traces them.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, Method, Request, Uri};
use axum::response::Response;
use tracing::Level;

use super::error::{Code, Failure};
use super::position::POSITION;
use super::traces::{self, RequestSpans};
use super::wire::STALE;
use crate::log_limiter::LogLimiter;
use crate::metrics::{Metrics, RequestKind};
use crate::overload::{Context, Ladder};
use crate::settings::{self, LoggedRequests};
use crate::view::View;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const MAX_ID_BYTES: usize = 128;
const MAX_PATH_BYTES: usize = 1_024;
const LINES_PER_SECOND: NonZeroU32 = NonZeroU32::new(20).unwrap();

pub struct Observer {
    metrics: Arc<Metrics>,
    ladder: Arc<Ladder>,
    view: Option<Arc<View>>,
    traces: RequestSpans,
    settings: settings::Logging,
    /// Shed, failed and slow requests each have their own limiter, so that a flood of one kind does
    /// not hide the others.
    shed_lines: LogLimiter,
    failed_lines: LogLimiter,
    slow_lines: LogLimiter,
}

/// The only parts of a request that are ever logged.
struct LoggedRequest {
    id: HeaderValue,
    method: Method,
    uri: Uri,
}

fn kind_of(method: &Method, path: &str) -> RequestKind {
    match path.strip_prefix("/v1/") {
        None => RequestKind::Other,
        Some(rest) if rest.starts_with("admin/") => RequestKind::Admin,
        Some(_) if method == Method::OPTIONS => RequestKind::Other,
        Some(_) if !method.is_safe() => RequestKind::Write,
        Some("feed/home") => RequestKind::Feed,
        Some(_) => RequestKind::Read,
    }
}

/// Returns the caller's `X-Request-Id` if it is safe to log, and otherwise a random id.
fn id_of<B>(request: &Request<B>) -> HeaderValue {
    let is_fit = |id: &&HeaderValue| {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:=/+;".contains(byte);
        (1..=MAX_ID_BYTES).contains(&id.len()) && id.as_bytes().iter().all(is_plain)
    };
    request
        .headers()
        .get(REQUEST_ID)
        .filter(is_fit)
        .cloned()
        .unwrap_or_else(|| fastrand::u64(..).into())
}

/// The context that [`Observer::around`] has given the request.
pub fn context_of(request: &Parts) -> Arc<Context> {
    request.extensions.get().cloned().unwrap_or_else(|| Context::for_other_request().into())
}

impl Observer {
    pub fn new(metrics: Arc<Metrics>, ladder: Arc<Ladder>, settings: &settings::Logging) -> Self {
        Self {
            metrics,
            ladder,
            view: None,
            traces: RequestSpans::default(),
            settings: settings.clone(),
            shed_lines: LogLimiter::default(),
            failed_lines: LogLimiter::per_second(LINES_PER_SECOND),
            slow_lines: LogLimiter::per_second(LINES_PER_SECOND),
        }
    }

    /// Has every answer name the view's position.
    pub fn with_positions_of(self, view: Arc<View>) -> Self {
        Self { view: Some(view), ..self }
    }

    pub(super) fn with_traces(self, traces: RequestSpans) -> Self {
        Self { traces, ..self }
    }

    pub async fn around<B, F: Future<Output = Response>>(
        &self,
        mut request: Request<B>,
        answer: impl FnOnce(Request<B>) -> F,
    ) -> Response {
        let (began, kind) = (Instant::now(), kind_of(request.method(), request.uri().path()));
        let logged = LoggedRequest {
            id: id_of(&request),
            method: request.method().clone(),
            uri: request.uri().clone(),
        };
        let context = match kind {
            RequestKind::Feed | RequestKind::Read => Context::for_read(&self.ladder),
            _ => Context::for_other_request(),
        };
        let context = Arc::new(context.with_trace(self.traces.begin(&request)));
        request.extensions_mut().insert(context.clone());
        if !logged.method.is_safe() {
            // A write that is forwarded has the same id in both regions' logs.
            request.headers_mut().insert(REQUEST_ID, logged.id.clone());
        }
        let mut answer = answer(request).await;
        let cost = context.cost();

        let (took, status) = (began.elapsed(), answer.status());
        let is_shed =
            answer.extensions().get().is_some_and(|it: &Failure| it.code == Code::Overloaded);
        self.metrics.count_request(
            kind,
            status.as_u16(),
            is_shed,
            answer.headers().contains_key(STALE),
        );
        self.metrics.count_page(&cost, took);
        let notable = match status.is_server_error() {
            true => Some(if is_shed { &self.shed_lines } else { &self.failed_lines }),
            // Admin requests never count as slow, because some wait on purpose, like a long poll for
            // events.
            false => (took > self.settings.slow && kind != RequestKind::Admin)
                .then_some(&self.slow_lines),
        };
        if self.settings.requests == LoggedRequests::All || notable.is_some_and(LogLimiter::is_due)
        {
            log(&logged, &answer, &context, took, notable.is_some());
        }
        if let Some(trace) = context.trace() {
            traces::finish(trace, logged.id.to_str().unwrap_or_default(), &answer, &cost);
        }
        answer.headers_mut().insert(REQUEST_ID, logged.id);
        if let Some(view) = &self.view {
            answer.headers_mut().insert(POSITION, view.progress().position.get().into());
        }
        answer
    }
}

/// Logs one request. It leaves out the query, the headers other than the request id, and a problem's
/// detail, because they may hold a token or a user's text.
fn log(
    LoggedRequest { id, method, uri }: &LoggedRequest,
    answer: &Response,
    context: &Context,
    took: Duration,
    is_notable: bool,
) {
    let (path, failure) = (uri.path(), answer.extensions().get::<Failure>());
    let cost = context.cost();
    macro_rules! line {
        ($level:expr) => {
            tracing::event!(
                $level,
                request_id = id.to_str().ok(),
                trace_id = context.trace().map(|it| tracing::field::display(it.id())),
                method = method.as_str(),
                path = &path[..path.floor_char_boundary(MAX_PATH_BYTES)],
                status = answer.status().as_u16(),
                ms = took.as_micros() as f64 / 1e3,
                code = failure.map(|it| it.code.name()),
                cause = failure.and_then(|it| it.cause.as_deref()),
                source = cost.source.map(<&str>::from),
                following = cost.source.map(|_| cost.followees),
                store_reads = cost.store_reads,
                "request"
            )
        };
    }
    if is_notable { line!(Level::WARN) } else { line!(Level::INFO) }
}
