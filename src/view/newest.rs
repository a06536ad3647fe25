//! Each author's two newest posts, in a table that is small enough to stay in memory.
//!
//! A page of 20 posts seldom has three by the same author. So with this table, a merge of 200 followees opens
//! hardly any of their lists.
//!
//! An entry takes ids from events and from the store in any order, and only an event takes one out. If a load
//! brings back an id that was just deleted, that does no harm: a page judges every post that it shows.

use crate::metrics::Size;
use crate::model::{Event, Position, PostId, PostInfo, SourceKey, UserKey};
use crate::prefetch;

const KEPT_IDS: usize = 2;
/// One more than is kept, to learn the entry's floor.
pub const IDS_TO_LOAD: usize = KEPT_IDS + 1;
const ENTRIES_PER_CHUNK: usize = 4_096;
/// Set in [`Entry::left_out`] once the author's own list has been read. Ids have only 63 bits.
const IS_LOADED: u64 = 1 << 63;

/// The newest part of the list that others see of an author.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NewestPosts {
    /// Newest first, and zero where there are fewer. Some may be below the floor.
    pub ids: [PostId; KEPT_IDS],
    /// The list has no other ids above this.
    pub floor: PostId,
    /// Whether loading the entry could not lower the floor.
    pub is_settled: bool,
}

impl NewestPosts {
    /// For a source that has no place in the table. It counts as settled, because a load would add nothing.
    pub const UNKNOWN: Self =
        Self { ids: [PostId::ZERO; KEPT_IDS], floor: PostId::MAX, is_settled: true };
}

#[derive(Clone, Copy, Default)]
struct Entry {
    ids: [PostId; KEPT_IDS],
    /// The largest id that there was no room for, and [`IS_LOADED`].
    left_out: u64,
}

impl Entry {
    fn add(&mut self, mut id: PostId) {
        if self.ids.contains(&id) {
            return;
        }
        for kept in &mut self.ids {
            if id > *kept {
                std::mem::swap(kept, &mut id);
            }
        }
        // Now `id` is the one that has no room. Both sides have the same flag, so the larger id wins.
        self.left_out = self.left_out.max(self.left_out & IS_LOADED | id.get());
    }

    fn remove(&mut self, id: PostId) {
        if let Some(place) = self.ids.iter().position(|&kept| kept == id) {
            self.ids[place] = PostId::ZERO;
            self.ids[place..].rotate_left(1);
        }
    }

    fn load(&mut self, ids: &[PostId]) {
        ids.iter().for_each(|&id| self.add(id));
        self.left_out |= IS_LOADED;
    }

    fn read(self, scanned_above: PostId) -> NewestPosts {
        let left_out = PostId::new(self.left_out & !IS_LOADED).unwrap_or(PostId::MAX);
        let is_settled = self.left_out & IS_LOADED != 0 || left_out >= scanned_above;
        NewestPosts {
            ids: self.ids,
            floor: if is_settled { left_out } else { scanned_above },
            is_settled,
        }
    }
}

/// An entry for each user, by their number. Channels and the users beyond the budget have none.
pub struct NewestTable {
    /// A chunk is made when one of its entries first changes.
    chunks: Vec<Option<Box<[Entry]>>>,
    capacity: usize,
    /// The table has had every event after this position.
    since: Position,
    /// Every post above this id has been added, by an event or by the scan of the store's newest posts.
    scanned_above: PostId,
}

impl NewestTable {
    pub fn new(since: Position, budget: u64) -> Self {
        let capacity = (budget / size_of::<Entry>() as u64).try_into().unwrap_or(usize::MAX);
        Self { chunks: Vec::new(), capacity, since, scanned_above: PostId::MAX }
    }

    pub fn since(&self) -> Position {
        self.since
    }

    pub fn scanned_above(&self) -> PostId {
        self.scanned_above
    }

    pub fn size(&self) -> Size {
        let entries: usize = self.chunks.iter().flatten().map(|chunk| chunk.len()).sum();
        Size { bytes: entries * size_of::<Entry>(), budget: self.capacity * size_of::<Entry>() }
    }

    /// The source's chunk, and its place in that.
    fn place_of(&self, source: SourceKey) -> Option<(usize, usize)> {
        let number = source.number() as usize;
        (number < self.capacity && !source.is_channel())
            .then_some((number / ENTRIES_PER_CHUNK, number % ENTRIES_PER_CHUNK))
    }

    fn entry(&self, source: SourceKey) -> Option<Entry> {
        let (chunk, place) = self.place_of(source)?;
        let chunk = self.chunks.get(chunk).and_then(Option::as_ref);
        Some(chunk.map_or_else(Entry::default, |chunk| chunk[place]))
    }

    fn entry_mut(&mut self, source: SourceKey) -> Option<&mut Entry> {
        let (chunk, place) = self.place_of(source)?;
        if self.chunks.len() <= chunk {
            self.chunks.resize(chunk + 1, None);
        }
        let length = ENTRIES_PER_CHUNK.min(self.capacity - chunk * ENTRIES_PER_CHUNK);
        Some(
            &mut self.chunks[chunk].get_or_insert_with(|| vec![Entry::default(); length].into())
                [place],
        )
    }

    pub fn get_each(&self, sources: impl Iterator<Item = SourceKey> + Clone) -> Vec<NewestPosts> {
        prefetch::each(sources.clone(), |source| self.entry(source));
        let read = |entry: Entry| entry.read(self.scanned_above);
        sources.map(|source| self.entry(source).map_or(NewestPosts::UNKNOWN, read)).collect()
    }

    pub fn apply(&mut self, events: &[Event]) {
        for event in events.iter().filter(|event| event.change.counted_posts() != 0) {
            if let Some(PostInfo { author, .. }) = event.change.post_info()
                && let Some(post) = event.subjects().post
                && let Some(entry) = self.entry_mut(author)
            {
                if event.change.counted_posts() > 0 { entry.add(post) } else { entry.remove(post) }
            }
        }
    }

    /// Adds the newest [`IDS_TO_LOAD`] ids of an author's list, as the store had them at [`Self::since`] or later.
    pub fn load(&mut self, author: UserKey, ids: &[PostId]) {
        self.entry_mut(author).into_iter().for_each(|entry| entry.load(ids));
    }

    /// Adds all posts from [`Self::scanned_above`] down to above `floor`, as the store had them at
    /// [`Self::since`] or later.
    pub fn scan(&mut self, posts: &[(PostId, UserKey)], floor: PostId) {
        for &(post, author) in posts {
            self.entry_mut(author).into_iter().for_each(|entry| entry.add(post));
        }
        self.scanned_above = floor;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn an_entry_has_every_id_above_its_floor_whatever_the_order_of_events_and_loads() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut complete, mut cut_short) = (0, 0);
        for _ in 0..2_000 {
            let any_id = |rng: &mut fastrand::Rng| PostId::at(rng.u64(1..10));
            let mut list: BTreeSet<_> = (0..rng.usize(..6)).map(|_| any_id(&mut rng)).collect();
            let (mut entry, mut scanned_above) = (Entry::default(), PostId::MAX);
            // A load or a scan may have read the list at any moment since the entry was made.
            let mut versions = vec![list.clone()];
            for _ in 0..12 {
                let (id, version) = (any_id(&mut rng), rng.choice(&versions).unwrap().iter().rev());
                match rng.u8(..8) {
                    0 => entry.load(&Vec::from_iter(version.copied().take(IDS_TO_LOAD))),
                    1 if id < scanned_above => {
                        let posts = version.filter(|&&post| id < post && post <= scanned_above);
                        posts.for_each(|&post| entry.add(post));
                        scanned_above = id;
                    }
                    _ if list.remove(&id) => entry.remove(id),
                    _ => {
                        list.insert(id);
                        entry.add(id);
                    }
                }
                versions.push(list.clone());
                let NewestPosts { ids, floor, .. } = entry.read(scanned_above);
                assert!(ids.is_sorted_by(|one, other| one > other || *other == PostId::ZERO));
                assert!(list.iter().all(|id| *id <= floor || ids.contains(id)), "{list:?} {ids:?}");
                complete += usize::from(floor == PostId::ZERO);
                cut_short += usize::from(ids[1] > floor && floor > PostId::ZERO);
            }
        }
        assert!(complete > 100 && cut_short > 100, "{complete} {cut_short}");
    }

    #[test]
    fn the_table_keeps_its_budget_and_claims_nothing_of_the_users_beyond_it() {
        let (users, post) = (ENTRIES_PER_CHUNK + 10, PostId::at(1));
        let mut table = NewestTable::new(Position::ZERO, (users * size_of::<Entry>()) as u64);
        let keys: Vec<_> = (0..=users as u32).filter_map(UserKey::nth).collect();
        table.scan(&Vec::from_iter(keys.iter().map(|&key| (post, key))), PostId::ZERO);
        let mut found = table.get_each(keys.into_iter());
        assert_eq!(found.pop(), Some(NewestPosts::UNKNOWN));
        let whole =
            NewestPosts { ids: [post, PostId::ZERO], floor: PostId::ZERO, is_settled: true };
        assert_eq!(found, vec![whole; users]);
        assert_eq!(table.size().bytes, table.size().budget);
    }
}
