use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};
use utoipa::{IntoParams, ToSchema};

use super::{Answer, number};
use crate::feed::{EventItem, Events, Trimmed};
use crate::http::auth::Admin;
use crate::http::error::{Code, Problem};
use crate::http::extract::{Query, parse};
use crate::http::{Api, Shared};
use crate::model::Position;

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
    items: Vec<EventItem>,
    /// The `after` of the next request.
    next_after: String,
}

/// Follow the log
///
/// Every change in the order it was made, for a search index or push messages.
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
    let deadline = Instant::now() + Duration::from_secs(wait as u64);
    // An event that applications never see also ends a wait, so it may take several.
    while found.items.is_empty() && Instant::now() < deadline && !*api.stopping.borrow() {
        let mut stopping = api.stopping.subscribe();
        tokio::select! {
            () = api.engine.feed.event_after(found.position) => {}
            () = sleep_until(deadline) => {}
            _ = stopping.wait_for(|&is_stopping| is_stopping) => {}
        }
        found = read(&api, Some(found.position), limit).await?;
    }
    Ok(Json(EventList { items: found.items, next_after: found.position.to_string() }))
}

async fn read(api: &Api, after: Option<Position>, limit: usize) -> Answer<Events> {
    api.engine.feed.events(after, Position::MAX, limit).await?.map_err(|Trimmed(through)| {
        let detail = format_args!("after: the log is trimmed through {through} (log.retention)");
        Problem::new(Code::LogTrimmed, detail)
    })
}
