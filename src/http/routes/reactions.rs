//! Likes and reposts.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;

use super::lists::{Users, UsersQuery};
use super::{Answer, JsonRead, act};
use crate::http::auth::Caller;
use crate::http::cursor::List;
use crate::http::error::Problem;
use crate::http::extract::{Id, NoBody, Query};
use crate::http::{Api, Shared};
use crate::model::{PostRef, Reaction};
use crate::store::Action;

/// Like a post
#[utoipa::path(
    put, path = "/v1/posts/{id}/like", tag = "posts",
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`")),
    responses(
        (status = 204, description = "The caller likes it"),
        (status = 403, description = "not_a_member"),
        (status = 404, description = "not_found"),
    )
)]
pub async fn like_post(
    State(api): State<Shared>,
    caller: Caller,
    Id(post): Id<PostRef>,
    _: NoBody,
) -> Answer<StatusCode> {
    act(&api, caller, Action::Like(post)).await
}

/// Take back a like
///
/// Also from a post that is deleted, or that the caller may no longer see.
#[utoipa::path(
    delete, path = "/v1/posts/{id}/like", tag = "posts",
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`")),
    responses((status = 204, description = "The caller does not like it"))
)]
pub async fn unlike_post(
    State(api): State<Shared>,
    caller: Caller,
    Id(post): Id<PostRef>,
    _: NoBody,
) -> Answer<StatusCode> {
    act(&api, caller, Action::Unlike(post)).await
}

/// Repost a post
///
/// Only a post that everyone may see can be reposted.
#[utoipa::path(
    put, path = "/v1/posts/{id}/repost", tag = "posts",
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`")),
    responses(
        (status = 204, description = "The caller has reposted it"),
        (status = 403, description = "not_public, not_a_member"),
        (status = 404, description = "not_found"),
    )
)]
pub async fn repost(
    State(api): State<Shared>,
    caller: Caller,
    Id(post): Id<PostRef>,
    _: NoBody,
) -> Answer<StatusCode> {
    act(&api, caller, Action::Repost(post)).await
}

/// Undo a repost
///
/// Also of a post that the caller may no longer see.
#[utoipa::path(
    delete, path = "/v1/posts/{id}/repost", tag = "posts",
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`")),
    responses((status = 204, description = "The caller has no repost of it"))
)]
pub async fn undo_repost(
    State(api): State<Shared>,
    caller: Caller,
    Id(post): Id<PostRef>,
    _: NoBody,
) -> Answer<StatusCode> {
    act(&api, caller, Action::Unrepost(post)).await
}

/// List who likes a post
///
/// Those who are hidden from the caller are left out.
#[utoipa::path(
    get, path = "/v1/posts/{id}/likes", tag = "posts",
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`"), UsersQuery),
    responses(
        (status = 200, description = "A page, latest first", body = Users),
        (status = 404, description = "not_found"),
    )
)]
pub async fn list_likes(
    State(api): State<Shared>,
    caller: Caller,
    Id(post): Id<PostRef>,
    Query(query): Query<UsersQuery>,
) -> JsonRead<Users> {
    reactors(&api, &caller, &post, Reaction::Like, query).await
}

/// List who has reposted a post
///
/// Those who are hidden from the caller are left out.
#[utoipa::path(
    get, path = "/v1/posts/{id}/reposts", tag = "posts",
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`"), UsersQuery),
    responses(
        (status = 200, description = "A page, latest first", body = Users),
        (status = 404, description = "not_found"),
    )
)]
pub async fn list_reposts(
    State(api): State<Shared>,
    caller: Caller,
    Id(post): Id<PostRef>,
    Query(query): Query<UsersQuery>,
) -> JsonRead<Users> {
    reactors(&api, &caller, &post, Reaction::Repost, query).await
}

async fn reactors(
    api: &Api,
    caller: &Caller,
    post: &PostRef,
    reaction: Reaction,
    query: UsersQuery,
) -> JsonRead<Users> {
    let pages = api.pages(List::Reactors(post, reaction), &caller.user);
    let (limit, after) = (query.limit()?, pages.resume(query.cursor.as_deref()).await?);
    let read = api.engine.feed.reactors(caller.requester(), post, reaction, after, limit).await?;
    Ok(read
        .map(|page| Ok(Json(Users::page(page.ok_or_else(|| Problem::no_such("post"))?, &pages)))))
}
