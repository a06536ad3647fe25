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

/// Follow a user
#[utoipa::path(
    put, path = "/v1/me/following/{id}", tag = "follows",
    params(("id" = String, Path, description = "The user to follow")),
    responses(
        (status = 204, description = "The caller follows them"),
        (status = 202, description = "The account is locked, and a request waits"),
        (status = 400, description = "self_follow"),
        (status = 403, description = "blocked"),
        (status = 409, description = "too_many_followees, too_many_follow_requests"),
    )
)]
pub async fn follow(
    State(api): State<Shared>,
    caller: Caller,
    PathUser(user): PathUser,
    _: NoBody,
) -> Answer<StatusCode> {
    act(&api, caller, Action::Follow(user)).await
}

/// Unfollow a user, or withdraw a request
#[utoipa::path(
    delete, path = "/v1/me/following/{id}", tag = "follows",
    params(("id" = String, Path, description = "The user to unfollow")),
    responses((status = 204, description = "The caller does not follow them"))
)]
pub async fn unfollow(
    State(api): State<Shared>,
    caller: Caller,
    PathUser(user): PathUser,
    _: NoBody,
) -> Answer<StatusCode> {
    act(&api, caller, Action::Unfollow(user)).await
}

/// Accept a follow request
#[utoipa::path(
    put, path = "/v1/me/followers/{id}", tag = "follows",
    params(("id" = String, Path, description = "The user who asked")),
    responses(
        (status = 204, description = "They follow the caller"),
        (status = 404, description = "not_found"),
    )
)]
pub async fn accept_follower(
    State(api): State<Shared>,
    caller: Caller,
    PathUser(user): PathUser,
    _: NoBody,
) -> Answer<StatusCode> {
    act(&api, caller, Action::Accept(user)).await
}

/// Refuse a follow request, or remove a follower
#[utoipa::path(
    delete, path = "/v1/me/followers/{id}", tag = "follows",
    params(("id" = String, Path, description = "The user who asked or follows")),
    responses((status = 204, description = "They do not follow the caller"))
)]
pub async fn remove_follower(
    State(api): State<Shared>,
    caller: Caller,
    PathUser(user): PathUser,
    _: NoBody,
) -> Answer<StatusCode> {
    act(&api, caller, Action::RemoveFollower(user)).await
}

/// List the follow requests that wait for the caller
#[utoipa::path(
    get, path = "/v1/me/follow-requests", tag = "follows", params(UsersQuery),
    responses((status = 200, description = "A page", body = Users))
)]
pub async fn list_follow_requests(
    State(api): State<Shared>,
    caller: Caller,
    Query(query): Query<UsersQuery>,
) -> JsonRead<Users> {
    users(&api, &caller, &caller.user, UserList::Requests, query).await
}

/// List a user's followers
///
/// A locked account's lists are for its followers.
#[utoipa::path(
    get, path = "/v1/users/{id}/followers", tag = "follows",
    params(("id" = String, Path, description = "The user's id"), UsersQuery),
    responses(
        (status = 200, description = "A page", body = Users),
        (status = 404, description = "not_found"),
    )
)]
pub async fn list_followers(
    State(api): State<Shared>,
    caller: Caller,
    PathUser(user): PathUser,
    Query(query): Query<UsersQuery>,
) -> JsonRead<Users> {
    users(&api, &caller, &user, UserList::Followers, query).await
}

/// List whom a user follows
///
/// A locked account's lists are for its followers.
#[utoipa::path(
    get, path = "/v1/users/{id}/following", tag = "follows",
    params(("id" = String, Path, description = "The user's id"), UsersQuery),
    responses(
        (status = 200, description = "A page", body = Users),
        (status = 404, description = "not_found"),
    )
)]
pub async fn list_following(
    State(api): State<Shared>,
    caller: Caller,
    PathUser(user): PathUser,
    Query(query): Query<UsersQuery>,
) -> JsonRead<Users> {
    users(&api, &caller, &user, UserList::Following, query).await
}
