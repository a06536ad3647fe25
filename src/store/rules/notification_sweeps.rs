//! Removes the notifications that are past their retention, and those of an erased user.

use super::Batch;
use crate::model::{NotificationKey, NotificationTypes, Position, Span, UserKey};
use crate::store::queries::{notifications, users};
use crate::store::tables::{
    ALL_NOTIFICATIONS, ALL_UNDONE, EARLIER_ACTIONS, EarlierActionRow, Key, LATEST_ACTIONS,
    NOTIFICATIONS, NOTIFIED_FOLLOWS, NotificationRow, UNDONE_ACTIONS, UndoneActionRow,
};

impl Batch<'_> {
    /// See [`Store::trim_notifications`](crate::store::Store::trim_notifications).
    pub(super) fn trim_notifications(
        &mut self,
        begun_below: NotificationKey,
        undone_below: Position,
        limit: usize,
    ) -> bool {
        let below = |position| Span::ALL.below(Some(position));
        let undone: Vec<UndoneActionRow> =
            self.rows.list_rows(ALL_UNDONE.all().within(below(undone_below)).limit(limit));
        undone.iter().for_each(|it| self.rows.delete(&UNDONE_ACTIONS, Key::one(it.position)));

        let mut room = limit;
        for row in
            self.rows.list_rows(ALL_NOTIFICATIONS.all().within(below(begun_below)).limit(limit))
        {
            if room > 0 {
                room -= self.trim_notification(row, room);
            }
        }
        room == 0 || undone.len() == limit
    }

    /// Deletes up to `limit` rows, of which the notification's own is the last. Returns how many.
    fn trim_notification(&mut self, row: NotificationRow, limit: usize) -> usize {
        let count = usize::try_from(row.earlier_actions()).map_or(limit, |it| it.min(limit));
        if count > 0 {
            for action in
                self.rows.list_rows::<EarlierActionRow>(LATEST_ACTIONS.under(row.key).limit(count))
            {
                self.rows.delete(&EARLIER_ACTIONS, Key::two(row.key, action.position));
                self.delete_follow_receipt(&row, action.actor);
            }
        }
        if count == limit {
            self.update_notification(row.key, |row| row.actor_count -= count as u64);
            return count;
        }
        row.actor.inspect(|&actor| self.delete_follow_receipt(&row, actor));
        self.rows.delete(&NOTIFICATIONS, Key::one(row.key));
        count + 1
    }

    /// The receipt of a like or a repost is part of that row, where it does no harm.
    fn delete_follow_receipt(&mut self, row: &NotificationRow, actor: UserKey) {
        if let Some((follower, followee)) = row.topic().and_then(|topic| topic.follow_key(actor)) {
            self.rows.delete(&NOTIFIED_FOLLOWS, Key::two(follower, followee));
        }
    }

    fn update_notification(
        &mut self,
        key: NotificationKey,
        change: impl FnOnce(&mut NotificationRow),
    ) {
        if let Some(mut row) = notifications::get(&mut self.rows, key) {
            change(&mut row);
            self.rows.put(row);
        }
    }

    /// Takes up to `limit` notifications from an erased user, and returns whether none is left. The rows no longer
    /// name the user, and wait to be trimmed. Their actions are other users' likes and reposts, which stay too.
    pub(super) fn remove_notifications_of(&mut self, user: UserKey, limit: usize) -> bool {
        // The lists lack what this batch has added, so an erasure that began in it ends in a later one.
        let began = users::get(&mut self.rows, user).erased_through;
        if self.events.first().is_some_and(|first| Some(first.position) <= began) {
            return false;
        }
        let found =
            notifications::newest(&mut self.rows, user, NotificationTypes::ALL, Span::ALL, limit);
        for notification in &found {
            self.update_notification(notification.key, |row| row.set_recipient(None));
        }
        found.len() < limit
    }
}
