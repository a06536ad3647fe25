//! What a moderator sees and does.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Answer, JsonRead, apply};
use crate::feed::{Item, Read};
use crate::http::Shared;
use crate::http::auth::Admin;
use crate::http::error::Problem;
use crate::http::extract::{Id, NoBody};
use crate::http::ids::PathUser;
use crate::http::wire::{Post, RENDER, RawJson, User};
use crate::model::{AccountState, PostRef, Profile};
use crate::overload::Context;
use crate::store::{self, Write};

#[derive(Serialize, ToSchema)]
struct StoredPost<'a> {
    #[serde(flatten)]
    post: Post<'a>,
    /// Its author is suspended.
    suspended: bool,
    /// It has no content any more.
    deleted: bool,
}

/// Read a post as it is stored
///
/// It is shown whatever hides it from others.
#[utoipa::path(
    get, path = "/v1/admin/posts/{id}", tag = "admin",
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`")),
    responses(
        (status = 200, description = "The post", body = StoredPost),
        (status = 404, description = "not_found"),
    )
)]
pub async fn get_stored_post(
    State(api): State<Shared>,
    _: Admin,
    Id(post): Id<PostRef>,
) -> Answer<Read<Answer<RawJson>>> {
    let stored =
        api.engine.feed.store.admit(Context::background()).await?.stored_post(post).await?;
    let answer = stored.map(|store::StoredPost { post, is_deleted }| {
        let suspended = post.author.state.suspended;
        let item = Item { is_outsider: false, ..Item::new(&post, RENDER) };
        RawJson::post(&item, &format!(r#","suspended":{suspended},"deleted":{is_deleted}"#))
    });
    api.read_from_store(answer.ok_or_else(|| Problem::no_such("post"))).await
}

#[derive(Serialize, ToSchema)]
pub struct StoredUser {
    #[serde(flatten)]
    user: User,
    suspended: bool,
    /// The account's erasure has begun and not ended.
    erasing: bool,
}

/// Read a user as they are stored
#[utoipa::path(
    get, path = "/v1/admin/users/{id}", tag = "admin",
    params(("id" = String, Path, description = "The user's id")),
    responses((status = 200, description = "The user; all zeros for an id never seen", body = StoredUser))
)]
pub async fn get_stored_user(
    State(api): State<Shared>,
    _: Admin,
    PathUser(user): PathUser,
) -> JsonRead<StoredUser> {
    let store = api.engine.feed.store.admit(Context::background()).await?;
    let profile =
        store.profiles(vec![user.clone()], None).await?.pop().unwrap_or(Profile::unknown(user));
    let AccountState { suspended, erasing, .. } = profile.account.state;
    api.read_from_store(Ok(Json(StoredUser { user: profile.into(), suspended, erasing }))).await
}

/// Take a post down
///
/// It is deleted, whoever wrote it.
#[utoipa::path(
    delete, path = "/v1/admin/posts/{id}", tag = "admin",
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`")),
    responses(
        (status = 204, description = "The post is deleted"),
        (status = 404, description = "not_found"),
    )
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
