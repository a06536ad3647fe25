//! HS256 tokens.

use std::time::Duration;

use jsonwebtoken::errors::{Error, ErrorKind};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::Deserialize;
use serde_json::json;

use crate::model::UserId;
use crate::settings::Auth;

pub const ADMIN_SCOPE: &str = "fanline:admin";
pub const READ_SCOPE: &str = "fanline:read";

/// How far the issuer's clock may be ahead of ours.
const NOT_BEFORE_LEEWAY_SECS: u64 = 60;

#[derive(Deserialize)]
pub struct Claims {
    pub sub: Option<String>,
    scope: Option<String>,
}

impl Claims {
    pub fn has_scope(&self, scope: &str) -> bool {
        self.scope.as_ref().is_some_and(|scopes| scopes.split(' ').any(|held| held == scope))
    }
}

pub struct Verifier {
    key: DecodingKey,
    previous_key: Option<DecodingKey>,
    validation: Validation,
}

impl Verifier {
    pub fn new(secret: &str, auth: &Auth) -> Result<Self, Error> {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.validate_nbf = true;
        // The library has one leeway for `nbf` and `exp`. The second line takes it back from `exp`.
        validation.leeway = NOT_BEFORE_LEEWAY_SECS;
        validation.reject_tokens_expiring_in_less_than = NOT_BEFORE_LEEWAY_SECS;
        // It compares `iss` and `aud` only when a token has them, unless they are also required.
        if let Some(issuer) = &auth.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        validation.validate_aud = auth.audience.is_some();
        if let Some(audience) = &auth.audience {
            validation.set_audience(&[audience]);
            validation.required_spec_claims.insert("aud".into());
        }
        let key = |secret: &str| DecodingKey::from_secret(secret.as_bytes());
        let previous_key = auth.previous_secret.as_deref().map(key).transpose()?;
        Ok(Self { key: key(secret)?, previous_key, validation })
    }

    /// The error says what is wrong with the token.
    pub fn verify(&self, token: &[u8]) -> Result<Claims, String> {
        let decode = |key| jsonwebtoken::decode(token, key, &self.validation);
        let decoded = decode(&self.key).or_else(|error| match &self.previous_key {
            Some(key) if matches!(error.kind(), ErrorKind::InvalidSignature) => decode(key),
            _ => Err(error),
        });
        decoded.map(|token| token.claims).map_err(|error| explain(&error))
    }
}

fn explain(error: &Error) -> String {
    match error.kind() {
        ErrorKind::InvalidSignature => "the token was signed with another secret".into(),
        ErrorKind::InvalidAlgorithm => "the token must be signed with HS256".into(),
        ErrorKind::ExpiredSignature => "the token has expired".into(),
        ErrorKind::ImmatureSignature => "the token is not valid yet".into(),
        ErrorKind::InvalidIssuer => "the token's `iss` is not auth.issuer".into(),
        ErrorKind::InvalidAudience => "the token's `aud` is not auth.audience".into(),
        ErrorKind::MissingRequiredClaim(claim) => format!("the token has no valid `{claim}`"),
        ErrorKind::Json(cause) if cause.is_data() => format!("the token is malformed: {cause}"),
        _ => "the token is not a valid JWT".into(),
    }
}

/// A token that a server with this secret and these settings accepts.
pub fn mint(
    secret: &str,
    auth: &Auth,
    user: &UserId,
    scope: Option<&str>,
    lifetime: Duration,
) -> Result<String, Error> {
    let expires = jsonwebtoken::get_current_timestamp().saturating_add(lifetime.as_secs());
    let mut claims = json!({ "sub": user.as_str(), "exp": expires });
    for (name, value) in
        [("scope", scope), ("iss", auth.issuer.as_deref()), ("aud", auth.audience.as_deref())]
    {
        if let Some(value) = value {
            claims[name] = value.into();
        }
    }
    let key = EncodingKey::from_secret(secret.as_bytes())?;
    jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key)
}
