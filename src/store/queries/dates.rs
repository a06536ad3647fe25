//! Finds the position that belongs to a past time.
//!
//! That is plain arithmetic, unless the log [is ahead of the clock](Position::is_ahead_of_clock).
//! Then the rows that were dated by the clock tell: whatever came before an old one is old too.

use crate::model::{Position, PostId};
use crate::store::tables::{EVENTS_BY_CLOCK, EventRow, Order, POSTS_BY_CLOCK, PostRow, Row, Rows};

/// Every event below the result happened before `since_ms`.
pub fn first_event_since(rows: &mut Rows<'_>, since_ms: u64, now_ms: u64) -> Position {
    let older = newest_before::<EventRow>(rows, &EVENTS_BY_CLOCK, since_ms);
    first_after(older.map(|event| event.position), since_ms, now_ms)
}

/// Every post below the result was written before `since_ms`.
pub fn first_post_since(rows: &mut Rows<'_>, since_ms: u64, now_ms: u64) -> PostId {
    let older = newest_before::<PostRow>(rows, &POSTS_BY_CLOCK, since_ms);
    first_after(older.map(|post| post.id), since_ms, now_ms)
}

fn newest_before<R: Row>(rows: &mut Rows<'_>, order: &'static Order, unix_ms: u64) -> Option<R> {
    rows.list_rows(order.all().after(Some(unix_ms)).limit(1)).pop()
}

/// A row whose position is no longer ahead does not count. It may have been dated by a clock that
/// was behind, and would then make everything before it seem old.
fn first_after(older: Option<Position>, since_ms: u64, now_ms: u64) -> Position {
    let older = older.filter(|position| position.is_ahead_of_clock(now_ms));
    older.map_or(Position::at(since_ms), |position| position.next(0))
}
