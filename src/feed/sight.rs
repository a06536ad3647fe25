//! Turns posts into what one viewer is shown. No post reaches an answer to a read any other way.

use std::sync::Arc;

use super::Feed;
use crate::metrics::cost;
use crate::model::{Facts, Position, PostId, Reader, Relation, Sighting, UserId};
use crate::store::Result;
use crate::view::{Now, Render, RenderedAuthor, RenderedPost};

/// Whoever makes a read.
pub struct Viewer<'a> {
    pub id: &'a UserId,
    /// The barrier that the read passed.
    pub now: Position,
    pub is_stale: bool,
    /// `None` for someone who has never been mentioned.
    pub reader: Option<Arc<Reader>>,
}

impl Viewer<'_> {
    pub fn sees<T>(&self, value: T) -> Read<T> {
        Read { value, is_stale: self.is_stale }
    }
}

/// The answer to a read that the view's caches may have served.
#[derive(Debug)]
pub struct Read<T> {
    pub value: T,
    /// The store did not answer, so it may lack the latest writes.
    pub is_stale: bool,
}

impl<T> Read<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Read<U> {
        Read { value: change(self.value), is_stale: self.is_stale }
    }
}

/// A post as one viewer is shown it.
#[derive(Clone, Debug)]
pub struct Item {
    pub post: RenderedPost,
    pub author: RenderedAuthor,
    pub liked: bool,
    pub is_own: bool,
}

impl Item {
    pub fn new(seen: &Sighting, render: Render) -> Self {
        Self {
            post: RenderedPost::new(&seen.post, render),
            author: RenderedAuthor::new(&seen.author, render),
            liked: seen.liked,
            is_own: seen.to_author == Relation::Own,
        }
    }
}

pub type Rule = fn(Facts) -> bool;

impl Feed {
    pub async fn viewer<'a>(&self, id: &'a UserId) -> Result<Viewer<'a>> {
        let Now { position: now, is_stale } = self.view.barrier().await?;
        let reader = match self.view.user_key(id).await? {
            Some(key) => Some(self.view.reader(key).await?),
            None => None,
        };
        cost::note(|cost| cost.followees = reader.as_ref().map_or(0, |it| it.followees.len()));
        Ok(Viewer { id, now, is_stale, reader })
    }

    /// Those of the posts that exist and pass the rule, in order.
    pub async fn show(&self, viewer: &Viewer<'_>, ids: &[PostId], rule: Rule) -> Result<Vec<Item>> {
        let posts = self.view.posts(ids).await?.into_iter().flatten().collect();
        self.filter(viewer, posts, rule).await
    }

    /// Judges each post by the facts of one moment. Mixing moments could show a follower who was
    /// just removed an edit that was made afterwards. The caches are read at slightly different
    /// times, so when they cannot vouch for one moment, one snapshot of the store decides instead.
    pub(super) async fn filter(
        &self,
        viewer: &Viewer<'_>,
        posts: Vec<RenderedPost>,
        rule: Rule,
    ) -> Result<Vec<Item>> {
        let knows_all = |reader: &&Reader| {
            reader.blocked.is_some()
                || posts.iter().all(|post| reader.relation(post.author).is_some())
        };
        if let Some(reader) = viewer.reader.as_deref().filter(knows_all) {
            let keys: Vec<_> = posts.iter().map(|post| post.author).collect();
            let authors = self.view.accounts(&keys).await?;
            let likes = self.view.liked(reader, &posts).await?;
            if self.view.is_unchanged(viewer.now, reader.key, &keys) {
                let mut items = Vec::with_capacity(posts.len());
                for ((post, author), liked) in posts.into_iter().zip(authors).zip(likes) {
                    if rule(facts(reader, &post, &author)) {
                        items.push(Item { is_own: post.author == reader.key, post, author, liked });
                    }
                }
                return Ok(items);
            }
        }
        if posts.is_empty() {
            return Ok(Vec::new());
        }
        let seen =
            self.store.sightings(viewer.id, posts.iter().map(|post| post.id).collect()).await?;
        let shown = seen.iter().filter(|seen| rule(seen.facts()));
        Ok(shown.map(|seen| Item::new(seen, self.view.render)).collect())
    }
}

fn facts(reader: &Reader, post: &RenderedPost, author: &RenderedAuthor) -> Facts {
    let relation = |user| reader.relation(user).unwrap_or(Relation::Blocked);
    Facts {
        visibility: post.visibility,
        author: author.state,
        to_author: relation(post.author),
        to_answered: post.answered.map(relation),
    }
}
