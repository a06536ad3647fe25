//! The application's own JSON, on a post, a profile or a channel.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::invalid::{Invalid, within};
use crate::settings::Limits;

pub struct Checked {
    /// The form that is stored. It keeps the application's own numbers, which parsing them as floats
    /// would round.
    pub stored: String,
    /// The form that is fingerprinted. It ignores the order of keys and the choice of escapes.
    pub canonical: String,
}

/// Checks `data` or `app_data` against the limits, and returns its two forms.
pub fn check(field: &str, data: &RawValue, limits: &Limits) -> Result<Checked, Invalid> {
    if !data.get().starts_with('{') {
        return Err(Invalid::Malformed(format!("{field}: must be a JSON object")));
    }
    let (compact, depth) = compact(data);
    within(field, (depth, "levels"), (limits.data_depth as u64, "data_depth"))?;
    within(field, (compact.len(), "bytes"), (limits.data, "data"))?;
    let Canonical(canonical) = serde_json::from_str(&compact)
        .map_err(|error| Invalid::Malformed(format!("{field}: {error}")))?;
    Ok(Checked { stored: compact, canonical: canonical.get().into() })
}

/// JSON with its keys sorted, its strings escaped in one standard way, and its numbers as they were
/// written. It refuses half a surrogate pair, which would break every follower's parser.
#[derive(Serialize)]
struct Canonical(Box<RawValue>);

impl<'de> Deserialize<'de> for Canonical {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        fn via<T: Serialize + DeserializeOwned>(json: &str) -> serde_json::Result<Box<RawValue>> {
            to_raw_value(&serde_json::from_str::<T>(json)?)
        }
        let json = <&RawValue>::deserialize(from)?;
        let canonical = match json.get().bytes().next() {
            Some(b'"') => via::<String>(json.get()),
            Some(b'[') => via::<Vec<Self>>(json.get()),
            Some(b'{') => via::<BTreeMap<String, Self>>(json.get()),
            _ => Ok(json.to_owned()),
        };
        canonical.map(Self).map_err(|_| D::Error::custom("a string holds half a surrogate pair"))
    }
}

/// The value without the blanks between its tokens, and how deep it nests.
fn compact(json: &RawValue) -> (String, usize) {
    let mut depth = 0;
    let mut deepest = 0;
    let mut in_string = false;
    let mut escaped = false;
    let mut text = json.get().to_owned();
    text.retain(|c| {
        match c {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => in_string = !in_string,
            _ if in_string => {}
            '{' | '[' => depth += 1,
            '}' | ']' => depth -= 1,
            _ => return !c.is_ascii_whitespace(),
        }
        deepest = depth.max(deepest);
        true
    });
    (text, deepest)
}
