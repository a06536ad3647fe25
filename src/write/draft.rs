//! What a post must satisfy, whether it arrives by request or by import.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::model::strict::Fields;
use crate::model::{Content, Draft, Media};
use crate::settings::Limits;

/// A post as its author gave it.
#[derive(Default)]
pub struct PostFields<'a> {
    pub text: Option<String>,
    pub media: Vec<Fields<Media>>,
    pub data: Option<&'a RawValue>,
    pub external_id: Option<String>,
}

/// Names the field and the cause.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidPost {
    #[error("{0}")]
    Malformed(String),
    #[error("{field}: has {found} {unit}, and the limit is {limit} (limits.{setting})")]
    OverLimit { field: String, found: u64, unit: &'static str, limit: u64, setting: &'static str },
}

fn require(holds: bool, otherwise: &str) -> Result<(), InvalidPost> {
    if holds { Ok(()) } else { Err(InvalidPost::Malformed(otherwise.into())) }
}

fn within(
    field: impl ToString,
    (found, unit): (usize, &'static str),
    (limit, setting): (u64, &'static str),
) -> Result<(), InvalidPost> {
    match found as u64 {
        found if found <= limit => Ok(()),
        found => {
            Err(InvalidPost::OverLimit { field: field.to_string(), found, unit, limit, setting })
        }
    }
}

impl PostFields<'_> {
    pub fn validate(self, limits: &Limits) -> Result<Draft, InvalidPost> {
        let Self { text, media, data, external_id } = self;
        let words = text.as_deref().unwrap_or_default();
        require(
            !words.is_empty() || !media.is_empty() || data.is_some() || external_id.is_some(),
            "a post needs at least one of text, media, data and external_id",
        )?;
        require(!words.contains('\0'), "text: cannot contain U+0000")?;
        within("text", (words.chars().count(), "code points"), (limits.text as u64, "text"))?;
        if let Some(id) = &external_id {
            require(!id.is_empty(), "external_id: cannot be empty")?;
            require(
                !id.contains(char::is_control),
                "external_id: cannot contain control characters",
            )?;
            within("external_id", (id.len(), "bytes"), (limits.external_id, "external_id"))?;
        }
        let media = media_json(media, limits)?;
        let (data, canonical_data) = data.map(|data| data_json(data, limits)).transpose()?.unzip();
        let fingerprint = fingerprint([Some(words), media.as_deref(), canonical_data.as_deref()]);
        Ok(Draft { external_id, content: Content { text, media, data }, fingerprint })
    }
}

fn media_json(media: Vec<Fields<Media>>, limits: &Limits) -> Result<Option<String>, InvalidPost> {
    let media: Vec<_> = media.into_iter().map(|Fields(media)| media).collect();
    within("media", (media.len(), "references"), (limits.media as u64, "media"))?;
    for (index, Media { reference, kind, alt }) in media.iter().enumerate() {
        if reference.is_empty() {
            return Err(InvalidPost::Malformed(format!("media[{index}].ref: cannot be empty")));
        }
        for (name, value) in
            [("ref", Some(reference)), ("type", kind.as_ref()), ("alt", alt.as_ref())]
        {
            let size = (value.map_or(0, String::len), "bytes");
            within(format_args!("media[{index}].{name}"), size, (limits.media_ref, "media_ref"))?;
        }
    }
    let json = (!media.is_empty()).then(|| serde_json::to_string(&media)).transpose();
    json.map_err(|error| InvalidPost::Malformed(format!("media: {error}")))
}

/// Returns `data` as it is stored, and in a form that ignores key order and choice of escapes.
/// The stored form keeps the application's own numbers, which a trip through floats would round.
fn data_json(data: &RawValue, limits: &Limits) -> Result<(String, String), InvalidPost> {
    require(data.get().starts_with('{'), "data: must be a JSON object")?;
    let (compact, depth) = compact(data);
    within("data", (depth, "levels"), (limits.data_depth as u64, "data_depth"))?;
    within("data", (compact.len(), "bytes"), (limits.data, "data"))?;
    let Canonical(canonical) = serde_json::from_str(&compact)
        .map_err(|error| InvalidPost::Malformed(format!("data: {error}")))?;
    Ok((compact, canonical.get().into()))
}

/// JSON with its keys sorted and its strings respelt, and its numbers as they were written. It
/// refuses half a surrogate pair, which would break every follower's parser.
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
    let (mut depth, mut deepest, mut in_string, mut escaped) = (0, 0, false, false);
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

/// Fingerprints are stored, so this is part of the data format.
fn fingerprint(parts: [Option<&str>; 3]) -> i64 {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(part.unwrap_or_default().as_bytes()).update(b"\0");
    }
    let mut bytes = [0; 8];
    hasher.finalize_xof().fill(&mut bytes);
    i64::from_be_bytes(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_data(json: &str) -> Result<Draft, InvalidPost> {
        let data = Some(serde_json::from_str(json).unwrap());
        PostFields { data, ..PostFields::default() }.validate(&Limits::default())
    }

    #[test]
    fn data_loses_its_blanks_and_nothing_else() {
        let draft =
            with_data("{ \"z\": 123456789012345678901234567890.10,\n \"a\": \"x \\\" [ \\\\\" }");
        assert_eq!(
            draft.unwrap().content.data.unwrap(),
            r#"{"z":123456789012345678901234567890.10,"a":"x \" [ \\"}"#
        );
    }

    #[test]
    fn the_fingerprint_follows_meaning_not_spelling() {
        let of = |json| with_data(json).unwrap().fingerprint;
        assert_eq!(of(r#"{"a":"é","b":1}"#), of(r#"{"b": 1, "a": "\u00e9"}"#));
        assert_ne!(of(r#"{"a":"é","b":1}"#), of(r#"{"a":"é","b":2}"#));
        assert_ne!(of(r#"{"a":[100000000000000000001]}"#), of(r#"{"a":[100000000000000000002]}"#));
        assert_ne!(of(r#"{"a":1e999}"#), of(r#"{"a":2e999}"#));
    }

    #[test]
    fn the_fingerprint_is_stable() {
        assert_eq!(
            fingerprint([Some("Shipped it."), None, Some("{}")]),
            -6_155_897_257_219_931_664
        );
    }

    #[test]
    fn data_may_nest_to_the_limit_and_no_further() {
        let nested = |levels: usize| {
            format!(r#"{{"a":{}{}}}"#, "[".repeat(levels - 1), "]".repeat(levels - 1))
        };
        assert!(with_data(&nested(32)).is_ok());
        assert_eq!(
            with_data(&nested(33)).unwrap_err().to_string(),
            "data: has 33 levels, and the limit is 32 (limits.data_depth)"
        );
    }
}
