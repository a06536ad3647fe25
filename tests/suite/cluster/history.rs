//! What clients asked and were told, and whether the feed's definition allows it. It shares no code
//! with the server. Times are ticks of one counter.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// A fact that starts out false. Each change took effect some time between when it was first asked
/// for and when it was acknowledged, and the next was asked for only after that.
#[derive(Clone, Debug, Default)]
pub struct Fact(pub Vec<(RangeInclusive<u64>, bool)>);

impl Fact {
    fn may_be(&self, value: bool, during: &RangeInclusive<u64>) -> bool {
        let settled = self.0.iter().rfind(|(change, _)| change.end() < during.start());
        let overlaps = |change: &RangeInclusive<u64>| {
            change.start() <= during.end() && change.end() >= during.start()
        };
        settled.is_some_and(|(_, it)| *it) == value
            || self.0.iter().any(|(change, it)| *it == value && overlaps(change))
    }
}

#[derive(Clone, Debug)]
pub struct Page {
    pub node: usize,
    pub reader: usize,
    pub during: RangeInclusive<u64>,
    /// The last id of the page before.
    pub below: u64,
    pub since: u64,
    pub limit: usize,
    pub ids: Vec<u64>,
    pub has_more: bool,
    pub is_precomputed: bool,
    pub is_stale: bool,
}

#[derive(Default)]
pub struct History {
    /// By id: its author, and whether it exists.
    pub posts: BTreeMap<u64, (usize, Fact)>,
    /// Whether a reader follows an author, and neither a mute nor a block is in the way.
    pub hears: BTreeMap<(usize, usize), Fact>,
    pub pages: Vec<Page>,
    /// The node and status of each answer that was no success, with 0 for no answer.
    pub failed_reads: Vec<(usize, u16)>,
    pub failed_writes: Vec<(usize, u16)>,
}

impl History {
    pub fn failures(&self) -> impl Iterator<Item = (usize, u16)> {
        self.failed_reads.iter().chain(&self.failed_writes).copied()
    }

    /// A stale page reflects at least what the last fresh one of its node had to.
    fn reflects(&self, page: &Page) -> u64 {
        if !page.is_stale {
            return *page.during.start();
        }
        let is_earlier = |it: &&Page| it.node == page.node && it.during.end() < page.during.start();
        self.pages
            .iter()
            .filter(is_earlier)
            .filter(|it| !it.is_stale)
            .map(|it| *it.during.start())
            .max()
            .unwrap_or(0)
    }

    pub fn check(&self, page: &Page) -> Result<(), String> {
        let during = &(self.reflects(page)..=*page.during.end());
        let never = Fact::default();
        let facts = |(author, exists): &'_ (usize, Fact)| {
            [exists.clone(), self.hears.get(&(page.reader, *author)).unwrap_or(&never).clone()]
        };
        if ![&[page.below], &page.ids[..], &[page.since]]
            .concat()
            .is_sorted_by(|one, next| one > next)
        {
            return Err("repeats a post, or is out of order".into());
        }
        if page.ids.len() > page.limit || page.has_more && page.ids.len() < page.limit {
            return Err("is too long, or not full although it is not the last".into());
        }
        for id in &page.ids {
            let post = self.posts.get(id).ok_or(format!("shows {id}, which nobody was told of"))?;
            if !facts(post).iter().all(|fact| fact.may_be(true, during)) {
                return Err(format!("shows {id}, which is hidden: {:?}", facts(post)));
            }
        }
        let lowest = page.ids.last().filter(|_| page.has_more).copied().unwrap_or(page.since + 1);
        for (id, post) in
            self.posts.range(lowest..page.below).filter(|(id, _)| !page.ids.contains(id))
        {
            // A poll never returns to a post below one that it has shown.
            let [exists, hears] = facts(post);
            let is_overtaken = exists.0.len() == 1 && page.ids.first() > Some(id);
            if !hears.may_be(false, during) && (is_overtaken || !exists.may_be(false, during)) {
                return Err(format!("skips {id}: {:?}", facts(post)));
            }
        }
        Ok(())
    }
}

#[test]
fn the_check_allows_a_race_and_no_gap_repeat_or_leak() {
    let mut history = History::default();
    history.hears.insert((0, 0), Fact(vec![(1..=2, true), (30..=40, false)]));
    for (id, changes) in [
        (1, vec![(3..=4, true), (7..=8, false)]),
        (2, vec![(5..=6, true)]),
        (3, vec![(10..=20, true)]),
    ] {
        history.posts.insert(id, (0, Fact(changes)));
    }
    for (during, ids, is_right) in [
        (11..=12, vec![2], true),
        (11..=12, vec![3, 2], true),
        (11..=12, vec![3], false),
        (11..=12, vec![2, 1], false),
        (11..=12, vec![2, 2], false),
        (9..=9, vec![3, 2], false),
        (21..=22, vec![2], false),
        (35..=45, vec![3, 2], true),
        (41..=42, vec![3], false),
    ] {
        let (below, limit, has_more, is_precomputed, is_stale) = (9, 5, false, true, false);
        let page = Page {
            node: 0,
            since: 0,
            reader: 0,
            during,
            below,
            limit,
            ids,
            has_more,
            is_precomputed,
            is_stale,
        };
        assert_eq!(history.check(&page).is_ok(), is_right, "{page:?}");
    }
}
