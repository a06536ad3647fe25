//! Turns a stretch of the log into the deliveries that one lane owes.

use std::mem;
use std::sync::Arc;

use crate::model::{Change, Event, Lane, Position, PostId, PostList, Span, UserKey};
use crate::store::{Result, Store};
use crate::timelines::{self, Bucket, BucketState, Buckets, Delivery, Mark};
use crate::view::View;

/// A round holds about this many calls' worth of followers, and as many follows.
const CALLS_PER_ROUND: usize = 64;

#[derive(Clone, Copy)]
pub struct Sizes {
    pub cap: usize,
    /// A call is full with about so many entries, or with entries for so many readers.
    pub call_entries: usize,
    pub call_readers: usize,
}

/// Everything that a lane owes anyone between two marks.
pub struct Round {
    /// In log order.
    work: Vec<(Position, Work)>,
    to: Mark,
}

enum Work {
    /// The followers are in key order.
    Post { followers: Arc<[UserKey]> },
    /// The followee's newest posts, one more than the cap if there are that many.
    Backfill { follower: UserKey, posts: Vec<PostId> },
}

impl Round {
    /// `events` are all those after `from`, up to `through`. Followers and posts are read after
    /// them, and so as of them or later. The round ends sooner if it would grow too large.
    pub async fn gather(
        (view, store): (&View, &dyn Store),
        lane: Lane,
        from: Mark,
        (events, through): (&[Event], Position),
        sizes: Sizes,
    ) -> Result<Self> {
        let mut to = Mark::through(through);
        let (mut posts, mut follows) = (Vec::new(), Vec::new());
        for event in events.iter().filter(|event| event.lane() == Some(lane)) {
            match event.change {
                Change::Post { author, .. } => posts.push((event.position, author)),
                Change::EdgeAdded { from, to, .. } => follows.push((event.position, from, to)),
                _ => {}
            }
            if follows.len() == CALLS_PER_ROUND {
                to = Mark::through(event.position);
                break;
            }
        }

        let mut work = Vec::new();
        if let Some(&(first, _)) = posts.first() {
            let limit = sizes.call_entries * CALLS_PER_ROUND;
            let authors: Vec<_> = posts.iter().map(|&(_, author)| author).collect();
            let lists = view.followers(&authors, from.last_reader_of(first), limit).await?;
            let mut total = 0;
            for ((post, _), followers) in posts.into_iter().zip(lists) {
                total += followers.len();
                if let Some(&last) = followers.last().filter(|_| total >= limit) {
                    to = Mark::within(post, last);
                }
                work.push((post, Work::Post { followers }));
            }
        }

        follows.retain(|&(follow, ..)| follow <= to.position());
        if let Some(&(last, ..)) = follows.last() {
            let followees =
                follows.iter().map(|&(.., followee)| PostList::for_others(followee)).collect();
            let lists = store.post_ids(followees, Span::ALL.through(last), sizes.cap + 1).await?;
            for ((follow, follower, _), posts) in follows.into_iter().zip(lists.value) {
                work.push((follow, Work::Backfill { follower, posts }));
            }
            work.sort_by_key(|&(position, _)| position);
        }
        Ok(Self { work, to })
    }

    /// For each bucket, the calls that take it from its mark to the end of the round. A bucket with
    /// nothing to receive still gets one, to move its mark. One without a state gets none.
    pub fn calls(
        &self,
        lane: Lane,
        (buckets, states): (Buckets, &[Option<BucketState>]),
        sizes: Sizes,
    ) -> Vec<Vec<Delivery>> {
        let begin = |(bucket, state): (Bucket, &Option<BucketState>)| {
            let state = state.as_ref()?;
            let (generation, from) = (state.generation, state.marks[lane]);
            let (inserts, floors) = Default::default();
            let open = Delivery { bucket, lane, generation, from, to: from, inserts, floors };
            Some(Calls { full: Vec::new(), open, readers: Readers::for_calls_of(sizes) })
        };
        let mut calls: Vec<_> = buckets.all().zip(states).map(begin).collect();
        for &(event, ref work) in &self.work {
            match work {
                Work::Post { followers } => {
                    for &reader in followers.iter() {
                        if let Some(calls) = &mut calls[buckets.of(reader).0]
                            && let Some(call) = calls.up_to(event, reader, sizes)
                        {
                            call.inserts.push((reader, event));
                        }
                    }
                }
                &Work::Backfill { follower, ref posts } => {
                    if let Some(calls) = &mut calls[buckets.of(follower).0]
                        && let Some(call) = calls.up_to(event, follower, sizes)
                    {
                        let (ids, floor) = timelines::fit(posts, sizes.cap);
                        call.inserts.extend(ids.iter().map(|&id| (follower, id)));
                        call.floors.extend((floor > PostId::ZERO).then_some((follower, floor)));
                    }
                }
            }
        }
        calls
            .into_iter()
            .map(|calls| calls.map_or(Vec::new(), |it| it.ending_at(self.to)))
            .collect()
    }
}

/// One bucket's calls so far.
struct Calls {
    full: Vec<Delivery>,
    open: Delivery,
    readers: Option<Readers>,
}

/// About how many readers a call has, by a bit for each.
struct Readers {
    bits: Vec<u64>,
    count: usize,
}

impl Readers {
    /// `None` if the entries fill a call first anyway.
    fn for_calls_of(sizes: Sizes) -> Option<Self> {
        let words = (sizes.call_readers / 8).next_power_of_two();
        (sizes.call_readers < sizes.call_entries).then(|| Self { bits: vec![0; words], count: 0 })
    }

    fn add(&mut self, reader: UserKey) {
        let (word, bit) =
            ((reader.get() as usize / 64) & (self.bits.len() - 1), 1 << (reader.get() % 64));
        self.count += usize::from(self.bits[word] & bit == 0);
        self.bits[word] |= bit;
    }
}

impl Calls {
    /// The call that is to bring the event to the reader, unless the bucket is past that.
    fn up_to(&mut self, event: Position, reader: UserKey, sizes: Sizes) -> Option<&mut Delivery> {
        let mark = Mark::within(event, reader);
        if mark <= self.open.to {
            return None;
        }
        let has_all_readers =
            self.readers.as_ref().is_some_and(|it| it.count >= sizes.call_readers);
        if has_all_readers || self.open.inserts.len() >= sizes.call_entries {
            self.readers = Readers::for_calls_of(sizes);
            let (inserts, floors) = Default::default();
            let next = Delivery { from: self.open.to, inserts, floors, ..self.open };
            self.full.push(mem::replace(&mut self.open, next));
        }
        self.readers.iter_mut().for_each(|readers| readers.add(reader));
        self.open.to = mark;
        Some(&mut self.open)
    }

    fn ending_at(mut self, to: Mark) -> Vec<Delivery> {
        self.full.extend((self.open.from < to).then_some(Delivery { to, ..self.open }));
        self.full
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::PerLane;
    use crate::timelines::Generation;

    #[test]
    fn a_call_is_full_with_its_readers_or_its_entries() {
        let marks = PerLane::both(Mark::through(Position::ZERO));
        let states = [Some(BucketState { generation: Generation(1), marks })];
        // Followers of each of 10 posts, the most entries, and the entries of the first call.
        for (followers, call_entries, expected) in
            [(50, 100, 100..=100), (50, 400, 400..=400), (500, 400, 100..=120)]
        {
            let mut followers: Vec<_> = (0..followers).filter_map(UserKey::nth).collect();
            followers.sort();
            let post = |n| (Position::at(n), Work::Post { followers: followers[..].into() });
            let round =
                Round { work: (1..=10).map(post).collect(), to: Mark::through(Position::at(10)) };
            let sizes = Sizes { cap: 1, call_entries, call_readers: 100 };
            let calls = round.calls(Lane::Small, (Buckets(1), &states), sizes).remove(0);
            assert!(expected.contains(&calls[0].inserts.len()), "{}", calls[0].inserts.len());
            assert_eq!(
                calls.iter().map(|call| call.inserts.len()).sum::<usize>(),
                followers.len() * 10
            );
        }
    }
}
