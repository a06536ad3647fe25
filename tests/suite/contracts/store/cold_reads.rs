//! The reads that fill an empty view.

use fanline::model::{Draft, Edit, PostId, PostRef, Visibility};
use fanline::store::{Action, ReaderLimits, Write};

use super::{Backend, Client, keyed, posted};
use crate::support::{START_MS, by, dated, delete, draft, follow, like, post, user};

fn private_post(author: &str) -> Write {
    keyed(author, Draft { visibility: Some(Visibility::Private), ..draft("mine", None) }, None)
}

pub async fn the_newest_posts_are_those_of_every_list_for_others(backend: &impl Backend) {
    let store = Client::to(backend).await;
    assert_eq!(store.count_users().await.unwrap(), 0);
    assert_eq!(store.scan_posts(PostId::MAX, 9).await.unwrap().value, []);

    store.import_all(&[], vec![dated("cy", START_MS / 2, draft("years ago", None))]).await;
    let writes = ["ana", "bo", "ana", "bo"].map(|author| post(author, "hi"));
    let writes = writes.into_iter().chain([private_post("ana"), private_post("bo")]);
    let ids: Vec<_> = store.all(writes.collect()).await.iter().map(posted).collect();
    let set = |author, id, visibility| {
        by(
            author,
            Action::Edit(PostRef::Id(id), Edit { visibility: Some(visibility), ..Edit::default() }),
        )
    };
    let changes = vec![
        delete("bo", ids[1]),
        set("ana", ids[2], Visibility::Private),
        set("bo", ids[5], Visibility::Followers),
    ];
    assert!(store.all(changes).await.iter().all(Result::is_ok));

    let [ana, bo, cy] = [store.key("ana").await, store.key("bo").await, store.key("cy").await];
    let all = store.scan_posts(PostId::MAX, 9).await.unwrap();
    assert_eq!(all.value[..3], [(ids[5], bo), (ids[3], bo), (ids[0], ana)]);
    assert!(
        matches!(all.value[3..], [(id, author)] if id.unix_ms() == START_MS / 2 && author == cy)
    );
    assert_eq!(all.log.head, store.events().await.pop().unwrap().position);
    assert_eq!(store.scan_posts(ids[3], 2).await.unwrap().value, all.value[1..3]);
    assert_eq!(store.count_users().await.unwrap(), 3);
}

pub async fn a_reader_by_name_is_the_reader_by_key_with_their_own_posts(backend: &impl Backend) {
    let (store, limits) = (Client::to(backend).await, ReaderLimits { likes: 9, blocks: 9 });
    let writes = vec![post("bo", "hi"), post("ana", "1"), private_post("ana"), post("ana", "2")];
    let ids: Vec<_> = store.all(writes).await.iter().map(posted).collect();
    store.all(vec![follow("ana", "bo"), like("ana", ids[0])]).await;

    let by_key = store.readers(vec![store.key("ana").await], limits).await.unwrap();
    let by_name = store.reader_named(&user("ana"), limits, 2).await.unwrap();
    assert_eq!(by_name.value, Some((by_key.value[0].clone(), vec![ids[3], ids[2]])));
    assert_eq!(by_name.log.head, by_key.log.head);
    assert_eq!(store.reader_named(&user("nobody"), limits, 2).await.unwrap().value, None);
}
