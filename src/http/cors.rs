//! Lets pages of other origins call the API. Tokens travel in a header, so no cookie is allowed.

use std::time::Duration;

use axum::Router;
use axum::http::{HeaderName, Method, header};
use tower_http::cors::{AllowOrigin, CorsLayer};

use super::observer::REQUEST_ID;
use super::position::POSITION;
use super::wire::STALE;
use crate::trace::{TRACEPARENT, TRACESTATE};

const PREFLIGHT_LIFETIME: Duration = Duration::from_secs(7_200);

pub fn allow(router: Router, origins: &[String]) -> Router {
    let origins = match origins {
        [] => return router,
        _ if origins.iter().any(|origin| origin == "*") => AllowOrigin::any(),
        _ => AllowOrigin::list(origins.iter().filter_map(|origin| origin.parse().ok())),
    };
    let [idempotency_key, user, after, last_event] =
        ["idempotency-key", "fanline-user", "fanline-after", "last-event-id"]
            .map(HeaderName::from_static);
    router.layer(
        CorsLayer::new()
            .allow_origin(origins)
            .allow_methods([Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE])
            .allow_headers([
                header::AUTHORIZATION,
                header::CONTENT_TYPE,
                idempotency_key,
                user,
                after,
                last_event,
                REQUEST_ID,
                HeaderName::from_static(TRACEPARENT),
                HeaderName::from_static(TRACESTATE),
            ])
            .expose_headers([header::LOCATION, header::RETRY_AFTER, STALE, POSITION, REQUEST_ID])
            .max_age(PREFLIGHT_LIFETIME),
    )
}
