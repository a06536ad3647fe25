use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Answer, apply};
use crate::http::Shared;
use crate::http::auth::{Caller, needs_admin};
use crate::http::error::{Code, Problem};
use crate::http::extract::{Body, Id, single_header};
use crate::http::wire::{Post, RawJson, Visibility, render_post};
use crate::model::strict::{Fields, Name};
use crate::model::{Media, PostId};
use crate::store::{Applied, StoreError, Write};
use crate::write::PostFields;

const IDEMPOTENCY_KEY: &str = "Idempotency-Key";

/// Needs at least one of `text`, `media`, `data` and `external_id`.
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
    /// The application's own id, unique across all posts. Admin tokens only.
    external_id: Option<String>,
    #[expect(dead_code, reason = "parsing it refuses any visibility but public")]
    #[schema(value_type = Option<Visibility>)]
    visibility: Option<Name<Visibility>>,
}

/// Create a post
#[utoipa::path(
    post, path = "/v1/posts", tag = "posts", request_body = NewPost,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, min_length = 1, max_length = 255,
        description = "For 24 hours, a retry by the same user with this key gets the same post.")),
    responses(
        (status = 201, description = "The post, once it is durable", body = Post),
        (status = 408), (status = 409), (status = 410), (status = 413), (status = 422),
    )
)]
pub async fn create_post(
    State(api): State<Shared>,
    caller: Caller,
    headers: HeaderMap,
    body: Body,
) -> Answer<impl IntoResponse> {
    let idempotency_key = single_header(&headers, IDEMPOTENCY_KEY)?.map(check_key).transpose()?;
    let NewPost { text, media, data, external_id, .. } = body.json()?;
    if external_id.is_some() && !caller.is_admin {
        return Err(needs_admin("external_id"));
    }
    let fields = PostFields { text, media: media.unwrap_or_default(), data, external_id };
    let draft = fields.validate(&api.limits)?;

    let write = Write::Post { author: caller.user, draft, idempotency_key };
    let Applied::Posted(post) = api.engine.writer.write(write).await? else {
        return Err(StoreError::new("the commit of a post returned none").into());
    };
    let location = [(header::LOCATION, format!("/v1/posts/{}", post.id))];
    Ok((StatusCode::CREATED, location, RawJson(render_post(&post))))
}

fn check_key(key: &[u8]) -> Answer<String> {
    match str::from_utf8(key) {
        Ok(key) if (1..=255).contains(&key.len()) => Ok(key.into()),
        _ => Err(Problem::invalid(IDEMPOTENCY_KEY, "must be 1 to 255 bytes of UTF-8")),
    }
}

/// Read a post
#[utoipa::path(
    get, path = "/v1/posts/{id}", tag = "posts",
    params(("id" = String, Path, description = "The post's id")),
    responses((status = 200, description = "The post", body = Post), (status = 404))
)]
pub async fn get_post(State(api): State<Shared>, _: Caller, Id(id): Id<PostId>) -> Answer<RawJson> {
    match api.engine.feed.post(id).await? {
        Some(post) => Ok(RawJson(post.json.to_vec())),
        None => Err(Problem::new(Code::NotFound, "id: there is no such post")),
    }
}

/// Delete a post
#[utoipa::path(
    delete, path = "/v1/posts/{id}", tag = "posts",
    params(("id" = String, Path, description = "The post's id")),
    responses((status = 204, description = "The post is deleted, or there was none"))
)]
pub async fn delete_post(
    State(api): State<Shared>,
    caller: Caller,
    Id(post): Id<PostId>,
) -> Answer<StatusCode> {
    apply(&api, Write::Delete { actor: caller.user, post }).await
}
