//! What an import takes and gives.

use tokio::sync::mpsc;

use super::{Result, StoreError};
use crate::clock::Clock;
use crate::model::{Draft, PostRef, ProfileEdit, Tie, UserId};

pub struct Import {
    pub parts: mpsc::Receiver<ImportPart>,
    /// Called now and then with the number of rows that are in place.
    pub progress: Box<dyn Fn(u64) + Send>,
    /// Told of each row that has a fault, with its line. An error ends the import.
    pub report: Box<dyn Fn(u64, Finding) -> Result<()> + Send>,
    pub clock: Clock,
}

/// Nothing is added for an id that has been erased, except posts dated after that, and others'
/// blocks and mutes of it.
pub enum ImportPart {
    /// Each from its first user to its second, who differ. Whichever comes first, a block wins
    /// over a follow.
    Ties(Tie, Vec<(UserId, UserId)>),
    Posts(Vec<DatedPost>),
    Profiles(Vec<PastProfile>),
    Likes(Vec<PastLike>),
    /// The whole input was read and is valid.
    End,
}

/// A post from the past. It is the same as a stored post, deleted or not, with its external id or,
/// if it has none, with its author, date and fingerprint. Posts of one date keep their input order.
/// Its parent is named by external id, and is stored or anywhere in the same import.
pub struct DatedPost {
    pub line: u64,
    pub author: UserId,
    pub created_ms: u64,
    pub draft: Draft,
}

impl Draft {
    pub(super) fn imported_parent(&self) -> Result<Option<&str>> {
        match &self.reply_to {
            None => Ok(None),
            Some(PostRef::External(id)) => Ok(Some(id)),
            Some(PostRef::Id(_)) => Err(StoreError::new("an import names parents by external id")),
        }
    }
}

/// It sets only the fields that have never been set.
pub struct PastProfile {
    pub line: u64,
    pub user: UserId,
    pub fields: ProfileEdit,
}

pub struct PastLike {
    pub line: u64,
    pub user: UserId,
    pub external_id: String,
}

/// What is wrong with a row, where it takes other rows to tell.
#[derive(Debug, PartialEq, Eq)]
pub enum Finding {
    /// No stored post has the external id of the liked one.
    MissingPost(String),
    /// The parent is not stored, nor will it be.
    MissingParent(String),
    /// An earlier row has this id, with another author, content or visibility. This one counts as
    /// already there.
    RepeatedId(String),
    /// The row locks an account that a request or an earlier row left open, and it stays open.
    StaysOpen,
}

/// The rows that none of these counts were already there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Imported {
    pub added: u64,
    /// Follows across a block, and likes of deleted posts.
    pub moot: u64,
    pub of_erased_users: u64,
    /// Those whose post or parent is missing.
    pub missing: u64,
}
