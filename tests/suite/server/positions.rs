//! `Fanline-Position` and `Fanline-After` on a server that takes the writes itself.

use serde_json::json;

use super::client::Client;
use super::process::Folder;

#[test]
fn every_answer_names_its_position_and_a_read_gets_the_one_that_it_asks_for_or_fails() {
    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_HTTP_ALLOWED_ORIGINS", "https://app.example")]);
    let (ana, stranger) = (server.user("ana"), Client::anonymous(&server.address));
    let posted = ana.create(json!({ "text": "hi" }));
    let position = posted.position();
    assert_eq!(posted.json["post_id"], position.to_string());
    for answer in [ana.call("GET /v1/me"), ana.call("GET /v1/nothing"), stranger.call("GET /v1/me")]
    {
        assert_eq!(answer.position(), position);
    }

    // A position just above the log's end is like that of a write which a restore has lost.
    let after = |client: &Client, text: String| client.header("Fanline-After", &text);
    for known in [0, position, position + 1] {
        after(&ana, known.to_string()).get("/v1/feed/home");
    }
    for (client, path) in
        [(&ana, "feed/home"), (&ana, "feed/home/stream"), (&server.admin(), "admin/events")]
    {
        let route = format!("GET /v1/{path}");
        after(client, i64::MAX.to_string()).call(&route).problem(
            503,
            "store_unavailable",
            "Fanline-After",
        );
        after(client, "soon".into()).call(&route).problem(400, "invalid_request", "Fanline-After");
    }
    after(&ana, i64::MAX.to_string()).done("PUT /v1/me/following/bo");

    let page = ana.header("Origin", "https://app.example");
    let preflight = page.header("Access-Control-Request-Method", "GET").call("OPTIONS /v1/me");
    let has = |answer: super::client::Answer, header: &str, name| {
        answer.headers[header].to_str().unwrap().contains(name)
    };
    assert!(has(preflight, "Access-Control-Allow-Headers", "fanline-after"));
    assert!(has(page.call("GET /v1/me"), "Access-Control-Expose-Headers", "fanline-position"));
}
