use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A place in the log: 42 bits of Unix milliseconds, 5 of writer number and 16 of sequence.
///
/// Live writes use writer 0. Writer 15 is for posts that a request gives a past date, and writers 16 to
/// 31 belong to imports. So ids that are made in these three ways never collide.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Position(u64);

/// A post's id is the position of the event that created it.
pub type PostId = Position;

const TIME_SHIFT: u32 = 21;
const LIVE_PER_MS: u64 = 1 << 16;
const FIRST_BACKDATED: u64 = 15 << 16;
const FIRST_IMPORTED: u64 = 1 << 20;
/// A position may be this far ahead of a correct clock, as after a small step of the clock or a wait
/// for the write lock.
const CLOCK_TOLERANCE_MS: u64 = 60_000;

impl Position {
    /// Before every event and post.
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(i64::MAX as u64);
    pub const IMPORTED_PER_MS: u64 = (1 << TIME_SHIFT) - FIRST_IMPORTED;

    pub fn new(value: u64) -> Option<Self> {
        (value <= Self::MAX.0).then_some(Self(value))
    }

    /// The first position of a millisecond.
    pub fn at(unix_ms: u64) -> Self {
        Self(unix_ms.min(Self::MAX.unix_ms()) << TIME_SHIFT)
    }

    /// The last position of a millisecond that an event can have.
    pub fn last_live_at(unix_ms: u64) -> Self {
        Self(Self::at(unix_ms).0 + LIVE_PER_MS - 1)
    }

    /// The position of the event after this one. It is larger whatever the clock says.
    pub fn next(self, now_ms: u64) -> Self {
        let has_room = self.0 + 1 - Self::at(self.unix_ms()).0 < LIVE_PER_MS;
        let following = if has_room { Self(self.0 + 1) } else { Self::at(self.unix_ms() + 1) };
        following.max(Self::at(now_ms))
    }

    /// The id of a post imported with this date, above `last`, the largest id in use at that date.
    /// `None` once the millisecond is full.
    pub fn imported(unix_ms: u64, last: Self) -> Option<PostId> {
        let id = Self((Self::at(unix_ms).0 + FIRST_IMPORTED).max(last.0 + 1));
        (id.unix_ms() == unix_ms).then_some(id)
    }

    /// The ids that requests give to posts with this past date.
    pub fn backdated_ids(unix_ms: u64) -> Span {
        let before = |offset| Self(Self::at(unix_ms).0 + offset - 1);
        Span { above: before(FIRST_BACKDATED), through: before(FIRST_IMPORTED) }
    }

    pub fn is_backdated(self) -> bool {
        Self::backdated_ids(self.unix_ms()).contains(self)
    }

    pub fn is_imported(self) -> bool {
        self.0 & FIRST_IMPORTED != 0
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    pub fn unix_ms(self) -> u64 {
        self.0 >> TIME_SHIFT
    }

    /// Positions never fall. So after one write under a clock that was ahead, they stay ahead of the
    /// corrected clock until it catches up, and their own time is then no use as a date.
    pub fn is_ahead_of_clock(self, now_ms: u64) -> bool {
        self.unix_ms() > now_ms.saturating_add(CLOCK_TOLERANCE_MS)
    }

    pub fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Position {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Some(text)
            .filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()))
            .and_then(|digits| Self::new(digits.parse().ok()?))
            .ok_or("must be decimal digits, below 2^63")
    }
}

/// The positions above `above`, up to and including `through`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub above: Position,
    pub through: Position,
}

impl Span {
    pub const ALL: Self = Self { above: Position::ZERO, through: Position::MAX };

    pub fn of_millisecond(unix_ms: u64) -> Self {
        let [above, through] = [unix_ms, unix_ms + 1].map(|ms| Position::at(ms).previous());
        Self { above, through }
    }

    pub fn above(self, position: Position) -> Self {
        Self { above: self.above.max(position), ..self }
    }

    pub fn through(self, position: Position) -> Self {
        Self { through: self.through.min(position), ..self }
    }

    /// The part of the span below the last post of a page, or all of it if there is no such post.
    pub fn below(self, last: Option<Position>) -> Self {
        last.map_or(self, |last| self.through(last.previous()))
    }

    /// The smallest span that covers both.
    pub fn hull(self, other: Self) -> Self {
        Self { above: self.above.min(other.above), through: self.through.max(other.through) }
    }

    pub fn contains(self, position: Position) -> bool {
        self.above < position && position <= self.through
    }

    pub fn is_empty(self) -> bool {
        self.through <= self.above
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW_MS: u64 = 1_800_000_000_000;

    #[test]
    fn positions_follow_the_clock_but_never_backwards() {
        let first = Position::ZERO.next(NOW_MS);
        assert_eq!(first.unix_ms(), NOW_MS);
        assert_eq!(first.next(NOW_MS - 5_000).get(), first.get() + 1);
        assert_eq!(first.next(NOW_MS + 1).unix_ms(), NOW_MS + 1);
    }

    #[test]
    fn live_positions_stay_out_of_the_imported_range() {
        let imported = Position::imported(NOW_MS, Position::ZERO).unwrap();
        let last_live = Position(Position::at(NOW_MS).0 + LIVE_PER_MS - 1);
        assert_eq!(last_live.next(NOW_MS), Position::at(NOW_MS + 1));
        assert_eq!(imported.next(NOW_MS), Position::at(NOW_MS + 1));
    }

    #[test]
    fn imported_ids_fill_their_millisecond_and_no_more() {
        let ids = std::iter::successors(Position::imported(0, Position::ZERO), |&last| {
            Position::imported(0, last)
        });
        assert_eq!(ids.count() as u64, Position::IMPORTED_PER_MS);
    }

    #[test]
    fn only_plain_digits_parse() {
        assert_eq!("9223372036854775807".parse(), Ok(Position::MAX));
        for text in ["", "+1", "-1", "1.0", " 1", "9223372036854775808"] {
            assert!(text.parse::<Position>().is_err(), "{text:?}");
        }
    }
}
