//! What an operator does with a cluster.

use redis::Commands;
use serde_json::json;

use super::deployment::{Cluster, Deployment, until_delivered, warm};
use super::routes::on_postgres;
use crate::server::operating::Scrape;
use crate::server::operating::dumps::{everything, export_under_load, populate};
use crate::server::operating::tuning::tune;
use crate::server::process::{Folder, error_line, eventually, stdout};

#[test]
#[ignore = "needs servers"]
fn an_export_under_load_goes_from_either_store_into_the_other_and_its_own() {
    let from_sqlite = export_under_load(&Folder::new());
    let from_postgres = on_postgres(|| {
        from_sqlite.check_restored_in(&Folder::new());
        let taken = export_under_load(&Folder::new());
        taken.check_restored_in(&Folder::new());
        taken
    });
    from_postgres.check_restored_in(&Folder::new());
}

#[test]
#[ignore = "needs servers"]
fn a_dump_restores_beside_running_nodes() {
    let (deployment, _redis) = Deployment::with_redis();
    check_restore_beside_nodes(&deployment);
}

pub fn check_restore_beside_nodes(deployment: &Cluster) {
    let folder = Folder::new();
    let alone = folder.serve();
    populate(&alone);
    deployment.folder.write("dump", folder.run("export"));
    let nodes = deployment.two_nodes();
    nodes[0].user("ana").get("/v1/feed/home");
    stdout(deployment.command("import dump dump").output().unwrap());
    let [before, after, later] = [&alone, &nodes[0], &deployment.node()].map(everything);
    assert_eq!(after, later);
    assert_eq!(before["ana /v1/feed/home"]["items"], after["ana /v1/feed/home"]["items"]);
    assert_eq!(before["admin"]["rollout"], after["admin"]["rollout"]);
}

#[test]
#[ignore = "needs servers"]
fn verify_and_the_servers_own_check_find_a_timeline_that_was_damaged_on_purpose() {
    let (mut deployment, redis) = Deployment::with_redis();
    deployment.set("FANLINE_FEED_CHECK_EVERY", "0s");
    let node = deployment.node();
    node.user("ana").done("PUT /v1/me/following/bo");
    warm(&node, "ana");
    let ids = [(); 5].map(|()| node.user("bo").post("hi"));
    until_delivered(&node);
    let mut verify = deployment.command(&format!("verify --listen {}", node.address));
    let mut verify = || verify.output().unwrap();
    assert!(stdout(verify()).contains("1 feed with 5 posts. Timelines served 1 of 1 page."));

    let [lost, kept] = [2, 1].map(|n| ids[n].parse::<u64>().unwrap().to_be_bytes());
    let mut connection = redis.connect().unwrap();
    for key in redis.call::<Vec<Vec<u8>>>("KEYS *}[0-9]*").unwrap() {
        let value: Vec<u8> = connection.get(&key).unwrap();
        if let Some(place) = value.windows(8).skip(40).position(|id| id == lost) {
            connection.setrange::<_, _, ()>(&key, 40 + place as isize, &kept).unwrap();
        }
    }
    let output = verify();
    assert!(
        output
            .stdout
            .starts_with(format!("ana: post {} is missing, at place 3\n", ids[2]).as_bytes())
    );
    assert_eq!(error_line(output), "error: different from the definition: 1 feed");

    deployment.set("FANLINE_FEED_CHECK_EVERY", "1ms");
    let checking = deployment.node();
    eventually(|| {
        checking.user("ana").get("/v1/feed/home");
        Scrape::of(&checking).sum("fanline_feed_checks_total result=different") > 0.0
    });
    warm(&node, "ana");
    stdout(verify());
}

#[test]
#[ignore = "needs servers"]
fn a_threshold_set_on_one_node_is_applied_by_the_other() {
    let (deployment, _redis) = Deployment::with_redis();
    check_threshold_across_roles(&deployment);
}

pub fn check_threshold_across_roles(deployment: &Cluster) {
    let (api, _worker) = (deployment.node_as("api"), deployment.node_as("fanout"));
    api.user("ana").done("PUT /v1/me/following/bo");
    tune(&api, json!({ "pull_followers": 1 }));
    eventually(|| Scrape::of(&api).sum("fanline_pulled_authors") == 1.0);
}

#[test]
#[ignore = "needs servers"]
fn without_redis_or_postgres_the_metrics_still_come_and_say_so() {
    let (mut deployment, mut redis) = Deployment::with_redis();
    deployment.set("FANLINE_FEED_STALE_AFTER", "200ms");
    let node = deployment.node();
    node.user("ana").done("PUT /v1/me/following/bo");
    warm(&node, "ana");
    redis.crash();
    node.user("ana").get("/v1/feed/home");
    eventually(|| Scrape::of(&node).sum("fanline_store_up") == 1.0);
    assert_eq!(Scrape::of(&node).sum("fanline_timeline_reads_total result=unreachable"), 1.0);
    deployment.postgres.crash();
    // Only Redis can tell that no other node has written since.
    eventually(|| node.user("ana").call("GET /v1/feed/home").status == 503);
    assert_eq!(Scrape::of(&node).sum("fanline_store_up"), 0.0);
    redis.resume().unwrap();
    eventually(|| node.user("ana").call("GET /v1/feed/home").json["stale"] == true);
    let scrape = Scrape::of(&node);
    assert!(
        scrape.sum("fanline_store_up") == 0.0 && scrape.sum("fanline_stale_answers_total") > 0.0
    );
}
