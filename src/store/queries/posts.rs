//! Posts, and the lists of them.

use std::cmp::Reverse;

use super::{channels, users};
use crate::model::{Content, Post, PostCounts, PostId, PostList, PostRef, Span};
use crate::store::tables::{
    BodyRow, Key, LISTED_POSTS, ListingRow, POSTS_BY_AUTHOR, PRIVATE_POSTS_BY_AUTHOR, PostRow,
    Range, Rows,
};

/// The row of a post, deleted or not.
pub fn find(rows: &mut Rows<'_>, post: &PostRef) -> Option<PostRow> {
    match post {
        PostRef::Id(id) => get(rows, *id),
        PostRef::External(id) => by_external_id(rows, id),
    }
}

pub fn get(rows: &mut Rows<'_>, id: PostId) -> Option<PostRow> {
    rows.get(Key::one(id))
}

pub fn by_external_id(rows: &mut Rows<'_>, external_id: &str) -> Option<PostRow> {
    rows.find(Key::one(external_id.to_owned()))
}

pub fn content(rows: &mut Rows<'_>, id: PostId) -> Content {
    let body = rows.get::<BodyRow>(Key::one(id));
    let content = |BodyRow { text, media, data, app_data, mentions, .. }| Content {
        text,
        media,
        data,
        app_data,
        mentions,
    };
    body.map(content).unwrap_or_default()
}

/// Returns `None` for a post that is deleted or unknown.
pub fn whole(rows: &mut Rows<'_>, id: PostId) -> Option<Post> {
    let content = content(rows, id);
    let post = get(rows, id).filter(|post| !post.deleted)?;
    Some(assemble(rows, post, content))
}

pub fn assemble(rows: &mut Rows<'_>, post: PostRow, content: Content) -> Post {
    Post {
        id: post.id,
        author: post.author,
        content,
        visibility: post.visibility,
        reply_to: post.parent().map(|parent| (parent, users::get(rows, parent.author).id)),
        original: post.original,
        quoted: post.quoted,
        channels: post.channels.iter().map(|&key| (key, channels::get(rows, key).id)).collect(),
        private_channel: post.private_channel,
        created_ms: post.created_ms(),
        edited_ms: post.edited_ms,
        counts: counts(&post),
        kind: post.kind,
        external_id: post.external_id,
    }
}

pub fn counts(post: &PostRow) -> PostCounts {
    PostCounts {
        likes: post.like_count,
        reposts: post.repost_count,
        replies: post.reply_count,
        thread: post.thread_count,
    }
}

/// The part of a list that has its private posts if `has_private_posts`, and otherwise the part that has the others.
fn range_of(part: PostList) -> Range {
    if part.kind.is_some() || part.source.is_channel() {
        LISTED_POSTS.under(ListingRow::list_number(part))
    } else if part.has_private_posts {
        PRIVATE_POSTS_BY_AUTHOR.under(part.source)
    } else {
        POSTS_BY_AUTHOR.under(part.source)
    }
}

/// Newest first.
pub fn ids(rows: &mut Rows<'_>, list: PostList, span: Span, limit: usize) -> Vec<PostId> {
    let for_others = PostList { has_private_posts: false, ..list };
    let mut ids = rows.list(range_of(for_others).within(span).limit(limit));
    if list.has_private_posts {
        ids.extend(rows.list::<PostId>(range_of(list).within(span).limit(limit)));
        ids.sort_unstable_by_key(|&id| Reverse(id));
        ids.truncate(limit);
    }
    ids
}
