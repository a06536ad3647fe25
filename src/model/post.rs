use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{PostId, UserId, UserKey};

/// A post that has not been deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Post {
    pub id: PostId,
    pub author: UserKey,
    pub author_id: UserId,
    pub external_id: Option<String>,
    pub content: Content,
}

/// What a delete erases.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Content {
    pub text: Option<String>,
    /// A JSON array of [`Media`], never an empty one.
    pub media: Option<String>,
    /// A JSON object on one line.
    pub data: Option<String>,
}

/// A post that has passed validation and has no id yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Draft {
    pub external_id: Option<String>,
    pub content: Content,
    /// A hash of the content, by which a retry or a second import knows the post, even once deleted.
    pub fingerprint: i64,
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
