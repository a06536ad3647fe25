//! Posts by id and by author.

use super::merge::Newest;
use super::page::{Filler, Page};
use super::{Feed, Item, Read, Requester, Viewer};
use crate::model::{Filter, PostId, PostList, PostRef, Rule, Span, UserId};
use crate::store::Result;
use crate::view::Source;

/// Where a walk through an author's posts stands. A cursor carries one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProfileWalk {
    /// The last post of the page before.
    pub last: Option<PostId>,
    pub filter: Filter,
}

impl Feed {
    /// Those of the posts that the user may see, each once and in the order asked for.
    pub async fn posts(&self, user: Requester<'_>, posts: &[PostRef]) -> Result<Read<Vec<Item>>> {
        let viewer = self.viewer(user).await?;
        Ok(viewer.answer(self.show_by_ref(&viewer, posts).await?))
    }

    pub(super) async fn show_by_ref(
        &self,
        viewer: &Viewer<'_>,
        posts: &[PostRef],
    ) -> Result<Vec<Item>> {
        let external = posts.iter().filter_map(|post| match post {
            PostRef::External(id) => Some(id.clone()),
            PostRef::Id(_) => None,
        });
        let external: Vec<_> = external.collect();
        let found = if external.is_empty() {
            Vec::new()
        } else {
            self.store.admit(viewer.context).await?.find_posts(external).await?
        };
        let (mut found, mut ids) = (found.into_iter(), Vec::new());
        for post in posts {
            let id = match post {
                PostRef::Id(id) => Some(*id),
                PostRef::External(_) => found.next().flatten(),
            };
            ids.extend(id.filter(|id| !ids.contains(id)));
        }
        self.show(viewer, &ids, &Rule::VISIBLE).await
    }

    /// Returns a page of the author's posts, newest first, or `None` if the user may not see the
    /// author.
    pub async fn posts_of(
        &self,
        user: Requester<'_>,
        author: &UserId,
        walk: ProfileWalk,
        limit: usize,
    ) -> Result<Read<Option<Page>>> {
        let viewer = self.viewer(user).await?;
        let (key, profile) = self.stored_profile(user, author).await?;
        let Some(author) = key.filter(|_| profile.shows_posts()) else {
            return Ok(viewer.answer(profile.shown().map(|_| Page::default())));
        };
        let list =
            PostList { has_private_posts: profile.edges.is_self, ..PostList::for_others(author) };
        let page =
            self.list_page(&viewer, list, walk.filter, Span::ALL.below(walk.last), limit).await?;
        Ok(viewer.answer(Some(page)))
    }

    /// The newest posts of one source's list that are in the span, and that the viewer may see.
    pub(super) async fn list_page(
        &self,
        viewer: &Viewer<'_>,
        list: PostList,
        filter: Filter,
        span: Span,
        limit: usize,
    ) -> Result<Page> {
        // A post may be made private after the list is read, so the rule must check that again.
        let rule = Rule { home: None, filter, has_private_posts: list.has_private_posts };
        let span = span.through(viewer.now);
        let mut filler = Filler::of_posts(limit);
        while let Some(count) = filler.wanted() {
            let mut found = Newest::new(span.below(filler.reached()), count);
            let sources = filter.lists(list).map(Source::all_of).collect();
            found.merge(sources, viewer.context, &self.view, &self.store).await?;
            let ids = self.screen(viewer, found.ids(), &rule, filler.hidden()).await?;
            let shown = self.show(viewer, &ids, &rule).await?;
            filler.take(shown, found.ids().len(), found.reached_in(span));
        }
        Ok(filler.finish())
    }

    /// The post that the viewer means by this one, which for a repost is its original. `None` if they may
    /// not see it.
    pub(super) async fn show_target(
        &self,
        viewer: &Viewer<'_>,
        post: &PostRef,
    ) -> Result<Option<Item>> {
        let item = self.show_by_ref(viewer, std::slice::from_ref(post)).await?.pop();
        Ok(item.map(|item| item.target().clone()))
    }
}
