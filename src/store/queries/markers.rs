//! How far a user has read, and how far the log has been sent to the webhook.

use super::users;
use crate::model::UserKey;
use crate::store::WebhookProgress;
use crate::store::tables::{Key, MARKERS, MarkerRow, Rows, WebhookRow};

const THE_WEBHOOK: u8 = 1;

pub fn of_user(rows: &mut Rows<'_>, user: UserKey) -> MarkerRow {
    if users::is_new(rows, user) {
        rows.assume_not_stored(&MARKERS, Key::one(user));
    }
    rows.get(Key::one(user)).unwrap_or(MarkerRow::unread(user))
}

pub fn webhook_progress(rows: &mut Rows<'_>) -> Option<WebhookProgress> {
    let WebhookRow { delivered, sending, sender, lease_until_ms, .. } =
        rows.get(Key::one(THE_WEBHOOK))?;
    Some(WebhookProgress { delivered, sending, sender, lease_until_ms })
}

impl From<WebhookProgress> for WebhookRow {
    fn from(
        WebhookProgress { delivered, sending, sender, lease_until_ms }: WebhookProgress,
    ) -> Self {
        Self { id: THE_WEBHOOK, delivered, sending, sender, lease_until_ms }
    }
}
