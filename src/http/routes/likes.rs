use axum::extract::State;
use axum::http::StatusCode;

use super::{Answer, act};
use crate::http::Shared;
use crate::http::auth::Caller;
use crate::http::extract::{Id, NoBody};
use crate::model::PostRef;
use crate::store::Action;

/// Like a post
#[utoipa::path(
    put, path = "/v1/posts/{id}/like", tag = "posts",
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`")),
    responses(
        (status = 204, description = "The caller likes it"),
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
