//! One reader's timeline: a sorted ring of ids.

use std::collections::VecDeque;
use std::hint::black_box;

use crate::model::{PostId, Span, UserKey};
use crate::timelines::RebuildToken;

/// What a timeline costs beside its ids: its slot in the bucket's table, at a typical load.
const OVERHEAD_BYTES: usize = 128;
const NEAR_THE_END: usize = 64;

#[derive(Clone)]
pub struct Timeline {
    pub reader: UserKey,
    /// Oldest first, all above the floor.
    ids: VecDeque<PostId>,
    floor: PostId,
    pub building: Option<RebuildToken>,
    /// When the timeline was last read, or its rebuild began.
    pub used_ms: u64,
    /// The bucket's count of uses at that moment. Eviction goes by this, because the clock may step
    /// back.
    pub last_use: u64,
}

/// The bytes that a timeline with room for this many ids counts against the budget.
pub fn bytes_for(ids: usize) -> usize {
    OVERHEAD_BYTES + ids * size_of::<PostId>()
}

impl Timeline {
    pub fn begin(reader: UserKey, token: RebuildToken, now_ms: u64, use_number: u64) -> Self {
        Self {
            reader,
            ids: VecDeque::new(),
            floor: PostId::ZERO,
            building: Some(token),
            used_ms: now_ms,
            last_use: use_number,
        }
    }

    pub fn floor(&self) -> PostId {
        self.floor
    }

    pub fn bytes(&self) -> usize {
        bytes_for(self.ids.capacity())
    }

    pub fn newest(&self, span: Span, limit: usize) -> Vec<PostId> {
        let end = match self.ids.back() {
            Some(&last) if last > span.through => {
                self.ids.partition_point(|&id| id <= span.through)
            }
            _ => self.ids.len(),
        };
        let mut ids = Vec::with_capacity(limit.min(end) + 1);
        ids.extend(self.ids.range(..end).rev().take(limit).take_while(|&&id| id > span.above));
        ids
    }

    /// Reads the fields that an insert needs, in order to prefetch them. The values are not used.
    pub fn fields_of_an_insert(&self) -> (UserKey, usize, usize, PostId) {
        (self.reader, self.ids.capacity(), self.ids.len(), self.floor)
    }

    pub fn prefetch_ends(&self) {
        black_box((self.ids.front().copied(), self.ids.back().copied()));
    }

    /// Prefetches the ids that a search for `id` will pass. When one lane is behind the other, its
    /// ids belong a little before the end.
    pub fn prefetch_way_to(&self, id: PostId) {
        if self.ids.back().is_some_and(|&last| last > id) {
            for back in [8, 16] {
                black_box(self.ids.get(self.ids.len().wrapping_sub(back + 1)).copied());
            }
        }
    }

    /// Scans from the end before it tries a binary search. Nearly every new id belongs at or near the
    /// end, and each step of a binary search waits for memory.
    fn search(&self, id: PostId) -> Result<usize, usize> {
        let mut last_ones = self.ids.iter().enumerate().rev().take(NEAR_THE_END);
        match last_ones.find(|&(_, &other)| other <= id) {
            Some((index, &other)) if other == id => Ok(index),
            Some((index, _)) => Err(index + 1),
            None => self.ids.binary_search(&id),
        }
    }

    /// Returns whether the timeline gained the id.
    pub fn insert(&mut self, id: PostId, cap: usize) -> bool {
        if id <= self.floor {
            return false;
        }
        let Err(mut index) = self.search(id) else { return false };
        if self.ids.len() < cap {
            // A floor shows that the feed has more posts than the timeline, which is then likely to fill up.
            let share = if self.floor > PostId::ZERO { 1 } else { 4 };
            self.reserve(1 + self.ids.len() / share, cap);
        } else if index == 0 {
            self.floor = id;
            return false;
        } else if let Some(oldest) = self.ids.pop_front() {
            self.floor = oldest;
            index -= 1;
        }
        self.ids.insert(index, id);
        true
    }

    /// Grows a full ring by about `more`, never past the cap. Doubling would waste up to half.
    pub fn reserve(&mut self, more: usize, cap: usize) {
        if self.ids.len() == self.ids.capacity() {
            self.ids.reserve_exact(more.max(8).min(cap - self.ids.len()));
        }
    }

    pub fn raise_floor(&mut self, floor: PostId) {
        self.floor = self.floor.max(floor);
        self.ids.drain(..self.ids.partition_point(|&id| id <= floor));
    }
}
