//! Keeps reads from waiting out `store.timeout` when a shared store has gone silent.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::error::Problem;
use crate::store::{Outage, StoreError};
use crate::view::View;

/// Answers 503 for a read that is still waiting some time after the node has lost the store.
pub async fn cut_reads_short(
    State(view): State<Arc<View>>,
    request: Request,
    next: Next,
) -> Response {
    if !request.method().is_safe() || !request.uri().path().starts_with("/v1/") {
        return next.run(request).await;
    }
    tokio::select! {
        biased;
        answer = next.run(request) => answer,
        () = view.until_store_is_unreachable() => Problem::from(StoreError::new(Outage)).into_response(),
    }
}
