//! The rules on rows in memory.

use std::collections::BTreeMap;

use super::decide;
use crate::model::{Change, ChannelId, Content, Draft, PostId, PostRef, ProfileEdit, UserId};
use crate::settings::Settings;
use crate::store::rounds::Fetched;
use crate::store::tables::{
    Answer, Changes, FOLLOWERS, Key, Lookup, Operation, Range, Source, Table, USERS, Value,
};
use crate::store::{Action, Applied, Committed, LogState, Refusal, Result, Rules, Write, codes};

#[derive(Default)]
struct Memory {
    log: LogState,
    rows: BTreeMap<(&'static str, Key), Vec<Value>>,
}

impl Memory {
    fn rows_of(&self, table: &Table) -> impl Iterator<Item = &Vec<Value>> {
        self.rows.iter().filter(|((name, _), _)| *name == table.name).map(|(_, row)| row)
    }

    fn list(&self, Range { order, partition, above, through, limit }: Range) -> Vec<i64> {
        let number = |row: &[Value], column| order.table.value(row, column).number();
        let rows = self.rows_of(order.table).filter(|row| {
            order.partition.is_none_or(|column| number(row, column) == Some(partition))
                && order.filter.iter().all(|test| test.holds(order.table, row))
        });
        let mut list: Vec<_> = rows.filter_map(|row| number(row, order.sort[0])).collect();
        list.retain(|&entry| above < entry && entry <= through);
        list.sort_by_key(|&entry| if order.is_descending { -entry } else { entry });
        list.into_iter().take(limit as usize).collect()
    }

    fn commit(&mut self, writes: &[Write]) -> (Committed, Changes) {
        let (committed, changes) = decide(self, writes, rules(), NOW_MS).unwrap();
        for change in &changes.rows {
            for row in change.values.chunks(change.values_per_row()) {
                let key = (change.table.name, change.table.key_of(row));
                let old = match change.operation {
                    Operation::Delete => self.rows.remove(&key),
                    _ => self.rows.insert(key, row.into()),
                };
                assert_eq!(old.is_none(), change.operation == Operation::Insert, "{change:?}");
            }
        }
        self.log = committed.events.log;
        (committed, changes)
    }

    fn post(&mut self, author: &str) -> PostId {
        self.commit(&[post(author, None)]).0.events.log.head
    }

    /// How many times a remote store would have to fetch rows for these writes.
    fn rounds(&mut self, writes: &[Write]) -> Vec<Vec<Lookup>> {
        let mut fetched = Fetched::default();
        let mut rounds = Vec::new();
        while fetched.run(|source| decide(source, writes, rules(), NOW_MS + 1)).is_none() {
            let missing: Vec<_> = fetched.missing().collect();
            fetched.add(missing.iter().map(|it| (it.clone(), self.fetch(it.clone()).unwrap())));
            rounds.push(missing);
        }
        rounds
    }
}

impl Source for Memory {
    fn fetch(&mut self, lookup: Lookup) -> Result<Answer> {
        let row = |row: Option<&Vec<Value>>| Answer {
            values: row.cloned().unwrap_or_default(),
            numbers: vec![],
        };
        let numbers = |numbers| Answer { numbers, values: vec![] };
        Ok(match lookup {
            Lookup::LogState => numbers(codes::state_numbers(&self.log).into()),
            Lookup::Range(range) => numbers(self.list(range)),
            Lookup::ByKey(table, key) => row(self.rows.get(&(table.name, key))),
            Lookup::ByAlternateKey(table, key) => row(self
                .rows_of(table)
                .find(|row| table.alternate_key_of(row).as_ref() == Some(&key))),
        })
    }

    fn is_complete(&self) -> bool {
        true
    }
}

const NOW_MS: u64 = 1_800_000_000_000;

fn rules() -> Rules {
    Rules { max_requests: 2, ..Rules::of(&Settings::default()) }
}

fn user(id: &str) -> UserId {
    id.parse().unwrap()
}

fn by(id: &str, action: Action) -> Write {
    Write::By(user(id), action)
}

fn post(author: &str, parent: Option<PostId>) -> Write {
    let draft = Draft {
        content: Content { text: Some("hi".into()), ..Content::default() },
        reply_to: parent.map(PostRef::Id),
        ..Draft::default()
    };
    by(author, Action::Post { draft, idempotency_key: parent.is_none().then(|| "key".into()) })
}

fn follow(follower: &str, followee: &str) -> Write {
    by(follower, Action::Follow(user(followee)))
}

fn lock(id: &str, locked: bool) -> Write {
    by(id, Action::SetProfile(ProfileEdit { locked: Some(locked), ..ProfileEdit::default() }))
}

fn names(committed: &Committed) -> String {
    let names: Vec<_> = committed.events.value.iter().map(|event| event.change.name()).collect();
    names.join(" ")
}

#[test]
fn each_write_sees_those_before_it_in_the_batch() {
    let mut store = Memory::default();
    store.commit(&[lock("ana", true), follow("bo", "ana")]);
    let (committed, _) =
        store.commit(&[follow("cy", "ana"), follow("di", "ana"), lock("ana", false)]);
    let expected = [Ok(Applied::Requested), Err(Refusal::TooManyRequests(2)), Ok(Applied::Done)];
    assert_eq!(committed.outcomes, expected);
    assert_eq!(names(&committed), "request profile unrequest follow unrequest follow");
}

#[test]
fn a_refused_write_changes_nothing() {
    let mut store = Memory::default();
    store.commit(&[by("ana", Action::Block(user("bo")))]);
    let id = store.post("ana");
    let refused = [follow("bo", "ana"), post("bo", Some(id)), follow("new", "new")];
    let (committed, changes) = store.commit(&refused);
    assert!(committed.outcomes.iter().all(|outcome| outcome.is_err()));
    assert!(changes.rows.is_empty() && changes.log.is_none());
}

#[test]
fn a_row_that_many_writes_change_is_written_once() {
    let mut store = Memory::default();
    let id = store.post("ana");
    let likes: Vec<_> =
        (0..50).map(|n| by(&n.to_string(), Action::Like(PostRef::Id(id)))).collect();
    let (_, changes) = store.commit(&likes);
    let posts: Vec<_> = changes.rows.iter().filter(|change| change.table.name == "posts").collect();
    assert_eq!((posts.len(), posts[0].values.len()), (1, posts[0].values_per_row()));
    assert_eq!(posts[0].table.value(&posts[0].values, "like_count"), &Value::Number(50));
}

/// The first round is the one without the write lock.
#[test]
fn the_common_writes_need_two_rounds_of_a_remote_store() {
    let mut store = Memory::default();
    let id = store.post("ana");
    store.commit(&[follow("bo", "cy")]);
    let like = |id_of_user| by(id_of_user, Action::Like(PostRef::Id(id)));
    let writes =
        [post("bo", None), post("bo", Some(id)), like("bo"), like("new"), follow("bo", "ana")];
    assert_eq!(store.rounds(&writes).len(), 2);
}

#[test]
fn a_sweep_goes_on_where_the_last_one_stopped_and_leaves_nothing() {
    let mut store = Memory::default();
    let fans: Vec<_> = (0..25).map(|n| follow(&n.to_string(), "ana")).collect();
    store.commit(&fans);
    store.commit(&[by("ana", Action::Unfollow(user("0"))), by("1", Action::Unfollow(user("ana")))]);
    store.commit(&[Write::Erase { user: user("ana"), even_if_suspended: false }]);
    let mut sweep = || {
        let (committed, _) = store.commit(&[Write::Sweep { rows: 10 }]);
        committed
            .events
            .value
            .iter()
            .filter(|it| matches!(it.change, Change::EdgeRemoved { .. }))
            .count()
    };
    assert_eq!([sweep(), sweep(), sweep()], [10, 10, 4]);
    assert_eq!(store.commit(&[Write::Sweep { rows: 10 }]).0.outcomes, [Ok(Applied::Done)]);
    assert!(store.rows.keys().all(|(table, _)| !table.ends_with("follows")));
}

#[test]
fn one_user_cannot_use_up_the_keys_of_channels() {
    let mut store = Memory::default();
    let channel = |id: &str| ChannelId(user(id));
    let join = |who, id| by(who, Action::FollowChannel(channel(id)));
    store.commit(&[join("ana", "first")]);
    let column = USERS.columns.iter().position(|it| it.name == "channels_created").unwrap();
    let (_, ana) = store.rows.iter_mut().find(|((table, _), _)| *table == USERS.name).unwrap();
    ana[column] = Value::Number(99_999);
    let draft = Draft { channels: vec![channel("new")], ..Draft::default() };
    let (committed, _) = store.commit(&[
        join("ana", "last"),
        join("ana", "new"),
        by("ana", Action::UnfollowChannel(channel("new"))),
        by("ana", Action::Post { draft, idempotency_key: None }),
        join("bo", "new"),
        join("ana", "new"),
    ]);
    let refusals: Vec<_> = committed.outcomes.into_iter().map(|it| it.err()).collect();
    let refused = Some(Refusal::TooManyNewChannels(100_000));
    assert_eq!(refusals, [None, refused, refused, refused, None, None]);
}

#[test]
fn a_remote_store_is_never_asked_for_the_part_of_a_list_that_was_swept() {
    let mut store = Memory::default();
    store.commit(&Vec::from_iter((0..25).map(|n| follow(&n.to_string(), "ana"))));
    store.commit(&[Write::Erase { user: user("ana"), even_if_suspended: false }]);
    store.commit(&[Write::Sweep { rows: 10 }]);
    let lookups = store.rounds(&[Write::Sweep { rows: 10 }]).concat();
    let starts = lookups.iter().filter_map(|lookup| match lookup {
        Lookup::Range(range) if *range.order == FOLLOWERS => Some(range.above),
        _ => None,
    });
    assert!(matches!(Vec::from_iter(starts)[..], [above] if above > 0), "{lookups:?}");
}
