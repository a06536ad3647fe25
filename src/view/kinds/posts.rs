use std::sync::Arc;

use super::Render;
use crate::model::{Change, Event, Parent, Post, PostCounts, PostId, UserKey, Visibility};
use crate::prefetch;
use crate::store::{Result, Store, WithLogState};
use crate::view::cache::{Kind, Load};

#[derive(Clone, Debug)]
pub struct RenderedPost {
    pub id: PostId,
    pub author: UserKey,
    pub created_ms: u64,
    pub parent: Option<Parent>,
    pub visibility: Visibility,
    pub counts: PostCounts,
    pub json: Arc<[u8]>,
}

impl RenderedPost {
    pub fn new(post: &Post, render: Render) -> Self {
        let &Post { id, author, created_ms, visibility, counts, .. } = post;
        Self {
            id,
            author,
            created_ms,
            parent: post.parent(),
            visibility,
            counts,
            json: (render.post)(post).into(),
        }
    }
}

/// Posts by id. `None` stands for a post that is deleted or unknown.
pub struct Posts(pub Render);

impl Kind for Posts {
    type Key = PostId;
    type Value = Option<RenderedPost>;

    fn bytes(value: &Self::Value) -> usize {
        value.as_ref().map_or(0, |post| post.json.len())
    }

    fn prefetch(post: &Self::Value) {
        post.iter().for_each(|post| prefetch::list(&post.json));
    }

    fn keys(event: &Event) -> impl IntoIterator<Item = Option<PostId>> {
        let subjects = event.subjects();
        [subjects.post, subjects.parent, subjects.root.filter(|&it| Some(it) != subjects.parent)]
    }

    fn apply(&self, id: PostId, value: Self::Value, event: &Event) -> Option<Self::Value> {
        let subjects = event.subjects();
        let Some(mut post) = value else {
            // Someone may have asked for this id before it was given out.
            let is_given_out = event.change.adds_post() && subjects.post == Some(id);
            return (!is_given_out).then_some(None);
        };
        let PostCounts { likes, replies, thread } = &mut post.counts;
        match event.change {
            reply if subjects.post != Some(id) => {
                let added = |of| if of == Some(id) { reply.counted_posts() } else { 0 };
                *replies = replies.checked_add_signed(added(subjects.parent))?;
                *thread = thread.checked_add_signed(added(subjects.root))?;
            }
            Change::Post { .. } => {}
            Change::Delete { .. } => return Some(None),
            Change::Like { .. } => *likes += 1,
            Change::Unlike { .. } => *likes = likes.checked_sub(1)?,
            _ => return None,
        }
        Some(Some(post))
    }
}

impl Load for Posts {
    async fn load(
        &self,
        store: &dyn Store,
        ids: Vec<PostId>,
    ) -> Result<WithLogState<Vec<Self::Value>>> {
        let render = |post: Option<Post>| post.map(|post| RenderedPost::new(&post, self.0));
        Ok(store.posts(ids).await?.map_each(render))
    }
}

/// The author and the visibility of each thread's first post. Unlike [`Posts`], this cache still has
/// them after the post is deleted.
pub struct Roots;

impl Kind for Roots {
    type Key = PostId;
    type Value = Option<(UserKey, Visibility)>;

    fn bytes(_: &Self::Value) -> usize {
        0
    }

    fn keys(event: &Event) -> impl IntoIterator<Item = Option<PostId>> {
        [if let Change::Edit { post, .. } = event.change { Some(post) } else { None }]
    }

    fn apply(&self, _: PostId, _: Self::Value, _: &Event) -> Option<Self::Value> {
        None
    }
}

impl Load for Roots {
    async fn load(
        &self,
        store: &dyn Store,
        ids: Vec<PostId>,
    ) -> Result<WithLogState<Vec<Self::Value>>> {
        store.roots(ids).await
    }
}
