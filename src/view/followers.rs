//! The followers of those who post, for fan-out.

use std::sync::Arc;

use super::View;
use super::cache::Kind;
use crate::model::{Event, UserKey};
use crate::prefetch;
use crate::store::Result;

/// Each source's complete list of followers, in key order.
pub struct Followers;

impl Kind for Followers {
    type Key = UserKey;
    type Value = Arc<[UserKey]>;

    fn bytes(list: &Self::Value) -> usize {
        size_of_val(&**list)
    }

    fn prefetch(list: &Self::Value) {
        prefetch::list(list.get(..1).unwrap_or_default());
    }

    fn keys(event: &Event) -> impl IntoIterator<Item = Option<UserKey>> {
        [event.change.new_follow().or(event.change.ended_follow()).map(|(_, source)| source)]
    }

    /// Drops the list, because copying a long one for each new follower would cost more than loading
    /// it for each post.
    fn apply(&self, _: UserKey, _: Self::Value, _: &Event) -> Option<Self::Value> {
        None
    }
}

impl View {
    /// As [`crate::store::Store::followers`], but cached lists are not read again.
    pub async fn followers(
        &self,
        authors: &[UserKey],
        after: Option<UserKey>,
        limit: usize,
    ) -> Result<Vec<Arc<[UserKey]>>> {
        let mut cached = self.followers.get_each(authors);
        // With `after`, only the end of the first author's list is wanted. The cache holds complete
        // lists, so that part is neither taken from it nor put there.
        if let (Some(_), Some(first)) = (after, cached.first_mut()) {
            *first = None;
        }
        let missing = authors.iter().zip(&cached).filter(|(_, list)| list.is_none());
        let missing = missing.map(|(&author, _)| author).collect();
        let mut loaded = self.load_followers(missing, after, limit).await?.into_iter();

        let (mut lists, mut room) = (Vec::new(), limit);
        for list in cached.into_iter().map_while(|list| list.or_else(|| loaded.next())) {
            if list.len() >= room {
                lists.push(list[..room].into());
                break;
            }
            room -= list.len();
            lists.push(list);
        }
        Ok(lists)
    }

    async fn load_followers(
        &self,
        authors: Vec<UserKey>,
        after: Option<UserKey>,
        limit: usize,
    ) -> Result<Vec<Arc<[UserKey]>>> {
        if authors.is_empty() {
            return Ok(Vec::new());
        }
        let read = self
            .store
            .unguarded()
            .followers(authors.clone(), after, limit)
            .await?
            .map_each(Arc::from);
        let is_last_cut =
            read.value.iter().map(|list: &Arc<[_]>| list.len()).sum::<usize>() >= limit;
        let whole = authors.into_iter().zip(read.value.iter().cloned());
        let whole = whole.take(read.value.len() - usize::from(is_last_cut));
        let whole: Vec<_> = whole.skip(after.is_some().into()).collect();
        self.catch_up(read.log.head).await?;
        self.install(&self.followers, &whole, read.log.head);
        Ok(read.value)
    }
}
