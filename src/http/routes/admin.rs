use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Answer, apply};
use crate::clock::millis;
use crate::fanout::{self, AuthorReport};
use crate::feed::BuildOutcome;
use crate::http::Shared;
use crate::http::auth::Admin;
use crate::http::error::{Code, Problem};
use crate::http::extract::{Body, NoBody};
use crate::http::ids::{PathChannel, PathUser};
use crate::model::strict::Name;
use crate::model::{AuthorMode, FanoutMode, Route};
use crate::region::Region;
use crate::settings::Role;
use crate::store::Write;

#[derive(Serialize, ToSchema)]
pub struct Status {
    version: &'static str,
    /// The position of the last event in the log.
    log_position: String,
    /// The node that answered.
    node: NodeStatus,
    region: RegionStatus,
    fanout: FanoutStatus,
}

#[derive(Serialize, ToSchema)]
struct NodeStatus {
    /// The setting `node.name`, or else the machine's name and the port.
    name: String,
    role: Role,
    /// How many buckets it delivers.
    buckets: usize,
}

#[derive(Serialize, ToSchema)]
struct RegionStatus {
    #[schema(required)]
    name: Option<String>,
    takes_writes: bool,
    /// The node has every write that is older than this. It is 0 in the writing region, and null while the node
    /// does not know.
    #[schema(required)]
    lag_ms: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct FanoutStatus {
    mode: FanoutMode,
    paused: bool,
    /// How many nodes share the buckets. With none, no post is delivered.
    workers: usize,
    /// Buckets whose Redis does not answer, or refuses a command. Their marks count as this node last saw them.
    unreachable_buckets: usize,
    /// The age of the oldest event that is not delivered; 0 when all are.
    oldest_pending_ms: u64,
    lanes: Lanes,
    pulled_authors: u64,
    /// The authors who cost, or would cost, the most timeline writes.
    costliest_authors: Vec<AuthorStatus>,
}

#[derive(Serialize, ToSchema)]
struct Lanes {
    small: LaneStatus,
    large: LaneStatus,
}

#[derive(Serialize, ToSchema)]
struct LaneStatus {
    /// The log position up to which the lane has delivered everything.
    mark: String,
    oldest_pending_ms: u64,
    /// Ids that this node has added to timelines since it started.
    inserts: u64,
    /// Its deliveries that failed or were refused.
    retries: u64,
}

impl From<fanout::LaneStatus> for LaneStatus {
    fn from(lane: fanout::LaneStatus) -> Self {
        let fanout::LaneStatus { mark, oldest_pending_ms, inserts, retries } = lane;
        Self { mark: mark.to_string(), oldest_pending_ms, inserts, retries }
    }
}

#[derive(Serialize, ToSchema)]
pub struct AuthorStatus {
    id: String,
    /// Whether `id` is a channel's. Channels are pushed or pulled like authors.
    channel: bool,
    mode: AuthorMode,
    effective: EffectiveMode,
    follower_count: u64,
    /// The mean of the last seven days.
    posts_per_day: f64,
    /// Followers times posts a day.
    daily_writes: u64,
}

/// How the author's next post will travel.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum EffectiveMode {
    Push,
    Pull,
}

impl From<AuthorReport> for AuthorStatus {
    fn from(author: AuthorReport) -> Self {
        Self {
            id: author.id.to_string(),
            channel: author.is_channel,
            mode: author.routing.mode,
            effective: match author.route {
                Route::Pushed(_) => EffectiveMode::Push,
                Route::Pulled | Route::Private | Route::ChannelOnly => EffectiveMode::Pull,
            },
            follower_count: author.routing.followers,
            posts_per_day: author.posts_per_day,
            daily_writes: author.daily_writes,
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ModeChoice {
    #[schema(value_type = AuthorMode)]
    mode: Name<AuthorMode>,
}

/// Read the server's status
#[utoipa::path(
    get, path = "/v1/admin/status", tag = "admin",
    responses((status = 200, description = "The status", body = Status))
)]
pub async fn get_status(State(api): State<Shared>, _: Admin) -> Answer<Json<Status>> {
    let status = api.engine.fanout.status().await?;
    let lanes = Lanes { small: status.lanes.small.into(), large: status.lanes.large.into() };
    Ok(Json(Status {
        version: env!("CARGO_PKG_VERSION"),
        log_position: status.progress.position.to_string(),
        node: NodeStatus {
            name: api.node_name.clone(),
            role: api.role,
            buckets: status.own_buckets,
        },
        region: RegionStatus {
            name: api.region_name.clone(),
            takes_writes: matches!(api.region, Region::Writing(_)),
            lag_ms: api.engine.feed.view.lag().map(millis),
        },
        fanout: FanoutStatus {
            mode: status.policy.mode,
            paused: status.progress.paused,
            workers: status.workers,
            unreachable_buckets: status.unreachable_buckets,
            oldest_pending_ms: lanes.small.oldest_pending_ms.max(lanes.large.oldest_pending_ms),
            lanes,
            pulled_authors: status.pulled_authors,
            costliest_authors: status.costliest.into_iter().map(Into::into).collect(),
        },
    }))
}

/// Pause fan-out
///
/// Feeds stay exact. The pause lasts across restarts.
#[utoipa::path(
    post, path = "/v1/admin/fanout/pause", tag = "admin",
    responses((status = 204, description = "Fan-out is paused"))
)]
pub async fn pause_fanout(State(api): State<Shared>, _: Admin, _: NoBody) -> Answer<StatusCode> {
    apply(&api, Write::SetPaused(true)).await
}

/// Resume fan-out
#[utoipa::path(
    post, path = "/v1/admin/fanout/resume", tag = "admin",
    responses((status = 204, description = "Fan-out is running"))
)]
pub async fn resume_fanout(State(api): State<Shared>, _: Admin, _: NoBody) -> Answer<StatusCode> {
    apply(&api, Write::SetPaused(false)).await
}

/// Read an author's mode
#[utoipa::path(
    get, path = "/v1/admin/authors/{id}/mode", tag = "admin",
    params(("id" = String, Path, description = "The author's id")),
    responses((status = 200, description = "The mode and its figures", body = AuthorStatus))
)]
pub async fn get_author_mode(
    State(api): State<Shared>,
    _: Admin,
    PathUser(author): PathUser,
) -> Answer<Json<AuthorStatus>> {
    Ok(Json(api.engine.fanout.author(&author).await?.into()))
}

/// Set an author's mode
///
/// It holds from their next post.
#[utoipa::path(
    put, path = "/v1/admin/authors/{id}/mode", tag = "admin", request_body = ModeChoice,
    params(("id" = String, Path, description = "The author's id")),
    responses((status = 200, description = "The mode and its figures", body = AuthorStatus))
)]
pub async fn set_author_mode(
    State(api): State<Shared>,
    admin: Admin,
    PathUser(author): PathUser,
    body: Body,
) -> Answer<Json<AuthorStatus>> {
    let ModeChoice { mode: Name(mode) } = body.json()?;
    apply(&api, Write::SetMode { author: author.clone(), mode }).await?;
    get_author_mode(State(api), admin, PathUser(author)).await
}

/// Read a channel's mode
#[utoipa::path(
    get, path = "/v1/admin/channels/{id}/mode", tag = "admin",
    params(("id" = String, Path, description = "The channel's id")),
    responses((status = 200, description = "The mode and its figures", body = AuthorStatus))
)]
pub async fn get_channel_mode(
    State(api): State<Shared>,
    _: Admin,
    PathChannel(channel): PathChannel,
) -> Answer<Json<AuthorStatus>> {
    Ok(Json(api.engine.fanout.channel(&channel).await?.into()))
}

/// Set a channel's mode
///
/// It holds from the channel's next post.
#[utoipa::path(
    put, path = "/v1/admin/channels/{id}/mode", tag = "admin", request_body = ModeChoice,
    params(("id" = String, Path, description = "The channel's id")),
    responses((status = 200, description = "The mode and its figures", body = AuthorStatus))
)]
pub async fn set_channel_mode(
    State(api): State<Shared>,
    admin: Admin,
    PathChannel(channel): PathChannel,
    body: Body,
) -> Answer<Json<AuthorStatus>> {
    let ModeChoice { mode: Name(mode) } = body.json()?;
    apply(&api, Write::SetChannelMode(channel.clone(), mode)).await?;
    get_channel_mode(State(api), admin, PathChannel(channel)).await
}

/// Drop all timelines
///
/// Also empties the caches. Everything is rebuilt on demand.
#[utoipa::path(
    delete, path = "/v1/admin/timelines", tag = "admin",
    responses((status = 204, description = "No earlier timeline is used again"))
)]
pub async fn drop_timelines(State(api): State<Shared>, _: Admin, _: NoBody) -> Answer<StatusCode> {
    apply(&api, Write::Reset).await
}

#[derive(Serialize, ToSchema)]
pub struct Warming {
    timeline: Timeline,
}

/// `not_kept` is the answer of a node whose `fanout.mode` is `pull`.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Timeline {
    Built,
    Ready,
    NotKept,
    UnknownUser,
}

/// Build one user's timeline
///
/// It answers when the timeline is ready, or with 503 if it cannot be built now.
#[utoipa::path(
    put, path = "/v1/admin/timelines/{user}", tag = "admin",
    params(("user" = String, Path, description = "The reader's id")),
    responses((status = 200, description = "What came of it", body = Warming))
)]
pub async fn build_timeline(
    State(api): State<Shared>,
    _: Admin,
    PathUser(user): PathUser,
    _: NoBody,
) -> Answer<Json<Warming>> {
    let timeline = match api.engine.feed.build_timeline(&user).await? {
        BuildOutcome::Built => Timeline::Built,
        BuildOutcome::Ready => Timeline::Ready,
        BuildOutcome::NotKept => Timeline::NotKept,
        BuildOutcome::UnknownUser => Timeline::UnknownUser,
        BuildOutcome::NotYet => {
            let detail = "the timeline is being built already, or no node delivers posts to it";
            return Err(Problem::new(Code::Overloaded, detail));
        }
    };
    Ok(Json(Warming { timeline }))
}

/// Drop one user's timeline
#[utoipa::path(
    delete, path = "/v1/admin/timelines/{user}", tag = "admin",
    params(("user" = String, Path, description = "The reader's id")),
    responses((status = 204, description = "They have no timeline"))
)]
pub async fn drop_timeline(
    State(api): State<Shared>,
    _: Admin,
    PathUser(user): PathUser,
    _: NoBody,
) -> Answer<StatusCode> {
    api.engine.feed.drop_timeline(&user).await?;
    Ok(StatusCode::NO_CONTENT)
}
