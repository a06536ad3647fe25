//! Turns a stretch of the log into the deliveries that one lane owes.

use std::mem;

use crate::model::{Change, Event, Lane, Position, PostId, Span, UserKey};
use crate::store::{Result, Store};
use crate::timelines::{self, Bucket, BucketState, Buckets, Delivery, Mark};

/// A round holds about this many calls' worth of followers, and as many follows.
const CALLS_PER_ROUND: usize = 64;

#[derive(Clone, Copy)]
pub struct Sizes {
    pub cap: usize,
    pub call_entries: usize,
}

/// Everything that a lane owes anyone between two marks.
pub struct Round {
    /// In log order.
    work: Vec<(Position, Work)>,
    to: Mark,
}

enum Work {
    /// The followers are in key order.
    Post { followers: Vec<UserKey> },
    /// The followee's newest posts, one more than the cap if there are that many.
    Backfill { follower: UserKey, posts: Vec<PostId> },
}

impl Round {
    /// `events` are all those after `from`, up to `through`. Followers and posts are read after
    /// them, and so as of them or later. The round ends sooner if it would grow too large.
    pub async fn gather(
        store: &dyn Store,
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
                Change::Tie { from, to, .. } => follows.push((event.position, from, to)),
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
            let authors = posts.iter().map(|&(_, author)| author).collect();
            let lists = store.followers(authors, from.last_reader_of(first), limit).await?;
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
            let followees = follows.iter().map(|&(.., followee)| followee).collect();
            let lists = store.post_ids(followees, Span::ALL.through(last), sizes.cap + 1).await?;
            for ((follow, follower, _), posts) in follows.into_iter().zip(lists.value) {
                work.push((follow, Work::Backfill { follower, posts }));
            }
            work.sort_by_key(|&(position, _)| position);
        }
        Ok(Self { work, to })
    }

    /// The calls that take a bucket from its mark to the end of the round. A bucket with nothing to
    /// receive still gets one, to move its mark.
    pub fn calls(
        &self,
        lane: Lane,
        (buckets, bucket): (Buckets, Bucket),
        state: BucketState,
        sizes: Sizes,
    ) -> Vec<Delivery> {
        let BucketState { generation, marks } = state;
        let start = marks[lane];
        if start >= self.to {
            return Vec::new();
        }
        let empty = |from| {
            let (inserts, floors) = Default::default();
            Delivery { bucket, lane, generation, from, to: from, inserts, floors }
        };
        let (mut calls, mut call) = (Vec::new(), empty(start));
        let mut add = |event, reader, ids: &[PostId], floor| {
            let mark = Mark::within(event, reader);
            if mark <= start {
                return;
            }
            if call.inserts.len() >= sizes.call_entries {
                let next = empty(call.to);
                calls.push(mem::replace(&mut call, next));
            }
            call.inserts.extend(ids.iter().map(|&id| (reader, id)));
            call.floors.extend((floor > PostId::ZERO).then_some((reader, floor)));
            call.to = mark;
        };
        for (event, work) in &self.work {
            match work {
                Work::Post { followers } => {
                    let first = followers.partition_point(|&key| buckets.of(key).0 < bucket.0);
                    for &reader in
                        followers[first..].iter().take_while(|&&key| buckets.of(key) == bucket)
                    {
                        add(*event, reader, &[*event], PostId::ZERO);
                    }
                }
                Work::Backfill { follower, posts } if buckets.of(*follower) == bucket => {
                    let (ids, floor) = timelines::fit(posts, sizes.cap);
                    add(*event, *follower, ids, floor);
                }
                Work::Backfill { .. } => {}
            }
        }
        calls.push(Delivery { to: self.to, ..call });
        calls
    }
}
