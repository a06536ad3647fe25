//! Converts between the lines and the rows of notifications.

use super::lines::{self, EarlierAction, Kind, Notification, Text, UndoneAction};
use crate::clock::Time;
use crate::model::{NotificationType, Position, PostId, UserId};
use crate::store::archive::{Moment, NotificationRow, Row, UndoneActionRow};

impl From<Moment> for lines::Moment {
    fn from(Moment { position, unix_ms }: Moment) -> Self {
        Self { position: Text(position), at: Text(Time(unix_ms)) }
    }
}

impl lines::Moment {
    fn checked(self, field: &str, head: Position) -> Result<Moment, String> {
        Ok(Moment { position: not_above(field, self.position, head)?, unix_ms: self.at.0.0 })
    }
}

/// `head` is the log position at which the dump was taken.
pub fn not_above(
    field: &str,
    Text(position): Text<Position>,
    head: Position,
) -> Result<Position, String> {
    match position <= head {
        true => Ok(position),
        false => Err(format!("{field}: is above the dump's position")),
    }
}

fn post_of(kind: NotificationType, post: Option<Text<PostId>>) -> Result<Option<PostId>, String> {
    match post.is_none() == kind.is_about_a_follow() {
        true => Ok(post.map(|Text(id)| id)),
        false => Err("post_id: must be null for a follow or a request, and only then".into()),
    }
}

impl Notification {
    pub fn of(row: NotificationRow) -> Self {
        Self {
            kind: Kind::Notification,
            key: Text(row.key),
            user: Text(row.recipient),
            notification_type: row.kind,
            post_id: row.post.map(Text),
            latest: row.place.into(),
            actor: row.actor.map(Text),
        }
    }

    pub fn row(self, head: Position) -> Result<Row, String> {
        Ok(Row::Notification(NotificationRow {
            key: not_above("key", self.key, head)?,
            kind: self.notification_type,
            recipient: self.user.0,
            post: post_of(self.notification_type, self.post_id)?,
            place: self.latest.checked("latest.position", head)?,
            actor: self.actor.map(|Text(id)| id),
        }))
    }
}

impl EarlierAction {
    pub fn of(notification: Position, actor: UserId, at: Moment) -> Self {
        Self {
            kind: Kind::EarlierAction,
            notification: Text(notification),
            actor: Text(actor),
            acted: at.into(),
        }
    }

    pub fn row(self, head: Position) -> Result<Row, String> {
        let at = self.acted.checked("acted.position", head)?;
        Ok(Row::EarlierAction { notification: self.notification.0, actor: self.actor.0, at })
    }
}

impl UndoneAction {
    pub fn of(row: UndoneActionRow) -> Self {
        let (notification, acted) = row.recorded.map(|(key, at)| (Text(key), at.into())).unzip();
        Self {
            kind: Kind::UndoneAction,
            actor: Text(row.actor),
            user: Text(row.recipient),
            notification_type: row.kind,
            post_id: row.post.map(Text),
            undone: row.undone.into(),
            notification,
            acted,
        }
    }

    pub fn row(self, head: Position) -> Result<Row, String> {
        let recorded = match (self.notification, self.acted) {
            (Some(key), Some(at)) => {
                Some((not_above("notification", key, head)?, at.checked("acted.position", head)?))
            }
            (None, None) => None,
            _ => return Err("notification and acted: must both be given, or both be null".into()),
        };
        Ok(Row::UndoneAction(UndoneActionRow {
            kind: self.notification_type,
            actor: self.actor.0,
            recipient: self.user.0,
            post: post_of(self.notification_type, self.post_id)?,
            undone: self.undone.checked("undone.position", head)?,
            recorded,
        }))
    }
}
