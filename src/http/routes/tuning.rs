use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Answer, apply};
use crate::http::Shared;
use crate::http::auth::Admin;
use crate::http::error::Problem;
use crate::http::extract::{Body, given};
use crate::model::{Tuning, TuningEdit};
use crate::store::Write;

/// The values in force.
#[derive(Serialize, ToSchema)]
pub struct FanoutTuning {
    pull_followers: u64,
    pull_daily_writes: u64,
    large_followers: u64,
    /// Timeline writes a second, for all nodes together; 0 for no bound.
    large_lane_writes: u64,
    /// The fields that were set here. The others follow the node's settings.
    overridden: Vec<&'static str>,
}

/// A field that is left out is kept, and null hands it back to its setting.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TuningChange {
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<u64>, minimum = 1)]
    pull_followers: Option<Option<u64>>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<u64>, minimum = 1)]
    pull_daily_writes: Option<Option<u64>>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<u64>, minimum = 1)]
    large_followers: Option<Option<u64>>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<u64>)]
    large_lane_writes: Option<Option<u64>>,
}

/// Read the thresholds and the large lane's budget
#[utoipa::path(
    get, path = "/v1/admin/fanout", tag = "admin",
    responses((status = 200, description = "The values in force", body = FanoutTuning))
)]
pub async fn get_tuning(State(api): State<Shared>, _: Admin) -> Answer<Json<FanoutTuning>> {
    api.engine.feed.view.local_head().await?;
    let (policy, tuning) = (api.engine.fanout.policy(), api.engine.feed.view.progress().tuning);
    let names = Tuning::NAMES.into_iter().zip(tuning.values());
    Ok(Json(FanoutTuning {
        pull_followers: policy.pull_followers,
        pull_daily_writes: policy.pull_daily_writes,
        large_followers: policy.large_followers,
        large_lane_writes: policy.large_lane_writes,
        overridden: names.filter_map(|(name, value)| value.and(Some(name))).collect(),
    }))
}

/// Change the thresholds or the large lane's budget
///
/// It outranks the settings, on every node and across restarts. New thresholds begin to be applied at once.
#[utoipa::path(
    patch, path = "/v1/admin/fanout", tag = "admin", request_body = TuningChange,
    responses((status = 200, description = "The values in force", body = FanoutTuning))
)]
pub async fn edit_tuning(
    State(api): State<Shared>,
    admin: Admin,
    body: Body,
) -> Answer<Json<FanoutTuning>> {
    let TuningChange { pull_followers, pull_daily_writes, large_followers, large_lane_writes } =
        body.json()?;
    let edit = TuningEdit([pull_followers, pull_daily_writes, large_followers, large_lane_writes]);
    if let Some((field, cause)) = Tuning::default().edited(edit).fault() {
        return Err(Problem::invalid(field, cause));
    }
    apply(&api, Write::Tune(edit)).await?;
    get_tuning(State(api), admin).await
}
