//! Turns a store's rows into lines.

use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::value::RawValue;

use super::VERSION;
use super::lines::{
    Channel, ChannelLink, EarlierAction, End, EndedReaction, Header, Key, Kind, Like, Link, Marker,
    Notification, Parent, Post, Ranking, Text, UndoneAction, User, Webhook,
};
use crate::clock::Time;
use crate::model::{ChannelId, Edge, MAX_USER_NUMBER, Position, Reaction, UserId};
use crate::store::LogState;
use crate::store::archive::{Head, Row};

fn write_line(out: &mut impl Write, line: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, line)?;
    out.write_all(b"\n")
}

/// Writes the dump's first line. The export of a single `user` leaves out what belongs to the
/// deployment, such as the cursor key.
pub fn head(out: &mut impl Write, head: &Head, user: Option<&UserId>) -> io::Result<()> {
    let LogState { head: position, paused, rollout, tuning, .. } = head.log;
    let is_whole = user.is_none();
    let (percent, holdout_percent) = (rollout.share.percent(), rollout.holdout.percent());
    let header = Header {
        kind: Kind::Dump,
        version: VERSION,
        position: Text(position),
        user: user.cloned().map(Text),
        cursor_key: is_whole.then(|| URL_SAFE_NO_PAD.encode(head.cursor_key)),
        paused: is_whole.then_some(paused),
        ranking: is_whole.then_some(Ranking { mode: rollout.mode, percent, holdout_percent }),
        fanout: is_whole.then_some(tuning),
    };
    write_line(out, &header)
}

pub fn end(out: &mut impl Write, rows: u64) -> io::Result<()> {
    write_line(out, &End { kind: Kind::End, rows })
}

fn raw(json: &Option<String>) -> serde_json::Result<Option<&RawValue>> {
    json.as_deref().map(serde_json::from_str).transpose()
}

fn if_set(position: Position) -> Option<Position> {
    (position > Position::ZERO).then_some(position)
}

fn link(out: &mut impl Write, kind: Kind, edge: Edge, from: UserId, to: UserId) -> io::Result<()> {
    if edge.leads_to_channel() {
        write_line(out, &ChannelLink { kind, user: Text(from), channel: Text(ChannelId(to)) })
    } else {
        write_line(out, &Link { kind, user: Text(from), target: Text(to) })
    }
}

pub fn row(out: &mut impl Write, row: Row) -> io::Result<()> {
    match row {
        Row::User(user) => write_line(
            out,
            &User {
                kind: Kind::User,
                id: Text(user.id),
                name: user.name,
                avatar_url: user.avatar_url,
                data: raw(&user.data)?,
                app_data: raw(&user.app_data)?,
                locked: user.state.locked,
                suspended: user.state.suspended,
                erasing: user.state.erasing,
                erased_at: user.erased_ms.map(|ms| Text(Time(ms))),
                erased_through: if_set(user.state.erased_through).map(Text),
                locked_through: if_set(user.state.locked_through).map(Text),
                mode: user.mode,
                over_threshold: user.over_threshold,
                number: user.key.number(),
                fields_set: user.fields_set,
            },
        ),
        Row::Channel(channel) => write_line(
            out,
            &Channel {
                kind: Kind::Channel,
                id: Text(channel.id),
                access: channel.access,
                name: channel.name,
                data: raw(&channel.data)?,
                mode: channel.mode,
                over_threshold: channel.over_threshold,
                number: channel.key.number() - MAX_USER_NUMBER,
                fields_set: channel.fields_set,
            },
        ),
        Row::Edge(edge, from, to) => {
            let kind = match edge {
                Edge::Follow => Kind::Follow,
                Edge::Request => Kind::Request,
                Edge::Block => Kind::Block,
                Edge::Mute => Kind::Mute,
                Edge::Member => Kind::Member,
                Edge::ChannelFollow => Kind::ChannelFollow,
            };
            link(out, kind, edge, from, to)
        }
        Row::EndedEdge(edge, from, to) => {
            let kind = match edge {
                Edge::Follow | Edge::Request => Kind::EndedFollow,
                Edge::Block => Kind::EndedBlock,
                Edge::Mute => Kind::EndedMute,
                Edge::Member => Kind::EndedMember,
                Edge::ChannelFollow => Kind::EndedChannelFollow,
            };
            link(out, kind, edge, from, to)
        }
        Row::EndedReaction { reaction, user, post } => {
            let kind = match reaction {
                Reaction::Like => Kind::EndedLike,
                Reaction::Repost => Kind::EndedRepost,
            };
            write_line(out, &EndedReaction { kind, user: Text(user), post_id: Text(post) })
        }
        Row::Post(post) => write_line(
            out,
            &Post {
                kind: Kind::Post,
                post_id: Text(post.id),
                author: Text(post.author),
                created_at: Text(Time(post.created_ms)),
                external_id: post.external_id,
                mentions: post.content.mentioned_users().into_iter().map(Text).collect(),
                text: post.content.text,
                media: raw(&post.content.media)?,
                data: raw(&post.content.data)?,
                app_data: raw(&post.content.app_data)?,
                visibility: post.visibility,
                post_kind: post.kind.map(Text),
                channels: post.channels.into_iter().map(Text).collect(),
                repost_of: post.original.map(Text),
                quote_of: post.quoted.map(Text),
                reply_to: post
                    .parent
                    .map(|(id, author)| Parent { post_id: Text(id), author_id: Text(author) }),
                edited_at: post.edited_ms.map(|ms| Text(Time(ms))),
                deleted: post.is_deleted,
                fingerprint: post.fingerprint.map(Text),
            },
        ),
        Row::Like { user, post, liked_ms, position } => {
            let liked_at = liked_ms.map(|ms| Text(Time(ms)));
            write_line(
                out,
                &Like {
                    kind: Kind::Like,
                    user: Text(user),
                    post_id: Text(post),
                    liked_at,
                    position: position.map(Text),
                },
            )
        }
        Row::Notification(row) => write_line(out, &Notification::of(row)),
        Row::EarlierAction { notification, actor, at } => {
            write_line(out, &EarlierAction::of(notification, actor, at))
        }
        Row::UndoneAction(row) => write_line(out, &UndoneAction::of(row)),
        Row::Marker { user, name, id } => {
            write_line(out, &Marker { kind: Kind::Marker, user: Text(user), name, id: Text(id) })
        }
        Row::Webhook(position) => {
            write_line(out, &Webhook { kind: Kind::Webhook, position: Text(position) })
        }
        Row::Key { user, key, post, visibility, position } => {
            let kind = Kind::IdempotencyKey;
            write_line(
                out,
                &Key {
                    kind,
                    user: Text(user),
                    key,
                    post_id: Text(post),
                    visibility,
                    position: position.map(Text),
                },
            )
        }
    }
}
