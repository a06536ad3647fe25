//! Reads the ids of users and channels from a path, and keeps new ids with a `.` or `..` segment out of the store.
//!
//! Browsers and proxies resolve such segments, also when they are percent-encoded. So a request to
//! unfollow the user `../../me` could arrive as `DELETE /v1/me`, and erase the caller.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use super::error::Problem;
use super::extract::{Id, parse, path_parameters, query_parameter};
use super::observer::context_of;
use super::{Api, Shared};
use crate::model::{ChannelId, DOT_SEGMENT, UserId, has_dot_segment};

/// With `-` as the id in the path, this query parameter names the user instead.
pub const STORED_ID: &str = "stored_id";

/// The user whom the route's last path parameter names.
pub struct PathUser(pub UserId);

impl FromRequestParts<Shared> for PathUser {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, api: &Shared) -> Result<Self, Problem> {
        let Id::<UserId>(in_path) = Id::from_request_parts(request, api).await?;
        let (field, user) = match query_parameter(request, STORED_ID) {
            Some(id) if in_path.as_str() == "-" => (STORED_ID, parse(STORED_ID, &id)?),
            _ => ("id", in_path),
        };
        match is_usable(&user, request, api).await? {
            true => Ok(Self(user)),
            false => Err(Problem::invalid(field, DOT_SEGMENT)),
        }
    }
}

/// The channel that the route's first path parameter names.
pub struct PathChannel(pub ChannelId);

impl FromRequestParts<Shared> for PathChannel {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, api: &Shared) -> Result<Self, Problem> {
        let parameters = path_parameters(request, api).await?;
        let (name, value) = parameters.iter().next().unwrap_or_default();
        match has_dot_segment(value) {
            true => Err(Problem::invalid(name, DOT_SEGMENT)),
            false => parse(name, value).map(Self),
        }
    }
}

/// A user with a dot segment is accepted only if the store has them already. Their data must stay
/// readable, and others must be able to block them.
pub async fn is_usable(user: &UserId, request: &Parts, api: &Api) -> Result<bool, Problem> {
    let view = &api.engine.feed.view;
    Ok(!has_dot_segment(user.as_str())
        || view.user_key(&context_of(request), user).await?.is_some())
}
