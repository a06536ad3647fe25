//! Every error that the API can answer, as RFC 9457 problem details.

use std::fmt::Display;
use std::time::Duration;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::live::StreamError;
use crate::model::PostId;
use crate::store::{Refusal, StoreError};
use crate::write::{Invalid, WriteError};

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
    SelfBlock, "self_block", BAD_REQUEST, "Users cannot block or mute themselves.";
    Unauthorized, "unauthorized", UNAUTHORIZED, "The token is missing, invalid or expired.";
    Forbidden, "forbidden", FORBIDDEN, "The token or its user may not do this.";
    Blocked, "blocked", FORBIDDEN, "One of the two users blocks the other.";
    Suspended, "suspended", FORBIDDEN, "The user is suspended, and cannot write.";
    NotPublic, "not_public", FORBIDDEN, "Only a post that everyone may see can be reposted or quoted.";
    NotAMember, "not_a_member", FORBIDDEN, "Only the channel's members may do this.";
    NotFound, "not_found", NOT_FOUND, "There is no such thing, or the user may not see it.";
    MethodNotAllowed, "method_not_allowed", METHOD_NOT_ALLOWED, "The route does not take this method.";
    RequestTimeout, "request_timeout", REQUEST_TIMEOUT, "The body did not arrive within `http.body_timeout`.";
    ExternalIdInUse, "external_id_in_use", CONFLICT, "Another post has this `external_id`; `post_id` names it.";
    TooManyFollowees, "too_many_followees", CONFLICT, "The user already follows or has asked to follow `limits.followees` users and channels.";
    TooManyFollowRequests, "too_many_follow_requests", CONFLICT, "`limits.follow_requests` requests already wait for this account.";
    TooManyChannels, "too_many_channels", CONFLICT, "The user is already a member of `limits.followees` channels or has created 100,000, or the store can hold no more channels.";
    ChannelInUse, "channel_in_use", CONFLICT, "The channel has posts, or too many followers, for its `access` to change to or from `private`.";
    ErasureInProgress, "erasure_in_progress", CONFLICT, "The user's account, or the one to follow or to add, is being erased. Try again later.";
    PostDeleted, "post_deleted", GONE, "The post of this `Idempotency-Key` has been deleted.";
    LogTrimmed, "log_trimmed", GONE, "Some events after `after` are older than `log.retention`, and lost.";
    BodyTooLarge, "body_too_large", PAYLOAD_TOO_LARGE, "The body is larger than `limits.body`.";
    IdempotencyKeyReused, "idempotency_key_reused", UNPROCESSABLE_ENTITY, "This `Idempotency-Key` was used with another body.";
    RateLimited, "rate_limited", TOO_MANY_REQUESTS, "The user is past a limit for this minute, or has too many streams, reads or large bodies in progress, or is showing a much reposted post again too soon. Wait for `Retry-After` seconds.";
    Overloaded, "overloaded", SERVICE_UNAVAILABLE, "Too many connections, requests or large bodies are waiting. Try again after `Retry-After` seconds.";
    Draining, "draining", SERVICE_UNAVAILABLE, "The node is about to stop. Only `/readyz` answers with this.";
    KeysUnavailable, "keys_unavailable", SERVICE_UNAVAILABLE, "`auth.jwks_url` has not answered since the server started. Try again.";
    StoreUnavailable, "store_unavailable", SERVICE_UNAVAILABLE, "The store failed. A write may or may not have happened; try again.";
}

#[derive(Debug)]
pub struct Problem {
    code: Code,
    detail: String,
    post_id: Option<PostId>,
    retry_after_secs: u64,
    cause: Option<String>,
}

/// The part of a problem that is logged. It reaches the observer in the response's extensions.
#[derive(Clone)]
pub struct Failure {
    pub code: Code,
    /// The underlying error. It is set only when the fault is the server's and not the client's.
    pub cause: Option<String>,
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
        Self { code, detail: detail.to_string(), post_id: None, retry_after_secs: 1, cause: None }
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after_secs: wait.as_secs() + u64::from(wait.subsec_nanos() > 0), ..self }
    }

    /// Adds what only the server's log should say.
    pub fn caused_by(self, cause: impl Display) -> Self {
        Self { cause: Some(cause.to_string()), ..self }
    }

    /// A 404 that reads the same whether the thing is missing or hidden, so that it reveals neither.
    pub fn no_such(thing: &str) -> Self {
        Self::new(Code::NotFound, format_args!("id: there is no such {thing}"))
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
        response.extensions_mut().insert(Failure { code: self.code, cause: self.cause });
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        match status {
            StatusCode::UNAUTHORIZED => {
                headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                headers.insert(header::RETRY_AFTER, self.retry_after_secs.into())
            }
            _ => None,
        };
        response
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let problem = if error.is_busy() || error.is_applier_behind() {
            Self::new(Code::Overloaded, &error)
        } else if error.is_known_outage()
            || error.is_disk_full()
            || error.is_read_only()
            || error.is_being_restored()
        {
            Self::new(Code::StoreUnavailable, &error)
        } else {
            Self::new(Code::StoreUnavailable, "the store failed; the server's log has the cause")
        };
        problem.caused_by(error)
    }
}

impl From<WriteError> for Problem {
    fn from(error: WriteError) -> Self {
        let refusal = match error {
            // The write may have been committed even though the store reported being busy. So the
            // answer is `store_unavailable`, which says that the outcome is unknown, and not
            // `overloaded`.
            WriteError::Store(error) if error.is_busy() => {
                return StoreError::new(error.to_string()).into();
            }
            WriteError::Store(error) => return error.into(),
            WriteError::Overloaded => return Self::new(Code::Overloaded, error),
            WriteError::Refused(refusal) => refusal,
        };
        let code = match refusal {
            Refusal::ExternalIdInUse(holder) => {
                return Self { post_id: Some(holder), ..Self::new(Code::ExternalIdInUse, refusal) };
            }
            Refusal::ShownAgainTooSoon { wait_ms } => {
                return Self::new(Code::RateLimited, refusal)
                    .retry_after(Duration::from_millis(wait_ms));
            }
            Refusal::Suspended => Code::Suspended,
            Refusal::Erasing | Refusal::FolloweeErasing | Refusal::MemberErasing => {
                Code::ErasureInProgress
            }
            Refusal::KeyReused => Code::IdempotencyKeyReused,
            Refusal::KeyOfDeletedPost => Code::PostDeleted,
            Refusal::NoSuchPost
            | Refusal::NoSuchParent
            | Refusal::NoSuchRequest
            | Refusal::NoSuchQuotedPost
            | Refusal::NoSuchChannel
            | Refusal::NoSuchChannelOfPost(_) => Code::NotFound,
            Refusal::NotAuthor => Code::Forbidden,
            Refusal::EmptyPost
            | Refusal::NotAReply
            | Refusal::EditOfRepost
            | Refusal::PrivateAmongOthers
            | Refusal::MustBeForMembers
            | Refusal::MembersWithoutChannel
            | Refusal::DatedBeforeErasure
            | Refusal::MarkerAhead
            | Refusal::MillisecondIsFull => Code::InvalidRequest,
            Refusal::NotRepostable | Refusal::NotQuotable => Code::NotPublic,
            Refusal::RestrictedChannel(_) | Refusal::Outsider => Code::NotAMember,
            Refusal::ChannelHasPosts(_) | Refusal::ChannelHasFollowers(_) => Code::ChannelInUse,
            Refusal::TooManyMemberships(_)
            | Refusal::TooManyChannels
            | Refusal::TooManyNewChannels(_) => Code::TooManyChannels,
            Refusal::SelfFollow => Code::SelfFollow,
            Refusal::SelfBlock => Code::SelfBlock,
            Refusal::Blocked => Code::Blocked,
            Refusal::TooManyFollowees(_) => Code::TooManyFollowees,
            Refusal::TooManyRequests(_) => Code::TooManyFollowRequests,
        };
        Self::new(code, refusal)
    }
}

impl From<StreamError> for Problem {
    fn from(error: StreamError) -> Self {
        match error {
            StreamError::Store(error) => error.into(),
            StreamError::OverBudget => Self::new(Code::Overloaded, error),
        }
    }
}

impl From<Invalid> for Problem {
    fn from(error: Invalid) -> Self {
        match error {
            Invalid::Malformed(_) => Self::new(Code::InvalidRequest, error),
            Invalid::OverLimit { .. } => Self::new(Code::LimitExceeded, error),
        }
    }
}
