//! What the cells of each kind of import mean.

use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::cells::{boolean, date, free_text, id, in_field, json, scalar, user};
use super::dates::Dates;
use super::options::RowOptions;
use super::record::{Cell, Record};
use crate::model::{PostRef, UserId, Visibility};
use crate::settings::Limits;
use crate::store::{DatedPost, PastLike, PastProfile};
use crate::write::{PostFields, ProfileFields};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    /// Fields: id, and any of name, avatar_url, data, locked
    Users,
    /// Fields: follower, followee
    Follows,
    /// Fields: user, target
    Blocks,
    /// Fields: user, target
    Mutes,
    /// Fields: author, created_at, and any of text, media, data, external_id, visibility, reply_to
    Posts,
    /// Fields: user, post (its external_id)
    Likes,
}

impl Kind {
    /// The names of this kind's fields. The required ones come first.
    pub fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Users => &["id", "name", "avatar_url", "data", "locked"],
            Self::Follows => &["follower", "followee"],
            Self::Blocks | Self::Mutes => &["user", "target"],
            Self::Posts => &[
                "author",
                "created_at",
                "text",
                "media",
                "data",
                "external_id",
                "visibility",
                "reply_to",
            ],
            Self::Likes => &["user", "post"],
        }
    }

    pub fn required_fields(self) -> &'static [&'static str] {
        &self.fields()[..if self == Self::Users { 1 } else { 2 }]
    }

    /// Columns that most tables have and that do not change what a row means, so they need no
    /// `--ignore`. A post's `id` is not among them, because replies and likes refer to it.
    pub fn bookkeeping_columns(self) -> &'static [&'static str] {
        match self {
            Self::Posts => &["updated_at"],
            _ => &["id", "created_at", "updated_at"],
        }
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

/// What is put before the post ids of a file, to keep them apart from those of other tables.
pub struct Prefixes {
    post: String,
    parent: String,
}

impl Prefixes {
    pub fn new(options: &RowOptions) -> Self {
        let post = options.id_prefix.clone().unwrap_or_default();
        Self { parent: options.parent_prefix.as_ref().unwrap_or(&post).clone(), post }
    }
}

pub fn edge(&[from, to, ..]: &Record<'_>, names: &[&str]) -> Result<(UserId, UserId), String> {
    Ok((user(names[0], from)?, user(names[1], to)?))
}

pub fn like(line: u64, record: &Record<'_>, prefixes: &Prefixes) -> Result<PastLike, String> {
    let &[liker, post, ..] = record;
    let user = user("user", liker)?;
    let external_id = post_id("post", post, &prefixes.post)?.ok_or("post: is missing")?;
    Ok(PastLike { line, user, external_id })
}

pub fn profile(line: u64, record: &Record<'_>, limits: &Limits) -> Result<PastProfile, String> {
    let &[id, name, avatar_url, data, locked, ..] = record;
    let (user, locked) = (user("id", id)?, boolean("locked", locked)?);
    let read = || {
        let fields = ProfileFields {
            name: free_text("name", name)?.map(Some),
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
    prefixes: &Prefixes,
    limits: &Limits,
) -> Result<DatedPost, String> {
    let &[author, created_at, text, media, data, external_id, shown_to, reply_to] = record;
    let author = user("author", author)?;
    let created_ms = date("created_at", created_at, dates)?;
    let fields = PostFields {
        text: free_text("text", text)?,
        media: json("media", media)?.unwrap_or_default(),
        data: json("data", data)?,
        external_id: post_id("external_id", external_id, &prefixes.post)?,
        visibility: visibility(shown_to)?,
        reply_to: post_id("reply_to", reply_to, &prefixes.parent)?.map(PostRef::External),
    };
    let draft = fields.validate(limits).map_err(|invalid| invalid.to_string())?;
    Ok(DatedPost { line, author, created_ms, draft })
}

/// The external id that a row gives a post, or by which it refers to one.
fn post_id(field: &str, cell: Option<Cell<'_>>, prefix: &str) -> Result<Option<String>, String> {
    match id(field, cell)?.map(|id| [prefix, &id].concat()) {
        Some(id) if id.contains(char::is_control) => {
            Err(format!("{field}: cannot contain control characters"))
        }
        id => Ok(id),
    }
}

fn visibility(cell: Option<Cell<'_>>) -> Result<Visibility, String> {
    match scalar("visibility", cell)?.unwrap_or_default().trim().to_lowercase().as_str() {
        "" => Ok(Visibility::Public),
        name => Visibility::deserialize(name.into_deserializer())
            .map_err(in_field::<serde::de::value::Error>("visibility")),
    }
}
