//! A post as one viewer is shown it.

use crate::model::{Embedded, PostCounts, PostWithViewer, Reason};
use crate::view::{Reacted, Render, RenderedAuthor, RenderedPost};

#[derive(Clone, Debug)]
pub struct Item {
    pub post: RenderedPost,
    pub author: RenderedAuthor,
    pub reacted: Reacted,
    pub reason: Reason,
    /// See [`Facts::is_outsider`](crate::model::Facts::is_outsider).
    pub is_outsider: bool,
    pub embedded: Embedded<Self>,
}

impl Item {
    pub fn new(loaded: &PostWithViewer, render: Render) -> Self {
        let &PostWithViewer { reason, is_outsider, liked, reposted, .. } = loaded;
        let embed = |post: &Option<Box<_>>| Some(Box::new(Self::new(post.as_deref()?, render)));
        let Embedded { original, quoted } = &loaded.embedded;
        Self {
            post: RenderedPost::new(&loaded.post, render),
            author: RenderedAuthor::new(&loaded.author, render),
            reacted: Reacted { liked, reposted },
            reason,
            is_outsider,
            embedded: Embedded { original: embed(original), quoted: embed(quoted) },
        }
    }

    /// The counts as the viewer may know them.
    pub fn counts(&self) -> PostCounts {
        if self.is_outsider { PostCounts::default() } else { self.post.counts }
    }

    /// The original of a repost, and any other post itself.
    pub fn target(&self) -> &Self {
        self.embedded.original.as_deref().unwrap_or(self)
    }

    /// The size of the cached JSON that it is written from.
    pub fn json_bytes(&self) -> usize {
        let embedded = [&self.embedded.original, &self.embedded.quoted].into_iter().flatten();
        self.post.json.len()
            + self.author.json.len()
            + embedded.map(|it| it.json_bytes()).sum::<usize>()
    }
}
