//! The page in `web/`, from inside the binary. It holds no data, and calls only the public API.

use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::IntoResponse;

use super::Answer;
use crate::http::error::{Code, Problem};
use crate::http::extract::Id;

/// The content security policy. It forbids inline code, anything from another origin, and any way for
/// a script to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($kind:literal: $($name:literal),*;)*) => {
        &[$($(($name, $kind, include_str!(concat!("../../../web/src/", $name))),)*)*]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "text/css": "app.css";
    "image/svg+xml": "icon.svg";
    "text/javascript": "api.js", "app.js", "badge.js", "chart.js", "dom.js", "home.js", "list.js",
        "live.js", "notifications.js", "operations.js", "post.js", "profile.js", "session.js", "thread.js";
};

fn answer(kind: &'static str, text: &'static str) -> impl IntoResponse {
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, text)
}

pub async fn page() -> impl IntoResponse {
    answer("text/html; charset=utf-8", include_str!("../../../web/src/index.html"))
}

pub async fn file(Id(name): Id<String>) -> Answer<impl IntoResponse> {
    let file = FILES.iter().find(|&&(known, ..)| known == name);
    let &(_, kind, text) =
        file.ok_or_else(|| Problem::new(Code::NotFound, "there is no such file"))?;
    Ok(answer(kind, text))
}
