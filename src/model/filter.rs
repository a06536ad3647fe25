//! The kinds of posts, and the filters that narrow a list down.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::PostList;

pub const MAX_KINDS_OF_A_FILTER: usize = 8;

/// The application's word for a kind of post, such as `run` or `photo`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PostKind(CompactString);

/// A 63-bit hash that stands for a [`PostKind`] in events, lists and cursors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KindId(NonZeroU64);

impl PostKind {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The result is stored, so this is part of the data format.
    pub fn id(&self) -> KindId {
        let mut bytes = [0; 8];
        blake3::Hasher::new().update(self.0.as_bytes()).finalize_xof().fill(&mut bytes);
        KindId(NonZeroU64::new(u64::from_be_bytes(bytes) >> 1).unwrap_or(NonZeroU64::MIN))
    }
}

impl FromStr for PostKind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'.' | b'-');
        if (1..=32).contains(&text.len()) && text.bytes().all(is_allowed) {
            Ok(Self(text.into()))
        } else {
            Err("a kind is 1 to 32 characters, each of them a-z, 0-9, `_`, `.` or `-`")
        }
    }
}

impl fmt::Display for PostKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl KindId {
    pub fn new(number: u64) -> Option<Self> {
        NonZeroU64::new(number).map(Self)
    }

    pub fn get(self) -> u64 {
        self.0.get()
    }
}

/// Which posts of a list the reader wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filter {
    /// The wanted kinds come first. If there is none, every post is wanted, with or without a kind.
    kinds: [Option<KindId>; MAX_KINDS_OF_A_FILTER],
    pub with_replies: bool,
    pub with_reposts: bool,
}

impl Filter {
    pub const EVERYTHING: Self =
        Self { kinds: [None; MAX_KINDS_OF_A_FILTER], with_replies: true, with_reposts: true };

    /// Returns `None` if there are too many different kinds.
    pub fn with_kinds(mut self, kinds: impl IntoIterator<Item = KindId>) -> Option<Self> {
        for kind in kinds {
            let slot = self.kinds.iter_mut().find(|slot| slot.is_none_or(|it| it == kind))?;
            *slot = Some(kind);
        }
        Some(self)
    }

    pub fn kinds(&self) -> impl Iterator<Item = KindId> {
        self.kinds.iter().map_while(|&kind| kind)
    }

    pub fn has_kinds(&self) -> bool {
        self.kinds[0].is_some()
    }

    /// The lists that hold the wanted posts of a list of all kinds.
    pub fn lists(&self, all: PostList) -> impl Iterator<Item = PostList> + Clone {
        let kinds = &self.kinds[..self.kinds().count().max(1)];
        kinds.iter().map(move |&kind| PostList { kind, ..all })
    }

    pub fn admits(&self, kind: Option<KindId>, is_reply: bool, is_repost: bool) -> bool {
        (self.with_replies || !is_reply)
            && (self.with_reposts || !is_repost)
            && (!self.has_kinds() || self.kinds().any(|wanted| Some(wanted) == kind))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_of_a_kind_is_stable() {
        assert_eq!("swim".parse::<PostKind>().unwrap().id().get(), 525_327_805_950_817_010);
    }

    #[test]
    fn a_repeated_kind_takes_no_room_in_a_filter() {
        let kinds = |numbers: std::ops::RangeInclusive<u64>| numbers.filter_map(KindId::new);
        let full = Filter::EVERYTHING.with_kinds(kinds(1..=8).chain(kinds(1..=8))).unwrap();
        assert!(full.kinds().eq(kinds(1..=8)));
        assert_eq!(full.with_kinds(kinds(9..=9)), None);
    }
}
