//! An event as the application gets it, from the event feed or by a webhook.

use serde::Serialize;
use utoipa::ToSchema;

use crate::clock::rfc_3339;
use crate::model::{Change, Event, Position, Subjects, UserKey};
use crate::store::Names;

/// A change, as ids. Those that do not apply to its type are null.
#[derive(Debug, Default, Serialize, ToSchema)]
#[schema(as = Event)]
pub struct EventItem {
    position: String,
    /// What happened, like `post`, `like` or `follow`. Pass over a type that you do not know.
    #[serde(rename = "type")]
    pub kind: &'static str,
    #[schema(format = DateTime)]
    created_at: String,
    /// Who acted, or whose post or account changed.
    #[schema(required)]
    user_id: Option<String>,
    /// Who is followed, asked, blocked or muted, or wrote the post that is liked, answered or reposted.
    #[schema(required)]
    target_id: Option<String>,
    #[schema(required)]
    post_id: Option<String>,
    #[schema(required)]
    external_id: Option<String>,
    /// The id of the post that a new or deleted reply answers.
    #[schema(required)]
    reply_to: Option<String>,
    /// For a `repost` or an `unrepost`, the id of the original.
    #[schema(required)]
    repost_of: Option<String>,
    #[schema(required)]
    quote_of: Option<String>,
    /// The post's kind.
    #[serde(rename = "kind")]
    #[schema(required)]
    post_kind: Option<String>,
    /// The post's channels.
    channels: Vec<String>,
    /// The channel that has changed, or that a user has joined, left, followed or unfollowed.
    #[schema(required)]
    channel_id: Option<String>,
    /// An admin has deleted the post.
    takedown: bool,
    /// The users whom the event notified when it happened.
    notify: Vec<String>,
}

impl EventItem {
    pub(super) fn new(event: &Event, notified: &[UserKey], names: &Names) -> Self {
        let Subjects { user, target, post, parent, original, channel, .. } = event.subjects();
        let labels = post.and_then(|id| names.posts.get(&id));
        let name = |key| names.users.get(&key).map(ToString::to_string);
        Self {
            position: event.position.to_string(),
            kind: event.change.name(),
            created_at: rfc_3339(event.unix_ms),
            user_id: user.and_then(name),
            target_id: target.and_then(name),
            post_id: post.map(|id| id.to_string()),
            external_id: labels.and_then(|it| it.external_id.clone()),
            reply_to: parent.map(|id| id.to_string()),
            repost_of: original.map(|id| id.to_string()),
            quote_of: labels.and_then(|it| it.quoted).map(|id| id.to_string()),
            post_kind: labels.and_then(|it| it.kind.as_ref()).map(ToString::to_string),
            channels: labels.iter().flat_map(|it| &it.channels).map(ToString::to_string).collect(),
            channel_id: channel.and_then(|key| names.channels.get(&key)).map(ToString::to_string),
            takedown: matches!(event.change, Change::Delete { is_takedown: true, .. }),
            notify: notified.iter().copied().filter_map(name).collect(),
        }
    }

    /// Stands for the events up to a position that were trimmed before a webhook had taken them.
    pub fn gap(through: Position) -> Self {
        let (position, created_at) = (through.to_string(), rfc_3339(through.unix_ms()));
        Self { position, kind: "gap", created_at, ..Self::default() }
    }
}
