//! What the view caches, and how events change each of them.

mod affinities;
mod authors;
mod posts;
mod readers;

pub use self::affinities::ReaderAffinities;
pub use self::authors::{Accounts, Authors, RenderedAuthor};
pub use self::posts::{Posts, RenderedPost, Roots};
pub use self::readers::{OldLikes, Readers};
use crate::model::{Account, Post};

/// Turns the lasting parts of answers into bytes, so that a page is mostly a copy.
#[derive(Clone, Copy)]
pub struct Render {
    /// All of a post but its author, its counts and `liked`.
    pub post: fn(&Post) -> Vec<u8>,
    pub author: fn(&Account) -> Vec<u8>,
}
