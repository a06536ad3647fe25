//! A reading region on a streaming standby.

use fanline_testbed::{Postgres, Proxy, free_port};

use super::{
    Region, Servers, cases, clients, east_and_west, failover, far_path_to, until_caught_up,
};
use crate::cluster::deployment::{texts, warm};
use crate::cluster::traffic::Traffic;
use crate::server::process::{Server, eventually};

pub struct Database {
    pub postgres: Postgres,
    /// A standby's path to its primary.
    path: Option<Proxy>,
}

impl Database {
    fn standby_of(primary: &Self, port: u16) -> Self {
        let path = far_path_to(primary.postgres.port);
        Self {
            postgres: primary.postgres.standby_through(path.port, port).unwrap(),
            path: Some(path),
        }
    }

    fn sql(&self, statement: &str) -> String {
        self.postgres.sql(statement).unwrap()
    }
}

impl Servers for Database {
    fn of_first_region() -> Self {
        let settings = [
            "fsync=off",
            "shared_buffers=32MB",
            "hot_standby_feedback=on",
            "wal_receiver_timeout=10s",
            // A standby that connects while the path is cut waits until the primary gives up on it.
            "authentication_timeout=10s",
            "wal_retrieve_retry_interval=200ms",
        ];
        Self { postgres: Postgres::start(&settings).unwrap(), path: None }
    }

    fn replica(&self) -> Self {
        Self::standby_of(self, free_port())
    }

    fn variables(&self) -> Vec<(&'static str, String)> {
        vec![("FANLINE_STORE_URL", self.postgres.url())]
    }

    fn path_of_replication(&self) -> &Proxy {
        self.path.as_ref().unwrap()
    }

    fn stop_replication(&mut self) {
        self.path_of_replication().cut();
    }

    fn resume_replication(&mut self) {
        self.path_of_replication().mend();
        self.postgres.resume().unwrap();
    }

    fn trim_log(&self) {
        self.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_replication");
        for _ in 0..3 {
            self.sql("SELECT txid_current(), pg_switch_wal()");
            self.sql("CHECKPOINT");
        }
    }

    fn promote(&mut self) {
        assert_eq!(self.sql("SELECT pg_promote()"), "t");
    }

    fn make_anew(&mut self, source: &Self) {
        self.crash();
        *self = Self::standby_of(source, self.postgres.port);
    }

    fn crash(&mut self) {
        self.postgres.crash();
    }
}

#[test]
#[ignore = "needs servers"]
fn writes_and_reads_move_between_regions() {
    let (east, west) = east_and_west::<Database>();
    cases::a_forwarded_write_shows_at_once_on_every_node(&east, &west);
    cases::a_walk_a_poll_and_a_stream_move_to_a_region_that_is_behind(&east, &west);
    clients::a_user_sees_their_write_in_the_other_region(&east, &west);
}

#[test]
#[ignore = "needs servers"]
fn within_a_reading_region_no_client_needs_a_position() {
    let (_east, west) = east_and_west::<Database>();
    Traffic::start(&west.nodes).finish_unharmed(&west.nodes[0]);
}

#[test]
#[ignore = "needs servers"]
fn the_link_is_cut_and_mended() {
    let (east, west) = east_and_west::<Database>();
    cases::the_link_is_cut_and_mended(&east, &west);
}

#[test]
#[ignore = "needs servers"]
fn traffic_outlasts_a_lost_redis_and_a_restart_of_the_standby() {
    let (east, mut west) = east_and_west::<Database>();
    cases::traffic_outlasts_a_lost_redis_and_a_restart_of_replication(&east, &mut west);
    let events = east.nodes[0].admin().get("/v1/admin/events?limit=1000").to_string();
    assert!(!events.contains("reset"), "a standby that restarts has lost nothing");
}

#[test]
#[ignore = "needs servers"]
fn a_failover_and_the_way_back() {
    let (mut east, mut west) = east_and_west::<Database>();
    failover::the_writing_region_dies_and_the_other_takes_over(&mut east, &mut west);
    failover::the_old_region_comes_back_as_a_reading_one(&mut east, &west);
}

#[test]
#[ignore = "needs servers"]
fn a_third_region_that_has_seen_lost_writes_stops_showing_them() {
    failover::a_third_region_that_has_seen_lost_writes_stops_showing_them::<Database>();
}

#[test]
#[ignore = "needs servers"]
fn a_standby_that_lacks_wal_serves_no_gap() {
    let (east, mut west) = east_and_west::<Database>();
    let node = failover::a_replica_behind_the_trimmed_log_serves_no_gap(&east, &mut west);
    // It has also refused reads while the standby restarted, so wait for the lag to pass its limit.
    eventually(|| node.user("kim").call("GET /v1/feed/home").text.contains("behind"));
    std::thread::sleep(cases::A_WHILE * 3);
    node.user("kim").call("GET /v1/feed/home").problem(503, "store_unavailable", "behind");

    eventually(|| node.log.lock().iter().any(|line| line.contains("replica is behind")));

    // The node needs no restart for its new replica.
    failover::that_replica_is_made_anew(&east, &mut west);
    eventually(|| node.user("kim").call("GET /v1/feed/home").json["stale"] == false);
    assert_eq!(texts(&node, "kim"), ["beyond the gap", "trimmed", "copied"]);
}

/// The writing region's nodes go on running and keep the store's id, so only the log shows the loss.
#[test]
#[ignore = "needs servers"]
fn a_region_that_is_ahead_of_a_failover_within_the_writing_one_has_a_reset_logged() {
    let mut east = Region::on(Database::of_first_region(), "east");
    let mut spare = east.servers.replica();
    let ports = [&east.servers, &spare].map(|it| it.postgres.port);
    let both = format!("postgres://app@127.0.0.1:{},127.0.0.1:{}/postgres", ports[0], ports[1]);
    east.cluster.set("FANLINE_STORE_URL", both);
    east.start_nodes(1);
    let mut west = east.add_region("west", 1);
    let writer: &Server = &east.nodes[0];
    writer.user("ana").done("PUT /v1/me/following/bo");
    writer.user("bo").post("kept");
    eventually(|| {
        spare.postgres.sql("SELECT count(*) FROM fanline.posts").is_ok_and(|it| it == "1")
    });

    // The writing node is cut off first, so that it never sees the post that will be lost.
    spare.stop_replication();
    let mut other = east.cluster.node();
    writer.process.signal(fanline_testbed::Signal::STOP);
    other.user("bo").post("lost");
    eventually(|| texts(&west.nodes[0], "ana") == ["lost", "kept"]);
    warm(&west.nodes[0], "ana");
    other.process.0.kill().unwrap();
    east.servers.crash();
    east.redis.call::<()>("FLUSHALL").unwrap();
    spare.promote();
    writer.process.signal(fanline_testbed::Signal::CONT);

    eventually(|| writer.admin().call("GET /v1/admin/events").text.contains("reset"));
    assert_eq!(west.nodes[0].user("ana").call("GET /v1/feed/home").status, 503);
    west.servers.make_anew(&spare);
    until_caught_up(&west.nodes[0]);
    warm(&west.nodes[0], "ana");
    assert_eq!(texts(&west.nodes[0], "ana"), ["kept"]);
}

#[test]
#[ignore = "needs servers"]
fn a_restart_of_the_whole_writing_region_is_only_silence() {
    let (mut east, west) = east_and_west::<Database>();
    let (held, address) = (west.hold_replication(), east.nodes[0].address.clone());
    east.stop_nodes();
    east.servers.postgres.resume().unwrap();
    let _restarted = Server::start(&mut east.cluster.command(&format!("serve --listen {address}")));
    eventually(|| west.nodes[0].log.lock().iter().any(|line| line.contains("has another id")));
    assert_eq!(texts(&west.nodes[0], "early").len(), 1);
    drop(held);
    until_caught_up(&west.nodes[0]);
    west.nodes[0].user("early").post("forwarded");
}
