//! Posts by id and by author.

use super::Feed;
use super::merge::Newest;
use super::page::{Filler, Page};
use super::viewer::{Item, Read, Requester, Rule, Viewer};
use crate::model::{Facts, PostId, PostRef, Span, UserId};
use crate::store::Result;
use crate::view::Source;

/// Where a walk through an author's posts stands. A cursor carries one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProfileWalk {
    /// The last post of the page before.
    pub last: Option<PostId>,
    pub with_replies: bool,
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
        self.show(viewer, &ids, Facts::is_visible).await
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
        let rule: Rule = match walk.with_replies {
            true => Facts::is_visible,
            false => |facts| facts.is_visible() && facts.to_answered.is_none(),
        };
        let span = Span::ALL.through(viewer.now).below(walk.last);
        let source = if profile.edges.is_self {
            Source::own_posts_of(author)
        } else {
            Source::any_post_of(author)
        };
        let mut filler = Filler::of_posts(limit);
        while let Some(count) = filler.wanted() {
            let mut found = Newest::new(span.below(filler.reached()), count);
            found.merge(vec![source], viewer.context, &self.view, &self.store).await?;
            let ids = self.screen(&viewer, found.ids(), rule, &filler).await?;
            let shown = self.show(&viewer, &ids, rule).await?;
            filler.take(shown, found.ids().len(), found.reached_in(span));
        }
        Ok(viewer.answer(Some(filler.finish())))
    }
}
