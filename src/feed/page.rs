//! Fills a page from batches of candidates.

use super::merge::Newest;
use crate::model::{PostId, Span};
use crate::view::RenderedPost;

/// A page may be cut short once this many hidden candidates have been passed over.
const MAX_HIDDEN: usize = 5_000;
const MAX_BATCH: usize = 512;

#[derive(Debug, Default)]
pub struct Page {
    /// Newest first.
    pub posts: Vec<RenderedPost>,
    /// The largest id that the next page can hold. `None` at the end.
    pub rest: Option<PostId>,
}

/// Looks for one post more than the page holds, to know whether there is a next page.
pub struct Filler {
    posts: Vec<RenderedPost>,
    limit: usize,
    hidden: usize,
    unread: Span,
}

impl Filler {
    pub fn new(span: Span, limit: usize) -> Self {
        Self { posts: Vec::with_capacity(limit + 1), limit, hidden: 0, unread: span }
    }

    /// Where to look next and for how many candidates, until the page is settled. The more were
    /// hidden so far, the more it asks for.
    pub fn wanted(&self) -> Option<(Span, usize)> {
        let missing = self.limit + 1 - self.posts.len();
        let is_open = missing > 0 && self.hidden < MAX_HIDDEN && !self.unread.is_empty();
        is_open.then(|| (self.unread, missing + self.hidden.min(MAX_BATCH)))
    }

    pub fn is_full(&self) -> bool {
        self.posts.len() >= self.limit
    }

    /// Takes the candidates' posts, with `None` for each hidden one. Returns how many were hidden.
    pub fn take(
        &mut self,
        candidates: &Newest,
        posts: impl IntoIterator<Item = Option<RenderedPost>>,
    ) -> usize {
        let before = self.hidden;
        for post in posts {
            match post {
                _ if self.posts.len() > self.limit => break,
                Some(post) => self.posts.push(post),
                None => self.hidden += 1,
            }
        }
        self.unread = self.unread.through(candidates.covered().above);
        self.hidden - before
    }

    pub fn finish(mut self) -> Page {
        let rest = if self.posts.len() > self.limit {
            self.posts.truncate(self.limit);
            self.posts.last().map(|last| last.id.previous())
        } else {
            (!self.unread.is_empty()).then_some(self.unread.through)
        };
        Page { posts: self.posts, rest }
    }
}
