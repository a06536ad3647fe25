//! A user's notifications and their actions, before any is hidden.

use std::cmp::Reverse;

use super::markers;
use crate::model::{
    Group, Inbox, Notification, NotificationKey, NotificationType, NotificationTypes,
    NotifiedAction, Span, UserKey,
};
use crate::store::tables::{
    EarlierActionRow, Key, LATEST_ACTIONS, NEWEST_NOTIFICATIONS, NotificationRow, Range, Rows,
};

pub fn get(rows: &mut Rows<'_>, key: NotificationKey) -> Option<NotificationRow> {
    rows.get(Key::one(key))
}

/// The user's list of each of these types.
pub fn lists(user: UserKey, types: NotificationTypes) -> impl Iterator<Item = Range> {
    let kinds = NotificationType::all().filter(move |&kind| types.has(kind));
    kinds.map(move |kind| NEWEST_NOTIFICATIONS.under(NotificationRow::list_number(user, kind)))
}

/// See [`Store::notifications`](crate::store::Store::notifications).
pub fn newest(
    rows: &mut Rows<'_>,
    user: UserKey,
    types: NotificationTypes,
    span: Span,
    limit: usize,
) -> Vec<Notification> {
    let found = lists(user, types)
        .flat_map(|list| rows.list_rows::<NotificationRow>(list.within(span).limit(limit)));
    let mut found: Vec<_> = found.map(|row| row.notification()).collect();
    found.sort_unstable_by_key(|it| Reverse(it.place));
    found.truncate(limit);
    found
}

pub fn inbox(rows: &mut Rows<'_>, user: UserKey, depth: usize) -> Inbox {
    let mut inbox = Inbox {
        newest: newest(rows, user, NotificationTypes::ALL, Span::ALL, depth + 1),
        read_through: markers::of_user(rows, user).notifications,
        ..Inbox::default()
    };
    inbox.shorten_to(depth);
    inbox
}

/// See [`Store::groups`](crate::store::Store::groups).
pub fn group(rows: &mut Rows<'_>, key: NotificationKey, span: Span, limit: usize) -> Option<Group> {
    let earlier: Vec<EarlierActionRow> =
        rows.list_rows(LATEST_ACTIONS.under(key).within(span).limit(limit));
    let notification = get(rows, key)?.notification();
    let latest = notification.latest.filter(|it| span.contains(it.position));
    let actions: Vec<NotifiedAction> = latest
        .into_iter()
        .chain(earlier.iter().map(EarlierActionRow::action))
        .take(limit)
        .collect();
    Some(Group { notification, actions })
}
