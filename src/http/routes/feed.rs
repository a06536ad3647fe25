use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Answer, MAX_POSTS, page_limit};
use crate::feed::{Path, Read, Walk};
use crate::http::Shared;
use crate::http::auth::Caller;
use crate::http::cursor::List;
use crate::http::extract::{Query, parse};
use crate::http::wire::{Post, RawJson};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HomeQuery {
    #[param(value_type = Option<u32>, minimum = 1, maximum = 50, default = 20)]
    limit: Option<String>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    /// Keeps only posts with a larger id. Pass the last `newest_id`.
    since_id: Option<String>,
    /// The order asked for. The answer's `order` is the one served.
    #[param(inline)]
    #[expect(dead_code, reason = "without a ranker, both modes get time order")]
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
    order: Order,
    /// The node cannot reach the store, so the page may lack recent writes.
    stale: bool,
}

#[derive(Serialize, ToSchema)]
struct FeedItem<'a> {
    #[serde(flatten)]
    post: Post<'a>,
    reason: Reason,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Reason {
    Following,
    Own,
}

impl Reason {
    fn as_field(&self) -> &'static str {
        match self {
            Self::Following => r#","reason":"following""#,
            Self::Own => r#","reason":"own""#,
        }
    }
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

/// Read the home feed
///
/// The caller's own posts and those of everyone they follow and have not muted, newest first.
/// Another's reply is in it only if it answers one of these people.
#[utoipa::path(
    get, path = "/v1/feed/home", tag = "feed", params(HomeQuery),
    responses((status = 200, description = "A page", body = HomeFeed))
)]
pub async fn home_feed(
    State(api): State<Shared>,
    caller: Caller,
    Query(query): Query<HomeQuery>,
) -> Answer<Read<RawJson>> {
    let cursors = api.cursors.of(List::Home, &caller.user);
    let limit = page_limit(query.limit.as_deref(), MAX_POSTS)?;
    let mut walk = cursors.open(query.cursor.as_deref())?.unwrap_or(Walk::FROM_THE_TOP);
    if let Some(since_id) = &query.since_id {
        walk = walk.since(parse("since_id", since_id)?);
    }

    let Read { value: home, is_stale } = api.engine.feed.home(&caller.user, walk, limit).await?;
    let list = HomeFeed {
        items: Vec::new(),
        next_cursor: home.next.map(|next| cursors.seal(&next)),
        newest_id: home.newest_id.to_string(),
        source: match home.path {
            Path::Precomputed => Source::Precomputed,
            Path::Merged => Source::Merged,
        },
        order: Order::Chronological,
        stale: is_stale,
    };
    let value = RawJson::list(&list, &home.items, |item| {
        if item.is_own { Reason::Own } else { Reason::Following }.as_field()
    });
    Ok(Read { value, is_stale })
}
