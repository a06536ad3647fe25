//! The posts around one post.

use axum::extract::State;

use super::lists::PostsQuery;
use super::{Answer, page_limit};
use crate::feed::{Read, Replies};
use crate::http::auth::Caller;
use crate::http::cursor::List;
use crate::http::error::Problem;
use crate::http::extract::{Id, Query};
use crate::http::wire::{AncestorList, PostList, RawJson, Thread};
use crate::http::{Api, Shared};
use crate::model::{MAX_POSTS_OF_A_PAGE, PostRef};

/// List a post's direct replies
#[utoipa::path(
    get, path = "/v1/posts/{id}/replies", tag = "posts",
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`"), PostsQuery),
    responses(
        (status = 200, description = "A page, oldest first", body = PostList),
        (status = 404, description = "not_found"),
    )
)]
pub async fn list_replies(
    State(api): State<Shared>,
    caller: Caller,
    Id(post): Id<PostRef>,
    Query(query): Query<PostsQuery>,
) -> Answer<Read<Answer<RawJson>>> {
    replies(&api, &caller, &post, Replies::Direct, query).await
}

/// List a post's thread
///
/// These are the replies at any depth under the post's root. A deleted reply does not cut off those below it.
#[utoipa::path(
    get, path = "/v1/posts/{id}/thread", tag = "posts",
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`"), PostsQuery),
    responses(
        (status = 200, description = "A page, oldest first", body = Thread),
        (status = 404, description = "not_found"),
    )
)]
pub async fn list_thread(
    State(api): State<Shared>,
    caller: Caller,
    Id(post): Id<PostRef>,
    Query(query): Query<PostsQuery>,
) -> Answer<Read<Answer<RawJson>>> {
    replies(&api, &caller, &post, Replies::WholeThread, query).await
}

async fn replies(
    api: &Api,
    caller: &Caller,
    post: &PostRef,
    which: Replies,
    query: PostsQuery,
) -> Answer<Read<Answer<RawJson>>> {
    let list = match which {
        Replies::Direct => List::RepliesTo(post),
        Replies::WholeThread => List::ThreadOf(post),
    };
    let pages = api.pages(list, &caller.user);
    let limit = page_limit(query.limit.as_deref(), MAX_POSTS_OF_A_PAGE)?;
    let after = pages.resume(query.cursor.as_deref()).await?;
    Ok(api.engine.feed.replies(caller.requester(), post, which, after, limit).await?.map(|page| {
        let (top, page) = page.ok_or_else(|| Problem::no_such("post"))?;
        let next_cursor = page.last.map(|last| pages.cursor(&last));
        Ok(match which {
            Replies::Direct => RawJson::posts(&page.items, next_cursor),
            Replies::WholeThread => RawJson::thread(&top, &page.items, next_cursor),
        })
    }))
}

/// List the posts above a reply
#[utoipa::path(
    get, path = "/v1/posts/{id}/ancestors", tag = "posts",
    params(("id" = String, Path, description = "The post's id, or `ext:` and its `external_id`"), PostsQuery),
    responses(
        (status = 200, description = "A page, nearest first", body = AncestorList),
        (status = 404, description = "not_found"),
    )
)]
pub async fn list_ancestors(
    State(api): State<Shared>,
    caller: Caller,
    Id(post): Id<PostRef>,
    Query(query): Query<PostsQuery>,
) -> Answer<Read<Answer<RawJson>>> {
    let pages = api.pages(List::AncestorsOf(&post), &caller.user);
    let limit = page_limit(query.limit.as_deref(), MAX_POSTS_OF_A_PAGE)?;
    let after = pages.resume(query.cursor.as_deref()).await?;
    Ok(api.engine.feed.ancestors(caller.requester(), &post, after, limit).await?.map(|page| {
        let page = page.ok_or_else(|| Problem::no_such("post"))?;
        Ok(RawJson::ancestors(&page.items, page.last.map(|last| pages.cursor(&last))))
    }))
}
