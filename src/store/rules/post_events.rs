//! Logs what happens to a post: once for each user whom it notifies, once for each of its channels, and then for the post itself.

use super::Batch;
use crate::model::{
    Change, ChannelEffect, ChannelKey, Event, NotificationChange, NotificationType, Policy,
    Position, Privacy, Relation, Root, Route, UserKey, Visibility,
};
use crate::store::queries::{channels, users};
use crate::store::tables::PostRow;

/// The channels whose pages have the post.
fn listing_channels(post: &PostRow) -> &[ChannelKey] {
    if post.is_private() { &[] } else { &post.channels }
}

impl Batch<'_> {
    /// The position of the main event of a group that begins now, and has so many events before that one.
    fn main_position(&mut self, earlier_events: usize) -> Position {
        let now_ms = self.now_ms;
        (0..=earlier_events).fold(self.log().head, |position, _| position.next(now_ms))
    }

    /// Appends a [group](Change::InChannel), and returns its main event.
    fn append_group(
        &mut self,
        post: &PostRow,
        effects: impl ExactSizeIterator<Item = (ChannelKey, ChannelEffect)>,
        change: Change,
        notification: Option<NotificationChange>,
        is_imported: bool,
    ) -> Event {
        let main = self.main_position(effects.len());
        let kind = change.post_info().and_then(|info| info.kind);
        for (channel, effect) in effects {
            let (author, post) = (post.author, post.id);
            let change = Change::InChannel { channel, author, post, kind, main, effect };
            self.append_for_post(change, None, is_imported);
        }
        self.append_for_post(change, notification, is_imported)
    }

    fn append_for_post(
        &mut self,
        change: Change,
        notification: Option<NotificationChange>,
        is_imported: bool,
    ) -> Event {
        let event = self.append_event(change, notification, is_imported);
        if let Some((source, post)) = event.pulled_post() {
            self.mark_as_pulled(source, post);
        }
        event
    }

    /// Gives the post its id, which is the position of its event. Only a repost has a `notification`.
    pub(super) fn log_new_post(
        &mut self,
        post: &mut PostRow,
        addressees: &[(UserKey, NotificationType)],
        notification: Option<NotificationChange>,
        policy: &Policy,
    ) -> Event {
        let route = match post.visibility {
            Visibility::Private => Route::Private,
            Visibility::Members => Route::ChannelOnly,
            _ => policy.route(users::get(&mut self.rows, post.author).routing()),
        };
        let effect = |&channel: &ChannelKey| {
            let route = policy.route(channels::get(&mut self.rows, channel).routing());
            (channel, ChannelEffect::Posted(route))
        };
        let effects: Vec<_> = listing_channels(post).iter().map(effect).collect();
        post.id = self.main_position(addressees.len() + effects.len());
        addressees.iter().for_each(|&addressee| self.address(post, post.id, addressee));
        let change = Change::Post { info: post.info(), route };
        let event = self.append_group(post, effects.into_iter(), change, notification, false);
        post.clock_ms = event.clock_ms();
        event
    }

    /// For a post that has its id from a past date.
    pub(super) fn log_backdated_post(
        &mut self,
        post: &PostRow,
        addressees: &[(UserKey, NotificationType)],
        is_imported: bool,
    ) -> Event {
        self.skip_past(post.id);
        let main = self.main_position(addressees.len() + listing_channels(post).len());
        addressees.iter().for_each(|&addressee| self.address(post, main, addressee));
        let effects = listing_channels(post).iter().map(|&it| (it, ChannelEffect::Backdated));
        let change = Change::BackdatedPost {
            info: post.info(),
            post: post.id,
            is_private: post.is_private(),
        };
        self.append_group(post, effects, change, None, is_imported)
    }

    pub(super) fn log_edit(&mut self, old: &PostRow, new: &PostRow) -> Event {
        let (privacy, effect) = match (old.is_private(), new.is_private()) {
            (false, true) => (
                Privacy::MadePrivate,
                ChannelEffect::Removed { was_for_all_readers: self.is_for_all_readers(old) },
            ),
            (true, false) => (Privacy::NoLongerPrivate, ChannelEffect::Shown),
            _ if self.is_for_all_readers(old) && !self.is_for_all_readers(new) => {
                (Privacy::Unchanged, ChannelEffect::Narrowed)
            }
            _ => (Privacy::Unchanged, ChannelEffect::Edited),
        };
        let listed = if old.is_private() { new } else { old };
        let effects = listing_channels(listed).iter().map(|&channel| (channel, effect));
        self.append_group(
            old,
            effects,
            Change::Edit { info: old.info(), post: old.id, privacy },
            None,
            false,
        )
    }

    pub(super) fn log_delete(
        &mut self,
        post: &PostRow,
        notification: Option<NotificationChange>,
        is_takedown: bool,
    ) {
        let effect = ChannelEffect::Removed { was_for_all_readers: self.is_for_all_readers(post) };
        let effects = listing_channels(post).iter().map(|&channel| (channel, effect));
        let (info, was_private) = (post.info(), post.is_private());
        let change = Change::Delete { info, post: post.id, was_private, is_takedown };
        self.append_group(post, effects, change, notification, false);
    }

    /// Whether the post has channels, and all of their readers are in its audience. A `members` post
    /// counts, because only members read its channel.
    fn is_for_all_readers(&mut self, post: &PostRow) -> bool {
        let as_root = |author| Root {
            id: post.id,
            visibility: post.visibility,
            author,
            to_author: Relation::Stranger,
        };
        !post.channels.is_empty()
            && as_root(users::get(&mut self.rows, post.author).state()).admits_viewer()
    }
}
