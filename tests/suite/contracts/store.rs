//! The contract of [`Store`].

use std::sync::Arc;

use fanline::clock::{Clock, millis};
use fanline::model::{
    AuthorMode, Change, Draft, Event, Lane, Position, PostId, Route, Span, UserKey,
};
use fanline::settings::Settings;
use fanline::store::{
    Applied, DatedPost, IDEMPOTENCY_WINDOW, ImportPart, Outcome, Refusal, Rules, Side, Store, Write,
};
use futures_util::future::join_all;

use crate::support::{START_MS, dated, draft, follow, import, post, unfollow, user};

/// A place for one store's data, which starts out empty.
pub trait Backend {
    /// A connection of its own, as another process or a restarted one would have.
    async fn connect(&self) -> Arc<dyn Store>;
}

/// Takes an expression that makes a [`Backend`].
macro_rules! suite {
    ($name:ident, $make:expr) => {
        $crate::contracts::store::suite!(@ $name, $make;
            a_commit_logs_each_change_and_only_changes,
            positions_rise_across_connections_and_clocks,
            everything_survives_reopening,
            a_refusal_changes_nothing_and_spares_the_batch,
            an_idempotency_key_stands_for_its_post_for_a_day,
            a_delete_hides_the_post_and_keeps_its_external_id,
            reads_say_what_they_saw,
            trimming_says_how_far_it_went,
            followers_come_in_key_order_within_a_total,
            the_route_follows_the_standing,
            profiles_count_and_relate,
            an_import_places_posts_by_date_and_ends_with_a_reset,
            an_import_adds_only_what_is_not_there,
            an_unfinished_import_leaves_nothing,
        );
    };
    (@ $name:ident, $make:expr; $($test:ident,)*) => {
        mod $name {
            $(#[tokio::test]
            async fn $test() {
                $crate::contracts::store::$test(&$make).await;
            })*
        }
    };
}
pub(super) use suite;

struct Client(Arc<dyn Store>);

impl std::ops::Deref for Client {
    type Target = dyn Store;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

fn rules() -> Rules {
    let mut policy = Settings::default().fanout.policy();
    policy.large_followers = 2;
    Rules { policy, max_followees: 3 }
}

fn posted(outcome: &Outcome) -> PostId {
    match outcome {
        Ok(Applied::Posted(post)) => post.id,
        other => panic!("not a post: {other:?}"),
    }
}

fn keyed(author: &str, draft: Draft, key: Option<&str>) -> Write {
    Write::Post { author: user(author), draft, idempotency_key: key.map(Into::into) }
}

fn delete(actor: &str, post: PostId) -> Write {
    Write::Delete { actor: user(actor), post }
}

impl Client {
    async fn to(backend: &impl Backend) -> Self {
        Self(backend.connect().await)
    }

    async fn all(&self, writes: Vec<Write>) -> Vec<Outcome> {
        self.commit(writes, rules(), START_MS).await.unwrap().outcomes
    }

    async fn one_at(&self, write: Write, now_ms: u64) -> Outcome {
        self.commit(vec![write], rules(), now_ms).await.unwrap().outcomes.remove(0)
    }

    async fn one(&self, write: Write) -> Outcome {
        self.one_at(write, START_MS).await
    }

    async fn key(&self, id: &str) -> UserKey {
        self.user_key(&user(id)).await.unwrap().unwrap()
    }

    async fn events(&self) -> Vec<Event> {
        self.log(Span::ALL, 1_000).await.unwrap().value
    }

    /// The author's texts, newest first.
    async fn texts(&self, author: &str) -> Vec<String> {
        let ids = self.post_ids(vec![self.key(author).await], Span::ALL, 100).await.unwrap();
        let posts = self.posts(ids.value.concat()).await.unwrap().value;
        posts.into_iter().map(|post| post.unwrap().content.text.unwrap()).collect()
    }

    /// Followers, followees and posts.
    async fn counts(&self, id: &str) -> (u64, u64, u64) {
        let profile = self.profile(self.key(id).await, None).await.unwrap().unwrap();
        (profile.follower_count, profile.following_count, profile.post_count)
    }

    async fn import_all(&self, follows: &[(&str, &str)], posts: Vec<DatedPost>) -> u64 {
        let follows = follows.iter().map(|(from, to)| (user(from), user(to))).collect();
        let parts = vec![ImportPart::Follows(follows), ImportPart::Posts(posts), ImportPart::End];
        import(&**self, Clock::new(|| START_MS), parts).await
    }
}

pub async fn a_commit_logs_each_change_and_only_changes(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let id = posted(&store.one(post("bo", "hi")).await);
    let changes = [
        follow("ana", "bo"),
        unfollow("ana", "bo"),
        delete("bo", id),
        Write::SetPaused(true),
        Write::SetPaused(false),
    ];
    let twice = changes.into_iter().flat_map(|write| [write.clone(), write]).chain([Write::Reset]);
    let commit = store.commit(twice.collect(), rules(), START_MS).await.unwrap();

    assert_eq!(commit.outcomes, vec![Ok(Applied::Done); 11]);
    let (follower, followee, events) =
        (store.key("ana").await, store.key("bo").await, commit.events);
    assert_eq!(
        events.value.iter().map(|event| event.change).collect::<Vec<_>>(),
        [
            Change::Follow { follower, followee },
            Change::Unfollow { follower, followee },
            Change::Delete { author: followee, post: id },
            Change::Pause,
            Change::Resume,
            Change::Reset,
        ]
    );
    let last = events.value[5].position;
    assert_eq!((commit.after, events.log.head, events.log.last_reset), (id, last, last));
    let span = Span { above: id, through: events.value[3].position };
    assert_eq!(store.log(span, 100).await.unwrap().value, events.value[..4]);
    assert_eq!(store.log(span, 2).await.unwrap().value, events.value[..2]);
}

pub async fn positions_rise_across_connections_and_clocks(backend: &impl Backend) {
    let nodes = [Client::to(backend).await, Client::to(backend).await];
    let commits = (0..40)
        .map(|n| nodes[n % 2].commit(vec![post("bo", "hi")], rules(), START_MS - n as u64 * 1_000));
    let mut commits: Vec<_> = join_all(commits).await.into_iter().map(Result::unwrap).collect();
    commits.sort_by_key(|commit| commit.after);
    let mut head = Position::ZERO;
    for commit in commits {
        assert_eq!(commit.after, head);
        assert!(posted(&commit.outcomes[0]) > head);
        head = commit.events.log.head;
    }
    assert_eq!(nodes[0].counts("bo").await, (0, 0, 40));
}

pub async fn everything_survives_reopening(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let mut rich = draft("ሰላም 🙂 \"'\\", Some("x'1"));
    rich.content.media = Some(r#"[{"ref":"m"}]"#.into());
    rich.content.data = Some(r#"{"z":1.10,"a":"\u0000"}"#.into());
    let outcomes = store.all(vec![keyed("b'o", rich, None), Write::SetPaused(true)]).await;
    let (cursor_key, events) = (store.cursor_key(), store.events().await);
    drop(store);

    let store = Client::to(backend).await;
    let read = store.posts(vec![posted(&outcomes[0])]).await.unwrap();
    assert_eq!(Ok(Applied::Posted(read.value[0].clone().unwrap())), outcomes[0]);
    assert!(read.log.paused);
    assert_eq!((store.cursor_key(), store.events().await), (cursor_key, events));
    assert_ne!(cursor_key, [0; 32]);
}

pub async fn a_refusal_changes_nothing_and_spares_the_batch(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let id = posted(&store.one(keyed("bo", draft("first", Some("x")), None)).await);
    store.all(["a", "b", "c"].map(|followee| follow("ana", followee)).into()).await;
    let before = store.events().await.len();
    let outcomes = store
        .all(vec![
            keyed("new1", draft("second", Some("x")), Some("k")),
            delete("new2", id),
            follow("new3", "new3"),
            follow("ana", "new4"),
            follow("ana", "c"),
            post("bo", "third"),
        ])
        .await;
    let refusals = [
        Refusal::ExternalIdInUse(id),
        Refusal::NotAuthor,
        Refusal::SelfFollow,
        Refusal::TooManyFollowees(3),
    ];
    assert_eq!(outcomes[..4], refusals.map(Err));
    assert_eq!(outcomes[4], Ok(Applied::Done));
    assert_eq!(store.texts("bo").await, ["third", "first"]);
    assert_eq!(store.events().await.len(), before + 1);
    for unmentioned in ["new1", "new2", "new3", "new4"] {
        assert_eq!(store.user_key(&user(unmentioned)).await.unwrap(), None);
    }
}

pub async fn an_idempotency_key_stands_for_its_post_for_a_day(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let retry = || keyed("bo", draft("hi", Some("x")), Some("k"));
    let outcomes = store.all(vec![retry(), retry()]).await;
    let (id, day_later) = (posted(&outcomes[0]), START_MS + millis(IDEMPOTENCY_WINDOW));
    assert_eq!(outcomes[0], outcomes[1]);
    assert_eq!(Client::to(backend).await.one_at(retry(), day_later).await, outcomes[0]);
    for other_body in [draft("ho", Some("x")), draft("hi", Some("y")), draft("hi", None)] {
        assert_eq!(store.one(keyed("bo", other_body, Some("k"))).await, Err(Refusal::KeyReused));
    }
    assert_ne!(posted(&store.one(keyed("cy", draft("hi", None), Some("k"))).await), id);

    store.one(delete("bo", id)).await.unwrap();
    assert_eq!(store.one(retry()).await, Err(Refusal::KeyOfDeletedPost));
    let reuse = || keyed("bo", draft("again", None), Some("k"));
    let again = store.one_at(reuse(), day_later + 1).await;
    assert!(posted(&again) > id);
    assert_eq!(store.one_at(reuse(), day_later + 1).await, again);
}

pub async fn a_delete_hides_the_post_and_keeps_its_external_id(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let named = || keyed("bo", draft("gone", Some("x")), None);
    let outcomes = store.all(vec![named(), post("bo", "kept")]).await;
    let [gone, kept] = [posted(&outcomes[0]), posted(&outcomes[1])];
    store.all(vec![delete("bo", gone), delete("bo", gone), delete("ana", gone)]).await;
    let found = store.posts(vec![kept, Position::MAX, gone]).await.unwrap().value;
    assert_eq!(found.iter().map(Option::is_some).collect::<Vec<_>>(), [true, false, false]);
    assert_eq!(
        (store.texts("bo").await, store.counts("bo").await),
        (vec!["kept".into()], (0, 0, 1))
    );
    assert_eq!(store.one(named()).await, Err(Refusal::ExternalIdInUse(gone)));
}

pub async fn reads_say_what_they_saw(backend: &impl Backend) {
    let (writer, reader) = (Client::to(backend).await, Client::to(backend).await);
    writer.one(post("bo", "first")).await.unwrap();
    let bo = reader.key("bo").await;
    let writing = async {
        for _ in 0..50 {
            writer.one(post("bo", "next")).await.unwrap();
        }
    };
    let reading = async {
        for _ in 0..200 {
            let seen = reader.post_ids(vec![bo; 20], Span::ALL, 1).await.unwrap();
            assert_eq!(seen.value, vec![vec![seen.log.head]; 20]);
        }
    };
    tokio::join!(writing, reading);

    let ids: Vec<_> = reader.events().await.iter().map(|event| event.position).collect();
    let span = Span { above: ids[1], through: ids[4] };
    for (limit, expected) in [(9, vec![ids[4], ids[3], ids[2]]), (1, vec![ids[4]])] {
        let lists =
            reader.post_ids(vec![UserKey::nth(99).unwrap(), bo], span, limit).await.unwrap();
        assert_eq!(lists.value, [vec![], expected]);
    }
}

pub async fn trimming_says_how_far_it_went(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let write = |n: usize| keyed("bo", draft("hi", None), Some(&n.to_string()));
    let ids: Vec<_> = store.all((0..5).map(write).collect()).await.iter().map(posted).collect();
    assert!(store.trim(ids[3], ids[1], 2).await.unwrap());
    assert!(!store.trim(ids[3], ids[1], 2).await.unwrap());
    let log = store.log(Span::ALL, 9).await.unwrap();
    assert_eq!((log.log.trimmed_through, log.value[0].position), (ids[2], ids[3]));
    assert_eq!(posted(&store.one(write(1)).await), ids[1]);

    store.trim(Position::MAX, Position::ZERO, 9).await.unwrap();
    let log = store.log(Span::ALL, 9).await.unwrap();
    assert_eq!((log.log.trimmed_through, log.log.head, log.value), (ids[4], ids[4], vec![]));
    assert!(posted(&store.one(write(0)).await) > ids[4]);
}

pub async fn followers_come_in_key_order_within_a_total(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let mut fans = Vec::new();
    for fan in ["a", "b", "c", "d"] {
        store.all(vec![follow(fan, "bo"), follow(fan, "cy")]).await;
        fans.push(store.key(fan).await);
    }
    fans.sort();
    let (bo, cy) = (store.key("bo").await, store.key("cy").await);
    let followers =
        async |after, limit| store.followers(vec![bo, fans[0], cy], after, limit).await.unwrap();
    assert_eq!(followers(None, 99).await, [&fans[..], &[], &fans[..]]);
    assert_eq!(followers(Some(fans[1]), 5).await, [&fans[2..], &[], &fans[..3]]);
    assert_eq!(followers(None, 4).await, [&fans[..]]);
    let followees = store.followees(vec![bo, fans[0]]).await.unwrap().value;
    assert_eq!(followees, [vec![], vec![bo.min(cy), bo.max(cy)]]);
}

pub async fn the_route_follows_the_standing(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let mode = |author, mode| Write::SetMode { author: user(author), mode };
    store.all(vec![follow("a", "bo"), mode("cy", AuthorMode::Pull)]).await;
    let (bo, cy) = (store.key("bo").await, store.key("cy").await);
    let mut ids = Vec::new();
    for (change, route, pulled_authors) in [
        (follow("a", "bo"), Route::Pushed(Lane::Small), 1),
        (follow("b", "bo"), Route::Pushed(Lane::Large), 1),
        (Write::SetOverThreshold { author: bo, over: true }, Route::Pulled, 2),
        (mode("bo", AuthorMode::Push), Route::Pushed(Lane::Large), 1),
    ] {
        ids.push(posted(&store.all(vec![change, post("bo", "hi")]).await[1]));
        assert_eq!(store.events().await.last().unwrap().change, Change::Post { author: bo, route });
        assert_eq!(store.count_pulled().await.unwrap(), pulled_authors);
    }
    let latest = posted(&store.one(post("cy", "hi")).await);
    assert_eq!(store.last_pulled(9).await.unwrap().value, [(cy, latest), (bo, ids[2])]);
    assert_eq!(store.last_pulled(1).await.unwrap().value, [(cy, latest)]);

    let figures = store.authors(vec![UserKey::nth(99).unwrap(), bo], ids[0]).await.unwrap();
    let standing = figures[0].standing;
    assert_eq!(
        (standing.mode, standing.over_threshold, standing.followers),
        (AuthorMode::Push, true, 2)
    );
    assert_eq!((figures.len(), figures[0].recent_posts), (1, 3));
    assert_eq!(store.followed_authors(None, ids[0], 9).await.unwrap(), figures);
    assert_eq!(store.followed_authors(Some(bo), ids[0], 9).await.unwrap(), []);
}

pub async fn profiles_count_and_relate(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let follows = [("ana", "bo"), ("cy", "bo"), ("di", "bo"), ("cy", "ana"), ("Ana", "bo")];
    store.all(follows.map(|(from, to)| follow(from, to)).into()).await;
    store.all(vec![unfollow("di", "bo"), unfollow("di", "bo"), unfollow("nobody", "bo")]).await;
    assert_eq!((store.counts("bo").await, store.counts("di").await), ((3, 0, 0), (0, 0, 0)));

    let (ana, bo) = (store.key("ana").await, store.key("bo").await);
    let seen = store.profile(bo, Some(ana)).await.unwrap().unwrap();
    assert_eq!((seen.following, seen.followed_by), (true, false));
    let page = async |after, limit| {
        store.neighbours(bo, Side::Followers, Some(ana), after, limit).await.unwrap()
    };
    let all = page(None, 9).await;
    assert!(all.len() == 3 && all.is_sorted_by_key(|(key, _)| *key));
    assert!(all.iter().all(|(_, fan)| fan.followed_by == (fan.id == user("cy"))));
    assert_eq!(page(Some(all[0].0), 1).await, all[1..2]);
    let following = store.neighbours(ana, Side::Following, Some(ana), None, 9).await.unwrap();
    assert_eq!(following, [(bo, seen)]);
}

pub async fn an_import_places_posts_by_date_and_ends_with_a_reset(backend: &impl Backend) {
    let store = Client::to(backend).await;
    store.one_at(post("bo", "live"), START_MS - 10).await.unwrap();
    let rows = [
        ("now", START_MS),
        ("tie 1", 5),
        ("just before", START_MS - 11),
        ("tie 2", 5),
        ("epoch", 0),
    ];
    let posts = rows.map(|(text, created_ms)| dated("bo", created_ms, draft(text, None)));
    let many = ["a", "b", "c", "bo"].map(|followee| ("ana", followee));
    assert_eq!(store.import_all(&many, posts.into()).await, 9);
    assert_eq!(store.import_all(&[], vec![dated("bo", 5, draft("tie 3", None))]).await, 1);

    assert_eq!(
        store.texts("bo").await,
        ["now", "live", "just before", "tie 3", "tie 2", "tie 1", "epoch"]
    );
    assert_eq!((store.counts("ana").await, store.counts("bo").await), ((0, 4, 0), (1, 0, 7)));
    let seen = store.post_ids(vec![store.key("bo").await], Span::ALL, 9).await.unwrap();
    assert_eq!((seen.value[0][0].unix_ms(), seen.value[0][3].unix_ms()), (START_MS, 5));
    assert!(seen.log.last_reset == seen.log.head && seen.log.head > seen.value[0][0]);
}

pub async fn an_import_adds_only_what_is_not_there(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let live = vec![follow("ana", "bo"), keyed("bo", draft("live", Some("x")), None)];
    store.all(live).await;
    let follows = [("ana", "bo"), ("cy", "bo"), ("cy", "bo")];
    let posts = || {
        vec![
            dated("bo", 1, draft("same external id as live", Some("x"))),
            dated("bo", START_MS, draft("live", None)),
            dated("bo", 3, draft("first of its id", Some("y"))),
            dated("bo", 2, draft("second of its id", Some("y"))),
            dated("bo", 4, draft("twice", None)),
            dated("bo", 4, draft("twice", None)),
            dated("cy", 4, draft("twice", None)),
            dated("bo", 5, draft("to be deleted", None)),
        ]
    };
    assert_eq!(store.import_all(&follows, posts()).await, 5);
    let bo = store.key("bo").await;
    let doomed = store.post_ids(vec![bo], Span::ALL, 2).await.unwrap().value[0][1];
    store.one(delete("bo", doomed)).await.unwrap();
    let events = store.events().await;

    assert_eq!(store.import_all(&follows, posts()).await, 0);
    assert_eq!(store.texts("bo").await, ["live", "twice", "first of its id"]);
    assert_eq!((store.counts("bo").await, store.events().await), ((2, 0, 3), events));
    let taken = store.one(keyed("cy", draft("late", Some("y")), None)).await;
    assert!(matches!(taken, Err(Refusal::ExternalIdInUse(_))));
}

pub async fn an_unfinished_import_leaves_nothing(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let parts = vec![
        ImportPart::Follows(vec![(user("ana"), user("bo"))]),
        ImportPart::Posts(vec![dated("bo", 1, draft("hi", None))]),
    ];
    assert_eq!(import(&*store, Clock::new(|| START_MS), parts).await, 0);
    assert_eq!((store.user_key(&user("bo")).await.unwrap(), store.events().await), (None, vec![]));
}
