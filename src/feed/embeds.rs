//! The originals of a batch's reposts, the posts that it quotes, and the other reposts that it would repeat.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Feed, Item, Viewer};
use crate::model::{
    Facts, PostId, Reader, RepostWindow, Rival, Rivals, Rule, ShardLevel, Span, UserKey,
};
use crate::store::Result;
use crate::view::{Dependencies, RenderedPost};

/// Searching the followees for a user costs about as much as so many lookups among reposters.
const LOOKUPS_PER_SEARCH: usize = 2;
/// Few pages search more shards than this.
const USUAL_SHARDS: usize = 32;

#[derive(Default)]
pub struct Embeds {
    /// Those that are not deleted, in the order of their ids.
    items: Vec<Item>,
    /// The facts of each of those items.
    facts: Vec<Facts>,
    rivals: Rivals,
}

/// Those who may have made a rival within the span, and whose keys belong to one shard.
struct Search<'a> {
    users: &'a [UserKey],
    span: Span,
}

impl Search<'_> {
    fn add_rivals(
        &self,
        original: PostId,
        reposters: &HashMap<UserKey, PostId>,
        rivals: &mut Vec<Rival>,
    ) {
        let Self { users, span } = self;
        let rival = |(&author, &repost)| Rival { original, repost, author };
        if reposters.len() * LOOKUPS_PER_SEARCH < users.len() {
            let recent = reposters.iter().map(rival).filter(|it| span.contains(it.repost));
            rivals.extend(recent.filter(|it| users.binary_search(&it.author).is_ok()));
        } else {
            let of_users = users.iter().filter_map(|user| reposters.get_key_value(user));
            rivals.extend(of_users.map(rival).filter(|it| span.contains(it.repost)));
        }
    }
}

impl Embeds {
    pub fn are_needed_by(posts: &[RenderedPost]) -> bool {
        posts.iter().any(|post| post.original().or(post.quoted()).is_some())
    }

    fn find(&self, id: PostId) -> Option<(&Item, Facts)> {
        let index = self.items.binary_search_by_key(&id, |item| item.post.id).ok()?;
        self.items.get(index).zip(self.facts.get(index).copied())
    }

    /// Returns whether the item passes the rule, and if so, gives it the posts that it embeds.
    pub fn admit(&self, item: &mut Item, facts: Facts, rule: &Rule) -> bool {
        let Some(id) = item.post.original() else {
            self.add_quoted(item);
            return rule.admits(facts);
        };
        let Some((original, original_facts)) = self.find(id) else { return false };
        let is_admitted =
            rule.admits_repost((item.post.id, facts), (id, original_facts), &self.rivals);
        if is_admitted {
            self.add_quoted(item.embedded.original.insert(original.clone().into()));
        }
        is_admitted
    }

    fn add_quoted(&self, item: &mut Item) {
        if let Some((quoted, facts)) = item.post.quoted().and_then(|id| self.find(id)) {
            item.embedded.quoted = facts.is_visible().then(|| quoted.clone().into());
        }
    }
}

impl Feed {
    /// Returns `None` if the caches cannot judge the posts for this reader.
    pub(super) async fn embeds(
        &self,
        viewer: &Viewer<'_>,
        reader: &Reader,
        posts: &[RenderedPost],
        rule: &Rule,
        dependencies: &mut Dependencies,
    ) -> Result<Option<Embeds>> {
        let mut reposts = Vec::with_capacity(posts.len());
        reposts.extend(posts.iter().filter_map(|post| Some((post.original()?, post.id))));
        let originals = reposts.iter().map(|&(original, _)| original).collect();
        let mut embedded = self.distinct_posts(viewer, originals).await?;
        dependencies.posts.extend(embedded.iter().map(|original| original.id));
        let rivals = match rule.home {
            Some(window) => self.rivals(viewer, reader, &reposts, &embedded, window).await?,
            None => Vec::new(),
        };
        dependencies.accounts.extend(rivals.iter().map(|rival| rival.author));
        let rivals = self.rivals_in_feed(viewer, reader, rivals).await?;

        let quoted = posts.iter().chain(&embedded).filter_map(RenderedPost::quoted);
        let quoted = self.distinct_posts(viewer, quoted.collect()).await?;
        embedded.extend(quoted);
        embedded.sort_by_key(|post| post.id);
        embedded.dedup_by_key(|post| post.id);
        let hydrated = self.hydrate(viewer, reader, &embedded, dependencies).await?;
        let items = hydrated.map(|hydrated| hydrated.items(reader, embedded));
        Ok(items.map(|(items, facts)| Embeds { items, facts, rivals }))
    }

    /// Those of the posts that are not deleted, each once, in the order of their ids.
    async fn distinct_posts(
        &self,
        viewer: &Viewer<'_>,
        mut ids: Vec<PostId>,
    ) -> Result<Vec<RenderedPost>> {
        ids.sort_unstable();
        ids.dedup();
        Ok(self.view.posts(viewer.context, &ids).await?.into_iter().flatten().collect())
    }

    /// The reposts of these originals, by the reader and by their followees, that may lie in the window of one of
    /// the `reposts`, which are pairs of an original and its repost. For each original it looks at no more than
    /// one shard for each followee, however often that post was reposted.
    async fn rivals(
        &self,
        viewer: &Viewer<'_>,
        reader: &Reader,
        reposts: &[(PostId, PostId)],
        originals: &[RenderedPost],
        window: RepostWindow,
    ) -> Result<Vec<Rival>> {
        let has_several_reposts = |original: &RenderedPost| original.counts.reposts > 1;
        if !originals.iter().any(has_several_reposts) {
            return Ok(Vec::new());
        }
        let (lower, higher) =
            reader.followees.split_at(reader.followees.partition_point(|&it| it < reader.key));
        let near = [lower, &[reader.key], higher].concat();
        let (mut shards, mut searches) =
            (Vec::with_capacity(USUAL_SHARDS), Vec::with_capacity(USUAL_SHARDS));
        for original in originals.iter().filter(|original| has_several_reposts(original)) {
            let of_original = reposts.iter().filter(|&&(it, _)| it == original.id);
            let Some(span) = window.before_any(of_original.map(|&(_, id)| id)) else { continue };
            let level = ShardLevel::for_search(near.len(), original.counts.reposts);
            let mut rest = &near[..];
            while let Some(&first) = rest.first() {
                let shard = level.shard(original.id, first);
                let last_key = *shard.keys().end();
                let users;
                (users, rest) = rest.split_at(rest.partition_point(|it| it.get() <= last_key));
                shards.push(shard);
                searches.push(Search { users, span });
            }
        }
        let search_all = |found: &[&Arc<_>]| {
            let mut rivals = Vec::with_capacity(reposts.len());
            for ((shard, search), reposters) in shards.iter().zip(&searches).zip(found) {
                search.add_rivals(shard.post, reposters, &mut rivals);
            }
            rivals
        };
        self.view.read_reposters(viewer.context, &shards, search_all).await
    }

    /// Leaves out the rivals whose authors are muted, suspended or otherwise not in the reader's feed.
    async fn rivals_in_feed(
        &self,
        viewer: &Viewer<'_>,
        reader: &Reader,
        rivals: Vec<Rival>,
    ) -> Result<Rivals> {
        let authors: Vec<_> = rivals.iter().map(|rival| rival.author).collect();
        let accounts = self.view.accounts(viewer.context, &authors).await?;
        Ok(Rivals::new(rivals.into_iter().zip(accounts).filter_map(|(rival, account)| {
            Some((rival, account.state, reader.relation(rival.author)?))
        })))
    }
}
