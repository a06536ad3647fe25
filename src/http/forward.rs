//! In a reading region, sends each write on to the writing region, and answers once the replica has it.
//!
//! The request goes as it came, with the caller's own token, so the writing region judges it like any other. The token and
//! the rate limits are also checked here, so that a caller who would be refused cannot use up the link.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use opentelemetry::trace::SpanKind;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Shared;
use super::auth::{ACT_AS, Admin, Caller};
use super::error::{Code, Problem};
use super::extract::Body;
use super::observer::context_of;
use super::owner::Owner;
use super::position::POSITION;
use super::usage::Usage;
use crate::model::{DOT_SEGMENT, Position, UserId};
use crate::region::{Reply, WriterClient};
use crate::settings;
use crate::store::{Outage, ReplicaIsBehind, StoreError};
use crate::trace::Trace;

/// One user may have `region.connections` divided by this on their way.
const USER_SHARES: u64 = 16;

pub struct Forwarder {
    api: Shared,
    writer: Arc<WriterClient>,
    timeout: Duration,
    max_in_flight: u64,
    in_flight: Mutex<Usage>,
}

/// A write counts as in flight until this is dropped.
struct Slot<'a> {
    in_flight: &'a Mutex<Usage>,
    user: Option<&'a UserId>,
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.in_flight.lock().remove(self.user, 1);
    }
}

pub async fn forward_writes(
    State(forwarder): State<Arc<Forwarder>>,
    request: Request,
    next: Next,
) -> Response {
    match is_forwarded(request.method(), request.uri().path()) {
        true => Box::pin(forwarder.forward(request)).await.into_response(),
        false => next.run(request).await,
    }
}

fn is_forwarded(method: &Method, path: &str) -> bool {
    if method.is_safe() {
        // A change of an author's mode is no event, so no position tells when the replica has it.
        return path.starts_with("/v1/admin/authors/");
    }
    // One reader's timeline is built and dropped in the region that is asked.
    path.starts_with("/v1/") && !path.starts_with("/v1/admin/timelines/")
}

/// Copies all values of these headers.
fn only(headers: &HeaderMap, names: &[&str]) -> HeaderMap {
    let is_named = |name: &HeaderName| names.iter().any(|&it| name == it);
    headers.iter().filter(|(name, _)| is_named(name)).map(|(a, b)| (a.clone(), b.clone())).collect()
}

impl Forwarder {
    pub fn new(api: Shared, writer: Arc<WriterClient>, settings: &settings::Region) -> Arc<Self> {
        let (timeout, max_in_flight) = (settings.timeout, settings.connections as u64);
        Arc::new(Self { api, writer, timeout, max_in_flight, in_flight: Mutex::default() })
    }

    async fn forward(&self, request: Request) -> Result<Response, Problem> {
        let ((mut head, body), api) = (request.into_parts(), &self.api);
        match head.uri.path().starts_with("/v1/admin/") {
            true => _ = Admin::from_request_parts(&mut head, api).await?,
            false => _ = Caller::from_request_parts(&mut head, api).await?,
        }
        let body = Body::from_request(Request::from_parts(head.clone(), body), api).await?;
        // Such a write would be made, but could not be acknowledged in time.
        let view = &api.engine.feed.view;
        if view.lag().is_none_or(|lag| lag > self.timeout) {
            return Err(StoreError::new(ReplicaIsBehind).into());
        } else if view.cannot_reach_store() {
            return Err(StoreError::new(Outage).into());
        }
        let (owner, began) = (Owner::of(&head.extensions), Instant::now());
        let _slot = self.take_slot(owner.user())?;
        let (Reply { status, headers, body }, position) = self.send(&head, &body).await?;

        // Even a refusal may tell of something that the caller's next read must find.
        if !status.is_server_error() {
            let replicated =
                view.wait_for_replica(position, self.timeout.saturating_sub(began.elapsed()));
            if replicated.await.is_err() && status.is_success() {
                let detail =
                    "the write was made, but has not reached this region within region.timeout";
                return Err(Problem::new(Code::StoreUnavailable, detail).caused_by(detail));
            }
        }
        let kept = ["Content-Type", "Location", "Retry-After", "WWW-Authenticate", "Allow"];
        let mut answer = Response::new(body.into());
        *answer.status_mut() = status;
        *answer.headers_mut() = only(&headers, &kept);
        Ok(answer)
    }

    fn take_slot<'a>(&'a self, user: Option<&'a UserId>) -> Result<Slot<'a>, Problem> {
        let mut in_flight = self.in_flight.lock();
        if user.is_some_and(|user| in_flight.of(user) >= self.max_in_flight.div_ceil(USER_SHARES)) {
            let detail = "this user has too many writes on their way to the writing region (region.connections)";
            return Err(Problem::new(Code::RateLimited, detail));
        }
        if in_flight.all() >= self.max_in_flight {
            let detail =
                "too many writes are on their way to the writing region (region.connections)";
            return Err(Problem::new(Code::Overloaded, detail));
        }
        in_flight.add(user, 1);
        Ok(Slot { in_flight: &self.in_flight, user })
    }

    /// Returns the writing region's reply, and the position that it reflects.
    async fn send(&self, head: &Parts, body: &Body) -> Result<(Reply, Position), Problem> {
        let url = self.writer.url_of(head.uri.path(), head.uri.query());
        let url = url.ok_or_else(|| Problem::invalid("id", DOT_SEGMENT))?;
        let passed = ["Authorization", "Content-Type", "Idempotency-Key", ACT_AS, "X-Request-Id"];
        let mut headers = only(&head.headers, &passed);
        let span = context_of(head).trace().map(|trace| trace.begin("forward", SpanKind::Client));
        headers.extend(span.as_ref().map(Trace::headers).unwrap_or_default());
        let unanswered = Problem::new(Code::StoreUnavailable, "the writing region did not answer");
        let reply =
            self.writer.send(head.method.clone(), url, headers, body.bytes.clone(), self.timeout);
        let reply = match reply.await {
            Ok(reply) => reply,
            Err(error) => return Err(unanswered.caused_by(error)),
        };
        match reply.headers.get(POSITION).and_then(|it| it.to_str().ok()?.parse().ok()) {
            Some(position) => Ok((reply, position)),
            None => Err(unanswered.caused_by(format_args!("a proxy answered {}", reply.status))),
        }
    }
}
