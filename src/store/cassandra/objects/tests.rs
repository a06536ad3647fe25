//! The lists against a sorted set, under seeded edits.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::page::Shape;
use super::tree::{Bounds, Edits, Tree};
use super::*;
use crate::store::tables::{FOLLOWERS, ORDERS, REPLIES_BY_AUTHOR};

type Entries = BTreeSet<Vec<i64>>;

#[derive(Clone, Default)]
struct Keyspace {
    objects: HashMap<ObjectKey, Arc<Object>>,
    last_page: i64,
}

impl Keyspace {
    /// Runs the code as a read does, loading what it misses. Returns its result, and each round's loads.
    fn run<T>(
        &self,
        mut code: impl FnMut(&mut Objects<'_>) -> Result<T, NoAnswer>,
    ) -> (T, Vec<usize>) {
        let (mut loaded, mut rounds) = (HashMap::default(), Vec::new());
        loop {
            let find = |key: &ObjectKey| loaded.get(key).cloned();
            let mut objects = Objects::new(&find);
            match code(&mut objects) {
                Ok(result) => return (result, rounds),
                Err(NoAnswer::Failed(error)) => panic!("{error}"),
                Err(NoAnswer::NotLoaded) => {
                    let missing = objects.missing;
                    rounds.push(missing.len());
                    loaded.extend(missing.into_iter().map(|key| (key.clone(), self.get(&key))));
                }
            }
        }
    }

    fn get(&self, key: &ObjectKey) -> Stored {
        self.objects.get(key).cloned()
    }

    fn set(&mut self, key: &ObjectKey, stored: Stored) {
        match stored {
            Some(object) => self.objects.insert(key.clone(), object),
            None => self.objects.remove(key),
        };
    }

    fn edit(
        &mut self,
        tree: Tree,
        removed: &Entries,
        added: &Entries,
    ) -> Vec<(ObjectKey, ObjectChange)> {
        let [removed, added] =
            [removed, added].map(|it| Vec::from_iter(it.iter().flatten().copied()));
        let ((rewrites, last_page), _) = self.run(|objects| {
            let mut last_page = self.last_page;
            let edits = Edits { removed: &removed, added: &added };
            Ok((tree.edit(objects, edits, &mut last_page)?, last_page))
        });
        self.last_page = last_page;
        let mut changes = Vec::new();
        for Rewrite { key, before, after } in rewrites {
            assert_eq!(before, self.get(&key));
            self.set(&key, after.clone());
            changes.extend(ObjectChange::between(&key, before, after).map(|change| (key, change)));
        }
        changes
    }

    fn assert_pages_are_bounded_and_filled(&self, list: &List, entries: usize) {
        for object in self.objects.values() {
            let Object::Page(page) = &**object else { panic!("not a page") };
            for level in 0..=page.pointers.len() {
                let shape = Shape::of(list, level);
                assert!(shape.count(page.run(level)) <= shape.capacity());
            }
        }
        let most_pages = 8 + entries * 5 / Shape::of(list, 0).capacity();
        assert!(self.objects.len() <= most_pages, "{} pages for {entries}", self.objects.len());
    }
}

fn some_edits(rng: &mut fastrand::Rng, entries: &Entries, width: usize) -> (Entries, Entries) {
    let (start, count) = (rng.i64(0..100_000), [1, 20, 300, 9_000][rng.usize(..4)]);
    let spread = [count, 100_000][rng.usize(..2)] as i64;
    if rng.u8(..5) < 2 {
        let share = [0.5, 0.98, 1.0][rng.usize(..3)];
        let near = entries.range(vec![start]..).take(count * 2);
        return (near.filter(|_| rng.f32() < share).cloned().collect(), Entries::new());
    }
    let entry = |_| [start + rng.i64(0..spread), rng.i64(0..3)][..width].to_vec();
    (Entries::new(), (0..count).map(entry).filter(|it| !entries.contains(it)).collect())
}

#[test]
fn a_list_equals_a_sorted_set_and_its_changes_can_be_repeated_and_undone() {
    for (seed, order) in (0..4).zip([&FOLLOWERS, &REPLIES_BY_AUTHOR].into_iter().cycle()) {
        let (tree, mut rng) =
            (Tree { list: List::of(order), owner: 7 }, fastrand::Rng::with_seed(seed));
        let (mut keyspace, mut entries) = (Keyspace::default(), Entries::new());
        let mut deepest = 0;
        for _ in 0..12 {
            let (first, mut changes) = (keyspace.clone(), Vec::new());
            // Each object stops at a version of its own, as in a Cassandra that is being written to.
            let mut half_applied = keyspace.clone();
            for _ in 0..5 {
                let (removed, added) = some_edits(&mut rng, &entries, tree.list.width());
                for (key, change) in keyspace.edit(tree, &removed, &added) {
                    if rng.bool() {
                        half_applied.set(&key, keyspace.get(&key));
                    }
                    changes.push((key, change));
                }
                entries.retain(|entry| !removed.contains(entry));
                entries.extend(added);
                keyspace.assert_pages_are_bounded_and_filled(tree.list, entries.len());
                deepest = deepest.max(check_some_ranges(&mut rng, &keyspace, tree, &entries));
            }
            for (key, change) in &changes {
                half_applied.set(key, change.apply(key, half_applied.get(key)));
            }
            assert!(half_applied.objects == keyspace.objects, "seed {seed}");
            for (key, change) in changes.iter().rev() {
                half_applied.set(key, change.undo(key, half_applied.get(key)));
            }
            assert!(half_applied.objects == first.objects, "seed {seed}");
        }
        assert!((3..=12).contains(&deepest), "a read took {deepest} rounds with seed {seed}");
        keyspace.edit(tree, &entries, &Entries::new());
        assert!(keyspace.objects.is_empty());
    }
}

/// Returns the most rounds that one took.
fn check_some_ranges(
    rng: &mut fastrand::Rng,
    keyspace: &Keyspace,
    tree: Tree,
    entries: &Entries,
) -> usize {
    let check = |_| {
        let above = rng.i64(-1..150_000);
        let through = [above + 1, above + 5_000, i64::MAX][rng.usize(..3)];
        let (limit, is_descending) = ([1, 129, 2_000][rng.usize(..3)], rng.bool());
        let bounds = Bounds { above, through, limit: limit as i64, is_descending };
        let within = entries.range(vec![above + 1]..=vec![through, i64::MAX]);
        let expected: Vec<_> = match is_descending {
            true => within.rev().take(limit).flatten().copied().collect(),
            false => within.take(limit).flatten().copied().collect(),
        };
        let (found, rounds) = keyspace.run(|objects| tree.read(objects, bounds));
        assert_eq!(found, expected);
        rounds.len()
    };
    (0..10).map(check).max().unwrap()
}

#[test]
fn the_newest_entries_cost_one_page_to_read_and_one_to_write() {
    let (tree, mut keyspace) = (Tree { list: List::of(&FOLLOWERS), owner: 7 }, Keyspace::default());
    let newest = Bounds { above: -1, through: i64::MAX, limit: 129, is_descending: true };
    let mut writes = 0;
    for id in 0..2_000 {
        writes += keyspace.edit(tree, &Entries::new(), &[vec![id]].into()).len();
        assert_eq!(keyspace.run(|objects| tree.read(objects, newest)).1, [1]);
    }
    assert_eq!(writes, 2_000 + 14);
}

/// The names are stored, so a change to them is a change of the format.
#[test]
fn every_order_has_a_list_that_sorts_as_it_does() {
    for order in ORDERS {
        let list = List::of(order);
        assert!((order.sort.len()..=2).contains(&list.key_width()), "{}", list.name);
    }
    let names: Vec<_> = List::all().map(|list| &*list.name).collect();
    assert_eq!(
        names.join(" "),
        "blocks blocks_by_target channel_follows channel_follows_by_channel channels \
         channels_by_last_pulled channels_pulled_by_mode channels_pulled_by_threshold \
         channels_with_follower_count earlier_actions ended_blocks ended_channel_follows \
         ended_follows ended_follows_by_followee ended_likes ended_members ended_mutes \
         ended_reposts follows follows_by_followee idempotency_keys keys_by_author likes \
         likes_by_time listings log log_by_clock members members_by_channel mutes notifications \
         notifications_by_cause notifications_by_list notified_follows posts posts_by_author \
         posts_by_clock posts_by_parent posts_by_root posts_deleted posts_private posts_replies \
         posts_without_deleted repost_sweeps reposts reposts_by_post reposts_by_time requests \
         requests_by_followee undone_actions undone_by_actor undone_by_recipient users \
         users_by_last_pulled users_erased users_erasing users_pulled_by_mode \
         users_pulled_by_threshold users_with_follower_count users_with_following_count"
    );
}
