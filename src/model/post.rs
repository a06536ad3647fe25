use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Account, ChannelId, ChannelKey, KindId, Position, PostId, PostKind, Reason, SourceKey, UserId,
    UserKey, Visibility,
};

pub const MAX_POSTS_OF_A_PAGE: usize = 50;

/// A post that has not been deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Post {
    pub id: PostId,
    pub author: UserKey,
    pub external_id: Option<String>,
    pub content: Content,
    pub visibility: Visibility,
    /// For a reply, its parent and the id of the parent's author.
    pub reply_to: Option<(Parent, UserId)>,
    /// For a repost, the post that it shows. A repost has no content of its own.
    pub original: Option<PostId>,
    pub quoted: Option<PostId>,
    pub kind: Option<PostKind>,
    pub channels: Vec<(ChannelKey, ChannelId)>,
    /// The private channel that the post, or the root of its thread, was posted to.
    pub private_channel: Option<ChannelKey>,
    pub created_ms: u64,
    pub edited_ms: Option<u64>,
    pub counts: PostCounts,
}

impl Post {
    pub fn is_private(&self) -> bool {
        self.visibility == Visibility::Private
    }

    pub fn parent(&self) -> Option<Parent> {
        self.reply_to.as_ref().map(|(parent, _)| *parent)
    }
}

/// The post that a reply answers. It may have been deleted since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parent {
    pub post: PostId,
    pub author: UserKey,
    /// The first post of its thread.
    pub root: PostId,
}

/// The post that a repost shows. It is never a repost itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Original {
    pub post: PostId,
    pub author: UserKey,
}

/// What a user can do to a post once, and can take back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reaction {
    Like,
    Repost,
}

/// Where a user stands among those who have liked or reposted a post. A later one is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReactionPlace {
    pub position: Position,
    pub user: UserKey,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PostCounts {
    pub likes: u64,
    pub reposts: u64,
    /// Direct replies that are neither deleted nor private.
    pub replies: u64,
    /// For a root, the replies at any depth that are neither deleted nor private.
    pub thread: u64,
}

/// A post with its relation to one viewer, all read at one moment. Whether the viewer may see it has
/// not been checked yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PostWithViewer {
    pub post: Post,
    pub author: Account,
    pub reason: Reason,
    /// See [`Facts::is_outsider`](super::Facts::is_outsider).
    pub is_outsider: bool,
    pub liked: bool,
    pub reposted: bool,
    pub embedded: Embedded<Self>,
}

/// The posts that are shown inside another. One that is deleted or hidden is `None`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Embedded<T> {
    pub original: Option<Box<T>>,
    /// A quoted post embeds nothing itself.
    pub quoted: Option<Box<T>>,
}

impl<T> Embedded<T> {
    pub const NOTHING: Self = Self { original: None, quoted: None };
}

/// The parts of a post that deleting it erases.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    pub text: Option<String>,
    /// A JSON array of [`Media`], never an empty one.
    pub media: Option<String>,
    /// A JSON object on one line.
    pub data: Option<String>,
    /// Like `data`, but only an admin sets it.
    pub app_data: Option<String>,
    /// A JSON array of distinct user ids, never an empty one. No edit changes it.
    pub mentions: Option<String>,
}

impl Content {
    pub fn mentioned_users(&self) -> Vec<UserId> {
        self.mentions
            .as_deref()
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default()
    }

    /// Text of only white space counts as no text.
    pub fn is_blank(&self) -> bool {
        self.text.as_ref().is_none_or(|text| text.trim().is_empty())
            && self.media.is_none()
            && self.data.is_none()
            && self.app_data.is_none()
    }
}

/// A post that has passed validation and has no id yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Draft {
    pub external_id: Option<String>,
    pub content: Content,
    /// Without one, the post is `members` in a private channel, and `public` anywhere else.
    pub visibility: Option<Visibility>,
    pub reply_to: Option<PostRef>,
    pub quote_of: Option<PostRef>,
    pub kind: Option<PostKind>,
    /// No two are the same.
    pub channels: Vec<ChannelId>,
    /// The date that an admin has given it.
    pub created_ms: Option<u64>,
    /// A hash of the content, `reply_to` and `quote_of`, by which a retry or a second import knows the
    /// post, even once it is edited or deleted.
    pub fingerprint: i64,
}

impl Draft {
    pub fn names_another_post(&self) -> bool {
        self.reply_to.is_some() || self.quote_of.is_some()
    }
}

/// A validated change to a post. `None` keeps a field, and `Some(None)` clears it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    pub text: Option<Option<String>>,
    pub media: Option<Option<String>>,
    pub data: Option<Option<String>>,
    pub visibility: Option<Visibility>,
    pub app_data: Option<Option<String>>,
}

impl Edit {
    pub fn applied_to(&self, old: &Content) -> Content {
        Content {
            text: self.text.as_ref().unwrap_or(&old.text).clone(),
            media: self.media.as_ref().unwrap_or(&old.media).clone(),
            data: self.data.as_ref().unwrap_or(&old.data).clone(),
            app_data: self.app_data.as_ref().unwrap_or(&old.app_data).clone(),
            mentions: old.mentions.clone(),
        }
    }
}

/// How a request names a post.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PostRef {
    Id(PostId),
    External(String),
}

impl FromStr for PostRef {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.strip_prefix("ext:") {
            Some(id) if id.is_empty() || id.contains(char::is_control) => None,
            Some(id) => Some(Self::External(id.into())),
            None => text.parse().ok().map(Self::Id),
        };
        parsed.ok_or("must be a post id (decimal digits, below 2^63) or ext:<external_id>")
    }
}

impl fmt::Display for PostRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::External(id) => write!(f, "ext:{id}"),
        }
    }
}

/// A reference to an attachment. Fanline neither stores nor fetches it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Media {
    /// An opaque key or URL.
    #[serde(rename = "ref")]
    #[schema(min_length = 1)]
    pub reference: String,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alt: Option<String>,
}

/// A list of one source's posts that are not deleted. Private posts are in none but their author's
/// own, so they are never candidates for anybody else's page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PostList {
    pub source: SourceKey,
    pub has_private_posts: bool,
    /// With a kind, the list has every post of that kind, and seldom any other.
    pub kind: Option<KindId>,
}

impl PostList {
    pub fn for_others(source: SourceKey) -> Self {
        Self { source, has_private_posts: false, kind: None }
    }

    pub fn own(author: UserKey) -> Self {
        Self { source: author, has_private_posts: true, kind: None }
    }

    pub fn of_kind(self, kind: KindId) -> Self {
        Self { kind: Some(kind), ..self }
    }
}
