//! Profiles, and lists of users.

use super::page::{Page, fill_from_store};
use super::{Feed, Read, Requester};
use crate::model::{
    PostRef, Profile, Reaction, ReactionPlace, SourceKey, UserId, UserKey, UserList,
};
use crate::store::Result;

impl Feed {
    /// `None` if the viewer may not see the user.
    pub async fn profile(&self, viewer: Requester<'_>, user: &UserId) -> Result<Option<Profile>> {
        let (_, profile) = self.stored_profile(viewer, user).await?;
        Ok(profile.shown())
    }

    /// Returns the user's key and profile, without checking whether the viewer may see it. Someone
    /// who has never been named has no key.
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
        self.neighbours(viewer, key, list, after, limit).await.map(Some)
    }

    /// The users in the list of a user or a channel, if the viewer may see them.
    pub(super) async fn neighbours(
        &self,
        viewer: Requester<'_>,
        owner: SourceKey,
        list: UserList,
        after: Option<UserKey>,
        limit: usize,
    ) -> Result<Page<(UserKey, Profile), UserKey>> {
        let viewer_key = self.view.user_key(viewer.context, viewer.id).await?;
        let read = |after, count| async move {
            self.store
                .admit(viewer.context)
                .await?
                .neighbours(owner, list, viewer_key, after, count)
                .await
        };
        fill_from_store(after, limit, read, |user| user.shown_in(list)).await
    }

    /// Those of the users whom the viewer may see, in order.
    pub async fn profiles(
        &self,
        viewer: Requester<'_>,
        users: Vec<UserId>,
    ) -> Result<Vec<Profile>> {
        let viewer_key = self.view.user_key(viewer.context, viewer.id).await?;
        let profiles = self.store.admit(viewer.context).await?.profiles(users, viewer_key).await?;
        Ok(profiles.into_iter().filter_map(Profile::shown).collect())
    }

    /// Returns a page of those who like or have reposted the post, latest first, or `None` if the user may
    /// not know.
    pub async fn reactors(
        &self,
        user: Requester<'_>,
        post: &PostRef,
        reaction: Reaction,
        after: Option<ReactionPlace>,
        limit: usize,
    ) -> Result<Read<Option<Page<(ReactionPlace, Profile), ReactionPlace>>>> {
        let viewer = self.viewer(user).await?;
        let Some(item) = self.show_target(&viewer, post).await?.filter(|item| !item.is_outsider)
        else {
            return Ok(viewer.answer(None));
        };
        let (post, viewer_key) = (item.post.id, viewer.reader.as_ref().map(|reader| reader.key));
        let read = |after, count| async move {
            self.store
                .admit(user.context)
                .await?
                .reactors(post, reaction, viewer_key, after, count)
                .await
        };
        let shown = |user: Profile| user.is_shown_for(reaction).then_some(user);
        Ok(viewer.answer(Some(fill_from_store(after, limit, read, shown).await?)))
    }
}
