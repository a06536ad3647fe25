//! Posts, and how a viewer stands to them.

use std::cmp::Reverse;

use super::{edges, users};
use crate::model::{
    Content, Facts, Post, PostCounts, PostId, PostList, PostRef, PostWithViewer, Root, Span,
    UserKey, Visibility,
};
use crate::store::tables::{
    BodyRow, Key, LIKES, POSTS_BY_AUTHOR, PRIVATE_POSTS_BY_AUTHOR, PostRow, Rows,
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
    body.map(|BodyRow { text, media, data, .. }| Content { text, media, data }).unwrap_or_default()
}

/// Returns `None` for a post that is deleted or unknown.
pub fn whole(rows: &mut Rows<'_>, id: PostId) -> Option<Post> {
    let content = content(rows, id);
    let post = get(rows, id).filter(|post| !post.deleted)?;
    Some(Post {
        id,
        author: post.author,
        content,
        visibility: post.visibility,
        reply_to: post.parent().map(|parent| (parent, users::get(rows, parent.author).id)),
        created_ms: post.created_ms(),
        edited_ms: post.edited_ms,
        counts: counts(&post),
        external_id: post.external_id,
    })
}

pub fn counts(post: &PostRow) -> PostCounts {
    PostCounts { likes: post.like_count, replies: post.reply_count, thread: post.thread_count }
}

pub fn is_liked(rows: &mut Rows<'_>, user: UserKey, post: PostId) -> bool {
    if users::is_new(rows, user) {
        rows.assume_not_stored(&LIKES, Key::two(user, post));
    }
    rows.has(&LIKES, Key::two(user, post))
}

/// Newest first.
pub fn ids(rows: &mut Rows<'_>, list: PostList, span: Span, limit: usize) -> Vec<PostId> {
    let mut ids = rows.list(POSTS_BY_AUTHOR.under(list.author).within(span).limit(limit));
    if list.has_private_posts {
        let private = PRIVATE_POSTS_BY_AUTHOR.under(list.author).within(span).limit(limit);
        ids.extend(rows.list::<PostId>(private));
        ids.sort_unstable_by_key(|&id| Reverse(id));
        ids.truncate(limit);
    }
    ids
}

fn root(rows: &mut Rows<'_>, viewer: Option<UserKey>, reply: &PostRow) -> Option<Root> {
    let (id, author) = reply.root.zip(reply.root_author)?;
    Some(Root {
        id,
        visibility: get(rows, id).map_or(Visibility::Private, |root| root.visibility),
        author: users::get(rows, author).state(),
        to_author: edges::relation(rows, viewer, author),
    })
}

pub fn facts(rows: &mut Rows<'_>, viewer: Option<UserKey>, post: &PostRow) -> Facts {
    Facts {
        visibility: post.visibility,
        author: users::get(rows, post.author).state(),
        to_author: edges::relation(rows, viewer, post.author),
        to_answered: post.parent_author.map(|author| edges::relation(rows, viewer, author)),
        root: root(rows, viewer, post),
    }
}

/// Returns `None` for a post that is deleted or unknown.
pub fn facts_by_id(rows: &mut Rows<'_>, viewer: Option<UserKey>, id: PostId) -> Option<Facts> {
    let post = get(rows, id).filter(|post| !post.deleted)?;
    Some(facts(rows, viewer, &post))
}

pub fn is_visible(rows: &mut Rows<'_>, viewer: Option<UserKey>, post: &PostRow) -> bool {
    !post.deleted && facts(rows, viewer, post).is_visible()
}

/// Returns `None` for a post that is deleted or unknown, and any other whether or not it is visible.
pub fn with_viewer(
    rows: &mut Rows<'_>,
    viewer: Option<UserKey>,
    id: PostId,
) -> Option<PostWithViewer> {
    let liked = viewer.is_some_and(|viewer| is_liked(rows, viewer, id));
    let post = whole(rows, id)?;
    let (author, is_own) = (users::account(rows, post.author), viewer == Some(post.author));
    Some(PostWithViewer { post, author, is_own, liked })
}
