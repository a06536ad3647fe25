use axum::extract::State;
use axum::http::StatusCode;

use super::{Answer, apply};
use crate::http::Shared;
use crate::http::auth::Admin;
use crate::http::extract::{Id, NoBody};
use crate::http::ids::PathUser;
use crate::model::PostRef;
use crate::store::Write;

/// Take a post down
///
/// It is deleted, whoever wrote it.
#[utoipa::path(
    delete, path = "/v1/admin/posts/{id}", tag = "admin",
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`")),
    responses((status = 204, description = "The post is deleted, or there was none"))
)]
pub async fn take_down_post(
    State(api): State<Shared>,
    _: Admin,
    Id(post): Id<PostRef>,
    _: NoBody,
) -> Answer<StatusCode> {
    apply(&api, Write::TakeDown(post)).await
}

/// Suspend a user
///
/// They cannot write, and their posts are hidden from everyone.
#[utoipa::path(
    put, path = "/v1/admin/users/{id}/suspension", tag = "admin",
    params(("id" = String, Path, description = "The user's id")),
    responses((status = 204, description = "They are suspended"))
)]
pub async fn suspend_user(
    State(api): State<Shared>,
    _: Admin,
    PathUser(user): PathUser,
    _: NoBody,
) -> Answer<StatusCode> {
    apply(&api, Write::SetSuspended { user, suspended: true }).await
}

/// Lift a suspension
#[utoipa::path(
    delete, path = "/v1/admin/users/{id}/suspension", tag = "admin",
    params(("id" = String, Path, description = "The user's id")),
    responses((status = 204, description = "They are not suspended"))
)]
pub async fn unsuspend_user(
    State(api): State<Shared>,
    _: Admin,
    PathUser(user): PathUser,
    _: NoBody,
) -> Answer<StatusCode> {
    apply(&api, Write::SetSuspended { user, suspended: false }).await
}
