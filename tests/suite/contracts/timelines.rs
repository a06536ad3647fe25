//! The contract of [`Timelines`].

use std::collections::BTreeSet;

use fanline::clock::millis;
use fanline::model::{Lane, PerLane, Position, PostId, Span, UserKey};
use fanline::settings;
use fanline::timelines::{
    Bucket, BucketState, Delivered, Delivery, Generation, Mark, REBUILD_TIMEOUT, Slice, Timelines,
};

pub trait Backend {
    /// Whether a slice may have the floor of only the timeline's newest part, if it needs no older one.
    fn has_heads(&self) -> bool {
        false
    }

    /// Empty ones, apart from any earlier.
    async fn timelines(&self, settings: &settings::Timelines) -> Box<dyn Timelines>;
}

/// Takes an expression that makes a [`Backend`], and an attribute for each test.
macro_rules! suite {
    ($name:ident, $make:expr, $attribute:meta) => {
        $crate::contracts::timelines::suite!(@ $name, $make, $attribute;
            a_bucket_starts_over_only_when_void,
            a_delivery_needs_the_generation_and_the_mark,
            a_mark_within_a_post_vouches_only_for_earlier_ones,
            deliveries_create_no_timeline,
            ids_are_sorted_unique_and_sliced_exactly,
            the_cap_raises_the_floor_which_never_falls,
            a_building_timeline_takes_deliveries_but_no_reads,
            only_the_latest_rebuild_can_finish,
        );
    };
    (@ $name:ident, $make:expr, $attribute:meta; $($test:ident,)*) => {
        mod $name {
            $(#[tokio::test]
            #[$attribute]
            async fn $test() {
                use $crate::contracts::timelines::{Backend, settings};
                let backend = $make;
                $crate::contracts::timelines::$test(&*backend.timelines(&settings()).await).await;
            })*

            #[tokio::test]
            #[$attribute]
            async fn a_slice_has_all_that_was_delivered_above_its_floor() {
                $crate::contracts::timelines::a_slice_has_all_that_was_delivered_above_its_floor(&$make).await;
            }
        }
    };
}
pub(super) use suite;

const CAP: usize = 4;
const NOW_MS: u64 = 1_000_000;

pub fn settings() -> settings::Timelines {
    settings::Timelines { cap: CAP, buckets: 2, ..Default::default() }
}

/// Neighbours above 2^53, which a back end that keeps ids as doubles would confuse.
fn id(n: u64) -> PostId {
    Position::new((1 << 61) + n).unwrap()
}

fn ids(numbers: &[u64]) -> Vec<PostId> {
    numbers.iter().copied().map(id).collect()
}

/// One reader, in an open bucket.
struct Ana<'a> {
    timelines: &'a dyn Timelines,
    key: UserKey,
    bucket: Bucket,
}

impl<'a> Ana<'a> {
    async fn without_timeline(timelines: &'a dyn Timelines) -> Self {
        let key = UserKey::nth(1).unwrap();
        let bucket = timelines.buckets().of(key);
        timelines.open(bucket, Position::ZERO, id(0)).await.unwrap();
        Self { timelines, key, bucket }
    }

    async fn with_timeline(timelines: &'a dyn Timelines) -> Self {
        let ana = Self::without_timeline(timelines).await;
        let token = timelines.begin_rebuild(ana.key, NOW_MS).await.unwrap().unwrap();
        assert!(timelines.finish_rebuild(ana.key, token, &[], PostId::ZERO).await.unwrap());
        ana
    }

    async fn state(&self) -> BucketState {
        self.timelines.state(self.bucket).await.unwrap().unwrap()
    }

    /// A delivery that would apply now, and moves the small lane's mark on by 100.
    async fn delivery(&self, posts: &[u64]) -> Delivery {
        let BucketState { generation, marks } = self.state().await;
        Delivery {
            bucket: self.bucket,
            lane: Lane::Small,
            generation,
            from: marks.small,
            to: Mark::through(Position::new(marks.small.position().get() + 100).unwrap()),
            inserts: posts.iter().map(|&n| (self.key, id(n))).collect(),
            floors: Vec::new(),
        }
    }

    async fn send(&self, delivery: &Delivery) -> Delivered {
        self.timelines.deliver(delivery).await.unwrap()
    }

    async fn deliver(&self, posts: &[u64]) -> Delivered {
        self.send(&self.delivery(posts).await).await
    }

    async fn slice(&self) -> Option<Slice> {
        self.timelines.read(self.key, Span::ALL, 100, NOW_MS).await.unwrap()
    }

    async fn contents(&self) -> (Vec<PostId>, PostId) {
        self.slice().await.map(|slice| (slice.ids, slice.floor)).unwrap()
    }
}

pub async fn a_bucket_starts_over_only_when_void(timelines: &dyn Timelines) {
    let ana = Ana::with_timeline(timelines).await;
    assert_eq!(timelines.state(Bucket(1 - ana.bucket.0)).await.unwrap(), None);
    ana.deliver(&[1]).await;
    let before = ana.state().await;
    assert_eq!(timelines.open(ana.bucket, id(0), id(200)).await.unwrap(), before);
    assert!(ana.slice().await.is_some());

    // Only the large lane is behind.
    let after = timelines.open(ana.bucket, id(1), id(200)).await.unwrap();
    assert_ne!(after.generation, before.generation);
    assert_eq!(after.marks, PerLane::both(Mark::through(id(200))));
    assert_eq!(ana.slice().await, None);
}

pub async fn a_delivery_needs_the_generation_and_the_mark(timelines: &dyn Timelines) {
    let ana = Ana::with_timeline(timelines).await;
    let (good, before) = (ana.delivery(&[1]).await, ana.state().await);
    for bad in [
        Delivery { generation: Generation(!good.generation.0), ..good.clone() },
        Delivery { from: Mark::through(id(1)), ..good.clone() },
    ] {
        assert_eq!(ana.send(&bad).await, Delivered::Refused(Some(before)));
    }
    let elsewhere = Delivery { bucket: Bucket(1 - ana.bucket.0), ..good.clone() };
    assert_eq!(ana.send(&elsewhere).await, Delivered::Refused(None));
    assert_eq!(ana.contents().await.0, []);

    assert_eq!(ana.send(&good).await, Delivered::Applied { inserted: 1 });
    assert_eq!(ana.send(&good).await, Delivered::Refused(Some(ana.state().await)));
    let marks = PerLane { small: id(100), large: id(0) };
    assert_eq!(ana.slice().await, Some(Slice { ids: ids(&[1]), floor: PostId::ZERO, marks }));
}

pub async fn a_mark_within_a_post_vouches_only_for_earlier_ones(timelines: &dyn Timelines) {
    let ana = Ana::with_timeline(timelines).await;
    let to = Mark::within(id(7), ana.key);
    ana.send(&Delivery { lane: Lane::Large, to, ..ana.delivery(&[7]).await }).await;
    assert_eq!(ana.state().await.marks.large, to);
    assert_eq!(ana.slice().await.unwrap().marks, PerLane { small: id(0), large: id(6) });
}

pub async fn deliveries_create_no_timeline(timelines: &dyn Timelines) {
    let ana = Ana::without_timeline(timelines).await;
    let delivery = Delivery { floors: vec![(ana.key, id(1))], ..ana.delivery(&[2]).await };
    assert_eq!(ana.send(&delivery).await, Delivered::Applied { inserted: 0 });
    assert_eq!(ana.slice().await, None);
    assert_eq!(ana.state().await.marks.small, delivery.to);
}

pub async fn ids_are_sorted_unique_and_sliced_exactly(timelines: &dyn Timelines) {
    let ana = Ana::with_timeline(timelines).await;
    assert_eq!(ana.deliver(&[3, 1, 3]).await, Delivered::Applied { inserted: 2 });
    assert_eq!(ana.deliver(&[4, 1, 2]).await, Delivered::Applied { inserted: 2 });
    for (above, through, limit, expected) in
        [(0, 9, 9, &[4, 3, 2, 1][..]), (1, 3, 9, &[3, 2]), (0, 3, 2, &[3, 2]), (4, 9, 9, &[])]
    {
        let span = Span { above: id(above), through: id(through) };
        let slice = timelines.read(ana.key, span, limit, NOW_MS).await.unwrap().unwrap();
        assert_eq!(slice.ids, ids(expected), "{span:?}");
    }
}

pub async fn the_cap_raises_the_floor_which_never_falls(timelines: &dyn Timelines) {
    let ana = Ana::with_timeline(timelines).await;
    ana.deliver(&[10, 20, 30, 40, 50]).await;
    assert_eq!(ana.contents().await, (ids(&[50, 40, 30, 20]), id(10)));
    ana.deliver(&[5, 15]).await;
    assert_eq!(ana.contents().await, (ids(&[50, 40, 30, 20]), id(15)));
    for floor in [30, 1] {
        ana.send(&Delivery { floors: vec![(ana.key, id(floor))], ..ana.delivery(&[25]).await })
            .await;
        assert_eq!(ana.contents().await, (ids(&[50, 40]), id(30)));
    }
}

pub async fn a_building_timeline_takes_deliveries_but_no_reads(timelines: &dyn Timelines) {
    assert_eq!(timelines.begin_rebuild(UserKey::nth(1).unwrap(), NOW_MS).await.unwrap(), None);
    let ana = Ana::without_timeline(timelines).await;
    let token = timelines.begin_rebuild(ana.key, NOW_MS).await.unwrap().unwrap();
    ana.send(&Delivery { floors: vec![(ana.key, id(2))], ..ana.delivery(&[4, 5]).await }).await;
    assert_eq!(ana.slice().await, None);
    assert!(timelines.finish_rebuild(ana.key, token, &ids(&[4, 3, 2]), id(1)).await.unwrap());
    assert_eq!(ana.contents().await, (ids(&[5, 4, 3]), id(2)));
    assert_eq!(timelines.begin_rebuild(ana.key, NOW_MS * 2).await.unwrap(), None);
}

pub async fn only_the_latest_rebuild_can_finish(timelines: &dyn Timelines) {
    let ana = Ana::without_timeline(timelines).await;
    let begin = async |now_ms| timelines.begin_rebuild(ana.key, now_ms).await.unwrap();
    let finish =
        async |token, n| timelines.finish_rebuild(ana.key, token, &[id(n)], id(0)).await.unwrap();

    let evicted = begin(NOW_MS).await.unwrap();
    timelines.remove(ana.key).await.unwrap();
    assert!(!finish(evicted, 1).await);
    let abandoned = begin(NOW_MS).await.unwrap();
    assert_eq!(begin(NOW_MS + millis(REBUILD_TIMEOUT) - 1).await, None);
    let latest = begin(NOW_MS + millis(REBUILD_TIMEOUT)).await.unwrap();
    assert!(!finish(evicted, 1).await && !finish(abandoned, 2).await);
    assert!(finish(latest, 3).await && !finish(latest, 4).await);
    assert_eq!(ana.contents().await, (ids(&[3]), id(0)));
}

/// Runs of new posts, some out of order or repeated, with backfills and floors among them.
pub async fn a_slice_has_all_that_was_delivered_above_its_floor(backend: &impl Backend) {
    for (seed, cap) in (0..).zip([1, 7, 9, 40, 800, 9_000]) {
        let timelines = backend.timelines(&settings::Timelines { cap, ..settings() }).await;
        let (ana, mut rng) =
            (Ana::without_timeline(&*timelines).await, fastrand::Rng::with_seed(seed));
        let token = timelines.begin_rebuild(ana.key, NOW_MS).await.unwrap().unwrap();
        let (mut all, mut lowest_floor, mut mark) = (BTreeSet::new(), PostId::ZERO, 0);
        for step in 0..300 {
            let (count, is_backfill) = (rng.usize(..=(cap / 20).max(3)), rng.u8(..8) == 0);
            let range = if is_backfill { 1..mark + 2 } else { mark + 1..mark + 1_000 };
            let mut delivery =
                ana.delivery(&Vec::from_iter((0..count).map(|_| rng.u64(range.clone())))).await;
            mark += 500;
            delivery.to = Mark::through(id(mark));
            delivery.floors.extend((rng.u8(..40) == 0).then(|| (ana.key, id(rng.u64(..mark)))));
            assert!(matches!(ana.send(&delivery).await, Delivered::Applied { .. }));
            all.extend(delivery.inserts.iter().map(|&(_, id)| id));
            lowest_floor = delivery.floors.iter().fold(lowest_floor, |floor, it| floor.max(it.1));
            if step == 5 {
                let rebuilt: Vec<_> = (1..=cap as u64 * 2 / 3).rev().map(id).collect();
                assert!(
                    timelines.finish_rebuild(ana.key, token, &rebuilt, PostId::ZERO).await.unwrap()
                );
                all.extend(rebuilt);
            } else if step > 5 {
                let through = if rng.bool() { Position::MAX } else { id(rng.u64(..mark)) };
                let (span, limit) =
                    (Span { above: id(rng.u64(..mark) / 4), through }, rng.usize(1..cap + 30));
                let slice = timelines.read(ana.key, span, limit, NOW_MS).await.unwrap().unwrap();
                let held = || all.iter().rev().copied().take_while(|&id| id > slice.floor);
                let expected = held().filter(|&id| id > span.above && id <= through).take(limit);
                assert_eq!(slice.ids, Vec::from_iter(expected), "cap {cap}, step {step}");
                if backend.has_heads() && (slice.ids.len() == limit || slice.floor <= span.above) {
                    continue;
                }
                let is_needless = slice.floor > lowest_floor && held().count() < cap - cap / 8;
                assert!(
                    slice.floor >= lowest_floor && held().count() <= cap && !is_needless,
                    "cap {cap}, step {step}"
                );
                lowest_floor = slice.floor;
            }
        }
    }
}

/// For a back end whose timelines do not expire by themselves.
pub async fn idle_timelines_go_and_read_ones_stay(timelines: &dyn Timelines) {
    let ana = Ana::with_timeline(timelines).await;
    timelines.read(ana.key, Span::ALL, 1, NOW_MS + 10).await.unwrap();
    timelines.remove_idle(ana.bucket, NOW_MS + 10).await.unwrap();
    assert_eq!(ana.deliver(&[1]).await, Delivered::Applied { inserted: 1 });
    timelines.remove_idle(ana.bucket, NOW_MS + 11).await.unwrap();
    assert_eq!(ana.slice().await, None);
}
