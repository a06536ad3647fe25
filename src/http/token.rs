//! Verifies and mints tokens.

use std::time::Duration;

use jsonwebtoken::errors::{Error, ErrorKind};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, EncodingKey, Header, Validation};
use serde_json::json;

use super::claims::{Claims, Grant};
use super::error::{Code, Problem};
use super::jwks::{Jwks, KeySet};
use crate::model::UserId;
use crate::settings::Auth;

/// How far the issuer's clock may be ahead of ours.
const NOT_BEFORE_LEEWAY_SECS: u64 = 60;

/// A token's hash, and the version of the public keys that checked it, or `None` if a secret did.
type Fingerprint = (blake3::Hash, Option<u64>);

pub struct Verifier {
    key: DecodingKey,
    previous_key: Option<DecodingKey>,
    validation: Validation,
    audience: Option<String>,
    jwks: Option<Jwks>,
    admin_subjects: Vec<String>,
    /// The tokens that were found valid. Checking a public key's signature costs many times what serving a page does.
    verified: quick_cache::sync::Cache<Fingerprint, Grant>,
}

impl Verifier {
    pub fn new(secret: &str, auth: &Auth, remembered: usize) -> anyhow::Result<Self> {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.validate_nbf = true;
        // The library applies one leeway to both `nbf` and `exp`. The second assignment cancels it
        // for `exp`, so that a token expires on time.
        validation.leeway = NOT_BEFORE_LEEWAY_SECS;
        validation.reject_tokens_expiring_in_less_than = NOT_BEFORE_LEEWAY_SECS;
        // The library lets a token without `iss` pass, unless the claim is also marked as required.
        if let Some(issuer) = &auth.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        // `decode` checks the audience, because a token may name it in another claim than `aud`.
        validation.validate_aud = false;
        let key = |secret: &str| DecodingKey::from_secret(secret.as_bytes());
        let previous_key = auth.previous_secret.as_deref().map(key).transpose()?;
        Ok(Self {
            key: key(secret)?,
            previous_key,
            validation,
            audience: auth.audience.clone(),
            jwks: auth.jwks_url.clone().map(|url| Jwks::new(url, auth.jwks_refresh)).transpose()?,
            admin_subjects: auth.admin_subjects.clone(),
            verified: quick_cache::sync::Cache::new(remembered),
        })
    }

    /// Whether the keys of `auth.jwks_url` have been fetched at least once.
    pub fn has_provider_keys(&self) -> bool {
        self.jwks.as_ref().is_some_and(|jwks| jwks.keys().was_fetched())
    }

    /// Refreshes the keys of `auth.jwks_url`, if that is set. It never returns.
    pub async fn keep_keys_fresh(&self) {
        match &self.jwks {
            Some(jwks) => jwks.keep_fresh().await,
            None => std::future::pending().await,
        }
    }

    pub async fn verify(&self, token: &[u8]) -> Result<Grant, Problem> {
        let secrets = [&self.key].into_iter().chain(&self.previous_key);
        let decode = || self.decode(token, secrets, &self.validation);
        let hash = blake3::hash(token);
        match (self.remembered_or((hash, None), decode), &self.jwks) {
            (Err(error), Some(jwks)) if matches!(error.kind(), ErrorKind::InvalidAlgorithm) => {
                Box::pin(self.verify_by_jwks(token, hash, jwks)).await
            }
            (decoded, _) => decoded.map_err(|error| unauthorized(explain(&error))),
        }
    }

    async fn verify_by_jwks(
        &self,
        token: &[u8],
        hash: blake3::Hash,
        jwks: &Jwks,
    ) -> Result<Grant, Problem> {
        let mut keys = jwks.keys();
        let verify_with = |keys: &KeySet| {
            self.remembered_or((hash, Some(keys.version)), || self.verify_with(token, keys))
        };
        let mut verdict = verify_with(&keys);
        if verdict.as_ref().is_err_and(is_wrong_signature) {
            keys = jwks.newer_than(&keys).await;
            verdict = verify_with(&keys);
        }
        verdict.map_err(|error| match is_wrong_signature(&error) {
            false => unauthorized(explain(&error)),
            true if keys.was_fetched() => unauthorized("no key of auth.jwks_url signed the token"),
            true => keys_unavailable(),
        })
    }

    fn remembered_or(
        &self,
        entry: Fingerprint,
        verify: impl FnOnce() -> Result<Grant, Error>,
    ) -> Result<Grant, Error> {
        let now = jsonwebtoken::get_current_timestamp() as f64;
        if let Some(grant) = self.verified.get(&entry).filter(|grant| grant.expires > now) {
            return Ok(grant);
        }
        verify().inspect(|grant| self.verified.insert(entry, grant.clone()))
    }

    fn verify_with(&self, token: &[u8], keys: &KeySet) -> Result<Grant, Error> {
        let Header { alg, kid, .. } = jsonwebtoken::decode_header(token)?;
        if alg.family() == AlgorithmFamily::Hmac {
            return Err(ErrorKind::InvalidAlgorithm.into());
        }
        let mut validation = self.validation.clone();
        validation.algorithms = vec![alg];
        let mut grant = self.decode(token, keys.matching(alg, kid.as_deref()), &validation)?;
        // Many providers give any user whatever scope they ask for, so the scope alone proves nothing.
        grant.is_admin &= grant.subject.as_ref().is_some_and(|it| self.admin_subjects.contains(it));
        Ok(grant)
    }

    /// Checks the token with the first of the keys that signed it.
    fn decode<'a>(
        &self,
        token: &[u8],
        keys: impl Iterator<Item = &'a DecodingKey>,
        validation: &Validation,
    ) -> Result<Grant, Error> {
        let claims: Claims = keys
            .map(|key| jsonwebtoken::decode(token, key, validation).map(|token| token.claims))
            .find(|verdict| !verdict.as_ref().is_err_and(is_wrong_signature))
            .unwrap_or_else(|| Err(ErrorKind::InvalidSignature.into()))?;
        match &self.audience {
            Some(audience) if !claims.is_meant_for(audience) => {
                Err(ErrorKind::InvalidAudience.into())
            }
            _ => Ok(claims.into_grant()),
        }
    }
}

fn is_wrong_signature(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidSignature)
}

pub fn unauthorized(cause: impl std::fmt::Display) -> Problem {
    Problem::new(Code::Unauthorized, format_args!("Authorization: {cause}"))
}

pub fn keys_unavailable() -> Problem {
    Problem::new(Code::KeysUnavailable, "auth.jwks_url has not answered yet")
}

fn explain(error: &Error) -> String {
    match error.kind() {
        ErrorKind::InvalidSignature => "the token was signed with another secret".into(),
        ErrorKind::InvalidAlgorithm => {
            "the token must be signed with HS256, or by a key of auth.jwks_url".into()
        }
        ErrorKind::ExpiredSignature => "the token has expired".into(),
        ErrorKind::ImmatureSignature => "the token is not valid yet".into(),
        ErrorKind::InvalidIssuer => "the token's `iss` is not auth.issuer".into(),
        ErrorKind::InvalidAudience => {
            "the token's `aud`, or its `client_id` if it has no `aud`, is not auth.audience".into()
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_remembered_token_vouches_for_no_other_and_still_expires() {
        let (auth, user) = (Auth::default(), "ana".parse().unwrap());
        let verifier = Verifier::new("secret", &auth, 100).unwrap();
        let is_valid = async |token: &str| verifier.verify(token.as_bytes()).await.is_ok();
        let [token, forged] = ["secret", "other"]
            .map(|it| mint(it, &auth, &user, None, Duration::from_secs(2)).unwrap());
        assert!(is_valid(&token).await && !is_valid(&forged).await);
        assert_eq!(verifier.verified.len(), 1);
        tokio::time::sleep(Duration::from_secs(3)).await;
        assert!(!is_valid(&token).await);
    }
}
