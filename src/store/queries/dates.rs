//! Finds the position that belongs to a past time.
//!
//! That is plain arithmetic, unless the log [was ahead of the clock](Position::is_ahead_of_clock).
//! Then positions say nothing of the time. We find the newest row whose stored `clock_ms` is before
//! the period; every row with a lower position is older still.

use crate::model::{Position, PostId};
use crate::store::tables::{EVENTS_BY_CLOCK, EventRow, Order, POSTS_BY_CLOCK, PostRow, Row, Rows};

/// Every event below the result happened before `since_ms`.
pub fn first_event_since(rows: &mut Rows<'_>, since_ms: u64, now_ms: u64) -> Position {
    first_since(rows, &EVENTS_BY_CLOCK, |event: EventRow| event.position, since_ms, now_ms)
}

/// Every post below the result was written before `since_ms`.
pub fn first_post_since(rows: &mut Rows<'_>, since_ms: u64, now_ms: u64) -> PostId {
    first_since(rows, &POSTS_BY_CLOCK, |post: PostRow| post.id, since_ms, now_ms)
}

fn first_since<R: Row>(
    rows: &mut Rows<'_>,
    by_clock: &'static Order,
    position_of: impl Fn(R) -> Position,
    since_ms: u64,
    now_ms: u64,
) -> Position {
    let mut newest_before = |unix_ms: u64| {
        rows.list_rows(by_clock.all().after(Some(unix_ms)).limit(1)).pop().map(&position_of)
    };
    let (older, newest) = (newest_before(since_ms), newest_before(now_ms));
    // The row counts while it is still ahead of the clock, or if such rows go on into the period.
    // Otherwise one write under a clock that was behind would make all rows before it look old.
    let older = older.filter(|position| position.is_ahead_of_clock(now_ms) || newest > older);
    older.map_or(Position::ZERO, |position| position.next(0)).max(Position::at(since_ms))
}
