//! The latest events, kept to make up for what a timeline or a load has not seen yet.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use crate::model::{Change, Event, Lane, PerLane, Position, PostId, Route, Tie, UserKey};

pub struct Tail {
    /// Every event above this position is here.
    start: Position,
    events: VecDeque<Event>,
    capacity: usize,
    /// Each author's newest pushed post in each lane.
    pushed: HashMap<UserKey, PerLane<PostId>>,
    /// Each reader's follows, oldest first.
    follows: HashMap<UserKey, VecDeque<(Position, UserKey)>>,
}

impl Tail {
    pub fn new(start: Position, capacity: usize) -> Self {
        let (events, pushed, follows) = Default::default();
        Self { start, events, capacity, pushed, follows }
    }

    /// Whether every event after this position is here.
    pub fn reaches(&self, position: Position) -> bool {
        self.start <= position
    }

    pub fn after(&self, position: Position) -> impl Iterator<Item = &Event> {
        self.events.range(self.events.partition_point(|event| event.position <= position)..)
    }

    /// The author's newest pushed post that lies beyond its lane's mark.
    pub fn undelivered_post(&self, author: UserKey, marks: PerLane<Position>) -> Option<PostId> {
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
        match event.change {
            Change::Post { author, route: Route::Pushed(lane), .. } => {
                self.pushed.entry(author).or_default()[lane] = event.position;
            }
            Change::Tie { tie: Tie::Follow, from: follower, to: followee } => {
                self.follows.entry(follower).or_default().push_back((event.position, followee));
            }
            _ => {}
        }
        self.events.push_back(event);
    }

    fn forget_oldest(&mut self) {
        let Some(event) = self.events.pop_front() else { return };
        self.start = event.position;
        match event.change {
            Change::Post { author, .. } => {
                if let Entry::Occupied(newest) = self.pushed.entry(author)
                    && newest.get().small.max(newest.get().large) <= event.position
                {
                    newest.remove();
                }
            }
            Change::Tie { tie: Tie::Follow, from: follower, .. } => {
                if let Entry::Occupied(mut follows) = self.follows.entry(follower) {
                    follows.get_mut().pop_front();
                    if follows.get().is_empty() {
                        follows.remove();
                    }
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_indexes_shrink_with_the_events() {
        let mut tail = Tail::new(Position::ZERO, 4);
        for n in 1..=100 {
            let user = UserKey::nth(n).unwrap();
            let change = match n % 2 {
                0 => Change::Post { author: user, route: Route::Pushed(Lane::Large), parent: None },
                _ => Change::Tie { tie: Tie::Follow, from: user, to: UserKey::nth(0).unwrap() },
            };
            tail.push(Event { position: Position::at(n.into()), change });
        }
        assert_eq!((tail.events.len(), tail.pushed.len(), tail.follows.len()), (4, 2, 2));
        assert!(tail.reaches(Position::at(96)) && !tail.reaches(Position::at(96).previous()));
    }
}
