//! Where a ranked walk stands. A cursor carries all of it.
//!
//! Windows are consecutive stretches of the feed in time order. Each post of the feed is therefore
//! either shown, or in the rest of the window, or below the window, whatever becomes of the ranker.

use std::cmp::Reverse;

use crate::feed::{Path, Walk};
use crate::model::PostId;

/// The order of a page. A page counts as `Ranked` if any part of it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Chronological,
    Ranked,
}

/// What is left to show of a window.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remainder {
    pub ids: Vec<PostId>,
    pub order: Order,
    /// The path that found these ids.
    pub path: Path,
}

impl Remainder {
    pub const NOTHING: Self =
        Self { ids: Vec::new(), order: Order::Chronological, path: Path::Precomputed };

    pub fn put_in_time_order(&mut self) {
        self.ids.sort_unstable_by_key(|&id| Reverse(id));
        self.order = Order::Chronological;
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RankedWalk {
    pub remainder: Remainder,
    /// The feed below the window. Its span is empty if the window reached the end.
    pub below: Walk,
    /// Whether the walk was given a `since_id`. Such a walk stays in time order.
    pub is_poll: bool,
}

impl RankedWalk {
    pub const FROM_THE_TOP: Self =
        Self { remainder: Remainder::NOTHING, below: Walk::FROM_THE_TOP, is_poll: false };

    pub fn since(mut self, since: PostId) -> Self {
        self.remainder.ids.retain(|&id| id > since);
        Self { remainder: self.remainder, below: self.below.since(since), is_poll: true }
    }

    pub fn is_at_top(&self) -> bool {
        self.below.newest_id.is_none()
    }

    pub fn is_at_end(&self) -> bool {
        self.remainder.ids.is_empty() && self.below.span.is_empty()
    }
}
