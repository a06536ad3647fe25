//! Who is calling, and whether their token allows the request.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use percent_encoding::percent_decode;

use super::claims::{ADMIN_SCOPE, Grant, READ_SCOPE};
use super::error::{Code, Problem};
use super::extract::{query_parameter, single_header};
use super::ids::is_usable;
use super::observer::context_of;
use super::owner::Owner;
use super::rate::Class;
use super::token::unauthorized;
use super::{Api, Shared};
use crate::feed::Requester;
use crate::model::{DOT_SEGMENT, UserId};
use crate::overload::Context;
use crate::region::REGION_KEY;
use crate::store::StoreError;

pub const ACT_AS: &str = "Fanline-User";

/// The user that a request acts as. Extracting it checks the token and the user's rate limit.
pub struct Caller {
    pub user: UserId,
    pub is_admin: bool,
    /// When the token ends, in Unix seconds.
    pub expires: f64,
    pub context: Arc<Context>,
}

/// The caller of a stream. Its token may be in the query, since `EventSource` cannot send headers. It
/// takes no read permit, because streams have a limit of their own.
pub struct StreamCaller(pub Caller);

/// Proof that the token has the admin scope.
pub struct Admin;

impl FromRequestParts<Shared> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, api: &Shared) -> Result<Self, Problem> {
        let caller = Self::from_token(bearer(request)?, request, api).await?;
        if request.method.is_safe() && !caller.is_admin {
            let permit = api.reads_in_progress.admit(&caller.user).await?;
            Owner::of(&request.extensions).keep(permit);
        }
        api.heed_after(request).await?;
        Ok(caller)
    }
}

impl FromRequestParts<Shared> for StreamCaller {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, api: &Shared) -> Result<Self, Problem> {
        match query_parameter(request, "access_token") {
            Some(token) if !request.headers.contains_key("Authorization") => {
                let caller = Caller::from_token(token.as_bytes(), request, api).await?;
                if caller.is_admin {
                    let detail = "access_token: cannot be an admin token, because proxies log \
                        addresses; use a short-lived token with the scope fanline:read";
                    return Err(Problem::new(Code::Forbidden, detail));
                }
                Ok(Self(caller))
            }
            _ => Caller::from_token(bearer(request)?, request, api).await.map(Self),
        }
    }
}

impl Caller {
    pub fn requester(&self) -> Requester<'_> {
        Requester { id: &self.user, context: &self.context }
    }

    /// Refuses a field that only an admin token may give.
    pub fn check_admin_field<T>(&self, name: &str, value: &Option<T>) -> Result<(), Problem> {
        if value.is_some() && !self.is_admin { Err(needs_admin(name)) } else { Ok(()) }
    }

    async fn from_token(token: &[u8], request: &Parts, api: &Api) -> Result<Self, Problem> {
        if request.method.is_safe() {
            api.engine.feed.ladder.admit_read().map_err(StoreError::from)?;
        }
        let (user, Grant { is_admin, expires, .. }) = authenticate(token, request, api).await?;
        let user = user.ok_or_else(|| unauthorized("the token has no `sub`"))?;
        if !is_admin {
            api.rate_limits.check(&user, Class::of(&request.method, request.uri.path()))?;
            Owner::of(&request.extensions).set_user(&user);
        }
        if !is_usable(&user, request, api).await? {
            return Err(match request.headers.contains_key(ACT_AS) {
                true => Problem::invalid(ACT_AS, DOT_SEGMENT),
                false => unauthorized(format_args!("the token's `sub`: {DOT_SEGMENT}")),
            });
        }
        Ok(Self { user, is_admin, expires, context: context_of(request) })
    }
}

impl FromRequestParts<Shared> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, api: &Shared) -> Result<Self, Problem> {
        let (_, grant) = authenticate(bearer(request)?, request, api).await?;
        if !grant.is_admin {
            return Err(needs_admin("this route"));
        }
        api.heed_after(request).await.map(|()| Self)
    }
}

pub fn needs_admin(what: &str) -> Problem {
    let detail = format_args!(
        "{what} needs a token with the scope {ADMIN_SCOPE}, and if an identity provider signed it, \
         with a `sub` that is in auth.admin_subjects"
    );
    Problem::new(Code::Forbidden, detail)
}

fn bearer(request: &Parts) -> Result<&[u8], Problem> {
    single_header(&request.headers, "Authorization")?
        .and_then(|value| value.split_at_checked("Bearer ".len()))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "))
        .map(|(_, token)| token.trim_ascii())
        .ok_or_else(|| unauthorized("send `Bearer <token>`"))
}

/// Returns the user, whom an admin token need not name, and what the token allows.
async fn authenticate(
    token: &[u8],
    request: &Parts,
    api: &Api,
) -> Result<(Option<UserId>, Grant), Problem> {
    // A forwarded write is taken only by the writing region of the same store, so it can never go round in a loop.
    if let Some(key) = request.headers.get(REGION_KEY) {
        api.region.admit(key.as_bytes()).map_err(|it| Problem::new(Code::StoreUnavailable, it))?;
    }
    let grant = api.verifier.verify(token).await?;
    let subject = grant.subject.as_deref().map(str::parse).transpose();
    let subject =
        subject.map_err(|cause| unauthorized(format_args!("the token's `sub`: {cause}")))?;

    // The check goes by the HTTP method, so that no route can forget it.
    if grant.is_read_only && !request.method.is_safe() {
        let detail = format_args!("a token with the scope {READ_SCOPE} cannot write");
        return Err(Problem::new(Code::Forbidden, detail));
    }
    let user = match single_header(&request.headers, ACT_AS)? {
        None => subject,
        Some(_) if !grant.is_admin => return Err(needs_admin(ACT_AS)),
        Some(encoded) => {
            let id = percent_decode(encoded).decode_utf8();
            let id = id.map_err(|_| Problem::invalid(ACT_AS, "must be percent-encoded UTF-8"))?;
            Some(id.parse().map_err(|cause| Problem::invalid(ACT_AS, cause))?)
        }
    };
    Ok((user, grant))
}
