//! Which posts belong in a list: those that its viewer may see, that its filter wants, and in the home
//! feed, those that do not repeat another.

use std::time::Duration;

use super::{Facts, Filter, PostId, Span};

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
}

/// What decides about a repost, beside its own [`Facts`].
#[derive(Clone, Copy, Debug)]
pub struct RepostFacts {
    pub original: Facts,
    /// Whether the original is within the [window](RepostWindow::before).
    pub is_original_recent: bool,
    /// Whether another repost of the original is within the window, and its author
    /// [is heard](Facts::is_reposter_heard). It is worked out only for a rule that has a window.
    pub has_recent_rival: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// It is set for the home feed, and `None` for any other list.
    pub home: Option<RepostWindow>,
    pub filter: Filter,
}

impl Rule {
    /// Every post that the viewer may see.
    pub const VISIBLE: Self = Self { home: None, filter: Filter::EVERYTHING };

    /// For a post that is not a repost.
    pub fn admits(&self, post: Facts) -> bool {
        self.is_in_list(post, false)
    }

    pub fn admits_repost(&self, repost: Facts, facts: RepostFacts) -> bool {
        let RepostFacts { original, is_original_recent, has_recent_rival } = facts;
        let is_unwanted_at_home = original.to_author.is_muted()
            || has_recent_rival
            || (is_original_recent && self.admits(original));
        self.is_in_list(repost, true)
            && original.is_visible()
            && !(self.home.is_some() && is_unwanted_at_home)
    }

    /// Judges the post by its own facts, without regard to an original.
    pub fn is_in_list(&self, post: Facts, is_repost: bool) -> bool {
        let is_shown = if self.home.is_some() { post.is_in_home_feed() } else { post.is_visible() };
        is_shown && self.filter.admits(post.kind, post.to_answered.is_some(), is_repost)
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
