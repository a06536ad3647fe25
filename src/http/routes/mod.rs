//! The handlers. Their attributes are both the routing table and the OpenAPI document.

mod admin;
mod blocks;
mod channel_admin;
mod channels;
mod docs;
mod events;
mod feed;
mod follows;
mod lists;
mod metrics;
mod moderation;
mod notifications;
mod posts;
mod ranking;
mod reactions;
mod region;
mod service;
mod stream;
mod threads;
mod tuning;
mod users;
mod web;

use std::ops::RangeInclusive;

use axum::Json;
use axum::http::StatusCode;
use axum::routing::{get, post};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::Caller;
use super::error::Problem;
use super::{Api, Shared};
use crate::feed::Read;
use crate::region::HEAD_PATH;
use crate::store::{Action, Applied, Write};

const DEFAULT_LIMIT: usize = 20;
const MAX_USERS: usize = 1_000;

type Answer<T> = Result<T, Problem>;
/// Even a 404 can be stale.
type JsonRead<T> = Answer<Read<Answer<Json<T>>>>;

pub(super) fn all() -> OpenApiRouter<Shared> {
    for_operators()
        .routes(routes!(posts::create_post, posts::get_posts))
        .routes(routes!(posts::get_post, posts::edit_post, posts::delete_post))
        .routes(routes!(reactions::like_post, reactions::unlike_post))
        .routes(routes!(reactions::repost, reactions::undo_repost))
        .routes(routes!(reactions::list_likes))
        .routes(routes!(reactions::list_reposts))
        .routes(routes!(feed::home_feed))
        .routes(routes!(stream::stream_home_feed))
        .routes(routes!(users::get_me, users::edit_me, users::erase_me))
        .routes(routes!(notifications::list_notifications))
        .routes(routes!(notifications::get_marker, notifications::set_marker))
        .routes(routes!(users::get_user))
        .routes(routes!(users::get_users))
        .routes(routes!(channels::get_channel))
        .routes(routes!(channels::list_channel_posts))
        .routes(routes!(channels::list_channel_members))
        .routes(routes!(channels::list_followed_channels))
        .routes(routes!(channels::follow_channel, channels::unfollow_channel))
        .routes(routes!(threads::list_replies))
        .routes(routes!(threads::list_thread))
        .routes(routes!(threads::list_ancestors))
        .routes(routes!(lists::list_user_posts))
        .routes(routes!(follows::list_followers))
        .routes(routes!(follows::list_following))
        .routes(routes!(follows::list_follow_requests))
        .routes(routes!(follows::follow, follows::unfollow))
        .routes(routes!(follows::accept_follower, follows::remove_follower))
        .routes(routes!(blocks::list_blocks))
        .routes(routes!(blocks::list_mutes))
        .routes(routes!(blocks::block, blocks::unblock))
        .routes(routes!(blocks::mute, blocks::unmute))
        .route("/", get(web::page))
        .route("/web/{file}", get(web::file))
}

/// The routes for operators. A node with the role `fanout` serves only these.
pub(super) fn for_operators() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(events::list_events))
        .routes(routes!(moderation::get_stored_post, moderation::take_down_post))
        .routes(routes!(moderation::get_stored_user))
        .routes(routes!(channel_admin::get_stored_channel, channel_admin::set_channel))
        .routes(routes!(channel_admin::add_member, channel_admin::remove_member))
        .routes(routes!(admin::get_channel_mode, admin::set_channel_mode))
        .routes(routes!(moderation::suspend_user, moderation::unsuspend_user))
        .routes(routes!(admin::get_status))
        .routes(routes!(admin::pause_fanout))
        .routes(routes!(admin::resume_fanout))
        .routes(routes!(admin::get_author_mode, admin::set_author_mode))
        .routes(routes!(admin::drop_timelines))
        .routes(routes!(admin::build_timeline, admin::drop_timeline))
        .routes(routes!(tuning::get_tuning, tuning::edit_tuning))
        .routes(routes!(ranking::get_ranking, ranking::edit_ranking))
        .routes(routes!(metrics::get_metrics))
        .routes(routes!(service::healthz))
        .routes(routes!(service::readyz))
        .routes(routes!(service::openapi))
        .route(HEAD_PATH, post(region::head))
        .route("/docs", get(docs::page))
        .route("/docs/start.js", get(docs::script))
        .route("/docs/{file}", get(docs::file))
}

fn page_limit(given: Option<&str>, most: usize) -> Answer<usize> {
    Ok(number("limit", given, 1..=most)?.unwrap_or(DEFAULT_LIMIT))
}

fn number(field: &str, given: Option<&str>, range: RangeInclusive<usize>) -> Answer<Option<usize>> {
    let (least, most) = (range.start(), range.end());
    let refuse =
        || Problem::invalid(field, format_args!("must be a whole number from {least} to {most}"));
    given
        .map(|text| text.parse().ok().filter(|it| range.contains(it)).ok_or_else(refuse))
        .transpose()
}

/// The answer to a write that has no body to answer with.
fn status_of(applied: &Applied) -> StatusCode {
    if matches!(applied, Applied::Requested) {
        StatusCode::ACCEPTED
    } else {
        StatusCode::NO_CONTENT
    }
}

async fn apply(api: &Api, write: Write) -> Answer<StatusCode> {
    Ok(status_of(&api.engine.writer.write(write).await?))
}

async fn commit(api: &Api, caller: Caller, action: Action) -> Answer<Applied> {
    let _span = caller.context.span("commit");
    Ok(api.engine.writer.write(Write::By(caller.user, action)).await?)
}

async fn act(api: &Api, caller: Caller, action: Action) -> Answer<StatusCode> {
    Ok(status_of(&commit(api, caller, action).await?))
}
