use std::convert::Infallible;
use std::io::Write;
use std::time::{Duration, SystemTime};

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use futures_util::stream::unfold;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use utoipa::IntoParams;

use super::Answer;
use super::feed::reason_field;
use crate::engine::Engine;
use crate::http::Shared;
use crate::http::auth::Listening;
use crate::http::buffers::BufferOwner;
use crate::http::extract::{Query, parse, single_header};
use crate::http::places::Place;
use crate::http::wire::write_item;
use crate::live::{Message, Start, Stream};
use crate::model::Position;

const LAST_EVENT_ID: &str = "Last-Event-ID";

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StreamQuery {
    /// Begins after this: the `newest_id` of a page. `Last-Event-ID` outranks it.
    since_id: Option<String>,
    /// The token, for clients that cannot send a header. It cannot be an admin's.
    #[expect(dead_code, reason = "the caller's extractor reads it")]
    access_token: Option<String>,
}

/// Follow the home feed
///
/// Server-sent events, oldest first: `post` and `update` with the feed's item, `delete` with its
/// `post_id`, and `reset` when too much was missed. The stream ends when its token does.
#[utoipa::path(
    get, path = "/v1/feed/home/stream", tag = "feed",
    params(StreamQuery, ("Last-Event-ID" = Option<String>, Header, nullable = false, description = "Resumes after this `id`, on any node")),
    responses((status = 200, description = "The events", content_type = "text/event-stream", body = String))
)]
pub async fn stream_home_feed(
    State(api): State<Shared>,
    Listening(caller): Listening,
    Query(query): Query<StreamQuery>,
    Extension(owner): Extension<BufferOwner>,
    headers: HeaderMap,
) -> Answer<impl IntoResponse> {
    let start =
        match (single_header(&headers, LAST_EVENT_ID)?.filter(|id| !id.is_empty()), query.since_id)
        {
            (Some(id), _) => Start::After(parse(LAST_EVENT_ID, &String::from_utf8_lossy(id))?),
            (None, Some(id)) => Start::Since(parse("since_id", &id)?),
            (None, None) => Start::Now,
        };
    let place = api.streams.take(&caller)?;
    let Engine { feed, hub, .. } = &api.engine;
    let sender = Sender {
        stream: Stream::open(feed.clone(), hub.clone(), caller.user, start).await?,
        heartbeat: api.heartbeat,
        next_beat: Instant::now(),
        expires: caller.expires,
        draining: api.draining.subscribe(),
        _place: place,
    };
    let chunks =
        unfold((sender, api.buffers.clone(), owner), |(mut sender, buffers, owner)| async {
            let chunk = buffers.hold_part(sender.chunk().await?, &owner).ok()?;
            Some((Ok::<_, Infallible>(chunk), (sender, buffers, owner)))
        });
    // The last tells nginx to pass each event on at once.
    let headers =
        [(header::CONTENT_TYPE.as_str(), "text/event-stream"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(chunks)))
}

/// It is asked for more only as the client takes it, so what a slow one has yet to get waits in the hub.
struct Sender {
    stream: Stream,
    heartbeat: Duration,
    next_beat: Instant,
    expires: f64,
    draining: watch::Receiver<bool>,
    _place: Place,
}

impl Sender {
    /// Of the token, up to a heartbeat. `None` once it has ended.
    fn time_left(&self) -> Option<Duration> {
        let left = self.expires - SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs_f64();
        Duration::try_from_secs_f64(left.min(self.heartbeat.as_secs_f64())).ok()
    }

    /// `None` ends the stream. After a fault the client resumes, on this node or another.
    async fn chunk(&mut self) -> Option<Vec<u8>> {
        let mut chunk = Vec::new();
        while chunk.is_empty() {
            let until = self.next_beat.min(Instant::now() + self.time_left()?);
            tokio::select! {
                biased;
                _ = self.draining.wait_for(|&is_draining| is_draining) => return None,
                () = self.stream.wait() => {}
                () = sleep_until(until) => {}
            }
            // Boxed, so that a stream at rest does not carry this future's state.
            let messages = Box::pin(self.stream.next()).await.ok()?;
            self.time_left()?;
            messages.iter().for_each(|(position, message)| write(&mut chunk, *position, message));
            if Instant::now() >= self.next_beat
                && let Some(position) = self.stream.position()
            {
                // An id without data moves a client's Last-Event-ID, and is no event.
                drop(write!(chunk, ": heartbeat\nid: {position}\n\n"));
                self.next_beat = Instant::now() + self.heartbeat;
            }
        }
        Some(chunk)
    }
}

/// An item's JSON has no line break, so it is one line of data.
fn write(chunk: &mut Vec<u8>, position: Position, message: &Message) {
    let name = match message {
        Message::Post(_) => "post",
        Message::Update(_) => "update",
        Message::Delete(_) => "delete",
        Message::Reset => "reset",
    };
    drop(write!(chunk, "id: {position}\nevent: {name}\ndata: "));
    match message {
        Message::Post(item) | Message::Update(item) => write_item(chunk, item, reason_field(item)),
        Message::Delete(post) => drop(write!(chunk, r#"{{"post_id":"{post}"}}"#)),
        Message::Reset => chunk.extend(b"{}"),
    }
    chunk.extend(b"\n\n");
}
