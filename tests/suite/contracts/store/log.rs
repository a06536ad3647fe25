//! Commits, the log, and what the read path and fan-out ask for.

use fanline::clock::millis;
use fanline::model::{
    Access, AuthorMode, Change, ChannelEdit, ChannelId, Draft, Edge, Lane, Position, PostInfo,
    PostList, PostRef, Route, Span, UserKey, UserList,
};
use fanline::store::{Action, Applied, IDEMPOTENCY_WINDOW, ReaderLimits, Refusal, Write};
use futures_util::future::join_all;

use super::{Backend, Client, keyed, posted, rules};
use crate::support::{START_MS, by, delete, draft, follow, post, unfollow, user};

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
            Change::EdgeAdded { edge: Edge::Follow, from: follower, to: followee },
            Change::EdgeRemoved { edge: Edge::Follow, from: follower, to: followee },
            Change::Delete {
                info: PostInfo::plain(followee),
                post: id,
                was_private: false,
                is_takedown: false
            },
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
    let backwards = store.log_backwards(span.through, 2).await.unwrap().value;
    assert_eq!(backwards, [events.value[3], events.value[2]]);
    let never_given_out = UserKey::nth(1_000).unwrap();
    let names = store.names(vec![follower, never_given_out], Vec::new()).await.unwrap();
    assert!(names.users.into_iter().eq([(follower, user("ana"))]));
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
    assert!(
        matches!(&outcomes[0], Ok(Applied::Posted(seen)) if read.value == [Some(seen.post.clone())])
    );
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
            let seen = reader.post_ids(vec![PostList::own(bo); 20], Span::ALL, 1).await.unwrap();
            assert_eq!(seen.value, vec![vec![seen.log.head]; 20]);
        }
    };
    tokio::join!(writing, reading);

    let ids: Vec<_> = reader.events().await.iter().map(|event| event.position).collect();
    let span = Span { above: ids[1], through: ids[4] };
    for (limit, expected) in [(9, vec![ids[4], ids[3], ids[2]]), (1, vec![ids[4]])] {
        let lists = reader
            .post_ids([UserKey::nth(99).unwrap(), bo].map(PostList::own).into(), span, limit)
            .await
            .unwrap();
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
    let followers = async |after, limit| {
        store.followers(vec![bo, fans[0], cy], after, limit).await.unwrap().value
    };
    assert_eq!(followers(None, 99).await, [&fans[..], &[], &fans[..]]);
    assert_eq!(followers(Some(fans[1]), 5).await, [&fans[2..], &[], &fans[..3]]);
    assert_eq!(followers(None, 4).await, [&fans[..]]);
    let followees =
        store.readers(vec![bo, fans[0]], ReaderLimits { likes: 1, blocks: 1 }).await.unwrap().value;
    let followees: Vec<_> = followees.iter().map(|reader| reader.followees.to_vec()).collect();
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
        assert_eq!(
            store.events().await.last().unwrap().change,
            Change::Post { info: PostInfo::plain(bo), route }
        );
        assert_eq!(store.count_pulled().await.unwrap(), pulled_authors);
    }
    let latest = posted(&store.one(post("cy", "hi")).await);
    assert_eq!(store.last_pulled(9).await.unwrap().value, [(cy, latest), (bo, ids[2])]);
    assert_eq!(store.last_pulled(1).await.unwrap().value, [(cy, latest)]);

    let figures = store.authors(vec![UserKey::nth(99).unwrap(), bo], ids[0]).await.unwrap();
    let standing = figures[0].routing;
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
    let seen = store.profile(bo, Some(ana)).await.unwrap();
    assert_eq!((seen.edges.following, seen.edges.followed_by), (true, false));
    let page = async |after, limit| {
        store.neighbours(bo, UserList::Followers, Some(ana), after, limit).await.unwrap()
    };
    let all = page(None, 9).await;
    assert!(all.len() == 3 && all.is_sorted_by_key(|(key, _)| *key));
    assert!(all.iter().all(|(_, fan)| fan.edges.followed_by == (fan.account.id == user("cy"))));
    assert_eq!(page(Some(all[0].0), 1).await, all[1..2]);
    let following = store.neighbours(ana, UserList::Following, Some(ana), None, 9).await.unwrap();
    assert_eq!(following, [(bo, seen)]);
}

pub async fn the_events_of_channels_and_reposts_read_back_as_they_were_written(
    backend: &impl Backend,
) {
    let store = Client::to(backend).await;
    let [club, tag]: [ChannelId; 2] = ["club", "tag"].map(|id| id.parse().unwrap());
    let original = posted(&store.one(post("bo", "hi")).await);
    let to = |channels: &[&ChannelId], created_ms| {
        let channels = channels.iter().copied().cloned().collect();
        keyed(
            "ana",
            Draft { channels, created_ms, kind: "run".parse().ok(), ..draft("ho", None) },
            None,
        )
    };
    let member =
        |is_member| Write::SetMember { channel: club.clone(), user: user("ana"), is_member };
    let private = ChannelEdit { access: Some(Access::Private), ..ChannelEdit::default() };
    let writes = vec![
        Write::SetChannel(club.clone(), private),
        member(true),
        by("ana", Action::FollowChannel(club.clone())),
        to(&[&club], None),
        to(&[&tag], Some(START_MS - 1_000)),
        by("ana", Action::Repost(PostRef::Id(original))),
        member(false),
        Write::TakeDown(PostRef::Id(original)),
    ];
    let mut events = Vec::new();
    for batch in [writes, vec![Write::Sweep { rows: 100 }]] {
        events.extend(store.commit(batch, rules(), START_MS).await.unwrap().events.value);
    }
    assert_eq!(store.events().await[1..], events);
    let (of_channels, others): (Vec<_>, Vec<_>) =
        events.iter().map(|event| event.change).partition(|change| change.precedes_main_event());
    assert_eq!(of_channels.len(), 2);
    assert_eq!(
        others.iter().map(|change| change.name()).collect::<Vec<_>>().join(" "),
        "channel join channel_follow post post repost channel_unfollow leave delete sweep_due unrepost"
    );
}
