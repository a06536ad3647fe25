//! The lists and the counts that a post is part of.

use super::Batch;
use super::batch::add;
use crate::model::{PostId, SourceKey, Span, UserKey};
use crate::store::queries::users;
use crate::store::tables::{
    Key, LISTINGS, OLDEST_POSTS_BY_AUTHOR, PostRow, REPOSTS, RepostRow, UserRow,
};

const COUNTED_AT_ONCE: usize = 100_000;

impl Batch<'_> {
    /// No timeline has the post from this source, so pages must merge it in.
    pub(super) fn mark_as_pulled(&mut self, source: SourceKey, post: PostId) {
        if source.is_channel() {
            self.update_channel(source, |it| it.last_pulled = it.last_pulled.max(Some(post)));
        } else {
            self.update_user(source, |it| it.last_pulled = it.last_pulled.max(Some(post)));
        }
    }

    /// Adds a post to all its lists and counts if `amount` is 1, and takes it out of them if that is -1.
    pub(super) fn count_post(&mut self, post: &PostRow, amount: i64) {
        // Posts above `counted_through` are not in `post_count` yet.
        if !post.is_private() && post.id <= users::get(&mut self.rows, post.author).counted_through
        {
            self.update_user(post.author, |author| add(&mut author.post_count, amount));
        }
        self.count_unsettled_post(post, amount);
    }

    /// Like [`Self::count_post`], for a post that is known to be above its author's `counted_through`.
    pub fn count_unsettled_post(&mut self, post: &PostRow, amount: i64) {
        for listing in post.listings() {
            match amount {
                1.. => self.rows.put(listing),
                _ => self.rows.delete(&LISTINGS, Key::two(listing.list, listing.post)),
            }
        }
        if post.is_private() {
            return;
        }
        for &channel in &post.channels {
            self.update_channel(channel, |channel| add(&mut channel.post_count, amount));
        }
        if post.original.is_some() || post.private_channel.is_some() {
            self.update_user(post.author, |author| add(&mut author.uncounted_posts, amount));
        }
        if let Some((parent, root)) = post.parent.zip(post.root) {
            self.update_post(parent, |parent| add(&mut parent.reply_count, amount));
            self.update_post(root, |root| add(&mut root.thread_count, amount));
        }
        if let Some(original) = post.original {
            self.update_post(original, |original| add(&mut original.repost_count, amount));
            match amount {
                1.. => self.rows.put(RepostRow {
                    actor: post.author,
                    post: original,
                    repost: post.id,
                    notification: None,
                    notified_at: None,
                }),
                _ => self.rows.delete(&REPOSTS, Key::two(post.author, original)),
            }
        }
    }

    /// Moves posts that reads still have to count into the author's row. Returns whether that was all.
    pub fn settle_post_count(&mut self, author: UserKey) -> bool {
        let Some(row) = self.rows.get::<UserRow>(Key::one(author)) else {
            return true;
        };
        if users::is_new(&mut self.rows, author) {
            return true;
        }
        let later = Span::ALL.above(row.counted_through);
        let range = OLDEST_POSTS_BY_AUTHOR.under(author).within(later).limit(COUNTED_AT_ONCE);
        let later: Vec<PostId> = self.rows.list_with_changes(range);
        if let Some(&newest) = later.last() {
            self.update_user(author, |author| {
                author.post_count += later.len() as u64;
                author.counted_through = newest;
            });
        }
        later.len() < COUNTED_AT_ONCE
    }
}
