//! How much of something is in use, in all and by each user.

use foldhash::HashMap;

use crate::model::UserId;

#[derive(Default)]
pub struct Usage {
    all: u64,
    /// A user who holds nothing has no entry.
    by_user: HashMap<UserId, u64>,
}

impl Usage {
    pub fn all(&self) -> u64 {
        self.all
    }

    pub fn of(&self, user: &UserId) -> u64 {
        self.by_user.get(user).copied().unwrap_or(0)
    }

    pub fn add(&mut self, user: Option<&UserId>, amount: u64) {
        self.all += amount;
        if let Some(user) = user {
            *self.by_user.entry(user.clone()).or_default() += amount;
        }
    }

    pub fn remove(&mut self, user: Option<&UserId>, amount: u64) {
        self.all -= amount;
        let Some(user) = user else { return };
        match self.by_user.get_mut(user) {
            Some(held) if *held > amount => *held -= amount,
            _ => drop(self.by_user.remove(user)),
        }
    }
}
