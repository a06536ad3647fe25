//! A node cannot reach PostgreSQL. It answers from its caches only while nobody else has written.

use std::time::{Duration, Instant};

use fanline_testbed::{Postgres, Proxy, Redis, Signal};

use super::deployment::{Deployment, status, texts, until_delivered, warm};
use super::traffic::Traffic;
use crate::server::client::fields;
use crate::server::operating::Scrape;
use crate::server::process::{Server, eventually};
use crate::server::streams::Listener;

const STALE_LIMIT: Duration = Duration::from_secs(8);

/// Returns a post that the node has in its caches, with all of `ana`'s feed.
pub fn prepare(node: &Server) -> String {
    node.user("ana").done("PUT /v1/me/following/bo");
    let id = node.user("bo").post("cached");
    warm(node, "ana");
    assert_eq!(texts(node, "ana"), ["cached"]);
    id
}

#[track_caller]
pub fn check_is_stale(node: &Server, cached: &str) {
    let ana = node.user("ana");
    let page = ana.call("GET /v1/feed/home");
    assert!(
        page.json["stale"] == true && fields(&page.json, "text") == ["cached"],
        "{}",
        page.text
    );
    assert_eq!(page.headers["Fanline-Stale"], "true");
    assert_eq!(ana.call(&format!("GET /v1/posts/{cached}")).headers["Fanline-Stale"], "true");
    ana.get("/readyz");
}

#[track_caller]
pub fn check_refuses_reads(node: &Server, cached: &str) {
    for path in ["/v1/feed/home", &format!("/v1/posts/{cached}"), "/readyz"] {
        node.user("ana").call(&format!("GET {path}")).problem(
            503,
            "store_unavailable",
            "cannot reach",
        );
    }
    node.user("ana").get("/healthz");
}

/// Stale answers are given for what is cached, and end at the limit.
fn check_quiet_outage(node: &Server, cached: &str) {
    let (ana, began) = (node.user("ana"), Instant::now());
    check_is_stale(node, cached);
    node.user("unknown").call("GET /v1/feed/home").problem(503, "store_unavailable", "store");
    ana.call("PUT /v1/me/following/cy").problem(503, "store_unavailable", "store");
    eventually(|| {
        let is_late = began.elapsed() > STALE_LIMIT;
        let status = ana.call("GET /v1/feed/home").status;
        assert!(status == 503 || !is_late);
        status == 503
    });
    check_refuses_reads(node, cached);
}

#[test]
#[ignore = "needs servers"]
fn crashed_and_restarted() {
    let (mut deployment, _redis) = Deployment::with_redis();
    deployment.use_default_deadlines();
    deployment.set("FANLINE_FEED_STALE_LIMIT", format!("{STALE_LIMIT:?}"));
    let nodes = deployment.two_nodes();
    let cached = prepare(&nodes[0]);
    deployment.postgres.crash();
    check_quiet_outage(&nodes[0], &cached);
    deployment.postgres.resume().unwrap();
    eventually(|| nodes.iter().all(|node| node.admin().call("GET /v1/admin/status").status == 200));

    let traffic = Traffic::start(&nodes);
    deployment.postgres.crash();
    traffic.until(|history, _| history.failed_writes.len() > 20);
    deployment.postgres.resume().unwrap();
    assert!(traffic.finish(&nodes[0]).failures().all(|(_, status)| status == 503));
}

#[test]
#[ignore = "needs servers"]
fn the_only_node_answers_from_its_caches_without_redis() {
    let (mut deployment, _redis) = Deployment::with_redis();
    deployment.unset("FANLINE_TIMELINES_URL");
    deployment.set("FANLINE_FEED_STALE_LIMIT", format!("{STALE_LIMIT:?}"));
    let node = deployment.node();
    let cached = prepare(&node);
    deployment.postgres.crash();
    check_quiet_outage(&node, &cached);
}

/// Two nodes, of which the first reaches PostgreSQL by a path that can be cut.
struct Partition {
    nodes: [Server; 2],
    path: Proxy,
    cached: String,
    deployment: Deployment,
    _redis: Redis,
}

impl Partition {
    fn new() -> Self {
        let (mut deployment, redis) = Deployment::with_redis();
        let (connected, path) = (deployment.node(), Proxy::to(deployment.postgres.port).unwrap());
        deployment.use_default_deadlines();
        deployment.set("FANLINE_STORE_URL", Postgres::url_at(path.port));
        let nodes = [deployment.node(), connected];
        Self { cached: prepare(&nodes[0]), nodes, path, deployment, _redis: redis }
    }
}

#[test]
#[ignore = "needs servers"]
fn cut_off_from_one_node_while_the_other_deletes_and_blocks() {
    let Partition { nodes: [cut_off, connected], path, cached, .. } = &Partition::new();
    let mut stream = Listener::open(cut_off, "ana", "", "");
    path.cut();
    check_is_stale(cut_off, cached);
    connected.user("bo").done(&format!("DELETE /v1/posts/{cached}"));
    check_refuses_reads(cut_off, cached);
    connected.user("bo").done("PUT /v1/me/blocks/ana");
    check_refuses_reads(cut_off, cached);
    assert!(std::iter::from_fn(|| stream.block()).all(|block| block.is_none()));
    assert_eq!(Scrape::of(cut_off).sum("fanline_stream_failures_total cause=store"), 1.0);

    path.mend();
    eventually(|| cut_off.user("ana").call("GET /readyz").status == 200);
    assert_eq!(texts(cut_off, "ana"), [""; 0]);
}

#[test]
#[ignore = "needs servers"]
fn cut_off_under_load() {
    let Partition { nodes, path, .. } = &Partition::new();
    let traffic = Traffic::start(nodes);
    path.cut();
    traffic.go_on();
    until_delivered(&nodes[1]);
    path.mend();
    eventually(|| nodes[0].user("ana").call("GET /v1/me").status == 200);
    let history = traffic.finish(&nodes[0]);
    assert!(history.failures().all(|failure| failure == (0, 503)));
    assert!(history.pages.iter().all(|page| page.node == 0 || !page.is_stale));
}

#[test]
#[ignore = "needs servers"]
fn a_silent_node_may_be_writing() {
    let Partition { nodes: [cut_off, connected], path, cached, .. } = &Partition::new();
    eventually(|| status(cut_off)["fanout"]["workers"] == 2);
    path.cut();
    check_is_stale(cut_off, cached);
    connected.process.signal(Signal::STOP);
    let began = Instant::now();
    eventually(|| {
        let is_late = began.elapsed() > Duration::from_secs(3);
        let status = cut_off.user("ana").call("GET /v1/feed/home").status;
        assert!(status == 503 || !is_late);
        status == 503
    });
    check_refuses_reads(cut_off, cached);
    connected.process.signal(Signal::CONT);
    eventually(|| cut_off.user("ana").call("GET /v1/feed/home").json["stale"] == true);
}

/// One node reaches only Redis, and a writer only PostgreSQL. The writer starts before or after that.
fn check_split(is_writer_known: bool) {
    let (mut deployment, redis) = Deployment::with_redis();
    let [path, redis_path] =
        [deployment.postgres.port, redis.port].map(|to| Proxy::to(to).unwrap());
    deployment.use_default_deadlines();
    deployment.set("FANLINE_FEED_STALE_LIMIT", format!("{STALE_LIMIT:?}"));
    deployment.set("FANLINE_STORE_URL", Postgres::url_at(path.port));
    let cut_off = deployment.node();
    let cached = prepare(&cut_off);

    let url = deployment.postgres.url();
    deployment.set("FANLINE_STORE_URL", url);
    deployment.set("FANLINE_TIMELINES_URL", format!("redis://127.0.0.1:{}", redis_path.port));
    let writer = is_writer_known.then(|| deployment.node());
    path.cut();
    check_is_stale(&cut_off, &cached);
    redis_path.cut();
    let writer = writer.unwrap_or_else(|| deployment.node());
    writer.user("bo").done("PUT /v1/me/blocks/ana");
    check_refuses_reads(&cut_off, &cached);
}

#[test]
#[ignore = "needs servers"]
fn a_writer_that_loses_redis_acknowledges_only_once_its_silence_shows() {
    check_split(true);
}

#[test]
#[ignore = "needs servers"]
fn a_node_that_starts_without_redis_waits_for_stale_answers_to_end() {
    check_split(false);
}

/// Its deadline for the store is an hour, so without a refusal the request would hang.
#[test]
#[ignore = "needs servers"]
fn a_read_that_needs_the_store_does_not_wait_for_its_deadline() {
    let mut partition = Partition::new();
    partition.deployment.set("FANLINE_STORE_TIMEOUT", "1h");
    let node = partition.deployment.node();
    partition.path.cut();
    for path in ["/v1/me", "/v1/feed/home", "/v1/users/bo/followers"] {
        let ana = node.user("ana");
        let read = std::thread::spawn(move || ana.call(&format!("GET {path}")));
        eventually(|| read.is_finished());
        read.join().unwrap().problem(503, "store_unavailable", "cannot reach");
    }
}
