//! The contract of [`Store`].

pub mod cold_reads;
pub mod imports;
pub mod log;
pub mod notifications;
pub mod people;

use std::sync::Arc;

use fanline::clock::Clock;
use fanline::model::{Draft, Edge, Event, Post, PostId, PostList, Rollout, Span, UserKey};
use fanline::settings::Settings;
use fanline::store::{
    Action, Applied, DatedPost, ImportPart, Imported, Outcome, Rules, Store, WithLogState, Write,
};

use crate::support::{START_MS, by, edges, import, user};

/// A place for one store's data, which starts out empty.
pub trait Backend {
    /// A connection of its own, as another process or a restarted one would have.
    async fn connect(&self) -> Arc<dyn Store>;
}

/// Takes an expression that makes a [`Backend`], and an attribute for each test.
macro_rules! suite {
    ($name:ident, $make:expr, $attribute:meta) => {
        $crate::contracts::store::suite!(@ $name, $make, $attribute;
            log::a_commit_logs_each_change_and_only_changes,
            log::positions_rise_across_connections_and_clocks,
            log::everything_survives_reopening,
            log::a_refusal_changes_nothing_and_spares_the_batch,
            log::an_idempotency_key_stands_for_its_post_for_a_day,
            log::a_delete_hides_the_post_and_keeps_its_external_id,
            log::reads_say_what_they_saw,
            log::trimming_says_how_far_it_went,
            log::followers_come_in_key_order_within_a_total,
            log::the_route_follows_the_standing,
            log::profiles_count_and_relate,
            cold_reads::the_newest_posts_are_those_of_every_list_for_others,
            cold_reads::a_reader_by_name_is_the_reader_by_key_with_their_own_posts,
            imports::a_post_count_follows_posts_deletes_and_imports,
            imports::an_import_places_posts_by_date_and_ends_with_a_reset,
            imports::an_import_adds_only_what_is_not_there,
            imports::an_unfinished_import_leaves_nothing,
            imports::imported_replies_find_their_parents_in_any_order,
            imports::a_block_wins_over_a_follow_in_either_order,
            imports::imported_likes_and_profiles_overwrite_nothing,
            log::the_events_of_channels_and_reposts_read_back_as_they_were_written,
            people::every_kind_of_event_reads_back_as_it_was_written,
            notifications::trimming_removes_old_notifications_a_few_rows_at_a_time,
            people::a_reader_is_bounded_whatever_they_like_and_block,
            people::what_one_batch_ends_and_makes_again_stays,
            people::signals_are_those_about_the_newest_posts,
            people::a_key_stands_for_the_post_as_it_was_first_asked_for,
            people::an_import_brings_nothing_of_an_erased_user_back,
        );
    };
    (@ $name:ident, $make:expr, $attribute:meta; $($part:ident::$test:ident,)*) => {
        mod $name {
            $(#[tokio::test]
            #[$attribute]
            async fn $test() {
                $crate::contracts::store::$part::$test(&$make).await;
            })*
        }
    };
}
pub(super) use suite;

/// For either store: `ana` likes a post by `bo`, and has replied to it.
pub const FORMAT_1_ROWS: &str = "
    INSERT INTO users (key, id) VALUES (1, 'ana'), (2, 'bo');
    INSERT INTO posts (id, author, visibility, fingerprint, text, parent, parent_author)
    VALUES (5 << 21, 2, 0, 0, 'hi', NULL, NULL), (7 << 21, 1, 0, 0, 'ho', 5 << 21, 2);
    INSERT INTO likes (actor, post) VALUES (1, 5 << 21);";

pub async fn check_format_1_rows(backend: &impl Backend) {
    let store = Client::to(backend).await;
    assert_eq!([store.texts("bo").await, store.texts("ana").await], [["hi"], ["ho"]]);
    let WithLogState { log, value } = store.signals(vec![store.key("ana").await], 9).await.unwrap();
    let mut signals: Vec<_> = value[0].iter().map(|it| (it.is_reply, it.unix_ms)).collect();
    signals.sort();
    assert_eq!((signals, log.rollout), (vec![(false, 5), (true, 7)], Rollout::default()));
}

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
    Rules { policy, max_followees: 3, max_requests: 2 }
}

fn posted(outcome: &Outcome) -> PostId {
    match outcome {
        Ok(Applied::Posted(seen)) => seen.post.id,
        other => panic!("not a post: {other:?}"),
    }
}

fn keyed(author: &str, draft: Draft, key: Option<&str>) -> Write {
    by(author, Action::Post { draft, idempotency_key: key.map(Into::into) })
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
        let ids = self
            .post_ids(vec![PostList::own(self.key(author).await)], Span::ALL, 100)
            .await
            .unwrap();
        let posts = self.posts(ids.value.concat()).await.unwrap().value;
        posts.into_iter().map(|post| post.unwrap().content.text.unwrap()).collect()
    }

    /// Followers, followees and posts.
    async fn counts(&self, id: &str) -> (u64, u64, u64) {
        let profile = self.profile(self.key(id).await, None).await.unwrap();
        (profile.follower_count, profile.following_count, profile.post_count)
    }

    async fn import_all(&self, follows: &[(&str, &str)], posts: Vec<DatedPost>) -> u64 {
        self.load(vec![edges(Edge::Follow, follows), ImportPart::Posts(posts)]).await.added
    }

    async fn load(&self, mut parts: Vec<ImportPart>) -> Imported {
        parts.push(ImportPart::End);
        import(&**self, Clock::new(|| START_MS), parts).await
    }

    async fn by_external_id(&self, id: &str) -> Post {
        let id = self.find_posts(vec![id.into()]).await.unwrap()[0].unwrap();
        self.posts(vec![id]).await.unwrap().value.remove(0).unwrap()
    }
}
