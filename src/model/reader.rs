use std::sync::Arc;

use super::{Recent, Relation, UserKey};

/// What a read needs to know of whoever reads. However many users they block or mute and however
/// many posts they like, its size follows only the number of their followees.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reader {
    pub key: UserKey,
    /// Their account is being erased. They count as following nobody, although rows may be left.
    pub is_erasing: bool,
    /// The users whom they follow. This list and the two below are in ascending order.
    pub followees: Arc<[UserKey]>,
    /// The followees whom they have muted. `None` if they have muted nobody, followed or not.
    pub muted: Option<Arc<[UserKey]>>,
    /// Those whom they block or who block them. `None` if there are too many to hold.
    pub blocked: Option<Arc<[UserKey]>>,
    pub likes: Recent,
}

impl Reader {
    pub fn follows(&self, user: UserKey) -> bool {
        self.followees.binary_search(&user).is_ok()
    }

    /// Returns a faster form of [`Self::follows`], for testing about `count` users of whom few are
    /// followed. A bitmap of the followees rules most users out without a search.
    pub fn follows_among(&self, count: usize) -> impl Fn(UserKey) -> bool {
        const WORDS: usize = 64;
        let bit_of = |user: UserKey| (user.get() as usize / 64 % WORDS, 1_u64 << (user.get() % 64));
        let mut maybe = [u64::MAX; WORDS];
        // Setting a bit costs about an eighth of the search that it may save.
        if count * 8 > self.followees.len() {
            maybe = [0; WORDS];
            self.followees.iter().copied().map(bit_of).for_each(|(word, bit)| maybe[word] |= bit);
        }
        move |user| {
            let (word, bit) = bit_of(user);
            maybe[word] & bit != 0 && self.follows(user)
        }
    }

    pub fn mutes(&self, followee: UserKey) -> bool {
        self.muted.as_ref().is_some_and(|muted| muted.binary_search(&followee).is_ok())
    }

    /// The reader's relation to the user. `None` if the user is a stranger and the reader has too
    /// many blocks to cache, so that the user may be blocked.
    pub fn relation(&self, user: UserKey) -> Option<Relation> {
        Some(if user == self.key {
            Relation::Own
        } else if self.follows(user) {
            if self.mutes(user) { Relation::Muting } else { Relation::Following }
        } else if self.blocked.as_ref()?.binary_search(&user).is_ok() {
            Relation::Blocked
        } else {
            Relation::Stranger
        })
    }
}
