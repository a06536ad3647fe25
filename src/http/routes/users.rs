use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Answer, MAX_POSTS, page_limit};
use crate::http::Shared;
use crate::http::auth::Caller;
use crate::http::cursor::List;
use crate::http::extract::{Id, Query};
use crate::http::wire::{Post, RawJson, User};
use crate::model::{PostId, Span, UserId};

/// Read the caller
#[utoipa::path(
    get, path = "/v1/me", tag = "users",
    responses((status = 200, description = "The caller", body = User))
)]
pub async fn get_me(State(api): State<Shared>, caller: Caller) -> Answer<Json<User>> {
    Ok(Json(api.engine.feed.profile(&caller.user, &caller.user).await?.into()))
}

/// Read a user
#[utoipa::path(
    get, path = "/v1/users/{id}", tag = "users",
    params(("id" = String, Path, description = "The user's id")),
    responses((status = 200, description = "The user; all zeros for an id never seen", body = User))
)]
pub async fn get_user(
    State(api): State<Shared>,
    caller: Caller,
    Id(user): Id<UserId>,
) -> Answer<Json<User>> {
    Ok(Json(api.engine.feed.profile(&user, &caller.user).await?.into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PostsQuery {
    #[param(value_type = Option<u32>, minimum = 1, maximum = 50, default = 20)]
    limit: Option<String>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct PostList<'a> {
    items: Vec<Post<'a>>,
    /// Null only at the end.
    #[schema(required)]
    next_cursor: Option<String>,
}

/// List a user's posts
#[utoipa::path(
    get, path = "/v1/users/{id}/posts", tag = "users",
    params(("id" = String, Path, description = "The user's id"), PostsQuery),
    responses((status = 200, description = "A page, newest first", body = PostList))
)]
pub async fn list_user_posts(
    State(api): State<Shared>,
    caller: Caller,
    Id(author): Id<UserId>,
    Query(query): Query<PostsQuery>,
) -> Answer<RawJson> {
    let cursors = api.cursors.of(List::PostsOf(&author), &caller.user);
    let limit = page_limit(query.limit.as_deref(), MAX_POSTS)?;
    let through = cursors.open(query.cursor.as_deref())?.unwrap_or(PostId::MAX);
    let page = api.engine.feed.posts_of(&author, Span::ALL.through(through), limit).await?;
    let list = PostList { items: Vec::new(), next_cursor: page.rest.map(|id| cursors.seal(&id)) };
    Ok(RawJson::list(&list, &page.posts, |_| ""))
}
