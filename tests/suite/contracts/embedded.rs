//! What only SQLite, or only timelines in process, promise.

use fanline::model::{Position, Span, UserKey};
use fanline::settings;
use fanline::store::Rules;
use fanline::store::sqlite::SqliteStore;
use fanline::timelines::memory::MemoryTimelines;
use fanline::timelines::{Bucket, Timelines};
use tempfile::TempDir;

use super::{SqliteFolder, store, timelines};
use crate::support::{like, post, reply};

#[test]
fn sqlite_refuses_newer_and_foreign_data_and_leaves_it_alone() {
    for (is_ours, change, refusal) in [
        (true, "PRAGMA user_version = 99", "format version 99"),
        (false, "CREATE TABLE invoices (id)", "another program's database"),
    ] {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("db");
        if is_ours {
            SqliteStore::open(&path).unwrap();
        }
        rusqlite::Connection::open(&path).unwrap().execute_batch(change).unwrap();
        let before = std::fs::read(&path).unwrap();
        let error = SqliteStore::open(&path).err().unwrap().to_string();
        assert!(error.contains(refusal), "{error}");
        assert!(std::fs::read(&path).unwrap() == before);
    }
}

#[tokio::test]
async fn sqlite_opens_format_1() {
    let folder = SqliteFolder::new();
    let first = concat!(
        include_str!("../../../src/store/sqlite/sql/001_initial.sql"),
        "PRAGMA application_id = 0x46616e6c; PRAGMA user_version = 1;"
    );
    let db = rusqlite::Connection::open(folder.0.path().join("db")).unwrap();
    db.execute_batch(&[first, store::FORMAT_1_ROWS].concat()).unwrap();
    store::check_format_1_rows(&folder).await;
}

#[tokio::test]
async fn sqlite_writes_a_viral_post_once_a_batch() {
    let folder = SqliteFolder::new();
    let store = store::Backend::connect(&folder).await;
    let rules = Rules::of(&settings::Settings::default());
    let id = store.commit(vec![post("bo", "hi")], rules, 1).await.unwrap().events.log.head;
    let db = rusqlite::Connection::open(folder.0.path().join("db")).unwrap();
    let spy = "CREATE TABLE updates (likes, replies); CREATE TRIGGER spy AFTER UPDATE ON posts
        BEGIN INSERT INTO updates VALUES (new.like_count, new.reply_count); END";
    db.execute_batch(spy).unwrap();
    let writes = (0..500).flat_map(|n| [like(&n.to_string(), id), reply("cy", id, "ho")]);
    store.commit(writes.collect(), rules, 1).await.unwrap();
    let updates = db.query_one("SELECT * FROM updates", [], |row| row.try_into());
    assert_eq!(updates, Ok((500, 500)));
}

#[tokio::test]
async fn memory_evicts_the_least_recently_read_whatever_the_clock_says() {
    let (cap, fitting) = (100, 10);
    let memory = (fitting * (cap * 8 + 128) + 400) as u64;
    let timelines = MemoryTimelines::new(&settings::Timelines {
        cap,
        memory,
        buckets: 1,
        ..Default::default()
    });
    timelines.open(Bucket(0), Position::ZERO, Position::ZERO).await.unwrap();
    let ids: Vec<_> = (1..=cap as u64).rev().map(Position::at).collect();
    let readers: Vec<_> = (0..30).map(|n| UserKey::nth(n).unwrap()).collect();
    let exists = async |reader| timelines.read(reader, Span::ALL, 1, 0).await.unwrap().is_some();
    for (&reader, now_ms) in readers.iter().zip((0..1_000).rev()) {
        let token = timelines.begin_rebuild(reader, now_ms).await.unwrap().unwrap();
        assert!(timelines.finish_rebuild(reader, token, &ids, Position::ZERO).await.unwrap());
        assert!(exists(readers[0]).await);
    }
    for (index, &reader) in readers.iter().enumerate().skip(1) {
        assert_eq!(exists(reader).await, index > readers.len() - fitting, "reader {index}");
    }
}

#[tokio::test]
async fn idle_timelines_go_and_read_ones_stay() {
    timelines::idle_timelines_go_and_read_ones_stay(&MemoryTimelines::new(&timelines::settings()))
        .await;
}
