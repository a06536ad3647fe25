//! What a commit takes and gives.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::WithLogState;
use crate::model::{
    AuthorMode, Change, ChannelEdit, ChannelId, Draft, Edit, Event, MarkerName, Policy, Position,
    PostId, PostRef, PostWithViewer, ProfileEdit, RolloutEdit, SourceKey, TuningEdit, UserId,
};
use crate::settings::Settings;

/// How long an idempotency key stands for its post.
pub const IDEMPOTENCY_WINDOW: Duration = Duration::from_secs(24 * 3_600);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "nearly every write is of the largest variant")]
pub enum Write {
    /// Refused while the user is being erased, and but for a marker, while they are suspended.
    By(UserId, Action),
    /// Hides the account and clears its profile. Sweeps remove the rest.
    Erase {
        user: UserId,
        even_if_suspended: bool,
    },
    /// Removes up to so many rows of one account that is being erased, and ends the erasure when
    /// none is left. Or it goes through so many reposts of posts that were deleted or hidden.
    Sweep {
        rows: usize,
    },
    TakeDown(PostRef),
    SetSuspended {
        user: UserId,
        suspended: bool,
    },
    SetMode {
        author: UserId,
        mode: AuthorMode,
    },
    SetOverThreshold {
        author: SourceKey,
        over: bool,
    },
    SetPaused(bool),
    SetRollout(RolloutEdit),
    Tune(TuningEdit),
    Reset,
    SetChannel(ChannelId, ChannelEdit),
    SetChannelMode(ChannelId, AuthorMode),
    /// Leaving a private channel also ends the user's follow of it.
    SetMember {
        channel: ChannelId,
        user: UserId,
        is_member: bool,
    },
    /// Does nothing unless `expected` is what is stored.
    SetWebhookProgress {
        expected: Option<WebhookProgress>,
        new: WebhookProgress,
    },
}

/// How far the log has been sent to the webhook, and which node is sending it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WebhookProgress {
    /// The endpoint has taken every event up to here.
    pub delivered: Position,
    /// The end of the batch that it may or may not have received. If there is none, this equals `delivered`.
    pub sending: Position,
    /// No other node calls the endpoint until the lease of this one has ended.
    pub sender: u64,
    pub lease_until_ms: u64,
}

impl WebhookProgress {
    /// No batch is on its way, and any node may send the next.
    pub fn idle_at(position: Position) -> Self {
        Self { delivered: position, sending: position, sender: 0, lease_until_ms: 0 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    Post {
        draft: Draft,
        idempotency_key: Option<String>,
    },
    Edit(PostRef, Edit),
    Delete(PostRef),
    Like(PostRef),
    Unlike(PostRef),
    /// Or asks to, if the account is locked.
    Follow(UserId),
    /// Also withdraws a request.
    Unfollow(UserId),
    Accept(UserId),
    /// Refuses a request, or removes a follower.
    RemoveFollower(UserId),
    Block(UserId),
    Unblock(UserId),
    Mute(UserId),
    Unmute(UserId),
    /// Unlocking accepts the requests that wait.
    SetProfile(ProfileEdit),
    Repost(PostRef),
    Unrepost(PostRef),
    FollowChannel(ChannelId),
    UnfollowChannel(ChannelId),
    SetMarker(MarkerName, Position),
}

/// The settings that are applied under the write lock, because they depend on stored rows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rules {
    pub policy: Policy,
    /// A user's waiting requests count too, so accepting one never exceeds it, and so do the channels that
    /// they follow. It is also how many channels a user may be a member of.
    pub max_followees: u64,
    /// How many requests may wait for one account. It bounds the work of unlocking.
    pub max_requests: u64,
}

impl Rules {
    pub fn of(settings: &Settings) -> Self {
        Self {
            policy: settings.fanout.policy(),
            max_followees: settings.limits.followees,
            max_requests: settings.limits.follow_requests,
        }
    }
}

pub type Outcome = Result<Applied, Refusal>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Applied {
    /// A new or edited post, or the one that an idempotency key stands for, as its author sees it.
    /// Its counts are those from before the batch.
    Posted(Box<PostWithViewer>),
    /// A follow request now waits.
    Requested,
    /// A sweep found work to do, and logged these changes.
    Swept(Vec<Change>),
    Done,
    /// Where the marker stands now.
    Marked(Position),
    /// Another node has changed the webhook's progress.
    Overtaken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Refusal {
    #[error("this user is suspended, and cannot write")]
    Suspended,
    #[error("this user's account is being erased; try again when that has ended")]
    Erasing,
    #[error("id: their account is being erased; try again when that has ended")]
    FolloweeErasing,
    #[error("external_id: already in use by post {0}")]
    ExternalIdInUse(PostId),
    #[error("Idempotency-Key: already used with a different body")]
    KeyReused,
    #[error("Idempotency-Key: the post it created has been deleted")]
    KeyOfDeletedPost,
    /// Or the user may not see it.
    #[error("id: there is no such post")]
    NoSuchPost,
    #[error("reply_to: there is no such post")]
    NoSuchParent,
    #[error("id: only its author can change or delete a post")]
    NotAuthor,
    #[error(
        "a post needs at least one of text, media, data, app_data and external_id; blanks are no text"
    )]
    EmptyPost,
    #[error("visibility: only a reply can be `thread`")]
    NotAReply,
    #[error("id: users cannot follow themselves")]
    SelfFollow,
    #[error("id: users cannot block or mute themselves")]
    SelfBlock,
    #[error("id: one of the two users blocks the other")]
    Blocked,
    #[error("id: this user has no request waiting")]
    NoSuchRequest,
    #[error(
        "id: a user can follow or ask to follow at most {0} users and channels (limits.followees)"
    )]
    TooManyFollowees(u64),
    #[error("id: {0} requests already wait for this account (limits.follow_requests)")]
    TooManyRequests(u64),
    #[error("quote_of: there is no such post")]
    NoSuchQuotedPost,
    #[error("id: only a post that everyone may see can be reposted")]
    NotRepostable,
    #[error("quote_of: only a post that everyone may see can be quoted")]
    NotQuotable,
    #[error("id: a repost cannot be edited")]
    EditOfRepost,
    /// Or it is private, and the user is not a member.
    #[error("id: there is no such channel")]
    NoSuchChannel,
    #[error("channels[{0}]: there is no such channel")]
    NoSuchChannelOfPost(usize),
    #[error("channels[{0}]: only its members can post to this channel")]
    RestrictedChannel(usize),
    #[error("the post is in a private channel, and this user is no longer a member of it")]
    Outsider,
    #[error("channels: a post to a private channel cannot name another channel")]
    PrivateAmongOthers,
    #[error("visibility: a post to a private channel is always `members`")]
    MustBeForMembers,
    #[error("visibility: `members` is only for a post to a channel whose access is `private`")]
    MembersWithoutChannel,
    #[error("access: cannot change to or from `private` while the channel has posts, such as {0}")]
    ChannelHasPosts(PostId),
    #[error("access: a channel with more than {0} followers cannot become `private`")]
    ChannelHasFollowers(u64),
    #[error("user: their account is being erased; try again when that has ended")]
    MemberErasing,
    #[error("user: can be a member of at most {0} channels (limits.followees)")]
    TooManyMemberships(u64),
    #[error("the store has as many channels as it can hold")]
    TooManyChannels,
    #[error("created_at: is from before this user's account was erased")]
    DatedBeforeErasure,
    #[error("created_at: 65,536 posts have been given this millisecond already")]
    MillisecondIsFull,
    #[error("this user has been the first to name {0} channels, and cannot name another new one")]
    TooManyNewChannels(u64),
    #[error(
        "visibility: a post with many reposts cannot get a wider audience so soon after an edit"
    )]
    ShownAgainTooSoon { wait_ms: u64 },
    #[error("id: is larger than every id that has been given out")]
    MarkerAhead,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Committed {
    /// One for each write, in order.
    pub outcomes: Vec<Outcome>,
    /// How many of the events each write has logged.
    pub event_counts: Vec<usize>,
    /// The log's head before the commit. It tells a node whether it has missed another's events.
    pub after: Position,
    pub events: WithLogState<Vec<Event>>,
}
