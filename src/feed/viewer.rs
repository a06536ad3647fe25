//! Turns posts into what one viewer is shown. Every post that a read returns passes through here.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Feed, Filler};
use crate::model::{
    Facts, Position, PostId, PostWithViewer, Reader, Relation, Root, UserId, UserKey,
};
use crate::overload::Context;
use crate::store::{Result, StoreError};
use crate::view::{Now, Render, RenderedAuthor, RenderedPost};

/// Once a page has passed over this many hidden candidates, it asks the store which further ones are
/// visible before it loads their content.
const SCREEN_AFTER: usize = 16;

/// The user who asks, with their request's context.
#[derive(Clone, Copy)]
pub struct Requester<'a> {
    pub id: &'a UserId,
    pub context: &'a Context,
}

impl<'a> Requester<'a> {
    /// For a read that the node makes in a user's name, and not at their request.
    pub fn in_background(id: &'a UserId) -> Self {
        Self { id, context: Context::background() }
    }
}

/// A requester whose read has passed the barrier.
pub struct Viewer<'a> {
    pub id: &'a UserId,
    pub context: &'a Context,
    /// The position at which the read passed the barrier.
    pub now: Position,
    pub is_stale: bool,
    /// `None` for someone who has never been mentioned.
    pub reader: Option<Arc<Reader>>,
}

impl Viewer<'_> {
    pub fn answer<T>(&self, value: T) -> Read<T> {
        Read { value, is_stale: self.is_stale }
    }
}

/// The answer to a read that the view's caches may have served.
#[derive(Debug)]
pub struct Read<T> {
    pub value: T,
    /// The store did not answer, so the value may lack the latest writes.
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
    pub fn new(loaded: &PostWithViewer, render: Render) -> Self {
        Self {
            post: RenderedPost::new(&loaded.post, render),
            author: RenderedAuthor::new(&loaded.author, render),
            liked: loaded.liked,
            is_own: loaded.is_own,
        }
    }
}

/// The first posts of some threads. Both lists are in the order in which the roots were asked for.
pub struct Roots {
    pub facts: Vec<Root>,
    pub authors: Vec<UserKey>,
}

pub type Rule = fn(Facts) -> bool;

impl Feed {
    pub async fn viewer<'a>(&self, Requester { id, context }: Requester<'a>) -> Result<Viewer<'a>> {
        let Now { position: now, is_stale } = self.view.barrier().await?;
        let reader = match self.view.user_key(context, id).await? {
            Some(key) => Some(self.view.reader(context, key).await?),
            None => None,
        };
        context
            .note_cost(|cost| cost.followees = reader.as_ref().map_or(0, |it| it.followees.len()));
        Ok(Viewer { id, context, now, is_stale, reader })
    }

    /// Leaves out the posts that fail the rule and are not in memory, without loading their content.
    /// It costs a read of the store, so it is done only for a page that meets many hidden posts.
    pub(super) async fn screen<'a>(
        &self,
        viewer: &Viewer<'_>,
        ids: &'a [PostId],
        rule: Rule,
        page: &Filler<Item, PostId>,
    ) -> Result<Cow<'a, [PostId]>> {
        if page.hidden() < SCREEN_AFTER {
            return Ok(ids.into());
        }
        let mut hidden: Vec<_> =
            ids.iter().copied().filter(|&id| !self.view.has_post(id)).collect();
        if !hidden.is_empty() {
            let mut facts = self
                .store
                .admit(viewer.context)
                .await?
                .facts(viewer.id, hidden.clone())
                .await?
                .into_iter();
            hidden.retain(|_| facts.next().flatten().is_some_and(|facts| !rule(facts)));
            hidden.sort_unstable();
        }
        Ok(ids.iter().copied().filter(|id| hidden.binary_search(id).is_err()).collect())
    }

    /// Returns the visibility facts of each of these roots for the reader, and the roots' authors.
    pub async fn roots(
        &self,
        viewer: &Viewer<'_>,
        reader: &Reader,
        ids: &[PostId],
    ) -> Result<Roots> {
        let found =
            self.view.roots(viewer.context, ids).await?.into_iter().collect::<Option<Vec<_>>>();
        let found = found.ok_or_else(|| StoreError::new("a thread has no first post"))?;
        let authors: Vec<_> = found.iter().map(|&(author, _)| author).collect();
        let accounts = self.view.accounts(viewer.context, &authors).await?;
        let root = |((&id, (author, visibility)), account): ((_, _), RenderedAuthor)| {
            // The relation is unknown only for a stranger who may be blocked. A block with the root's
            // author does not hide the replies, so the difference does not matter here.
            let to_author = reader.relation(author).unwrap_or(Relation::Stranger);
            Root { id, visibility, author: account.state, to_author }
        };
        Ok(Roots { facts: ids.iter().zip(found).zip(accounts).map(root).collect(), authors })
    }

    /// Those of the posts that exist and pass the rule, in order.
    pub async fn show(&self, viewer: &Viewer<'_>, ids: &[PostId], rule: Rule) -> Result<Vec<Item>> {
        let posts = self.view.posts(viewer.context, ids).await?.into_iter().flatten().collect();
        self.filter(viewer, posts, rule).await
    }

    /// Keeps the posts that pass the rule, judged by the facts of one moment. Mixing moments could
    /// show a follower who was just removed an edit that was made afterwards. The caches are read at
    /// slightly different times, so if any of the facts may have changed meanwhile, one snapshot of
    /// the store decides instead.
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
            let mut keys: Vec<_> = posts.iter().map(|post| post.author).collect();
            let authors = self.view.accounts(viewer.context, &keys).await?;
            let likes = self.view.liked(viewer.context, reader, &posts).await?;
            let root_ids: Vec<_> = posts.iter().filter_map(|it| Some(it.parent?.root)).collect();
            let mut roots = Vec::new().into_iter();
            if !root_ids.is_empty() {
                // Boxed, so that a page without replies does not carry this future's state.
                let found = Box::pin(self.roots(viewer, reader, &root_ids)).await?;
                roots = found.facts.into_iter();
                keys.extend(found.authors);
            }
            if self.view.is_unchanged(viewer.now, reader.key, &keys, &root_ids) {
                let mut items = Vec::with_capacity(posts.len());
                for ((post, author), liked) in posts.into_iter().zip(authors).zip(likes) {
                    let root = post.parent.and_then(|_| roots.next());
                    if rule(facts(reader, &post, &author, root)) {
                        items.push(Item { is_own: post.author == reader.key, post, author, liked });
                    }
                }
                return Ok(items);
            }
        }
        if posts.is_empty() {
            return Ok(Vec::new());
        }
        let loaded = self
            .store
            .admit(viewer.context)
            .await?
            .posts_with_viewer(viewer.id, posts.iter().map(|post| post.id).collect(), rule)
            .await?;
        Ok(loaded.iter().map(|post| Item::new(post, self.view.render)).collect())
    }
}

fn facts(
    reader: &Reader,
    post: &RenderedPost,
    author: &RenderedAuthor,
    root: Option<Root>,
) -> Facts {
    let relation = |user| reader.relation(user).unwrap_or(Relation::Blocked);
    Facts {
        visibility: post.visibility,
        author: author.state,
        to_author: relation(post.author),
        to_answered: post.parent.map(|parent| relation(parent.author)),
        root,
    }
}
