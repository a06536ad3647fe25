use std::sync::Arc;

use super::Render;
use crate::model::{Change, Event, Post, PostCounts, PostId, UserKey, Visibility};
use crate::prefetch;
use crate::store::{Result, Seen, Store};
use crate::view::cache::{Kind, Load};

#[derive(Clone, Debug)]
pub struct RenderedPost {
    pub id: PostId,
    pub author: UserKey,
    /// For a reply, the author of the post that it answers.
    pub answered: Option<UserKey>,
    pub visibility: Visibility,
    pub counts: PostCounts,
    pub json: Arc<[u8]>,
}

impl RenderedPost {
    pub fn new(post: &Post, render: Render) -> Self {
        let &Post { id, author, visibility, counts, .. } = post;
        let answered = post.parent().map(|parent| parent.author);
        Self { id, author, answered, visibility, counts, json: (render.post)(post).into() }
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

    fn keys(event: &Event) -> [Option<PostId>; 2] {
        match event.change {
            Change::Post { parent, .. } => [Some(event.position), parent.map(|parent| parent.post)],
            Change::Delete { post, parent, .. } => [Some(post), parent.map(|parent| parent.post)],
            Change::Edit { post, .. } | Change::Like { post, .. } | Change::Unlike { post, .. } => {
                [Some(post), None]
            }
            _ => [None; 2],
        }
    }

    fn apply(&self, id: PostId, value: Self::Value, event: &Event) -> Option<Self::Value> {
        // Someone may have asked for this id before it was given out.
        let Some(mut post) = value else { return (id != event.position).then_some(None) };
        let PostCounts { likes, replies } = &mut post.counts;
        match event.change {
            Change::Post { .. } if id == event.position => {}
            Change::Delete { post, .. } if id == post => return Some(None),
            Change::Post { .. } => *replies += 1,
            Change::Delete { .. } => *replies = replies.checked_sub(1)?,
            Change::Like { .. } => *likes += 1,
            Change::Unlike { .. } => *likes = likes.checked_sub(1)?,
            _ => return None,
        }
        Some(Some(post))
    }
}

impl Load for Posts {
    async fn load(&self, store: &dyn Store, ids: Vec<PostId>) -> Result<Seen<Vec<Self::Value>>> {
        let render = |post: Option<Post>| post.map(|post| RenderedPost::new(&post, self.0));
        Ok(store.posts(ids).await?.map_each(render))
    }
}
