//! What only PostgreSQL, or only Redis, promises.

use std::time::Duration;

use fanline::model::{Lane, Position, Span, UserKey};
use fanline::settings::{self, Settings};
use fanline::store::postgres::PostgresStore;
use fanline::store::{Rules, Store};
use fanline::timelines::redis::RedisTimelines;
use fanline::timelines::{Bucket, Delivery, Mark, Timelines};
use fanline_testbed::{Redis, Signal, signal};
use futures_util::FutureExt;
use tokio_postgres::NoTls;

use crate::support::{like, post, reply, servers};

#[tokio::test]
#[ignore = "needs servers"]
async fn postgres_writes_a_viral_post_once_a_batch() {
    let postgres = servers::postgres();
    let (store, rules) = (
        servers::postgres_store(&postgres.url(), "fanline").await,
        Rules::of(&Settings::default()),
    );
    let id = store.commit(vec![post("bo", "hi")], rules, 1).await.unwrap().events.log.head;
    let spy = "CREATE TABLE updates (likes bigint, replies bigint);
        CREATE RULE spy AS ON UPDATE TO fanline.posts DO ALSO INSERT INTO updates VALUES (new.like_count, new.reply_count)";
    postgres.sql(spy).unwrap();
    let writes = (0..500).flat_map(|n| [like(&n.to_string(), id), reply("cy", id, "ho")]);
    store.commit(writes.collect(), rules, 1).await.unwrap();
    assert_eq!(postgres.sql("SELECT * FROM updates").unwrap(), "500|500");
}

/// One reader with a full timeline, in the only bucket.
async fn one_timeline(redis: &Redis, settings: settings::Timelines) -> (RedisTimelines, UserKey) {
    let settings = settings::Timelines { buckets: 1, ..settings };
    let store_id = tokio::sync::watch::channel("0123456789ab".to_owned()).1;
    let (timelines, ana) = (
        RedisTimelines::connect(&redis.url(), store_id, "family", None, &settings).await.unwrap(),
        UserKey::nth(1).unwrap(),
    );
    timelines.open(Bucket(0), Position::ZERO, Position::at(1_000)).await.unwrap();
    let token = timelines.begin_rebuild(ana, 0).await.unwrap().unwrap();
    let ids: Vec<_> = (1..=settings.cap as u64).rev().map(Position::at).collect();
    assert!(timelines.finish_rebuild(ana, token, &ids, Position::ZERO).await.unwrap());
    (timelines, ana)
}

fn patient() -> settings::Timelines {
    settings::Timelines { timeout: Duration::from_secs(60), ..Default::default() }
}

fn its_key(redis: &Redis) -> String {
    redis.call::<Vec<String>>("KEYS *}?*").unwrap().remove(0)
}

#[tokio::test]
#[ignore = "needs servers"]
async fn a_full_timeline_stays_within_12_bytes_an_entry_and_each_call_is_one_command() {
    let redis = Redis::start(&[]).unwrap();
    let (timelines, ana) = one_timeline(&redis, patient()).await;
    let generation = timelines.state(Bucket(0)).await.unwrap().unwrap().generation;
    redis.call::<()>("CONFIG RESETSTAT").unwrap();
    for n in 1_000..1_250 {
        let [from, to] = [n, n + 1].map(|n| Mark::through(Position::at(n)));
        let (inserts, floors) = (vec![(ana, to.position())], Vec::new());
        let delivery = Delivery {
            bucket: Bucket(0),
            lane: Lane::Small,
            generation,
            from,
            to,
            inserts,
            floors,
        };
        timelines.deliver(&delivery).await.unwrap();
        let entries = timelines.read(ana, Span::ALL, 1_000, 0).await.unwrap().unwrap().ids.len();
        let bytes: usize = redis.call(&format!("MEMORY USAGE {}", its_key(&redis))).unwrap();
        assert!(entries > 700 && bytes <= 12 * entries, "{bytes} bytes for {entries}");
    }
    // The texts of the scripts that deliver and read were each sent once.
    let counts: String = redis.call("INFO commandstats").unwrap();
    assert!(
        counts.contains("cmdstat_evalsha:calls=500,") && counts.contains("cmdstat_eval:calls=2,"),
        "{counts}"
    );
}

#[tokio::test]
#[ignore = "needs servers"]
async fn a_read_renews_a_timeline_and_nothing_else_does() {
    let redis = Redis::start(&[]).unwrap();
    let (timelines, ana) =
        one_timeline(&redis, settings::Timelines { idle: Duration::from_secs(6_400), ..patient() })
            .await;
    let seconds_left = || redis.call::<i64>(&format!("TTL {}", its_key(&redis))).unwrap();
    assert!((6_400..=6_500).contains(&seconds_left()));
    redis.call::<()>(&format!("EXPIRE {} 1000", its_key(&redis))).unwrap();
    let state = timelines.state(Bucket(0)).await.unwrap().unwrap();
    let (from, to, entry) =
        (state.marks.small, Mark::through(Position::at(2_000)), vec![(ana, Position::at(900))]);
    let delivery = Delivery {
        bucket: Bucket(0),
        lane: Lane::Small,
        generation: state.generation,
        from,
        to,
        inserts: entry,
        floors: vec![],
    };
    timelines.deliver(&delivery).await.unwrap();
    assert!((1..=1_000).contains(&seconds_left()));
    timelines.read(ana, Span::ALL, 1, 0).await.unwrap().unwrap();
    assert!((6_400..=6_500).contains(&seconds_left()));
}

#[tokio::test]
#[ignore = "needs servers"]
async fn after_one_deadline_a_frozen_redis_costs_reads_no_waiting() {
    let redis = Redis::start(&[]).unwrap();
    let (timelines, ana) = one_timeline(
        &redis,
        settings::Timelines { timeout: Duration::from_millis(500), ..patient() },
    )
    .await;
    let read = || timelines.read(ana, Span::ALL, 1, 0);
    signal(redis.id().unwrap(), Signal::STOP).unwrap();
    assert!(read().await.unwrap_err().to_string().contains("timelines.timeout"));
    for _ in 0..20 {
        assert!(read().now_or_never().unwrap().is_err());
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    signal(redis.id().unwrap(), Signal::CONT).unwrap();
    let mended = async {
        while read().await.is_err() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), mended).await.unwrap();
}

#[tokio::test]
#[ignore = "needs servers"]
async fn a_node_with_a_lower_cap_reads_all_of_a_longer_timeline() {
    let redis = Redis::start(&[]).unwrap();
    let (_, ana) = one_timeline(&redis, patient()).await;
    let lower = settings::Timelines { cap: 24, buckets: 1, ..patient() };
    let timelines = servers::redis_timelines(&redis.url(), "0123456789ab", &lower).await;
    assert_eq!(timelines.read(ana, Span::ALL, 51, 0).await.unwrap().unwrap().ids.len(), 51);
}

#[tokio::test]
#[ignore = "needs servers"]
async fn a_statement_that_is_given_up_does_not_stay_on_the_server() {
    let postgres = servers::postgres();
    let settings = settings::Store { timeout: Duration::from_secs(4), ..Default::default() };
    let store = PostgresStore::open(&postgres.url(), &settings).await.unwrap();
    let stall = "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); END';
        CREATE TRIGGER stall AFTER INSERT ON fanline.log EXECUTE FUNCTION stall()";
    postgres.sql(stall).unwrap();
    let error =
        store.commit(vec![post("bo", "hi")], Rules::of(&Settings::default()), 1).await.unwrap_err();
    assert!(error.to_string().contains("store.timeout"), "{error}");
    let gone = async {
        while postgres.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'").unwrap()
            != "0"
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), gone).await.unwrap();

    let (locker, connection) = tokio_postgres::connect(&postgres.url(), NoTls).await.unwrap();
    tokio::spawn(connection);
    locker.batch_execute("BEGIN; LOCK fanline.posts").await.unwrap();
    let error = store.posts(vec![Position::MAX]).await.unwrap_err();
    assert!(error.to_string().contains("stays taken"), "{error}");
}

#[tokio::test]
#[ignore = "needs servers"]
async fn postgres_opens_format_1() {
    let postgres = servers::postgres();
    let first = concat!(
        "CREATE SCHEMA fanline; SET search_path = fanline; CREATE TABLE fanline_format AS SELECT 1 AS version;",
        include_str!("../../../src/store/postgres/sql/001_initial.sql"),
    );
    postgres.sql(&[first, super::store::FORMAT_1_ROWS].concat()).unwrap();
    let beside = fanline::store::postgres::PostgresStore::open_read_only(
        &postgres.url(),
        &Default::default(),
    )
    .await;
    assert!(beside.is_err_and(|error| error.to_string().contains("older release")));
    super::store::check_format_1_rows(&postgres).await;
}
