use super::{Scrape, until_delivered, warm};
use crate::server::client::Client;
use crate::server::process::{Folder, eventually};

#[test]
fn the_manual_lists_every_metric_and_they_can_be_public() {
    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_METRICS_PUBLIC", "true")]);
    let answer = Client::anonymous(&server.address).call("GET /metrics");
    assert_eq!(answer.headers["content-type"], "text/plain; version=0.0.4");
    let names =
        answer.text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let manual = include_str!("../../../../docs/metrics.md");
    assert!(names.clone().count() > 30);
    assert_eq!(
        Vec::from_iter(names.filter(|name| !manual.contains(&format!("`{name}`")))),
        [""; 0]
    );
}

#[test]
pub fn requests_commits_deliveries_and_caches_are_counted_without_naming_anyone() {
    let folder = Folder::new();
    let server = folder
        .serve_with(&[("FANLINE_FANOUT_LARGE_FOLLOWERS", "2"), ("FANLINE_CACHE_POSTS", "256MiB")]);
    let [ana, bo, cy] = ["Sesame", "bo", "cy"].map(|id| server.user(id));
    for route in ["bo", "cy", "di"].map(|id| format!("PUT /v1/me/following/{id}")) {
        ana.done(&route);
    }
    bo.done("PUT /v1/me/following/cy");
    server.admin().send("PUT /v1/admin/authors/di/mode", r#"{"mode": "pull"}"#).expect(200);
    warm(&server, "Sesame");
    until_delivered(&server);
    let before = Scrape::of(&server);

    [&bo, &bo, &cy, &server.user("di")].iter().for_each(|author| drop(author.post("hi")));
    until_delivered(&server);
    ana.get("/v1/feed/home?mode=ranked");
    ana.call("GET /v1/feed/home?limit=0").expect(400);
    ana.call("GET /v1/Sesame").expect(404);
    eventually(|| Scrape::of(&server).sum("fanline_fanout_lag_seconds_count lane=large") == 1.0);
    let after = Scrape::of(&server);
    for (selector, expected) in [
        ("fanline_requests_total kind=feed status=2xx", 1.0),
        ("fanline_requests_total kind=feed status=4xx", 1.0),
        ("fanline_requests_total kind=read status=4xx", 1.0),
        ("fanline_requests_total kind=write", 4.0),
        ("fanline_feed_seconds_count source=precomputed following=0-99", 1.0),
        ("fanline_feed_stage_seconds_count", 4.0),
        ("fanline_feed_merged_lists_sum", 1.0),
        ("fanline_cache_lookups_total cache=newest result=hit", 1.0),
        ("fanline_timeline_reads_total result=hit", 1.0),
        ("fanline_cache_lookups_total cache=posts result=hit", 4.0),
        ("fanline_cache_lookups_total cache=affinities result=miss", 1.0),
        ("fanline_ranker_seconds_count cohort=ranked", 1.0),
        ("fanline_ranking_page_authors_total cohort=ranked", 3.0),
        ("fanline_fanout_inserts_total lane=small", 2.0),
        ("fanline_fanout_inserts_total lane=large", 1.0),
        ("fanline_commit_batch_writes_sum", 4.0),
        ("fanline_commit_seconds_count", 4.0),
    ] {
        assert_eq!(after.sum(selector) - before.sum(selector), expected, "{selector}");
    }
    for (selector, expected) in [
        ("fanline_rebuilds_total result=built", 1.0),
        ("fanline_pulled_authors", 1.0),
        ("fanline_store_up", 1.0),
        ("fanline_memory_budget_bytes part=posts", f64::from(256 << 20)),
    ] {
        assert_eq!(after.sum(selector), expected, "{selector}");
    }
    assert!(
        after.sum("fanline_memory_bytes part=posts")
            > before.sum("fanline_memory_bytes part=posts")
    );
    assert!(after.sum("process_resident_memory_bytes") > 1e6);
    assert!(!after.0.contains("Sesame"));
}

#[test]
fn with_timelines_missing_only_for_wide_readers_the_metrics_say_who_and_why() {
    let folder = Folder::new();
    let follows = |reader, count| (0..count).map(move |n| format!("{reader} u{n}\n"));
    let edges = follows("wide", 2_000).chain(follows("less", 1_999)).chain(follows("few", 99));
    folder.write("edges", edges.collect::<String>());
    folder.run("import follows edges");
    // Without the table of newest posts, a merged page opens the list of every followee.
    let server = folder.serve_with(&[("FANLINE_CACHE_NEWEST", "0")]);
    server.user("u1").post("hi");
    ["wide", "less", "few"].iter().for_each(|reader| warm(&server, reader));
    until_delivered(&server);
    let before = Scrape::of(&server);
    for _ in 0..5 {
        eventually(|| Scrape::of(&server).sum("fanline_rebuilds_waiting") == 0.0);
        server.admin().done("DELETE /v1/admin/timelines/wide");
        ["wide", "less", "few"]
            .iter()
            .for_each(|reader| drop(server.user(reader).get("/v1/feed/home")));
    }

    let after = Scrape::of(&server);
    let by_following = |selector: &str| {
        let selectors =
            ["0-99", "100-499", "500-1999", "2000+"].map(|it| format!("{selector} following={it}"));
        selectors.map(|it| after.sum(&it) - before.sum(&it))
    };
    assert_eq!(by_following("fanline_feed_seconds_count source=merged"), [0.0, 0.0, 0.0, 5.0]);
    assert_eq!(by_following("fanline_timeline_reads_total result=missing"), [0.0, 0.0, 0.0, 5.0]);
    assert_eq!(by_following("fanline_timeline_reads_total result=hit"), [5.0, 0.0, 5.0, 0.0]);
    assert_eq!(by_following("fanline_feed_merged_lists_sum"), [5.0, 0.0, 5.0, 5.0 * 2_001.0]);
    assert_eq!(by_following("fanline_feed_stage_seconds_count stage=merge"), [5.0, 0.0, 5.0, 5.0]);
    assert!(after.mean("fanline_feed_store_reads", "source=merged following=2000+") > 0.0);
}

#[test]
fn a_timeline_that_is_too_short_or_too_far_behind_says_so() {
    let folder = Folder::new();
    let server =
        folder.serve_with(&[("FANLINE_TIMELINES_CAP", "3"), ("FANLINE_CACHE_TAIL_EVENTS", "4")]);
    let (ana, bo) = (server.user("ana"), server.user("bo"));
    ana.done("PUT /v1/me/following/bo");
    (0..5).for_each(|_| drop(bo.post("hi")));
    until_delivered(&server);
    warm(&server, "ana");
    ana.get("/v1/feed/home");
    server.admin().done("POST /v1/admin/fanout/pause");
    (0..9).for_each(|_| drop(bo.post("hi")));
    ana.get("/v1/feed/home?limit=1");
    let scrape = Scrape::of(&server);
    assert_eq!(scrape.sum("fanline_timeline_reads_total result=past_floor"), 1.0);
    assert!(scrape.sum("fanline_timeline_reads_total result=behind") >= 1.0);
    assert!(scrape.sum("fanline_fanout_oldest_pending_seconds lane=small") > 0.0);
    assert_eq!(scrape.sum("fanline_fanout_paused"), 1.0);
}
