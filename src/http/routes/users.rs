use axum::Json;
use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::lists::Users;
use super::{Answer, JsonRead, apply};
use crate::http::auth::Caller;
use crate::http::error::Problem;
use crate::http::extract::{Body, NoBody, given, parse, query_values};
use crate::http::ids::PathUser;
use crate::http::wire::User;
use crate::http::{Api, Shared};
use crate::model::UserId;
use crate::store::{Action, Write};
use crate::write::ProfileFields;

const MAX_USERS_BY_ID: usize = 100;

async fn profile(api: &Api, caller: &Caller, user: &UserId) -> JsonRead<User> {
    let profile = api.engine.feed.profile(caller.requester(), user).await?;
    let profile = profile.map(|it| Json(it.into())).ok_or_else(|| Problem::no_such("user"));
    api.read_from_store(profile).await
}

/// Read a user
#[utoipa::path(
    get, path = "/v1/users/{id}", tag = "users",
    params(("id" = String, Path, description = "The user's id")),
    responses(
        (status = 200, description = "The user; all zeros for an id never seen", body = User),
        (status = 404, description = "not_found"),
    )
)]
pub async fn get_user(
    State(api): State<Shared>,
    caller: Caller,
    PathUser(user): PathUser,
) -> JsonRead<User> {
    profile(&api, &caller, &user).await
}

/// Read several users
#[utoipa::path(
    get, path = "/v1/users", tag = "users",
    params(("ids" = Vec<String>, Query, max_items = 100, description = "A user's id. Repeat it for each user.")),
    responses((status = 200, description = "Those whom the caller may see, each once and in order", body = Users))
)]
pub async fn get_users(
    State(api): State<Shared>,
    caller: Caller,
    RawQuery(query): RawQuery,
) -> JsonRead<Users> {
    let mut ids = Vec::new();
    for (index, id) in query_values(query.as_deref(), "ids").enumerate() {
        if index == MAX_USERS_BY_ID {
            return Err(Problem::invalid(
                "ids",
                format_args!("can name at most {MAX_USERS_BY_ID} users"),
            ));
        }
        ids.extend(Some(parse("ids", &id)?).filter(|id| !ids.contains(id)));
    }
    if ids.is_empty() {
        return Err(Problem::invalid("ids", "is missing; give it once for each user"));
    }
    let users = api.engine.feed.profiles(caller.requester(), ids).await?;
    api.read_from_store(Ok(Json(Users::new(users, None)))).await
}

/// Read the caller
#[utoipa::path(
    get, path = "/v1/me", tag = "users",
    responses((status = 200, description = "The caller", body = User))
)]
pub async fn get_me(State(api): State<Shared>, caller: Caller) -> JsonRead<User> {
    profile(&api, &caller, &caller.user).await
}

/// A field that is left out is kept, and null clears it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ProfileChange<'a> {
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    name: Option<Option<String>>,
    /// An opaque key or URL. Fanline neither checks nor fetches it.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    avatar_url: Option<Option<String>>,
    /// Any JSON object of the application's, which everyone who sees the profile can read.
    #[serde(borrow, default, deserialize_with = "given")]
    #[schema(value_type = Option<Object>)]
    data: Option<Option<&'a RawValue>>,
    /// Like `data`. Admin tokens only.
    #[serde(borrow, default, deserialize_with = "given")]
    #[schema(value_type = Option<Object>)]
    app_data: Option<Option<&'a RawValue>>,
    /// `false` also accepts the requests that wait.
    #[serde(default, deserialize_with = "given")]
    #[schema(nullable = false)]
    locked: Option<bool>,
}

/// Change the caller's profile
#[utoipa::path(
    patch, path = "/v1/me", tag = "users", request_body = ProfileChange,
    responses((status = 200, description = "The caller", body = User))
)]
pub async fn edit_me(State(api): State<Shared>, caller: Caller, body: Body) -> JsonRead<User> {
    let ProfileChange { name, avatar_url, data, app_data, locked } = body.json()?;
    caller.check_admin_field("app_data", &app_data)?;
    let edit = ProfileFields { name, avatar_url, data, app_data, locked }.validate(&api.limits)?;
    apply(&api, Write::By(caller.user.clone(), Action::SetProfile(edit))).await?;
    profile(&api, &caller, &caller.user).await
}

/// Erase the caller's account
///
/// It is hidden at once. Its posts, follows and likes are removed in the background, and then the
/// id starts empty. Only an admin token can erase a suspended account.
#[utoipa::path(
    delete, path = "/v1/me", tag = "users",
    responses((status = 204, description = "The account is hidden"))
)]
pub async fn erase_me(State(api): State<Shared>, caller: Caller, _: NoBody) -> Answer<StatusCode> {
    apply(&api, Write::Erase { user: caller.user, even_if_suspended: caller.is_admin }).await
}
