use serde_json::{Value, json};

use super::{Scrape, until_delivered, warm};
use crate::server::process::{Folder, Server, eventually};

pub fn tune(server: &Server, change: Value) -> Value {
    server.admin().patch("/v1/admin/fanout", change).expect(200)
}

#[test]
pub fn a_threshold_applies_without_waiting_and_outranks_its_setting_until_it_is_cleared() {
    let folder = Folder::new();
    let settings =
        [("FANLINE_FANOUT_POLICY_INTERVAL", "1h"), ("FANLINE_FANOUT_PULL_FOLLOWERS", "50")];
    let server = folder.serve_with(&settings);
    ["ana", "cy"].iter().for_each(|id| server.user(id).done("PUT /v1/me/following/bo"));
    let effective =
        |server: &Server| server.admin().get("/v1/admin/authors/bo/mode")["effective"].take();
    assert_eq!(effective(&server), "push");
    tune(&server, json!({ "pull_followers": 2 }));
    eventually(|| effective(&server) == "pull");
    let expected = json!({
        "pull_followers": 2, "pull_daily_writes": 200_000, "large_followers": 1_000,
        "large_lane_writes": i64::MAX, "overridden": ["pull_followers", "large_lane_writes"],
    });
    assert_eq!(tune(&server, json!({ "large_lane_writes": i64::MAX })), expected);
    for (change, words) in [
        (json!({ "large_followers": 0 }), "large_followers: must be at least 1"),
        (json!({ "pull_followers": u64::MAX }), "pull_followers: must be below"),
        (json!({ "large_lane_writes": -1 }), "large_lane_writes"),
        (json!({ "mode": "pull" }), "mode"),
    ] {
        server.admin().patch("/v1/admin/fanout", change).problem(400, "invalid_request", words);
    }
    server.process.terminate();
    let Server { mut process, .. } = server;
    process.0.wait().unwrap();

    let server = folder.serve_with(&settings);
    assert_eq!(tune(&server, json!({})), expected);
    assert_eq!(tune(&server, json!({ "pull_followers": null }))["pull_followers"], 50);
    eventually(|| effective(&server) == "push");
    let events = server.admin().get("/v1/admin/events");
    assert_eq!(
        events["items"].as_array().unwrap().iter().filter(|it| it["type"] == "tuning").count(),
        3
    );
}

#[test]
pub fn a_large_lane_over_its_budget_holds_up_neither_the_small_one_nor_a_feed() {
    let folder = Folder::new();
    let edges: String = (0..2_000).map(|n| format!("u{n} star\n")).collect();
    folder.write("edges", edges + "u0 bo");
    folder.run("import follows edges");
    let server = folder.serve();
    warm(&server, "u0");
    tune(&server, json!({ "large_lane_writes": 1, "large_followers": 2_000 }));
    let ids = ["star", "bo"].map(|author| server.user(author).post("hi"));
    let age = |lane| {
        Scrape::of(&server).sum(&format!("fanline_fanout_oldest_pending_seconds lane={lane}"))
    };
    eventually(|| age("small") == 0.0 && age("large") > 1.0);
    let feed = server.user("u0").get("/v1/feed/home");
    assert_eq!([&feed["items"][1]["post_id"], &feed["items"][0]["post_id"]], [&ids[0], &ids[1]]);
    assert_eq!(feed["source"], "precomputed");
    tune(&server, json!({ "large_lane_writes": 0 }));
    until_delivered(&server);
}
