//! Erasing an account: it is hidden at once, and sweeps then remove its rows a few at a time.

use super::{Batch, Checked, refuse_if};
use crate::model::{AccountChange, AuthorMode, Change, Edge, PostId, Side, UserId, UserKey};
use crate::store::Refusal;
use crate::store::queries::posts;
use crate::store::tables::{
    DELETED_POSTS_BY_AUTHOR, Field, IDEMPOTENCY_KEYS, KEYS_BY_AUTHOR, Key, LEFT_CHANNELS,
    LIKED_POSTS, MARKERS, Order, POSTS_BY_AUTHOR, PRIVATE_POSTS_BY_AUTHOR, PROFILES, PostRow,
    UNBLOCKED, UNDONE_BY_ACTOR, UNDONE_BY_RECIPIENT, UNFOLLOWED, UNFOLLOWED_CHANNELS, UNFOLLOWERS,
    UNLIKED, UNMUTED, UNREPOSTED, UserRow, Value, edges_at,
};

/// A list of rows that belong to an account.
#[derive(Clone, Copy)]
enum Owned {
    Posts(&'static Order),
    /// Deleted posts' fingerprints are cleared, because someone could test a guess at the text against them.
    /// So is what tells of their subject: their kind, their channels, and what they quoted or reposted.
    Fingerprints,
    IdempotencyKeys,
    Likes,
    Edges(Edge, Side),
    /// The records of what was ended or taken back.
    Removals(&'static Order, Side),
    UndoneActions(&'static Order),
}

/// A user's `sweep_list` is an index into this. Requests go before follows, because a request can
/// still become a follow. Others' blocks and mutes of the account stay: erasing is no way around them.
static SWEEP_ORDER: [Owned; 23] = [
    Owned::Posts(&POSTS_BY_AUTHOR),
    Owned::Posts(&PRIVATE_POSTS_BY_AUTHOR),
    Owned::Fingerprints,
    Owned::IdempotencyKeys,
    Owned::Likes,
    Owned::Edges(Edge::Request, Side::From),
    Owned::Edges(Edge::Request, Side::To),
    Owned::Edges(Edge::Follow, Side::From),
    Owned::Edges(Edge::Follow, Side::To),
    Owned::Edges(Edge::Block, Side::From),
    Owned::Edges(Edge::Mute, Side::From),
    Owned::Removals(&UNFOLLOWED, Side::From),
    Owned::Removals(&UNFOLLOWERS, Side::To),
    Owned::Removals(&UNBLOCKED, Side::From),
    Owned::Removals(&UNMUTED, Side::From),
    Owned::Removals(&UNLIKED, Side::From),
    Owned::Edges(Edge::ChannelFollow, Side::From),
    Owned::Edges(Edge::Member, Side::From),
    Owned::Removals(&UNREPOSTED, Side::From),
    Owned::Removals(&UNFOLLOWED_CHANNELS, Side::From),
    Owned::Removals(&LEFT_CHANNELS, Side::From),
    Owned::UndoneActions(&UNDONE_BY_ACTOR),
    Owned::UndoneActions(&UNDONE_BY_RECIPIENT),
];

impl Owned {
    fn order(self) -> Option<&'static Order> {
        match self {
            Self::Posts(order) | Self::Removals(order, _) | Self::UndoneActions(order) => {
                Some(order)
            }
            Self::Fingerprints => Some(&DELETED_POSTS_BY_AUTHOR),
            Self::IdempotencyKeys => Some(&KEYS_BY_AUTHOR),
            Self::Likes => Some(&LIKED_POSTS),
            Self::Edges(edge, side) => edges_at(edge, side),
        }
    }
}

impl Batch<'_> {
    pub(super) fn erase(&mut self, id: &UserId, even_if_suspended: bool) -> Checked {
        let named = self.named_user(id);
        if named.state.erasing {
            return Ok(());
        }
        refuse_if(named.state.suspended && !even_if_suspended, Refusal::Suspended)?;
        // An id that was never seen gets a row too, because its history may be imported later.
        let user = self.ensure_key(&named);
        let begun = self.append(Change::Account { user, change: AccountChange::Erase });
        for table in [&PROFILES, &MARKERS] {
            if self.rows.has(table, Key::one(user)) {
                self.rows.delete(table, Key::one(user));
            }
        }
        self.update_user(user, |user| {
            user.erased_ms = Some(begun.unix_ms);
            user.erased_through = Some(begun.position);
            user.locked_through = user.locked.then_some(begun.position).or(user.locked_through);
            (user.erasing, user.locked, user.follow_notification) = (true, false, None);
        });
        Ok(())
    }

    /// The user's row says how far the sweeps have come, so any node can go on at any time.
    pub(super) fn sweep_account(&mut self, user: UserKey, limit: usize) {
        if self.remove_owned_rows(user, limit) && self.remove_notifications_of(user, limit) {
            // A suspension stays, so that erasing an account is no way out of one.
            self.update_user(user, |user| {
                (user.erasing, user.sweep_list, user.sweep_last) = (false, 0, None);
                (user.mode, user.over_threshold) = (AuthorMode::Auto, false);
            });
            self.append(Change::Account { user, change: AccountChange::Erased });
        }
    }

    /// Removes up to `limit` rows, and returns whether none is left. It goes on after the last row
    /// that was removed. Starting each list from the top would take quadratic time in a store that
    /// still keeps the removed rows for a long-running export.
    fn remove_owned_rows(&mut self, user: UserKey, limit: usize) -> bool {
        // Until a remote store has fetched this row, the lists must not be asked for from the top.
        let Some(row) = self.rows.get::<UserRow>(Key::one(user)) else { return false };
        let mut last = row.sweep_last;
        let mut room = limit;
        for (list, owned) in (0..).zip(SWEEP_ORDER).skip(row.sweep_list.into()) {
            let Some(order) = owned.order() else { continue };
            // Each list has the whole limit, so that a remote store is asked the same in every run.
            let range = order.under(user).after(last.take()).limit(limit);
            let mut entries: Vec<i64> = self.rows.list_with_changes(range);
            entries.truncate(room);
            for &entry in &entries {
                self.remove_owned(user, owned, &Value::Number(entry));
            }
            room -= entries.len();
            if room == 0 {
                let last = entries.last().copied();
                self.update_user(user, |user| (user.sweep_list, user.sweep_last) = (list, last));
                return false;
            }
        }
        true
    }

    fn remove_owned(&mut self, user: UserKey, owned: Owned, entry: &Value) {
        let post = PostId::from_value(entry).unwrap_or_default();
        let other = UserKey::from_value(entry).unwrap_or_default();
        match owned {
            Owned::Posts(_) => {
                if let Some(post) = posts::get(&mut self.rows, post) {
                    self.remove_post(&post, false);
                }
            }
            Owned::Fingerprints => self.update_post(post, PostRow::forget_subject),
            Owned::IdempotencyKeys => self.rows.delete(&IDEMPOTENCY_KEYS, Key::one(post)),
            Owned::UndoneActions(order) => {
                self.rows.delete(order.table, Key([entry.clone(), Value::Null]))
            }
            Owned::Likes => self.remove_known_like(user, post),
            Owned::Edges(edge, Side::From) => self.remove_known_edge(edge, user, other),
            Owned::Edges(edge, Side::To) => self.remove_known_edge(edge, other, user),
            Owned::Removals(order, Side::From) => {
                self.rows.delete(order.table, Key([user.into_value(), entry.clone()]));
            }
            Owned::Removals(order, Side::To) => {
                self.rows.delete(order.table, Key::two(other, user))
            }
        }
    }
}
