//! The bytes that the scripts in `lua/` take and give.

use std::cmp::Reverse;

use crate::model::{Lane, PerLane, Position, PostId, Span, UserKey};
use crate::timelines::{BucketState, Delivery, Generation, Mark, Slice};

const STATE_BYTES: usize = 32;

/// Packs an id for the scripts, which read its bytes as a double. It is capped at the largest finite
/// double, because larger ids would be infinity or NaN to Lua. The first such id lies in the year
/// 2109.
pub fn id(id: Position) -> [u8; 8] {
    id.get().min(f64::MAX.to_bits()).to_be_bytes()
}

fn read_id(bytes: &[u8; 8]) -> Option<PostId> {
    Position::new(u64::from_be_bytes(*bytes))
}

pub fn mark_offset(lane: Lane) -> usize {
    match lane {
        Lane::Small => 8,
        Lane::Large => 20,
    }
}

pub fn state(BucketState { generation, marks }: BucketState) -> Vec<u8> {
    [&generation.0.to_be_bytes()[..], &marks.small.to_bytes(), &marks.large.to_bytes()].concat()
}

pub fn read_state(bytes: &[u8]) -> Option<BucketState> {
    let (generation, marks) = bytes.split_first_chunk()?;
    let (&[small, large], []) = marks.as_chunks() else { return None };
    let marks = PerLane { small: Mark::from_bytes(small)?, large: Mark::from_bytes(large)? };
    Some(BucketState { generation: Generation(u64::from_be_bytes(*generation)), marks })
}

pub fn read_slice(bytes: &[u8], span: Span, limit: usize) -> Option<Slice> {
    let (state, ids) = bytes.split_at_checked(STATE_BYTES)?;
    let (floor, ids) = ids.as_chunks().0.split_first()?;
    let (floor, marks) = (read_id(floor)?, read_state(state)?.positions());
    let wanted = |id: &PostId| *id > span.above.max(floor) && *id <= span.through;
    let mut ids: Vec<_> = ids.iter().rev().filter_map(read_id).filter(wanted).collect();
    ids.sort_by_key(|&id| Reverse(id));
    ids.dedup();
    ids.truncate(limit);
    Some(Slice { ids, floor, marks })
}

/// What a delivery has for one reader.
pub struct ReaderGroup {
    pub reader: UserKey,
    /// Whether the reader's bytes begin with a floor, and their ids may be older than the mark.
    pub is_backfill: bool,
    pub bytes: std::ops::Range<usize>,
}

/// A floor to raise or an id to insert. Entries sort by reader, and a reader's floors come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    reader: UserKey,
    is_insert: bool,
    id: PostId,
}

/// Groups a delivery's entries by reader, with the backfills first. Also returns the bytes that the
/// groups point into.
pub fn group_by_reader(delivery: &Delivery) -> (Vec<ReaderGroup>, Vec<u8>) {
    let floors = delivery.floors.iter().map(|&(reader, id)| Entry { reader, is_insert: false, id });
    let inserts =
        delivery.inserts.iter().map(|&(reader, id)| Entry { reader, is_insert: true, id });
    let mut entries: Vec<_> = inserts.chain(floors).collect();
    entries.sort_unstable();
    entries.dedup();
    let (mut groups, mut bytes) = (Vec::new(), Vec::with_capacity(entries.len() * 8));
    for entries in entries.chunk_by(|one, other| one.reader == other.reader) {
        let (floors, ids) = entries.split_at(entries.partition_point(|entry| !entry.is_insert));
        let start = bytes.len();
        let Entry { reader, id: lowest, .. } = entries[0];
        let is_backfill = !floors.is_empty() || lowest <= delivery.from.position();
        if is_backfill {
            bytes.extend(id(floors.last().map_or(PostId::ZERO, |floor| floor.id)));
        }
        bytes.extend(ids.iter().flat_map(|entry| id(entry.id)));
        groups.push(ReaderGroup { reader, is_backfill, bytes: start..bytes.len() });
    }
    groups.sort_by_key(|group| !group.is_backfill);
    (groups, bytes)
}
