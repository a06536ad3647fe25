use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

/// The application's own id for a user. A short one needs no allocation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct UserId(CompactString);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{}", self.about("a user id"))]
pub enum InvalidUserId {
    Length(usize),
    Control,
}

impl InvalidUserId {
    pub(super) fn about(&self, subject: &str) -> String {
        match self {
            Self::Length(bytes) => {
                format!("{subject} is 1 to 128 bytes long, and this one has {bytes}")
            }
            Self::Control => format!("{subject} cannot contain control characters"),
        }
    }
}

/// Why a new user id or external id is refused if it [`has_dot_segment`].
pub const DOT_SEGMENT: &str = "an id cannot have `.` or `..` as a segment, because browsers and proxies resolve those in a path";

/// Whether the id would lead to another route if it were part of a path. Some proxies take a
/// backslash for a slash. Stored ids may have such a segment, so parsing an id does not check this.
pub fn has_dot_segment(id: &str) -> bool {
    id.split(['/', '\\']).any(|segment| matches!(segment, "." | ".."))
}

impl UserId {
    /// Returns a stand-in for an id that could not be read. No user has this id.
    pub(crate) fn placeholder() -> Self {
        Self(CompactString::default())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for UserId {
    type Err = InvalidUserId;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if !(1..=128).contains(&text.len()) {
            return Err(InvalidUserId::Length(text.len()));
        }
        if text.chars().any(char::is_control) {
            return Err(InvalidUserId::Control);
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for UserId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A user's interned id, given by the store when a write first names them, and never changed.
///
/// Keys are scattered evenly over 31 bits. A bucket is therefore a plain range of keys, and an
/// author's followers in key order are grouped by bucket, whatever the number of buckets.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct UserKey(u32);

/// Channels have keys too, with the [numbers](UserKey::number) above this one.
pub const MAX_USER_NUMBER: u32 = 2_000_000_000;

pub type ChannelKey = UserKey;
/// The key of a user or a channel. Both are **sources**: each has followers and a list of posts, and is
/// pushed or pulled.
pub type SourceKey = UserKey;

impl UserKey {
    pub const BITS: u32 = 31;

    pub fn new(value: u32) -> Option<Self> {
        (value < 1 << Self::BITS).then_some(Self(value))
    }

    /// The key of the store's `n`th user. The factor is 2^31 over the golden ratio, which spreads
    /// any run of numbers evenly, and odd, so no two numbers share a key.
    pub fn nth(n: u32) -> Option<Self> {
        Self::new(n).map(|_| Self(n.wrapping_mul(1_327_217_885) % (1 << Self::BITS)))
    }

    /// The inverse of [`Self::nth`]. It multiplies by the modular inverse of that function's factor.
    pub fn number(self) -> u32 {
        self.0.wrapping_mul(828_308_341) % (1 << Self::BITS)
    }

    pub fn is_channel(self) -> bool {
        self.number() > MAX_USER_NUMBER
    }

    pub fn get(self) -> u32 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_measured_in_bytes_and_hold_no_controls() {
        assert!("é".repeat(64).parse::<UserId>().is_ok());
        assert_eq!("é".repeat(65).parse::<UserId>(), Err(InvalidUserId::Length(130)));
        assert_eq!("".parse::<UserId>(), Err(InvalidUserId::Length(0)));
        assert_eq!("a\u{85}".parse::<UserId>(), Err(InvalidUserId::Control));
    }

    #[test]
    fn consecutive_users_spread_evenly() {
        let mut per_range = [0; 64];
        for n in 1..=6_400 {
            assert_eq!(UserKey::nth(n * 300_000).unwrap().number(), n * 300_000);
            per_range[(UserKey::nth(n).unwrap().get() >> 25) as usize] += 1;
        }
        assert!(per_range.iter().all(|count| (95..=105).contains(count)), "{per_range:?}");
    }
}
