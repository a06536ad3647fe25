//! Very large lists, and very many deletes, leave small partitions and reads that pass no tombstones.

use std::fmt::Write;
use std::time::{Duration, Instant};

use fanline_testbed::{CassandraOptions, KafkaOptions, Tuning};
use futures_util::TryStreamExt;

use super::{Place, cluster_at, until_applied};
use crate::cluster::deployment::{status, texts, warm};
use crate::server::client::fields;
use crate::server::process::stdout;
use crate::support::cassandra::Servers;
use crate::support::ground::in_real_time;

fn bytes_of_largest_page(place: &Place) -> usize {
    in_real_time(async {
        let cql = format!("SELECT contents FROM {}.lists", place.name);
        let pages = place.session().await.query_iter(cql, ()).await.unwrap();
        let pages = pages.rows_stream::<(Vec<u8>,)>().unwrap();
        pages.try_fold(0, async |most, (page,)| Ok(page.len().max(most))).await.unwrap()
    })
}

/// `star` has so many followers, and their post so many likes. `leaver` has as many rows as that, in one list,
/// and is then erased.
fn check(servers: &Servers, place: &Place, followers: usize, rows: usize) {
    let (mut cluster, _redis) = cluster_at(place);
    cluster.unset("FANLINE_FANOUT_CALL_ENTRIES");
    cluster.set("FANLINE_TIMELINES_DURABLE", "true");
    let (mut follows, mut likes) = (String::new(), String::from("user,post\n"));
    (0..followers).for_each(|n| writeln!(follows, "f{n} star").unwrap());
    (0..rows).for_each(|n| writeln!(follows, "f{n} leaver").unwrap());
    (0..rows).for_each(|n| writeln!(likes, "f{n},hit").unwrap());
    for (arguments, contents) in [
        ("follows file --format edges", follows),
        (
            "posts file --format csv",
            "author,created_at,external_id,text\nstar,2024-01-01,hit,old\n".into(),
        ),
        ("likes file --format csv", likes),
    ] {
        let began = Instant::now();
        cluster.folder.write("file", contents);
        stdout(cluster.command(&format!("import {arguments}")).output().unwrap());
        println!("import {arguments}: {:.0?}", began.elapsed());
    }

    let node = cluster.node();
    let (admin, last) = (node.admin(), format!("f{}", followers - 1));
    assert_eq!(admin.get("/v1/users/star")["follower_count"], followers);
    assert_eq!(admin.get("/v1/posts/ext:hit")["like_count"], rows);
    warm(&node, &last);
    admin.send("PUT /v1/admin/authors/star/mode", r#"{"mode": "push"}"#).expect(200);
    node.user("star").post("new");
    let began = Instant::now();
    node.user("leaver").done("DELETE /v1/me");
    while node.user("leaver").call("PUT /v1/me/following/star").status >= 300 {
        assert!(began.elapsed() < Duration::from_secs(1_200));
        std::thread::sleep(Duration::from_millis(200));
    }
    println!("erasure: {:.0?}", began.elapsed());
    // Delivering to a million durable timelines takes minutes.
    while status(&node)["fanout"]["oldest_pending_ms"] != 0 {
        assert!(began.elapsed() < Duration::from_secs(1_200));
        std::thread::sleep(Duration::from_millis(200));
    }
    until_applied(&node);

    let fresh = cluster.node();
    fresh.user("f0").done("PUT /v1/me/following/leaver");
    assert_eq!(fields(&fresh.admin().get("/v1/users/leaver/followers"), "id"), ["f0"]);
    assert_eq!(
        fresh.admin().get("/v1/users/star/followers?limit=50")["items"].as_array().unwrap().len(),
        50
    );
    assert_eq!([texts(&fresh, "f1"), texts(&fresh, &last)], [["new", "old"]; 2]);
    let largest = bytes_of_largest_page(place);
    println!("the largest page has {largest} bytes");
    assert!(largest <= 8_000);
    // This shows that the log would tell.
    place.run_cql("CREATE TABLE KEYSPACE_NAME.control (list int, id int, PRIMARY KEY (list, id))");
    let ids = Vec::from_iter((0..1_100).map(|id| id.to_string())).join(", ");
    place.run_cql(&format!("DELETE FROM KEYSPACE_NAME.control WHERE list = 0 AND id IN ({ids})"));
    place.run_cql("SELECT * FROM KEYSPACE_NAME.control WHERE list = 0");
    let log = servers.cassandra[0].log().unwrap();
    let is_about_size =
        |line: &&str| ["tombstone", "large", "atch"].iter().any(|word| line.contains(word));
    let warnings: Vec<_> =
        log.lines().filter(|line| line.contains(&place.name)).filter(is_about_size).collect();
    assert!(
        !warnings.is_empty() && warnings.iter().all(|line| line.contains(".control")),
        "{warnings:?}"
    );
}

/// Cassandra warns of a read that passes 1,000 tombstones.
#[test]
#[ignore = "needs servers"]
fn thousands_of_followers_likes_and_erased_rows() {
    check(Servers::shared(), &Place::new(), 3_000, 1_500);
}

#[test]
#[ignore = "needs servers, and is too slow for CI"]
fn on_demand_a_million_followers_and_100_000_likes_and_erased_rows() {
    let cassandra = CassandraOptions { tuning: Tuning::ForMeasuring, ..Default::default() };
    let servers = Servers::start(1, &cassandra, &KafkaOptions::default());
    check(&servers, &servers.new_place(), 1_000_000, 100_000);
}
