//! Finds out when the user of an open stream is first named in a write.
//!
//! Events hold keys, and such a user has no key yet. But the store numbers its users in order, so an
//! event whose user has a higher number than any before shows that there are new users. The hub then
//! asks the store for their ids, once for all streams.

use foldhash::HashMap;

use super::listeners::ListenerId;
use crate::model::{Change, Event, Position, UserId, UserKey};

/// With more new users than this, it is cheaper for each waiting stream to look up its own user.
const MAX_LOOKED_UP: u32 = 1_024;

#[derive(Default)]
pub struct Newcomers {
    waiting: HashMap<ListenerId, UserId>,
    highest_number: u32,
    /// The highest user number and the log's position just before the first new user who has not been
    /// looked up yet.
    unchecked_above: Option<(u32, Position)>,
}

/// Users who may be those that streams wait for.
pub struct NewUsers {
    /// `None` if there are too many to look up.
    pub keys: Option<Vec<UserKey>>,
    /// No event up to this position names any of them.
    pub unseen_through: Position,
}

impl Newcomers {
    pub fn wait(&mut self, listener: ListenerId, user: &UserId) {
        self.waiting.insert(listener, user.clone());
    }

    pub fn is_waiting(&self, listener: ListenerId) -> bool {
        self.waiting.contains_key(&listener)
    }

    pub fn stop_waiting(&mut self, listener: ListenerId) {
        self.waiting.remove(&listener);
    }

    pub fn observe(&mut self, event: &Event) {
        // A store that went back in time gives out the same numbers again.
        if event.change == Change::Reset {
            self.forget_numbers();
        }
        let subjects = event.subjects();
        let numbers = [subjects.user, subjects.target].into_iter().flatten().map(UserKey::number);
        if let Some(number) = numbers.max().filter(|&number| number > self.highest_number) {
            self.unchecked_above.get_or_insert((self.highest_number, event.position.previous()));
            self.highest_number = number;
        }
    }

    pub fn forget_numbers(&mut self) {
        self.highest_number = 0;
        self.unchecked_above = None;
    }

    /// Returns the users who have appeared since the last call, if there are any and a stream is
    /// waiting.
    pub fn take_new_users(&mut self) -> Option<NewUsers> {
        let (above, unseen_through) =
            self.unchecked_above.take().filter(|_| !self.waiting.is_empty())?;
        let keys = (self.highest_number - above <= MAX_LOOKED_UP)
            .then(|| (above + 1..=self.highest_number).filter_map(UserKey::nth).collect());
        Some(NewUsers { keys, unseen_through })
    }

    pub fn waiting_for(&self, is_new: impl Fn(&UserId) -> bool) -> Vec<ListenerId> {
        self.waiting.iter().filter(|(_, user)| is_new(user)).map(|(&id, _)| id).collect()
    }
}
