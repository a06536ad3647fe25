//! What happens to a reader's home feed, as it happens.
//!
//! A stream's only state is its reader and a log position, so a client can resume it on any node.

mod history;
mod hub;
mod listeners;
mod newcomers;
mod note;
mod notifications;
mod stream;

pub use self::hub::Hub;
pub use self::stream::{Interest, Message, Start, Stream};
use crate::store::StoreError;

/// Why a stream cannot open, or cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum StreamError {
    #[error("the open streams follow too many accounts in all (stream.memory)")]
    OverBudget,
    #[error(transparent)]
    Store(#[from] StoreError),
}
