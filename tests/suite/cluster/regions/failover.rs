//! Failover, and replicas that must be made anew, on any store.

use serde_json::json;

use super::{Region, Servers, until_caught_up};
use crate::cluster::deployment::{status, texts, warm};
use crate::server::process::{Server, eventually, stdout};
use crate::server::streams::Listener;

/// Whether the node answers no reads. On Cassandra, it may also end because it has found a gap in the log.
fn refuses_reads(node: &Server) -> bool {
    let is_503 = |path| {
        node.user("ivy").try_send(&format!("GET {path}"), "").is_ok_and(|it| it.status == 503)
    };
    ["/v1/feed/home", "/v1/me", "/v1/me/blocks", "/readyz"].into_iter().all(is_503)
        || node
            .log
            .lock()
            .iter()
            .any(|line| line.starts_with("error: ") && line.contains("replica anew"))
}

impl<S: Servers> Region<S> {
    fn die(&mut self) {
        self.nodes.clear();
        self.servers.crash();
    }

    /// The procedure "Failing over". Feeds must be right even if its step with `fanline restored` is left out.
    fn take_over(&mut self, logs_reset: bool) {
        self.stop_nodes();
        self.servers.promote();
        self.cluster.unset("FANLINE_REGION_WRITER_URL");
        if logs_reset {
            stdout(self.cluster.command("restored").output().unwrap());
        }
        self.start_nodes(1);
        let warm = format!("warm --listen {}", self.nodes[0].address);
        stdout(self.cluster.command(&warm).output().unwrap());
        assert_eq!(status(&self.nodes[0])["region"]["takes_writes"], true);
    }

    /// The procedure "Making a replica anew".
    fn follow(&mut self, writing: &Self) {
        self.stop_nodes();
        self.servers.make_anew(&writing.servers);
        self.forward_to(&writing.nodes[0]);
        self.start_nodes(1);
        until_caught_up(&self.nodes[0]);
    }
}

/// Ivy's feed is `kept` and `deleted in vain` everywhere. Then the west stops replicating, and it becomes `lost`
/// and `kept` everywhere else. Returns the position after that.
fn write_what_will_be_lost<S: Servers>(east: &Region<S>, west: &mut Region<S>) -> String {
    let (ivy, jo) = (east.nodes[0].user("ivy"), east.nodes[0].user("jo"));
    ivy.done("PUT /v1/me/following/jo");
    let deleted = jo.post("deleted in vain");
    jo.post("kept");
    until_caught_up(&west.nodes[0]);
    [&east.nodes[0], &west.nodes[0]].into_iter().for_each(|node| warm(node, "ivy"));
    west.servers.stop_replication();
    jo.done(&format!("DELETE /v1/posts/{deleted}"));
    jo.create(json!({ "text": "lost" })).position().to_string()
}

pub fn the_writing_region_dies_and_the_other_takes_over<S: Servers>(
    east: &mut Region<S>,
    west: &mut Region<S>,
) {
    let lost = write_what_will_be_lost(east, west);
    east.die();
    west.take_over(true);

    // A client that has seen the lost writes is not locked out, and its stream is told to start over.
    let node = &west.nodes[0];
    node.user("ivy").header("Fanline-After", &lost).get("/v1/feed/home");
    node.user("jo").post("new");
    assert_eq!(Listener::open(node, "ivy", "", &lost).event().name, "reset");
    assert_eq!(texts(node, "ivy"), ["new", "kept", "deleted in vain"]);
}

/// It goes on from [`the_writing_region_dies_and_the_other_takes_over`].
pub fn the_old_region_comes_back_as_a_reading_one<S: Servers>(
    east: &mut Region<S>,
    west: &Region<S>,
) {
    east.follow(west);
    let node = &east.nodes[0];
    node.user("jo").post("forwarded");
    warm(node, "ivy");
    for region in [&*east, west] {
        assert_eq!(texts(&region.nodes[0], "ivy"), ["forwarded", "new", "kept", "deleted in vain"]);
    }
}

pub fn a_third_region_that_has_seen_lost_writes_stops_showing_them<S: Servers>() {
    let mut east = Region::<S>::writing("east");
    let (mut west, mut north) = (east.add_region("west", 1), east.add_region("north", 1));
    let lost = write_what_will_be_lost(&east, &mut west);
    until_caught_up(&north.nodes[0]);
    warm(&north.nodes[0], "ivy");
    assert_eq!(texts(&north.nodes[0], "ivy"), ["lost", "kept"]);

    // The name in region.writer_url is moved to the west, while the north's node goes on running.
    let address = east.nodes[0].address.clone();
    east.die();
    west.take_over(false);
    west.nodes[0].user("ivy").header("Fanline-After", &lost).get("/v1/feed/home");
    west.nodes
        .insert(0, Server::start(&mut west.cluster.command(&format!("serve --listen {address}"))));
    let began = std::time::Instant::now();
    eventually(|| refuses_reads(&north.nodes[0]));
    assert!(began.elapsed().as_secs() < 40, "it has only run into feed.stale_limit");
    west.nodes[0].user("jo").post("new");
    assert!(refuses_reads(&north.nodes[0]));

    // The north's Redis still has timelines with the lost post.
    north.follow(&west);
    warm(&north.nodes[0], "ivy");
    north.nodes[0].user("jo").post("forwarded");
    for region in [&north, &west] {
        assert_eq!(texts(&region.nodes[0], "ivy"), ["forwarded", "new", "kept", "deleted in vain"]);
    }
}

/// Returns the node that was running meanwhile.
pub fn a_replica_behind_the_trimmed_log_serves_no_gap<S: Servers>(
    east: &Region<S>,
    west: &mut Region<S>,
) -> Server {
    let (kim, lee) = (east.nodes[0].user("kim"), east.nodes[0].user("lee"));
    kim.done("PUT /v1/me/following/lee");
    lee.post("copied");
    let node =
        west.node_with(&[("FANLINE_FEED_STALE_AFTER", "1s"), ("FANLINE_FEED_STALE_LIMIT", "3s")]);
    until_caught_up(&node);
    west.servers.stop_replication();
    lee.post("trimmed");
    east.servers.trim_log();
    west.servers.resume_replication();
    lee.post("beyond the gap");
    eventually(|| refuses_reads(&node));
    node
}

/// It goes on from [`a_replica_behind_the_trimmed_log_serves_no_gap`].
pub fn that_replica_is_made_anew<S: Servers>(east: &Region<S>, west: &mut Region<S>) {
    west.follow(east);
    assert_eq!(texts(&west.nodes[0], "kim"), ["beyond the gap", "trimmed", "copied"]);
}
