//! Channels, their posts and their members.

use super::page::{Page, fill_from_store};
use super::{Feed, HomePage, Path, Read, Requester, Walk};
use crate::model::{Channel, ChannelId, ChannelKey, PostList, Profile, UserKey, UserList};
use crate::store::Result;

impl Feed {
    /// Returns the channel with its key, or `None` if the user may not see it. One that has never been
    /// named has no key.
    pub async fn channel(
        &self,
        user: Requester<'_>,
        id: &ChannelId,
    ) -> Result<Option<(Option<ChannelKey>, Channel)>> {
        let viewer = self.view.user_key(user.context, user.id).await?;
        let (key, channel) = self.store.admit(user.context).await?.channel(id, viewer).await?;
        Ok(channel.is_visible().then_some((key, channel)))
    }

    /// Returns the channel and a page of its posts, newest first, or `None` if the user may not see the channel.
    pub async fn channel_posts(
        &self,
        user: Requester<'_>,
        id: &ChannelId,
        walk: Walk,
        limit: usize,
    ) -> Result<Read<Option<(Channel, HomePage)>>> {
        let viewer = self.viewer(user).await?;
        let Some((key, channel)) = self.channel(user, id).await? else {
            return Ok(viewer.answer(None));
        };
        let page = match key.map(PostList::for_others) {
            Some(list) => self.list_page(&viewer, list, walk.filter, walk.span, limit).await?,
            None => Page::default(),
        };
        Ok(viewer.answer(Some((channel, HomePage::new(page, Path::Merged, walk, viewer.now)))))
    }

    /// Returns a page of the channel's members in key order, or `None` if the user may not see the channel.
    pub async fn members(
        &self,
        user: Requester<'_>,
        id: &ChannelId,
        after: Option<UserKey>,
        limit: usize,
    ) -> Result<Option<Page<(UserKey, Profile), UserKey>>> {
        Ok(match self.channel(user, id).await? {
            None => None,
            Some((None, _)) => Some(Page::default()),
            Some((Some(key), _)) => {
                Some(self.neighbours(user, key, UserList::Members, after, limit).await?)
            }
        })
    }

    /// A page of the channels that the user follows, in key order.
    pub async fn followed_channels(
        &self,
        user: Requester<'_>,
        after: Option<ChannelKey>,
        limit: usize,
    ) -> Result<Page<(ChannelKey, Channel), ChannelKey>> {
        let Some(key) = self.view.user_key(user.context, user.id).await? else {
            return Ok(Page::default());
        };
        let read = |after, count| async move {
            self.store.admit(user.context).await?.followed_channels(key, after, count).await
        };
        let shown =
            |channel: Channel| (channel.is_followed && channel.is_visible()).then_some(channel);
        fill_from_store(after, limit, read, shown).await
    }
}
