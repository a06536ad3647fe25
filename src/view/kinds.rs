//! The three things that the view caches.

use std::sync::Arc;

use super::cache::Kind;
use crate::model::{Change, Event, Post, PostId, Span, UserKey};
use crate::store::{Result, Seen, Store};

/// Turns a post into the bytes that answers are made of.
pub type Render = fn(&Post) -> Vec<u8>;

#[derive(Clone, Debug)]
pub struct RenderedPost {
    pub id: PostId,
    pub author: UserKey,
    pub json: Arc<[u8]>,
}

/// Posts by id. `None` stands for a post that is deleted or unknown.
pub struct Posts(pub Render);

impl Posts {
    pub fn render(&self, post: &Post) -> RenderedPost {
        RenderedPost { id: post.id, author: post.author, json: (self.0)(post).into() }
    }
}

impl Kind for Posts {
    type Key = PostId;
    type Value = Option<RenderedPost>;

    const TYPICAL_BYTES: usize = 400;

    fn bytes(value: &Self::Value) -> usize {
        value.as_ref().map_or(0, |post| post.json.len())
    }

    fn key(event: &Event) -> Option<PostId> {
        match event.change {
            Change::Post { .. } => Some(event.position),
            Change::Delete { post, .. } => Some(post),
            _ => None,
        }
    }

    fn apply(&self, value: Self::Value, event: &Event) -> Option<Self::Value> {
        match event.change {
            Change::Delete { .. } => Some(None),
            // Someone may have asked for this id before it was given out.
            _ => value.map(Some),
        }
    }

    async fn load(&self, store: &dyn Store, ids: Vec<PostId>) -> Result<Seen<Vec<Self::Value>>> {
        let render = |post: Option<Post>| post.map(|post| self.render(&post));
        Ok(store.posts(ids).await?.map(|posts| posts.into_iter().map(render).collect()))
    }
}

/// An author's newest posts.
#[derive(Clone, Debug)]
pub struct Recent {
    /// Newest first: all that are above the floor and not deleted.
    pub ids: Arc<[PostId]>,
    pub floor: PostId,
}

/// [`Recent`] by author, with at most `depth` ids each.
pub struct Authors {
    pub depth: usize,
}

impl Authors {
    fn keep_newest(&self, mut ids: Vec<PostId>, floor: PostId) -> Recent {
        let floor = ids.get(self.depth).copied().unwrap_or(floor);
        ids.truncate(self.depth);
        Recent { ids: ids.into(), floor }
    }
}

impl Kind for Authors {
    type Key = UserKey;
    type Value = Recent;

    const TYPICAL_BYTES: usize = 160;

    fn bytes(value: &Recent) -> usize {
        size_of_val(&*value.ids)
    }

    fn key(event: &Event) -> Option<UserKey> {
        match event.change {
            Change::Post { author, .. } | Change::Delete { author, .. } => Some(author),
            _ => None,
        }
    }

    fn apply(&self, Recent { ids, floor }: Recent, event: &Event) -> Option<Recent> {
        let Change::Delete { post, .. } = event.change else {
            return Some(self.keep_newest([&[event.position], &*ids].concat(), floor));
        };
        let ids: Arc<[_]> = ids.iter().copied().filter(|&id| id != post).collect();
        // A list that deletes have worn down would send every read on to the store.
        let is_worn = floor > PostId::ZERO && ids.len() < self.depth / 2;
        (!is_worn).then_some(Recent { ids, floor })
    }

    async fn load(&self, store: &dyn Store, authors: Vec<UserKey>) -> Result<Seen<Vec<Recent>>> {
        let lists = store.post_ids(authors, Span::ALL, self.depth + 1).await?;
        let recent = |ids| self.keep_newest(ids, PostId::ZERO);
        Ok(lists.map(|lists| lists.into_iter().map(recent).collect()))
    }
}

/// Each reader's followees, in key order.
pub struct Followees;

impl Kind for Followees {
    type Key = UserKey;
    type Value = Arc<[UserKey]>;

    const TYPICAL_BYTES: usize = 800;

    fn bytes(value: &Self::Value) -> usize {
        size_of_val(&**value)
    }

    fn key(event: &Event) -> Option<UserKey> {
        match event.change {
            Change::Follow { follower, .. } | Change::Unfollow { follower, .. } => Some(follower),
            _ => None,
        }
    }

    fn apply(&self, followees: Self::Value, event: &Event) -> Option<Self::Value> {
        let mut followees = followees.to_vec();
        match event.change {
            Change::Follow { followee, .. } => {
                followees.insert(followees.binary_search(&followee).err()?, followee);
            }
            Change::Unfollow { followee, .. } => {
                followees.remove(followees.binary_search(&followee).ok()?);
            }
            _ => {}
        }
        Some(followees.into())
    }

    async fn load(&self, store: &dyn Store, keys: Vec<UserKey>) -> Result<Seen<Vec<Self::Value>>> {
        Ok(store.followees(keys).await?.map(|lists| lists.into_iter().map(Into::into).collect()))
    }
}
