//! What an import takes.

use tokio::sync::mpsc;

use crate::clock::Clock;
use crate::model::{Draft, UserId};

pub struct Import {
    pub parts: mpsc::Receiver<ImportPart>,
    /// Called now and then with the number of rows that are in place.
    pub progress: Box<dyn Fn(u64) + Send>,
    pub clock: Clock,
}

pub enum ImportPart {
    /// Pairs of follower and followee, who differ.
    Follows(Vec<(UserId, UserId)>),
    Posts(Vec<DatedPost>),
    /// The whole input was read and is valid.
    End,
}

/// A post from the past. It is the same as a stored post, deleted or not, with its external id or,
/// if it has none, with its author, date and fingerprint. Posts of one date keep their input order.
pub struct DatedPost {
    pub author: UserId,
    pub created_ms: u64,
    pub draft: Draft,
}
