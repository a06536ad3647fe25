//! Every error that the API can answer, as RFC 9457 problem details.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::model::PostId;
use crate::store::{Refusal, StoreError};
use crate::write::{InvalidPost, WriteError};

macro_rules! codes {
    ($($variant:ident, $name:literal, $status:ident, $meaning:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code { $($variant,)* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn status(self) -> StatusCode {
                match self { $(Self::$variant => StatusCode::$status,)* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)* }
            }
        }
    };
}

codes! {
    InvalidRequest, "invalid_request", BAD_REQUEST, "A field, parameter or header is malformed or unknown.";
    InvalidCursor, "invalid_cursor", BAD_REQUEST, "The cursor is damaged, or belongs to another reader or list.";
    LimitExceeded, "limit_exceeded", BAD_REQUEST, "A field is larger than a `limits` setting allows.";
    SelfFollow, "self_follow", BAD_REQUEST, "Users cannot follow themselves.";
    Unauthorized, "unauthorized", UNAUTHORIZED, "The token is missing, invalid or expired.";
    Forbidden, "forbidden", FORBIDDEN, "The token or its user may not do this.";
    NotFound, "not_found", NOT_FOUND, "There is no such post or route.";
    MethodNotAllowed, "method_not_allowed", METHOD_NOT_ALLOWED, "The route does not take this method.";
    RequestTimeout, "request_timeout", REQUEST_TIMEOUT, "The body did not arrive within `http.client_timeout`.";
    ExternalIdInUse, "external_id_in_use", CONFLICT, "Another post has this `external_id`; `post_id` names it.";
    TooManyFollowees, "too_many_followees", CONFLICT, "The user already follows `limits.followees` others.";
    PostDeleted, "post_deleted", GONE, "The post of this `Idempotency-Key` has been deleted.";
    BodyTooLarge, "body_too_large", PAYLOAD_TOO_LARGE, "The body is larger than `limits.body`.";
    IdempotencyKeyReused, "idempotency_key_reused", UNPROCESSABLE_ENTITY, "This `Idempotency-Key` was used with another body.";
    Overloaded, "overloaded", SERVICE_UNAVAILABLE, "Too many writes are waiting. Nothing was written; try again.";
    StoreUnavailable, "store_unavailable", SERVICE_UNAVAILABLE, "The store failed. A write may or may not have happened; try again.";
}

#[derive(Debug)]
pub struct Problem {
    code: Code,
    detail: String,
    post_id: Option<PostId>,
}

/// An error.
#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct ProblemBody {
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    status: u16,
    /// Stable, for programs to act on.
    code: &'static str,
    /// Names the field and the cause, for people.
    detail: String,
    /// With `external_id_in_use`, the post that has the id.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    post_id: Option<String>,
}

impl Problem {
    pub fn new(code: Code, detail: impl Display) -> Self {
        Self { code, detail: detail.to_string(), post_id: None }
    }

    pub fn invalid(field: impl Display, cause: impl Display) -> Self {
        Self::new(Code::InvalidRequest, format_args!("{field}: {cause}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.code.status();
        let body = ProblemBody {
            kind: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code: self.code.name(),
            detail: self.detail,
            post_id: self.post_id.map(|id| id.to_string()),
        };
        let mut response = (status, Json(body)).into_response();
        let mut set =
            |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, "application/problem+json");
        match status {
            StatusCode::UNAUTHORIZED => set(header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::SERVICE_UNAVAILABLE => set(header::RETRY_AFTER, "1"),
            _ => None,
        };
        response
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        tracing::error!(%error, "the store failed");
        Self::new(Code::StoreUnavailable, "the store failed; the server's log has the cause")
    }
}

impl From<WriteError> for Problem {
    fn from(error: WriteError) -> Self {
        let refusal = match error {
            WriteError::Store(error) => return error.into(),
            WriteError::Overloaded => return Self::new(Code::Overloaded, error),
            WriteError::Refused(refusal) => refusal,
        };
        let (code, post_id) = match refusal {
            Refusal::ExternalIdInUse(holder) => (Code::ExternalIdInUse, Some(holder)),
            Refusal::KeyReused => (Code::IdempotencyKeyReused, None),
            Refusal::KeyOfDeletedPost => (Code::PostDeleted, None),
            Refusal::NotAuthor => (Code::Forbidden, None),
            Refusal::SelfFollow => (Code::SelfFollow, None),
            Refusal::TooManyFollowees(_) => (Code::TooManyFollowees, None),
        };
        Self { post_id, ..Self::new(code, refusal) }
    }
}

impl From<InvalidPost> for Problem {
    fn from(error: InvalidPost) -> Self {
        match error {
            InvalidPost::Malformed(_) => Self::new(Code::InvalidRequest, error),
            InvalidPost::OverLimit { .. } => Self::new(Code::LimitExceeded, error),
        }
    }
}
