//! Readers are grouped into buckets, and each bucket records how far it has been delivered.

use crate::model::{PerLane, Position, UserKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket(pub usize);

/// A division of the user keys into equal ranges.
#[derive(Clone, Copy, Debug)]
pub struct Buckets(pub u32);

impl Buckets {
    pub fn of(self, reader: UserKey) -> Bucket {
        Bucket(((u64::from(reader.get()) * u64::from(self.0)) >> UserKey::BITS) as usize)
    }

    pub fn all(self) -> impl Iterator<Item = Bucket> {
        (0..self.0 as usize).map(Bucket)
    }
}

/// Identifies a bucket's state since it last started over. A bucket never repeats one. A back end
/// that can lose its data therefore picks it at random.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generation(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BucketState {
    pub generation: Generation,
    pub marks: PerLane<Mark>,
}

impl BucketState {
    /// A new generation, with both marks at `head`.
    pub(super) fn fresh(head: Position) -> Self {
        Self {
            generation: Generation(fastrand::u64(..)),
            marks: PerLane::both(Mark::through(head)),
        }
    }

    pub fn positions(&self) -> PerLane<Position> {
        PerLane { small: self.marks.small.position(), large: self.marks.large.position() }
    }
}

/// How far a lane has delivered. A lane works in order of event and then of reader, so a mark can
/// stand in the middle of a post with many followers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    event: Position,
    /// The last reader who has the event, or a value above every key when all have it.
    reader: u32,
}

impl Mark {
    /// Everything up to and including this position is delivered.
    pub fn through(event: Position) -> Self {
        Self { event, reader: u32::MAX }
    }

    /// All earlier events are delivered, and this one as far as this reader.
    pub fn within(event: Position, reader: UserKey) -> Self {
        Self { event, reader: reader.get() }
    }

    /// The event that the mark stands at or within.
    pub fn event(self) -> Position {
        self.event
    }

    /// The position up to which everything is delivered. It is all that a read may rely on.
    pub fn position(self) -> Position {
        if self.reader == u32::MAX { self.event } else { self.event.previous() }
    }

    /// The last reader who has `event`, if the mark stands within it.
    pub fn last_reader_of(self, event: Position) -> Option<UserKey> {
        UserKey::new(self.reader).filter(|_| self.event == event)
    }

    pub fn to_bytes(self) -> [u8; 12] {
        let mut bytes = [0; 12];
        bytes[..8].copy_from_slice(&self.event.get().to_be_bytes());
        bytes[8..].copy_from_slice(&self.reader.to_be_bytes());
        bytes
    }

    pub fn from_bytes(bytes: [u8; 12]) -> Option<Self> {
        let event = Position::new(u64::from_be_bytes(*bytes.first_chunk()?))?;
        Some(Self { event, reader: u32::from_be_bytes(*bytes.last_chunk()?) })
    }
}
