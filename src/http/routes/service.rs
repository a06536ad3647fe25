//! The routes that need no token.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;

use crate::http::Shared;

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

/// Check that the server takes requests
///
/// The server answers only once its store is open, and stops listening when it begins to drain.
/// It stays ready while it cannot reach PostgreSQL or Redis.
#[utoipa::path(
    get, path = "/readyz", tag = "service",
    responses((status = 200, description = "It does", body = Health))
)]
pub async fn readyz() -> Json<Health> {
    healthz().await
}

/// Read this document
#[utoipa::path(
    get, path = "/openapi.json", tag = "service",
    responses((status = 200, description = "The OpenAPI document", body = Object))
)]
pub async fn openapi(State(api): State<Shared>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], api.openapi.clone())
}
