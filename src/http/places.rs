//! Bounds the open streams of a node, and of each user, so that nobody can take them all.

use std::sync::Arc;

use parking_lot::Mutex;

use super::auth::Caller;
use super::error::{Code, Problem};
use super::tally::Tally;
use crate::model::UserId;
use crate::settings;

pub struct Places {
    bounds: settings::Stream,
    taken: Arc<Mutex<Tally>>,
}

/// It is free again when this is dropped.
pub struct Place {
    taken: Arc<Mutex<Tally>>,
    user: UserId,
}

impl Places {
    pub fn new(bounds: &settings::Stream) -> Self {
        Self { bounds: bounds.clone(), taken: Arc::default() }
    }

    pub fn taken(&self) -> usize {
        self.taken.lock().all() as usize
    }

    pub fn take(&self, Caller { user, is_admin, .. }: &Caller) -> Result<Place, Problem> {
        let mut taken = self.taken.lock();
        if !is_admin && taken.of(user) >= self.bounds.per_user as u64 {
            let detail = "this user has too many streams open (stream.per_user)";
            return Err(Problem::new(Code::RateLimited, detail));
        } else if taken.all() >= self.bounds.max_open as u64 {
            let detail = "too many streams are open (stream.max_open)";
            return Err(Problem::new(Code::Overloaded, detail));
        }
        taken.add(Some(user), 1);
        Ok(Place { taken: self.taken.clone(), user: user.clone() })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.taken.lock().remove(Some(&self.user), 1);
    }
}
