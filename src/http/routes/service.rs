//! The routes that need no token.

use std::sync::atomic::Ordering;

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;

use super::Answer;
use crate::http::Shared;
use crate::http::error::{Code, Problem};
use crate::http::token::keys_unavailable;

#[derive(Serialize, ToSchema)]
pub struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Check that the process is alive
#[utoipa::path(
    get, path = "/healthz", tag = "service",
    responses((status = 200, description = "It is", body = Health))
)]
pub async fn healthz() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Check that the server answers reads
///
/// It is 503 while the node refuses all reads: it cannot reach the store and may not answer from its
/// caches, its region is too far behind, or it has no key to check tokens with. It is also 503
/// for `http.drain` before the node stops.
#[utoipa::path(
    get, path = "/readyz", tag = "service",
    responses(
        (status = 200, description = "It does", body = Health),
        (status = 503, description = "`store_unavailable`, `keys_unavailable` or `draining`: The node refuses all reads, or is about to stop."),
    )
)]
pub async fn readyz(State(api): State<Shared>) -> Answer<Json<Health>> {
    if api.is_draining.load(Ordering::Relaxed) {
        return Err(Problem::new(Code::Draining, "the node is about to stop"));
    }
    if api.needs_provider_keys && !api.verifier.has_provider_keys() {
        return Err(keys_unavailable());
    }
    api.engine.feed.view.barrier().await?;
    Ok(healthz().await)
}

/// Read this document
#[utoipa::path(
    get, path = "/openapi.json", tag = "service",
    responses((status = 200, description = "The OpenAPI document", body = Object))
)]
pub async fn openapi(State(api): State<Shared>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], api.openapi.clone())
}
