//! Swagger UI over `/openapi.json`, from inside the binary.

use std::sync::Arc;

use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, IntoResponse};
use utoipa_swagger_ui::Config;

use super::Answer;
use crate::http::error::{Code, Problem};
use crate::http::extract::Id;

/// The page is given tokens, so it may reach nothing but this server.
const POLICY: &str = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; \
    frame-ancestors 'none'";

/// The only files of the library that are served, which are those that our page loads. The library's
/// own HTML pages would run without `POLICY`.
const FILES: [&str; 3] = ["swagger-ui.css", "swagger-ui-bundle.js", "favicon-32x32.png"];

pub async fn page() -> impl IntoResponse {
    ([(CONTENT_SECURITY_POLICY, POLICY)], Html(include_str!("../../../web/docs/index.html")))
}

pub async fn script() -> impl IntoResponse {
    (
        [(CONTENT_TYPE, "text/javascript"), (CACHE_CONTROL, "no-cache")],
        include_str!("../../../web/docs/start.js"),
    )
}

pub async fn file(Id(name): Id<String>) -> Answer<impl IntoResponse> {
    let file = utoipa_swagger_ui::serve(&name, Arc::new(Config::default())).ok().flatten();
    let file = file.filter(|_| FILES.contains(&name.as_str()));
    let file = file.ok_or_else(|| Problem::new(Code::NotFound, "there is no such file"))?;
    Ok(([(CONTENT_TYPE, file.content_type), (CACHE_CONTROL, "no-cache".into())], file.bytes))
}
