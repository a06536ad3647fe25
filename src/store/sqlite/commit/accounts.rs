//! Writes to accounts: profiles, suspension and erasure.

use super::{Batch, Party, Result, refuse_if};
use crate::model::{AccountChange, Change, ProfileEdit, Side, Span, Tie, UserId, UserKey};
use crate::store::sqlite::{accounts, columns, likes, posts, ties};
use crate::store::{Applied, Refusal};

/// Others' blocks and mutes of the account are theirs, and erasing it is no way around them.
const ERASED_TIES: [(Tie, Side); 6] = [
    (Tie::Request, Side::From),
    (Tie::Request, Side::To),
    (Tie::Follow, Side::From),
    (Tie::Follow, Side::To),
    (Tie::Block, Side::From),
    (Tie::Mute, Side::From),
];

impl Batch<'_> {
    pub(super) fn set_profile(&mut self, user: &Party, edit: ProfileEdit) -> Result {
        let (user, unlocks) = (self.intern(user)?, edit.locked == Some(false));
        if accounts::edit(self.db, user, edit)? {
            self.log(Change::Account { user, change: AccountChange::Profile })?;
        }
        if unlocks { self.accept_all(user) } else { Ok(()) }
    }

    pub(super) fn set_suspended(&mut self, id: UserId, suspended: bool) -> Result {
        let (key, state) = accounts::find(self.db, &id)?;
        if state.suspended == suspended {
            return Ok(());
        }
        let user = self.intern(&Party { id, key })?;
        accounts::set_suspended(self.db, user, suspended)?;
        let change = if suspended { AccountChange::Suspend } else { AccountChange::Unsuspend };
        self.log(Change::Account { user, change })
    }

    pub(super) fn erase(&mut self, id: UserId, even_if_suspended: bool) -> Result {
        let (key, state) = accounts::find(self.db, &id)?;
        if state.erasing {
            return Ok(());
        }
        refuse_if(state.suspended && !even_if_suspended, Refusal::Suspended)?;
        // Also for an id never seen, whose history may be imported later.
        let user = self.intern(&Party { id, key })?;
        let begun = self.append(Change::Account { user, change: AccountChange::Erase })?;
        Ok(accounts::begin_erasure(self.db, user, begun.unix_ms())?)
    }

    /// The rows that are left are the only record of progress, so any node can go on at any time.
    pub(super) fn sweep(&mut self, rows: usize) -> Result<Applied> {
        let Some(user) = accounts::any_erasing(self.db)? else { return Ok(Applied::Done) };
        let earlier = self.events.len();
        if self.remove_rows(user, rows)? < rows {
            accounts::end_erasure(self.db, user)?;
            self.log(Change::Account { user, change: AccountChange::Erased })?;
        }
        Ok(Applied::Swept(self.events[earlier..].iter().map(|event| event.change).collect()))
    }

    /// Returns how many it removed, which is less than `limit` only if none is left.
    fn remove_rows(&mut self, user: UserKey, limit: usize) -> Result<usize> {
        let (db, mut left) = (self.db, limit);
        for post in posts::ids(db, &[user], Span::ALL, left)?.concat() {
            self.remove_post(post)?;
            left -= 1;
        }
        left -= posts::forget_fingerprints(db, user, left)?;
        left -= db
            .prepare_cached(
                "DELETE FROM idempotency_keys
                 WHERE post IN (SELECT post FROM idempotency_keys WHERE author = ? LIMIT ?)",
            )?
            .execute((user, columns::limit(left)))?;
        for post in likes::newest(db, user, left)? {
            self.remove_like(user, post)?;
            left -= 1;
        }
        for (tie, side) in ERASED_TIES {
            for other in ties::others(db, user, (tie, side), None, left)? {
                let (from, to) = if side == Side::From { (user, other) } else { (other, user) };
                self.untie(tie, from, to)?;
                left -= 1;
            }
        }
        Ok(limit - left)
    }
}
