//! How lists, choices, durations and sizes are written.

use serde::{Deserialize, Deserializer};

use crate::model::strict::Name;

/// Reads a list, or one string with commas, which is how an environment variable gives a list.
pub fn list<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of strings")]
    enum List {
        Items(Vec<String>),
        Joined(String),
    }
    Ok(match List::deserialize(from)? {
        List::Items(items) => items,
        List::Joined(text) => {
            text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()
        }
    })
}

pub fn choice<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Name::deserialize(from).map(|Name(choice)| choice)
}

pub mod duration {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(value: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&humantime::format_duration(*value))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        let text = String::deserialize(from)?;
        humantime::parse_duration(&text)
            .map_err(|_| de::Error::custom(format!("{text:?} is not a duration like 90s or 30d")))
    }
}

pub mod size {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(value: &u64, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u64(*value)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
        let text = String::deserialize(from)?;
        text.parse()
            .map(|bytesize::ByteSize(bytes)| bytes)
            .map_err(|_| de::Error::custom(format!("{text:?} is not a size like 4096 or 512MiB")))
    }

    pub fn optional<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
        #[derive(Deserialize)]
        struct Size(#[serde(deserialize_with = "deserialize")] u64);
        Ok(Option::deserialize(from)?.map(|Size(bytes)| bytes))
    }
}
