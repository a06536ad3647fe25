//! The HTTP API.

mod auth;
mod cursor;
mod error;
mod extract;
mod openapi;
mod routes;
mod server;
mod token;
pub mod wire;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;

use self::cursor::Cursors;
pub use self::error::Code;
use self::error::Problem;
pub use self::server::serve;
use self::token::Verifier;
pub use self::token::{ADMIN_SCOPE, mint};
use crate::engine::Engine;
use crate::settings::{Limits, Settings};

/// What every handler shares.
struct Api {
    engine: Engine,
    verifier: Verifier,
    cursors: Cursors,
    limits: Limits,
    body_timeout: Duration,
    openapi: String,
}

type Shared = Arc<Api>;

/// `secret` is `auth.secret`, or the data folder's if that is not set.
pub fn router(
    engine: Engine,
    secret: &str,
    settings: &Settings,
) -> Result<Router, jsonwebtoken::errors::Error> {
    let (router, document) = routes::all().split_for_parts();
    let api = Api {
        verifier: Verifier::new(secret, &settings.auth)?,
        cursors: Cursors::new(engine.feed.store.cursor_key()),
        limits: settings.limits.clone(),
        body_timeout: settings.http.client_timeout,
        openapi: openapi::complete(&document),
        engine,
    };
    Ok(router
        .fallback(async || Problem::new(Code::NotFound, "there is no such route"))
        .method_not_allowed_fallback(async || {
            Problem::new(Code::MethodNotAllowed, "the route does not take this method")
        })
        .with_state(Arc::new(api)))
}
