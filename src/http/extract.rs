//! Reads the parts of a request, and names the part and the cause when one is bad.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use super::Shared;
use super::buffers::Reservation;
use super::error::{Code, Problem};
use super::owner::Owner;

pub fn parse<T: FromStr<Err: Display>>(field: &str, text: &str) -> Result<T, Problem> {
    text.parse().map_err(|cause| Problem::invalid(field, cause))
}

/// Refuses a repeated header, which a proxy might read differently than we do.
pub fn single_header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a [u8]>, Problem> {
    let mut values = headers.get_all(name).into_iter();
    match (values.next(), values.next()) {
        (value, None) => Ok(value.map(|value| value.as_bytes())),
        _ => Err(Problem::invalid(name, "is given more than once")),
    }
}

/// The first value of a query parameter, for those that no handler's [`Query`] declares.
pub fn query_parameter<'a>(request: &'a Parts, name: &str) -> Option<Cow<'a, str>> {
    query_values(request.uri.query(), name).next()
}

/// Every value of a query parameter that may be repeated.
pub fn query_values<'a>(query: Option<&'a str>, name: &str) -> impl Iterator<Item = Cow<'a, str>> {
    let pairs = form_urlencoded::parse(query.unwrap_or_default().as_bytes());
    pairs.filter(move |(key, _)| key == name).map(|(_, value)| value)
}

pub async fn path_parameters(request: &mut Parts, api: &Shared) -> Result<RawPathParams, Problem> {
    let parameters = RawPathParams::from_request_parts(request, api).await;
    parameters.map_err(|_| Problem::invalid("path", "must be percent-encoded UTF-8"))
}

/// The route's last path parameter.
pub struct Id<T>(pub T);

impl<T: FromStr<Err: Display>> FromRequestParts<Shared> for Id<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, api: &Shared) -> Result<Self, Problem> {
        let parameters = path_parameters(request, api).await?;
        let (name, value) = parameters.iter().last().unwrap_or_default();
        parse(name, value).map(Self)
    }
}

/// The parsed query string. Unknown parameters are ignored.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<Shared> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &Shared) -> Result<Self, Problem> {
        let query = request.uri.query().unwrap_or_default();
        let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
        serde_path_to_error::deserialize(pairs).map(Self).map_err(|error| at_path("query", &error))
    }
}

/// A body within the size limit. It is read as JSON whatever its `Content-Type`.
pub struct Body {
    pub bytes: Bytes,
    _reservation: Option<Reservation>,
}

/// An extension of a request, set once its body has been read to the end.
pub type BodyWasRead = Arc<OnceLock<()>>;

impl FromRequest<Shared> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, api: &Shared) -> Result<Self, Problem> {
        let was_read = request.extensions().get::<BodyWasRead>().cloned().unwrap_or_default();
        let owner = Owner::of(request.extensions());
        let (body, limit) = (request.into_body(), api.limits.body);
        let too_large = || {
            Problem::new(
                Code::BodyTooLarge,
                format_args!("body: the limit is {limit} bytes (limits.body)"),
            )
        };
        if body.size_hint().lower() > limit {
            return Err(too_large());
        }
        let reservation = api.buffers.reserve(body.size_hint().upper().unwrap_or(limit), &owner)?;
        let reading = Limited::new(body, limit as usize).collect();
        match tokio::time::timeout(api.body_timeout, reading).await {
            Ok(Ok(whole)) => {
                was_read.get_or_init(|| ());
                Ok(Self { bytes: whole.to_bytes(), _reservation: reservation })
            }
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
            Ok(Err(error)) => Err(Problem::invalid("body", error)),
            Err(_) => Err(Problem::new(Code::RequestTimeout, "body: too slow (http.body_timeout)")),
        }
    }
}

impl Body {
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Problem> {
        // Serde would also fill a struct from an array.
        if !self.bytes.trim_ascii_start().starts_with(b"{") {
            return Err(Problem::invalid("body", "must be a JSON object"));
        }
        let mut json = serde_json::Deserializer::from_slice(&self.bytes);
        let value =
            serde_path_to_error::deserialize(&mut json).map_err(|error| at_path("body", &error))?;
        json.end().map_err(|error| Problem::invalid("body", error))?;
        Ok(value)
    }
}

/// Checks that a write which takes no fields was given none, since its caller would otherwise believe
/// that they were saved. Some HTTP libraries always send `{}` or `null`, so those are accepted.
pub struct NoBody;

impl FromRequest<Shared> for NoBody {
    type Rejection = Problem;

    async fn from_request(request: Request, api: &Shared) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct NoFields {}

        if !request.body().is_end_stream() {
            let body = Body::from_request(request, api).await?;
            if !matches!(body.bytes.trim_ascii(), b"" | b"null") {
                let NoFields {} = body.json()?;
            }
        }
        Ok(Self)
    }
}

/// Deserializes a field that has `#[serde(default)]` so that it is `Some` when given, even as null,
/// and `None` when left out.
pub fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

fn at_path(whole: &str, error: &serde_path_to_error::Error<impl Display>) -> Problem {
    match error.path().to_string().as_str() {
        "." | "?" => Problem::invalid(whole, error.inner()),
        field => Problem::invalid(field, error.inner()),
    }
}
