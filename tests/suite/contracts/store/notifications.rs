//! What a store keeps of notifications.

use fanline::model::{NotificationType, NotificationTypes, Position, PostRef, Span};
use fanline::store::Action;

use super::{Backend, Client, posted, rules};
use crate::support::{START_MS, by, follow, like, post, reply, unfollow};

const DAY_MS: u64 = 86_400_000;

pub async fn trimming_removes_old_notifications_a_few_rows_at_a_time(backend: &impl Backend) {
    let store = Client::to(backend).await;
    let id = posted(&store.one(post("ana", "hi")).await);
    let unlike = |actor| by(actor, Action::Unlike(PostRef::Id(id)));
    let fans = ["bo", "cy", "di", "ed", "fay"];
    let mut writes: Vec<_> =
        fans.iter().flat_map(|fan| [like(fan, id), follow(fan, "ana")]).collect();
    writes.extend([reply("bo", id, "ho"), unlike("fay")]);
    store.all(writes).await;
    let later =
        async |writes| drop(store.commit(writes, rules(), START_MS + DAY_MS).await.unwrap());
    later(vec![like("gil", id), like("hal", id)]).await;

    let ana = store.key("ana").await;
    let listed = async || {
        let found = store.notifications(ana, NotificationTypes::ALL, Span::ALL, 9).await.unwrap();
        Vec::from_iter(found.iter().map(|it| (it.kind, it.actor_count)))
    };
    use NotificationType::{Follow, Like, Reply};
    assert_eq!(listed().await, [(Like, 2), (Reply, 1), (Follow, 5), (Like, 4)]);
    let (next_day, mut steps) = (Position::at(START_MS + DAY_MS), 1);
    while store.trim_notifications(next_day, next_day, 3).await.unwrap() {
        steps += 1;
    }
    assert_eq!((listed().await, steps), (vec![(Like, 2)], 4));

    // What was trimmed can still be undone, and doing it again on that day notifies nobody.
    later(vec![
        unlike("bo"),
        like("bo", id),
        unfollow("cy", "ana"),
        follow("cy", "ana"),
        follow("gil", "ana"),
    ])
    .await;
    assert_eq!(listed().await, [(Follow, 1), (Like, 2)]);
}
