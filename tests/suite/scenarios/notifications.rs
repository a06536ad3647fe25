//! Notifications below thousands of hidden ones.

use fanline::feed::{NotificationPage, NotificationWalk, Requester};
use fanline::model::{Draft, MarkerName, NotificationTypes, PostId};
use fanline::settings::{Limits, Settings};
use fanline::store::{Action, Applied, Rules, Write};
use fanline::write::PostFields;

use crate::support::ground::Kind;
use crate::support::rig::Rig;
use crate::support::{START_MS, by, follow, like, post, publish, user, virtual_time};

async fn commit(rig: &Rig, writes: Vec<Write>) -> Vec<Applied> {
    let commit =
        rig.store().commit(writes, Rules::of(&Settings::default()), START_MS).await.unwrap();
    rig.engine.feed.view.catch_up(commit.events.log.head).await.unwrap();
    commit.outcomes.into_iter().map(Result::unwrap).collect()
}

/// Every page of ana's notifications.
async fn pages(rig: &Rig) -> Vec<NotificationPage> {
    let (ana, mut pages) = (user("ana"), Vec::<NotificationPage>::new());
    let mut walk = Some(NotificationWalk::from_the_top(NotificationTypes::ALL));
    while let Some(next) = walk {
        pages.push(
            rig.engine
                .feed
                .notifications(Requester::in_background(&ana), next, 20)
                .await
                .unwrap()
                .value,
        );
        walk = pages[pages.len() - 1].next.clone();
    }
    pages
}

fn types(pages: &[NotificationPage]) -> Vec<&'static str> {
    pages.iter().flat_map(|page| &page.items).map(|item| item.kind.name()).collect()
}

#[test]
fn groups_below_waves_of_suspended_actors_are_each_shown() {
    virtual_time().block_on(async {
        let rig = Rig::start(Settings::default(), &Kind::embedded()).await;
        let id_of =
            |applied| if let Applied::Posted(it) = applied { it.post.id } else { PostId::ZERO };
        let posts: Vec<_> =
            commit(&rig, vec![post("ana", "hi"); 2]).await.into_iter().map(id_of).collect();
        let all =
            |actor: &str| [like(actor, posts[0]), like(actor, posts[1]), follow(actor, "ana")];
        let bots = || (0..2_700).map(|n| format!("bot{n}"));
        commit(&rig, all("bo").into_iter().chain(bots().flat_map(|bot| all(&bot))).collect()).await;
        commit(
            &rig,
            bots().map(|bot| Write::SetSuspended { user: user(&bot), suspended: true }).collect(),
        )
        .await;
        let pages = pages(&rig).await;
        assert_eq!(types(&pages), ["follow", "like", "like"]);
        assert!(pages.iter().flat_map(|page| &page.items).all(|item| item.actor_count == 1));
    });
}

#[test]
fn a_flood_of_mentions_by_a_blocked_user_can_be_walked_past_and_marked_as_read() {
    virtual_time().block_on(async {
        let rig = Rig::start(Settings::default(), &Kind::embedded()).await;
        let fields = PostFields {
            text: Some("hi".into()),
            mentions: vec![user("ana")],
            ..PostFields::default()
        };
        let mention: Draft = fields.validate(&Limits::default()).unwrap();
        let flood = std::iter::repeat_n(publish("spammer", mention), 6_000);
        commit(&rig, [follow("bo", "ana")].into_iter().chain(flood).collect()).await;
        commit(&rig, vec![by("ana", Action::Block(user("spammer")))]).await;
        let before = pages(&rig).await;
        assert_eq!((before[0].items.len(), types(&before)), (0, vec!["follow"]));

        let mark = by("ana", Action::SetMarker(MarkerName::Notifications, before[0].newest_id));
        commit(&rig, vec![mark]).await;
        assert!(pages(&rig).await.iter().flat_map(|page| &page.items).all(|item| !item.is_unread));
    });
}
