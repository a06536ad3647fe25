//! Gives a request its span, with the names of OpenTelemetry's conventions for HTTP servers.

use axum::http::Request;
use axum::response::Response;
use opentelemetry::KeyValue;
use opentelemetry::trace::{SpanKind, Status};

use super::error::Failure;
use crate::metrics::Cost;
use crate::trace::{SdkTracer, TRACEPARENT, Trace};

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// Decides which requests get a span, and names it.
#[derive(Default)]
pub struct RequestSpans {
    pub tracer: Option<SdkTracer>,
    /// The paths of all routes, like `/v1/users/{id}`.
    pub routes: Vec<String>,
}

impl RequestSpans {
    /// Returns `None` if the caller is not tracing and the request is not sampled. Only the API's
    /// requests begin a trace, so that health checks and scrapes do not crowd them out.
    pub fn begin<B>(&self, request: &Request<B>) -> Option<Box<Trace>> {
        let path = request.uri().path();
        let may_begin_trace = self.tracer.is_some() && path.starts_with("/v1/");
        if !may_begin_trace && !request.headers().contains_key(TRACEPARENT) {
            return None;
        }
        let caller = Trace::of_caller(request.headers(), self.tracer.clone());
        if self.tracer.is_none() {
            return caller.is_valid().then(|| caller.into());
        }
        // A client can send any word as the method, and must not get to choose a span's name or size.
        let method = METHODS.into_iter().find(|it| request.method() == *it).unwrap_or("_OTHER");
        let route = self.routes.iter().find(|route| matches(route, path));
        let name = route.map_or_else(|| "HTTP".into(), |route| format!("{method} {route}"));
        let trace = caller.begin(name, SpanKind::Server);
        trace.span().set_attribute(KeyValue::new("http.request.method", method));
        trace.span().set_attributes(route.map(|route| KeyValue::new("http.route", route.clone())));
        let is_wanted = caller.is_valid() || trace.span().is_recording();
        is_wanted.then(|| trace.into())
    }
}

/// A span begins before the router has chosen a route, so this repeats that choice. The routes are sorted,
/// which puts one with a fixed word before one that has a parameter in its place.
fn matches(route: &str, path: &str) -> bool {
    let mut segments = path.split('/');
    let fits = |part: &str| segments.next().is_some_and(|it| it == part || part.starts_with('{'));
    route.split('/').all(fits) && segments.next().is_none()
}

/// Ends a request's span. It names no user and holds none of their text.
pub fn finish(trace: &Trace, request_id: &str, answer: &Response, cost: &Cost) {
    let span = trace.span();
    span.set_attributes([
        KeyValue::new("http.response.status_code", i64::from(answer.status().as_u16())),
        KeyValue::new("fanline.request_id", request_id.to_owned()),
        KeyValue::new("fanline.store_reads", cost.store_reads as i64),
    ]);
    span.set_attributes(cost.source.map(|it| KeyValue::new("fanline.source", <&str>::from(it))));
    if let Some(Failure { code, .. }) = answer.extensions().get() {
        span.set_attribute(KeyValue::new("error.type", code.name()));
    }
    if answer.status().is_server_error() {
        span.set_status(Status::error(""));
    }
    span.end();
}
