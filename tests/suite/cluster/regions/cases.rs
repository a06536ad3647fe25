//! What two regions do, on any store. Each case has users of its own, so that cases can share regions.

use std::thread::{scope, sleep};
use std::time::Duration;

use serde_json::json;

use super::{Region, Servers, until_caught_up};
use crate::cluster::deployment::{status, texts, warm};
use crate::cluster::notifications::check_markers_across;
use crate::cluster::outages::check_refuses_reads;
use crate::cluster::traffic::Traffic;
use crate::server::client::fields;
use crate::server::operating::Scrape;
use crate::server::process::{eventually, stdout};
use crate::server::streams::Listener;

/// Long enough for a request that need not wait to be answered.
pub const A_WHILE: Duration = Duration::from_millis(600);

pub fn a_forwarded_write_shows_at_once_on_every_node<S: Servers>(
    east: &Region<S>,
    west: &Region<S>,
) {
    let (near, other) = (&west.nodes[0], &west.nodes[1]);
    let feed = || texts(other, "amy");
    assert_eq!(fields(&other.user("amy").get("/v1/users/early/posts"), "text").len(), 1);
    for author in ["ben", "cat"] {
        near.user("amy").done(&format!("PUT /v1/me/following/{author}"));
        near.user(author).post(author);
    }
    assert_eq!(feed(), ["cat", "ben"]);
    warm(other, "amy");
    for _ in 0..5 {
        let id = near.user("ben").post("brief");
        assert_eq!(feed(), ["brief", "cat", "ben"]);
        near.user("ben").done(&format!("DELETE /v1/posts/{id}"));
        assert_eq!(feed(), ["cat", "ben"]);
    }
    near.user("amy").done("DELETE /v1/me/following/ben");
    assert_eq!(feed(), ["cat"]);
    near.user("cat").done("PUT /v1/me/blocks/amy");
    assert_eq!(feed(), [""; 0]);
    near.admin().send("PUT /v1/admin/authors/cat/mode", r#"{"mode":"pull"}"#).expect(200);
    assert_eq!(other.admin().get("/v1/admin/authors/cat/mode")["mode"], "pull");

    check_markers_across(&east.nodes[0], other);

    // Amy has read only in the west, so the east keeps no timeline for her.
    assert_eq!(
        east.nodes[0].admin().call("PUT /v1/admin/timelines/amy").expect(200)["timeline"],
        "built"
    );
    let keyed = |region: &Region<S>| region.nodes[0].user("ben").header("Idempotency-Key", "once");
    let first = keyed(west).publish(json!({ "text": "once" }));
    for region in [east, west] {
        assert_eq!(keyed(region).create(json!({ "text": "once" })).json["post_id"], first);
    }
}

pub fn a_walk_a_poll_and_a_stream_move_to_a_region_that_is_behind<S: Servers>(
    east: &Region<S>,
    west: &Region<S>,
) {
    let (ahead, behind) = (&east.nodes[0], &west.nodes[0]);
    let (here, there) = (ahead.user("dan"), behind.user("dan"));
    for (author, text) in [("eve", "1"), ("fay", "2"), ("eve", "3"), ("eve", "4")] {
        ahead.user(author).post(text);
    }
    here.done("PUT /v1/me/following/eve");
    until_caught_up(behind);
    let mut stream = Listener::open(ahead, "dan", "", "");

    // The follow is newer than any post, so no post's id can tell the west that it is behind.
    let held = west.hold_replication();
    here.done("PUT /v1/me/following/fay");
    let first = here.get("/v1/feed/home?limit=2");
    let cursor = first["next_cursor"].as_str().unwrap();
    let answer = ahead.user("eve").create(json!({ "text": "5" }));
    let (position, newest_id) =
        (answer.position().to_string(), answer.json["post_id"].as_str().unwrap());
    assert_eq!(stream.event().data["text"], "5");
    ahead.user("fay").post("6");

    assert_eq!(texts(behind, "dan"), ["4", "3", "1"]);
    let poll = |since: &str| there.get(&format!("/v1/feed/home?since_id={since}"));
    assert!(
        fields(&poll(newest_id), "text").is_empty() && poll(newest_id)["newest_id"] == newest_id
    );
    let mut stream = scope(|scope| {
        let walk = scope.spawn(|| there.get(&format!("/v1/feed/home?cursor={cursor}")));
        let after = scope.spawn(|| there.header("Fanline-After", &position).get("/v1/feed/home"));
        let stream = scope.spawn(|| Listener::open(behind, "dan", "", &stream.last_id));
        sleep(A_WHILE);
        drop(held);
        assert_eq!(fields(&walk.join().unwrap(), "text"), ["2", "1"]);
        assert!(fields(&after.join().unwrap(), "text").contains(&"5".into()));
        stream.join().unwrap()
    });
    behind.user("eve").post("end");
    assert_eq!(stream.until_end(), ["post 6"]);
    assert_eq!(fields(&poll(newest_id), "text"), ["end", "6"]);
}

pub fn the_link_is_cut_and_mended<S: Servers>(east: &Region<S>, west: &Region<S>) {
    let node = west.node_with(&[
        ("FANLINE_FEED_STALE_AFTER", "1s"),
        ("FANLINE_FEED_STALE_LIMIT", "12s"),
        ("FANLINE_REGION_TIMEOUT", "3s"),
    ]);
    let (gus, far) = (node.user("gus"), &east.nodes[0]);
    far.user("gus").done("PUT /v1/me/following/hal");
    let cached = far.user("hal").post("before");
    until_caught_up(&node);
    let is_fresh = || gus.call("GET /v1/feed/home").json["stale"] == false;
    eventually(is_fresh);
    let mut stream = Listener::open(&node, "gus", "", "");

    let paths = [west.servers.path_of_replication(), west.path_to_writer.as_ref().unwrap()];
    paths.iter().for_each(|path| path.cut());
    let position = far.user("hal").create(json!({ "text": "meanwhile" })).position();
    gus.call("PUT /v1/me/mutes/hal").problem(503, "store_unavailable", "writing region");
    let page = gus.call("GET /v1/feed/home");
    assert!(page.json["stale"] == true && page.headers["Fanline-Stale"] == "true", "{page:?}");
    assert_eq!(fields(&page.json, "text"), ["before"]);
    for path in ["/v1/me", "/v1/users/hal/followers"] {
        assert_eq!(gus.call(&format!("GET {path}")).headers["Fanline-Stale"], "true");
    }
    gus.call("GET /v1/feed/home/stream").problem(503, "store_unavailable", "behind");
    gus.get("/readyz");
    let after = gus.header("Fanline-After", &position.to_string());
    after.call("GET /v1/feed/home").problem(503, "store_unavailable", "behind");

    eventually(|| gus.call("GET /readyz").status == 503);
    check_refuses_reads(&node, &cached);
    gus.call("GET /v1/me").problem(503, "store_unavailable", "behind");
    gus.call("PUT /v1/me/mutes/hal").problem(503, "store_unavailable", "behind");
    while stream.block().is_some() {}
    assert!(status(&node)["region"]["lag_ms"].as_u64().unwrap() >= 10_000);
    assert!(Scrape::of(&node).sum("fanline_region_lag_seconds region=west") >= 10.0);
    assert_eq!(status(far)["region"], json!({ "name": "east", "takes_writes": true, "lag_ms": 0 }));

    paths.iter().for_each(|path| path.mend());
    eventually(is_fresh);
    assert_eq!(texts(&node, "gus"), ["meanwhile", "before"]);
    eventually(|| gus.call("DELETE /v1/me/following/hal").status == 204);
    west.nodes.iter().for_each(until_caught_up);
}

/// It uses the users of [`Traffic`].
pub fn traffic_outlasts_a_lost_redis_and_a_restart_of_replication<S: Servers>(
    east: &Region<S>,
    west: &mut Region<S>,
) {
    west.until_workers(2);
    let traffic = Traffic::start_across(east.nodes.iter().chain(&west.nodes));
    let merged_in_the_east =
        || Scrape::of(&east.nodes[0]).sum("fanline_timeline_reads_total result=missing");
    (0..crate::cluster::traffic::READERS).for_each(|n| warm(&east.nodes[0], &format!("r{n}")));
    let before = merged_in_the_east();
    west.redis.crash();
    traffic.until_merged();
    traffic.go_on();
    west.redis.resume().unwrap();
    west.until_workers(2);
    traffic.until(|_, pages| pages.iter().any(|page| page.node > 0 && page.is_precomputed));
    assert_eq!(merged_in_the_east(), before);

    west.servers.stop_replication();
    west.servers.resume_replication();
    west.nodes.iter().for_each(until_caught_up);
    let history = traffic.finish(&west.nodes[0]);
    assert!(history.failures().all(|(node, status)| node > 0 && status == 503));
    for region in [east, west] {
        let verify = format!("verify --sample 8 --listen {}", region.nodes[0].address);
        assert!(stdout(region.cluster.command(&verify).output().unwrap()).contains("8 feeds"));
    }
}
