//! The home feed as `docs/api.md` defines it. `fanline verify` compares served pages with this, so it
//! shares no logic with the read path, not even the visibility rule.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::{posts, reactions, users};
use crate::model::{ChannelKey, Edge, PostId, PostList, Span, UserKey, Visibility};
use crate::store::archive::Entry;
use crate::store::tables::{FOLLOWED_CHANNELS, FOLLOWEES, Key, PostRow, Rows, edge_table};

/// If too many candidates are hidden, the search begins again with so many times as many.
const WIDEN_BY: usize = 8;

struct Definition<'a, 'rows> {
    rows: &'a mut Rows<'rows>,
    reader: UserKey,
    /// The reader, and those whom they follow without a mute or a block.
    heard: HashSet<UserKey>,
    channels: Vec<ChannelKey>,
    repost_window_ms: u64,
}

pub fn newest(
    rows: &mut Rows<'_>,
    reader: UserKey,
    span: Span,
    limit: usize,
    repost_window_ms: u64,
) -> Vec<Entry> {
    if users::get(rows, reader).erasing {
        return Vec::new();
    }
    let channels = rows.list(FOLLOWED_CHANNELS.under(reader));
    let mut followees: Vec<UserKey> = rows.list(FOLLOWEES.under(reader));
    let mut feed =
        Definition { rows, reader, heard: HashSet::default(), channels, repost_window_ms };
    followees.retain(|&other| !feed.has(Edge::Mute, other) && !feed.is_blocked(other));
    feed.heard = followees.into_iter().chain([reader]).collect();
    feed.newest(span, limit)
}

impl Definition<'_, '_> {
    fn newest(&mut self, span: Span, limit: usize) -> Vec<Entry> {
        let mut sources = self.active_authors();
        sources.extend(&self.channels);
        let mut depth = limit.max(1);
        loop {
            let list = |&source: &UserKey| {
                let list =
                    PostList { source, has_private_posts: source == self.reader, kind: None };
                posts::ids(self.rows, list, span, depth)
            };
            let mut candidates: Vec<_> = sources.iter().flat_map(list).collect();
            candidates.sort_unstable_by_key(|&id| Reverse(id));
            candidates.dedup();
            candidates.truncate(depth);
            let found = candidates
                .iter()
                .filter_map(|&id| posts::get(self.rows, id).filter(|it| self.is_in_feed(it)));
            // All candidates are judged, so that a remote store is asked for their rows in one round.
            let mut entries: Vec<_> = found.map(|post| (post.id, post.edited_ms)).collect();
            entries.truncate(limit);
            if entries.len() == limit || candidates.len() < depth || !self.rows.is_complete() {
                return entries;
            }
            depth *= WIDEN_BY;
        }
    }

    fn active_authors(&mut self) -> Vec<UserKey> {
        let mut authors: Vec<_> = self.heard.iter().copied().collect();
        authors.retain(|&author| self.is_active(author));
        authors
    }

    fn is_active(&mut self, user: UserKey) -> bool {
        let user = users::get(self.rows, user);
        !user.suspended && !user.erasing
    }

    fn has(&mut self, edge: Edge, to: UserKey) -> bool {
        self.rows.has(edge_table(edge), Key::two(self.reader, to))
    }

    fn is_blocked(&mut self, other: UserKey) -> bool {
        self.has(Edge::Block, other)
            || self.rows.has(edge_table(Edge::Block), Key::two(other, self.reader))
    }

    fn is_in_feed(&mut self, post: &PostRow) -> bool {
        let Some(original) = post.original else { return self.reaches_feed(post) };
        let Some(original) = posts::get(self.rows, original) else { return false };
        let window_ms = self.repost_window_ms;
        let is_recent =
            |other: PostId| other < post.id && post.id.unix_ms() - other.unix_ms() < window_ms;
        let has_rival = original.repost_count > 1
            && self.active_authors().into_iter().any(|author| {
                reactions::repost_by(self.rows, author, original.id).is_some_and(is_recent)
            });
        let is_repeat = has_rival || (is_recent(original.id) && self.reaches_feed(&original));
        self.reaches_feed(post)
            && self.may_see(&original)
            && !self.has(Edge::Mute, original.author)
            && !is_repeat
    }

    /// Whether the post is in the feed, if it is not left out as a repost.
    fn reaches_feed(&mut self, post: &PostRow) -> bool {
        let by_author = self.heard.contains(&post.author)
            && post.visibility != Visibility::Members
            && post.parent_author.is_none_or(|it| self.heard.contains(&it));
        let by_channel = post.channels.iter().any(|it| self.channels.contains(it))
            && !self.has(Edge::Mute, post.author);
        (post.author == self.reader || by_author || by_channel) && self.may_see(post)
    }

    fn may_see(&mut self, post: &PostRow) -> bool {
        if post.deleted || !self.is_active(post.author) {
            return false;
        } else if post.author == self.reader {
            return true;
        }
        let root = post.root.map(|root| posts::get(self.rows, root));
        !self.is_blocked(post.author)
            && (post.visibility == Visibility::Thread || self.is_in_audience(post))
            && root.is_none_or(|root| root.is_some_and(|root| self.is_in_audience(&root)))
    }

    fn is_in_audience(&mut self, post: &PostRow) -> bool {
        if post.visibility == Visibility::Members {
            return post.channels.iter().any(|&channel| self.has(Edge::Member, channel));
        }
        let author = users::get(self.rows, post.author);
        let follows = self.has(Edge::Follow, post.author);
        let (follows, is_locked) = match Some(post.id) <= author.erased_through {
            true => (false, Some(post.id) <= author.locked_through),
            false => (follows, author.locked),
        };
        post.author == self.reader
            || (post.visibility == Visibility::Public && !is_locked)
            || (follows && !post.is_private())
    }
}
