//! Whatever happens to Redis, feeds stay exact, no request fails, and timelines come back.

use fanline_testbed::{Redis, RedisCluster, Signal, signal};

use super::deployment::{Deployment, status, texts, until_delivered, warm};
use super::traffic::Traffic;
use crate::server::operating::Scrape;
use crate::server::process::eventually;

fn ride_out(fault: impl FnOnce(&mut Redis, &Traffic)) {
    let (deployment, mut redis) = Deployment::with_redis();
    let nodes = deployment.two_nodes();
    let traffic = Traffic::start(&nodes);
    fault(&mut redis, &traffic);
    traffic.finish_unharmed(&nodes[0]);
}

fn ride_out_in_a_cluster(fault: impl FnOnce(&mut RedisCluster, &Traffic)) {
    let mut cluster = RedisCluster::start().unwrap();
    let deployment = Deployment::on(&cluster.url());
    let nodes = deployment.two_nodes();
    let traffic = Traffic::start(&nodes);
    fault(&mut cluster, &traffic);
    traffic.finish_unharmed(&nodes[0]);
}

#[test]
#[ignore = "needs servers"]
fn stopped() {
    ride_out(|redis, traffic| {
        redis.crash();
        traffic.until_merged();
        traffic.go_on();
        redis.resume().unwrap();
    });
}

#[test]
#[ignore = "needs servers"]
fn frozen() {
    ride_out(|redis, traffic| {
        signal(redis.id().unwrap(), Signal::STOP).unwrap();
        traffic.until_merged();
        traffic.go_on();
        signal(redis.id().unwrap(), Signal::CONT).unwrap();
    });
}

#[test]
#[ignore = "needs servers"]
fn flushed() {
    ride_out(|redis, traffic| {
        for command in ["FLUSHALL", "SCRIPT FLUSH", "FLUSHALL"] {
            redis.call::<()>(command).unwrap();
            traffic.until_precomputed();
        }
    });
}

/// Other keys crowd ours out, so that states and timelines go in any order.
#[test]
#[ignore = "needs servers"]
fn evicting_and_then_full() {
    ride_out(|redis, traffic| {
        let limit = redis.figure("used_memory").unwrap() as u64 + 400_000;
        redis
            .call::<()>(&format!("CONFIG SET maxmemory {limit} maxmemory-policy allkeys-random"))
            .unwrap();
        let ours = || redis.call::<Vec<String>>("KEYS fl1:*").unwrap();
        let (mut lost_states, mut lost_timelines) = (0, 0);
        eventually(|| {
            let before = ours();
            redis.call::<()>(&format!("SETRANGE other{} 20000 x", fastrand::u64(..))).unwrap();
            let after = ours();
            for key in before.iter().filter(|key| !after.contains(key)) {
                *if key.ends_with('}') { &mut lost_states } else { &mut lost_timelines } += 1;
            }
            lost_states >= 5 && lost_timelines >= 10
        });
        traffic.until_precomputed();
        redis.call::<()>("CONFIG SET maxmemory-policy noeviction maxmemory 1").unwrap();
        traffic.go_on();
        redis.call::<()>("CONFIG SET maxmemory 0").unwrap();
    });
}

#[test]
#[ignore = "needs servers"]
fn restored_from_an_old_snapshot() {
    ride_out(|redis, traffic| {
        redis.call::<()>("SAVE").unwrap();
        for _ in 0..2 {
            traffic.go_on();
            redis.resume().unwrap();
            assert!(redis.figure("rdb_last_load_keys_loaded").unwrap() > 8.0);
            traffic.until_precomputed();
        }
    });
}

/// Makes failovers quick, and picks the primary that holds the most timelines.
fn doom_one(cluster: &RedisCluster) -> usize {
    cluster.servers.iter().for_each(|it| it.call("CONFIG SET cluster-node-timeout 2000").unwrap());
    (0..3).max_by_key(|&n| cluster.servers[n].call::<u64>("DBSIZE").unwrap()).unwrap()
}

fn until_promoted(replica: &Redis) {
    eventually(|| replica.call::<String>("INFO replication").unwrap().contains("role:master"));
}

#[test]
#[ignore = "needs servers"]
fn a_failover_that_loses_writes() {
    ride_out_in_a_cluster(|cluster, traffic| {
        let primary = doom_one(cluster);
        let [primary, replica] = cluster.servers.get_disjoint_mut([primary, primary + 3]).unwrap();
        // With a wrong password the replica cannot connect again.
        replica.call::<()>("CONFIG SET masteruser nobody masterauth wrong").unwrap();
        primary.call::<()>("CLIENT KILL TYPE replica").unwrap();
        traffic.go_on();
        let [written, copied] =
            [&primary, &replica].map(|it| it.figure("master_repl_offset").unwrap());
        assert!(copied + 1_000.0 < written);
        primary.crash();
        until_promoted(replica);
    });
}

#[test]
#[ignore = "needs servers"]
fn a_failover_from_a_frozen_primary() {
    ride_out_in_a_cluster(|cluster, traffic| {
        let primary = doom_one(cluster);
        signal(cluster.servers[primary].id().unwrap(), Signal::STOP).unwrap();
        until_promoted(&cluster.servers[primary + 3]);
        traffic.until_precomputed();
        signal(cluster.servers[primary].id().unwrap(), Signal::CONT).unwrap();
    });
}

#[test]
#[ignore = "needs servers"]
fn slots_moved_under_load() {
    ride_out_in_a_cluster(|cluster, traffic| {
        for from in 0..3 {
            let (from, to) = (&cluster.servers[from], &cluster.servers[(from + 1) % 3]);
            for state in from.call::<Vec<String>>("KEYS *}").unwrap().iter().take(2) {
                let slot = from.call(&format!("CLUSTER KEYSLOT {state}")).unwrap();
                cluster.move_slot(slot, from, to, || traffic.go_on()).unwrap();
            }
        }
    });
}

#[test]
#[ignore = "needs servers"]
fn a_dead_primary_does_not_hold_up_the_buckets_of_the_others() {
    let mut cluster = RedisCluster::start().unwrap();
    let deployment = Deployment::on(&cluster.url());
    let nodes = [deployment.node()];
    let traffic = Traffic::start(&nodes);
    let idlest = (0..3).min_by_key(|&n| cluster.servers[n].call::<u64>("DBSIZE").unwrap()).unwrap();
    cluster.servers[idlest + 3].crash();
    cluster.servers[idlest].crash();
    traffic.go_on();
    let inserts = || status(&nodes[0])["fanout"]["lanes"]["small"]["inserts"].as_u64().unwrap();
    let before = inserts();
    eventually(|| inserts() > before + 50);
    traffic.until(|_, pages| pages.iter().filter(|page| page.is_precomputed).count() > 20);
    cluster.servers[idlest].resume().unwrap();
    traffic.finish_unharmed(&nodes[0]);
}

#[test]
#[ignore = "needs servers"]
fn a_node_starts_while_redis_is_down() {
    let (deployment, mut redis) = Deployment::with_redis();
    redis.crash();
    let node = deployment.node();
    node.user("ana").done("PUT /v1/me/following/bo");
    node.user("bo").post("hi");
    assert_eq!(texts(&node, "ana"), ["hi"]);
    redis.resume().unwrap();
    warm(&node, "ana");
    until_delivered(&node);

    redis.crash();
    let fanout = &status(&node)["fanout"];
    assert!(fanout["unreachable_buckets"] == 8 && fanout["oldest_pending_ms"] == 0, "{fanout}");
    node.user("bo").post("waits");
    assert_ne!(status(&node)["fanout"]["oldest_pending_ms"], 0);
}

/// The bucket's state leaves a primary with its newest marks. That primary then fails over to a
/// replica that is behind, from which the timeline follows. The frozen node sees none of it.
#[test]
#[ignore = "needs servers"]
fn a_failover_in_the_middle_of_a_slot_move() {
    let mut cluster = RedisCluster::start().unwrap();
    let mut deployment = Deployment::on(&cluster.url());
    deployment.set("FANLINE_TIMELINES_BUCKETS", 1);
    deployment.set("FANLINE_FEED_CHECK_EVERY", "0s");
    let node = deployment.node();
    node.user("ana").done("PUT /v1/me/following/bo");
    node.user("bo").post("replicated");
    warm(&node, "ana");
    until_delivered(&node);

    let from = (0..3).find(|&n| cluster.servers[n].call::<u64>("DBSIZE").unwrap() > 0).unwrap();
    let [source, replica, target] =
        cluster.servers.get_disjoint_mut([from, from + 3, (from + 1) % 3]).unwrap();
    let key = |pattern| source.call::<Vec<String>>(&format!("KEYS {pattern}")).unwrap().remove(0);
    let (state, timeline) = (key("*}"), key("*}[0-9]*"));
    eventually(|| replica.call::<Vec<String>>("KEYS *").unwrap().contains(&timeline));
    replica.call::<()>("CONFIG SET masteruser nobody masterauth wrong").unwrap();
    source.call::<()>("CLIENT KILL TYPE replica").unwrap();
    node.user("bo").post("only on the primary");
    until_delivered(&node);
    node.process.signal(Signal::STOP);

    let slot: u16 = source.call(&format!("CLUSTER KEYSLOT {state}")).unwrap();
    let id = |server: &Redis| server.call::<String>("CLUSTER MYID").unwrap();
    let migrate = |server: &Redis, key: &str| {
        // Valkey imports only from a primary, and the target may not have heard of a promotion yet.
        let import = format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(server));
        eventually(|| target.call::<()>(&import).is_ok());
        server.call::<()>(&format!("MIGRATE 127.0.0.1 {} {key} 0 5000", target.port)).unwrap();
    };
    migrate(source, &state);
    replica.call::<()>("CLUSTER FAILOVER TAKEOVER").unwrap();
    until_promoted(replica);
    migrate(replica, &timeline);
    source.crash();
    for key in replica.call::<Vec<String>>("KEYS *").unwrap() {
        replica.call::<()>(&format!("DEL {key}")).unwrap();
    }
    let owner = id(target);
    eventually(|| {
        for server in [&target, &replica] {
            server.call::<()>(&format!("CLUSTER SETSLOT {slot} NODE {owner}")).unwrap();
        }
        target.call::<()>("CLUSTER BUMPEPOCH").unwrap();
        target.call::<bool>(&format!("EXISTS {state}")).is_ok()
    });
    node.process.signal(Signal::CONT);
    warm(&node, "ana");
    assert_eq!(texts(&node, "ana"), ["only on the primary", "replicated"]);
}

#[test]
#[ignore = "needs servers"]
fn a_user_who_may_not_run_a_command_shows_in_the_status_and_the_metrics() {
    let (mut deployment, redis) = Deployment::with_redis();
    let allow = |rules| {
        redis.call::<()>(&format!("ACL SETUSER feeds on >pw ~fl1:* +@all {rules}")).unwrap()
    };
    allow("-@scripting");
    deployment.set("FANLINE_TIMELINES_URL", redis.url().replace("redis://", "redis://feeds:pw@"));
    let node = deployment.node();
    node.user("ana").done("PUT /v1/me/following/bo");
    let unreachable = || status(&node)["fanout"]["unreachable_buckets"].take();
    assert_eq!(unreachable(), 8);
    assert_eq!(Scrape::of(&node).sum("fanline_unreachable_buckets"), 8.0);

    allow("-@dangerous");
    deployment.set("FANLINE_TIMELINES_URL", redis.url().replace("redis://", "valkey://feeds:pw@"));
    warm(&deployment.node_as("api"), "ana");
    until_delivered(&node);
    allow("-append");
    node.user("bo").post("hi");
    eventually(|| unreachable() == 8);
    assert_eq!(texts(&node, "ana"), ["hi"]);
    eventually(|| node.log.lock().concat().contains("may not run APPEND"));
}
