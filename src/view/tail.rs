//! The latest events, kept to make up for what a timeline or a load has not seen yet.

use std::collections::hash_map::Entry;
use std::collections::vec_deque::{self, VecDeque};

use foldhash::HashMap;

use crate::model::{Event, Lane, PerLane, Position, PostId, Reader, Route, RoutedPost, UserKey};

/// Looking up one followee costs about as much as scanning this many events.
const EVENTS_PER_LOOKUP: usize = 8;

pub struct Tail {
    /// Every event above this position is here.
    start: Position,
    events: VecDeque<Event>,
    capacity: usize,
    /// Each source's newest pushed post in each lane.
    pushed: HashMap<UserKey, PerLane<PostId>>,
    /// Each reader's follows, oldest first.
    follows: HashMap<UserKey, VecDeque<(Position, UserKey)>>,
}

impl Tail {
    pub fn new(start: Position, capacity: usize) -> Self {
        Self {
            start,
            events: VecDeque::new(),
            capacity,
            pushed: HashMap::default(),
            follows: HashMap::default(),
        }
    }

    /// Whether every event after this position is here.
    pub fn reaches(&self, position: Position) -> bool {
        self.start <= position
    }

    /// Whether a lane could have stopped at this position: at an event of this log, or within one,
    /// which counts as the position just before it.
    pub fn has_mark(&self, mark: Position) -> bool {
        let is_at_or_within = |event: &Event| event.position.previous() <= mark;
        mark == self.start
            || (mark > self.start
                && self.after(mark.previous()).next().is_some_and(is_at_or_within))
    }

    pub fn after(&self, position: Position) -> vec_deque::Iter<'_, Event> {
        // Most callers are only a little behind, so the search stays near the end, in memory that
        // the processor has cached.
        let mut first = self.events.len();
        let is_later = |index: usize| self.events[index].position > position;
        let mut step = 1;
        while first >= step && is_later(first - step) {
            (first, step) = (first - step, step * 2);
        }
        while step > 1 {
            step /= 2;
            if first >= step && is_later(first - step) {
                first -= step;
            }
        }
        self.events.range(first..)
    }

    /// Calls `found` with each followee who has a pushed post beyond its lane's mark, and at least
    /// once with the newest of them. Going through the events is quicker while fan-out keeps up, and going through
    /// the followees bounds the cost when it is far behind.
    pub fn undelivered(
        &self,
        reader: &Reader,
        marks: PerLane<Position>,
        mut found: impl FnMut(UserKey, PostId),
    ) {
        let events = self.after(marks.small.min(marks.large));
        if events.len() < reader.followees.len() * EVENTS_PER_LOOKUP {
            let follows = reader.follows_among(events.len());
            for event in events {
                if let Some(RoutedPost { source, post, route: Route::Pushed(lane) }) =
                    event.routed_post()
                    && event.position > marks[lane]
                    && follows(source)
                {
                    found(source, post);
                }
            }
        } else {
            for &author in reader.followees.iter() {
                if let Some(post) = self.undelivered_post(author, marks) {
                    found(author, post);
                }
            }
        }
    }

    fn undelivered_post(&self, author: UserKey, marks: PerLane<Position>) -> Option<PostId> {
        let newest = self.pushed.get(&author)?;
        Lane::BOTH
            .into_iter()
            .filter(|&lane| newest[lane] > marks[lane])
            .map(|lane| newest[lane])
            .max()
    }

    /// Whom the reader has followed after this position, whether or not they still do.
    pub fn followed_after(&self, reader: UserKey, mark: Position) -> impl Iterator<Item = UserKey> {
        let newest_first = self.follows.get(&reader).into_iter().flatten().rev();
        newest_first.take_while(move |(at, _)| *at > mark).map(|&(_, followee)| followee)
    }

    pub fn push(&mut self, event: Event) {
        if self.events.len() >= self.capacity {
            self.forget_oldest();
        }
        if let Some(RoutedPost { source, post, route: Route::Pushed(lane) }) = event.routed_post() {
            self.pushed.entry(source).or_default()[lane] = post;
        } else if let Some((follower, followee)) = event.change.new_follow() {
            self.follows.entry(follower).or_default().push_back((event.position, followee));
        }
        self.events.push_back(event);
    }

    fn forget_oldest(&mut self) {
        let Some(event) = self.events.pop_front() else { return };
        self.start = event.position;
        if let Some(RoutedPost { source, post, .. }) = event.routed_post()
            && let Entry::Occupied(newest) = self.pushed.entry(source)
            && newest.get().small.max(newest.get().large) <= post
        {
            newest.remove();
        } else if let Some((follower, _)) = event.change.new_follow()
            && let Entry::Occupied(mut follows) = self.follows.entry(follower)
        {
            follows.get_mut().pop_front();
            if follows.get().is_empty() {
                follows.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Change, Edge, PostInfo};

    #[test]
    fn after_finds_every_later_event_and_no_other() {
        let mut tail = Tail::new(Position::ZERO, 40);
        for last in 1..=70 {
            tail.push(Event::new(Position::at(last * 2), Change::Pause));
            for at in (0..=last * 2 + 1).map(Position::at) {
                assert!(tail.after(at).eq(tail.events.iter().filter(|event| event.position > at)));
            }
        }
    }

    #[test]
    fn the_indexes_shrink_with_the_events() {
        let mut tail = Tail::new(Position::ZERO, 4);
        for n in 1..=100 {
            let user = UserKey::nth(n).unwrap();
            let change = match n % 2 {
                0 => {
                    Change::Post { info: PostInfo::plain(user), route: Route::Pushed(Lane::Large) }
                }
                _ => Change::EdgeAdded {
                    edge: Edge::Follow,
                    from: user,
                    to: UserKey::nth(0).unwrap(),
                },
            };
            tail.push(Event::new(Position::at(n.into()), change));
        }
        assert_eq!((tail.events.len(), tail.pushed.len(), tail.follows.len()), (4, 2, 2));
        assert!(tail.reaches(Position::at(96)) && !tail.reaches(Position::at(96).previous()));
    }
}
