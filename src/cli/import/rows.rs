//! What the cells of each kind of import mean.

use serde::de::{DeserializeOwned, IntoDeserializer};

use super::cells::{boolean, channels, date, free_text, id, in_field, json, required_id, scalar};
use super::dates::Dates;
use super::options::RowOptions;
use super::record::{Cell, Record};
use crate::model::{ChannelId, PostRef, Reaction, UserId};
use crate::settings::Limits;
use crate::store::{DatedPost, PastChannel, PastProfile, PastReaction};
use crate::write::{ChannelFields, PostFields, ProfileFields};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    /// Fields: id, and any of name, avatar_url, data, locked, app_data
    Users,
    /// Fields: follower, followee
    Follows,
    /// Fields: user, target
    Blocks,
    /// Fields: user, target
    Mutes,
    /// Fields: author, created_at, and any of text, media, data, external_id, visibility, reply_to, quote_of, kind, channels, app_data
    Posts,
    /// Fields: user, post (its external_id), and optionally created_at
    Likes,
    /// Fields: user, post (its external_id), created_at
    Reposts,
    /// Fields: id, and any of access, name, data
    Channels,
    /// Fields: user, channel
    Members,
    /// Fields: user, channel
    ChannelFollows,
}

impl Kind {
    /// The names of this kind's fields. The required ones come first.
    pub fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Users => &["id", "name", "avatar_url", "data", "locked", "app_data"],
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
                "quote_of",
                "kind",
                "channels",
                "app_data",
            ],
            Self::Likes | Self::Reposts => &["user", "post", "created_at"],
            Self::Channels => &["id", "access", "name", "data"],
            Self::Members | Self::ChannelFollows => &["user", "channel"],
        }
    }

    pub fn required_fields(self) -> &'static [&'static str] {
        let count = match self {
            Self::Users | Self::Channels => 1,
            Self::Reposts => 3,
            _ => 2,
        };
        &self.fields()[..count]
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
            Self::Reposts => "repost",
            Self::Channels => "channel",
            Self::Members => "member",
            Self::ChannelFollows => "channel follow",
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
    Ok((required_id(names[0], from)?, required_id(names[1], to)?))
}

pub fn channel_edge(&[user, channel, ..]: &Record<'_>) -> Result<(UserId, UserId), String> {
    Ok((required_id("user", user)?, required_id::<ChannelId>("channel", channel)?.0))
}

pub fn reaction(
    reaction: Reaction,
    line: u64,
    &[user, post, created_at, ..]: &Record<'_>,
    dates: &Dates,
    prefixes: &Prefixes,
) -> Result<PastReaction, String> {
    let user = required_id("user", user)?;
    let external_id = post_id("post", post, &prefixes.post)?.ok_or("post: is missing")?;
    match date("created_at", created_at, dates)? {
        None if reaction == Reaction::Repost => Err("created_at: is missing".into()),
        created_ms => Ok(PastReaction { line, user, external_id, created_ms }),
    }
}

pub fn channel(line: u64, record: &Record<'_>, limits: &Limits) -> Result<PastChannel, String> {
    let &[id, access, name, data, ..] = record;
    let (id, access) = (required_id("id", id)?, word("access", access)?);
    let read = || {
        let (name, data) = (free_text("name", name)?.map(Some), json("data", data)?.map(Some));
        ChannelFields { access, name, data }.validate(limits).map_err(|invalid| invalid.to_string())
    };
    let warning = if access.is_some() { "; without this row the channel is open" } else { "" };
    Ok(PastChannel { line, id, fields: read().map_err(|cause| cause + warning)? })
}

pub fn profile(line: u64, record: &Record<'_>, limits: &Limits) -> Result<PastProfile, String> {
    let &[id, name, avatar_url, data, locked, app_data, ..] = record;
    let (user, locked) = (required_id("id", id)?, boolean("locked", locked)?);
    let read = || {
        let fields = ProfileFields {
            name: free_text("name", name)?.map(Some),
            avatar_url: scalar("avatar_url", avatar_url)?.map(|url| Some(url.into())),
            data: json("data", data)?.map(Some),
            app_data: json("app_data", app_data)?.map(Some),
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
    let &[
        author,
        created_at,
        text,
        media,
        data,
        external_id,
        visibility,
        reply_to,
        quote_of,
        kind,
        posted_to,
        app_data,
    ] = record;
    let author = required_id("author", author)?;
    let created_ms = date("created_at", created_at, dates)?.ok_or("created_at: is missing")?;
    let fields = PostFields {
        text: free_text("text", text)?,
        media: json("media", media)?.unwrap_or_default(),
        data: json("data", data)?,
        external_id: post_id("external_id", external_id, &prefixes.post)?,
        visibility: word("visibility", visibility)?,
        app_data: json("app_data", app_data)?,
        quote_of: post_id("quote_of", quote_of, &prefixes.post)?.map(PostRef::External),
        kind: scalar("kind", kind)?
            .map(|kind| kind.parse())
            .transpose()
            .map_err(in_field("kind"))?,
        channels: channels("channels", posted_to)?,
        mentions: Vec::new(),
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

/// One of a few words, in any case.
fn word<T: DeserializeOwned>(field: &str, cell: Option<Cell<'_>>) -> Result<Option<T>, String> {
    match scalar(field, cell)?.unwrap_or_default().trim().to_lowercase().as_str() {
        "" => Ok(None),
        name => T::deserialize(name.into_deserializer())
            .map(Some)
            .map_err(in_field::<serde::de::value::Error>(field)),
    }
}
