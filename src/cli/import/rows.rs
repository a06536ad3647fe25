//! What the cells of each kind of import mean.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::cells::{at, id, json, scalar, truth, user, words};
use super::dates::Dates;
use super::record::{Cell, Columns, Record};
use crate::model::{PostRef, UserId, Visibility};
use crate::settings::Limits;
use crate::store::{DatedPost, PastLike, PastProfile};
use crate::write::{PostFields, ProfileFields};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    /// Columns: id, and any of name, avatar_url, data, locked
    Users,
    /// Columns: follower, followee
    Follows,
    /// Columns: user, target
    Blocks,
    /// Columns: user, target
    Mutes,
    /// Columns: author, created_at, and any of text, media, data, external_id, visibility, reply_to
    Posts,
    /// Columns: user, post (its external_id)
    Likes,
}

impl Kind {
    /// A pair is complete with its two columns. A post imported without a misspelt column would
    /// stay without it, and a profile might stay unlocked.
    pub fn columns(self, ignored: &[String]) -> Columns {
        let (names, required): (&[_], _) = match self {
            Self::Users => (&["id", "name", "avatar_url", "data", "locked"], 1),
            Self::Follows => (&["follower", "followee"], 2),
            Self::Blocks | Self::Mutes => (&["user", "target"], 2),
            Self::Posts => (
                &[
                    "author",
                    "created_at",
                    "text",
                    "media",
                    "data",
                    "external_id",
                    "visibility",
                    "reply_to",
                ],
                2,
            ),
            Self::Likes => (&["user", "post"], 2),
        };
        Columns { names, required, ignored: (names.len() > required).then(|| ignored.to_vec()) }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Users => "user",
            Self::Follows => "follow",
            Self::Blocks => "block",
            Self::Mutes => "mute",
            Self::Posts => "post",
            Self::Likes => "like",
        }
    }
}

pub fn tie(&[from, to, ..]: &Record<'_>, names: &[&str]) -> Result<(UserId, UserId), String> {
    Ok((user(names[0], from)?, user(names[1], to)?))
}

pub fn like(line: u64, &[liker, post, ..]: &Record<'_>) -> Result<PastLike, String> {
    let user = user("user", liker)?;
    Ok(PastLike { line, user, external_id: named_post("post", post)?.ok_or("post: is missing")? })
}

pub fn profile(line: u64, record: &Record<'_>, limits: &Limits) -> Result<PastProfile, String> {
    let &[id, name, avatar_url, data, locked, ..] = record;
    let (user, locked) = (user("id", id)?, truth("locked", locked)?);
    let read = || {
        let fields = ProfileFields {
            name: words("name", name)?.map(Some),
            avatar_url: scalar("avatar_url", avatar_url)?.map(|url| Some(url.into())),
            data: json("data", data)?.map(Some),
            locked,
        };
        fields.validate(limits).map_err(|invalid| invalid.to_string())
    };
    let warning =
        if locked == Some(true) { "; without this row the account is not locked" } else { "" };
    Ok(PastProfile { line, user, fields: read().map_err(|cause| cause + warning)? })
}

pub fn post(
    line: u64,
    record: &Record<'_>,
    dates: &Dates,
    limits: &Limits,
) -> Result<DatedPost, String> {
    let &[author, created_at, text, media, data, external_id, shown_to, reply_to] = record;
    let author = user("author", author)?;
    let created_at = scalar("created_at", created_at)?.ok_or("created_at: is missing")?;
    let created_ms = dates.unix_ms(created_at.trim()).map_err(at("created_at"))?;
    let fields = PostFields {
        text: words("text", text)?,
        media: json("media", media)?.unwrap_or_default(),
        data: json("data", data)?,
        external_id: id("external_id", external_id)?.map(Cow::into_owned),
        visibility: visibility(shown_to)?,
        reply_to: named_post("reply_to", reply_to)?.map(PostRef::External),
    };
    let draft = fields.validate(limits).map_err(|invalid| invalid.to_string())?;
    Ok(DatedPost { line, author, created_ms, draft })
}

/// The external id by which a row refers to a post.
fn named_post(column: &str, cell: Option<Cell<'_>>) -> Result<Option<String>, String> {
    match id(column, cell)? {
        Some(id) if id.contains(char::is_control) => {
            Err(format!("{column}: cannot contain control characters"))
        }
        id => Ok(id.map(Cow::into_owned)),
    }
}

fn visibility(cell: Option<Cell<'_>>) -> Result<Visibility, String> {
    match scalar("visibility", cell)?.unwrap_or_default().trim().to_lowercase().as_str() {
        "" => Ok(Visibility::Public),
        name => Visibility::deserialize(name.into_deserializer())
            .map_err(at::<serde::de::value::Error>("visibility")),
    }
}
