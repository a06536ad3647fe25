//! Threads, and posts that are hidden from most readers.

use serde_json::{Value, json};

use super::client::{Client, fields};
use super::operating::Scrape;
use super::process::{Folder, eventually};
use super::streams::Listener;

fn reply(author: &Client, parent: &str, text: &str, visibility: &str) -> String {
    author.publish(json!({ "text": text, "reply_to": parent, "visibility": visibility }))
}

fn sees(viewer: &Client, post: &str) -> bool {
    viewer.call(&format!("GET /v1/posts/{post}")).status == 200
}

fn set_visibility(author: &Client, post: &str, visibility: &str) {
    author.patch(&format!("/v1/posts/{post}"), json!({ "visibility": visibility })).expect(200);
}

#[test]
pub fn a_reply_follows_its_roots_audience_through_every_change() {
    let folder = Folder::new();
    let server = folder.serve();
    let [owner, fan, stranger] = ["owner", "fan", "stranger"].map(|id| server.user(id));
    fan.done("PUT /v1/me/following/owner");
    stranger.done("PUT /v1/me/following/fan");
    let root = owner.publish(json!({ "text": "a run", "visibility": "followers" }));
    let first = reply(&fan, &root, "well done", "public");
    let nested = reply(&fan, &first, "really", "public");
    let check = |expected: bool| {
        assert_eq!([sees(&stranger, &first), sees(&stranger, &nested)], [expected; 2]);
        assert_eq!(stranger.walk("/v1/feed/home?", "text") == ["really"], expected);
        assert_eq!(stranger.walk("/v1/users/fan/posts?", "text").len(), 2 * usize::from(expected));
        assert!(sees(&fan, &nested));
    };
    check(false);
    stranger.call(&format!("PUT /v1/posts/{first}/like")).expect(404);
    stranger.create(json!({ "text": "hi", "reply_to": nested })).expect(404);

    set_visibility(&owner, &root, "public");
    check(true);
    owner.done("PUT /v1/me/blocks/stranger");
    check(true);
    assert!(!sees(&stranger, &root));
    owner.done("DELETE /v1/me/blocks/stranger");
    owner.patch("/v1/me", json!({ "locked": true })).expect(200);
    check(false);
    owner.done(&format!("DELETE /v1/posts/{root}"));
    check(false);

    owner.done("DELETE /v1/me");
    eventually(|| stranger.call("PUT /v1/me/following/owner").status == 204);
    check(false);
}

#[test]
pub fn a_comment_has_the_roots_audience_and_the_roots_author_may_delete_it() {
    let folder = Folder::new();
    let server = folder.serve();
    let [owner, shy, reader] = ["owner", "shy", "reader"].map(|id| server.user(id));
    shy.patch("/v1/me", json!({ "locked": true })).expect(200);
    let root = owner.post("root");
    let (comment, own) =
        (reply(&shy, &root, "comment", "thread"), reply(&shy, &root, "own", "public"));
    assert_eq!([sees(&reader, &comment), sees(&reader, &own)], [true, false]);
    let refusal = owner.create(json!({ "text": "no reply", "visibility": "thread" }));
    refusal.problem(400, "invalid_request", "only a reply");
    let refusal = owner.patch(&format!("/v1/posts/{root}"), json!({ "visibility": "thread" }));
    refusal.problem(400, "invalid_request", "only a reply");

    reader.call(&format!("DELETE /v1/posts/{comment}")).expect(403);
    reader.done("PUT /v1/me/blocks/shy");
    assert!(!sees(&reader, &comment));
    owner.done("PUT /v1/me/blocks/shy");
    [&comment, &own].iter().for_each(|id| owner.done(&format!("DELETE /v1/posts/{id}")));
    assert_eq!([sees(&shy, &comment), sees(&shy, &own)], [false, true]);
}

#[test]
pub fn a_thread_and_its_ancestors_are_listed_across_gaps() {
    let folder = Folder::new();
    let server = folder.serve();
    let (ana, bo) = (server.user("ana"), server.user("bo"));
    let mut chain = vec![ana.post("root")];
    for text in ["deleted", "hidden", "third", "last"] {
        chain.push(reply(&ana, chain.last().unwrap(), text, "public"));
    }
    ana.done(&format!("DELETE /v1/posts/{}", chain[1]));
    set_visibility(&ana, &chain[2], "private");
    for post in [&chain[0], &chain[4]] {
        assert_eq!(bo.walk(&format!("/v1/posts/{post}/thread?limit=1"), "text"), ["third", "last"]);
    }
    let path = format!("/v1/posts/{}/ancestors?limit=3", chain[4]);
    assert!(bo.walk(&path, "post_id").iter().eq(chain[..4].iter().rev()));
    let gap = |id: &String| json!({ "post_id": id, "unavailable": true });
    let items = bo.get(&path)["items"].take();
    assert_eq!([&items[1], &items[2]], [&gap(&chain[2]), &gap(&chain[1])]);
    assert_eq!(
        (&items[0]["reply_to"]["root_id"], &items[0]["thread_count"]),
        (&json!(chain[0]), &Value::Null)
    );

    let counts = || {
        let root = bo.get(&format!("/v1/posts/{}", chain[0]));
        json!([root["reply_count"], root["thread_count"], bo.get("/v1/users/ana")["post_count"]])
    };
    assert_eq!(counts(), json!([0, 2, 3]));
    set_visibility(&ana, &chain[2], "followers");
    assert_eq!(counts(), json!([0, 3, 4]));
}

#[test]
pub fn a_stream_tells_nothing_of_a_thread_that_its_reader_is_not_in() {
    let folder = Folder::new();
    let server = folder.serve();
    let fan = server.user("fan");
    fan.done("PUT /v1/me/following/owner");
    server.user("ana").done("PUT /v1/me/following/fan");
    let root = server.user("owner").publish(json!({ "text": "root", "visibility": "followers" }));
    let mut stream = Listener::open(&server, "ana", "", "");
    let nested = reply(&fan, &reply(&fan, &root, "first", "public"), "nested", "public");
    fan.done(&format!("DELETE /v1/posts/{nested}"));
    fan.post("for everyone");
    assert_eq!(stream.event().data["text"], "for everyone");
}

/// One author's posts, each with a text of so many bytes.
fn posts(count: usize, bytes: usize, more: &Value) -> String {
    let post = |n| {
        let mut post = more.clone();
        (post["created_at"], post["text"]) = (json!("2024-01-02"), json!(format!("{n:bytes$}")));
        format!("{post}\n")
    };
    (0..count).map(post).collect()
}

#[test]
pub fn private_posts_are_no_candidates_for_others() {
    let folder = Folder::new();
    folder.write("f.jsonl", posts(5_500, 1, &json!({ "author": "bo", "visibility": "private" })));
    folder.write("old.csv", "author,created_at,text,external_id\nbo,2024-01-01,old,old");
    ["import posts f.jsonl", "import posts old.csv"].iter().for_each(|line| drop(folder.run(line)));
    let server = folder.serve();
    let (ana, bo) = (server.user("ana"), server.user("bo"));
    ana.done("PUT /v1/me/following/bo");
    let diary = bo.publish(json!({ "text": "diary", "visibility": "private" }));
    eventually(|| {
        let page = ana.get("/v1/feed/home");
        assert_eq!(
            (fields(&page, "text"), &page["next_cursor"]),
            (vec!["old".into()], &Value::Null)
        );
        assert_eq!(page["newest_id"], page["items"][0]["post_id"]);
        page["source"] == "precomputed"
    });
    assert_eq!(fields(&ana.get("/v1/users/bo/posts"), "text"), ["old"]);
    assert_eq!(fields(&bo.get("/v1/feed/home?limit=1"), "text"), ["diary"]);
    set_visibility(&bo, &diary, "public");
    assert_eq!(fields(&ana.get("/v1/feed/home"), "text"), ["diary", "old"]);
}

#[test]
pub fn the_bodies_of_many_hidden_replies_are_not_loaded() {
    const BYTES: usize = 4_000;
    let folder = Folder::new();
    folder.write("root.csv", "author,created_at,text,external_id\nana,2024-01-01,root,root");
    let hidden = json!({ "author": "bo", "visibility": "followers", "reply_to": "root" });
    folder.write("f.jsonl", posts(3_000, BYTES, &hidden));
    ["import posts root.csv", "import posts f.jsonl"]
        .iter()
        .for_each(|line| drop(folder.run(line)));
    let server = folder.serve();
    reply(&server.user("cy"), "ext:root", "at last", "public");
    for path in ["/v1/posts/ext:root/replies", "/v1/posts/ext:root/thread"] {
        assert_eq!(fields(&server.user("ana").get(path), "text"), ["at last"]);
    }
    assert_eq!(server.user("ana").get("/v1/users/bo/posts")["items"], json!([]));
    let loaded = Scrape::of(&server).sum("fanline_memory_bytes part=posts");
    assert!(loaded < (100 * BYTES) as f64, "{loaded}");
}

#[test]
pub fn an_account_is_a_stranger_from_the_start_of_its_erasure_and_its_streams_end() {
    let folder = Folder::new();
    let server =
        folder.serve_with(&[("FANLINE_ERASURE_REST", "1h"), ("FANLINE_ERASURE_ROWS", "1")]);
    let (ana, bo) = (server.user("ana"), server.user("bo"));
    ["one", "two"].iter().for_each(|text| drop(ana.post(text)));
    ana.done("PUT /v1/me/following/bo");
    let mut stream = Listener::open(&server, "ana", "", "");
    ana.done("DELETE /v1/me");
    let post = bo.publish(json!({ "text": "for followers", "visibility": "followers" }));
    assert!(!sees(&ana, &post));
    assert_eq!(ana.get("/v1/feed/home")["items"], json!([]));
    assert_eq!(stream.event().name, "reset");
    let ended =
        std::thread::spawn(move || std::iter::from_fn(|| stream.block()).all(|it| it.is_none()));
    eventually(|| ended.is_finished());
    assert!(ended.join().unwrap());
}

#[test]
fn a_thread_stays_open_only_if_its_author_was_locked_at_none_of_their_erasures() {
    let folder = Folder::new();
    let server = folder.serve();
    let cases = [("never", [false, false]), ("first", [true, false]), ("second", [false, true])];
    let is_open = cases.map(|(id, locks)| {
        let author = server.user(id);
        let reply = reply(&server.user("fan"), &author.post("root"), "hi", "public");
        for locked in locks {
            // It is refused until the earlier erasure has ended.
            eventually(|| author.patch("/v1/me", json!({ "locked": locked })).status == 200);
            author.done("DELETE /v1/me");
        }
        sees(&server.user("stranger"), &reply)
    });
    assert_eq!(is_open, [true, false, false]);
}

#[test]
fn an_erasure_in_a_dump_of_version_1_does_not_open_a_locked_accounts_thread() {
    let (source, folder) = (Folder::new(), Folder::new());
    let server = source.serve();
    let replies = ["open", "locked"].map(|id| {
        let reply = reply(&server.user("fan"), &server.user(id).post("root"), "hi", "public");
        if id == "locked" {
            server.user(id).patch("/v1/me", json!({ "locked": true })).expect(200);
        }
        server.user(id).done("DELETE /v1/me");
        reply
    });
    let as_version_1 = |line: &str| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        line.as_object_mut().unwrap().retain(|field, _| !field.ends_with("_through"));
        // As if ids had been far ahead of the clock.
        if line["erased_at"].is_string() {
            line["erased_at"] = json!("2020-01-01T00:00:00.000Z");
        }
        line.to_string().replace(r#""version":2"#, r#""version":1"#) + "\n"
    };
    eventually(|| !source.run("export").contains(r#""erasing":true"#));
    folder.write("dump", source.run("export").lines().map(as_version_1).collect::<String>());
    folder.run("import dump dump");
    let server = folder.serve();
    assert_eq!(replies.map(|id| sees(&server.user("stranger"), &id)), [true, false]);
}

#[test]
fn a_released_folder_whose_ids_were_ahead_of_the_clock_keeps_an_erased_accounts_thread_closed() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("fanline-data")).unwrap();
    let released = concat!(
        include_str!("../../../src/store/sqlite/sql/001_initial.sql"),
        include_str!("../../../src/store/sqlite/sql/002_ranking.sql"),
        include_str!("../../../src/store/sqlite/sql/003_tuning.sql"),
        "PRAGMA application_id = 0x46616e6c; PRAGMA user_version = 3;
        UPDATE state SET user_count = 2, head = 900 << 21, trimmed_through = 900 << 21;
        INSERT INTO users (key, id, erased_ms, fields_set) VALUES (7, 'locked', 5, 17), (8, 'fan', NULL, 0);
        INSERT INTO posts (id, author, deleted, visibility, fingerprint, text, parent, parent_author)
        VALUES (800 << 21, 7, true, 0, NULL, NULL, NULL, NULL), (900 << 21, 8, false, 0, 1, 'hi', 800 << 21, 7)"
    );
    let db = rusqlite::Connection::open(folder.path("fanline-data/fanline.db")).unwrap();
    db.execute_batch(released).unwrap();
    drop(db);
    let (server, reply) = (folder.serve(), (900_u64 << 21).to_string());
    assert_eq!(["fan", "stranger"].map(|id| sees(&server.user(id), &reply)), [true, false]);
}
