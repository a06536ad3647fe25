//! Bounds the open streams of a node, and of each user, so that nobody can take them all.

use std::sync::Arc;

use parking_lot::Mutex;

use super::auth::Caller;
use super::error::{Code, Problem};
use super::usage::Usage;
use crate::model::UserId;
use crate::settings;

pub struct StreamLimit {
    settings: settings::Stream,
    open: Arc<Mutex<Usage>>,
}

/// The right to keep one stream open. Dropping it frees the slot.
pub struct StreamPermit {
    open: Arc<Mutex<Usage>>,
    user: UserId,
}

impl StreamLimit {
    pub fn new(settings: &settings::Stream) -> Self {
        Self { settings: settings.clone(), open: Arc::default() }
    }

    pub fn open_count(&self) -> usize {
        self.open.lock().all() as usize
    }

    pub fn acquire(&self, Caller { user, is_admin, .. }: &Caller) -> Result<StreamPermit, Problem> {
        let mut open = self.open.lock();
        if !is_admin && open.of(user) >= self.settings.per_user as u64 {
            let detail = "this user has too many streams open (stream.per_user)";
            return Err(Problem::new(Code::RateLimited, detail));
        } else if open.all() >= self.settings.max_open as u64 {
            let detail = "too many streams are open (stream.max_open)";
            return Err(Problem::new(Code::Overloaded, detail));
        }
        open.add(Some(user), 1);
        Ok(StreamPermit { open: self.open.clone(), user: user.clone() })
    }
}

impl Drop for StreamPermit {
    fn drop(&mut self) {
        self.open.lock().remove(Some(&self.user), 1);
    }
}
