//! The part of an export that has notifications, markers and the webhook's position.

use super::export::{Exporter, LISTS_PER_READ, ROWS_PER_READ};
use super::{Moment, NotificationRow, Row, UndoneActionRow};
use crate::model::{MarkerName, NotificationKey, NotifiedAction, Position, UserId, UserKey};
use crate::store::Result;
use crate::store::queries::markers;
use crate::store::tables::{
    self, ALL_NOTIFICATIONS, ALL_UNDONE, EarlierActionRow, LATEST_ACTIONS, Rows,
};

impl From<NotifiedAction> for Moment {
    fn from(NotifiedAction { position, unix_ms, .. }: NotifiedAction) -> Self {
        Self { position, unix_ms }
    }
}

impl Exporter<'_> {
    /// One user's export has no notifications. Those are other users' actions, and some are hidden from this one.
    pub fn notifications_and_markers(&mut self) -> Result<()> {
        if self.user.is_none() {
            self.notification_pages(ROWS_PER_READ, Self::notifications)?;
            self.notification_pages(LISTS_PER_READ, Self::earlier_actions)?;
        }
        self.undone_actions()?;
        self.markers()?;
        let progress =
            self.session.read(markers::webhook_progress)?.filter(|_| self.user.is_none());
        self.send(progress.map(|it| Row::Webhook(it.delivered)))
    }

    /// Leaves out the notifications that are in nobody's list.
    fn notification_pages(
        &mut self,
        limit: usize,
        visit: fn(&mut Self, Vec<tables::NotificationRow>) -> Result<()>,
    ) -> Result<()> {
        let read = |rows: &mut Rows<'_>, range| rows.list_rows::<tables::NotificationRow>(range);
        self.pages(
            ALL_NOTIFICATIONS.all().limit(limit),
            read,
            |it| it.key,
            |this, mut page| {
                page.retain(|it| it.recipient.is_some());
                visit(this, page)
            },
        )
    }

    /// Returns a function that gives the id of each of these users, once for each and in the same order.
    fn ids_in_order(&mut self, users: Vec<UserKey>) -> Result<impl FnMut() -> UserId + use<>> {
        let mut ids = self.ids_of(&users)?.into_iter();
        Ok(move || ids.next().unwrap_or_else(UserId::placeholder))
    }

    fn notifications(&mut self, page: Vec<tables::NotificationRow>) -> Result<()> {
        let mut next_id = self.ids_in_order(
            page.iter().flat_map(|it| [it.recipient, it.actor]).flatten().collect(),
        )?;
        self.send(page.into_iter().map(|row| {
            Row::Notification(NotificationRow {
                recipient: next_id(),
                actor: row.actor.map(|_| next_id()),
                key: row.key,
                kind: row.kind,
                post: row.post,
                place: Moment { position: row.place, unix_ms: row.place_ms },
            })
        }))
    }

    fn earlier_actions(&mut self, mut page: Vec<tables::NotificationRow>) -> Result<()> {
        page.retain(|it| it.earlier_actions() > 0);
        let range = |key: NotificationKey| LATEST_ACTIONS.under(key).limit(ROWS_PER_READ);
        let read = |rows: &mut Rows<'_>, range| rows.list_rows::<EarlierActionRow>(range);
        let send = |this: &mut Self, actions: Vec<EarlierActionRow>| {
            let mut next_id = this.ids_in_order(actions.iter().map(|it| it.actor).collect())?;
            this.send(actions.iter().map(|it| Row::EarlierAction {
                notification: it.notification,
                actor: next_id(),
                at: it.action().into(),
            }))
        };
        let firsts: Vec<_> =
            self.session.read(|rows| page.iter().map(|it| read(rows, range(it.key))).collect())?;
        for first in firsts {
            let rest = first
                .get(ROWS_PER_READ - 1)
                .map(|it| range(it.notification).after(Some(it.position)));
            send(self, first)?;
            if let Some(rest) = rest {
                self.pages(rest, read, |it| it.position, send)?;
            }
        }
        Ok(())
    }

    fn undone_actions(&mut self) -> Result<()> {
        let read = |rows: &mut Rows<'_>, range| rows.list_rows::<tables::UndoneActionRow>(range);
        let is_whole = self.user.is_none();
        self.pages(
            ALL_UNDONE.all().limit(ROWS_PER_READ),
            read,
            |it| it.position,
            |this, mut page| {
                page.retain(|it| this.is_wanted(it.actor));
                let mut next_id = this
                    .ids_in_order(page.iter().flat_map(|it| [it.actor, it.recipient]).collect())?;
                this.send(page.into_iter().map(|row| {
                    Row::UndoneAction(UndoneActionRow {
                        actor: next_id(),
                        recipient: next_id(),
                        kind: row.kind,
                        post: row.post,
                        undone: Moment { position: row.position, unix_ms: row.undone_ms },
                        // Whether an action has notified its recipient would tell its actor that they are muted.
                        recorded: row
                            .recorded()
                            .filter(|_| is_whole)
                            .map(|(key, action)| (key, action.into())),
                    })
                }))
            },
        )
    }

    fn markers(&mut self) -> Result<()> {
        self.user_pages(ROWS_PER_READ, |this, users| {
            let rows: Vec<_> = this
                .session
                .read(|rows| users.iter().map(|it| markers::of_user(rows, it.key)).collect())?;
            for (user, mut row) in users.iter().zip(rows) {
                let markers = [MarkerName::Notifications, MarkerName::Home]
                    .map(|name| (name, *row.marker(name)));
                let set = markers.into_iter().filter(|&(_, id)| id > Position::ZERO);
                this.send(set.map(|(name, id)| Row::Marker { user: user.id.clone(), name, id }))?;
            }
            Ok(())
        })
    }
}
