//! Channels: who may do what in them, their counts, and their limits.

use serde_json::{Value, json};

use super::client::{Answer, Client, fields};
use super::process::{Folder, Server, eventually, stdout};

fn set_up(server: &Server, channel: &str, change: Value) -> Answer {
    server.admin().send(&format!("PUT /v1/admin/channels/{channel}"), change.to_string())
}

/// The user becomes a member and follows the channel.
fn join(server: &Server, channel: &str, user: &str) {
    server.admin().done(&format!("PUT /v1/admin/channels/{channel}/members/{user}"));
    server.user(user).done(&format!("PUT /v1/me/channels/{channel}"));
}

fn post_to(author: &Client, channels: &[&str]) -> Answer {
    author.create(json!({ "text": "hi", "channels": channels }))
}

/// Its followers, members and posts.
fn counts(server: &Server, channel: &str) -> [u64; 3] {
    let stored = server.admin().get(&format!("/v1/admin/channels/{channel}"));
    ["follower_count", "member_count", "post_count"].map(|field| stored[field].as_u64().unwrap())
}

/// The test of the shared stores, which start one server for all of these parts.
pub fn channels_answer_as_documented() {
    let folder = Folder::new();
    let server = folder.serve();
    check_an_open_channel(&server);
    check_access(&server);
    check_erasure(&server);
    let verified = folder.as_operator(&format!("verify --listen {}", server.address));
    assert!(stdout(verified).starts_with("Equal to the definition"));
}

#[test]
fn a_channel_exists_from_its_first_mention_and_has_a_feed_of_its_own() {
    check_an_open_channel(&Folder::new().serve());
}

fn check_an_open_channel(server: &Server) {
    let [ana, bo] = ["ana", "bo"].map(|id| server.user(id));
    assert_eq!(
        ana.get("/v1/channels/bo"),
        json!({ "id": "bo", "access": "open", "name": null, "data": null, "follower_count": 0,
                "member_count": 0, "post_count": 0, "following": false, "member": false })
    );
    // The channel `bo` has nothing to do with the user `bo`.
    ana.done("PUT /v1/me/channels/bo");
    ana.done("PUT /v1/me/channels/%23r%C3%BCn%2F5k");
    bo.post("not in it");
    let first = post_to(&bo, &["bo", "#rün/5k", "bo"]).expect(201);
    assert_eq!(first["channels"], json!(["bo", "#rün/5k"]));
    assert_eq!(ana.walk("/v1/feed/home?", "reason"), ["channel"]);
    let mut followed = ana.walk("/v1/me/channels?limit=1", "id");
    followed.sort();
    assert_eq!(followed, ["#rün/5k", "bo"]);
    assert_eq!(ana.get("/v1/me")["following_count"], 0);

    let page = ana.get("/v1/channels/bo/posts");
    assert_eq!((&page["items"], &page["newest_id"]), (&json!([first]), &first["post_id"]));
    let later = ["2", "3"].map(|text| bo.publish(json!({ "text": text, "channels": ["bo"] })));
    bo.publish(json!({ "text": "hidden", "channels": ["bo"], "visibility": "followers" }));
    let poll =
        format!("/v1/channels/bo/posts?limit=1&since_id={}", page["newest_id"].as_str().unwrap());
    assert_eq!(ana.walk(&poll, "text"), ["3", "2"]);
    assert_eq!(ana.get(&poll)["newest_id"], later[1]);
    bo.done(&format!("DELETE /v1/posts/{}", later[0]));
    assert_eq!(counts(server, "bo"), [1, 0, 3]);

    set_up(server, "bo", json!({ "name": "Bo's", "data": { "city": "Oslo" } })).expect(200);
    let changed = set_up(server, "bo", json!({ "name": null, "access": "restricted" })).expect(200);
    assert_eq!(json!([changed["name"], changed["data"]]), json!([null, { "city": "Oslo" }]));
    assert_eq!(ana.get("/v1/channels/bo")["following"], true);
}

#[test]
fn access_decides_who_posts_and_reads_and_cannot_expose_old_posts() {
    check_access(&Folder::new().serve());
}

fn check_access(server: &Server) {
    let [member, early] = ["member", "early"].map(|id| server.user(id));
    set_up(server, "news", json!({ "access": "restricted" })).expect(200);
    post_to(&member, &["open", "news"]).problem(403, "not_a_member", "channels[1]: ");
    join(server, "news", "member");
    let news = post_to(&member, &["open", "news"]).expect(201)["post_id"].take();
    let news = news.as_str().unwrap();
    assert_eq!(early.walk("/v1/channels/news/members?", "id"), ["member"]);
    server.admin().done("DELETE /v1/admin/channels/news/members/member");
    let edit = |change| member.patch(&format!("/v1/posts/{news}"), change);
    edit(json!({ "text": "spam" })).problem(403, "not_a_member", "channels[1]: ");
    edit(json!({ "visibility": "followers" })).expect(200);
    edit(json!({ "visibility": "private", "text": "spam" })).expect(200);
    edit(json!({ "visibility": "followers" })).problem(403, "not_a_member", "channels[1]: ");
    // No list shows a private post, so the refusal must name it.
    set_up(server, "news", json!({ "access": "private" })).problem(409, "channel_in_use", news);

    let for_members = json!({ "text": "hi", "channels": ["club"], "visibility": "members" });
    member.create(for_members).problem(400, "invalid_request", "visibility: `members` is only");
    early.done("PUT /v1/me/channels/club");
    join(server, "club", "member");
    set_up(server, "club", json!({ "access": "private" })).expect(200);
    assert_eq!((counts(server, "club"), early.walk("/v1/me/channels?", "id")), ([1, 1, 0], vec![]));
    post_to(&early, &["club"]).problem(404, "not_found", "channels[0]: ");
    post_to(&member, &["club", "open"]).problem(400, "invalid_request", "channels: ");
    let public = json!({ "text": "hi", "channels": ["club"], "visibility": "public" });
    member.create(public).problem(400, "invalid_request", "visibility: ");

    let post = post_to(&member, &["club"]).expect(201);
    let path = format!("/v1/posts/{}", post["post_id"].as_str().unwrap());
    assert_eq!(post["visibility"], "members");
    assert_eq!(member.get("/v1/channels/club/posts")["channel"], member.get("/v1/channels/club"));
    member.patch(&path, json!({ "visibility": "public" })).problem(
        400,
        "invalid_request",
        "visibility: ",
    );
    set_up(server, "club", json!({ "access": "open" })).problem(409, "channel_in_use", "has posts");

    // Replies outlive their root, and must stay among the members when the channel opens.
    let reply = member.publish(json!({ "text": "secret", "reply_to": post["post_id"] }));
    let root = || member.get(&format!("/v1/posts/{reply}/thread"))["root"].take();
    assert_eq!(root(), member.get(&path));
    member.done(&format!("DELETE {path}"));
    assert_eq!(root(), json!({ "post_id": post["post_id"], "unavailable": true }));
    set_up(server, "club", json!({ "access": "open" })).expect(200);
    early.done("PUT /v1/me/channels/club");
    early.call(&format!("GET /v1/posts/{reply}")).expect(404);
}

#[test]
fn an_erasure_takes_its_user_out_of_every_channel() {
    check_erasure(&Folder::new().serve());
}

fn check_erasure(server: &Server) {
    let [leaver, stayer] = ["leaver", "stayer"].map(|id| server.user(id));
    set_up(server, "team", json!({ "access": "private" })).expect(200);
    for (channel, user) in [("team", "leaver"), ("team", "stayer"), ("tag", "leaver")] {
        join(server, channel, user);
    }
    let kept = stayer.post("hi");
    leaver.done(&format!("PUT /v1/posts/{kept}/repost"));
    for channel in ["team", "tag"] {
        post_to(&leaver, &[channel]).expect(201);
    }
    assert_eq!([counts(server, "team"), counts(server, "tag")], [[2, 2, 1], [1, 1, 1]]);

    leaver.done("DELETE /v1/me");
    assert_eq!(stayer.walk("/v1/channels/team/members?", "id"), ["stayer"]);
    assert_eq!(fields(&stayer.get("/v1/feed/home"), "post_id"), [&*kept]);
    eventually(|| server.admin().get("/v1/admin/users/leaver")["erasing"] == false);
    assert_eq!([counts(server, "team"), counts(server, "tag")], [[1, 1, 0], [0, 0, 0]]);
    assert_eq!(stayer.get(&format!("/v1/posts/{kept}"))["repost_count"], 0);
    leaver.call("GET /v1/channels/team").expect(404);
}

#[test]
fn bad_input_names_its_field_and_each_limit_holds() {
    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_LIMITS_FOLLOWEES", "2")]);
    let (ana, admin) = (server.user("ana"), server.admin());
    let names: Vec<_> = (0..11).map(|n| n.to_string()).collect();
    let parent = ana.publish(json!({ "text": "hi", "channels": names[..10] }));
    for (mut body, words) in [
        (json!({ "channels": names }), "channels: a post can name at most 10"),
        (json!({ "channels": ["a", ""] }), "channels[1]: "),
        (json!({ "channels": ["x".repeat(129)] }), "channels[0]: "),
        (json!({ "channels": ["a/.."] }), "channels[0]: "),
        (json!({ "channels": "a" }), "channels: "),
        (json!({ "channels": ["a"], "reply_to": parent }), "channels: a reply takes none"),
        (json!({ "visibility": "members" }), "visibility: "),
    ] {
        body["text"] = json!("hi");
        ana.create(body).problem(400, "invalid_request", words);
    }
    let moved = ana.patch(&format!("/v1/posts/{parent}"), json!({ "channels": [] }));
    moved.problem(400, "invalid_request", "`channels`");
    for (change, code, words) in [
        (json!({ "access": "secret" }), "invalid_request", "access: "),
        (json!({ "access": null }), "invalid_request", "access: "),
        (json!({ "name": "é".repeat(201) }), "limit_exceeded", "limits.name"),
        (json!({ "data": [1] }), "invalid_request", "data: "),
    ] {
        set_up(&server, "a", change).problem(400, code, words);
    }

    ana.done("PUT /v1/me/following/bo");
    join(&server, "a", "ana");
    for route in ["PUT /v1/me/channels/b", "PUT /v1/me/following/cy"] {
        ana.call(route).problem(409, "too_many_followees", "limits.followees");
    }
    join(&server, "a", "ana");
    admin.done("PUT /v1/admin/channels/b/members/ana");
    let third = admin.call("PUT /v1/admin/channels/c/members/ana");
    third.problem(409, "too_many_channels", "limits.followees");
}

#[test]
fn a_large_channel_is_planned_and_pulled_like_a_large_author() {
    let folder = Folder::new();
    let follows = (0..1_001).map(|n| format!("u{n},big\n")).collect::<String>();
    folder.write("follows.csv", "user,channel\n".to_owned() + &follows);
    folder.run("import channel-follows follows.csv");
    let server = folder.serve_with(&[("FANLINE_FANOUT_PULL_FOLLOWERS", "1000")]);
    let closing = set_up(&server, "big", json!({ "access": "private" }));
    closing.problem(409, "channel_in_use", "more than 1000 followers");
    post_to(&server.user("bo"), &["big"]).expect(201);
    assert_eq!(server.admin().get("/v1/admin/channels/big/mode")["effective"], "pull");
    assert_eq!(server.user("u7").walk("/v1/feed/home?", "reason"), ["channel"]);

    let plan = folder.run("plan --json --over 1d --pull-followers 2000");
    let rows = serde_json::from_str::<Value>(&plan).unwrap()["rows"].take();
    let summary = |row: &Value| {
        let writes_a_day = (row["writes_per_second"].as_f64().unwrap() * 86_400.0).round();
        (row["pulled_authors"].as_u64().unwrap(), writes_a_day)
    };
    assert_eq!(summary(&rows[0]), (0, 1_001.0));
}
