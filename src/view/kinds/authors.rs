use std::sync::Arc;

use super::Render;
use crate::model::{
    Account, AccountState, Change, Event, PostId, PostInfo, PostList, Recent, Span, UserKey,
};
use crate::prefetch;
use crate::store::{Result, Store, WithLogState};
use crate::view::cache::{Kind, Load};

/// The newest `depth` posts of each list, of an author or of a channel.
pub struct Authors {
    pub depth: usize,
}

impl Authors {
    /// One more than is kept, to learn the list's floor.
    pub fn ids_to_load(&self) -> usize {
        self.depth + 1
    }

    pub fn list_of(&self, loaded: Vec<PostId>) -> Recent {
        Recent::new(loaded, self.depth)
    }
}

impl Kind for Authors {
    type Key = PostList;
    type Value = Recent;

    fn bytes(value: &Recent) -> usize {
        size_of_val(&*value.ids)
    }

    /// A merge seldom needs more of a list than its first id.
    fn prefetch(recent: &Recent) {
        prefetch::list(recent.ids.get(..1).unwrap_or_default());
    }

    fn keys(event: &Event) -> impl IntoIterator<Item = Option<PostList>> {
        let (lists, kind) = match (event.change, event.change.post_info()) {
            (Change::InChannel { channel, kind, effect, .. }, _) => {
                ([(effect.listed_posts() != 0).then(|| PostList::for_others(channel)), None], kind)
            }
            (change, Some(PostInfo { author, kind, .. })) => {
                let is_added_or_deleted =
                    change.adds_post() || matches!(change, Change::Delete { .. });
                let own = is_added_or_deleted.then(|| PostList::own(author));
                ([own, (change.counted_posts() != 0).then(|| PostList::for_others(author))], kind)
            }
            _ => ([None; 2], None),
        };
        lists.into_iter().chain(lists.map(|list| Some(list?.of_kind(kind?))))
    }

    fn apply(&self, _: PostList, recent: Recent, event: &Event) -> Option<Recent> {
        let post = event.subjects().post?;
        let is_added = match event.change {
            Change::InChannel { effect, .. } => effect.listed_posts() > 0,
            change => change.adds_post() || change.counted_posts() > 0,
        };
        if is_added {
            return Some(recent.with(post, self.depth));
        }
        let recent = recent.without(post);
        // A list that deletes have left short is dropped and loaded again. Otherwise every read would
        // have to ask the store for the posts below it.
        let is_too_short = recent.floor > PostId::ZERO && recent.ids.len() < self.depth / 2;
        (!is_too_short).then_some(recent)
    }
}

impl Load for Authors {
    async fn load(
        &self,
        store: &dyn Store,
        lists: Vec<PostList>,
    ) -> Result<WithLogState<Vec<Recent>>> {
        let lists = store.post_ids(lists, Span::ALL, self.ids_to_load()).await?;
        Ok(lists.map_each(|ids| self.list_of(ids)))
    }
}

#[derive(Clone, Debug)]
pub struct RenderedAuthor {
    pub state: AccountState,
    pub json: Arc<[u8]>,
}

impl RenderedAuthor {
    pub fn new(account: &Account, render: Render) -> Self {
        Self { state: account.state, json: (render.author)(account).into() }
    }
}

/// Authors' accounts. They are cached apart from their posts, so that a new name or a suspension
/// changes only one entry.
pub struct Accounts(pub Render);

impl Kind for Accounts {
    type Key = UserKey;
    type Value = RenderedAuthor;

    fn bytes(value: &RenderedAuthor) -> usize {
        value.json.len()
    }

    fn prefetch(author: &RenderedAuthor) {
        prefetch::list(&author.json);
    }

    fn keys(event: &Event) -> impl IntoIterator<Item = Option<UserKey>> {
        match event.change {
            Change::Account { user, .. } => [Some(user), None],
            _ => [None; 2],
        }
    }

    fn apply(&self, _: UserKey, _: RenderedAuthor, _: &Event) -> Option<RenderedAuthor> {
        None
    }
}

impl Load for Accounts {
    async fn load(
        &self,
        store: &dyn Store,
        keys: Vec<UserKey>,
    ) -> Result<WithLogState<Vec<Self::Value>>> {
        Ok(store.accounts(keys).await?.map_each(|account| RenderedAuthor::new(&account, self.0)))
    }
}
