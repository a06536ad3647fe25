//! The posts around one post: its replies, its whole thread, and the chain above it.

use super::page::{Filler, Page};
use super::{Feed, Item, Read, Requester, Viewer};
use crate::model::{Parent, PostId, PostRef, Rule, Span};
use crate::store::Result;

#[derive(Clone, Copy)]
pub enum Replies {
    /// Those that answer the post itself.
    Direct,
    /// Those at any depth under the post's root.
    WholeThread,
}

/// A post above another. It has no item if it is deleted, or hidden from the viewer.
pub struct Ancestor {
    pub id: PostId,
    pub item: Option<Item>,
}

impl Feed {
    /// The post whose replies these are, and the replies above `after`, oldest first. `None` if the user may not see the post.
    pub async fn replies(
        &self,
        user: Requester<'_>,
        post: &PostRef,
        which: Replies,
        after: Option<PostId>,
        limit: usize,
    ) -> Result<Read<Option<(Ancestor, Page)>>> {
        let viewer = self.viewer(user).await?;
        let Some(item) = self.show_target(&viewer, post).await? else {
            return Ok(viewer.answer(None));
        };
        let top = match (which, item.post.parent) {
            (Replies::WholeThread, Some(Parent { root, .. })) => Ancestor {
                id: root,
                item: self.show(&viewer, &[root], &Rule::VISIBLE).await?.pop(),
            },
            _ => Ancestor { id: item.post.id, item: Some(item) },
        };
        let mut filler = Filler::of_posts(limit);
        while let Some(count) = filler.wanted() {
            let above = filler.reached().or(after).unwrap_or_default();
            let span = Span { above, through: viewer.now };
            let found = match which {
                Replies::Direct => {
                    self.store.admit(viewer.context).await?.reply_ids(top.id, span, count).await?
                }
                Replies::WholeThread => {
                    self.store.admit(viewer.context).await?.thread_ids(top.id, span, count).await?
                }
            };
            let ids = self.screen(&viewer, &found, &Rule::VISIBLE, filler.hidden()).await?;
            let shown = self.show(&viewer, &ids, &Rule::VISIBLE).await?;
            filler.take(shown, found.len(), found.get(count - 1).copied());
        }
        Ok(viewer.answer(Some((top, filler.finish()))))
    }

    /// Returns the post that this one answers. A deleted post still has a parent, but only the store
    /// knows it.
    async fn parent_of(&self, viewer: &Viewer<'_>, id: PostId) -> Result<Option<PostId>> {
        if self.view.has_post(id)
            && let [Some(post)] = &*self.view.posts(viewer.context, &[id]).await?
        {
            return Ok(post.parent.map(|parent| parent.post));
        }
        self.store.admit(viewer.context).await?.parent_of(id).await
    }

    /// The chain above `after`, or else above the post, nearest first. `None` if the user may not see
    /// the post.
    pub async fn ancestors(
        &self,
        user: Requester<'_>,
        post: &PostRef,
        after: Option<PostId>,
        limit: usize,
    ) -> Result<Read<Option<Page<Ancestor>>>> {
        let viewer = self.viewer(user).await?;
        let Some(Item { post, .. }) = self.show_target(&viewer, post).await? else {
            return Ok(viewer.answer(None));
        };
        let mut next = match after {
            Some(last) => self.parent_of(&viewer, last).await?,
            None => post.parent.map(|parent| parent.post),
        };
        let mut ids = Vec::new();
        while let Some(id) = next.filter(|_| ids.len() < limit) {
            ids.push(id);
            next = self.parent_of(&viewer, id).await?;
        }
        let mut shown = self.show(&viewer, &ids, &Rule::VISIBLE).await?;
        let ancestor = |&id| {
            let index = shown.iter().position(|item| item.post.id == id);
            Ancestor { id, item: index.map(|index| shown.swap_remove(index)) }
        };
        let last = next.and(ids.last().copied());
        Ok(viewer.answer(Some(Page { items: ids.iter().map(ancestor).collect(), last })))
    }
}
