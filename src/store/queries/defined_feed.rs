//! The home feed as `docs/api.md` defines it. `fanline verify` compares served pages with this, so it
//! shares no logic with the read path, not even the visibility rule.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::{posts, users};
use crate::model::{Edge, PostId, PostList, Span, UserKey, Visibility};
use crate::store::archive::Entry;
use crate::store::tables::{FOLLOWEES, Key, PostRow, Rows, edge_table};

/// If too many candidates are hidden, the search begins again with so many times as many.
const WIDEN_BY: usize = 8;

pub fn newest(rows: &mut Rows<'_>, reader: UserKey, span: Span, limit: usize) -> Vec<Entry> {
    if users::get(rows, reader).erasing {
        return Vec::new();
    }
    let heard = heard_by(rows, reader);
    let mut authors: Vec<_> = heard.iter().copied().collect();
    authors.retain(|&author| {
        let author = users::get(rows, author);
        !author.suspended && !author.erasing
    });
    let is_in_feed = |rows: &mut Rows<'_>, post: &PostRow| {
        let answers_someone_heard = post.parent_author.is_none_or(|it| heard.contains(&it));
        let is_in_thread = post.root.is_none_or(|root| is_in_audience(rows, reader, root));
        post.author == reader || (!post.is_private() && answers_someone_heard && is_in_thread)
    };
    let mut depth = limit.max(1);
    loop {
        let list = |&author: &UserKey| {
            posts::ids(rows, PostList { author, has_private_posts: author == reader }, span, depth)
        };
        let mut candidates: Vec<_> = authors.iter().flat_map(list).collect();
        candidates.sort_unstable_by_key(|&id| Reverse(id));
        candidates.truncate(depth);
        let found = candidates
            .iter()
            .filter_map(|&id| posts::get(rows, id).filter(|it| is_in_feed(rows, it)));
        // All candidates are judged, so that a remote store is asked for their rows in one round.
        let mut entries: Vec<_> = found.map(|post| (post.id, post.edited_ms)).collect();
        entries.truncate(limit);
        if entries.len() == limit || candidates.len() < depth || !rows.is_complete() {
            return entries;
        }
        depth *= WIDEN_BY;
    }
}

fn is_in_audience(rows: &mut Rows<'_>, reader: UserKey, root: PostId) -> bool {
    let Some(root) = posts::get(rows, root) else { return false };
    let author = users::get(rows, root.author);
    let follows = rows.has(edge_table(Edge::Follow), Key::two(reader, root.author));
    let (follows, is_locked) = match Some(root.id) <= author.erased_through {
        true => (false, Some(root.id) <= author.locked_through),
        false => (follows, author.locked),
    };
    root.author == reader
        || (root.visibility == Visibility::Public && !is_locked)
        || (follows && !root.is_private())
}

/// The reader, and those whom they follow without a mute or a block.
fn heard_by(rows: &mut Rows<'_>, reader: UserKey) -> HashSet<UserKey> {
    let mut followees: Vec<UserKey> = rows.list(FOLLOWEES.under(reader));
    followees.retain(|&other| {
        let hiding = [
            (Edge::Mute, reader, other),
            (Edge::Block, reader, other),
            (Edge::Block, other, reader),
        ];
        !hiding.into_iter().any(|(edge, from, to)| rows.has(edge_table(edge), Key::two(from, to)))
    });
    followees.into_iter().chain([reader]).collect()
}
