//! Likes, edges and accounts. The model test checks their rules; these check how they are kept.

use fanline::model::{
    Draft, Edge, Edit, MarkerName, PostRef, ProfileEdit, Reaction, Recent, Signal, Visibility,
};
use fanline::store::{Action, Applied, ImportPart, Imported, ReaderLimits, Refusal, Write};

use super::{Backend, Client, keyed, posted, rules};
use crate::support::{
    START_MS, by, dated, delete, draft, edges, follow, like, post, profiles, reaction, reply, user,
};

fn set_locked(id: &str, locked: bool) -> Write {
    by(id, Action::SetProfile(ProfileEdit { locked: Some(locked), ..ProfileEdit::default() }))
}

fn erase(id: &str) -> Write {
    Write::Erase { user: user(id), even_if_suspended: false }
}

pub async fn every_kind_of_event_reads_back_as_it_was_written(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let id = posted(&store.one(keyed("bo", draft("hi", Some("x")), None)).await);
    let edit = Edit { visibility: Some(Visibility::Followers), ..Edit::default() };
    let suspend = |suspended| Write::SetSuspended { user: user("bo"), suspended };
    let writes = vec![
        reply("ana", id, "ho"),
        like("ana", id),
        by("bo", Action::Edit(PostRef::Id(id), edit)),
        set_locked("bo", true),
        follow("ana", "bo"),
        set_locked("bo", false),
        by("ana", Action::Mute(user("bo"))),
        by("ana", Action::Block(user("bo"))),
        suspend(true),
        suspend(false),
        erase("ana"),
        Write::Sweep { rows: 100 },
    ];
    let mut events = Vec::new();
    let marker = |name| by("bo", Action::SetMarker(name, id));
    let later = vec![
        Write::Sweep { rows: 100 },
        marker(MarkerName::Notifications),
        marker(MarkerName::Home),
    ];
    for writes in [writes, later] {
        events.extend(store.commit(writes, rules(), START_MS).await.unwrap().events.value);
    }
    assert_eq!(store.events().await[1..], events);
    assert_eq!(
        events.iter().map(|event| event.change.name()).collect::<Vec<_>>().join(" "),
        "addressed post like edit profile request profile unrequest follow mute unfollow block \
         suspend unsuspend erase delete unlike unblock unmute erased marker marker"
    );
    let (bo, reply) = (store.key("bo").await, events[1].position);
    let names = store.names(vec![bo], vec![id, reply]).await.unwrap();
    assert_eq!(
        (&names.users[&bo], [id, reply].map(|it| names.posts[&it].external_id.as_deref())),
        (&user("bo"), [Some("x"), None])
    );
}

pub async fn a_reader_is_bounded_whatever_they_like_and_block(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let ids: Vec<_> = store.all(vec![post("bo", "hi"); 4]).await.iter().map(posted).collect();
    let mut writes: Vec<_> = ids[1..].iter().map(|&id| like("ana", id)).collect();
    writes.extend(["bo", "cy"].map(|other| by("ana", Action::Mute(user(other)))));
    writes.extend([follow("ana", "bo"), by("ana", Action::Block(user("di")))]);
    writes.push(by("ed", Action::Block(user("ana"))));
    store.all(writes).await;

    let (ana, bo) = (store.key("ana").await, store.key("bo").await);
    let mut blocked = [store.key("di").await, store.key("ed").await];
    blocked.sort();
    let read = async |depth| {
        let limits = ReaderLimits { likes: depth, blocks: depth };
        let reader = store.readers(vec![ana], limits).await.unwrap().value.remove(0);
        (reader.muted, reader.has_all_mutes, reader.blocked, reader.likes)
    };
    let mut muted = [bo, store.key("cy").await];
    muted.sort();
    let likes = Recent { ids: [ids[3], ids[2]].into(), floor: ids[1] };
    assert_eq!(read(2).await, (muted.into(), true, Some(blocked.into()), likes));
    assert_eq!(
        read(1).await,
        ([bo].into(), false, None, Recent { ids: [ids[3]].into(), floor: ids[2] })
    );
    let asked =
        [(ana, ids[0]), (ana, ids[1]), (bo, ids[1])].map(|(user, id)| (user, id, Reaction::Like));
    let liked = store.reacted(asked.into()).await.unwrap();
    assert_eq!(liked.value, [false, true, false]);
}

pub async fn signals_are_those_about_the_newest_posts(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let history = ["cy", "bo", "bo", "di"]
        .into_iter()
        .zip(1..)
        .map(|(author, ms)| dated(author, ms, draft("hi", Some(&ms.to_string()))));
    let past_like = reaction("ana", "3", None);
    store.load(vec![ImportPart::Posts(history.collect())]).await;
    store.load(vec![ImportPart::Reactions(Reaction::Like, vec![past_like])]).await;
    let ids = store.find_posts(["1", "2", "3", "4"].map(Into::into).into()).await.unwrap();
    let ids: Vec<_> = ids.into_iter().flatten().collect();
    let taken_back = posted(&store.one(reply("ana", ids[3], "oops")).await);
    store.all(vec![like("ana", ids[0]), like("ana", ids[3]), delete("ana", taken_back)]).await;
    for (later, parent) in [(1, 1), (2, 1), (3, 0)] {
        store.one_at(reply("ana", ids[parent], "re"), START_MS + later).await.unwrap();
    }
    store
        .all(vec![
            post("ana", "no reply"),
            delete("bo", ids[2]),
            erase("di"),
            Write::Sweep { rows: 9 },
        ])
        .await;

    let (ana, bo) = (store.key("ana").await, store.key("bo").await);
    let mut signals = store.signals(vec![bo, ana], 2).await.unwrap().value;
    signals[1].sort();
    let signal = |post: usize, is_reply, unix_ms, author| Signal {
        post: ids[post],
        is_reply,
        unix_ms,
        author,
    };
    let expected = vec![
        signal(1, true, START_MS + 1, Some(bo)),
        signal(1, true, START_MS + 2, Some(bo)),
        signal(2, false, 3, Some(bo)),
        signal(3, false, START_MS, None),
    ];
    assert_eq!(signals, [Vec::new(), expected]);
}

pub async fn a_key_stands_for_the_post_as_it_was_first_asked_for(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let parent = posted(&store.one(post("cy", "root")).await);
    let ask = |visibility| {
        keyed(
            "bo",
            Draft { visibility, reply_to: Some(PostRef::Id(parent)), ..draft("hi", None) },
            Some("k"),
        )
    };
    let id = posted(&store.one(ask(Some(Visibility::Followers))).await);
    assert_eq!(store.one(ask(None)).await, Err(Refusal::KeyReused));

    let edit = Edit {
        text: Some(Some("ho".into())),
        visibility: Some(Visibility::Public),
        ..Edit::default()
    };
    let edited = store.one(by("bo", Action::Edit(PostRef::Id(id), edit))).await;
    store.one(delete("cy", parent)).await.unwrap();
    assert_eq!(store.one(ask(Some(Visibility::Followers))).await, edited);
}

pub async fn an_import_brings_nothing_of_an_erased_user_back(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let history = |id| {
        let named = format!("{id} 1");
        let answer =
            Draft { reply_to: Some(PostRef::External(named.clone())), ..draft("re", Some(id)) };
        let posts = vec![
            dated(id, 1, draft("bare", None)),
            dated(id, START_MS, draft("named", Some(&named))),
            dated("ana", 3, answer),
        ];
        let profile = ProfileEdit { name: Some(Some("Bo".into())), ..ProfileEdit::default() };
        vec![
            ImportPart::Posts(posts),
            profiles(vec![(id, profile)]),
            edges(Edge::Follow, &[(id, "ana"), ("ana", id)]),
            edges(Edge::Mute, &[("ana", id)]),
        ]
    };
    assert_eq!(store.load(history("bo")).await.added, 7);
    store.all(vec![erase("bo"), erase("unseen")]).await;
    let mut sweeps = 0;
    while store.one(Write::Sweep { rows: 1 }).await != Ok(Applied::Done) {
        sweeps += 1;
    }
    assert_eq!(sweeps, 8, "one for each post, fingerprint and follow, and one to end each erasure");

    for (id, added, of_erased_users) in [("bo", 0, 4), ("unseen", 2, 5)] {
        let imported = store.load(history(id)).await;
        assert_eq!(imported, Imported { added, of_erased_users, ..Imported::default() });
        assert_eq!(store.counts(id).await, (0, 0, 0));
        assert_eq!(store.by_external_id(id).await.reply_to.unwrap().1, user(id));
    }
    let later = dated("bo", START_MS + 1_000, draft("after the erasure", None));
    assert_eq!(store.load(vec![ImportPart::Posts(vec![later])]).await.added, 1);
}

pub async fn what_one_batch_ends_and_makes_again_stays(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let id = posted(&store.one(post("bo", "hi")).await);
    let made = [
        follow("ana", "bo"),
        follow("ana", "cy"),
        like("ana", id),
        by("ana", Action::Block(user("di"))),
        by("ana", Action::Mute(user("bo"))),
    ];
    let ended = [
        Action::Unfollow(user("bo")),
        Action::Unfollow(user("cy")),
        Action::Unlike(PostRef::Id(id)),
        Action::Unblock(user("di")),
        Action::Unmute(user("bo")),
    ];
    store.all([&[set_locked("cy", true)], &made[..]].concat()).await;
    let (ana, limits) = (store.key("ana").await, ReaderLimits { likes: 9, blocks: 9 });
    let before = store.readers(vec![ana], limits).await.unwrap().value;
    let writes = ended.map(|action| by("ana", action)).into_iter().chain(made).collect();
    assert!(store.all(writes).await.iter().all(Result::is_ok));
    assert_eq!(store.readers(vec![ana], limits).await.unwrap().value, before);
    store.one(by("cy", Action::Accept(user("ana")))).await.unwrap();
}
