//! The reposts that keep later reposts of the same post out of a home feed.

use std::time::Duration;

use super::{AccountState, Facts, PostId, Relation, Span, UserKey};

/// The time for which a post, or a repost of it, keeps later reposts of it out of a home feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RepostWindow(pub Duration);

impl RepostWindow {
    /// The ids that are older than this repost by less than the window.
    pub fn before(self, repost: PostId) -> Span {
        let window_ms = self.0.as_millis().try_into().unwrap_or(u64::MAX);
        let oldest_ms = (repost.unix_ms() + 1).saturating_sub(window_ms);
        Span { above: PostId::at(oldest_ms).previous(), through: repost.previous() }
    }

    /// Where the rivals of these reposts lie. Returns `None` if they can have none.
    pub fn before_any(self, reposts: impl Iterator<Item = PostId>) -> Option<Span> {
        reposts.map(|repost| self.before(repost)).filter(|it| !it.is_empty()).reduce(Span::hull)
    }
}

/// A repost by the reader or by one of their followees.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rival {
    pub original: PostId,
    pub repost: PostId,
    pub author: UserKey,
}

/// The rivals whose authors' posts reach one reader's home feed, in ascending order.
#[derive(Default)]
pub struct Rivals(Vec<Rival>);

impl Rivals {
    /// Each rival comes with its author's state, and the reader's relation to that author.
    pub fn new(found: impl Iterator<Item = (Rival, AccountState, Relation)>) -> Self {
        let in_feed = found.filter(|&(_, author, relation)| {
            Facts::of_public_post(author, relation).is_in_home_feed()
        });
        let mut rivals: Vec<_> = in_feed.map(|(rival, ..)| rival).collect();
        rivals.sort_unstable();
        Self(rivals)
    }

    pub(super) fn has(&self, original: PostId, window: Span) -> bool {
        let first =
            self.0.partition_point(|it| (it.original, it.repost) <= (original, window.above));
        self.0.get(first).is_some_and(|it| it.original == original && window.contains(it.repost))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_holds_what_is_older_by_less_than_its_length() {
        let repost = PostId::at(1_000).next(0);
        let before = |ms| RepostWindow(Duration::from_millis(ms)).before(repost);
        let holds = |id| before(10).contains(id);
        assert!(holds(PostId::at(991)) && holds(PostId::at(1_000)));
        assert!(!holds(PostId::at(991).previous()) && !holds(repost));
        assert!(before(0).is_empty() && before(u64::MAX).contains(PostId::at(1)));
    }
}
