//! How far a user has read, and how far the log has been sent to the webhook.

use super::{Batch, Checked, NamedUser, refuse_if};
use crate::model::{Change, MarkerName, Position};
use crate::store::queries::markers;
use crate::store::tables::WebhookRow;
use crate::store::{Refusal, WebhookProgress};

impl Batch<'_> {
    /// Returns where the marker stands afterwards.
    pub(super) fn set_marker(
        &mut self,
        user: &NamedUser<'_>,
        name: MarkerName,
        id: Position,
    ) -> Checked<Position> {
        // A marker never moves back, so one in the future would hide every new item until then.
        refuse_if(id > self.log().head, Refusal::MarkerAhead)?;
        let user = self.ensure_key(user);
        let mut row = markers::of_user(&mut self.rows, user);
        let before = *row.marker(name);
        if id > before {
            *row.marker(name) = id;
            self.rows.put(row);
            self.append(Change::Marker { user, name, id });
        }
        Ok(id.max(before))
    }

    /// Returns whether the stored progress was the expected one, and so has been replaced. It logs no event,
    /// because that would have to be sent in turn.
    pub fn set_webhook_progress(
        &mut self,
        expected: Option<WebhookProgress>,
        new: WebhookProgress,
    ) -> bool {
        let is_expected = markers::webhook_progress(&mut self.rows) == expected;
        if is_expected {
            self.rows.put(WebhookRow::from(new));
        }
        is_expected
    }
}
