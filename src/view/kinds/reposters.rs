use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{Event, PostId, ReposterShard, UserKey};
use crate::store::{Result, Store, WithLogState};
use crate::view::cache::{Kind, Load};

/// Who has reposted a post, each with the id of their repost.
pub struct Reposters;

impl Kind for Reposters {
    type Key = ReposterShard;
    type Value = Arc<HashMap<UserKey, PostId>>;

    fn bytes(reposters: &Self::Value) -> usize {
        size_of::<HashMap<UserKey, PostId>>()
            + reposters.capacity() * (size_of::<(UserKey, PostId)>() + 1)
    }

    fn keys(event: &Event) -> impl IntoIterator<Item = Option<ReposterShard>> {
        let shards =
            event.change.changed_repost().map(|(user, post)| ReposterShard::all_of(post, user));
        shards.into_iter().flatten().map(Some)
    }

    fn apply(
        &self,
        _: ReposterShard,
        mut reposters: Self::Value,
        event: &Event,
    ) -> Option<Self::Value> {
        let ((user, _), repost) = event.change.changed_repost().zip(event.subjects().post)?;
        // This copies the shard only if a read is using it right now.
        match event.change.adds_post() {
            true => Arc::make_mut(&mut reposters).insert(user, repost),
            false => Arc::make_mut(&mut reposters).remove(&user),
        };
        Some(reposters)
    }
}

impl Load for Reposters {
    async fn load(
        &self,
        store: &dyn Store,
        shards: Vec<ReposterShard>,
    ) -> Result<WithLogState<Vec<Self::Value>>> {
        Ok(store.reposters(shards).await?.map_each(|pairs| Arc::new(pairs.into_iter().collect())))
    }
}
