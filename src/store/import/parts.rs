//! What an import takes and gives.

use tokio::sync::mpsc;

use crate::clock::Clock;
use crate::model::{ChannelEdit, ChannelId, Draft, Edge, PostRef, ProfileEdit, Reaction, UserId};
use crate::store::{Result, StoreError};

pub struct Import {
    pub parts: mpsc::Receiver<ImportPart>,
    /// Called now and then with the number of rows that are in place.
    pub progress: Box<dyn Fn(u64) + Send>,
    /// Told of each row that has a fault, with its line. An error ends the import.
    pub report: Box<dyn Fn(u64, Finding) -> Result<()> + Send>,
    pub clock: Clock,
    /// Whether a post is added without its parent or its quoted post, if that is neither stored nor in the import.
    pub keep_orphans: bool,
}

/// Nothing is added for an id that has been erased, except posts dated after that, and others'
/// blocks and mutes of it.
pub enum ImportPart {
    /// Each from its first user to its second, who differ. Whichever comes first, a block wins
    /// over a follow. For an edge that leads to a channel, the second id is the channel's.
    Edges(Edge, Vec<(UserId, UserId)>),
    Posts(Vec<DatedPost>),
    Profiles(Vec<PastProfile>),
    /// Posts are checked against the channels that were stored before the import began.
    Channels(Vec<PastChannel>),
    Reactions(Reaction, Vec<PastReaction>),
    /// The whole input was read and is valid.
    End,
}

/// A post from the past. It is the same as its author's stored post, deleted or not, with its
/// external id or, if it has none, with its date and fingerprint. Posts of one date keep their input
/// order. Its parent and its quoted post are named by external id, and are stored or anywhere in the same import.
pub struct DatedPost {
    pub line: u64,
    pub author: UserId,
    pub created_ms: u64,
    pub draft: Draft,
}

impl PostRef {
    pub(super) fn imported_id(&self) -> Result<&str> {
        match self {
            Self::External(id) => Ok(id),
            Self::Id(_) => Err(StoreError::new("an import names other posts by external id")),
        }
    }
}

/// It sets only the fields that have never been set.
pub struct PastProfile {
    pub line: u64,
    pub user: UserId,
    pub fields: ProfileEdit,
}

/// It sets only the fields that have never been set.
pub struct PastChannel {
    pub line: u64,
    pub id: ChannelId,
    pub fields: ChannelEdit,
}

/// A like or a repost. Without a date, it is as old as its post.
pub struct PastReaction {
    pub line: u64,
    pub user: UserId,
    pub external_id: String,
    pub created_ms: Option<u64>,
}

/// What is wrong with a row, where it takes other rows to tell.
#[derive(Debug, PartialEq, Eq)]
pub enum Finding {
    /// No stored post has the external id of the one that is liked or reposted.
    MissingPost(String),
    /// The parent is not stored, nor will it be.
    MissingParent(String),
    /// The quoted post is not stored, nor will it be, or two posts claim its id.
    MissingQuote(String),
    /// The rules refuse the row, for this reason.
    Refused(String),
    /// The parent or the quoted post is missing, and the row is added without it, as [`Import::keep_orphans`] asks.
    KeptOrphan,
    /// A stored post or an earlier row has this external id, and another author. Or an imported post
    /// has it, and another date, which no edit explains.
    TakenId(String),
    /// The stored post with this id differs only in its content. It may have been edited since.
    OtherContent(String),
    /// The parent's id is a [`Self::TakenId`], so the reply may be meant for either post.
    AmbiguousParent(String),
    /// An earlier row has this id and author, with another date, content or visibility.
    RepeatedId(String),
    /// The row locks an account that a request or an earlier row left open, and it stays open.
    StaysOpen,
    /// The row gives a channel another access than a request or an earlier row did, and that one stays.
    KeptAccess,
}

impl Finding {
    /// From the name that the staging database gives it, and the external id that it is about or its reason.
    pub(super) fn named(name: &str, id: String) -> Result<Self> {
        Ok(match name {
            "missing_post" => Self::MissingPost(id),
            "missing_parent" => Self::MissingParent(id),
            "missing_quote" => Self::MissingQuote(id),
            "refused" => Self::Refused(id),
            "kept_orphan" => Self::KeptOrphan,
            "taken_id" => Self::TakenId(id),
            "other_content" => Self::OtherContent(id),
            "ambiguous_parent" => Self::AmbiguousParent(id),
            "repeated_id" => Self::RepeatedId(id),
            _ => return Err(StoreError::new(format!("unknown import finding {name}"))),
        })
    }

    /// Whether the row is refused. The other findings are warnings.
    pub fn is_invalid(&self) -> bool {
        !matches!(
            self,
            Self::KeptOrphan | Self::StaysOpen | Self::KeptAccess | Self::OtherContent(_)
        )
    }
}

/// The rows that none of these counts were already there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Imported {
    pub added: u64,
    /// Follows across a block or of a private channel by others than its members, and likes and reposts of deleted posts.
    pub inapplicable: u64,
    /// Edges, likes and reposts that a user has ended or taken back.
    pub removed: u64,
    pub of_erased_users: u64,
    /// Those with a finding that [is invalid](Finding::is_invalid).
    pub invalid: u64,
}
