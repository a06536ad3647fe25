//! Reads about one user: their profile, their posts and their side of the graph.

use super::Feed;
use super::merge::Newest;
use super::page::{Filler, Page};
use crate::model::{Profile, Span, UserId, UserKey};
use crate::store::{Result, Side};
use crate::view::Source;

#[derive(Debug, Default)]
pub struct UserPage {
    pub users: Vec<Profile>,
    /// The key that the next page comes after. `None` at the end.
    pub rest: Option<UserKey>,
}

impl Feed {
    pub async fn profile(&self, user: &UserId, viewer: &UserId) -> Result<Profile> {
        let stored = match self.view.user_key(user).await? {
            Some(key) => self.store.profile(key, self.view.user_key(viewer).await?).await?,
            None => None,
        };
        Ok(stored.unwrap_or_else(|| Profile::unseen(user.clone())))
    }

    pub async fn posts_of(&self, author: &UserId, span: Span, limit: usize) -> Result<Page> {
        let now = self.view.barrier();
        let Some(author) = self.view.user_key(author).await? else { return Ok(Page::default()) };
        let mut filler = Filler::new(span.through(now), limit);
        while let Some((span, count)) = filler.wanted() {
            let mut candidates = Newest::new(span, count);
            candidates.merge(vec![Source::any_post_of(author)], &self.view, &*self.store).await?;
            filler.take(&candidates, self.view.posts(candidates.ids()).await?);
        }
        Ok(filler.finish())
    }

    pub async fn neighbours(
        &self,
        user: &UserId,
        side: Side,
        viewer: &UserId,
        after: Option<UserKey>,
        limit: usize,
    ) -> Result<UserPage> {
        let Some(user) = self.view.user_key(user).await? else { return Ok(UserPage::default()) };
        let viewer = self.view.user_key(viewer).await?;
        let mut found = self.store.neighbours(user, side, viewer, after, limit + 1).await?;
        let has_more = found.len() > limit;
        found.truncate(limit);
        let rest = found.last().filter(|_| has_more).map(|(key, _)| *key);
        Ok(UserPage { users: found.into_iter().map(|(_, profile)| profile).collect(), rest })
    }
}
