//! Turns lines into rows, and refuses what no store could have held.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;

use super::VERSION;
use super::lines::{
    Channel, ChannelLink, EarlierAction, End, EndedReaction, Header, Key, Kind, Like, Link, Marker,
    Notification, Post, Ranking, Text, UndoneAction, User, Webhook,
};
use super::notifications::not_above;
use crate::clock::Time;
use crate::model::strict::Fields;
use crate::model::{
    AccountState, ChannelEdit, Content, Draft, Edge, MAX_USER_NUMBER, Position, ProfileEdit,
    Reaction, Rollout, Share, UserId, UserKey, Visibility,
};
use crate::settings::Limits;
use crate::store::archive::{ChannelRow, Head, PostRow, Row, UserRow};
use crate::store::{LogState, Refusal};
use crate::write::{ChannelFields, PostFields, ProfileFields};

/// The bit of `fields_set` for the field `locked`.
const LOCK_WAS_SET: u8 = 16;

/// A line after the first.
pub enum Line {
    Row(Row),
    End { rows: u64 },
}

fn parse<'a, T: Deserialize<'a>>(line: &'a str) -> Result<T, String> {
    // Tracking the path to a bad field is slow, so only a line that fails is parsed again to find it.
    serde_json::from_str(line).map(|Fields(fields)| fields).map_err(|error| {
        if error.is_eof() {
            return "the line is cut off".into();
        }
        let again =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(line));
        let path = again.err().map(|error| error.path().to_string()).filter(|path| path.len() > 1);
        let cause = error.to_string().replace(" at line 1 ", " at ");
        path.map_or(cause.clone(), |path| format!("{path}: {cause}"))
    })
}

pub fn head(line: &str) -> Result<Head, String> {
    #[derive(Deserialize)]
    struct Versioned {
        #[serde(rename = "type")]
        kind: Kind,
        version: u32,
    }
    match parse(line) {
        Ok(Versioned { kind: Kind::Dump, version: 1..=VERSION }) => {}
        Ok(Versioned { kind: Kind::Dump, version }) => {
            return Err(format!(
                "the dump has version {version} and this Fanline reads up to {VERSION}; use a newer release"
            ));
        }
        _ => return Err("this is not the first line of what `fanline export` writes".into()),
    }
    let Header { position: Text(head), user, cursor_key, paused, ranking, fanout, .. } =
        parse(line)?;
    if user.is_some() {
        return Err("this is one user's data, and only a whole export can be restored".into());
    }
    if head.next(0) <= head {
        return Err("position: is so large that no event can follow it".into());
    }
    let key = cursor_key.and_then(|key| URL_SAFE_NO_PAD.decode(key).ok()?.try_into().ok());
    let rollout = ranking.and_then(|Ranking { mode, percent, holdout_percent }| {
        let (share, holdout) = (Share::of_percent(percent)?, Share::of_percent(holdout_percent)?);
        Some(Rollout { mode, share, holdout })
    });
    let log = LogState {
        head,
        paused: paused.ok_or("paused: is missing")?,
        rollout: rollout.ok_or("ranking: is missing or out of range")?,
        tuning: fanout
            .filter(|it| it.fault().is_none())
            .ok_or("fanout: is missing or out of range")?,
        ..LogState::default()
    };
    Ok(Head { log, cursor_key: key.ok_or("cursor_key: is missing or damaged")? })
}

/// Parses any line after the first. `head` is the log position at which the dump was taken.
pub fn line(line: &str, head: Position) -> Result<Line, String> {
    #[derive(Deserialize)]
    struct Typed {
        #[serde(rename = "type")]
        kind: Kind,
    }
    let link = |row: fn(Edge, UserId, UserId) -> Row, edge| match parse(line)? {
        Link { user, target, .. } if user == target => Err("target: is the user".to_owned()),
        Link { user: Text(from), target: Text(to), .. } => Ok(row(edge, from, to)),
    };
    let channel_link = |row: fn(Edge, UserId, UserId) -> Row, edge| {
        parse(line).map(|it: ChannelLink| row(edge, it.user.0, it.channel.0.0))
    };
    let ended = |reaction| {
        parse(line).map(|it: EndedReaction| Row::EndedReaction {
            reaction,
            user: it.user.0,
            post: it.post_id.0,
        })
    };
    Ok(Line::Row(match parse::<Typed>(line)?.kind {
        Kind::Dump => return Err("a second dump begins here".into()),
        Kind::End => return Ok(Line::End { rows: parse::<End>(line)?.rows }),
        Kind::User => Row::User(user_row(parse(line)?, head)?),
        Kind::Follow => link(Row::Edge, Edge::Follow)?,
        Kind::Request => link(Row::Edge, Edge::Request)?,
        Kind::Block => link(Row::Edge, Edge::Block)?,
        Kind::Mute => link(Row::Edge, Edge::Mute)?,
        Kind::EndedFollow => link(Row::EndedEdge, Edge::Follow)?,
        Kind::EndedBlock => link(Row::EndedEdge, Edge::Block)?,
        Kind::EndedMute => link(Row::EndedEdge, Edge::Mute)?,
        Kind::Channel => Row::Channel(channel_row(parse(line)?)?),
        Kind::Member => channel_link(Row::Edge, Edge::Member)?,
        Kind::ChannelFollow => channel_link(Row::Edge, Edge::ChannelFollow)?,
        Kind::EndedMember => channel_link(Row::EndedEdge, Edge::Member)?,
        Kind::EndedChannelFollow => channel_link(Row::EndedEdge, Edge::ChannelFollow)?,
        Kind::EndedLike => ended(Reaction::Like)?,
        Kind::EndedRepost => ended(Reaction::Repost)?,
        Kind::Post => Row::Post(post_row(parse(line)?, head)?.into()),
        Kind::Like => {
            let Like { user: Text(user), post_id: Text(post), liked_at, position, .. } =
                parse(line)?;
            Row::Like {
                user,
                post,
                liked_ms: liked_at.map(|Text(Time(ms))| ms),
                position: position.map(|it| it.0),
            }
        }
        Kind::Notification => parse::<Notification>(line)?.row(head)?,
        Kind::EarlierAction => parse::<EarlierAction>(line)?.row(head)?,
        Kind::UndoneAction => parse::<UndoneAction>(line)?.row(head)?,
        Kind::Marker => {
            let Marker { user: Text(user), name, id, .. } = parse(line)?;
            Row::Marker { user, name, id: not_above("id", id, head)? }
        }
        Kind::Webhook => {
            Row::Webhook(not_above("position", parse::<Webhook>(line)?.position, head)?)
        }
        Kind::IdempotencyKey => {
            let Key { user: Text(user), key, post_id: Text(post), visibility, position, .. } =
                parse(line)?;
            Row::Key { user, key, post, visibility, position: position.map(|it| it.0) }
        }
    }))
}

fn user_row(user: User<'_>, head: Position) -> Result<UserRow, String> {
    let User { name, avatar_url, data, locked, suspended, erasing, .. } = user;
    let fields = ProfileFields {
        name: Some(name),
        avatar_url: Some(avatar_url),
        data: Some(data),
        locked: None,
        app_data: Some(user.app_data),
    };
    let ProfileEdit { name, avatar_url, data, app_data, .. } =
        fields.validate(&Limits::of_stored_data()).map_err(|it| it.to_string())?;
    // A dump of version 1 has only the time of an erasure, so both positions are derived from that.
    // If the user ever set `locked`, the account counts as having been locked when it was erased.
    // While an erasure goes on, all of the account's posts are from before it.
    let erased_ms = user.erased_at.map(|Text(Time(ms))| ms);
    let erased_at = erased_ms.map(|ms| if erasing { head } else { Position::last_live_at(ms) });
    let erased_through = user
        .erased_through
        .as_ref()
        .map(|Text(position)| *position)
        .or(erased_at)
        .unwrap_or_default();
    let may_have_been_locked = user.erased_through.is_none() && user.fields_set & LOCK_WAS_SET != 0;
    let locked_at = erased_at.filter(|_| may_have_been_locked);
    let locked_through =
        user.locked_through.map(|Text(position)| position).or(locked_at).unwrap_or_default();
    Ok(UserRow {
        key: UserKey::nth(user.number)
            .filter(|_| user.number <= MAX_USER_NUMBER)
            .ok_or("number: is too large")?,
        id: user.id.0,
        name: name.flatten(),
        avatar_url: avatar_url.flatten(),
        data: data.flatten(),
        app_data: app_data.flatten(),
        state: AccountState { locked, suspended, erasing, erased_through, locked_through },
        erased_ms,
        fields_set: user.fields_set,
        mode: user.mode,
        over_threshold: user.over_threshold,
    })
}

fn channel_row(channel: Channel<'_>) -> Result<ChannelRow, String> {
    let Channel { id: Text(id), access, mode, over_threshold, number, fields_set, .. } = channel;
    let fields = ChannelFields { access: None, name: Some(channel.name), data: Some(channel.data) };
    let ChannelEdit { name, data, .. } =
        fields.validate(&Limits::of_stored_data()).map_err(|it| it.to_string())?;
    let key =
        number.checked_add(MAX_USER_NUMBER).and_then(UserKey::nth).filter(|key| key.is_channel());
    let (name, data) = (name.flatten(), data.flatten());
    let key = key.ok_or("number: is out of range")?;
    Ok(ChannelRow { key, id, access, name, data, fields_set, mode, over_threshold })
}

fn post_row(post: Post<'_>, head: Position) -> Result<PostRow, String> {
    let Post { post_id: Text(id), external_id, text, data, visibility, .. } = post;
    if !(Position::ZERO < id && id <= head) {
        return Err("post_id: must be above 0, and not above the dump's position".into());
    }
    let Text(Time(created_ms)) = post.created_at;
    if created_ms != id.unix_ms() && !id.is_ahead_of_clock(created_ms) {
        return Err("created_at: is not the time in post_id".into());
    }
    let media = post.media.map(|media| serde_json::from_str(media.get())).transpose();
    let media = media.map_err(|error| format!("media: {error}"))?.unwrap_or_default();
    let channels = post.channels.into_iter().map(|Text(id)| id).collect();
    let fields = PostFields {
        text,
        media,
        data,
        app_data: post.app_data,
        external_id,
        channels,
        mentions: post.mentions.into_iter().map(|Text(id)| id).collect(),
        ..PostFields::default()
    };
    let Draft { external_id, content, channels, .. } =
        fields.validate_stored().map_err(|it| it.to_string())?;
    let (is_reply, is_repost) = (post.reply_to.is_some(), post.repost_of.is_some());
    let is_empty = content == Content::default() && external_id.is_none();
    if is_repost
        && (!is_empty || is_reply || !channels.is_empty() || visibility != Visibility::Public)
    {
        return Err(
            "repost_of: a repost is public, and has no content, no parent and no channels".into()
        );
    } else if (is_reply && !channels.is_empty())
        || (visibility == Visibility::Members && channels.len() != 1)
    {
        return Err("channels: a reply has none, and a post for members has exactly one".into());
    } else if is_empty && !is_repost && !post.deleted {
        return Err(Refusal::EmptyPost.to_string());
    }
    Ok(PostRow {
        id,
        author: post.author.0,
        external_id,
        content: if post.deleted { Content::default() } else { content },
        visibility,
        parent: post.reply_to.map(|parent| (parent.post_id.0, parent.author_id.0)),
        original: post.repost_of.map(|Text(id)| id),
        quoted: post.quote_of.map(|Text(id)| id),
        kind: post.post_kind.map(|Text(kind)| kind),
        channels,
        created_ms,
        edited_ms: post.edited_at.map(|Text(Time(ms))| ms),
        is_deleted: post.deleted,
        fingerprint: post.fingerprint.map(|Text(fingerprint)| fingerprint),
    })
}
