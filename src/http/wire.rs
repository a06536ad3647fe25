//! Posts and users as they appear in answers.

use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::model::{self, Media, Profile};
use crate::view::RenderedPost;

#[derive(Serialize, ToSchema)]
pub struct Post<'a> {
    /// A time-ordered 64-bit integer in decimal.
    #[schema(example = "3771362510923776001")]
    post_id: String,
    /// The application's own id.
    #[schema(required)]
    external_id: Option<&'a str>,
    author: Author<'a>,
    #[schema(required)]
    text: Option<&'a str>,
    #[schema(value_type = Vec<Media>)]
    media: &'a RawValue,
    #[schema(value_type = Option<Object>, required)]
    data: Option<&'a RawValue>,
    visibility: Visibility,
    #[schema(required)]
    reply_to: Option<Parent>,
    #[schema(format = DateTime)]
    created_at: String,
    #[schema(format = DateTime, required)]
    edited_at: Option<String>,
    like_count: u64,
    reply_count: u64,
    liked: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Author<'a> {
    id: &'a str,
    #[schema(required)]
    name: Option<&'a str>,
    #[schema(required)]
    avatar_url: Option<&'a str>,
}

/// The post that a reply answers.
#[derive(Serialize, ToSchema)]
pub struct Parent {
    post_id: String,
    author_id: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Visibility {
    Public,
}

/// The JSON of a post. The view caches it, so a page is mostly a copy of bytes.
pub fn render_post(post: &model::Post) -> Vec<u8> {
    // The stored JSON was validated on its way in, and these types always serialize.
    let raw = |json| serde_json::from_str::<&RawValue>(json).unwrap_or(RawValue::NULL);
    let created_at = jiff::Timestamp::from_millisecond(post.id.unix_ms().cast_signed());
    let wire = Post {
        post_id: post.id.to_string(),
        external_id: post.external_id.as_deref(),
        author: Author { id: post.author_id.as_str(), name: None, avatar_url: None },
        text: post.content.text.as_deref(),
        media: raw(post.content.media.as_deref().unwrap_or("[]")),
        data: post.content.data.as_deref().map(raw),
        visibility: Visibility::Public,
        reply_to: None,
        created_at: format!("{:.3}", created_at.unwrap_or_default()),
        edited_at: None,
        like_count: 0,
        reply_count: 0,
        liked: false,
    };
    serde_json::to_vec(&wire).unwrap_or_default()
}

#[derive(Serialize, ToSchema)]
pub struct User {
    id: String,
    #[schema(required)]
    name: Option<String>,
    #[schema(required)]
    avatar_url: Option<String>,
    #[schema(value_type = Option<Object>, required)]
    data: Option<Box<RawValue>>,
    locked: bool,
    follower_count: u64,
    following_count: u64,
    post_count: u64,
    /// The caller follows this user.
    following: bool,
    /// This user follows the caller.
    followed_by: bool,
    requested: bool,
    blocking: bool,
    muting: bool,
}

impl From<Profile> for User {
    fn from(profile: Profile) -> Self {
        Self {
            id: profile.id.to_string(),
            name: None,
            avatar_url: None,
            data: None,
            locked: false,
            follower_count: profile.follower_count,
            following_count: profile.following_count,
            post_count: profile.post_count,
            following: profile.following,
            followed_by: profile.followed_by,
            requested: false,
            blocking: false,
            muting: false,
        }
    }
}

/// A body that is JSON already.
pub struct RawJson(pub Vec<u8>);

impl IntoResponse for RawJson {
    fn into_response(self) -> Response {
        let mut response = Response::new(self.0.into());
        let json = HeaderValue::from_static("application/json");
        response.headers_mut().insert(header::CONTENT_TYPE, json);
        response
    }
}

impl RawJson {
    /// Serializes a list whose first field is an empty `items`, and copies the posts into that.
    /// `more_fields` gives the JSON to add to a post, beginning with a comma.
    pub fn list(
        list: &impl Serialize,
        posts: &[RenderedPost],
        more_fields: impl Fn(&RenderedPost) -> &'static str,
    ) -> Self {
        const OPENING: &[u8] = br#"{"items":["#;
        let mut list_json = Vec::with_capacity(256);
        drop(serde_json::to_writer(&mut list_json, list));
        let closing = list_json.strip_prefix(OPENING).unwrap_or_default();

        let size: usize = posts.iter().map(|post| post.json.len() + 32).sum();
        let mut body = Vec::with_capacity(size + list_json.len());
        body.extend_from_slice(OPENING);
        for (index, post) in posts.iter().enumerate() {
            body.extend((index > 0).then_some(b','));
            body.extend_from_slice(post.json.strip_suffix(b"}").unwrap_or_default());
            body.extend_from_slice(more_fields(post).as_bytes());
            body.push(b'}');
        }
        body.extend_from_slice(closing);
        Self(body)
    }
}
