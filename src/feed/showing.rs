//! Turns posts into what one viewer is shown. Every post that a read returns passes through here.

use std::borrow::Cow;

use super::embeds::Embeds;
use super::{Feed, Item, Viewer};
use crate::model::{AccountState, Embedded, Facts, PostId, Reader, Relation, Root, Rule};
use crate::store::{Result, StoreError};
use crate::view::{Dependencies, Outline, Reacted, RenderedAuthor, RenderedPost};

/// Once a page has passed over this many hidden candidates, it asks the store which further ones are
/// visible before it loads their content.
const SCREEN_AFTER: usize = 16;

/// What the caches hold about some posts, in the order of those posts.
pub(super) struct Hydrated {
    authors: Vec<RenderedAuthor>,
    reacted: Vec<Reacted>,
    /// Only the replies have one.
    roots: Vec<Root>,
}

/// The facts that decide whether the reader sees a post, but not whether it is in their feed. A reply takes the next of
/// the `roots`.
fn visibility_facts(
    reader: &Reader,
    post: Outline,
    author: AccountState,
    roots: &mut impl Iterator<Item = Root>,
) -> Facts {
    let relation = |user| reader.relation(user).unwrap_or(Relation::Blocked);
    Facts {
        visibility: post.visibility,
        to_answered: post.parent.map(|parent| relation(parent.author)),
        root: post.parent.and_then(|_| roots.next()),
        is_outsider: reader.is_outsider(post.private_channel),
        ..Facts::of_public_post(author, relation(post.author))
    }
}

impl Hydrated {
    /// Returns an item for each post, and the facts of each. The items embed nothing yet.
    pub fn items(self, reader: &Reader, posts: Vec<RenderedPost>) -> (Vec<Item>, Vec<Facts>) {
        let mut roots = self.roots.into_iter();
        let facts_of = |(post, author): (&RenderedPost, &RenderedAuthor)| Facts {
            follows_channel: reader.follows_any(post.channels()),
            kind: post.kind,
            ..visibility_facts(reader, post.outline(), author.state, &mut roots)
        };
        let facts: Vec<_> = posts.iter().zip(&self.authors).map(facts_of).collect();
        let parts = posts.into_iter().zip(self.authors).zip(self.reacted).zip(&facts);
        let items = parts.map(|(((post, author), reacted), facts)| Item {
            reason: facts.reason(post.original().is_some()),
            is_outsider: facts.is_outsider,
            embedded: Embedded::NOTHING,
            post,
            author,
            reacted,
        });
        (items.collect(), facts)
    }
}

impl Feed {
    /// Leaves out the posts that fail the rule and are not in memory, without loading their content.
    /// It costs a read of the store, so it is done only for a page that meets many hidden posts.
    pub(super) async fn screen<'a>(
        &self,
        viewer: &Viewer<'_>,
        ids: &'a [PostId],
        rule: &Rule,
        passed_over: usize,
    ) -> Result<Cow<'a, [PostId]>> {
        if passed_over < SCREEN_AFTER {
            return Ok(ids.into());
        }
        let missing: Vec<_> = ids.iter().copied().filter(|&id| !self.view.has_post(id)).collect();
        if missing.is_empty() {
            return Ok(ids.into());
        }
        let mut hidden =
            self.store.admit(viewer.context).await?.hidden(viewer.id, missing, *rule).await?;
        hidden.sort_unstable();
        Ok(ids.iter().copied().filter(|id| hidden.binary_search(id).is_err()).collect())
    }

    /// Returns the visibility facts of each of these roots for the reader.
    pub async fn roots(
        &self,
        viewer: &Viewer<'_>,
        reader: &Reader,
        ids: &[PostId],
        dependencies: &mut Dependencies,
    ) -> Result<Vec<Root>> {
        let found =
            self.view.roots(viewer.context, ids).await?.into_iter().collect::<Option<Vec<_>>>();
        let found = found.ok_or_else(|| StoreError::new("a thread has no first post"))?;
        let authors: Vec<_> = found.iter().map(|&(author, _)| author).collect();
        let states = self.view.account_states(viewer.context, &authors).await?;
        dependencies.accounts.extend(authors);
        dependencies.posts.extend(ids);
        let root = |((&id, (author, visibility)), state): ((_, _), _)| {
            // The relation is unknown only for a stranger who may be blocked or muted. Neither hides
            // the replies, so the difference does not matter here.
            let to_author = reader.relation(author).unwrap_or(Relation::Stranger);
            Root { id, visibility, author: state, to_author }
        };
        Ok(ids.iter().zip(found).zip(states).map(root).collect())
    }

    /// Returns `None` if the reader has too many blocks or mutes for the caches to judge the posts.
    pub(super) async fn hydrate(
        &self,
        viewer: &Viewer<'_>,
        reader: &Reader,
        posts: &[RenderedPost],
        dependencies: &mut Dependencies,
    ) -> Result<Option<Hydrated>> {
        if !reader.knows_every_relation()
            && posts.iter().any(|it| reader.relation(it.author).is_none())
        {
            return Ok(None);
        }
        let first = dependencies.accounts.len();
        dependencies.accounts.extend(posts.iter().map(|post| post.author));
        let authors = self.view.accounts(viewer.context, &dependencies.accounts[first..]).await?;
        let reacted = self.view.reacted(viewer.context, reader, posts).await?;
        let root_ids: Vec<_> = posts.iter().filter_map(|it| Some(it.parent?.root)).collect();
        let mut roots = Vec::new();
        if !root_ids.is_empty() {
            // Boxed, so that a page without replies does not carry this future's state.
            roots = Box::pin(self.roots(viewer, reader, &root_ids, dependencies)).await?;
        }
        Ok(Some(Hydrated { authors, reacted, roots }))
    }

    /// The visibility facts of each post as of one moment, or `None` for one that is deleted. No post is a repost. The
    /// whole result is `None` if the caches cannot tell, for the reasons that [`Self::filter`] gives.
    pub(super) async fn facts_of_posts(
        &self,
        viewer: &Viewer<'_>,
        reader: &Reader,
        ids: &[PostId],
    ) -> Result<Option<Vec<Option<Facts>>>> {
        let posts = self.view.outlines(viewer.context, ids).await?;
        let authors: Vec<_> = posts.iter().flatten().map(|post| post.author).collect();
        if !reader.knows_every_relation() && authors.iter().any(|&it| reader.relation(it).is_none())
        {
            return Ok(None);
        }
        let mut states = self.view.account_states(viewer.context, &authors).await?.into_iter();
        let mut dependencies = Dependencies { accounts: authors, posts: Vec::new() };
        let root_ids: Vec<_> =
            posts.iter().flatten().filter_map(|it| Some(it.parent?.root)).collect();
        let mut roots = self.roots(viewer, reader, &root_ids, &mut dependencies).await?.into_iter();
        let facts = |post: Option<Outline>| {
            Some(visibility_facts(reader, post?, states.next()?, &mut roots))
        };
        let is_of_one_moment = self.view.is_unchanged(viewer.now, reader, &dependencies);
        Ok(is_of_one_moment.then(|| posts.into_iter().map(facts).collect()))
    }

    /// Those of the posts that exist and pass the rule, in order.
    pub async fn show(
        &self,
        viewer: &Viewer<'_>,
        ids: &[PostId],
        rule: &Rule,
    ) -> Result<Vec<Item>> {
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
        rule: &Rule,
    ) -> Result<Vec<Item>> {
        let mut dependencies = Dependencies::default();
        if let Some(reader) = viewer.reader.as_deref()
            && let Some(hydrated) = self.hydrate(viewer, reader, &posts, &mut dependencies).await?
            && let Some(embeds) = match Embeds::are_needed_by(&posts) {
                // Boxed, so that a page without reposts and quotes does not carry this future's state.
                true => {
                    Box::pin(self.embeds(viewer, reader, &posts, rule, &mut dependencies)).await?
                }
                false => Some(Embeds::default()),
            }
            && self.view.is_unchanged(viewer.now, reader, &dependencies)
        {
            // An item is large, so they are judged where they lie and not moved to a second list.
            let (mut items, facts) = hydrated.items(reader, posts);
            let mut facts = facts.into_iter();
            items.retain_mut(|item| facts.next().is_some_and(|it| embeds.admit(item, it, rule)));
            return Ok(items);
        }
        if posts.is_empty() {
            return Ok(Vec::new());
        }
        let ids = posts.iter().map(|post| post.id).collect();
        let loaded = self
            .store
            .admit(viewer.context)
            .await?
            .posts_with_viewer(viewer.id, ids, *rule)
            .await?;
        Ok(loaded.iter().map(|post| Item::new(post, self.view.render)).collect())
    }
}
