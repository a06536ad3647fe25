//! Turns a stretch of the log into the deliveries that one lane owes.

use std::mem;
use std::sync::Arc;

use crate::model::{Event, Lane, Position, PostId, PostList, RoutedPost, Span, UserKey};
use crate::store::{Result, Store};
use crate::timelines::{self, Bucket, BucketState, Buckets, Delivery, Mark};
use crate::view::View;

/// A round holds about this many calls' worth of followers, and at most this many follows.
const CALLS_PER_ROUND: usize = 64;

#[derive(Clone, Copy)]
pub struct Sizes {
    pub cap: usize,
    /// A call is full once it has about `call_entries` entries, or entries for `call_readers` readers.
    pub call_entries: usize,
    pub call_readers: usize,
}

/// Everything that a lane owes anyone between two marks.
pub struct Round {
    /// Each event's position and work, in log order.
    work: Vec<(Position, Work)>,
    to: Mark,
}

enum Work {
    /// The followers are in key order.
    Post { post: PostId, followers: Arc<[UserKey]> },
    /// The followee's newest posts, one more than the cap if there are that many.
    Backfill { follower: UserKey, posts: Vec<PostId> },
}

impl Round {
    /// Loads what the events need for their delivery. `events` are all those after `from`, up to
    /// `through`. Followers and posts are read after the events, so they are at least as new. The
    /// round ends before `through` if it would grow too large.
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
            posts.extend(event.routed_post().map(|post| (event.position, post)));
            follows.extend(event.change.new_follow().map(|(from, to)| (event.position, from, to)));
            if follows.len() == CALLS_PER_ROUND {
                to = Mark::through(event.position);
                break;
            }
        }

        let mut work = Vec::new();
        if let Some(&(first, _)) = posts.first() {
            let limit = sizes.call_entries * CALLS_PER_ROUND;
            let sources: Vec<_> = posts.iter().map(|(_, post)| post.source).collect();
            let lists = view.followers(&sources, from.last_reader_of(first), limit).await?;
            let mut total = 0;
            for ((event, RoutedPost { post, .. }), followers) in posts.into_iter().zip(lists) {
                total += followers.len();
                if let Some(&last) = followers.last().filter(|_| total >= limit) {
                    to = Mark::within(event, last);
                }
                work.push((event, Work::Post { post, followers }));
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
            let open = Delivery {
                bucket,
                lane,
                generation,
                from,
                to: from,
                inserts: Vec::new(),
                floors: Vec::new(),
            };
            Some(Calls { full: Vec::new(), open, readers: ReaderCount::for_calls_of(sizes) })
        };
        let mut calls: Vec<_> = buckets.all().zip(states).map(begin).collect();
        for &(event, ref work) in &self.work {
            match work {
                Work::Post { post, followers } => {
                    let post = *post;
                    for &reader in followers.iter() {
                        if let Some(calls) = &mut calls[buckets.of(reader).0]
                            && let Some(call) = calls.call_for(event, reader, sizes)
                        {
                            call.inserts.push((reader, post));
                        }
                    }
                }
                &Work::Backfill { follower, ref posts } => {
                    if let Some(calls) = &mut calls[buckets.of(follower).0]
                        && let Some(call) = calls.call_for(event, follower, sizes)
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
    readers: Option<ReaderCount>,
}

/// Estimates how many distinct readers a call has. Each reader sets one bit, which others may share.
struct ReaderCount {
    bits: Vec<u64>,
    count: usize,
}

impl ReaderCount {
    /// Returns `None` if readers need no counting, because a call reaches its limit of entries first.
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
    /// Returns the call that is to deliver the event to the reader, and begins a new one if the open
    /// call is full. Returns `None` if the bucket's mark is already past that point.
    fn call_for(
        &mut self,
        event: Position,
        reader: UserKey,
        sizes: Sizes,
    ) -> Option<&mut Delivery> {
        let mark = Mark::within(event, reader);
        if mark <= self.open.to {
            return None;
        }
        let has_all_readers =
            self.readers.as_ref().is_some_and(|it| it.count >= sizes.call_readers);
        if has_all_readers || self.open.inserts.len() >= sizes.call_entries {
            self.readers = ReaderCount::for_calls_of(sizes);
            let next = Delivery {
                from: self.open.to,
                inserts: Vec::new(),
                floors: Vec::new(),
                ..self.open
            };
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
        // Each case has the followers of each of 10 posts, the limit of entries in a call, and how
        // many entries the first call should get.
        for (followers, call_entries, expected) in
            [(50, 100, 100..=100), (50, 400, 400..=400), (500, 400, 100..=120)]
        {
            let mut followers: Vec<_> = (0..followers).filter_map(UserKey::nth).collect();
            followers.sort();
            let post = |n| {
                (
                    Position::at(n),
                    Work::Post { post: Position::at(n), followers: followers[..].into() },
                )
            };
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
