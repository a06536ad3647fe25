//! Bounds the open streams of a node, and of each user, so that nobody can take them all.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::auth::Caller;
use super::error::{Code, Problem};
use crate::model::UserId;
use crate::settings;

pub struct Places {
    bounds: settings::Stream,
    taken: Arc<Mutex<Taken>>,
}

#[derive(Default)]
struct Taken {
    all: usize,
    by_user: HashMap<UserId, usize>,
}

/// It is free again when this is dropped.
pub struct Place {
    taken: Arc<Mutex<Taken>>,
    user: UserId,
}

impl Places {
    pub fn new(bounds: &settings::Stream) -> Self {
        Self { bounds: bounds.clone(), taken: Arc::default() }
    }

    pub fn taken(&self) -> usize {
        self.taken.lock().all
    }

    pub fn take(&self, Caller { user, is_admin, .. }: &Caller) -> Result<Place, Problem> {
        let mut taken = self.taken.lock();
        if !is_admin && taken.by_user.get(user).is_some_and(|&open| open >= self.bounds.per_user) {
            let detail = "this user has too many streams open (stream.per_user)";
            return Err(Problem::new(Code::RateLimited, detail));
        } else if taken.all >= self.bounds.max_open {
            let detail = "too many streams are open (stream.max_open)";
            return Err(Problem::new(Code::Overloaded, detail));
        }
        taken.all += 1;
        *taken.by_user.entry(user.clone()).or_default() += 1;
        Ok(Place { taken: self.taken.clone(), user: user.clone() })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut taken = self.taken.lock();
        taken.all -= 1;
        match taken.by_user.get_mut(&self.user) {
            Some(open) if *open > 1 => *open -= 1,
            _ => drop(taken.by_user.remove(&self.user)),
        }
    }
}
