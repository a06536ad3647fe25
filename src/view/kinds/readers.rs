use std::sync::Arc;

use crate::model::{Change, Edge, Event, PostId, Reader, UserKey};
use crate::prefetch;
use crate::store::{ReaderLimits, Result, Store, WithLogState};
use crate::view::cache::{Kind, Load};

pub struct Readers(pub ReaderLimits);

impl Kind for Readers {
    type Key = UserKey;
    type Value = Arc<Reader>;

    fn bytes(reader: &Arc<Reader>) -> usize {
        let lists = [Some(&reader.followees), reader.muted.as_ref(), reader.blocked.as_ref()];
        let users: usize = lists.into_iter().flatten().map(|list| size_of_val(&**list)).sum();
        size_of::<Reader>() + users + size_of_val(&*reader.likes.ids)
    }

    fn prefetch(reader: &Arc<Reader>) {
        prefetch::list(&reader.followees);
    }

    fn keys(event: &Event) -> impl IntoIterator<Item = Option<UserKey>> {
        match event.change {
            Change::Like { user, .. } | Change::Unlike { user, .. } => [Some(user), None],
            change => change.related_viewers(),
        }
    }

    fn apply(&self, _: UserKey, reader: Arc<Reader>, event: &Event) -> Option<Arc<Reader>> {
        let mut reader = Arc::unwrap_or_clone(reader);
        let (followees, likes) = (&mut reader.followees, &mut reader.likes);
        match event.change {
            Change::Like { post, .. } => *likes = likes.with(post, self.0.likes),
            Change::Unlike { post, .. } => *likes = likes.without(post),
            // Someone with mutes may have muted the new followee, which only the store knows.
            Change::EdgeAdded { edge: Edge::Follow, to, .. }
                if reader.muted.is_none() && !reader.is_erasing =>
            {
                let (lower, higher) = followees.split_at(followees.binary_search(&to).err()?);
                *followees = [lower, &[to], higher].concat().into();
            }
            Change::EdgeRemoved { edge: Edge::Follow, to, .. } => {
                *followees = followees.iter().copied().filter(|&other| other != to).collect();
            }
            _ => return None,
        }
        Some(reader.into())
    }
}

impl Load for Readers {
    async fn load(
        &self,
        store: &dyn Store,
        keys: Vec<UserKey>,
    ) -> Result<WithLogState<Vec<Arc<Reader>>>> {
        Ok(store.readers(keys, self.0).await?.map_each(Arc::new))
    }
}

/// Whether a reader likes a post that is older than all the likes that their [`Reader`] holds.
pub struct OldLikes;

impl Kind for OldLikes {
    type Key = (UserKey, PostId);
    type Value = bool;

    fn bytes(_: &bool) -> usize {
        0
    }

    fn keys(event: &Event) -> impl IntoIterator<Item = Option<Self::Key>> {
        match event.change {
            Change::Like { user, post, .. } | Change::Unlike { user, post, .. } => {
                [Some((user, post)), None]
            }
            _ => [None; 2],
        }
    }

    fn apply(&self, _: Self::Key, _: bool, event: &Event) -> Option<bool> {
        Some(matches!(event.change, Change::Like { .. }))
    }
}

impl Load for OldLikes {
    async fn load(
        &self,
        store: &dyn Store,
        pairs: Vec<Self::Key>,
    ) -> Result<WithLogState<Vec<bool>>> {
        store.liked(pairs).await
    }
}
