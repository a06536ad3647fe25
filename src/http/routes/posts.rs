use std::fmt::Display;
use std::str::FromStr;

use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Answer, act, commit};
use crate::clock::{Clock, Time};
use crate::feed::{Item, Read};
use crate::http::auth::Caller;
use crate::http::error::Problem;
use crate::http::extract::{Body, Id, NoBody, given, parse, query_values, single_header};
use crate::http::rate::Class;
use crate::http::wire::{Post, PostList, RENDER, RawJson};
use crate::http::{Api, Shared};
use crate::model::strict::{Fields, Name};
use crate::model::{Draft, MAX_POSTS_OF_A_PAGE, Media, PostRef, Visibility};
use crate::store::{Action, Applied, StoreError};
use crate::write::{EditFields, PostFields};

const IDEMPOTENCY_KEY: &str = "Idempotency-Key";
/// A `created_at` may be so far ahead of this node's clock. It then counts as now.
const CLOCK_SKEW_MS: u64 = 60_000;

/// Needs at least one of `text`, `media`, `data`, `app_data` and `external_id`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewPost<'a> {
    text: Option<String>,
    #[schema(value_type = Option<Vec<Media>>)]
    media: Option<Vec<Fields<Media>>>,
    /// Any JSON object of the application's.
    #[serde(borrow)]
    #[schema(value_type = Option<Object>)]
    data: Option<&'a RawValue>,
    /// Like `data`. Admin tokens only.
    #[serde(borrow)]
    #[schema(value_type = Option<Object>)]
    app_data: Option<&'a RawValue>,
    /// The application's own id, unique across all posts. Admin tokens only.
    external_id: Option<String>,
    #[schema(value_type = Option<Visibility>)]
    visibility: Option<Name<Visibility>>,
    /// The id of the post that this one answers, or `ext:` and its `external_id`.
    reply_to: Option<String>,
    /// The id of a post that everyone may see, or `ext:` and its `external_id`.
    quote_of: Option<String>,
    /// The application's word for this kind of post, by which feeds can be filtered. It never changes.
    #[schema(pattern = "^[a-z0-9_.-]{1,32}$", example = "run")]
    kind: Option<String>,
    /// The channels to post to. They never change, and a reply takes none.
    #[schema(max_items = 10)]
    channels: Option<Vec<String>>,
    /// The users to notify, if they may see the post. They never change.
    #[schema(max_items = 20)]
    mentions: Option<Vec<String>>,
    /// A past time, at which the post takes its place in feeds. Admin tokens only.
    #[schema(format = DateTime)]
    created_at: Option<String>,
}

impl NewPost<'_> {
    fn into_draft(self, api: &Api, caller: &Caller) -> Answer<Draft> {
        caller.check_admin_field("external_id", &self.external_id)?;
        caller.check_admin_field("app_data", &self.app_data)?;
        caller.check_admin_field("created_at", &self.created_at)?;
        let fields = PostFields {
            text: self.text,
            media: self.media.unwrap_or_default(),
            data: self.data,
            app_data: self.app_data,
            external_id: self.external_id,
            visibility: self.visibility.map(|Name(visibility)| visibility),
            reply_to: self.reply_to.map(|parent| parse("reply_to", &parent)).transpose()?,
            quote_of: self.quote_of.map(|quoted| parse("quote_of", &quoted)).transpose()?,
            kind: self.kind.map(|kind| parse("kind", &kind)).transpose()?,
            channels: parse_each("channels", self.channels)?,
            mentions: parse_each("mentions", self.mentions)?,
        };
        let created_ms =
            self.created_at.map(|time| past_ms(&time, &api.engine.feed.clock)).transpose()?;
        Ok(Draft { created_ms, ..fields.validate(&api.limits)? })
    }
}

fn parse_each<T: FromStr<Err: Display>>(field: &str, ids: Option<Vec<String>>) -> Answer<Vec<T>> {
    let ids = ids.iter().flatten().enumerate();
    ids.map(|(index, id)| parse(&format!("{field}[{index}]"), id)).collect()
}

fn past_ms(time: &str, clock: &Clock) -> Answer<u64> {
    let Time(unix_ms) = parse("created_at", time)?;
    match unix_ms <= clock.now_ms() + CLOCK_SKEW_MS {
        true => Ok(unix_ms),
        false => Err(Problem::invalid("created_at", "is in the future")),
    }
}

/// Create a post
#[utoipa::path(
    post, path = "/v1/posts", tag = "posts", request_body = NewPost,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, min_length = 1, max_length = 255,
        description = "For 24 hours, a retry by the same user with this key gets the same post.")),
    responses(
        (status = 201, description = "The post, once it is durable", body = Post),
        (status = 403, description = "not_public, not_a_member"),
        (status = 404, description = "not_found"),
        (status = 409, description = "external_id_in_use, too_many_channels"),
        (status = 410, description = "post_deleted"),
        (status = 422, description = "idempotency_key_reused"),
    )
)]
pub async fn create_post(
    State(api): State<Shared>,
    caller: Caller,
    headers: HeaderMap,
    body: Body,
) -> Answer<impl IntoResponse> {
    let idempotency_key = single_header(&headers, IDEMPOTENCY_KEY)?.map(check_key).transpose()?;
    let draft = body.json::<NewPost<'_>>()?.into_draft(&api, &caller)?;
    // Like a follow, a mention notifies someone and may make a new user.
    for _ in draft.content.mentioned_users().iter().filter(|_| !caller.is_admin) {
        api.rate_limits.check(&caller.user, Class::Follows)?;
    }
    let item = write_post(&api, caller, Action::Post { draft, idempotency_key }).await?;
    // It is relative to the request's address, so it keeps whatever prefix a proxy has taken off.
    let location = [(header::LOCATION, format!("posts/{}", item.post.id))];
    Ok((StatusCode::CREATED, location, RawJson::post(&item, "")))
}

fn check_key(key: &[u8]) -> Answer<String> {
    match str::from_utf8(key) {
        Ok(key) if (1..=255).contains(&key.len()) => Ok(key.into()),
        _ => Err(Problem::invalid(IDEMPOTENCY_KEY, "must be 1 to 255 bytes of UTF-8")),
    }
}

async fn write_post(api: &Api, caller: Caller, action: Action) -> Answer<Item> {
    match commit(api, caller, action).await? {
        Applied::Posted(seen) => Ok(Item::new(&seen, RENDER)),
        _ => Err(StoreError::new("the commit of a post returned none").into()),
    }
}

/// Read a post
#[utoipa::path(
    get, path = "/v1/posts/{id}", tag = "posts",
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`")),
    responses(
        (status = 200, description = "The post", body = Post),
        (status = 404, description = "not_found"),
    )
)]
pub async fn get_post(
    State(api): State<Shared>,
    caller: Caller,
    Id(post): Id<PostRef>,
) -> Answer<Read<Answer<RawJson>>> {
    let read = api.engine.feed.posts(caller.requester(), &[post]).await?;
    Ok(read.map(|items| {
        items.first().map(|item| RawJson::post(item, "")).ok_or_else(|| Problem::no_such("post"))
    }))
}

/// Read several posts
#[utoipa::path(
    get, path = "/v1/posts", tag = "posts",
    params(("ids" = String, Query, description = "Up to 50 ids, or `ext:` and external ids, with commas between them. It may also be repeated.")),
    responses((status = 200, description = "Those that the caller may see, in order", body = PostList))
)]
pub async fn get_posts(
    State(api): State<Shared>,
    caller: Caller,
    RawQuery(query): RawQuery,
) -> Answer<Read<RawJson>> {
    let lists: Vec<_> = query_values(query.as_deref(), "ids").collect();
    if lists.is_empty() {
        return Err(Problem::invalid("ids", "is missing"));
    }
    let ids = lists.iter().flat_map(|list| list.split_terminator(','));
    let posts: Vec<_> = ids.map(|id| parse("ids", id)).collect::<Answer<_>>()?;
    if posts.len() > MAX_POSTS_OF_A_PAGE {
        return Err(Problem::invalid(
            "ids",
            format_args!("can name at most {MAX_POSTS_OF_A_PAGE} posts"),
        ));
    }
    Ok(api
        .engine
        .feed
        .posts(caller.requester(), &posts)
        .await?
        .map(|items| RawJson::posts(&items, None)))
}

/// A field that is left out is kept, and null clears it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PostChange<'a> {
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    text: Option<Option<String>>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<Vec<Media>>)]
    media: Option<Option<Vec<Fields<Media>>>>,
    /// Replaced whole.
    #[serde(borrow, default, deserialize_with = "given")]
    #[schema(value_type = Option<Object>)]
    data: Option<Option<&'a RawValue>>,
    /// Replaced whole. Admin tokens only.
    #[serde(borrow, default, deserialize_with = "given")]
    #[schema(value_type = Option<Object>)]
    app_data: Option<Option<&'a RawValue>>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<Visibility>, nullable = false)]
    visibility: Option<Name<Visibility>>,
}

/// Edit a post
///
/// It keeps its place in feeds.
#[utoipa::path(
    patch, path = "/v1/posts/{id}", tag = "posts", request_body = PostChange,
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`")),
    responses(
        (status = 200, description = "The post", body = Post),
        (status = 403, description = "not_a_member"),
        (status = 404, description = "not_found"),
    )
)]
pub async fn edit_post(
    State(api): State<Shared>,
    caller: Caller,
    Id(post): Id<PostRef>,
    body: Body,
) -> Answer<RawJson> {
    let PostChange { text, media, data, app_data, visibility } = body.json()?;
    caller.check_admin_field("app_data", &app_data)?;
    let visibility = visibility.map(|Name(visibility)| visibility);
    let edit = EditFields { text, media, data, app_data, visibility }.validate(&api.limits)?;
    Ok(RawJson::post(&write_post(&api, caller, Action::Edit(post, edit)).await?, ""))
}

/// Delete a post
#[utoipa::path(
    delete, path = "/v1/posts/{id}", tag = "posts",
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`")),
    responses((status = 204, description = "The post is deleted, or the caller sees none"))
)]
pub async fn delete_post(
    State(api): State<Shared>,
    caller: Caller,
    Id(post): Id<PostRef>,
    _: NoBody,
) -> Answer<StatusCode> {
    act(&api, caller, Action::Delete(post)).await
}
