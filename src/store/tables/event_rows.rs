//! Turns events into rows of the log, and back.

use super::EventRow;
use crate::model::{
    AccountChange, Change, ChannelEffect, Edge, Event, Lane, Link, MarkerName, NotificationChange,
    Original, Parent, PostInfo, Privacy, Route, Subjects,
};
use crate::store::codes::{self, KINDS};

/// Lists each value beside the kind of event that stands for it, so that both directions use one table.
struct Names<T: 'static>(&'static [(T, &'static str)]);

impl<T: Copy + PartialEq> Names<T> {
    fn name(&self, value: T) -> &'static str {
        self.0.iter().find(|(it, _)| *it == value).map_or("", |(_, name)| name)
    }

    fn value(&self, name: &str) -> Option<T> {
        self.0.iter().find(|(_, it)| *it == name).map(|(value, _)| *value)
    }
}

const ROUTES: Names<Route> = Names(&[
    (Route::Pulled, "post_pulled"),
    (Route::Pushed(Lane::Small), "post_small"),
    (Route::Pushed(Lane::Large), "post_large"),
    (Route::Private, "post_private"),
    (Route::ChannelOnly, "post_members"),
]);

/// By whether the post is private.
const BACKDATED: Names<bool> = Names(&[(false, "backdated"), (true, "backdated_private")]);

const EDITS: Names<Privacy> = Names(&[
    (Privacy::Unchanged, "edit"),
    (Privacy::MadePrivate, "edit_hiding"),
    (Privacy::NoLongerPrivate, "edit_showing"),
]);

/// By whether the post was private, and whether it was taken down.
const DELETES: Names<(bool, bool)> = Names(&[
    ((false, false), "delete"),
    ((true, false), "delete_private"),
    ((false, true), "takedown"),
    ((true, true), "takedown_private"),
]);

const EFFECTS: Names<ChannelEffect> = Names(&[
    (ChannelEffect::Posted(Route::Pulled), "in_channel_pulled"),
    (ChannelEffect::Posted(Route::Pushed(Lane::Small)), "in_channel_small"),
    (ChannelEffect::Posted(Route::Pushed(Lane::Large)), "in_channel_large"),
    (ChannelEffect::Backdated, "in_channel_backdated"),
    (ChannelEffect::Shown, "in_channel_shown"),
    (ChannelEffect::Edited, "in_channel_edited"),
    (ChannelEffect::Narrowed, "in_channel_narrowed"),
    (ChannelEffect::Removed { was_for_all_readers: false }, "in_channel_removed"),
    (ChannelEffect::Removed { was_for_all_readers: true }, "in_channel_removed_open"),
]);

const MARKERS: Names<MarkerName> =
    Names(&[(MarkerName::Notifications, "read_notifications"), (MarkerName::Home, "read_home")]);

fn kind_of(change: Change) -> &'static str {
    let kind = match change {
        Change::Post { route, .. } => ROUTES.name(route),
        Change::BackdatedPost { is_private, .. } => BACKDATED.name(is_private),
        Change::Edit { privacy, .. } => EDITS.name(privacy),
        Change::Delete { was_private, is_takedown, .. } => DELETES.name((was_private, is_takedown)),
        Change::InChannel { effect, .. } => EFFECTS.name(effect),
        Change::Marker { name, .. } => MARKERS.name(name),
        Change::ImportStep => "import_step",
        other => other.name(),
    };
    debug_assert!(KINDS.contains(&kind), "KINDS lacks the kind of {change:?}");
    kind
}

impl EventRow {
    pub fn of(event: &Event) -> Self {
        let Subjects { user, target, post, parent, root, original, channel } = event.subjects();
        let info = event.change.post_info();
        let (post_kind, main_event) = match event.change {
            Change::InChannel { kind, main, .. } => (kind, Some(main)),
            Change::Addressed { main, .. } => (None, Some(main)),
            _ => (info.and_then(|info| info.kind), None),
        };
        let marker = if let Change::Marker { id, .. } = event.change { Some(id) } else { None };
        Self {
            position: event.position,
            kind: kind_of(event.change).into(),
            actor: user,
            target,
            post: post.filter(|&post| post != event.position).or(marker),
            parent,
            root,
            clock_ms: event.clock_ms(),
            imported: event.is_imported,
            original,
            post_kind,
            channel: channel.or(info.and_then(|info| info.private_channel)),
            main_event,
            notification: event.notification.map(|it| it.key),
            notification_code: event
                .notification
                .map(|it| codes::notification_code(it.effect, it.kind)),
        }
    }

    /// `None` if the kind is unknown, or the row lacks one of its subjects.
    pub fn event(&self) -> Option<Event> {
        Some(Event {
            position: self.position,
            unix_ms: self.clock_ms.unwrap_or(self.position.unix_ms()),
            is_imported: self.imported,
            change: self.change_of_post().or_else(|| self.other_change())?,
            notification: self.notification_change(),
        })
    }

    fn notification_change(&self) -> Option<NotificationChange> {
        let (effect, kind) = codes::notification_change(self.notification_code?)?;
        let recipient = kind.orient((self.actor, self.target)).1?;
        Some(NotificationChange { recipient, key: self.notification?, kind, effect })
    }

    fn info(&self) -> Option<PostInfo> {
        let link = match (self.parent, self.original) {
            (Some(post), _) => Link::Reply(Parent { post, author: self.target?, root: self.root? }),
            (_, Some(post)) => Link::Repost(Original { post, author: self.target? }),
            _ => Link::None,
        };
        Some(PostInfo {
            author: self.actor?,
            link,
            kind: self.post_kind,
            private_channel: self.channel,
        })
    }

    fn change_of_post(&self) -> Option<Change> {
        let (info, kind) = (self.info()?, self.kind.as_str());
        if let Some(route) = ROUTES.value(kind) {
            return Some(Change::Post { info, route });
        }
        let (author, post) = (info.author, self.post?);
        Some(if let Some(is_private) = BACKDATED.value(kind) {
            Change::BackdatedPost { info, post, is_private }
        } else if let Some(privacy) = EDITS.value(kind) {
            Change::Edit { info, post, privacy }
        } else if let Some((was_private, is_takedown)) = DELETES.value(kind) {
            Change::Delete { info, post, was_private, is_takedown }
        } else if let Some(effect) = EFFECTS.value(kind) {
            let (channel, main) = (self.channel?, self.main_event?);
            Change::InChannel { channel, author, post, kind: info.kind, main, effect }
        } else {
            return (kind == "repost_hidden").then_some(Change::RepostHidden { info, post });
        })
    }

    fn other_change(&self) -> Option<Change> {
        let Self { actor: user, target, post, channel, .. } = *self;
        let added = |edge| Some(Change::EdgeAdded { edge, from: user?, to: target.or(channel)? });
        let removed =
            |edge| Some(Change::EdgeRemoved { edge, from: user?, to: target.or(channel)? });
        let account = |change| Some(Change::Account { user: user?, change });
        if let Some(name) = MARKERS.value(&self.kind) {
            return Some(Change::Marker { user: user?, name, id: post? });
        }
        match self.kind.as_str() {
            "addressed" => Some(Change::Addressed {
                author: user?,
                user: target?,
                post: post?,
                main: self.main_event?,
            }),
            "like" => Some(Change::Like { user: user?, post: post?, author: target? }),
            "unlike" => Some(Change::Unlike { user: user?, post: post?, author: target? }),
            "follow" => added(Edge::Follow),
            "unfollow" => removed(Edge::Follow),
            "request" => added(Edge::Request),
            "unrequest" => removed(Edge::Request),
            "block" => added(Edge::Block),
            "unblock" => removed(Edge::Block),
            "mute" => added(Edge::Mute),
            "unmute" => removed(Edge::Mute),
            "join" => added(Edge::Member),
            "leave" => removed(Edge::Member),
            "channel_follow" => added(Edge::ChannelFollow),
            "channel_unfollow" => removed(Edge::ChannelFollow),
            "channel" => Some(Change::Channel { channel: channel? }),
            "profile" => account(AccountChange::Profile),
            "suspend" => account(AccountChange::Suspend),
            "unsuspend" => account(AccountChange::Unsuspend),
            "erase" => account(AccountChange::Erase),
            "erased" => account(AccountChange::Erased),
            "sweep_due" => Some(Change::SweepDue),
            "pause" => Some(Change::Pause),
            "resume" => Some(Change::Resume),
            "rollout" => Some(Change::Rollout),
            "tuning" => Some(Change::Tuning),
            "import_step" => Some(Change::ImportStep),
            "reset" => Some(Change::Reset),
            _ => None,
        }
    }
}
