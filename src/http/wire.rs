//! Posts and users as they appear in answers.

use axum::http::{HeaderName, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::clock::rfc_3339;
use crate::feed::{Ancestor, Item, Read};
use crate::model::{self, Account, Media, Profile, Visibility};
use crate::view::Render;

pub const RENDER: Render = Render { post: render_post, author: render_author };

/// A post as the caller sees it.
// This is the schema of what `write_item` writes.
#[derive(Serialize, ToSchema)]
pub struct Post<'a> {
    #[serde(flatten)]
    body: PostBody<'a>,
    author: Author<'a>,
    like_count: u64,
    /// Direct replies that are neither deleted nor private, whether or not the caller may see them.
    reply_count: u64,
    /// The same for the replies at any depth. It is null for a reply.
    #[schema(required)]
    thread_count: Option<u64>,
    /// The caller likes it.
    liked: bool,
}

/// What only an edit changes of a post.
#[derive(Serialize, ToSchema)]
struct PostBody<'a> {
    /// A time-ordered 64-bit integer in decimal.
    #[schema(example = "3771362510923776001")]
    post_id: String,
    /// The application's own id.
    #[schema(required)]
    external_id: Option<&'a str>,
    #[schema(required)]
    text: Option<&'a str>,
    #[schema(value_type = Vec<Media>)]
    media: &'a RawValue,
    #[schema(value_type = Option<Object>, required)]
    data: Option<&'a RawValue>,
    visibility: Visibility,
    #[schema(required)]
    reply_to: Option<Parent<'a>>,
    #[schema(format = DateTime)]
    created_at: String,
    #[schema(format = DateTime, required)]
    edited_at: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Author<'a> {
    id: &'a str,
    #[schema(required)]
    name: Option<&'a str>,
    #[schema(required)]
    avatar_url: Option<&'a str>,
}

/// The post that a reply answers. It may be deleted, or hidden from the caller.
#[derive(Serialize, ToSchema)]
struct Parent<'a> {
    post_id: String,
    author_id: &'a str,
    /// The first post of the thread.
    root_id: String,
}

// The fallbacks below are never used: the stored JSON was validated when it was written, and these
// types always serialize.
fn render_post(post: &model::Post) -> Vec<u8> {
    let raw = |json| serde_json::from_str::<&RawValue>(json).unwrap_or(RawValue::NULL);
    let wire = PostBody {
        post_id: post.id.to_string(),
        external_id: post.external_id.as_deref(),
        text: post.content.text.as_deref(),
        media: raw(post.content.media.as_deref().unwrap_or("[]")),
        data: post.content.data.as_deref().map(raw),
        visibility: post.visibility,
        reply_to: post.reply_to.as_ref().map(|(parent, author)| Parent {
            post_id: parent.post.to_string(),
            author_id: author.as_str(),
            root_id: parent.root.to_string(),
        }),
        created_at: rfc_3339(post.created_ms),
        edited_at: post.edited_ms.map(rfc_3339),
    };
    serde_json::to_vec(&wire).unwrap_or_default()
}

fn render_author(Account { id, name, avatar_url, .. }: &Account) -> Vec<u8> {
    let wire = Author { id: id.as_str(), name: name.as_deref(), avatar_url: avatar_url.as_deref() };
    serde_json::to_vec(&wire).unwrap_or_default()
}

/// An upper bound on the bytes that [`write_item`] adds to the cached parts of a post.
const ADDED_BYTES: usize = 180;

/// Appends a post to `body`, by joining its cached JSON with its author and counts. `more_fields` is
/// further JSON to add, beginning with a comma.
pub fn write_item(body: &mut Vec<u8>, Item { post, author, liked, .. }: &Item, more_fields: &str) {
    let mut digits = itoa::Buffer::new();
    body.extend_from_slice(post.json.strip_suffix(b"}").unwrap_or_default());
    body.extend_from_slice(br#","author":"#);
    body.extend_from_slice(&author.json);
    body.extend_from_slice(br#","like_count":"#);
    body.extend_from_slice(digits.format(post.counts.likes).as_bytes());
    body.extend_from_slice(br#","reply_count":"#);
    body.extend_from_slice(digits.format(post.counts.replies).as_bytes());
    body.extend_from_slice(br#","thread_count":"#);
    let thread_count =
        if post.parent.is_some() { "null" } else { digits.format(post.counts.thread) };
    body.extend_from_slice(thread_count.as_bytes());
    body.extend_from_slice(if *liked { br#","liked":true"# } else { br#","liked":false"# });
    body.extend_from_slice(more_fields.as_bytes());
    body.push(b'}');
}

#[derive(Serialize, ToSchema)]
pub struct PostList<'a> {
    items: Vec<Post<'a>>,
    /// Null only at the end.
    #[schema(required)]
    next_cursor: Option<String>,
}

/// A post that is deleted, or hidden from the caller.
#[derive(Serialize, ToSchema)]
struct UnavailablePost {
    post_id: String,
    /// Always true.
    unavailable: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum PostOrUnavailable<'a> {
    // Posts are written by `write_item`, so this variant is only for the schema.
    #[expect(dead_code)]
    Post(Box<Post<'a>>),
    Unavailable(UnavailablePost),
}

#[derive(Serialize, ToSchema)]
pub struct AncestorList<'a> {
    items: Vec<PostOrUnavailable<'a>>,
    /// Null only at the end.
    #[schema(required)]
    next_cursor: Option<String>,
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
    /// New followers need consent, and only followers see the posts and lists.
    locked: bool,
    follower_count: u64,
    following_count: u64,
    post_count: u64,
    /// The caller follows this user.
    following: bool,
    /// This user follows the caller.
    followed_by: bool,
    /// The caller's request to follow this user is waiting.
    requested: bool,
    /// The caller blocks this user.
    blocking: bool,
    /// The caller has muted this user.
    muting: bool,
}

impl From<Profile> for User {
    fn from(profile: Profile) -> Self {
        let Profile { account, edges, .. } = profile;
        Self {
            id: account.id.to_string(),
            name: account.name,
            avatar_url: account.avatar_url,
            data: profile.data.and_then(|data| RawValue::from_string(data).ok()),
            locked: account.state.locked,
            follower_count: profile.follower_count,
            following_count: profile.following_count,
            post_count: profile.post_count,
            following: edges.following,
            followed_by: edges.followed_by,
            requested: edges.requested,
            blocking: edges.blocking,
            muting: edges.muting,
        }
    }
}

pub const STALE: HeaderName = HeaderName::from_static("fanline-stale");

impl<T: IntoResponse> IntoResponse for Read<T> {
    fn into_response(self) -> Response {
        let mut response = self.value.into_response();
        if self.is_stale {
            response.headers_mut().insert(STALE, HeaderValue::from_static("true"));
        }
        response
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
    pub fn post(item: &Item) -> Self {
        let mut body = Vec::new();
        write_item(&mut body, item, "");
        Self(body)
    }

    pub fn posts(items: &[Item], next_cursor: Option<String>) -> Self {
        Self::list(&PostList { items: Vec::new(), next_cursor }, items, |_| "")
    }

    pub fn ancestors(ancestors: &[Ancestor], next_cursor: Option<String>) -> Self {
        let list = AncestorList { items: Vec::new(), next_cursor };
        Self::with_items(&list, ancestors, 0, |body, Ancestor { id, item }| match item {
            Some(item) => write_item(body, item, ""),
            None => {
                let gap = UnavailablePost { post_id: id.to_string(), unavailable: true };
                drop(serde_json::to_writer(body, &PostOrUnavailable::Unavailable(gap)));
            }
        })
    }

    /// `more_fields` gives the JSON to add to a post, beginning with a comma.
    pub fn list(
        list: &impl Serialize,
        items: &[Item],
        more_fields: impl Fn(&Item) -> &'static str,
    ) -> Self {
        let size = |item: &Item| item.post.json.len() + item.author.json.len() + ADDED_BYTES;
        let bytes = items.iter().map(size).sum();
        Self::with_items(list, items, bytes, |body, item| write_item(body, item, more_fields(item)))
    }

    /// Serializes a list whose first field is an empty `items`, and writes the items into that.
    fn with_items<T>(
        list: &impl Serialize,
        items: &[T],
        expected_bytes: usize,
        write: impl Fn(&mut Vec<u8>, &T),
    ) -> Self {
        const OPENING: &[u8] = br#"{"items":["#;
        let mut list_json = Vec::with_capacity(256);
        drop(serde_json::to_writer(&mut list_json, list));
        let closing = list_json.strip_prefix(OPENING).unwrap_or_default();

        let mut body = Vec::with_capacity(expected_bytes + list_json.len());
        body.extend_from_slice(OPENING);
        for (index, item) in items.iter().enumerate() {
            body.extend((index > 0).then_some(b','));
            write(&mut body, item);
        }
        body.extend_from_slice(closing);
        Self(body)
    }
}
