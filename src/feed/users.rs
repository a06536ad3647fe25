//! Profiles, and lists of users.

use super::page::{Filler, Page};
use super::{Feed, Requester};
use crate::model::{Profile, UserId, UserKey, UserList};
use crate::store::Result;

impl Feed {
    /// `None` if the viewer may not see the user.
    pub async fn profile(&self, viewer: Requester<'_>, user: &UserId) -> Result<Option<Profile>> {
        let (_, profile) = self.stored_profile(viewer, user).await?;
        Ok(profile.shown())
    }

    /// Returns the user's key and profile, without checking whether the viewer may see it. Someone
    /// who has never been mentioned has no key.
    pub(super) async fn stored_profile(
        &self,
        viewer: Requester<'_>,
        user: &UserId,
    ) -> Result<(Option<UserKey>, Profile)> {
        let Some(key) = self.view.user_key(viewer.context, user).await? else {
            return Ok((None, Profile::unknown(user.clone())));
        };
        Ok((
            Some(key),
            self.store
                .admit(viewer.context)
                .await?
                .profile(key, self.view.user_key(viewer.context, viewer.id).await?)
                .await?,
        ))
    }

    /// Returns a page of one of the owner's lists, in key order from above `after`, or `None` if the
    /// viewer may not see the list.
    pub async fn users(
        &self,
        viewer: Requester<'_>,
        owner: &UserId,
        list: UserList,
        after: Option<UserKey>,
        limit: usize,
    ) -> Result<Option<Page<(UserKey, Profile), UserKey>>> {
        let (key, owner) = self.stored_profile(viewer, owner).await?;
        let Some(key) = key.filter(|_| !owner.account.state.erasing) else {
            return Ok(Some(Page::default()));
        };
        if !owner.shows_list(list) {
            return Ok(None);
        }
        let viewer_key = self.view.user_key(viewer.context, viewer.id).await?;
        let mut filler = Filler::new(limit, |(key, _)| *key);
        while let Some(count) = filler.wanted() {
            let after = filler.reached().or(after);
            let found = self
                .store
                .admit(viewer.context)
                .await?
                .neighbours(key, list, viewer_key, after, count)
                .await?;
            let (candidates, reached) = (found.len(), found.get(count - 1).map(|(key, _)| *key));
            let shown =
                found.into_iter().filter_map(|(key, user)| Some((key, user.shown_in(list)?)));
            filler.take(shown.collect(), candidates, reached);
        }
        Ok(Some(filler.finish()))
    }
}
