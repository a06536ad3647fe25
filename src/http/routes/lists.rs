//! A user's posts, and lists of users.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Answer, JsonRead, MAX_USERS, page_limit};
use crate::feed::{Page, ProfileWalk, Read};
use crate::http::auth::Caller;
use crate::http::cursor::List;
use crate::http::cursor_states::CursorState;
use crate::http::error::Problem;
use crate::http::extract::Query;
use crate::http::filter::{FilterQuery, Wanted};
use crate::http::ids::PathUser;
use crate::http::position::Pages;
use crate::http::wire::{PostList, RawJson, User};
use crate::http::{Api, Shared};
use crate::model::{MAX_POSTS_OF_A_PAGE, Profile, UserId, UserList};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PostsQuery {
    #[param(value_type = Option<u32>, minimum = 1, maximum = 50, default = 20)]
    pub limit: Option<String>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

/// List a user's posts
#[utoipa::path(
    get, path = "/v1/users/{id}/posts", tag = "users",
    params(("id" = String, Path, description = "The user's id"), PostsQuery, FilterQuery),
    responses(
        (status = 200, description = "A page, newest first", body = PostList),
        (status = 404, description = "not_found"),
    )
)]
pub async fn list_user_posts(
    State(api): State<Shared>,
    caller: Caller,
    PathUser(author): PathUser,
    Query(query): Query<PostsQuery>,
    Wanted(filter): Wanted,
) -> Answer<Read<Answer<RawJson>>> {
    let pages = api.pages(List::PostsOf(&author), &caller.user);
    let limit = page_limit(query.limit.as_deref(), MAX_POSTS_OF_A_PAGE)?;
    let first = ProfileWalk { last: None, filter };
    let walk = pages.resume(query.cursor.as_deref()).await?.unwrap_or(first);
    Ok(api.engine.feed.posts_of(caller.requester(), &author, walk, limit).await?.map(|page| {
        let page = page.ok_or_else(|| Problem::no_such("user"))?;
        let next = page.last.map(|last| pages.cursor(&ProfileWalk { last: Some(last), ..walk }));
        Ok(RawJson::posts(&page.items, next))
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UsersQuery {
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 20)]
    limit: Option<String>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl UsersQuery {
    pub fn limit(&self) -> Answer<usize> {
        page_limit(self.limit.as_deref(), MAX_USERS)
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = UserList)]
pub struct Users {
    items: Vec<User>,
    /// Null only at the end.
    #[schema(required)]
    next_cursor: Option<String>,
}

impl Users {
    pub fn new(users: impl IntoIterator<Item = Profile>, next_cursor: Option<String>) -> Self {
        Self { items: users.into_iter().map(Into::into).collect(), next_cursor }
    }

    pub fn page<Key: CursorState>(page: Page<(Key, Profile), Key>, pages: &Pages<'_>) -> Self {
        Self::new(
            page.items.into_iter().map(|(_, user)| user),
            page.last.map(|key| pages.cursor(&key)),
        )
    }
}

pub(super) async fn users(
    api: &Api,
    caller: &Caller,
    owner: &UserId,
    list: UserList,
    query: UsersQuery,
) -> JsonRead<Users> {
    let pages = api.pages(List::Users(owner, list), &caller.user);
    let (limit, after) = (query.limit()?, pages.resume(query.cursor.as_deref()).await?);
    let page = api.engine.feed.users(caller.requester(), owner, list, after, limit).await?;
    let page = page.ok_or_else(|| Problem::no_such("list"));
    api.read_from_store(page.map(|page| Json(Users::page(page, &pages)))).await
}
