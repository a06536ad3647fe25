//! Profiles, locked accounts and erasure.

use serde_json::json;

use super::client::fields;
use super::process::{Folder, eventually};

#[test]
pub fn a_profile_shows_on_posts_that_are_already_cached() {
    let folder = Folder::new();
    let server = folder.serve();
    let ana = server.user("ana");
    ana.post("hi");
    let author = || ana.get("/v1/feed/home")["items"][0]["author"].take();
    assert_eq!(author()["name"], json!(null));
    ana.patch(
        "/v1/me",
        json!({ "name": "A \"<b>", "avatar_url": "a.png", "data": { "bio": "x" } }),
    )
    .expect(200);
    let me = ana.patch("/v1/me", json!({ "avatar_url": null })).expect(200);
    assert_eq!((&me["data"], &me), (&json!({ "bio": "x" }), &ana.get("/v1/users/ana")));
    assert_eq!(author(), json!({ "id": "ana", "name": "A \"<b>", "avatar_url": null }));
    for (change, code, words) in [
        (json!({ "locked": null }), "invalid_request", "locked: "),
        (json!({ "id": "bo" }), "invalid_request", "unknown field `id`"),
        (json!({ "name": "a\0" }), "invalid_request", "name: cannot contain"),
        (json!({ "name": "é".repeat(201) }), "limit_exceeded", "limits.name"),
        (json!({ "avatar_url": "a".repeat(2_049) }), "limit_exceeded", "limits.avatar_url"),
        (json!({ "data": { "a": "a".repeat(8_192) } }), "limit_exceeded", "limits.data"),
    ] {
        ana.patch("/v1/me", change).problem(400, code, words);
    }
}

#[test]
pub fn a_locked_account_decides_who_follows() {
    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_LIMITS_FOLLOW_REQUESTS", "4")]);
    let bo = server.user("bo");
    bo.patch("/v1/me", json!({ "locked": true })).expect(200);
    bo.post("hi");
    let ask = |id| server.user(id).call("PUT /v1/me/following/bo");
    for id in ["accepted", "refused", "withdrawn", "waiting", "waiting"] {
        ask(id).expect(202);
    }
    ask("late").problem(409, "too_many_follow_requests", "limits.follow_requests");
    bo.done("PUT /v1/me/followers/accepted");
    bo.done("DELETE /v1/me/followers/refused");
    server.user("withdrawn").done("DELETE /v1/me/following/bo");
    assert_eq!(fields(&bo.get("/v1/me/follow-requests"), "id"), ["waiting"]);
    assert_eq!(server.user("waiting").get("/v1/users/bo")["requested"], true);

    let readers = || {
        let everyone = ["accepted", "refused", "withdrawn", "waiting"].into_iter();
        everyone
            .filter(|id| server.user(id).get("/v1/feed/home")["items"] != json!([]))
            .collect::<Vec<_>>()
    };
    assert_eq!(readers(), ["accepted"]);
    assert_eq!(bo.patch("/v1/me", json!({ "locked": false })).expect(200)["follower_count"], 2);
    bo.done("DELETE /v1/me/followers/accepted");
    assert_eq!(readers(), ["waiting"]);
}

#[test]
fn an_erasure_survives_kill_9_and_leaves_no_word_of_the_user() {
    const WORD: &str = "zanzibar";
    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_ERASURE_REST", "1h")]);
    let (ana, bo) = (server.user("ana"), server.user("bo"));
    let kept = ana.post("innocent");
    bo.patch("/v1/me", json!({ "name": WORD, "avatar_url": WORD, "data": { WORD: 1 } }))
        .expect(200);
    let body = json!({ "text": WORD.repeat(600), "media": [{ "ref": WORD }], "data": { WORD: 1 }, "reply_to": kept });
    let ids: Vec<_> = (0..30)
        .map(|n| bo.header("Idempotency-Key", &format!("{WORD}{n}")).publish(body.clone()))
        .collect();
    bo.patch(&format!("/v1/posts/{}", ids[0]), json!({ "text": WORD })).expect(200);
    bo.done(&format!("DELETE /v1/posts/{}", ids[1]));
    for route in
        [&format!("PUT /v1/posts/{kept}/like"), "PUT /v1/me/following/ana", "PUT /v1/me/blocks/cy"]
    {
        bo.done(route);
    }
    ana.done("PUT /v1/me/following/bo");
    server.user("di").done("PUT /v1/me/blocks/bo");
    let mut unseen = ana.get("/v1/users/nobody");
    unseen["id"] = json!("bo");

    bo.done("DELETE /v1/me");
    assert_eq!(ana.get("/v1/users/bo"), unseen);
    assert_eq!(fields(&ana.get("/v1/feed/home"), "text"), ["innocent"]);
    bo.create(json!({ "text": "hi" })).problem(409, "erasure_in_progress", "erased");
    drop(server);
    assert!(folder.disk().contains(WORD));

    let mut server = folder.serve_with(&[("FANLINE_ERASURE_ROWS", "7")]);
    let (ana, bo) = (server.user("ana"), server.user("bo"));
    eventually(|| bo.call("DELETE /v1/me/mutes/x").status == 204);
    assert_eq!(bo.get("/v1/me"), unseen);
    let (post, me) = (ana.get(&format!("/v1/posts/{kept}")), ana.get("/v1/me"));
    let counts =
        [&post["like_count"], &post["reply_count"], &me["follower_count"], &me["following_count"]];
    assert_eq!(counts, [&json!(0); 4]);
    bo.done("PUT /v1/me/following/cy");
    bo.call("PUT /v1/me/following/di").problem(403, "blocked", "blocks");

    server.process.terminate();
    server.process.0.wait().unwrap();
    assert!(folder.disk().contains("innocent") && !folder.disk().contains(WORD));
    assert_eq!(folder.query::<i64>("SELECT count(fingerprint) FROM posts WHERE deleted"), [0]);
}
