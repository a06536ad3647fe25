use std::sync::Arc;

use super::{ChannelKey, KeyBitmap, Reaction, Recent, Relation, SourceKey, UserKey};

/// What a read needs to know of whoever reads. However many users they block or mute and however
/// many posts they like, its size follows only the number of their followees and memberships.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reader {
    pub key: UserKey,
    /// Their account is being erased. They count as following nobody, although rows may be left.
    pub is_erasing: bool,
    /// The users and the channels that they follow. This list and the three below are in ascending order.
    pub followees: Arc<[SourceKey]>,
    pub memberships: Arc<[ChannelKey]>,
    /// Those whom they have muted. Unless `has_all_mutes`, it has only the followees among them.
    pub muted: Arc<[UserKey]>,
    pub has_all_mutes: bool,
    /// Those whom they block or who block them. `None` if there are too many to hold.
    pub blocked: Option<Arc<[UserKey]>>,
    pub likes: Recent,
    /// The originals of their reposts.
    pub reposts: Recent,
}

impl Reader {
    pub fn follows(&self, source: SourceKey) -> bool {
        self.followees.binary_search(&source).is_ok()
    }

    pub fn follows_any(&self, channels: &[ChannelKey]) -> bool {
        channels.iter().any(|&channel| self.follows(channel))
    }

    /// See [`Facts::is_outsider`](super::Facts::is_outsider).
    pub fn is_outsider(&self, private_channel: Option<ChannelKey>) -> bool {
        private_channel.is_some_and(|channel| self.memberships.binary_search(&channel).is_err())
    }

    pub fn reactions(&self, reaction: Reaction) -> &Recent {
        match reaction {
            Reaction::Like => &self.likes,
            Reaction::Repost => &self.reposts,
        }
    }

    /// Returns a faster form of [`Self::follows`], for testing about `count` users of whom few are
    /// followed. A bitmap of the followees rules most users out without a search.
    pub fn follows_among(&self, count: usize) -> impl Fn(UserKey) -> bool {
        // Setting a bit costs about an eighth of the search that it may save.
        let bitmap = match count * 8 > self.followees.len() {
            true => KeyBitmap::<64>::of(self.followees.iter().copied()),
            false => KeyBitmap::FULL,
        };
        move |user| bitmap.may_have(user) && self.follows(user)
    }

    pub fn mutes(&self, user: UserKey) -> bool {
        self.muted.binary_search(&user).is_ok()
    }

    /// Whether [`Self::relation`] has an answer for every user.
    pub fn knows_every_relation(&self) -> bool {
        self.blocked.is_some() && self.has_all_mutes
    }

    /// The reader's relation to the user. `None` if the user is a stranger and the reader has too
    /// many blocks or mutes to cache.
    pub fn relation(&self, user: UserKey) -> Option<Relation> {
        Some(if user == self.key {
            Relation::Own
        } else if self.follows(user) {
            if self.mutes(user) { Relation::Muting } else { Relation::Following }
        } else if self.blocked.as_ref()?.binary_search(&user).is_ok() {
            Relation::Blocked
        } else if !self.has_all_mutes {
            return None;
        } else if self.mutes(user) {
            Relation::MutedStranger
        } else {
            Relation::Stranger
        })
    }
}
