//! The part of the users table that people and moderators set.

use rusqlite::{Connection, OptionalExtension, Result, Row};

use super::columns::count;
use super::{post_counts, ties};
use crate::model::{Account, AccountState, Profile, ProfileEdit, UserId, UserKey};
use crate::store::codes::profile_fields;

/// Reads `locked, suspended, erasing`.
fn state_row(row: &Row<'_>) -> Result<AccountState> {
    Ok(AccountState { locked: row.get(0)?, suspended: row.get(1)?, erasing: row.get(2)? })
}

/// Reads the state, and then `id, name, avatar_url`.
fn account_row(row: &Row<'_>) -> Result<Account> {
    let state = state_row(row)?;
    Ok(Account { state, id: row.get(3)?, name: row.get(4)?, avatar_url: row.get(5)? })
}

/// The key and state of anyone. Someone who has never been mentioned has no key.
pub fn find(db: &Connection, id: &UserId) -> Result<(Option<UserKey>, AccountState)> {
    db.prepare_cached("SELECT locked, suspended, erasing, key FROM users WHERE id = ?")?
        .query_one([id], |row| Ok((row.get(3)?, state_row(row)?)))
        .optional()
        .map(Option::unwrap_or_default)
}

pub fn get(db: &Connection, user: UserKey) -> Result<Account> {
    db.prepare_cached(
        "SELECT locked, suspended, erasing, id, name, avatar_url FROM users WHERE key = ?",
    )?
    .query_one([user], account_row)
}

pub fn profile(db: &Connection, user: UserKey, viewer: Option<UserKey>) -> Result<Profile> {
    let ties = ties::between(db, viewer, user)?;
    db.prepare_cached(
        "SELECT locked, suspended, erasing, id, name, avatar_url,
             data, follower_count, following_count FROM users WHERE key = ?",
    )?
    .query_one([user], |row| {
        Ok(Profile {
            account: account_row(row)?,
            data: row.get(6)?,
            follower_count: count(row, 7)?,
            following_count: count(row, 8)?,
            post_count: post_counts::get(db, user)?,
            ties,
        })
    })
}

/// The part of an edit that sets what has never been set. `None` if there is no such part.
pub fn unset_part(
    db: &Connection,
    user: UserKey,
    edit: ProfileEdit,
) -> Result<Option<ProfileEdit>> {
    let set: u8 = db
        .prepare_cached("SELECT fields_set FROM users WHERE key = ?")?
        .query_one([user], |row| row.get(0))?;
    let is_unset = |bit: u8| set & 1 << bit == 0;
    Ok((profile_fields(&edit) & !set != 0).then(|| ProfileEdit {
        name: edit.name.filter(|_| is_unset(1)),
        avatar_url: edit.avatar_url.filter(|_| is_unset(2)),
        data: edit.data.filter(|_| is_unset(3)),
        locked: edit.locked.filter(|_| is_unset(4)),
    }))
}

/// When the user's last erasure began.
pub fn erased_ms(db: &Connection, user: UserKey) -> Result<Option<u64>> {
    db.prepare_cached("SELECT erased_ms FROM users WHERE key = ? AND erased_ms IS NOT NULL")?
        .query_one([user], |row| count(row, 0))
        .optional()
}

/// Returns whether anything changed.
pub fn edit(db: &Connection, user: UserKey, edit: ProfileEdit) -> Result<bool> {
    let Profile { account, data, .. } = profile(db, user, None)?;
    let old = (account.name, account.avatar_url, data, account.state.locked);
    let given = profile_fields(&edit);
    let new = (
        edit.name.unwrap_or_else(|| old.0.clone()),
        edit.avatar_url.unwrap_or_else(|| old.1.clone()),
        edit.data.unwrap_or_else(|| old.2.clone()),
        edit.locked.unwrap_or(old.3),
    );
    db.prepare_cached(
        "UPDATE users SET name = ?, avatar_url = ?, data = ?, locked = ?,
             fields_set = fields_set | ? WHERE key = ?",
    )?
    .execute((&new.0, &new.1, &new.2, new.3, given, user))?;
    Ok(new != old)
}

pub fn set_suspended(db: &Connection, user: UserKey, suspended: bool) -> Result<()> {
    db.execute("UPDATE users SET suspended = ? WHERE key = ?", (suspended, user)).map(drop)
}

pub fn begin_erasure(db: &Connection, user: UserKey, now_ms: u64) -> Result<()> {
    db.execute(
        "UPDATE users SET erasing = 1, name = NULL, avatar_url = NULL, data = NULL, locked = 0,
             erased_ms = ? WHERE key = ?",
        (now_ms.cast_signed(), user),
    )
    .map(drop)
}

pub fn any_erasing(db: &Connection) -> Result<Option<UserKey>> {
    db.prepare_cached("SELECT key FROM users WHERE erasing = 1 LIMIT 1")?
        .query_one([], |row| row.get(0))
        .optional()
}

/// A suspension stays, so that erasing an account is no way out of one.
pub fn end_erasure(db: &Connection, user: UserKey) -> Result<()> {
    let reset = "UPDATE users SET erasing = 0, mode = 'auto', over_threshold = 0 WHERE key = ?";
    db.execute(reset, [user]).map(drop)
}
