//! The page in `web/`, from inside the binary. It holds no data, and calls only the public API.

use axum::extract::State;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::IntoResponse;

use super::Answer;
use crate::http::Shared;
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
    "text/javascript": "account.js", "actions.js", "api.js", "app.js", "authors.js", "badge.js",
        "channel.js", "chart.js", "dom.js", "drafts.js", "events.js", "filters.js", "finder.js",
        "forms.js", "home.js", "list.js", "live.js", "names.js", "navigation.js", "nodes.js",
        "notifications.js", "operations.js", "people.js", "post.js", "profile.js", "relations.js",
        "session.js", "settings.js", "store.js", "thread.js", "time.js", "words.js";
};

fn answer(kind: &'static str, text: impl IntoResponse) -> impl IntoResponse {
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, text)
}

/// The page is told the few settings that it cannot ask the API for.
pub async fn page(State(api): State<Shared>) -> impl IntoResponse {
    let settings = format!(
        r#"<html data-max-text="{}" data-max-name="{}" data-heartbeat-ms="{}""#,
        api.limits.text,
        api.limits.name,
        api.heartbeat.as_millis()
    );
    let page = include_str!("../../../web/src/index.html").replacen("<html", &settings, 1);
    answer("text/html; charset=utf-8", page)
}

pub async fn file(Id(name): Id<String>) -> Answer<impl IntoResponse> {
    let file = FILES.iter().find(|&&(known, ..)| known == name);
    let &(_, kind, text) =
        file.ok_or_else(|| Problem::new(Code::NotFound, "there is no such file"))?;
    Ok(answer(kind, text))
}
