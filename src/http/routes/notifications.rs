//! Notifications, and the markers that keep how far a user has read.

use axum::Json;
use axum::extract::{RawQuery, State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Answer, commit, page_limit};
use crate::clock::rfc_3339;
use crate::feed::{NotificationItem, NotificationPage, NotificationWalk, Read};
use crate::http::Shared;
use crate::http::auth::Caller;
use crate::http::cursor::List;
use crate::http::extract::{Body, Id, Query, parse, query_values};
use crate::http::wire::{ADDED_BYTES, Author, Post, RawJson, write_item};
use crate::model::{MAX_POSTS_OF_A_PAGE, MarkerName, NotificationType, NotificationTypes};
use crate::store::{Action, Applied, StoreError};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct NotificationsQuery {
    #[param(value_type = Option<u32>, minimum = 1, maximum = 50, default = 20)]
    limit: Option<String>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    /// Keeps only items with a larger id. Pass the last `newest_id`.
    since_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct NotificationList<'a> {
    items: Vec<Notification<'a>>,
    /// Null only at the end.
    #[schema(required)]
    next_cursor: Option<String>,
    /// The largest id when the walk began: the `since_id` of the next poll. Without `type`, it is also the marker that
    /// makes all read.
    newest_id: String,
    /// The items of every type that are above the marker, up to 100.
    unread_count: usize,
}

/// One action, or the likes, reposts or follows of one post or user on one UTC day.
// This is the schema of what `write_notification` writes.
#[derive(Serialize, ToSchema)]
struct Notification<'a> {
    /// The log position of its latest action.
    id: String,
    #[serde(rename = "type")]
    kind: NotificationType,
    /// The time of its latest action.
    #[schema(format = DateTime)]
    created_at: String,
    /// The post that was liked or reposted, or the one that answers, mentions or quotes.
    #[schema(required)]
    post: Option<Post<'a>>,
    /// The latest three.
    actors: Vec<Author<'a>>,
    actor_count: u64,
    /// Its id is above the marker `notifications`.
    unread: bool,
}

/// Appends a notification to `body`. `more_fields` is further JSON to add, beginning with a comma.
pub fn write_notification(body: &mut Vec<u8>, item: &NotificationItem, more_fields: &str) {
    let mut digits = itoa::Buffer::new();
    for part in [
        r#"{"id":""#,
        digits.format(item.id.get()),
        r#"","type":""#,
        item.kind.name(),
        r#"","created_at":""#,
        &rfc_3339(item.unix_ms),
        r#"","post":"#,
    ] {
        body.extend_from_slice(part.as_bytes());
    }
    match &item.post {
        Some(post) => write_item(body, post, ""),
        None => body.extend_from_slice(b"null"),
    }
    body.extend_from_slice(br#","actors":["#);
    for (index, actor) in item.actors.iter().enumerate() {
        body.extend((index > 0).then_some(b','));
        body.extend_from_slice(&actor.json);
    }
    let unread = if item.is_unread { r#","unread":true"# } else { r#","unread":false"# };
    for part in [r#"],"actor_count":"#, digits.format(item.actor_count), unread, more_fields, "}"] {
        body.extend_from_slice(part.as_bytes());
    }
}

/// List notifications
///
/// Newest first. An action is left out while its actor is muted, blocked or suspended, or while the caller may not
/// see its post.
#[utoipa::path(
    get, path = "/v1/me/notifications", tag = "notifications",
    params(NotificationsQuery, ("type" = Option<String>, Query, nullable = false,
        description = "Keeps only these types, with commas between them. A cursor keeps its walk's types.")),
    responses((status = 200, description = "A page, and the badge", body = NotificationList))
)]
pub async fn list_notifications(
    State(api): State<Shared>,
    caller: Caller,
    Query(query): Query<NotificationsQuery>,
    RawQuery(raw_query): RawQuery,
) -> Answer<Read<RawJson>> {
    let pages = api.pages(List::Notifications, &caller.user);
    let limit = page_limit(query.limit.as_deref(), MAX_POSTS_OF_A_PAGE)?;
    let since = query.since_id.map(|id| parse("since_id", &id)).transpose()?;
    let top = NotificationWalk::from_the_top(types_in(raw_query.as_deref())?);
    let walk = pages.resume(query.cursor.as_deref()).await?.unwrap_or(top);
    let walk = since.into_iter().fold(walk, NotificationWalk::since);
    let read = api.engine.feed.notifications(caller.requester(), walk, limit).await?;
    Ok(read.map(|NotificationPage { items, next, newest_id, unread_count }| {
        let next_cursor = next.map(|next| pages.cursor(&next));
        let list = NotificationList {
            items: Vec::new(),
            next_cursor,
            newest_id: newest_id.to_string(),
            unread_count,
        };
        let bytes = items.iter().map(|item| item.json_bytes() + 2 * ADDED_BYTES).sum();
        RawJson::with_items(&list, &items, bytes, |body, item| write_notification(body, item, ""))
    }))
}

fn types_in(query: Option<&str>) -> Answer<NotificationTypes> {
    let lists: Vec<_> = query_values(query, "type").collect();
    if lists.is_empty() {
        return Ok(NotificationTypes::ALL);
    }
    lists
        .iter()
        .flat_map(|list| list.split(','))
        .map(|name| parse::<NotificationType>("type", name))
        .collect()
}

/// How far the user has read.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Marker {
    /// The id of a notification, or of a post in the home feed. It is `0` until it is set.
    #[schema(example = "3771362510923776001")]
    id: String,
}

/// Read a marker
#[utoipa::path(
    get, path = "/v1/me/markers/{name}", tag = "notifications",
    params(("name" = inline(MarkerName), Path)),
    responses((status = 200, description = "The marker", body = Marker))
)]
pub async fn get_marker(
    State(api): State<Shared>,
    caller: Caller,
    Id(name): Id<MarkerName>,
) -> Answer<Read<Json<Marker>>> {
    let id = api.engine.feed.marker(caller.requester(), name).await?;
    api.read_from_store(Json(Marker { id: id.to_string() })).await
}

/// Move a marker forward
///
/// A marker never moves back, so the later of two stands whichever arrives first.
#[utoipa::path(
    put, path = "/v1/me/markers/{name}", tag = "notifications", request_body = Marker,
    params(("name" = inline(MarkerName), Path)),
    responses((status = 200, description = "Where the marker stands now", body = Marker))
)]
pub async fn set_marker(
    State(api): State<Shared>,
    caller: Caller,
    Id(name): Id<MarkerName>,
    body: Body,
) -> Answer<Json<Marker>> {
    let action = Action::SetMarker(name, parse("id", &body.json::<Marker>()?.id)?);
    match commit(&api, caller, action).await? {
        Applied::Marked(id) => Ok(Json(Marker { id: id.to_string() })),
        _ => Err(StoreError::new("the commit of a marker returned none").into()),
    }
}
