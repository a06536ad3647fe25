//! Records each action that notifies someone in the same commit as the action itself, and takes it out again
//! when it is undone.

use super::Batch;
use crate::model::{
    Change, Draft, Edge, NotificationChange, NotificationEffect, NotificationKey, NotificationType,
    NotifiedAction, Position, UserKey, is_same_utc_day,
};
use crate::store::queries::{edges, notifications, posts, users, viewing};
use crate::store::tables::{
    EARLIER_ACTIONS, EarlierActionRow, Key, LikeRow, NOTIFICATIONS, NOTIFICATIONS_BY_CAUSE,
    NOTIFIED_FOLLOWS, NotificationRow, NotifiedFollowRow, PostRow, Receipt, RepostRow, Topic,
    UNDONE_ACTIONS, UndoneActionRow,
};

/// An action that has been recorded. The change belongs in its event, and the receipt in its row.
#[derive(Clone, Copy)]
pub(super) struct Recorded {
    pub change: NotificationChange,
    pub receipt: Receipt,
}

/// Whether an undo is remembered for the rest of the day, so that doing the action again notifies nobody.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Undo {
    Remembered,
    Forgotten,
}

impl Undo {
    /// Nobody can react to a deleted post again.
    pub fn of_reaction_to(post: &PostRow) -> Self {
        if post.deleted { Self::Forgotten } else { Self::Remembered }
    }
}

impl Batch<'_> {
    /// Records the action of the next event, if it notifies the topic's recipient. `post` is the topic's post.
    pub(super) fn notify(
        &mut self,
        topic: Topic,
        actor: UserKey,
        post: Option<&PostRow>,
    ) -> Option<Recorded> {
        if actor == topic.recipient {
            return None;
        }
        let (position, unix_ms) = self.next_event();
        // All three are looked up before the first is used, so that a remote store fetches them in one round.
        let undone = self.take_undone(topic, actor);
        let is_wanted = self.would_notify(Some(topic.recipient), topic.kind, actor, post);
        let group = self.newest_group(topic).filter(|it| is_same_utc_day(it.place_ms, unix_ms));

        if let Some(undone) = undone.filter(|it| is_same_utc_day(it.undone_ms, unix_ms)) {
            let (key, action) = undone.recorded()?;
            let row = notifications::get(&mut self.rows, key)
                .filter(|_| !self.is_erasing(topic.recipient))?;
            return Some(self.add_action(row, topic.recipient, action, NotificationEffect::Redone));
        }
        is_wanted.then(|| {
            let row = group.unwrap_or_else(|| {
                self.set_newest_group(topic, position);
                NotificationRow::empty(position, topic.kind, topic.post)
            });
            let action = NotifiedAction { position, actor, unix_ms };
            self.add_action(row, topic.recipient, action, NotificationEffect::Added)
        })
    }

    fn is_erasing(&mut self, user: UserKey) -> bool {
        users::get(&mut self.rows, user).erasing
    }

    /// A recipient without a key is a stranger to everyone.
    fn would_notify(
        &mut self,
        recipient: Option<UserKey>,
        kind: NotificationType,
        actor: UserKey,
        post: Option<&PostRow>,
    ) -> bool {
        let rows = &mut self.rows;
        let to_actor = match kind {
            NotificationType::Repost => edges::relation(rows, recipient, actor),
            _ => edges::relation_without_follow(rows, recipient, actor),
        };
        // `&` evaluates every side, so that a remote store fetches them in the same round.
        kind.may_come_from(users::get(rows, actor).state(), to_actor)
            & post.is_none_or(|post| viewing::facts(rows, recipient, post).may_notify())
            & recipient.is_none_or(|recipient| !self.is_erasing(recipient))
    }

    fn newest_group(&mut self, topic: Topic) -> Option<NotificationRow> {
        let rows = &mut self.rows;
        let key = match topic.kind {
            NotificationType::Like => posts::get(rows, topic.post?)?.like_notification,
            NotificationType::Repost => posts::get(rows, topic.post?)?.repost_notification,
            NotificationType::Follow => users::get(rows, topic.recipient).follow_notification,
            _ => None,
        };
        notifications::get(rows, key?)
    }

    /// Does nothing if the topic has a newer group, or is of a type that is not grouped.
    pub fn set_newest_group(&mut self, topic: Topic, key: NotificationKey) {
        let set = |newest: &mut Option<NotificationKey>| *newest = (*newest).max(Some(key));
        match (topic.kind, topic.post) {
            (NotificationType::Like, Some(post)) => {
                self.update_post(post, |post| set(&mut post.like_notification));
            }
            (NotificationType::Repost, Some(post)) => {
                self.update_post(post, |post| set(&mut post.repost_notification));
            }
            (NotificationType::Follow, _) => {
                self.update_user(topic.recipient, |user| set(&mut user.follow_notification));
            }
            _ => {}
        }
    }

    fn add_action(
        &mut self,
        mut row: NotificationRow,
        recipient: UserKey,
        action: NotifiedAction,
        effect: NotificationEffect,
    ) -> Recorded {
        let (key, kind) = (row.key, row.kind);
        row.set_recipient(Some(recipient));
        if let Some(earlier) = row.add(action) {
            self.rows.put(EarlierActionRow::new(key, earlier));
        }
        self.rows.put(row);
        Recorded {
            change: NotificationChange { recipient, key, kind, effect },
            receipt: Receipt { notification: key, position: action.position },
        }
    }

    fn take_undone(&mut self, topic: Topic, actor: UserKey) -> Option<UndoneActionRow> {
        let undone: UndoneActionRow =
            self.rows.find(UndoneActionRow::alternate_key(topic, actor))?;
        self.rows.delete(&UNDONE_ACTIONS, Key::one(undone.position));
        Some(undone)
    }

    /// Takes an action that the next event undoes out of its notification, if it is in one.
    pub(super) fn withdraw(
        &mut self,
        topic: Topic,
        actor: UserKey,
        receipt: Option<Receipt>,
        undo: Undo,
    ) -> Option<NotificationChange> {
        let removed = receipt.and_then(|it| Some((it.notification, self.remove_action(it)?)));
        let Topic { kind, recipient, .. } = topic;
        if undo == Undo::Remembered
            && actor != recipient
            && !(self.is_erasing(actor) | self.is_erasing(recipient))
        {
            self.take_undone(topic, actor);
            let (position, undone_ms) = self.next_event();
            self.rows.put(UndoneActionRow::new(position, undone_ms, topic, actor, removed));
        }
        removed.map(|(key, _)| NotificationChange {
            recipient,
            key,
            kind,
            effect: NotificationEffect::Undone,
        })
    }

    /// Returns `None` if the action has been trimmed.
    fn remove_action(&mut self, receipt: Receipt) -> Option<NotifiedAction> {
        let key = Key::two(receipt.notification, receipt.position);
        let earlier = self.rows.get::<EarlierActionRow>(key.clone());
        let mut row = notifications::get(&mut self.rows, receipt.notification)?;
        let action = if row.place == receipt.position {
            row.latest().inspect(|_| row.actor = None)?
        } else {
            earlier.inspect(|_| self.rows.delete(&EARLIER_ACTIONS, key))?.action()
        };
        row.actor_count = row.actor_count.saturating_sub(1);
        if row.actor_count == 0 {
            row.set_recipient(None);
        }
        self.rows.put(row);
        Some(action)
    }

    /// For a follow or a request that the next event adds. `kind` says which of its two users is notified.
    pub(super) fn notify_of_follow(
        &mut self,
        kind: NotificationType,
        follower: UserKey,
        followee: UserKey,
    ) -> Option<NotificationChange> {
        let (topic, actor) = Topic::of_follow(kind, follower, followee);
        let Recorded { change, receipt } = self.notify(topic, actor, None)?;
        self.keep_receipt(topic, actor, receipt);
        Some(change)
    }

    /// Stores the receipt with the like, the repost or the follow that the action stands for.
    pub fn keep_receipt(&mut self, topic: Topic, actor: UserKey, receipt: Receipt) {
        let (notification, notified_at) = Receipt::columns(Some(receipt));
        let reaction = Key::two(actor, topic.post);
        if let Some((follower, followee)) = topic.follow_key(actor) {
            self.rows.put(NotifiedFollowRow::new(follower, followee, receipt));
        } else if topic.kind == NotificationType::Like {
            match self.rows.get(reaction) {
                Some(like) => self.rows.put(LikeRow { notification, notified_at, ..like }),
                None => self.rows.fail("a notification tells of a like that has no row"),
            }
        } else if topic.kind == NotificationType::Repost {
            match self.rows.get(reaction) {
                Some(repost) => self.rows.put(RepostRow { notification, notified_at, ..repost }),
                None => self.rows.fail("a notification tells of a repost that has no row"),
            }
        }
    }

    /// For an edge that the next event removes.
    pub(super) fn withdraw_edge(
        &mut self,
        edge: Edge,
        from: UserKey,
        to: UserKey,
        undo: Undo,
    ) -> Option<NotificationChange> {
        let usual_kind = match edge {
            Edge::Follow => NotificationType::Follow,
            Edge::Request => NotificationType::FollowRequest,
            _ => return None,
        };
        let row = self.rows.get::<NotifiedFollowRow>(Key::two(from, to));
        let receipt = row
            .inspect(|_| self.rows.delete(&NOTIFIED_FOLLOWS, Key::two(from, to)))
            .map(|it| it.receipt());
        let notification =
            receipt.and_then(|it| notifications::get(&mut self.rows, it.notification));
        let (topic, actor) =
            Topic::of_follow(notification.map_or(usual_kind, |it| it.kind), from, to);
        self.withdraw(topic, actor, receipt, undo)
    }

    /// Whom a new post notifies. One post notifies a user once: as a reply, or else as a mention, or else as a quote.
    pub(super) fn addressees(
        &mut self,
        post: &PostRow,
        draft: &Draft,
    ) -> Vec<(UserKey, NotificationType)> {
        let mut found: Vec<(UserKey, NotificationType)> = Vec::new();
        let mut add = |user, kind| {
            if found.iter().all(|&(other, _)| other != user) {
                found.push((user, kind));
            }
        };
        let mut add_known = |this: &mut Self, user: Option<UserKey>, kind| {
            if let Some(user) =
                user.filter(|_| this.would_notify(user, kind, post.author, Some(post)))
            {
                add(user, kind);
            }
        };
        add_known(self, post.parent_author, NotificationType::Reply);
        for id in draft.content.mentioned_users() {
            let (named, kind) = (self.named_user(&id), NotificationType::Mention);
            // Someone whom the store does not know gets a key only if they are notified.
            if named.key.is_some() || self.would_notify(None, kind, post.author, Some(post)) {
                let user = self.ensure_key(&named);
                add_known(self, Some(user), kind);
            }
        }
        let quoted = post.quoted.and_then(|id| posts::get(&mut self.rows, id));
        add_known(self, quoted.map(|quoted| quoted.author), NotificationType::Quote);
        found
    }

    /// Logs and records one notification of a post whose own event will be at `main`.
    pub(super) fn address(
        &mut self,
        post: &PostRow,
        main: Position,
        (user, kind): (UserKey, NotificationType),
    ) {
        let ((key, unix_ms), author) = (self.next_event(), post.author);
        let row = NotificationRow::empty(key, kind, Some(post.id));
        let action = NotifiedAction { position: main, actor: author, unix_ms };
        let recorded = self.add_action(row, user, action, NotificationEffect::Added);
        let change = Change::Addressed { author, user, post: post.id, main };
        self.append_notifying(change, Some(recorded.change));
    }

    /// The caches need no event for this, because no read shows a notification of a deleted post.
    pub(super) fn remove_notifications_caused_by(&mut self, post: &PostRow) {
        for key in
            self.rows.list_with_changes::<NotificationKey>(NOTIFICATIONS_BY_CAUSE.under(post.id))
        {
            self.rows.delete(&NOTIFICATIONS, Key::one(key));
        }
    }
}
