use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Answer, number};
use crate::clock::rfc_3339;
use crate::feed::{Events, Trimmed};
use crate::http::auth::Admin;
use crate::http::error::{Code, Problem};
use crate::http::extract::{Query, parse};
use crate::http::{Api, Shared};
use crate::model::{self, Change, Position, Subjects};
use crate::store::Names;

const DEFAULT_EVENTS: usize = 100;
const MAX_EVENTS: usize = 1_000;
const MAX_WAIT_SECS: usize = 60;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventsQuery {
    /// The last `next_after`. Without it, the log is read from its oldest event.
    after: Option<String>,
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 100)]
    limit: Option<String>,
    /// How many seconds to wait for an event, if there is none yet.
    #[param(value_type = Option<u32>, maximum = 60, default = 0)]
    wait: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct EventList {
    /// Oldest first.
    items: Vec<Event>,
    /// The `after` of the next request.
    next_after: String,
}

/// A change, as ids. Those that do not apply to its type are null.
#[derive(Serialize, ToSchema)]
struct Event {
    position: String,
    /// What happened, like `post`, `like` or `follow`. Pass over a type that you do not know.
    #[serde(rename = "type")]
    kind: &'static str,
    #[schema(format = DateTime)]
    created_at: String,
    /// Who acted, or whose post or account changed.
    #[schema(required)]
    user_id: Option<String>,
    /// Who is followed, asked, blocked or muted, or wrote the post that is liked, answered or reposted.
    #[schema(required)]
    target_id: Option<String>,
    #[schema(required)]
    post_id: Option<String>,
    #[schema(required)]
    external_id: Option<String>,
    /// The id of the post that a new or deleted reply answers.
    #[schema(required)]
    reply_to: Option<String>,
    /// For a `repost` or an `unrepost`, the id of the original.
    #[schema(required)]
    repost_of: Option<String>,
    #[schema(required)]
    quote_of: Option<String>,
    /// The post's kind.
    #[serde(rename = "kind")]
    #[schema(required)]
    post_kind: Option<String>,
    /// The post's channels.
    channels: Vec<String>,
    /// The channel that has changed, or that a user has joined, left, followed or unfollowed.
    #[schema(required)]
    channel_id: Option<String>,
    /// An admin has deleted the post.
    takedown: bool,
}

impl Event {
    fn new(event: &model::Event, names: &Names) -> Self {
        let Subjects { user, target, post, parent, original, channel, .. } = event.subjects();
        let labels = post.and_then(|id| names.posts.get(&id));
        let name = |key| names.users.get(&key).map(ToString::to_string);
        Self {
            position: event.position.to_string(),
            kind: event.change.name(),
            created_at: rfc_3339(event.unix_ms),
            user_id: user.and_then(name),
            target_id: target.and_then(name),
            post_id: post.map(|id| id.to_string()),
            external_id: labels.and_then(|it| it.external_id.clone()),
            reply_to: parent.map(|id| id.to_string()),
            repost_of: original.map(|id| id.to_string()),
            quote_of: labels.and_then(|it| it.quoted).map(|id| id.to_string()),
            post_kind: labels.and_then(|it| it.kind.as_ref()).map(ToString::to_string),
            channels: labels.iter().flat_map(|it| &it.channels).map(ToString::to_string).collect(),
            channel_id: channel.and_then(|key| names.channels.get(&key)).map(ToString::to_string),
            takedown: matches!(event.change, Change::Delete { is_takedown: true, .. }),
        }
    }
}

/// Follow the log
///
/// Every change in the order it was made, for a search index or notifications.
#[utoipa::path(
    get, path = "/v1/admin/events", tag = "admin", params(EventsQuery),
    responses(
        (status = 200, description = "The next events, if any", body = EventList),
        (status = 410, description = "log_trimmed"),
    )
)]
pub async fn list_events(
    State(api): State<Shared>,
    _: Admin,
    Query(query): Query<EventsQuery>,
) -> Answer<Json<EventList>> {
    let after = query.after.map(|after| parse("after", &after)).transpose()?;
    let limit = number("limit", query.limit.as_deref(), 1..=MAX_EVENTS)?.unwrap_or(DEFAULT_EVENTS);
    let wait = number("wait", query.wait.as_deref(), 0..=MAX_WAIT_SECS)?.unwrap_or(0);

    let mut found = read(&api, after, limit).await?;
    if found.events.is_empty() && wait > 0 {
        let mut draining = api.draining.subscribe();
        tokio::select! {
            () = api.engine.feed.event_after(found.position) => {}
            () = tokio::time::sleep(Duration::from_secs(wait as u64)) => {}
            _ = draining.wait_for(|&is_draining| is_draining) => {}
        }
        found = read(&api, Some(found.position), limit).await?;
    }
    let items = found.events.iter().map(|event| Event::new(event, &found.names)).collect();
    Ok(Json(EventList { items, next_after: found.position.to_string() }))
}

async fn read(api: &Api, after: Option<Position>, limit: usize) -> Answer<Events> {
    api.engine.feed.events(after, limit).await?.map_err(|Trimmed(through)| {
        let detail = format_args!("after: the log is trimmed through {through} (log.retention)");
        Problem::new(Code::LogTrimmed, detail)
    })
}
