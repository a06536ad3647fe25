//! The authors who have pulled posts, which no timeline has received.

use foldhash::HashMap;

use crate::model::{KeyBitmap, PostId, Reader, UserKey};

/// Each author's last pulled post. An author stays here after returning to push, because their
/// pulled posts never enter a timeline.
pub struct Pulled {
    last: HashMap<UserKey, PostId>,
    /// The authors of `last`, and any that it has forgotten.
    bitmap: KeyBitmap<256>,
    capacity: usize,
    floor: PostId,
}

impl Pulled {
    /// Takes the `capacity + 1` most recent authors, or all if there are fewer.
    pub fn new(authors: Vec<(UserKey, PostId)>, capacity: usize) -> Self {
        let bitmap = KeyBitmap::of(authors.iter().map(|&(author, _)| author));
        let mut pulled =
            Self { last: authors.into_iter().collect(), bitmap, capacity, floor: PostId::ZERO };
        pulled.evict_if_over_capacity();
        pulled
    }

    /// Authors whose last pulled post is not above this have been forgotten, so no timeline can be
    /// trusted from here down.
    pub fn floor(&self) -> PostId {
        self.floor
    }

    pub fn record(&mut self, author: UserKey, post: PostId) {
        self.bitmap.add(author);
        let last = self.last.entry(author).or_default();
        *last = post.max(*last);
        self.evict_if_over_capacity();
    }

    /// If there are too many authors, forgets the quarter whose last pulled posts are oldest. The
    /// newest of those posts becomes the floor.
    fn evict_if_over_capacity(&mut self) {
        if self.last.len() > self.capacity {
            let mut posts: Vec<_> = self.last.values().copied().collect();
            let (_, &mut floor, _) = posts.select_nth_unstable(self.capacity / 4);
            // An import records old posts, which may lie below the floor.
            self.floor = self.floor.max(floor);
            self.last.retain(|_, &mut post| post > self.floor);
        }
    }

    /// Calls `found` with each followee whose last pulled post is above `above`.
    pub fn among_followees(
        &self,
        reader: &Reader,
        above: PostId,
        mut found: impl FnMut(UserKey, PostId),
    ) {
        if self.last.len() < reader.followees.len() {
            for (&author, &post) in &self.last {
                if post > above && reader.follows(author) {
                    found(author, post);
                }
            }
        } else {
            for author in reader.followees.iter().filter(|&&it| self.bitmap.may_have(it)) {
                if let Some(&post) = self.last.get(author).filter(|&&post| post > above) {
                    found(*author, post);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_posts_do_not_lower_the_floor() {
        let mut pulled = Pulled::new(Vec::new(), 4);
        for (author, unix_ms) in (1..).zip([10, 20, 30, 40, 50, 1, 2]) {
            pulled.record(UserKey::nth(author).unwrap(), PostId::at(unix_ms));
        }
        assert_eq!(pulled.floor(), PostId::at(20));
    }
}
