use std::sync::Arc;

use super::UserKey;

/// Someone reading their home feed, with the relationships that decide what is in it.
#[derive(Clone, Debug)]
pub struct Reader {
    pub key: UserKey,
    /// In ascending order.
    pub followees: Arc<[UserKey]>,
}

impl Reader {
    pub fn follows(&self, author: UserKey) -> bool {
        self.followees.binary_search(&author).is_ok()
    }

    /// The definition of the home feed, for a post that is not deleted. Every candidate passes
    /// through it, which is why timelines may hold too much but never too little.
    pub fn has_in_home_feed(&self, author: UserKey) -> bool {
        author == self.key || self.follows(author)
    }
}
