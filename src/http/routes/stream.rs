use std::convert::Infallible;
use std::fmt::Display;
use std::io::Write;
use std::time::{Duration, SystemTime};

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use futures_util::stream::unfold;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use utoipa::IntoParams;

use super::Answer;
use super::feed::reason_field;
use super::notifications::write_notification;
use crate::engine::Engine;
use crate::http::Shared;
use crate::http::auth::StreamCaller;
use crate::http::extract::{Query, parse, single_header};
use crate::http::filter::{FilterQuery, Wanted};
use crate::http::owner::Owner;
use crate::http::stream_limit::StreamPermit;
use crate::http::wire::write_item;
use crate::live::{Interest, Message, Start, Stream, StreamError};
use crate::metrics::StreamFailure;
use crate::model::Position;

const LAST_EVENT_ID: &str = "Last-Event-ID";

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StreamQuery {
    /// Begins after this: the `newest_id` of a page. `Last-Event-ID` outranks it.
    since_id: Option<String>,
    /// `Last-Event-ID`, for clients that cannot send a header. The header outranks it.
    last_event_id: Option<String>,
    /// `true` adds `notification` events.
    #[param(value_type = Option<bool>, default = false)]
    notifications: Option<String>,
    /// The token, for clients that cannot send a header. It cannot be an admin's.
    #[expect(dead_code, reason = "the caller's extractor reads it")]
    access_token: Option<String>,
}

/// Follow the home feed
///
/// Server-sent events, oldest first: `post` and `update` with the feed's item, `delete` with its
/// `post_id`, and `reset` when the feed must be loaded again. With `notifications=true`, a `notification`
/// has the item and `unread_count`. The stream ends when its token does.
#[utoipa::path(
    get, path = "/v1/feed/home/stream", tag = "feed",
    params(StreamQuery, FilterQuery, ("Last-Event-ID" = Option<String>, Header, nullable = false, description = "Resumes after this `id`, on any node")),
    responses((status = 200, description = "The events", content_type = "text/event-stream", body = String))
)]
pub async fn stream_home_feed(
    State(api): State<Shared>,
    StreamCaller(caller): StreamCaller,
    Query(query): Query<StreamQuery>,
    Wanted(filter): Wanted,
    Extension(owner): Extension<Owner>,
    request: Parts,
) -> Answer<impl IntoResponse> {
    let start = match (
        single_header(&request.headers, LAST_EVENT_ID)?.filter(|id| !id.is_empty()),
        query.last_event_id.filter(|id| !id.is_empty()),
        query.since_id,
    ) {
        (Some(id), ..) => Start::After(parse(LAST_EVENT_ID, &String::from_utf8_lossy(id))?),
        (None, Some(id), _) => Start::After(parse("last_event_id", &id)?),
        (None, None, Some(id)) => Start::Since(parse("since_id", &id)?),
        (None, None, None) => Start::Now,
    };
    let notifications = query.notifications.map(|it| parse("notifications", &it)).transpose()?;
    let interest = Interest { filter, has_notifications: notifications.unwrap_or(false) };
    let permit = api.streams.acquire(&caller)?;
    if let Start::After(position) | Start::Since(position) = start {
        api.wait_for_replica(position).await?;
    }
    api.heed_after(&request).await?;
    let Engine { feed, hub, .. } = &api.engine;
    let sender = Sender {
        stream: Stream::open(feed.clone(), hub.clone(), caller.user, interest, start).await?,
        next_heartbeat: Instant::now(),
        expires: caller.expires,
        stopping: api.stopping.subscribe(),
        owner,
        _permit: permit,
        api,
    };
    let chunks = unfold(sender, |mut sender| async {
        let chunk = sender.next_chunk().await?;
        Some((Ok::<_, Infallible>(chunk), sender))
    });
    // `x-accel-buffering` tells nginx to pass each event on at once.
    let headers =
        [(header::CONTENT_TYPE.as_str(), "text/event-stream"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(chunks)))
}

/// Produces the body of a stream. It is asked for a chunk only when the client has taken the earlier
/// ones, so a slow client's backlog waits in the hub.
struct Sender {
    stream: Stream,
    api: Shared,
    owner: Owner,
    next_heartbeat: Instant,
    expires: f64,
    stopping: watch::Receiver<bool>,
    _permit: StreamPermit,
}

impl Sender {
    /// The time until the token expires, capped at one heartbeat interval. Returns `None` once it has
    /// expired.
    fn time_left(&self) -> Option<Duration> {
        let left = self.expires - SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs_f64();
        Duration::try_from_secs_f64(left.min(self.api.heartbeat.as_secs_f64())).ok()
    }

    /// Counts and logs the fault that ends a stream. Its client resumes, on this node or another.
    fn fail(&self, failure: StreamFailure, cause: impl Display) {
        self.api.engine.feed.metrics.count_stream_failure(failure);
        if self.api.stream_warnings.is_due() {
            tracing::warn!(%cause, "a stream failed, and its client must connect again");
        }
    }

    /// Waits for the next events or heartbeat. Returning `None` ends the stream.
    async fn next_chunk(&mut self) -> Option<Bytes> {
        let mut chunk = Vec::new();
        while chunk.is_empty() {
            if self.stream.has_ended() {
                return None;
            }
            let until = self.next_heartbeat.min(Instant::now() + self.time_left()?);
            tokio::select! {
                biased;
                _ = self.stopping.wait_for(|&is_stopping| is_stopping) => return None,
                () = self.stream.wait() => {}
                () = sleep_until(until) => {}
            }
            // The future is boxed so that an idle stream does not hold memory for its state.
            let messages = Box::pin(self.stream.next()).await;
            let messages = messages
                .map_err(|error| match error {
                    StreamError::Store(_) => self.fail(StreamFailure::Store, error),
                    StreamError::OverBudget => self.fail(StreamFailure::Memory, error),
                })
                .ok()?;
            self.time_left()?;
            messages.iter().for_each(|(position, message)| write(&mut chunk, *position, message));
            if Instant::now() >= self.next_heartbeat
                && let Some(position) = self.stream.position()
            {
                // An id without data advances the client's Last-Event-ID without dispatching an
                // event.
                drop(write!(chunk, ": heartbeat\nid: {position}\n\n"));
                self.next_heartbeat = Instant::now() + self.api.heartbeat;
            }
        }
        let held = self.api.buffers.hold_part(chunk, &self.owner);
        held.map_err(|_| self.fail(StreamFailure::Buffers, "http.buffers is full")).ok()
    }
}

fn write(chunk: &mut Vec<u8>, position: Position, message: &Message) {
    let name = match message {
        Message::Post(_) => "post",
        Message::Update(_) => "update",
        Message::Delete(_) => "delete",
        Message::Notification { .. } => "notification",
        Message::Reset => "reset",
    };
    drop(write!(chunk, "id: {position}\nevent: {name}\ndata: "));
    let mut json = Vec::new();
    match message {
        Message::Post(item) | Message::Update(item) => {
            write_item(&mut json, item, reason_field(item))
        }
        Message::Delete(post) => drop(write!(json, r#"{{"post_id":"{post}"}}"#)),
        Message::Notification { item, unread_count } => {
            write_notification(&mut json, item, &format!(r#","unread_count":{unread_count}"#));
        }
        Message::Reset => json.extend(b"{}"),
    }
    write_on_one_line(chunk, &json);
    chunk.extend(b"\n\n");
}

/// JSON allows three line separators unescaped in a string. Some clients, such as Python's httpx,
/// would end the event's line at them.
fn write_on_one_line(chunk: &mut Vec<u8>, json: &[u8]) {
    let json = String::from_utf8_lossy(json);
    let mut written = 0;
    for (at, separator) in json.match_indices(['\u{85}', '\u{2028}', '\u{2029}']) {
        chunk.extend(&json.as_bytes()[written..at]);
        separator.encode_utf16().for_each(|unit| drop(write!(chunk, "\\u{unit:04x}")));
        written = at + separator.len();
    }
    chunk.extend(&json.as_bytes()[written..]);
}
