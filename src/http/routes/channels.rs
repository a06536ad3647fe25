//! Reading and following channels.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::lists::{PostsQuery, Users, UsersQuery};
use super::{Answer, JsonRead, act, page_limit};
use crate::feed::{Read, Walk};
use crate::http::Shared;
use crate::http::auth::Caller;
use crate::http::cursor::List;
use crate::http::error::Problem;
use crate::http::extract::{NoBody, Query, parse};
use crate::http::filter::{FilterQuery, Wanted};
use crate::http::ids::PathChannel;
use crate::http::wire::{Channel, Post, RawJson};
use crate::model::{MAX_POSTS_OF_A_PAGE, UserList};
use crate::store::Action;

fn no_such_channel() -> Problem {
    Problem::no_such("channel")
}

/// Read a channel
#[utoipa::path(
    get, path = "/v1/channels/{id}", tag = "channels",
    params(("id" = String, Path, description = "The channel's id")),
    responses(
        (status = 200, description = "The channel; open and all zeros for an id never seen", body = Channel),
        (status = 404, description = "not_found"),
    )
)]
pub async fn get_channel(
    State(api): State<Shared>,
    caller: Caller,
    PathChannel(id): PathChannel,
) -> JsonRead<Channel> {
    let found = api.engine.feed.channel(caller.requester(), &id).await?;
    api.read_from_store(found.map(|(_, channel)| Json(channel.into())).ok_or_else(no_such_channel))
        .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PollQuery {
    /// Keeps only posts with a larger id. Pass the last `newest_id`.
    since_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ChannelFeed<'a> {
    items: Vec<Post<'a>>,
    /// Null only at the end.
    #[schema(required)]
    next_cursor: Option<String>,
    /// The list's largest id when the walk began: the `since_id` of the next poll.
    newest_id: String,
    channel: Channel,
}

/// List a channel's posts
#[utoipa::path(
    get, path = "/v1/channels/{id}/posts", tag = "channels",
    params(("id" = String, Path, description = "The channel's id"), PostsQuery, PollQuery, FilterQuery),
    responses(
        (status = 200, description = "A page, newest first", body = ChannelFeed),
        (status = 404, description = "not_found"),
    )
)]
pub async fn list_channel_posts(
    State(api): State<Shared>,
    caller: Caller,
    PathChannel(id): PathChannel,
    Query(query): Query<PostsQuery>,
    Query(PollQuery { since_id }): Query<PollQuery>,
    Wanted(filter): Wanted,
) -> Answer<Read<Answer<RawJson>>> {
    let pages = api.pages(List::PostsIn(&id), &caller.user);
    let limit = page_limit(query.limit.as_deref(), MAX_POSTS_OF_A_PAGE)?;
    let since = since_id.map(|id| parse("since_id", &id)).transpose()?;
    let walk = pages
        .resume(query.cursor.as_deref())
        .await?
        .unwrap_or(Walk { filter, ..Walk::FROM_THE_TOP });
    let walk = since.into_iter().fold(walk, Walk::since);
    Ok(api.engine.feed.channel_posts(caller.requester(), &id, walk, limit).await?.map(|page| {
        let (channel, page) = page.ok_or_else(no_such_channel)?;
        let next_cursor = page.next.map(|next| pages.cursor(&next));
        let list = ChannelFeed {
            items: Vec::new(),
            next_cursor,
            newest_id: page.newest_id.to_string(),
            channel: channel.into(),
        };
        Ok(RawJson::list(&list, &page.items, |_| ""))
    }))
}

/// List a channel's members
#[utoipa::path(
    get, path = "/v1/channels/{id}/members", tag = "channels",
    params(("id" = String, Path, description = "The channel's id"), UsersQuery),
    responses(
        (status = 200, description = "A page", body = Users),
        (status = 404, description = "not_found"),
    )
)]
pub async fn list_channel_members(
    State(api): State<Shared>,
    caller: Caller,
    PathChannel(id): PathChannel,
    Query(query): Query<UsersQuery>,
) -> JsonRead<Users> {
    let pages = api.pages(List::Users(&id.0, UserList::Members), &caller.user);
    let (limit, after) = (query.limit()?, pages.resume(query.cursor.as_deref()).await?);
    let page = api.engine.feed.members(caller.requester(), &id, after, limit).await?;
    api.read_from_store(
        page.map(|page| Json(Users::page(page, &pages))).ok_or_else(no_such_channel),
    )
    .await
}

#[derive(Serialize, ToSchema)]
pub struct ChannelList {
    items: Vec<Channel>,
    /// Null only at the end.
    #[schema(required)]
    next_cursor: Option<String>,
}

/// List the channels that the caller follows
#[utoipa::path(
    get, path = "/v1/me/channels", tag = "channels", params(UsersQuery),
    responses((status = 200, description = "A page", body = ChannelList))
)]
pub async fn list_followed_channels(
    State(api): State<Shared>,
    caller: Caller,
    Query(query): Query<UsersQuery>,
) -> JsonRead<ChannelList> {
    let pages = api.pages(List::FollowedChannels, &caller.user);
    let (limit, after) = (query.limit()?, pages.resume(query.cursor.as_deref()).await?);
    let page = api.engine.feed.followed_channels(caller.requester(), after, limit).await?;
    let items = page.items.into_iter().map(|(_, channel)| channel.into()).collect();
    let next_cursor = page.last.map(|key| pages.cursor(&key));
    api.read_from_store(Ok(Json(ChannelList { items, next_cursor }))).await
}

/// Follow a channel
#[utoipa::path(
    put, path = "/v1/me/channels/{id}", tag = "channels",
    params(("id" = String, Path, description = "The channel's id")),
    responses(
        (status = 204, description = "The caller follows it"),
        (status = 404, description = "not_found"),
        (status = 409, description = "too_many_followees, too_many_channels"),
    )
)]
pub async fn follow_channel(
    State(api): State<Shared>,
    caller: Caller,
    PathChannel(id): PathChannel,
    _: NoBody,
) -> Answer<StatusCode> {
    act(&api, caller, Action::FollowChannel(id)).await
}

/// Unfollow a channel
#[utoipa::path(
    delete, path = "/v1/me/channels/{id}", tag = "channels",
    params(("id" = String, Path, description = "The channel's id")),
    responses((status = 204, description = "The caller does not follow it"))
)]
pub async fn unfollow_channel(
    State(api): State<Shared>,
    caller: Caller,
    PathChannel(id): PathChannel,
    _: NoBody,
) -> Answer<StatusCode> {
    act(&api, caller, Action::UnfollowChannel(id)).await
}
