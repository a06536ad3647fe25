//! What the view caches, and how events change each of them.

mod affinities;
mod authors;
mod notifications;
mod posts;
mod readers;
mod reposters;

pub use self::affinities::ReaderAffinities;
pub use self::authors::{Accounts, Authors, RenderedAuthor};
pub use self::notifications::{Groups, Inboxes};
pub use self::posts::{Outline, Posts, RenderedPost, Roots};
pub use self::readers::{OldReactions, Readers};
pub use self::reposters::Reposters;
use crate::model::{Account, Post};

/// Renders the parts of an answer that seldom change, so that they can be cached as bytes and
/// building a page is mostly copying.
#[derive(Clone, Copy)]
pub struct Render {
    /// Renders all of a post except its author, its counts, the viewer's reactions and the posts that it embeds.
    pub post: fn(&Post) -> Vec<u8>,
    pub author: fn(&Account) -> Vec<u8>,
}
