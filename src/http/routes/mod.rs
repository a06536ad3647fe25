//! The handlers. Their attributes are both the routing table and the OpenAPI document.

mod admin;
mod feed;
mod follows;
mod posts;
mod service;
mod users;

use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::Problem;
use super::{Api, Shared};
use crate::store::Write;

const DEFAULT_LIMIT: usize = 20;
const MAX_POSTS: usize = 50;
const MAX_USERS: usize = 1_000;

type Answer<T> = Result<T, Problem>;

pub(super) fn all() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(posts::create_post))
        .routes(routes!(posts::get_post, posts::delete_post))
        .routes(routes!(feed::home_feed))
        .routes(routes!(users::get_me))
        .routes(routes!(users::get_user))
        .routes(routes!(users::list_user_posts))
        .routes(routes!(follows::list_followers))
        .routes(routes!(follows::list_following))
        .routes(routes!(follows::follow, follows::unfollow))
        .routes(routes!(admin::get_status))
        .routes(routes!(admin::pause_fanout))
        .routes(routes!(admin::resume_fanout))
        .routes(routes!(admin::get_author_mode, admin::set_author_mode))
        .routes(routes!(admin::drop_timelines))
        .routes(routes!(admin::drop_timeline))
        .routes(routes!(service::healthz))
        .routes(routes!(service::readyz))
        .routes(routes!(service::openapi))
}

fn page_limit(given: Option<&str>, most: usize) -> Answer<usize> {
    given
        .map_or(Some(DEFAULT_LIMIT), |text| text.parse().ok())
        .filter(|limit| (1..=most).contains(limit))
        .ok_or_else(|| {
            Problem::invalid("limit", format_args!("must be a whole number from 1 to {most}"))
        })
}

/// Commits a write that has nothing to answer.
async fn apply(api: &Api, write: Write) -> Answer<StatusCode> {
    api.engine.writer.write(write).await?;
    Ok(StatusCode::NO_CONTENT)
}
