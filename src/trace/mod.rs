//! A request's place in a distributed trace, in OpenTelemetry's terms.
//!
//! Without `tracing.otlp_url` no span is made, and a caller's trace is only logged and passed on.

mod export;

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use axum::http::HeaderMap;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanBuilder, SpanKind, SpanRef, TraceContextExt, TraceId, Tracer};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use opentelemetry_sdk::propagation::TraceContextPropagator;
pub use opentelemetry_sdk::trace::SdkTracer;

pub use self::export::{Exporter, traces_url};

pub const TRACEPARENT: &str = "traceparent";
pub const TRACESTATE: &str = "tracestate";
/// A longer header is ignored. It would be copied into every span, and a ranker might refuse it.
const MAX_HEADER_BYTES: usize = 512;

/// A span and its place in a trace. The span ends when this is dropped.
pub struct Trace {
    context: opentelemetry::Context,
    /// `None` if no spans are exported. The span is then the caller's own.
    tracer: Option<SdkTracer>,
}

impl Trace {
    /// The caller's span, as a request's headers name it. It is invalid if they name none, or a malformed one.
    pub fn of_caller(headers: &HeaderMap, tracer: Option<SdkTracer>) -> Self {
        let empty = opentelemetry::Context::new();
        let mut wanted = HeaderMap::new();
        for name in [TRACEPARENT, TRACESTATE] {
            if let Some(value) = headers.get(name).filter(|it| it.len() <= MAX_HEADER_BYTES) {
                wanted.insert(name, value.clone());
            }
        }
        let context =
            TraceContextPropagator::new().extract_with_context(&empty, &HeaderExtractor(&wanted));
        Self { context, tracer }
    }

    pub fn span(&self) -> SpanRef<'_> {
        self.context.span()
    }

    pub fn is_valid(&self) -> bool {
        self.span().span_context().is_valid()
    }

    pub fn id(&self) -> TraceId {
        self.span().span_context().trace_id()
    }

    /// Begins a span within this one.
    pub fn begin(&self, name: impl Into<Cow<'static, str>>, kind: SpanKind) -> Self {
        self.child(SpanBuilder::from_name(name).with_kind(kind))
    }

    /// Adds a span that has just ended.
    pub fn add(&self, name: &'static str, took: Duration) {
        let span = SpanBuilder::from_name(name).with_start_time(SystemTime::now() - took);
        drop(self.child(span));
    }

    fn child(&self, span: SpanBuilder) -> Self {
        let context = match &self.tracer {
            Some(tracer) => self.context.with_span(tracer.build_with_context(span, &self.context)),
            None => self.context.clone(),
        };
        Self { context, tracer: self.tracer.clone() }
    }

    /// The headers that make another service's spans children of this one.
    pub fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        TraceContextPropagator::new()
            .inject_context(&self.context, &mut HeaderInjector(&mut headers));
        headers
    }
}
