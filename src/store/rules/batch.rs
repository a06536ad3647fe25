//! The state that the rules of one commit share.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::quality::FixedState;

use crate::model::{
    AccountState, Change, Event, MAX_USER_NUMBER, NotificationChange, Position, PostCounts, PostId,
    UserId, UserKey,
};
use crate::store::queries::{posts, users};
use crate::store::tables::{
    Changes, CounterRow, EventRow, Key, LOG, PostRow, Row, Rows, Source, USER_COUNTER, UserRow,
};
use crate::store::{LogState, Result};

pub struct Batch<'a> {
    pub rows: Rows<'a>,
    pub(super) now_ms: u64,
    pub(super) events: Vec<Event>,
    /// The log's state before the batch and now, once a rule has asked for it.
    log: Option<(LogState, LogState)>,
    /// The counts that posts had before this batch changed them.
    pub(super) counts_before: HashMap<PostId, PostCounts>,
    pub logs_imported_rows: bool,
    /// A restore sets it.
    pub cursor_key: Option<[u8; 32]>,
}

/// A user whom a write names. They get a key only when something about them is stored.
pub(super) struct NamedUser<'a> {
    pub id: &'a UserId,
    pub key: Option<UserKey>,
    pub state: AccountState,
}

impl<'a> Batch<'a> {
    pub fn new(source: &'a mut dyn Source, now_ms: u64) -> Self {
        Self {
            rows: Rows::new(source),
            now_ms,
            events: Vec::new(),
            log: None,
            counts_before: HashMap::default(),
            logs_imported_rows: false,
            cursor_key: None,
        }
    }

    pub fn finish(self) -> Result<Changes> {
        Ok(Changes {
            rows: self.rows.finish()?,
            log: self.log.filter(|(before, after)| before != after),
            cursor_key: self.cursor_key,
            is_acknowledged: false,
        })
    }

    pub fn log(&mut self) -> &mut LogState {
        let read = || {
            let state = self.rows.log_state();
            (state, state)
        };
        &mut self.log.get_or_insert_with(read).1
    }

    pub fn append(&mut self, change: Change) -> Event {
        self.append_event(change, None, false)
    }

    pub(super) fn append_notifying(
        &mut self,
        change: Change,
        notification: Option<NotificationChange>,
    ) -> Event {
        self.append_event(change, notification, false)
    }

    /// Logs what an imported row has changed, unless the step ends with a reset instead.
    pub(super) fn append_imported(&mut self, change: Change) {
        if self.logs_imported_rows {
            self.append_event(change, None, true);
        }
    }

    /// The position and the time that the next event will have.
    pub(super) fn next_event(&mut self) -> (Position, u64) {
        let now_ms = self.now_ms;
        let position = self.log().head.next(now_ms);
        (position, if position.is_ahead_of_clock(now_ms) { now_ms } else { position.unix_ms() })
    }

    pub(super) fn append_event(
        &mut self,
        change: Change,
        notification: Option<NotificationChange>,
        is_imported: bool,
    ) -> Event {
        let (position, unix_ms) = self.next_event();
        let event = Event { position, unix_ms, is_imported, change, notification };
        self.rows.append(&LOG, EventRow::of(&event).into_values());
        self.log().apply(&event);
        self.events.push(event);
        event
    }

    /// Puts the next event above an imported post, because readers look no further than the log's head.
    pub fn skip_past(&mut self, post: PostId) {
        let log = self.log();
        log.head = log.head.max(post);
    }

    /// Voids all caches and timelines.
    pub fn reset_above(&mut self, newest_post: PostId) {
        self.skip_past(newest_post);
        self.append(Change::Reset);
    }

    /// A number below `bound` that no client can choose. It is the same in every run of this batch,
    /// so that a remote store is asked for the same rows each time.
    pub(super) fn repeatable_random(&self, bound: usize, seed: impl Hash) -> usize {
        FixedState::with_seed(self.now_ms).hash_one(seed) as usize % bound
    }

    pub(super) fn named_user<'id>(&mut self, id: &'id UserId) -> NamedUser<'id> {
        let user = users::find(&mut self.rows, id);
        let (key, state) = user.map(|user| (user.key, user.state())).unzip();
        NamedUser { id, key, state: state.unwrap_or_default() }
    }

    pub(super) fn ensure_key(&mut self, named: &NamedUser<'_>) -> UserKey {
        named.key.unwrap_or_else(|| self.create_user(named.id))
    }

    /// Creates the user if they have never been named.
    pub fn ensure_key_by_id(&mut self, id: &UserId) -> UserKey {
        let named = self.named_user(id);
        self.ensure_key(&named)
    }

    fn create_user(&mut self, id: &UserId) -> UserKey {
        let number = self.counter(USER_COUNTER) + 1;
        self.rows.put(CounterRow { id: USER_COUNTER, last: number });
        let number = number.try_into().ok().filter(|&number| number <= MAX_USER_NUMBER);
        let key = number.and_then(UserKey::nth).unwrap_or_else(|| {
            self.rows.fail("the store has as many users as it can hold");
            UserKey::default()
        });
        self.rows.put(UserRow::new(key, id.clone()));
        key
    }

    pub fn counter(&mut self, id: u8) -> u64 {
        self.rows.get::<CounterRow>(Key::one(id)).map_or(0, |counter| counter.last)
    }

    pub fn update_user(&mut self, key: UserKey, change: impl FnOnce(&mut UserRow)) {
        let mut user = users::get(&mut self.rows, key);
        change(&mut user);
        // A row that a remote store has not fetched yet must not pass for a new user's.
        if self.rows.has(UserRow::TABLE, Key::one(key)) {
            self.rows.put(user);
        }
    }

    pub fn update_post(&mut self, id: PostId, change: impl FnOnce(&mut PostRow)) {
        let Some(mut post) = posts::get(&mut self.rows, id) else {
            return self.rows.fail(format!("the post {id} has no row, but another row names it"));
        };
        self.counts_before.entry(id).or_insert(posts::counts(&post));
        change(&mut post);
        self.rows.put(post);
    }
}

/// Adds to a kept count.
pub(super) fn add(count: &mut u64, amount: i64) {
    *count = count.saturating_add_signed(amount);
}
