//! What a commit takes and gives.

use std::time::Duration;

use super::Seen;
use crate::model::{AuthorMode, Draft, Event, Policy, Position, Post, PostId, UserId, UserKey};

/// How long an idempotency key stands for its post.
pub const IDEMPOTENCY_WINDOW: Duration = Duration::from_secs(24 * 3_600);

#[derive(Clone, Debug)]
pub enum Write {
    Post { author: UserId, draft: Draft, idempotency_key: Option<String> },
    Delete { actor: UserId, post: PostId },
    Follow { follower: UserId, followee: UserId },
    Unfollow { follower: UserId, followee: UserId },
    SetMode { author: UserId, mode: AuthorMode },
    SetOverThreshold { author: UserKey, over: bool },
    SetPaused(bool),
    Reset,
}

/// The settings that are applied under the write lock, because they depend on stored rows.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub policy: Policy,
    pub max_followees: u64,
}

pub type Outcome = Result<Applied, Refusal>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Applied {
    /// The new post, or the one that the idempotency key already stands for.
    Posted(Post),
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("external_id: already in use by post {0}")]
    ExternalIdInUse(PostId),
    #[error("Idempotency-Key: already used with a different body")]
    KeyReused,
    #[error("Idempotency-Key: the post it created has been deleted")]
    KeyOfDeletedPost,
    #[error("id: only its author can delete a post")]
    NotAuthor,
    #[error("id: users cannot follow themselves")]
    SelfFollow,
    #[error("id: a user can follow at most {0} others (limits.followees)")]
    TooManyFollowees(u64),
}

#[derive(Debug)]
pub struct Committed {
    /// One for each write, in order.
    pub outcomes: Vec<Outcome>,
    /// The log's head before the commit. It tells a node whether it has missed another's events.
    pub after: Position,
    pub events: Seen<Vec<Event>>,
}
