//! Reposts, quotes, and the lists of who has liked or reposted a post.

use serde_json::{Value, json};

use super::client::{Client, fields};
use super::process::{Folder, Server, eventually, stdout};
use super::streams::Listener;

fn read(reader: &Client, post: &str) -> Value {
    reader.get(&format!("/v1/posts/{post}"))
}

/// Returns the repost's own id.
fn repost(reposter: &Client, post: &str) -> String {
    reposter.done(&format!("PUT /v1/posts/{post}/repost"));
    let me = reposter.get("/v1/me")["id"].take();
    fields(&reposter.get(&format!("/v1/users/{}/posts", me.as_str().unwrap())), "post_id").remove(0)
}

/// The test of the shared stores, which start one server for all of these parts.
pub fn reposts_quotes_and_their_lists_answer_as_documented() {
    let folder = Folder::new();
    let server = folder.serve();
    check_a_repost(&server);
    check_quotes(&server);
    check_lists(&server);
}

#[test]
fn a_repost_is_an_item_of_its_own_and_what_is_done_to_it_reaches_the_original() {
    check_a_repost(&Folder::new().serve());
}

#[test]
fn the_id_of_a_repost_leads_nowhere_from_the_moment_that_its_author_is_erased() {
    let folder = Folder::new();
    let server = folder.serve();
    let [ana, bo, cy] = ["ana", "bo", "cy"].map(|id| server.user(id));
    let original = cy.publish(json!({ "text": "a swim" }));
    let id = repost(&bo, &original);
    let send_both = |method: &str, post: &str| {
        for reaction in ["like", "repost"] {
            ana.done(&format!("{method} /v1/posts/{post}/{reaction}"));
        }
        let post = read(&ana, &original);
        json!([post["liked"], post["reposted"]])
    };
    assert_eq!(send_both("PUT", &id), json!([true, true]));
    assert_eq!(send_both("DELETE", &id), json!([false, false]));

    send_both("PUT", &id);
    bo.done("DELETE /v1/me");
    assert_eq!(send_both("DELETE", &id), json!([true, true]));
    assert_eq!(send_both("DELETE", &original), json!([false, false]));
}

fn check_a_repost(server: &Server) {
    let [ana, bo, cy] = ["ana", "bo", "cy"].map(|id| server.user(id));
    ana.done("PUT /v1/me/following/bo");
    let original = cy.publish(json!({ "text": "a swim", "kind": "swim" }));
    let mut stream = Listener::open(server, "ana", "", "");
    let id = repost(&bo, &original);
    assert_eq!(repost(&bo, &original), id);

    let item = ana.get("/v1/feed/home")["items"][0].take();
    assert_eq!(stream.event().data, item);
    assert_eq!(
        json!(["post_id", "reason", "kind", "text", "repost_count"].map(|field| &item[field])),
        json!([id, "repost", "swim", null, 0])
    );
    assert_eq!((&item["author"]["id"], &item["repost_of"]), (&json!("bo"), &read(&ana, &original)));
    assert_eq!([&ana, &bo].map(|it| read(it, &original)["reposted"].take()), [false, true]);
    assert_eq!(bo.get("/v1/me")["post_count"], 0);

    ana.done(&format!("PUT /v1/posts/{id}/like"));
    let again = repost(&ana, &id);
    let reply = ana.create(json!({ "text": "fast", "reply_to": id })).expect(201);
    let quote = ana.create(json!({ "text": "look", "quote_of": id })).expect(201);
    let targets = [&read(&ana, &again)["repost_of"], &reply["reply_to"], &quote["quote_of"]];
    assert_eq!(targets.map(|it| it["post_id"].as_str().unwrap()), [&original; 3]);
    let counts = || {
        let post = read(&cy, &original);
        json!([post["like_count"], post["reply_count"], post["repost_count"]])
    };
    assert_eq!(counts(), json!([1, 1, 2]));
    let edit = bo.patch(&format!("/v1/posts/{id}"), json!({ "text": "mine" }));
    edit.problem(400, "invalid_request", "id: a repost cannot be edited");

    bo.done(&format!("DELETE /v1/posts/{original}/repost"));
    bo.done(&format!("DELETE /v1/posts/{original}/repost"));
    ana.done(&format!("DELETE /v1/posts/{again}"));
    assert_eq!(counts(), json!([1, 1, 0]));
    ana.call(&format!("GET /v1/posts/{id}")).expect(404);
    assert_ne!(repost(&bo, &original), id);
}

#[test]
fn only_a_post_that_everyone_may_see_can_be_reposted_or_quoted() {
    let folder = Folder::new();
    let server = folder.serve();
    let [ana, bo, shy, admin] =
        [server.user("ana"), server.user("bo"), server.user("shy"), server.admin()];
    ana.done("PUT /v1/me/following/bo");
    ana.done("PUT /v1/me/following/shy");
    shy.patch("/v1/me", json!({ "locked": true })).expect(200);
    admin.send("PUT /v1/admin/channels/club", r#"{"access": "private"}"#).expect(200);
    admin.done("PUT /v1/admin/channels/club/members/ana");
    let for_followers = bo.publish(json!({ "text": "hi", "visibility": "followers" }));
    for post in [
        shy.post("hi"),
        ana.publish(json!({ "text": "hi", "visibility": "private" })),
        ana.publish(json!({ "text": "hi", "channels": ["club"] })),
        ana.publish(json!({ "text": "hi", "reply_to": for_followers })),
        for_followers,
    ] {
        let (route, quote) =
            (format!("PUT /v1/posts/{post}/repost"), json!({ "text": "hi", "quote_of": post }));
        ana.call(&route).problem(403, "not_public", "id: ");
        ana.create(quote.clone()).problem(403, "not_public", "quote_of: ");
        server.user("stranger").call(&route).problem(404, "not_found", "id: ");
        server.user("stranger").create(quote).problem(404, "not_found", "quote_of: ");
    }
}

#[test]
fn a_quote_embeds_one_level_as_its_reader_sees_it() {
    check_quotes(&Folder::new().serve());
}

fn check_quotes(server: &Server) {
    let [di, ed, flo] = ["di", "ed", "flo"].map(|id| server.user(id));
    let first = di.post("first");
    let second = ed.publish(json!({ "text": "second", "quote_of": first }));
    let third = flo.publish(json!({ "text": "third", "quote_of": second }));
    flo.done(&format!("PUT /v1/posts/{first}/like"));
    di.patch(&format!("/v1/posts/{first}"), json!({ "text": "edited" })).expect(200);
    assert_eq!(read(&flo, &second)["quote_of"], read(&flo, &first));
    assert_eq!(read(&flo, &third)["quote_of"]["quote_of"], json!({ "post_id": first }));
    assert_eq!(read(&flo, &repost(&flo, &second))["repost_of"]["quote_of"]["text"], "edited");

    di.done("PUT /v1/me/blocks/flo");
    assert_eq!(read(&flo, &second)["quote_of"], json!({ "post_id": first, "unavailable": true }));
    assert_eq!(read(&ed, &second)["quote_of"]["text"], "edited");
}

#[test]
fn those_who_like_or_repost_are_listed_latest_first_without_the_hidden() {
    check_lists(&Folder::new().serve());
}

fn check_lists(server: &Server) {
    let (author, reader) = (server.user("author"), server.user("reader"));
    let post = author.post("hi");
    for id in ["u3", "blocker", "u1", "blocked", "u4", "u2"] {
        server.user(id).done(&format!("PUT /v1/posts/{post}/like"));
        server.user(id).done(&format!("PUT /v1/posts/{post}/repost"));
    }
    reader.done("PUT /v1/me/blocks/blocked");
    server.user("blocker").done("PUT /v1/me/blocks/reader");
    for (action, list) in [("like", "likes"), ("repost", "reposts")] {
        server.user("u1").done(&format!("DELETE /v1/posts/{post}/{action}"));
        server.user("u1").done(&format!("PUT /v1/posts/{post}/{action}"));
        server.user("u3").done(&format!("PUT /v1/posts/{post}/{action}"));
        let path = format!("/v1/posts/{post}/{list}?limit=1");
        assert_eq!(reader.walk(&path, "id"), ["u1", "u2", "u4", "u3"]);
        assert_eq!(author.walk(&path, "id"), ["u1", "u2", "u4", "blocked", "blocker", "u3"]);
    }
    let cursor = reader.get(&format!("/v1/posts/{post}/likes?limit=1"))["next_cursor"].take();
    let other_list = format!("GET /v1/posts/{post}/reposts?cursor={}", cursor.as_str().unwrap());
    reader.call(&other_list).problem(400, "invalid_cursor", "cursor");
}

/// There are more reposters than one shard of the cache holds, and more rivals than one read of the store returns.
#[test]
fn a_post_with_ten_thousand_reposts_shows_once_and_they_all_go_with_it() {
    const REPOSTS: u64 = 10_000;
    let folder = Folder::new();
    let follows = (0..REPOSTS).step_by(5).map(|n| format!("ana u{n}\n"));
    folder.write("edges", follows.collect::<String>());
    folder.write("posts.csv", "author,created_at,external_id,text\nstar,2020-01-01,hit,hi\n");
    let reposts = (0..REPOSTS).map(|n| format!("u{n},hit,{}\n", 1_700_000_000_000 + n));
    folder.write("reposts.csv", "user,post,created_at\n".to_owned() + &reposts.collect::<String>());
    for line in ["follows edges", "posts posts.csv", "reposts reposts.csv --date-format ms"] {
        folder.run(&format!("import {line}"));
    }
    let server = folder.serve_with(&[("FANLINE_ERASURE_REST", "1ms")]);
    let ana = server.user("ana");
    let check = |expected: &[&str]| {
        let page = ana.get("/v1/feed/home");
        let authors = page["items"].as_array().unwrap().iter().map(|item| &item["author"]["id"]);
        assert_eq!(
            json!([authors.collect::<Vec<_>>(), page["next_cursor"]]),
            json!([expected, null])
        );
    };
    check(&["u0"]);
    server.user("u0").done("DELETE /v1/posts/ext:hit/repost");
    check(&["u5"]);
    server.admin().done("PUT /v1/admin/users/u5/suspension");
    check(&["u10"]);
    assert_eq!(read(&ana, "ext:hit")["repost_count"], REPOSTS - 1);
    let verified = folder.as_operator(&format!("verify --user ana --listen {}", server.address));
    assert!(stdout(verified).starts_with("Equal to the definition: 1 feed with 1 post."));

    let edit = |change| server.user("star").patch("/v1/posts/ext:hit", change);
    edit(json!({ "visibility": "followers" })).expect(200);
    check(&[]);
    edit(json!({ "visibility": "public" })).problem(429, "rate_limited", "visibility: ");

    server.user("star").done("DELETE /v1/posts/ext:hit");
    eventually(|| folder.query::<i64>("SELECT count(*) FROM reposts") == [0]);
    check(&[]);
}

#[test]
fn a_step_of_a_sweep_takes_the_reposts_of_many_posts() {
    let folder = Folder::new();
    let posts = (0..300).map(|n| format!("star,2020-01-01,{n}\n"));
    folder.write(
        "posts.csv",
        "author,created_at,external_id\n".to_owned() + &posts.collect::<String>(),
    );
    let reposts = (0..300).map(|n| format!("fan,{n},2021-01-01\n"));
    folder.write("reposts.csv", "user,post,created_at\n".to_owned() + &reposts.collect::<String>());
    folder.run("import posts posts.csv");
    folder.run("import reposts reposts.csv");
    let server = folder.serve();
    server.user("star").done("DELETE /v1/me");
    eventually(|| folder.query::<i64>("SELECT count(*) FROM reposts") == [0]);
    // The events of one step have the same millisecond, and steps rest for longer than that.
    let steps = "SELECT count(DISTINCT position >> 21) FROM log WHERE kind = 'delete' AND original IS NOT NULL";
    assert_eq!(folder.query::<i64>(steps), [3]);
}
