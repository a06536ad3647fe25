use std::ops::{Index, IndexMut};

use super::{Position, PostId, UserKey};

/// One entry of the log. It holds ids only, never a user's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub position: Position,
    pub change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The post's id is the event's position.
    Post {
        author: UserKey,
        route: Route,
    },
    Delete {
        author: UserKey,
        post: PostId,
    },
    Follow {
        follower: UserKey,
        followee: UserKey,
    },
    Unfollow {
        follower: UserKey,
        followee: UserKey,
    },
    Pause,
    Resume,
    /// Voids everything derived from the log before it.
    Reset,
}

impl Event {
    /// The lane that delivers this event to timelines, if any does.
    pub fn lane(&self) -> Option<Lane> {
        match self.change {
            Change::Post { route: Route::Pushed(lane), .. } => Some(lane),
            Change::Follow { .. } => Some(Lane::Small),
            _ => None,
        }
    }
}

/// How a post reaches its readers. It is fixed when the post is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Pulled,
    Pushed(Lane),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Small,
    Large,
}

impl Lane {
    pub const BOTH: [Self; 2] = [Self::Small, Self::Large];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PerLane<T> {
    pub small: T,
    pub large: T,
}

impl<T: Copy> PerLane<T> {
    pub fn both(value: T) -> Self {
        Self { small: value, large: value }
    }
}

impl<T> Index<Lane> for PerLane<T> {
    type Output = T;

    fn index(&self, lane: Lane) -> &T {
        match lane {
            Lane::Small => &self.small,
            Lane::Large => &self.large,
        }
    }
}

impl<T> IndexMut<Lane> for PerLane<T> {
    fn index_mut(&mut self, lane: Lane) -> &mut T {
        match lane {
            Lane::Small => &mut self.small,
            Lane::Large => &mut self.large,
        }
    }
}
