use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Answer, apply};
use crate::engine::Engine;
use crate::http::Shared;
use crate::http::auth::Admin;
use crate::http::error::Problem;
use crate::http::extract::{Body, given};
use crate::model::strict::Name;
use crate::model::{Cohort, RankingMode, RolloutEdit, Share};
use crate::ranking::Figures;
use crate::store::Write;

/// The rollout, which holds for all nodes, and what the node that answered has seen since it started.
#[derive(Serialize, ToSchema)]
pub struct RankingStatus {
    mode: RankingMode,
    percent: f64,
    holdout_percent: f64,
    ranker: RankerStatus,
    shadow_log: ShadowLogStatus,
    cohorts: Cohorts,
}

#[derive(Serialize, ToSchema)]
struct RankerStatus {
    kind: RankerKind,
    /// It kept failing, and no reader waits for it until it answers again.
    breaker_open: bool,
    #[schema(required)]
    last_error: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum RankerKind {
    BuiltIn,
    Outside,
}

#[derive(Serialize, ToSchema)]
struct ShadowLogStatus {
    written: u64,
    /// Walks of the shadow cohort that have no line, because of a bound or a fault.
    skipped: u64,
}

#[derive(Serialize, ToSchema)]
struct Cohorts {
    ranked: CohortFigures,
    shadow: CohortFigures,
    control: CohortFigures,
    holdout: CohortFigures,
    off: CohortFigures,
}

#[derive(Serialize, ToSchema)]
struct CohortFigures {
    /// Pages with posts that were asked for with `mode=ranked` and no `since_id`.
    pages: u64,
    /// Those whose `order` was `ranked`.
    ranked_pages: u64,
    /// The mean number of distinct authors on a page, as it was served.
    #[schema(required)]
    authors_per_page: Option<f64>,
    /// Calls to the ranker.
    calls: u64,
    /// The median time of a call. One that is late counts until it was given up.
    #[schema(required)]
    latency_p50_ms: Option<f64>,
    #[schema(required)]
    latency_p99_ms: Option<f64>,
    /// Calls that were late.
    timeouts: u64,
    /// Calls that failed or had a malformed answer.
    errors: u64,
    /// How often a window was due to be ranked and was not, for whatever cause.
    fallbacks: u64,
}

impl From<Figures> for CohortFigures {
    fn from(figures: Figures) -> Self {
        let Figures { pages, ranked_pages, authors, timeouts, errors, fallbacks, .. } = figures;
        Self {
            pages,
            ranked_pages,
            authors_per_page: (pages > 0).then(|| authors as f64 / pages as f64),
            calls: figures.calls(),
            latency_p50_ms: figures.latency_ms(0.5),
            latency_p99_ms: figures.latency_ms(0.99),
            timeouts,
            errors,
            fallbacks,
        }
    }
}

/// A field that is left out is kept.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RolloutChange {
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = RankingMode, required = false)]
    mode: Option<Name<RankingMode>>,
    /// How many of the readers who are not held out the mode applies to. Raising it only adds readers.
    #[serde(default, deserialize_with = "given")]
    #[schema(minimum = 0, maximum = 100, nullable = false)]
    percent: Option<f64>,
    /// How many of all readers are never ranked.
    #[serde(default, deserialize_with = "given")]
    #[schema(minimum = 0, maximum = 100, nullable = false)]
    holdout_percent: Option<f64>,
}

fn share(field: &str, percent: Option<f64>) -> Answer<Option<Share>> {
    let refuse = || Problem::invalid(field, "must be from 0 to 100, with at most two decimals");
    percent.map(|percent| Share::of_percent(percent).ok_or_else(refuse)).transpose()
}

/// Read the rollout of ranking, and its figures
#[utoipa::path(
    get, path = "/v1/admin/ranking", tag = "admin",
    responses((status = 200, description = "The rollout and its figures", body = RankingStatus))
)]
pub async fn get_ranking(State(api): State<Shared>, _: Admin) -> Answer<Json<RankingStatus>> {
    let Engine { feed, ranking, .. } = &api.engine;
    feed.view.local_head().await?;
    let (rollout, health) = (feed.view.progress().rollout, ranking.health());
    let figures_of = |cohort| ranking.figures(cohort).into();
    let shadow = ranking.figures(Cohort::Shadow);
    Ok(Json(RankingStatus {
        mode: rollout.mode,
        percent: rollout.share.percent(),
        holdout_percent: rollout.holdout.percent(),
        ranker: RankerStatus {
            kind: if ranking.is_outside() { RankerKind::Outside } else { RankerKind::BuiltIn },
            breaker_open: health.is_open,
            last_error: health.last_failure.map(|failure| failure.to_string()),
        },
        shadow_log: ShadowLogStatus { written: shadow.logged, skipped: shadow.unlogged },
        cohorts: Cohorts {
            ranked: figures_of(Cohort::Ranked),
            shadow: shadow.into(),
            control: figures_of(Cohort::Control),
            holdout: figures_of(Cohort::Holdout),
            off: figures_of(Cohort::Off),
        },
    }))
}

/// Change the rollout of ranking
///
/// It holds for the next read on every node, also in the middle of a walk, and across restarts.
#[utoipa::path(
    patch, path = "/v1/admin/ranking", tag = "admin", request_body = RolloutChange,
    responses((status = 200, description = "The rollout and its figures", body = RankingStatus))
)]
pub async fn edit_ranking(
    State(api): State<Shared>,
    admin: Admin,
    body: Body,
) -> Answer<Json<RankingStatus>> {
    let RolloutChange { mode, percent, holdout_percent } = body.json()?;
    let edit = RolloutEdit {
        mode: mode.map(|Name(mode)| mode),
        share: share("percent", percent)?,
        holdout: share("holdout_percent", holdout_percent)?,
    };
    apply(&api, Write::SetRollout(edit)).await?;
    get_ranking(State(api), admin).await
}
