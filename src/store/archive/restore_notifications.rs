//! Restores notifications. A copy has no counts of actors and no receipts, which are worked out here.

use super::restore_rows::Step;
use super::{Moment, NotificationRow, UndoneActionRow};
use crate::model::{Edge, NotificationKey, NotificationType, NotifiedAction, UserId, UserKey};
use crate::store::queries::{edges, notifications};
use crate::store::tables::{self, EarlierActionRow, Receipt, Row as _, Topic};

impl Moment {
    fn action_by(self, actor: UserKey) -> NotifiedAction {
        NotifiedAction { position: self.position, actor, unix_ms: self.unix_ms }
    }
}

fn empty_notification(
    key: NotificationKey,
    topic: Topic,
    place: Moment,
) -> tables::NotificationRow {
    let empty = tables::NotificationRow::empty(key, topic.kind, topic.post);
    tables::NotificationRow { place: place.position, place_ms: place.unix_ms, ..empty }
}

impl Step<'_, '_> {
    pub fn add_notification(&mut self, given: &NotificationRow) {
        let topic =
            Topic { kind: given.kind, recipient: self.key(&given.recipient), post: given.post };
        let mut row = empty_notification(given.key, topic, given.place);
        row.set_recipient(Some(topic.recipient));
        if let Some(actor) = &given.actor {
            let action = given.place.action_by(self.key(actor));
            row.add(action);
            self.add_receipt(topic, given.key, action);
        }
        self.batch.set_newest_group(topic, given.key);
        self.put_new(row);
    }

    pub fn add_earlier_action(&mut self, key: NotificationKey, actor: &UserId, at: Moment) {
        let action = at.action_by(self.key(actor));
        let row =
            notifications::get(&mut self.batch.rows, key).filter(|row| at.position < row.place);
        let Some((topic, mut row)) = row.and_then(|row| Some((row.topic()?, row))) else {
            return self
                .batch
                .rows
                .fail(format!("no earlier row is a notification {key} with a later action"));
        };
        row.add(action);
        self.batch.rows.put(row);
        self.batch
            .rows
            .append(EarlierActionRow::TABLE, EarlierActionRow::new(key, action).into_values());
        self.add_receipt(topic, key, action);
    }

    fn add_receipt(&mut self, topic: Topic, notification: NotificationKey, action: NotifiedAction) {
        let edge = if topic.kind == NotificationType::FollowRequest {
            Edge::Request
        } else {
            Edge::Follow
        };
        let rows = &mut self.batch.rows;
        if topic
            .follow_key(action.actor)
            .is_some_and(|(from, to)| !edges::has(rows, edge, from, to))
        {
            rows.fail(format!(
                "the notification {notification} tells of a follow or a request that has no row"
            ));
        }
        self.batch.keep_receipt(
            topic,
            action.actor,
            Receipt { notification, position: action.position },
        );
    }

    pub fn add_undone_action(&mut self, given: &UndoneActionRow) {
        let topic =
            Topic { kind: given.kind, recipient: self.key(&given.recipient), post: given.post };
        let (actor, Moment { position, unix_ms }) = (self.key(&given.actor), given.undone);
        // A copy has no notification whose actions are all undone, but a redo needs it.
        if let Some((key, at)) = given.recorded
            && notifications::get(&mut self.batch.rows, key).is_none()
        {
            self.batch.set_newest_group(topic, key);
            self.batch.rows.put(empty_notification(key, topic, at));
        }
        let recorded = given.recorded.map(|(key, at)| (key, at.action_by(actor)));
        self.put_new(tables::UndoneActionRow::new(position, unix_ms, topic, actor, recorded));
    }
}
