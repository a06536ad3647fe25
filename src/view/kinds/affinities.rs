use std::sync::Arc;

use crate::model::{Affinities, AffinityLimits, Change, Event, Link, PostInfo, Signal, UserKey};
use crate::store::{Result, Store, WithLogState};
use crate::view::cache::{Kind, Load};

/// Each reader's affinities. They are recomputed when an event changes them, so a read only looks
/// them up.
pub struct ReaderAffinities(pub AffinityLimits);

impl Kind for ReaderAffinities {
    type Key = UserKey;
    type Value = Arc<Affinities>;

    fn bytes(affinities: &Self::Value) -> usize {
        size_of::<Affinities>() + affinities.heap_bytes()
    }

    fn keys(event: &Event) -> impl IntoIterator<Item = Option<UserKey>> {
        match event.change {
            Change::Like { user, .. } | Change::Unlike { user, .. } => [Some(user), None],
            Change::Post { info, .. }
            | Change::BackdatedPost { info, .. }
            | Change::Delete { info, .. } => [info.parent().map(|_| info.author), None],
            _ => [None; 2],
        }
    }

    fn apply(&self, reader: UserKey, old: Self::Value, event: &Event) -> Option<Self::Value> {
        let (signals, unix_ms) = (old.signals(), event.unix_ms);
        let with = |post, is_reply, author| {
            [signals, &[Signal { post, is_reply, unix_ms, author: Some(author) }]].concat()
        };
        let without =
            |is_removed: &dyn Fn(&Signal) -> bool| match signals.iter().position(is_removed) {
                None => Some(signals.to_vec()),
                // The list is full, and only the store knows which older signal takes this one's place.
                Some(_) if signals.len() >= self.0.signals => None,
                Some(index) => Some([&signals[..index], &signals[index + 1..]].concat()),
            };
        let signals = match event.change {
            // Only the store knows the dates of imported likes and replies.
            _ if event.is_imported => return None,
            Change::BackdatedPost { .. } => return None,
            Change::Like { post, author, .. } => with(post, false, author),
            Change::Post { info: PostInfo { link: Link::Reply(parent), .. }, .. } => {
                with(parent.post, true, parent.author)
            }
            Change::Unlike { post, .. } => without(&|it| (it.post, it.is_reply) == (post, false))?,
            // The reader may have answered the post several times, and the event does not say when.
            Change::Delete { info: PostInfo { link: Link::Reply(parent), .. }, .. }
                if signals.iter().any(|it| it.is_reply && it.post == parent.post) =>
            {
                return None;
            }
            _ => return Some(old),
        };
        Some(Affinities::new(reader, signals, self.0).into())
    }
}

impl Load for ReaderAffinities {
    async fn load(
        &self,
        store: &dyn Store,
        keys: Vec<UserKey>,
    ) -> Result<WithLogState<Vec<Self::Value>>> {
        let WithLogState { log, value } = store.signals(keys.clone(), self.0.signals).await?;
        let of = |(reader, signals)| Affinities::new(reader, signals, self.0).into();
        Ok(WithLogState { log, value: keys.into_iter().zip(value).map(of).collect() })
    }
}
