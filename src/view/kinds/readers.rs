use std::sync::Arc;

use crate::model::{Change, Event, PostId, Reaction, Reader, UserKey};
use crate::prefetch;
use crate::store::{ReaderLimits, Result, Store, WithLogState};
use crate::view::cache::{Kind, Load};

pub struct Readers(pub ReaderLimits);

impl Kind for Readers {
    type Key = UserKey;
    type Value = Arc<Reader>;

    fn bytes(reader: &Arc<Reader>) -> usize {
        let lists = [&reader.followees, &reader.memberships, &reader.muted]
            .into_iter()
            .chain(&reader.blocked);
        let keys: usize = lists.map(|list| size_of_val(&**list)).sum();
        size_of::<Reader>()
            + keys
            + size_of_val(&*reader.likes.ids)
            + size_of_val(&*reader.reposts.ids)
    }

    fn prefetch(reader: &Arc<Reader>) {
        prefetch::list(&reader.followees);
    }

    fn keys(event: &Event) -> impl IntoIterator<Item = Option<UserKey>> {
        match ChangedReaction::of(event) {
            Some(changed) => [Some(changed.user), None],
            None => event.change.related_viewers(),
        }
    }

    fn apply(&self, _: UserKey, reader: Arc<Reader>, event: &Event) -> Option<Arc<Reader>> {
        let mut reader = Arc::unwrap_or_clone(reader);
        if let Some(ChangedReaction { reaction, post, is_added, .. }) = ChangedReaction::of(event) {
            let posts = match reaction {
                Reaction::Like => &mut reader.likes,
                Reaction::Repost => &mut reader.reposts,
            };
            *posts = if is_added { posts.with(post, self.0.likes) } else { posts.without(post) };
        } else if let Some((_, followee)) = event.change.ended_follow() {
            reader.followees =
                reader.followees.iter().copied().filter(|&it| it != followee).collect();
        } else {
            // Someone with very many mutes may have muted the new followee, which only the store knows.
            let (_, followee) =
                event.change.new_follow().filter(|_| reader.has_all_mutes && !reader.is_erasing)?;
            let (lower, higher) =
                reader.followees.split_at(reader.followees.binary_search(&followee).err()?);
            reader.followees = [lower, &[followee], higher].concat().into();
        }
        Some(reader.into())
    }
}

/// A like or a repost that was made or taken back.
struct ChangedReaction {
    reaction: Reaction,
    user: UserKey,
    post: PostId,
    is_added: bool,
}

impl ChangedReaction {
    fn of(event: &Event) -> Option<Self> {
        let (reaction, (user, post), is_added) = match event.change {
            Change::Like { user, post, .. } => (Reaction::Like, (user, post), true),
            Change::Unlike { user, post, .. } => (Reaction::Like, (user, post), false),
            change => (Reaction::Repost, change.changed_repost()?, change.adds_post()),
        };
        Some(Self { reaction, user, post, is_added })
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

/// Whether a reader likes or has reposted a post that is older than all those that their [`Reader`] holds.
pub struct OldReactions;

impl Kind for OldReactions {
    type Key = (UserKey, PostId, Reaction);
    type Value = bool;

    fn bytes(_: &bool) -> usize {
        0
    }

    fn keys(event: &Event) -> impl IntoIterator<Item = Option<Self::Key>> {
        [ChangedReaction::of(event).map(|it| (it.user, it.post, it.reaction))]
    }

    fn apply(&self, _: Self::Key, _: bool, event: &Event) -> Option<bool> {
        Some(ChangedReaction::of(event)?.is_added)
    }
}

impl Load for OldReactions {
    async fn load(
        &self,
        store: &dyn Store,
        keys: Vec<Self::Key>,
    ) -> Result<WithLogState<Vec<bool>>> {
        store.reacted(keys).await
    }
}
