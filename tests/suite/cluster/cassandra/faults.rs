//! Nodes and servers fail under writers and readers whose history is checked.

use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fanline_testbed::{CassandraOptions, KafkaOptions, Signal, signal};
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;

use super::{Place, cluster_at, metric, until_applied, writer_among};
use crate::cluster::deployment::{Cluster, texts, until_delivered, warm};
use crate::cluster::outages::{check_is_stale, check_refuses_reads, prepare};
use crate::cluster::traffic::Traffic;
use crate::server::client::fields;
use crate::server::process::{Server, eventually, stdout};
use crate::support::cassandra::Servers;

/// Servers that one test at a time may stop and freeze.
fn own_servers() -> MutexGuard<'static, Servers> {
    static OWN: LazyLock<Mutex<Servers>> = LazyLock::new(|| {
        Servers::start(1, &CassandraOptions::default(), &KafkaOptions::default()).into()
    });
    OWN.lock()
}

/// Returns how long it took until a write was acknowledged.
fn until_writes_resume(node: &Server) -> Duration {
    let began = Instant::now();
    eventually(|| node.user("prober").call("PUT /v1/me/mutes/nobody").status < 300);
    println!("writes resumed after {:.1?}", began.elapsed());
    began.elapsed()
}

/// The feeds of a new node, which has only Cassandra and the log to go by, equal their definition.
fn verify_on_a_new_node(cluster: &Cluster) {
    let node = cluster.node();
    stdout(cluster.command(&format!("verify --listen {}", node.address)).output().unwrap());
}

#[test]
#[ignore = "needs servers"]
fn the_writer_is_frozen_and_thawed_and_then_killed() {
    let place = Place::new();
    let (mut cluster, _redis) = cluster_at(&place);
    cluster.use_default_deadlines();
    let mut nodes = [(); 3].map(|()| cluster.node());
    let traffic = Traffic::start(&nodes);

    let frozen = writer_among(&nodes);
    nodes[frozen].process.signal(Signal::STOP);
    assert!(until_writes_resume(&nodes[(frozen + 1) % 3]) < Duration::from_secs(10));
    // When it thaws, it still believes that it is the writer.
    nodes[frozen].process.signal(Signal::CONT);
    traffic.go_on();

    // The applier runs beside the writer, and under this traffic it is always in the middle of some batches.
    let killed = writer_among(&nodes);
    nodes[killed].process.0.kill().unwrap();
    assert!(until_writes_resume(&nodes[(killed + 1) % 3]) < Duration::from_secs(10));
    nodes[killed] =
        Server::start(&mut cluster.command(&format!("serve --listen {}", nodes[killed].address)));
    traffic.finish(&nodes[0]);
    until_applied(&nodes[1]);
    verify_on_a_new_node(&cluster);
}

#[test]
#[ignore = "needs servers"]
fn cassandra_is_frozen_for_20_seconds_and_then_killed() {
    const OVERLAY_BYTES: f64 = 1_048_576.0;
    let mut servers = own_servers();
    let place = servers.new_place();
    let (mut cluster, _redis) = cluster_at(&place);
    cluster.use_default_deadlines();
    cluster.set("FANLINE_STORE_OVERLAY", OVERLAY_BYTES);
    cluster.set("FANLINE_FEED_CHECK_EVERY", "0s");
    let nodes = cluster.two_nodes();
    let cached = prepare(&nodes[0]);
    let (filler, large) = (nodes[0].user("filler"), json!({ "text": "x".repeat(5_000) }));
    // The writer then has all the rows that a further post of theirs needs.
    (0..40).for_each(|_| drop(filler.post("small")));
    let traffic = Traffic::start(&nodes);

    let began = Instant::now();
    signal(servers.cassandra[0].id().unwrap(), Signal::STOP).unwrap();
    let mut accepted = 40;
    eventually(|| {
        let answer = filler.create(large.clone());
        accepted += usize::from(answer.status == 201);
        answer.text.contains("store.overlay")
    });
    // Kafka alone can vouch for what is cached, and what is not cached is refused in time.
    let page = nodes[0].user("ana").get("/v1/feed/home");
    assert!(page["stale"] != true && fields(&page, "post_id") == [cached]);
    let asked = Instant::now();
    nodes[0].user("unknown").call("GET /v1/feed/home").problem(503, "store_unavailable", "store");
    assert!(asked.elapsed() < Duration::from_secs(3));
    sleep(Duration::from_secs(20).saturating_sub(began.elapsed()));
    for node in &nodes {
        assert!((1.0..1.25).contains(&(metric(node, "fanline_overlay_bytes") / OVERLAY_BYTES)));
        assert!(metric(node, "fanline_applier_lag_seconds") > 15.0);
    }
    signal(servers.cassandra[0].id().unwrap(), Signal::CONT).unwrap();
    traffic.go_on();

    servers.cassandra[0].crash();
    servers.cassandra[0].resume().unwrap();
    traffic.finish(&nodes[0]);
    until_applied(&nodes[1]);
    assert_eq!(cluster.node().user("filler").get("/v1/me")["post_count"], accepted);
    verify_on_a_new_node(&cluster);
}

#[test]
#[ignore = "needs servers"]
fn kafka_is_down() {
    let mut servers = own_servers();
    let place = servers.new_place();
    let (mut cluster, mut redis) = cluster_at(&place);
    cluster.use_default_deadlines();
    let nodes = cluster.two_nodes();
    let cached = prepare(&nodes[0]);
    // The other node has then seen that post, so neither is ahead of the other.
    texts(&nodes[1], "ana");

    servers.kafka[0].crash();
    check_is_stale(&nodes[0], &cached);
    nodes[0].user("ana").call("PUT /v1/me/following/cy").problem(503, "store_unavailable", "store");
    // Only Redis can tell that the other node has not written.
    redis.crash();
    eventually(|| nodes[0].user("ana").call("GET /v1/feed/home").status == 503);
    check_refuses_reads(&nodes[0], &cached);
    redis.resume().unwrap();
    servers.kafka[0].resume().unwrap();
    until_writes_resume(&nodes[0]);
    assert_eq!(nodes[1].user("ana").get("/v1/me")["following_count"], 1);

    let traffic = Traffic::start(&nodes);
    servers.kafka[0].crash();
    servers.kafka[0].resume().unwrap();
    traffic.finish(&nodes[0]);
    verify_on_a_new_node(&cluster);
}

#[test]
#[ignore = "needs servers"]
fn with_durable_timelines_redis_is_flushed_stopped_and_rolled_back() {
    let place = Place::new();
    let (mut cluster, mut redis) = cluster_at(&place);
    cluster.set("FANLINE_TIMELINES_DURABLE", "true");
    cluster.set("FANLINE_TIMELINES_HEAD", "8");
    let nodes = cluster.two_nodes();
    nodes[0].user("ana").done("PUT /v1/me/following/bo");
    warm(&nodes[0], "ana");
    let (traffic, mut expected) = (Traffic::start(&nodes), Vec::new());
    let mut check = || {
        for node in &nodes {
            expected.insert(0, node.user("bo").post("hi"));
            for limit in [3, 20] {
                let page = node.user("ana").get(&format!("/v1/feed/home?limit={limit}"));
                assert_eq!(page["source"], "precomputed");
                assert_eq!(fields(&page, "post_id"), expected[..limit.min(expected.len())]);
            }
        }
        traffic.go_on();
    };
    check();
    redis.call::<()>("SAVE").unwrap();
    check();
    redis.crash();
    redis.resume().unwrap();
    check();
    redis.call::<()>("FLUSHALL").unwrap();
    check();
    redis.crash();
    check();
    redis.resume().unwrap();
    check();
    traffic.finish(&nodes[0]);

    // The heads are refilled, and hold no more than they should.
    until_delivered(&nodes[0]);
    let heads: Vec<String> = redis.call("KEYS *h:{?}?*").unwrap();
    assert!(!heads.is_empty());
    assert!(
        heads
            .iter()
            .all(|key| redis.call::<usize>(&format!("STRLEN {key}")).unwrap() <= 40 + 8 * 8)
    );
}

#[test]
#[ignore = "needs servers"]
fn a_durable_timeline_lasts_while_its_reader_reads_and_then_expires() {
    let place = Place::new();
    let (mut cluster, _redis) = cluster_at(&place);
    cluster.set("FANLINE_TIMELINES_DURABLE", "true");
    cluster.set("FANLINE_TIMELINES_IDLE", "8s");
    cluster.set("FANLINE_FEED_CHECK_EVERY", "0s");
    let node = cluster.node();
    node.user("ana").done("PUT /v1/me/following/bo");
    node.user("bo").post("hi");
    warm(&node, "ana");
    for _ in 0..36 {
        assert_eq!(node.user("ana").get("/v1/feed/home")["source"], "precomputed");
        sleep(Duration::from_millis(500));
    }
    sleep(Duration::from_secs(13));
    let page = node.user("ana").get("/v1/feed/home");
    assert!(page["source"] == "merged" && fields(&page, "text") == ["hi"]);
}

#[test]
#[ignore = "needs servers, and is too slow for CI"]
fn on_demand_one_of_three_nodes_and_the_leader_of_three_brokers_are_killed_and_come_back() {
    let mut servers = Servers::start(3, &CassandraOptions::default(), &KafkaOptions::default());
    let place = servers.new_place();
    let (mut cluster, _redis) = cluster_at(&place);
    cluster.use_default_deadlines();
    cluster.set("FANLINE_TIMELINES_DURABLE", "true");
    // Most of what is read and decided must then come from Cassandra.
    for cache in ["FANLINE_STORE_WRITER_CACHE", "FANLINE_CACHE_POSTS", "FANLINE_CACHE_READERS"] {
        cluster.set(cache, "1");
    }
    let nodes = cluster.two_nodes();
    let traffic = Traffic::start(&nodes);

    // The second is killed while the first still lacks what it has missed.
    for node in [1, 0] {
        servers.cassandra[node].crash();
        until_writes_resume(&nodes[0]);
        traffic.go_on();
        servers.cassandra[node].resume().unwrap();
        traffic.go_on();
    }
    for _ in 0..2 {
        let leader = place.leading_broker();
        servers.kafka[leader].crash();
        until_writes_resume(&nodes[0]);
        traffic.go_on();
        servers.kafka[leader].resume().unwrap();
        traffic.go_on();
    }
    let history = traffic.finish(&nodes[0]);
    println!(
        "{} pages were checked, and {} reads failed",
        history.pages.len(),
        history.failed_reads.len()
    );
    until_applied(&nodes[0]);
    verify_on_a_new_node(&cluster);
}

#[test]
#[ignore = "needs servers"]
fn erasing_more_text_than_the_overlay_holds_fails_nobodys_write() {
    let place = Place::new();
    let (mut cluster, _redis) = cluster_at(&place);
    cluster.set("FANLINE_STORE_OVERLAY", "1MiB");
    cluster.set("FANLINE_ERASURE_ROWS", "100");
    let nodes = cluster.two_nodes();
    let leaver = nodes[0].user("leaver");
    for n in 0..400 {
        leaver.post(&"x".repeat(5_000));
        if n % 100 == 99 {
            until_applied(&nodes[0]);
        }
    }
    leaver.done("DELETE /v1/me");
    eventually(|| {
        nodes[1].user("ana").post("meanwhile");
        leaver.call("PUT /v1/me/following/ana").status < 300
    });
}
