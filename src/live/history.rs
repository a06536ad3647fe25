//! The latest notes of every author, from which a stream learns what it has missed.
//!
//! All streams of a node share it, so the log is read once however many of them connect. Unlike the
//! view's tail, it reaches back across a reset and a restart, and is searched by author.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Included};

use super::note::Note;
use crate::model::{Change, Edge, Event, Position, UserKey};
use crate::store::WithLogState;

pub struct History {
    /// The entries of all events above this position are here.
    start: Position,
    last_reset: Position,
    capacity: usize,
    /// How many more events from before `start` may be read from the store.
    older_events_allowed: usize,
    /// The keys of `entries`, oldest first.
    order: VecDeque<(UserKey, Position)>,
    entries: BTreeMap<(UserKey, Position), Entry>,
}

/// Something that happened to a user.
#[derive(Clone, Copy)]
enum Entry {
    Note(Note),
    /// They no longer follow this account.
    Unfollowed(UserKey),
}

impl Entry {
    /// The entry of an event, and its key.
    fn of(event: &Event) -> Option<((UserKey, Position), Self)> {
        match event.change {
            Change::EdgeRemoved { edge: Edge::Follow, from, to } if !event.is_imported => {
                Some(((from, event.position), Self::Unfollowed(to)))
            }
            _ => Note::of(event).map(|note| ((note.source, note.position), Self::Note(note))),
        }
    }
}

impl History {
    pub fn starting_at(start: Position, capacity: usize) -> Self {
        Self {
            start,
            last_reset: Position::ZERO,
            capacity,
            older_events_allowed: capacity,
            order: VecDeque::new(),
            entries: BTreeMap::new(),
        }
    }

    /// Above this position, every change to every feed has a note here. Below it, the notes were
    /// dropped, or a large import may have added posts that have no events.
    pub fn complete_above(&self) -> Position {
        self.start.max(self.last_reset)
    }

    pub fn push(&mut self, event: &Event) {
        if let Some(key) = self.insert(event) {
            self.order.push_back(key);
        }
        if self.order.len() > self.capacity
            && let Some(oldest @ (_, position)) = self.order.pop_front()
        {
            self.entries.remove(&oldest);
            self.start = position;
            self.older_events_allowed = 0;
        }
    }

    /// Returns the position from which to read the log backwards, or `None` if the history already
    /// reaches `wanted` or may grow no further.
    pub fn next_read_for(&self, wanted: Position) -> Option<Position> {
        (wanted < self.start && self.older_events_allowed > 0).then_some(self.start)
    }

    /// Takes the answer to a backward read of up to `limit` events from `through`.
    pub fn extend_backwards(
        &mut self,
        through: Position,
        limit: usize,
        read: &WithLogState<Vec<Event>>,
    ) {
        // Newer events have moved the start during the read, so the events that were read would leave
        // a gap.
        if through != self.start {
            return;
        }
        // A group is taken whole or not at all. A read that was cut short may end within one.
        let groups: Vec<_> =
            read.value.chunk_by(|_, older| older.change.precedes_main_event()).collect();
        let is_cut = read.value.len() >= limit;
        for group in &groups[..groups.len().saturating_sub(is_cut.into())] {
            if self.older_events_allowed == 0 || self.order.len() >= self.capacity {
                self.older_events_allowed = 0;
                return;
            }
            for event in *group {
                if let Some(key) = self.insert(event) {
                    self.order.push_front(key);
                }
                self.start = event.position.previous();
            }
            self.older_events_allowed = self.older_events_allowed.saturating_sub(group.len());
        }
        if !is_cut {
            self.start = self.start.min(read.log.trimmed_through);
            self.older_events_allowed = 0;
        }
    }

    fn insert(&mut self, event: &Event) -> Option<(UserKey, Position)> {
        if event.change == Change::Reset {
            self.last_reset = self.last_reset.max(event.position);
        }
        let (key, entry) = Entry::of(event)?;
        self.entries.insert(key, entry);
        Some(key)
    }

    /// Returns the notes of these authors above a position, in no particular order. It adds the
    /// withdrawals of accounts that the reader has stopped following, because an erasure soon ends
    /// the account's follows, and the reader must still be told of it.
    pub fn notes_for(
        &self,
        reader: UserKey,
        authors: impl Iterator<Item = UserKey>,
        above: Position,
    ) -> impl Iterator<Item = Note> {
        let unfollowed = self.entries_of(reader, above).filter_map(|entry| match entry {
            Entry::Unfollowed(followee) => Some(followee),
            Entry::Note(_) => None,
        });
        let withdrawals = unfollowed
            .filter_map(move |followee| self.notes_of(followee, above).find(Note::is_withdrawal));
        let notes = authors.flat_map(move |author| self.notes_of(author, above));
        notes.filter(move |note| note.is_for(reader)).chain(withdrawals)
    }

    fn notes_of(&self, author: UserKey, above: Position) -> impl Iterator<Item = Note> {
        self.entries_of(author, above).filter_map(|entry| match entry {
            Entry::Note(note) => Some(note),
            Entry::Unfollowed(_) => None,
        })
    }

    fn entries_of(&self, user: UserKey, above: Position) -> impl Iterator<Item = Entry> {
        let later = (Excluded((user, above)), Included((user, Position::MAX)));
        self.entries.range(later).map(|(_, entry)| *entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ChannelEffect, ChannelKey, PostInfo, Route};
    use crate::store::LogState;

    fn author() -> UserKey {
        UserKey::nth(1).unwrap()
    }

    fn post(ms: u64) -> Event {
        let change = Change::Post { info: PostInfo::plain(author()), route: Route::Pulled };
        Event::new(Position::at(ms), change)
    }

    fn held(history: &History) -> Vec<u64> {
        history.notes_of(author(), Position::ZERO).map(|note| note.position.unix_ms()).collect()
    }

    #[test]
    fn a_backward_read_that_ends_within_the_events_of_one_post_takes_none_of_them() {
        let channel = ChannelKey::nth(2).unwrap();
        let (main, effect) = (Position::at(4), ChannelEffect::Posted(Route::Pulled));
        let in_channel =
            Change::InChannel { channel, author: author(), post: main, kind: None, main, effect };
        let events = [post(5), post(4), Event::new(Position::at(3), in_channel)];
        let read = |value: &[Event]| WithLogState { log: LogState::default(), value: value.into() };
        let mut history = History::starting_at(Position::at(5), 9);
        history.extend_backwards(Position::at(5), 2, &read(&events[..2]));
        assert_eq!(held(&history), [5]);
        history.extend_backwards(Position::at(5).previous(), 3, &read(&events[1..]));
        assert_eq!(held(&history), [4, 5]);
        assert_eq!(history.notes_of(channel, Position::ZERO).count(), 1);
    }

    #[test]
    fn it_grows_both_ways_up_to_its_capacity_and_knows_where_it_is_complete() {
        let read = |times: &[u64]| WithLogState {
            log: LogState { trimmed_through: Position::at(2), ..LogState::default() },
            value: times.iter().copied().map(post).collect(),
        };
        let mut history = History::starting_at(Position::at(5), 5);
        history.push(&post(6));
        assert_eq!(history.next_read_for(Position::at(5)), None);
        for events in [&[5, 4, 3][..], &[3]] {
            let through = history.next_read_for(Position::ZERO).unwrap();
            history.extend_backwards(through, 3, &read(events));
        }
        assert_eq!((held(&history), history.complete_above()), (vec![3, 4, 5, 6], Position::at(2)));
        assert_eq!(history.next_read_for(Position::ZERO), None);

        (7..=9).for_each(|ms| history.push(&post(ms)));
        history.extend_backwards(Position::at(2), 2, &read(&[2, 1]));
        assert_eq!(
            (held(&history), history.complete_above()),
            (vec![5, 6, 7, 8, 9], Position::at(4))
        );

        let mut small = History::starting_at(Position::at(5), 2);
        small.extend_backwards(Position::at(5), 9, &read(&[5, 4, 3]));
        assert_eq!(
            (held(&small), small.complete_above()),
            (vec![4, 5], Position::at(4).previous())
        );
    }
}
