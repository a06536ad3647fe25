use serde_json::json;

use super::Scrape;
use crate::server::client::fields;
use crate::server::process::{Folder, eventually};

#[test]
pub fn each_step_adds_its_measure_and_a_walk_across_all_of_them_is_exact() {
    let folder = Folder::new();
    let (mut expected, mut walked) = (Vec::new(), Vec::new());
    let at = |step: usize| {
        let step = step.to_string();
        let pinned =
            [("FANLINE_OVERLOAD_LOWEST_STEP", &*step), ("FANLINE_OVERLOAD_HIGHEST_STEP", &*step)];
        folder.serve_with(&[&pinned[..], &[("FANLINE_RANKING_WINDOW", "30")]].concat())
    };
    let server = at(0);
    server.user("ana").done("PUT /v1/me/following/bo");
    for n in 0..120 {
        let visibility = if n % 6 == 0 { "private" } else { "public" };
        let id = server.user("bo").publish(json!({ "text": "hi", "visibility": visibility }));
        expected.extend((visibility == "public").then_some(id));
    }
    drop(server);

    let mut query = "mode=ranked".to_owned();
    for (step, order, size) in [
        (0, "ranked", 20),
        (1, "chronological", 20),
        (2, "chronological", 20),
        (3, "chronological", 10),
        (4, "chronological", 10),
    ] {
        let server = at(step);
        let ana = server.user("ana");
        let first = ana.get("/v1/feed/home?mode=ranked");
        assert_eq!(
            (first["order"].as_str(), fields(&first, "post_id").len()),
            (Some(order), size),
            "{step}"
        );
        let page = ana.get(&format!("/v1/feed/home?{query}"));
        walked.extend(fields(&page, "post_id"));
        query = format!("cursor={}", page["next_cursor"].as_str().unwrap());
        if step >= 2 {
            server.admin().done("DELETE /v1/admin/timelines/ana");
            ana.get("/v1/feed/home");
            server.admin().call("PUT /v1/admin/timelines/ana").problem(
                503,
                "overloaded",
                "overloaded",
            );
            let scrape = Scrape::of(&server);
            let figures = [
                "fanline_overload_step",
                "fanline_rebuilds_waiting",
                "fanline_rebuilds_total",
                "fanline_shed_requests_total",
            ];
            assert_eq!(figures.map(|it| scrape.sum(it)), [step as f64, 1.0, 0.0, 1.0]);
        }
    }
    let server = at(3);
    let mut page = json!({ "next_cursor": query.split_off("cursor=".len()) });
    while let Some(cursor) = page["next_cursor"].as_str() {
        page = server.user("ana").get(&format!("/v1/feed/home?cursor={cursor}"));
        walked.extend(fields(&page, "post_id"));
    }
    walked.sort();
    assert_eq!(walked, expected);
}

/// With no cache, every read needs the store, and there are far more readers than turns.
#[test]
pub fn a_crowd_drives_the_ladder_to_quick_refusals_and_it_comes_down_by_itself() {
    let folder = Folder::new();
    folder.write("edges", (0..500).map(|n| format!("ana u{n}\n")).collect::<String>());
    folder.run("import follows edges");
    let server = folder.serve_with(&[
        ("FANLINE_OVERLOAD_DELAY", "1ms"),
        ("FANLINE_STORE_CONNECTIONS", "1"),
        ("FANLINE_CACHE_AUTHORS", "0"),
        ("FANLINE_FANOUT_MODE", "pull"),
        ("FANLINE_LIMITS_READS_PER_MINUTE", "0"),
    ]);
    let id = server.user("u1").post("hi");
    let until_refused = || {
        let ana = server.user("ana");
        eventually(|| {
            let answer = ana.call("GET /v1/feed/home");
            if answer.status == 200 {
                assert_eq!(fields(&answer.json, "post_id"), [&*id]);
                return Scrape::of(&server).sum("fanline_shed_requests_total kind=feed") > 0.0;
            }
            assert_eq!(answer.headers["retry-after"], "1");
            answer.problem(503, "overloaded", "overloaded");
            true
        });
    };
    std::thread::scope(|scope| {
        (0..24).for_each(|_| drop(scope.spawn(until_refused)));
        (0..20).for_each(|_| drop(server.user("bo").post("writes go on")));
    });
    eventually(|| Scrape::of(&server).sum("fanline_overload_step") == 0.0);
    let scrape = Scrape::of(&server);
    assert!(
        (1..=4)
            .all(|step| scrape.sum(&format!("fanline_overload_seconds_total step={step}")) > 0.0)
    );
    server.user("ana").get("/v1/feed/home");
}
