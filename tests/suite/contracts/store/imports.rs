//! Bulk loading.

use fanline::clock::Clock;
use fanline::model::{Draft, Edge, PostCounts, PostList, PostRef, ProfileEdit, Reaction, Span};
use fanline::store::{Action, ImportPart, Imported, Refusal};

use super::{Backend, Client, keyed, posted};
use crate::support::{
    START_MS, by, dated, delete, draft, edges, follow, import, like, post, profiles, reaction, user,
};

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
    let seen =
        store.post_ids(vec![PostList::own(store.key("bo").await)], Span::ALL, 9).await.unwrap();
    assert_eq!((seen.value[0][0].unix_ms(), seen.value[0][3].unix_ms()), (START_MS, 5));
    let last = store.events().await.pop().unwrap();
    assert!(last.change.name() == "reset" && last.position == seen.log.head);
    assert!(seen.log.head > seen.value[0][0]);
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
    let doomed = store.post_ids(vec![PostList::own(bo)], Span::ALL, 2).await.unwrap().value[0][1];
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
        edges(Edge::Follow, &[("ana", "bo")]),
        ImportPart::Posts(vec![dated("bo", 1, draft("hi", None))]),
    ];
    assert_eq!(import(&*store, Clock::new(|| START_MS), parts).await.added, 0);
    assert_eq!((store.user_key(&user("bo")).await.unwrap(), store.events().await), (None, vec![]));
}

pub async fn imported_replies_find_their_parents_in_any_order(backend: &impl Backend) {
    let store = Client::to(backend).await;
    store.one(keyed("ana", draft("live", Some("live")), None)).await.unwrap();
    let rows = [
        ("c", Some("b"), 3),
        ("b", Some("a"), 1),
        ("a", None, 2),
        ("to live", Some("live"), 4),
        ("orphan", Some("absent"), 5),
        ("under orphan", Some("orphan"), 6),
        ("ring 1", Some("ring 2"), 7),
        ("ring 2", Some("ring 1"), 8),
        ("itself", Some("itself"), 9),
    ];
    let posts = || {
        let posts = rows.map(|(id, parent, created_ms)| {
            let reply_to = parent.map(|id| PostRef::External(id.into()));
            dated("bo", created_ms, Draft { reply_to, ..draft(id, Some(id)) })
        });
        vec![ImportPart::Posts(posts.into())]
    };
    assert_eq!(
        store.load(posts()).await,
        Imported { added: 4, inapplicable: 0, removed: 0, invalid: 5, of_erased_users: 0 }
    );
    assert_eq!(
        store.load(posts()).await,
        Imported { added: 0, inapplicable: 0, removed: 0, invalid: 5, of_erased_users: 0 }
    );
    assert_eq!(store.texts("bo").await, ["to live", "c", "a", "b"]);
    for (reply, parent, author, thread) in
        [("c", "b", "bo", 0), ("b", "a", "bo", 2), ("to live", "live", "ana", 1)]
    {
        let (reply, parent) =
            (store.by_external_id(reply).await, store.by_external_id(parent).await);
        assert_eq!(
            reply.reply_to.map(|(it, author)| (it.post, author)),
            Some((parent.id, user(author)))
        );
        assert_eq!(parent.counts, PostCounts { replies: 1, thread, ..PostCounts::default() });
        assert_eq!(store.reply_ids(parent.id, Span::ALL, 9).await.unwrap(), [reply.id]);
    }
}

pub async fn a_block_wins_over_a_follow_in_either_order(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let lock = Action::SetProfile(ProfileEdit { locked: Some(true), ..ProfileEdit::default() });
    store.all(vec![by("ana", lock), follow("di", "ana"), follow("ed", "ana")]).await;
    let follows =
        || edges(Edge::Follow, &[("ana", "bo"), ("bo", "ana"), ("cy", "ana"), ("di", "ana")]);
    assert_eq!(store.load(vec![follows()]).await.added, 4);
    assert_eq!(
        store.load(vec![edges(Edge::Block, &[("bo", "ana"), ("ana", "ed")])]).await.added,
        2
    );
    assert_eq!(
        store.load(vec![follows()]).await,
        Imported { added: 0, inapplicable: 2, removed: 0, invalid: 0, of_erased_users: 0 }
    );
    assert_eq!((store.counts("ana").await, store.counts("bo").await), ((2, 0, 0), (0, 0, 0)));
    for asked in ["di", "ed"] {
        assert_eq!(
            store.one(by("ana", Action::Accept(user(asked)))).await,
            Err(Refusal::NoSuchRequest)
        );
    }
}

pub async fn imported_likes_and_profiles_overwrite_nothing(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let named =
        |name: &str| ProfileEdit { name: Some(Some(name.into())), ..ProfileEdit::default() };
    let live =
        store.all(["kept", "gone"].map(|id| keyed("bo", draft(id, Some(id)), None)).into()).await;
    let (kept, gone) = (posted(&live[0]), posted(&live[1]));
    store
        .all(vec![
            like("ana", kept),
            delete("bo", gone),
            by("ana", Action::SetProfile(named("Live"))),
        ])
        .await;

    let likes = [("ana", "kept"), ("cy", "kept"), ("cy", "kept"), ("cy", "gone"), ("cy", "absent")];
    let likes = likes.map(|(id, post)| reaction(id, post, None));
    let imported = store.load(vec![ImportPart::Reactions(Reaction::Like, likes.into())]).await;
    assert_eq!(
        imported,
        Imported { added: 1, inapplicable: 1, removed: 0, invalid: 1, of_erased_users: 0 }
    );
    assert_eq!(store.by_external_id("kept").await.counts.likes, 2);

    let rows = || {
        let locked = ProfileEdit { locked: Some(true), ..named("Old") };
        vec![profiles(vec![("ana", locked), ("bo", named("First")), ("bo", named("Second"))])]
    };
    assert_eq!((store.load(rows()).await.added, store.load(rows()).await.added), (2, 0));
    let accounts =
        store.accounts(vec![store.key("ana").await, store.key("bo").await]).await.unwrap();
    assert!(accounts.value.iter().map(|it| it.name.as_deref().unwrap()).eq(["Live", "First"]));
    assert!(accounts.value[0].state.locked, "no request had set it");
}

pub async fn a_post_count_follows_posts_deletes_and_imports(backend: &impl Backend) {
    let (store, mut rng) = (Client::to(backend).await, fastrand::Rng::with_seed(1));
    let (mut live, mut imported) = (Vec::new(), 0);
    for step in 0..300 {
        if step % 100 == 50 {
            let history = vec![dated("bo", START_MS - step, draft("old", None))];
            imported += store.import_all(&[], history).await;
        } else if live.is_empty() || rng.u8(..3) > 0 {
            live.push(posted(&store.one(post("bo", "new")).await));
        } else {
            let id = live.remove(rng.usize(live.len().saturating_sub(8)..live.len()));
            store.all(vec![delete("bo", id), delete("bo", id), post("cy", "other")]).await;
        }
        assert_eq!(store.counts("bo").await.2, live.len() as u64 + imported, "step {step}");
    }
}
