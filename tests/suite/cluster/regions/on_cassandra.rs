//! A reading region on its own Cassandra and Kafka, with MirrorMaker between the regions.

use fanline_testbed::{CassandraOptions, KafkaOptions, Mirror, Proxy, wait_until};

use super::{ONE_WAY, Region, Servers, cases, clients, east_and_west, failover};
use crate::server::process::{check_refuses, eventually};
use crate::support::cassandra::{self, Place};

/// A replica made from snapshots takes all tables but these, which are each region's own.
const OWN_TABLES: [&str; 3] = ["nodes", "timelines", "timeline_buckets"];

struct Site {
    mirror: Option<Mirror>,
    path: Option<Proxy>,
    place: Place,
    servers: cassandra::Servers,
}

impl Site {
    fn start() -> Self {
        let options =
            CassandraOptions { has_nodetool: true, skips_schema_sync: true, ..Default::default() };
        let servers = cassandra::Servers::start(1, &options, &KafkaOptions::default());
        servers.kafka[0].proxy.set_delay(ONE_WAY);
        let mut place = servers.new_place();
        place.name = "feeds".into();
        Self { mirror: None, path: None, place, servers }
    }

    /// Returns once the copy has all that the log had at the call.
    fn mirror(&mut self, source: &Self) {
        let (from, to) = (&source.servers.kafka[0], &self.servers.kafka[0]);
        (self.mirror, self.path) =
            (Some(Mirror::start(from, to, "feeds").unwrap()), Some(from.proxy.clone()));
        let last = source.place.records("").pop().unwrap();
        wait_until("the mirror has caught up", || {
            Ok(self.place.has_topic() && self.place.records("").contains(&last))
        })
        .unwrap();
    }

    fn tables(&self) -> Vec<(String, std::path::PathBuf)> {
        let folders =
            std::fs::read_dir(self.servers.cassandra[0].folder_of("feeds")).unwrap().flatten();
        let table = |name: String| name.split('-').next().unwrap().to_owned();
        folders.map(|it| (table(it.file_name().into_string().unwrap()), it.path())).collect()
    }

    fn copy_tables(&self, source: &Self) {
        let (from, to) = (&source.servers.cassandra[0], &self.servers.cassandra[0]);
        from.nodetool("clearsnapshot --all").unwrap();
        from.nodetool("snapshot --kt-list feeds.watermark -t first").unwrap();
        from.nodetool("snapshot feeds -t second").unwrap();
        let described = source
            .place
            .cql::<(String, String, String, String)>("DESCRIBE KEYSPACE feeds WITH INTERNALS");
        self.place.run_all(described.iter().map(|it| &*it.3).collect());
        for (table, folder) in
            source.tables().into_iter().filter(|it| !OWN_TABLES.contains(&&*it.0))
        {
            let snapshot = folder.join("snapshots").join(if table == "watermark" {
                "first"
            } else {
                "second"
            });
            if snapshot
                .read_dir()
                .unwrap()
                .flatten()
                .any(|it| it.path().extension().unwrap() == "db")
            {
                to.nodetool(&format!("import --copy-data feeds {table} {}", snapshot.display()))
                    .unwrap();
            }
        }
    }
}

impl Servers for Site {
    fn of_first_region() -> Self {
        Self::start()
    }

    /// The log is still whole, so the replica needs no snapshots.
    fn replica(&self) -> Self {
        let mut replica = Self::start();
        replica.mirror(self);
        replica
    }

    fn variables(&self) -> Vec<(&'static str, String)> {
        self.place.variables()
    }

    fn path_of_replication(&self) -> &Proxy {
        self.path.as_ref().unwrap()
    }

    fn stop_replication(&mut self) {
        self.mirror.as_mut().unwrap().crash();
    }

    fn resume_replication(&mut self) {
        self.mirror.as_mut().unwrap().resume().unwrap();
    }

    fn trim_log(&self) {
        let end = self.place.log_start() + self.place.records("").len() as i64;
        let watermark = || self.place.cql::<(i64,)>("SELECT log_offset FROM feeds.watermark")[0].0;
        eventually(|| watermark() > end);
        self.place.trim_log_below(watermark());
    }

    fn promote(&mut self) {
        self.mirror = None;
    }

    fn make_anew(&mut self, source: &Self) {
        self.mirror = None;
        if self.servers.kafka[0].id().is_err() {
            self.servers.kafka[0].resume().unwrap();
        }
        self.place.run_cql("DROP KEYSPACE feeds");
        self.place.delete_topics_that(|name| name.starts_with("feeds") || name.starts_with("mm2-"));
        self.mirror(source);
        self.copy_tables(source);
        // The copy must reach the snapshots' watermark.
        let last = source.place.records("").pop().unwrap();
        eventually(|| self.place.records("").contains(&last));
    }

    fn crash(&mut self) {
        self.servers.kafka[0].crash();
    }
}

/// The servers start slowly, so these cases share them.
#[test]
#[ignore = "needs servers"]
fn writes_and_reads_move_between_regions_and_one_takes_over() {
    let (mut east, mut west) = east_and_west::<Site>();
    cases::a_forwarded_write_shows_at_once_on_every_node(&east, &west);
    cases::a_walk_a_poll_and_a_stream_move_to_a_region_that_is_behind(&east, &west);

    // The settings name the east's keyspace, and then its topic.
    for (name, value) in &east.servers.variables()[..2] {
        check_refuses(west.cluster.serve().env(name, value), "needs a copy of its own");
    }
    failover::the_writing_region_dies_and_the_other_takes_over(&mut east, &mut west);
}

#[test]
#[ignore = "needs servers, and is too slow for CI"]
fn on_demand_the_link_redis_and_the_mirror_fail() {
    let mut east = Region::<Site>::on(Site::start(), "east");
    east.cluster.set("FANLINE_TIMELINES_DURABLE", true);
    east.start_nodes(1);
    let mut west = east.add_region("west", 2);
    clients::a_user_sees_their_write_in_the_other_region(&east, &west);
    cases::the_link_is_cut_and_mended(&east, &west);
    cases::traffic_outlasts_a_lost_redis_and_a_restart_of_replication(&east, &mut west);
    let mut records = west.servers.place.records("");
    let all = records.len();
    records.sort();
    records.dedup();
    assert!(records.len() < all, "the mirror has repeated nothing");
}

#[test]
#[ignore = "needs servers, and is too slow for CI"]
fn on_demand_a_mirror_behind_the_trimmed_log_gives_no_gap() {
    let (east, mut west) = east_and_west::<Site>();
    let mut node = failover::a_replica_behind_the_trimmed_log_serves_no_gap(&east, &mut west);
    eventually(|| node.process.0.try_wait().unwrap().is_some());
    eventually(|| {
        node.log.lock().iter().any(|line| line.contains("make the region's replica anew"))
    });
    check_refuses(&mut west.cluster.serve(), "make the region's replica anew");
    west.nodes.clear();
    failover::that_replica_is_made_anew(&east, &mut west);
}

#[test]
#[ignore = "needs servers, and is too slow for CI"]
fn on_demand_a_failover_and_the_way_back() {
    let (mut east, mut west) = east_and_west::<Site>();
    failover::the_writing_region_dies_and_the_other_takes_over(&mut east, &mut west);
    failover::the_old_region_comes_back_as_a_reading_one(&mut east, &west);
}

#[test]
#[ignore = "needs servers, and is too slow for CI"]
fn on_demand_a_third_region_that_has_seen_lost_writes_stops_showing_them() {
    failover::a_third_region_that_has_seen_lost_writes_stops_showing_them::<Site>();
}
