use axum::extract::State;
use axum::http::StatusCode;

use super::lists::{Users, UsersQuery, users};
use super::{Answer, JsonRead, act};
use crate::http::Shared;
use crate::http::auth::Caller;
use crate::http::extract::{NoBody, Query};
use crate::http::ids::PathUser;
use crate::model::UserList;
use crate::store::Action;

/// Block a user
///
/// Hides each side's posts from the other, and ends follows and requests both ways.
#[utoipa::path(
    put, path = "/v1/me/blocks/{id}", tag = "blocks",
    params(("id" = String, Path, description = "The user to block")),
    responses(
        (status = 204, description = "The caller blocks them"),
        (status = 400, description = "self_block"),
    )
)]
pub async fn block(
    State(api): State<Shared>,
    caller: Caller,
    PathUser(user): PathUser,
    _: NoBody,
) -> Answer<StatusCode> {
    act(&api, caller, Action::Block(user)).await
}

/// Lift a block
///
/// It restores no follow.
#[utoipa::path(
    delete, path = "/v1/me/blocks/{id}", tag = "blocks",
    params(("id" = String, Path, description = "The blocked user")),
    responses((status = 204, description = "The caller does not block them"))
)]
pub async fn unblock(
    State(api): State<Shared>,
    caller: Caller,
    PathUser(user): PathUser,
    _: NoBody,
) -> Answer<StatusCode> {
    act(&api, caller, Action::Unblock(user)).await
}

/// Mute a user
///
/// Keeps their posts, and replies to them, out of the caller's home feed.
#[utoipa::path(
    put, path = "/v1/me/mutes/{id}", tag = "blocks",
    params(("id" = String, Path, description = "The user to mute")),
    responses(
        (status = 204, description = "The caller has muted them"),
        (status = 400, description = "self_block"),
    )
)]
pub async fn mute(
    State(api): State<Shared>,
    caller: Caller,
    PathUser(user): PathUser,
    _: NoBody,
) -> Answer<StatusCode> {
    act(&api, caller, Action::Mute(user)).await
}

/// Lift a mute
#[utoipa::path(
    delete, path = "/v1/me/mutes/{id}", tag = "blocks",
    params(("id" = String, Path, description = "The muted user")),
    responses((status = 204, description = "The caller has not muted them"))
)]
pub async fn unmute(
    State(api): State<Shared>,
    caller: Caller,
    PathUser(user): PathUser,
    _: NoBody,
) -> Answer<StatusCode> {
    act(&api, caller, Action::Unmute(user)).await
}

/// List whom the caller blocks
#[utoipa::path(
    get, path = "/v1/me/blocks", tag = "blocks", params(UsersQuery),
    responses((status = 200, description = "A page", body = Users))
)]
pub async fn list_blocks(
    State(api): State<Shared>,
    caller: Caller,
    Query(query): Query<UsersQuery>,
) -> JsonRead<Users> {
    users(&api, &caller, &caller.user, UserList::Blocks, query).await
}

/// List whom the caller has muted
#[utoipa::path(
    get, path = "/v1/me/mutes", tag = "blocks", params(UsersQuery),
    responses((status = 200, description = "A page", body = Users))
)]
pub async fn list_mutes(
    State(api): State<Shared>,
    caller: Caller,
    Query(query): Query<UsersQuery>,
) -> JsonRead<Users> {
    users(&api, &caller, &caller.user, UserList::Mutes, query).await
}
