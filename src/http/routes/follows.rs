use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Answer, MAX_USERS, apply, page_limit};
use crate::http::auth::Caller;
use crate::http::cursor::List;
use crate::http::extract::{Id, Query};
use crate::http::wire::User;
use crate::http::{Api, Shared};
use crate::model::UserId;
use crate::store::{Side, Write};

/// Follow a user
#[utoipa::path(
    put, path = "/v1/me/following/{id}", tag = "follows",
    params(("id" = String, Path, description = "The user to follow")),
    responses((status = 204, description = "The caller follows them"), (status = 409))
)]
pub async fn follow(
    State(api): State<Shared>,
    caller: Caller,
    Id(followee): Id<UserId>,
) -> Answer<StatusCode> {
    apply(&api, Write::Follow { follower: caller.user, followee }).await
}

/// Unfollow a user
#[utoipa::path(
    delete, path = "/v1/me/following/{id}", tag = "follows",
    params(("id" = String, Path, description = "The user to unfollow")),
    responses((status = 204, description = "The caller does not follow them"))
)]
pub async fn unfollow(
    State(api): State<Shared>,
    caller: Caller,
    Id(followee): Id<UserId>,
) -> Answer<StatusCode> {
    apply(&api, Write::Unfollow { follower: caller.user, followee }).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UsersQuery {
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 20)]
    limit: Option<String>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

/// In an order that is stable and has no meaning.
#[derive(Serialize, ToSchema)]
pub struct UserList {
    items: Vec<User>,
    /// Null only at the end.
    #[schema(required)]
    next_cursor: Option<String>,
}

/// List a user's followers
#[utoipa::path(
    get, path = "/v1/users/{id}/followers", tag = "follows",
    params(("id" = String, Path, description = "The user's id"), UsersQuery),
    responses((status = 200, description = "A page", body = UserList))
)]
pub async fn list_followers(
    State(api): State<Shared>,
    caller: Caller,
    Id(user): Id<UserId>,
    Query(query): Query<UsersQuery>,
) -> Answer<Json<UserList>> {
    list(&api, &caller.user, &user, Side::Followers, query).await
}

/// List whom a user follows
#[utoipa::path(
    get, path = "/v1/users/{id}/following", tag = "follows",
    params(("id" = String, Path, description = "The user's id"), UsersQuery),
    responses((status = 200, description = "A page", body = UserList))
)]
pub async fn list_following(
    State(api): State<Shared>,
    caller: Caller,
    Id(user): Id<UserId>,
    Query(query): Query<UsersQuery>,
) -> Answer<Json<UserList>> {
    list(&api, &caller.user, &user, Side::Following, query).await
}

async fn list(
    api: &Api,
    viewer: &UserId,
    user: &UserId,
    side: Side,
    query: UsersQuery,
) -> Answer<Json<UserList>> {
    let cursors = api.cursors.of(List::Neighbours(user, side), viewer);
    let limit = page_limit(query.limit.as_deref(), MAX_USERS)?;
    let after = cursors.open(query.cursor.as_deref())?;
    let page = api.engine.feed.neighbours(user, side, viewer, after, limit).await?;
    let items = page.users.into_iter().map(User::from).collect();
    Ok(Json(UserList { items, next_cursor: page.rest.map(|key| cursors.seal(&key)) }))
}
