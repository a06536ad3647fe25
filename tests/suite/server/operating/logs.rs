use serde_json::{Value, json};

use crate::server::client::Client;
use crate::server::process::{Folder, Server, eventually};

fn lines_until(server: &Server, words: &str) -> Vec<String> {
    eventually(|| server.log.lock().iter().any(|line| line.contains(words)));
    server.log.lock().clone()
}

#[test]
fn every_request_can_be_logged_with_its_id_and_without_a_token_or_text() {
    let folder = Folder::new();
    let server = folder.serve_with(&[
        ("FANLINE_LOGGING_FORMAT", "json"),
        ("FANLINE_LOGGING_LEVEL", "debug"),
        ("FANLINE_LOGGING_REQUESTS", "all"),
    ]);
    let ana = server.user("ana");
    let made = ana.create(json!({ "text": "Sesame" })).headers["x-request-id"]
        .to_str()
        .unwrap()
        .to_owned();
    ana.create(json!({ "text": "hi", "media": "Sesame" })).problem(
        400,
        "invalid_request",
        "Sesame",
    );
    Client::with_token(&server.address, "Sesame")
        .call("GET /v1/me?access_token=Sesame")
        .expect(401);
    let unfit = ana.header("X-Request-Id", "Sesame\" forged=1").call("GET /v1/me");
    assert!(unfit.headers["x-request-id"].as_bytes().iter().all(u8::is_ascii_digit));
    assert_eq!(
        ana.header("X-Request-Id", "mine-1").call("GET /v1/feed/home").headers["x-request-id"],
        "mine-1"
    );

    let lines = lines_until(&server, "mine-1");
    assert!(!lines.concat().contains("Sesame") && !lines.concat().contains("eyJ"), "{lines:?}");
    let lines: Vec<Value> = lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    let fields =
        |line: &Value, names: &[&str]| Value::from_iter(names.iter().map(|&it| line[it].clone()));
    assert_eq!(lines.len(), 5);
    assert_eq!(
        fields(&lines[0], &["request_id", "method", "path", "status"]),
        json!([made, "POST", "/v1/posts", 201])
    );
    assert_eq!(fields(&lines[2], &["path", "code"]), json!(["/v1/me", "unauthorized"]));
    assert_eq!(
        fields(&lines[4], &["request_id", "source", "following"]),
        json!(["mine-1", "merged", 0])
    );
}

#[test]
fn by_default_only_a_slow_or_failed_request_is() {
    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_LOGGING_SLOW", "1h")]);
    server.user("ana").post("hi");
    server.user("ana").call("GET /v1/nothing").expect(404);
    folder.query::<i64>("DROP TABLE likes");
    server.user("ana").header("X-Request-Id", "failed-1").call("GET /v1/feed/home").expect(503);
    let lines = lines_until(&server, "failed-1");
    let requests: Vec<_> = lines.iter().filter(|line| line.contains("request_id")).collect();
    assert!(requests.len() == 1 && requests[0].contains("no such table: likes"), "{lines:?}");

    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_LOGGING_SLOW", "0s")]);
    server.user("ana").header("X-Request-Id", "slow-1").get("/v1/me");
    assert!(lines_until(&server, "slow-1")[0].contains("WARN"));
}
