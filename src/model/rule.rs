//! Which posts belong in a list: those that its viewer may see, that its filter wants, and in the home
//! feed, those that do not repeat another.

use super::{Facts, Filter, PostId, RepostWindow, Rivals, Visibility};

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// It is set for the home feed, and `None` for any other list.
    pub home: Option<RepostWindow>,
    pub filter: Filter,
    /// Whether the viewer's own private posts belong in it. They do not on a channel's page.
    pub has_private_posts: bool,
}

impl Rule {
    /// Every post that the viewer may see.
    pub const VISIBLE: Self =
        Self { home: None, filter: Filter::EVERYTHING, has_private_posts: true };

    /// For a post that is not a repost.
    pub fn admits(&self, post: Facts) -> bool {
        self.is_in_list(post, false)
    }

    /// The `rivals` matter only in the home feed.
    pub fn admits_repost(
        &self,
        (id, repost): (PostId, Facts),
        (original_id, original): (PostId, Facts),
        rivals: &Rivals,
    ) -> bool {
        let is_unwanted_at_home = self.home.map(|window| window.before(id)).is_some_and(|window| {
            original.to_author.is_muted()
                || rivals.has(original_id, window)
                || (window.contains(original_id) && self.admits(original))
        });
        self.is_in_list(repost, true) && original.is_visible() && !is_unwanted_at_home
    }

    /// Judges the post by its own facts, without regard to an original.
    pub fn is_in_list(&self, post: Facts, is_repost: bool) -> bool {
        let is_shown = if self.home.is_some() { post.is_in_home_feed() } else { post.is_visible() };
        is_shown
            && (self.has_private_posts || post.visibility != Visibility::Private)
            && self.filter.admits(post.kind, post.to_answered.is_some(), is_repost)
    }
}
