//! Whatever happens to Redis, feeds stay exact, no request fails, and timelines come back.

use fanline_testbed::{Redis, RedisCluster, Signal, signal};

use super::deployment::{Deployment, status, texts, until_delivered, warm};
use super::traffic::Traffic;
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
