//! What a token says, and what that allows its bearer to do.

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

pub const ADMIN_SCOPE: &str = "fanline:admin";
pub const READ_SCOPE: &str = "fanline:read";

/// The claims that Fanline reads from a token whose signature is good.
#[derive(Deserialize)]
pub struct Claims {
    exp: Option<f64>,
    #[serde(default, deserialize_with = "subject")]
    sub: Option<String>,
    #[serde(default)]
    aud: Value,
    #[serde(default)]
    client_id: Value,
    /// Identity providers disagree about which of these three claims holds the scopes.
    #[serde(default, deserialize_with = "scope")]
    scope: Value,
    #[serde(default)]
    scp: Value,
    #[serde(default)]
    permissions: Value,
}

/// What a valid token allows.
#[derive(Clone)]
pub struct Grant {
    /// An admin token need not name a user.
    pub subject: Option<String>,
    pub is_admin: bool,
    pub is_read_only: bool,
    /// When the token ends, in Unix seconds.
    pub expires: f64,
}

fn subject<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Option::deserialize(from).map_err(|_| de::Error::custom("`sub` must be a string"))
}

/// Checks the type of `scope`. The claims `scp` and `permissions` get no such check, since an
/// application may use them for its own ends.
fn scope<'de, D: Deserializer<'de>>(from: D) -> Result<Value, D::Error> {
    match Value::deserialize(from)? {
        scope @ (Value::Null | Value::String(_) | Value::Array(_)) => Ok(scope),
        _ => Err(de::Error::custom("`scope` must be a string or an array of strings")),
    }
}

/// The strings of a claim that is one string or an array of them.
fn strings(claim: &Value) -> impl Iterator<Item = &str> {
    let values = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
    values.iter().filter_map(Value::as_str)
}

impl Claims {
    /// Amazon Cognito's access tokens have no `aud`, and name the application in `client_id`.
    pub fn is_meant_for(&self, audience: &str) -> bool {
        let claim = if self.aud.is_null() { &self.client_id } else { &self.aud };
        strings(claim).any(|named| named == audience)
    }

    /// Some providers put the API's name before each scope, as in `api/fanline:read`.
    fn has_scope(&self, wanted: &str) -> bool {
        let lists = [&self.scope, &self.scp, &self.permissions].into_iter().flat_map(strings);
        lists.flat_map(str::split_whitespace).any(|scope| scope.rsplit('/').next() == Some(wanted))
    }

    pub fn into_grant(self) -> Grant {
        Grant {
            is_admin: self.has_scope(ADMIN_SCOPE),
            is_read_only: self.has_scope(READ_SCOPE),
            expires: self.exp.unwrap_or_default(),
            subject: self.sub,
        }
    }
}
