//! The query parameters that filter a list of posts.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use utoipa::IntoParams;

use super::Shared;
use super::error::Problem;
use super::extract::parse;
use crate::model::{Filter, MAX_KINDS_OF_A_FILTER, PostKind};

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it describes the parameters, and `Wanted` reads them")]
pub struct FilterQuery {
    /// Keeps only the posts of these kinds: up to 8, with commas between them. A cursor keeps its walk's filter.
    kind: Option<String>,
    /// `false` leaves replies out.
    #[param(default = true)]
    replies: Option<bool>,
    /// `false` leaves reposts out.
    #[param(default = true)]
    reposts: Option<bool>,
}

/// The filter that a request's [`FilterQuery`] asks for.
pub struct Wanted(pub Filter);

impl FromRequestParts<Shared> for Wanted {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &Shared) -> Result<Self, Problem> {
        let mut filter = Filter::EVERYTHING;
        let too_many = || {
            Problem::invalid("kind", format_args!("can name at most {MAX_KINDS_OF_A_FILTER} kinds"))
        };
        for (name, value) in
            form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes())
        {
            match &*name {
                "replies" => filter.with_replies = parse(&name, &value)?,
                "reposts" => filter.with_reposts = parse(&name, &value)?,
                "kind" => {
                    for kind in value.split(',') {
                        filter = filter
                            .with_kinds([parse::<PostKind>(&name, kind)?.id()])
                            .ok_or_else(too_many)?;
                    }
                }
                _ => {}
            }
        }
        Ok(Self(filter))
    }
}
