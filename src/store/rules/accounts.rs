//! Profiles and suspension.

use super::{Batch, NamedUser};
use crate::model::{AccountChange, Change, ProfileEdit, SourceKey, UserId, UserKey};
use crate::store::codes;
use crate::store::queries::users;
use crate::store::tables::ProfileRow;

impl Batch<'_> {
    pub(super) fn set_profile(&mut self, user: &NamedUser<'_>, edit: &ProfileEdit) {
        let user = self.ensure_key(user);
        if self.edit_profile(user, edit.clone()) {
            self.append(Change::Account { user, change: AccountChange::Profile });
        }
        if edit.locked == Some(false) {
            self.accept_all(user);
        }
    }

    /// Returns whether anything changed.
    pub(super) fn edit_profile(&mut self, key: UserKey, edit: ProfileEdit) -> bool {
        let was_locked = users::get(&mut self.rows, key).locked;
        self.update_user(key, |user| {
            user.fields_set |= codes::profile_fields(&edit);
            user.locked = edit.locked.unwrap_or(was_locked);
        });
        let is_lock_changed = edit.locked == Some(!was_locked);
        self.edit_profile_row(key, edit) || is_lock_changed
    }

    /// Changes the texts of a user or a channel, and returns whether any is new.
    pub(super) fn edit_profile_row(&mut self, key: SourceKey, edit: ProfileEdit) -> bool {
        let old = users::profile_row(&mut self.rows, key);
        let new = ProfileRow {
            key,
            name: edit.name.unwrap_or_else(|| old.name.clone()),
            avatar_url: edit.avatar_url.unwrap_or_else(|| old.avatar_url.clone()),
            data: edit.data.unwrap_or_else(|| old.data.clone()),
            app_data: edit.app_data.unwrap_or_else(|| old.app_data.clone()),
        };
        let is_changed = new != old;
        if is_changed {
            self.rows.put(new);
        }
        is_changed
    }

    pub(super) fn set_suspended(&mut self, id: &UserId, suspended: bool) {
        let named = self.named_user(id);
        if named.state.suspended != suspended {
            let user = self.ensure_key(&named);
            self.update_user(user, |user| user.suspended = suspended);
            let change = if suspended { AccountChange::Suspend } else { AccountChange::Unsuspend };
            self.append(Change::Account { user, change });
        }
    }
}
