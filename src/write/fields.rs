//! What posts, profiles and channels must satisfy, whether they arrive by request or by import.

use serde::Serialize;
use serde_json::value::RawValue;

use super::data;
use super::invalid::{Invalid, require, within};
use crate::model::strict::Fields;
use crate::model::{
    Access, ChannelEdit, ChannelId, Content, DOT_SEGMENT, Draft, Edit, MAX_CHANNELS_OF_A_POST,
    MAX_MENTIONS, Media, PostKind, PostRef, ProfileEdit, UserId, Visibility, has_dot_segment,
};
use crate::settings::Limits;
use crate::store::Refusal;

/// A post as its author gave it.
#[derive(Default)]
pub struct PostFields<'a> {
    pub text: Option<String>,
    pub media: Vec<Fields<Media>>,
    pub data: Option<&'a RawValue>,
    pub external_id: Option<String>,
    pub app_data: Option<&'a RawValue>,
    pub visibility: Option<Visibility>,
    pub reply_to: Option<PostRef>,
    pub quote_of: Option<PostRef>,
    pub kind: Option<PostKind>,
    pub channels: Vec<ChannelId>,
    pub mentions: Vec<UserId>,
}

/// `None` keeps a field, and `Some(None)` clears it.
pub struct EditFields<'a> {
    pub text: Option<Option<String>>,
    pub media: Option<Option<Vec<Fields<Media>>>>,
    pub data: Option<Option<&'a RawValue>>,
    pub app_data: Option<Option<&'a RawValue>>,
    pub visibility: Option<Visibility>,
}

/// `None` keeps a field, and `Some(None)` clears it.
pub struct ProfileFields<'a> {
    pub name: Option<Option<String>>,
    pub avatar_url: Option<Option<String>>,
    pub data: Option<Option<&'a RawValue>>,
    pub app_data: Option<Option<&'a RawValue>>,
    pub locked: Option<bool>,
}

/// `None` keeps a field, and `Some(None)` clears it.
pub struct ChannelFields<'a> {
    pub access: Option<Access>,
    pub name: Option<Option<String>>,
    pub data: Option<Option<&'a RawValue>>,
}

impl PostFields<'_> {
    pub fn validate(self, limits: &Limits) -> Result<Draft, Invalid> {
        let draft = self.into_draft(limits)?;
        match &draft.external_id {
            Some(id) if has_dot_segment(id) => {
                Err(Invalid::Malformed(format!("external_id: {DOT_SEGMENT}")))
            }
            None if draft.content.is_blank() => {
                Err(Invalid::Malformed(Refusal::EmptyPost.to_string()))
            }
            _ if draft.visibility == Some(Visibility::Thread) && draft.reply_to.is_none() => {
                Err(Invalid::Malformed(Refusal::NotAReply.to_string()))
            }
            _ if draft.reply_to.is_some() && !draft.channels.is_empty() => Err(Invalid::Malformed(
                "channels: a reply takes none, because it stays with its thread".into(),
            )),
            _ => Ok(draft),
        }
    }

    /// Validates a post from a dump. Whatever a store has held must be restored, even if it would be
    /// refused as a new post.
    pub fn validate_stored(self) -> Result<Draft, Invalid> {
        self.into_draft(&Limits::of_stored_data())
    }

    fn into_draft(self, limits: &Limits) -> Result<Draft, Invalid> {
        let Self {
            text,
            media,
            data,
            app_data,
            external_id,
            visibility,
            reply_to,
            quote_of,
            kind,
            channels,
            mentions,
        } = self;
        check_text(text.as_deref(), limits)?;
        if let Some(id) = &external_id {
            require(!id.is_empty(), "external_id: cannot be empty")?;
            require(
                !id.contains(char::is_control),
                "external_id: cannot contain control characters",
            )?;
            within("external_id", (id.len(), "bytes"), (limits.external_id, "external_id"))?;
        }
        let media = media_json(media, limits)?;
        let data = data.map(|data| data::check("data", data, limits)).transpose()?;
        let app_data = app_data.map(|data| data::check("app_data", data, limits)).transpose()?;
        let [canonical_data, canonical_app_data] =
            [&data, &app_data].map(|data| data.as_ref().map(|data| data.canonical.as_str()));
        let parts = [text.as_deref(), media.as_deref(), canonical_data];
        let mentions = distinct("mentions", mentions, UserId::as_str, MAX_MENTIONS)?;
        let mentions = json_unless_empty("mentions", &mentions)?;
        let fingerprint = fingerprint(
            parts,
            reply_to.as_ref(),
            canonical_app_data,
            quote_of.as_ref(),
            mentions.as_deref(),
        );
        let [data, app_data] = [data, app_data].map(|data| data.map(|data| data.stored));
        Ok(Draft {
            external_id,
            content: Content { text, media, data, app_data, mentions },
            visibility,
            reply_to,
            quote_of,
            kind,
            channels: distinct("channels", channels, ChannelId::as_str, MAX_CHANNELS_OF_A_POST)?,
            created_ms: None,
            fingerprint,
        })
    }
}

/// A channel or a user that is named twice counts once, as a hashtag or a mention that a text repeats should.
fn distinct<T: PartialEq>(
    field: &str,
    given: Vec<T>,
    text: fn(&T) -> &str,
    most: usize,
) -> Result<Vec<T>, Invalid> {
    let mut ids = Vec::new();
    for (index, id) in given.into_iter().enumerate() {
        if has_dot_segment(text(&id)) {
            return Err(Invalid::Malformed(format!("{field}[{index}]: {DOT_SEGMENT}")));
        } else if !ids.contains(&id) {
            ids.push(id);
        }
        if ids.len() > most {
            return Err(Invalid::Malformed(format!("{field}: a post can name at most {most}")));
        }
    }
    Ok(ids)
}

fn json_unless_empty(field: &str, list: &[impl Serialize]) -> Result<Option<String>, Invalid> {
    let json = (!list.is_empty()).then(|| serde_json::to_string(list)).transpose();
    json.map_err(|error| Invalid::Malformed(format!("{field}: {error}")))
}

impl EditFields<'_> {
    pub fn validate(self, limits: &Limits) -> Result<Edit, Invalid> {
        let Self { text, media, data, app_data, visibility } = self;
        check_text(given(&text), limits)?;
        let media = media.map(|media| media_json(media.unwrap_or_default(), limits)).transpose()?;
        let (data, app_data) =
            (data_edit("data", data, limits)?, data_edit("app_data", app_data, limits)?);
        Ok(Edit { text, media, data, app_data, visibility })
    }
}

impl ProfileFields<'_> {
    pub fn validate(self, limits: &Limits) -> Result<ProfileEdit, Invalid> {
        let Self { name, avatar_url, data, app_data, locked } = self;
        check_name(given(&name), limits)?;
        let url = given(&avatar_url).unwrap_or_default();
        require(!url.contains('\0'), "avatar_url: cannot contain U+0000")?;
        within("avatar_url", (url.len(), "bytes"), (limits.avatar_url, "avatar_url"))?;
        let (data, app_data) =
            (data_edit("data", data, limits)?, data_edit("app_data", app_data, limits)?);
        Ok(ProfileEdit { name, avatar_url, data, app_data, locked })
    }
}

impl ChannelFields<'_> {
    pub fn validate(self, limits: &Limits) -> Result<ChannelEdit, Invalid> {
        let Self { access, name, data } = self;
        check_name(given(&name), limits)?;
        Ok(ChannelEdit { access, name, data: data_edit("data", data, limits)? })
    }
}

fn check_name(name: Option<&str>, limits: &Limits) -> Result<(), Invalid> {
    let name = name.unwrap_or_default();
    require(!name.contains('\0'), "name: cannot contain U+0000")?;
    within("name", (name.chars().count(), "code points"), (limits.name as u64, "name"))
}

fn given(field: &Option<Option<String>>) -> Option<&str> {
    field.as_ref()?.as_deref()
}

fn check_text(text: Option<&str>, limits: &Limits) -> Result<(), Invalid> {
    let text = text.unwrap_or_default();
    require(!text.contains('\0'), "text: cannot contain U+0000")?;
    within("text", (text.chars().count(), "code points"), (limits.text as u64, "text"))
}

fn data_edit(
    field: &str,
    data: Option<Option<&RawValue>>,
    limits: &Limits,
) -> Result<Option<Option<String>>, Invalid> {
    let stored = |data| data::check(field, data, limits).map(|data| data.stored);
    data.map(|data| data.map(stored).transpose()).transpose()
}

fn media_json(media: Vec<Fields<Media>>, limits: &Limits) -> Result<Option<String>, Invalid> {
    let media: Vec<_> = media.into_iter().map(|Fields(media)| media).collect();
    within("media", (media.len(), "references"), (limits.media as u64, "media"))?;
    for (index, Media { reference, kind, alt }) in media.iter().enumerate() {
        if reference.is_empty() {
            return Err(Invalid::Malformed(format!("media[{index}].ref: cannot be empty")));
        }
        for (name, value) in
            [("ref", Some(reference)), ("type", kind.as_ref()), ("alt", alt.as_ref())]
        {
            let size = (value.map_or(0, String::len), "bytes");
            within(format_args!("media[{index}].{name}"), size, (limits.media_ref, "media_ref"))?;
        }
    }
    json_unless_empty("media", &media)
}

/// Fingerprints are stored, so this is part of the data format.
fn fingerprint(
    parts: [Option<&str>; 3],
    parent: Option<&PostRef>,
    app_data: Option<&str>,
    quoted: Option<&PostRef>,
    mentions: Option<&str>,
) -> i64 {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(part.unwrap_or_default().as_bytes()).update(b"\0");
    }
    if let Some(parent) = parent {
        hasher.update(parent.to_string().as_bytes());
    }
    // A post that has none of these three keeps the fingerprint that it has in older stores.
    if app_data.is_some() || quoted.is_some() || mentions.is_some() {
        let quoted = quoted.map(PostRef::to_string);
        for part in [app_data, quoted.as_deref()].into_iter().chain(mentions.map(Some)) {
            hasher.update(b"\0").update(part.unwrap_or_default().as_bytes());
        }
    }
    let mut bytes = [0; 8];
    hasher.finalize_xof().fill(&mut bytes);
    i64::from_be_bytes(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_data(json: &str) -> Result<Draft, Invalid> {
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
            fingerprint([Some("Shipped it."), None, Some("{}")], None, None, None, None),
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
