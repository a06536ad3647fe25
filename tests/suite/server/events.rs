use serde_json::json;

use super::client::fields;
use super::process::{Folder, eventually};

#[test]
pub fn the_log_comes_in_order_as_ids() {
    let folder = Folder::new();
    let server = folder.serve();
    let (admin, bo) = (server.admin(), server.user("bo"));
    assert_eq!(admin.get("/v1/admin/events"), json!({ "items": [], "next_after": "0" }));
    let root = admin.publish(json!({ "text": "words", "external_id": "x" }));
    bo.done("PUT /v1/me/following/root");
    let reply = bo.publish(json!({ "text": "words", "reply_to": root }));
    bo.done("PUT /v1/posts/ext:x/like");
    admin.patch("/v1/posts/ext:x", json!({ "text": "more words" })).expect(200);
    admin.done("DELETE /v1/posts/ext:x");

    let (mut events, mut after) = (Vec::new(), "0".to_owned());
    for expected in [4, 2, 0] {
        let page = admin.get(&format!("/v1/admin/events?limit=4&after={after}"));
        assert!(fields(&page, "position").len() == expected && !page.to_string().contains("words"));
        events.extend(page["items"].as_array().unwrap().clone());
        after = page["next_after"].as_str().unwrap().into();
    }
    assert_eq!((&events[0]["position"], &events[5]["position"]), (&json!(root), &json!(after)));
    let ids = ["type", "user_id", "target_id", "post_id", "external_id", "reply_to"];
    assert_eq!(
        json!(events.iter().map(|event| ids.map(|field| &event[field])).collect::<Vec<_>>()),
        json!([
            ["post", "root", null, root, "x", null],
            ["follow", "bo", "root", null, null, null],
            ["post", "bo", "root", reply, null, root],
            ["like", "bo", "root", root, "x", null],
            ["edit", "root", null, root, "x", null],
            ["delete", "root", null, root, "x", null],
        ])
    );
}

#[test]
fn the_log_tells_of_channels_reposts_and_quotes_with_one_event_for_each_post() {
    let folder = Folder::new();
    let server = folder.serve();
    let (admin, ana, bo) = (server.admin(), server.user("ana"), server.user("bo"));
    admin.send("PUT /v1/admin/channels/a", r#"{"name": "A"}"#).expect(200);
    admin.done("PUT /v1/admin/channels/a/members/ana");
    ana.done("PUT /v1/me/channels/a");
    let post = bo.publish(json!({ "text": "hi", "kind": "run", "channels": ["a", "b"] }));
    let quote = ana.publish(json!({ "text": "hi", "quote_of": post }));
    ana.done(&format!("PUT /v1/posts/{post}/repost"));
    let repost = fields(&ana.get("/v1/users/ana/posts"), "post_id").remove(0);
    ana.done(&format!("DELETE /v1/posts/{post}/repost"));
    ana.done("DELETE /v1/me/channels/a");
    admin.done("DELETE /v1/admin/channels/a/members/ana");

    let (mut events, mut after) = (Vec::new(), json!("0"));
    // With pages of one, a page begins within the events that a post has for its channels.
    loop {
        let mut page =
            admin.get(&format!("/v1/admin/events?limit=1&after={}", after.as_str().unwrap()));
        let Some(event) = page["items"].get(0) else { break };
        let ids = "type user_id target_id post_id repost_of quote_of kind channels channel_id";
        events.push(json!(ids.split(' ').map(|field| &event[field]).collect::<Vec<_>>()));
        after = page["next_after"].take();
    }
    assert_eq!(
        json!(events),
        json!([
            ["channel", null, null, null, null, null, null, [], "a"],
            ["join", "ana", null, null, null, null, null, [], "a"],
            ["channel_follow", "ana", null, null, null, null, null, [], "a"],
            ["post", "bo", null, post, null, null, "run", ["a", "b"], null],
            ["post", "ana", null, quote, null, post, null, [], null],
            ["repost", "ana", "bo", repost, post, null, "run", [], null],
            ["unrepost", "ana", "bo", repost, post, null, "run", [], null],
            ["channel_unfollow", "ana", null, null, null, null, null, [], "a"],
            ["leave", "ana", null, null, null, null, null, [], "a"],
        ])
    );
}

#[test]
pub fn a_wait_ends_with_an_event_with_its_time_or_with_the_server() {
    let folder = Folder::new();
    let server = folder.serve();
    let admin = server.admin();
    let wait = |query: &str| admin.get(&format!("/v1/admin/events?{query}"));
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| wait("after=0&wait=60"));
        assert_eq!(wait("after=0&wait=1")["items"], json!([]));
        let id = admin.post("hi");
        assert_eq!(fields(&waiting.join().unwrap(), "post_id"), [&*id]);

        let query = format!("after={id}&wait=");
        let longest = format!("{query}60");
        let waiting = scope.spawn(move || wait(&longest));
        wait(&format!("{query}1"));
        server.process.terminate();
        assert_eq!(waiting.join().unwrap(), json!({ "items": [], "next_after": id }));
    });
}

#[test]
pub fn a_position_behind_the_trimmed_log_is_gone() {
    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_LOG_RETENTION", "20ms")]);
    let admin = server.admin();
    let ids = ["a", "b"].map(|text| admin.post(text));
    let empty = json!({ "items": [], "next_after": ids[1] });
    eventually(|| admin.get("/v1/admin/events") == empty);
    admin.call(&format!("GET /v1/admin/events?after={}", ids[0])).problem(
        410,
        "log_trimmed",
        &ids[1],
    );
    assert_eq!(admin.get(&format!("/v1/admin/events?after={}", ids[1])), empty);
}
