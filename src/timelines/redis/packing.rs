//! The bytes that the scripts in `lua/` take and give.

use std::cmp::Reverse;

use crate::model::{Lane, PerLane, Position, PostId, Span, UserKey};
use crate::timelines::{BucketState, Delivery, Generation, Mark, Slice};

const STATE_BYTES: usize = 32;

/// Larger ids would not be numbers to Lua. The first lies in the year 2109.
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
pub struct Share {
    pub reader: UserKey,
    /// Its bytes begin with a floor, and its ids may be older than the mark.
    pub is_backfill: bool,
    pub bytes: std::ops::Range<usize>,
}

/// One share for each reader, backfills first, and the bytes that they point into.
pub fn shares(delivery: &Delivery) -> (Vec<Share>, Vec<u8>) {
    // A floor sorts before its reader's ids.
    let floors = delivery.floors.iter().map(|&(reader, floor)| (reader, false, floor));
    let mut entries: Vec<_> =
        delivery.inserts.iter().map(|&(reader, id)| (reader, true, id)).chain(floors).collect();
    entries.sort_unstable();
    entries.dedup();
    let (mut shares, mut bytes) = (Vec::new(), Vec::with_capacity(entries.len() * 8));
    for entries in entries.chunk_by(|one, other| one.0 == other.0) {
        let (floors, ids) = entries.split_at(entries.partition_point(|&(_, is_id, _)| !is_id));
        let (start, (reader, _, lowest)) = (bytes.len(), entries[0]);
        let is_backfill = !floors.is_empty() || lowest <= delivery.from.position();
        if is_backfill {
            bytes.extend(id(floors.last().map_or(PostId::ZERO, |&(.., floor)| floor)));
        }
        bytes.extend(ids.iter().flat_map(|&(.., post)| id(post)));
        shares.push(Share { reader, is_backfill, bytes: start..bytes.len() });
    }
    shares.sort_by_key(|share| !share.is_backfill);
    (shares, bytes)
}
