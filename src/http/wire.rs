//! Posts and users as they appear in answers.

use axum::http::{HeaderName, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::clock::rfc_3339;
use crate::feed::{Ancestor, Item, Read};
use crate::model::{self, Access, Account, Media, PostId, PostKind, Profile, Visibility};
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
    repost_count: u64,
    /// The caller likes it.
    liked: bool,
    /// The caller has reposted it.
    reposted: bool,
    /// If this is a repost, the original. A repost has no content and no counts of its own.
    #[schema(required, no_recursion)]
    repost_of: Option<Box<Post<'a>>>,
    #[schema(required)]
    quote_of: Option<QuotedPost<'a>>,
}

/// Inside a quoted post, the post that it quotes in turn has only its `post_id`.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "posts are written by `write_item`, so this is only for the schema")]
enum QuotedPost<'a> {
    #[schema(no_recursion)]
    Post(Box<Post<'a>>),
    Unavailable(UnavailablePost),
    NotEmbedded(PostLink),
}

#[derive(Serialize, ToSchema)]
struct PostLink {
    post_id: String,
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
    /// Like `data`, but only an admin token can set it.
    #[schema(value_type = Option<Object>, required)]
    app_data: Option<&'a RawValue>,
    /// A repost has its original's.
    #[schema(required)]
    kind: Option<&'a str>,
    channels: Vec<&'a str>,
    /// The ids of the users whom it mentions.
    #[schema(value_type = Vec<String>)]
    mentions: &'a RawValue,
    visibility: Visibility,
    #[schema(required)]
    reply_to: Option<Parent<'a>>,
    #[schema(format = DateTime)]
    created_at: String,
    #[schema(format = DateTime, required)]
    edited_at: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Author<'a> {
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
        app_data: post.content.app_data.as_deref().map(raw),
        kind: post.kind.as_ref().map(PostKind::as_str),
        channels: post.channels.iter().map(|(_, id)| id.as_str()).collect(),
        mentions: raw(post.content.mentions.as_deref().unwrap_or("[]")),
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

/// About how many bytes [`write_item`] adds to the cached parts of a post and of a post that it embeds.
pub const ADDED_BYTES: usize = 320;

/// Appends a post to `body`, by joining its cached JSON with its author and counts. `more_fields` is
/// further JSON to add, beginning with a comma.
pub fn write_item(body: &mut Vec<u8>, item: &Item, more_fields: &str) {
    write_own_fields(body, item);
    match (&item.embedded.original, item.post.quoted()) {
        (None, None) => body.extend_from_slice(br#","repost_of":null,"quote_of":null"#),
        (Some(original), _) => {
            body.extend_from_slice(br#","quote_of":null,"repost_of":"#);
            write_item(body, original, "");
        }
        (None, Some(id)) => {
            body.extend_from_slice(br#","repost_of":null,"quote_of":"#);
            match &item.embedded.quoted {
                Some(quoted) => write_quoted(body, quoted),
                None => write_unavailable(body, id),
            }
        }
    }
    body.extend_from_slice(more_fields.as_bytes());
    body.push(b'}');
}

fn write_quoted(body: &mut Vec<u8>, quoted: &Item) {
    write_own_fields(body, quoted);
    body.extend_from_slice(br#","repost_of":null,"quote_of":"#);
    let link = quoted.post.quoted().map(|id| PostLink { post_id: id.to_string() });
    drop(serde_json::to_writer(&mut *body, &link));
    body.push(b'}');
}

fn write_unavailable(body: &mut Vec<u8>, id: PostId) {
    drop(serde_json::to_writer(
        body,
        &UnavailablePost { post_id: id.to_string(), unavailable: true },
    ));
}

/// Writes all of the post's object but the posts that it embeds, and leaves it open.
fn write_own_fields(body: &mut Vec<u8>, item: &Item) {
    let (Item { post, author, reacted, .. }, counts) = (item, item.counts());
    let mut digits = itoa::Buffer::new();
    body.extend_from_slice(post.json.strip_suffix(b"}").unwrap_or_default());
    body.extend_from_slice(br#","author":"#);
    body.extend_from_slice(&author.json);
    body.extend_from_slice(br#","like_count":"#);
    body.extend_from_slice(digits.format(counts.likes).as_bytes());
    body.extend_from_slice(br#","reply_count":"#);
    body.extend_from_slice(digits.format(counts.replies).as_bytes());
    body.extend_from_slice(br#","thread_count":"#);
    let thread_count = if post.parent.is_some() { "null" } else { digits.format(counts.thread) };
    body.extend_from_slice(thread_count.as_bytes());
    body.extend_from_slice(br#","repost_count":"#);
    body.extend_from_slice(digits.format(counts.reposts).as_bytes());
    body.extend_from_slice(match (reacted.liked, reacted.reposted) {
        (false, false) => br#","liked":false,"reposted":false"#,
        (false, true) => br#","liked":false,"reposted":true"#,
        (true, false) => br#","liked":true,"reposted":false"#,
        (true, true) => br#","liked":true,"reposted":true"#,
    });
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
#[expect(dead_code, reason = "posts are written by `write_item`, so this is only for the schema")]
enum PostOrUnavailable<'a> {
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

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes what `RawJson::thread` writes")]
pub struct Thread<'a> {
    items: Vec<Post<'a>>,
    /// Null only at the end.
    #[schema(required)]
    next_cursor: Option<String>,
    /// The thread's first post.
    root: PostOrUnavailable<'a>,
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
    /// Like `data`, but only an admin token can set it.
    #[schema(value_type = Option<Object>, required)]
    app_data: Option<Box<RawValue>>,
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

fn raw_json(stored: Option<String>) -> Option<Box<RawValue>> {
    RawValue::from_string(stored?).ok()
}

impl From<Profile> for User {
    fn from(profile: Profile) -> Self {
        let Profile { account, edges, .. } = profile;
        Self {
            id: account.id.to_string(),
            name: account.name,
            avatar_url: account.avatar_url,
            data: raw_json(profile.data),
            app_data: raw_json(profile.app_data),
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

#[derive(Serialize, ToSchema)]
pub struct Channel {
    id: String,
    access: Access,
    #[schema(required)]
    name: Option<String>,
    #[schema(value_type = Option<Object>, required)]
    data: Option<Box<RawValue>>,
    follower_count: u64,
    member_count: u64,
    /// Its posts that are neither deleted nor private, whether or not the caller may see them.
    post_count: u64,
    /// The caller follows it.
    following: bool,
    /// The caller is a member.
    member: bool,
}

impl From<model::Channel> for Channel {
    fn from(channel: model::Channel) -> Self {
        Self {
            id: channel.id.to_string(),
            access: channel.access,
            name: channel.name,
            data: raw_json(channel.data),
            follower_count: channel.follower_count,
            member_count: channel.member_count,
            post_count: channel.post_count,
            following: channel.is_followed,
            member: channel.is_member,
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

fn write_ancestor(body: &mut Vec<u8>, Ancestor { id, item }: &Ancestor) {
    match item {
        Some(item) => write_item(body, item, ""),
        None => write_unavailable(body, *id),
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
    /// `more_fields` is as for [`write_item`].
    pub fn post(item: &Item, more_fields: &str) -> Self {
        let mut body = Vec::new();
        write_item(&mut body, item, more_fields);
        Self(body)
    }

    pub fn posts(items: &[Item], next_cursor: Option<String>) -> Self {
        Self::list(&PostList { items: Vec::new(), next_cursor }, items, |_| "")
    }

    pub fn ancestors(ancestors: &[Ancestor], next_cursor: Option<String>) -> Self {
        let list = AncestorList { items: Vec::new(), next_cursor };
        Self::with_items(&list, ancestors, 0, write_ancestor)
    }

    pub fn thread(root: &Ancestor, replies: &[Item], next_cursor: Option<String>) -> Self {
        let Self(mut body) = Self::posts(replies, next_cursor);
        // The root goes in place of the closing brace.
        body.pop();
        body.extend_from_slice(br#","root":"#);
        write_ancestor(&mut body, root);
        body.push(b'}');
        Self(body)
    }

    /// `more_fields` gives the JSON to add to a post, beginning with a comma.
    pub fn list(
        list: &impl Serialize,
        items: &[Item],
        more_fields: impl Fn(&Item) -> &'static str,
    ) -> Self {
        let size = |item: &Item| item.json_bytes() + ADDED_BYTES;
        let bytes = items.iter().map(size).sum();
        Self::with_items(list, items, bytes, |body, item| write_item(body, item, more_fields(item)))
    }

    /// Serializes a list whose first field is an empty `items`, and writes the items into that.
    pub fn with_items<T>(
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
