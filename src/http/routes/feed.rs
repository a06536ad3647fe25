use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Answer, page_limit};
use crate::engine::Engine;
use crate::feed::{Item, Path, Read, Walk};
use crate::http::Shared;
use crate::http::auth::Caller;
use crate::http::cursor::List;
use crate::http::cursor_states::HomeWalk;
use crate::http::extract::{Query, parse};
use crate::http::filter::{FilterQuery, Wanted};
use crate::http::wire::{Post, RawJson};
use crate::metrics;
use crate::model::{Cohort, MAX_POSTS_OF_A_PAGE, PostId, Reason};
use crate::overload::Context;
use crate::ranking::{self, RankedWalk};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HomeQuery {
    #[param(value_type = Option<u32>, minimum = 1, maximum = 50, default = 20)]
    limit: Option<String>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    /// Keeps only posts with a larger id. Pass the last `newest_id`.
    since_id: Option<String>,
    /// The order asked for; a cursor keeps that of its walk. The answer's `order` is the one served.
    #[param(inline)]
    mode: Option<Order>,
}

#[derive(Serialize, ToSchema)]
struct HomeFeed<'a> {
    items: Vec<FeedItem<'a>>,
    /// Null only at the end.
    #[schema(required)]
    next_cursor: Option<String>,
    /// The feed's largest id when the walk began: the `since_id` of the next poll.
    newest_id: String,
    source: Source,
    /// `ranked` if any of the page really was.
    order: Order,
    /// How the rollout treats the reader. Only in a walk with `mode=ranked`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    cohort: Option<Cohort>,
    /// The node cannot reach the store or its region is behind, so the page may lack recent writes.
    stale: bool,
}

impl HomeFeed<'_> {
    fn new(
        context: &Context,
        next_cursor: Option<String>,
        newest_id: PostId,
        path: Path,
        stale: bool,
    ) -> Self {
        let (source, label) = match path {
            Path::Precomputed => (Source::Precomputed, metrics::Source::Precomputed),
            Path::Merged => (Source::Merged, metrics::Source::Merged),
        };
        context.note_cost(|cost| cost.source = Some(label));
        Self {
            items: Vec::new(),
            next_cursor,
            newest_id: newest_id.to_string(),
            source,
            order: Order::Chronological,
            cohort: None,
            stale,
        }
    }

    fn to_json(&self, items: &[Item]) -> RawJson {
        RawJson::list(self, items, reason_field)
    }
}

pub fn reason_field(item: &Item) -> &'static str {
    match item.reason {
        Reason::Following => r#","reason":"following""#,
        Reason::Own => r#","reason":"own""#,
        Reason::Channel => r#","reason":"channel""#,
        Reason::Repost => r#","reason":"repost""#,
    }
}

#[derive(Serialize, ToSchema)]
struct FeedItem<'a> {
    #[serde(flatten)]
    post: Post<'a>,
    reason: Reason,
}

/// `merged` when any of the page was assembled from all followees instead of the reader's timeline.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Source {
    Precomputed,
    Merged,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Order {
    Chronological,
    Ranked,
}

impl From<ranking::Order> for Order {
    fn from(order: ranking::Order) -> Self {
        match order {
            ranking::Order::Chronological => Self::Chronological,
            ranking::Order::Ranked => Self::Ranked,
        }
    }
}

/// Read the home feed
///
/// The caller's own posts, those of everyone they follow and have not muted, and those of the channels
/// that they follow, newest first. Another's reply is in it only if it answers one of these people, and a
/// repost only if it repeats nothing recent. With `mode=ranked` they are the
/// same posts, reordered within windows.
#[utoipa::path(
    get, path = "/v1/feed/home", tag = "feed", params(HomeQuery, FilterQuery),
    responses((status = 200, description = "A page", body = HomeFeed))
)]
pub async fn home_feed(
    State(api): State<Shared>,
    caller: Caller,
    Query(query): Query<HomeQuery>,
    Wanted(filter): Wanted,
) -> Answer<Read<RawJson>> {
    let pages = api.pages(List::Home, &caller.user);
    let limit =
        api.engine.feed.ladder.page_limit(page_limit(query.limit.as_deref(), MAX_POSTS_OF_A_PAGE)?);
    let since = query.since_id.map(|id| parse("since_id", &id)).transpose()?;
    let top = Walk { filter, ..Walk::FROM_THE_TOP };
    let walk = pages.resume(query.cursor.as_deref()).await?.unwrap_or(match query.mode {
        Some(Order::Ranked) => {
            HomeWalk::Ranked(RankedWalk { below: top, ..RankedWalk::FROM_THE_TOP })
        }
        _ => HomeWalk::Chronological(top),
    });
    let (Engine { feed, ranking, .. }, user) = (&api.engine, caller.requester());
    Ok(match walk {
        HomeWalk::Chronological(walk) => {
            let read = feed.home(user, since.into_iter().fold(walk, Walk::since), limit).await?;
            let is_stale = read.is_stale;
            read.map(|page| {
                let next_cursor = page.next.map(|next| pages.cursor(&next));
                HomeFeed::new(user.context, next_cursor, page.newest_id, page.path, is_stale)
                    .to_json(&page.items)
            })
        }
        HomeWalk::Ranked(walk) => {
            // The future is boxed so that a chronological read does not hold memory for its state.
            let walk = since.into_iter().fold(walk, RankedWalk::since);
            let read = Box::pin(ranking.home(user, walk, limit)).await?;
            let is_stale = read.is_stale;
            read.map(|page| {
                let next_cursor = page.next.map(|next| pages.cursor(&HomeWalk::Ranked(next)));
                let list =
                    HomeFeed::new(user.context, next_cursor, page.newest_id, page.path, is_stale);
                HomeFeed { order: page.order.into(), cohort: Some(page.cohort), ..list }
                    .to_json(&page.items)
            })
        }
    })
}
