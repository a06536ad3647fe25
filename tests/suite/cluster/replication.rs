//! PostgreSQL with a standby.

use std::thread;
use std::time::{Duration, Instant};

use fanline_testbed::{Postgres, Proxy};
use serde_json::json;

use super::deployment::{Deployment, texts};
use crate::server::process::{Server, check_refuses, eventually};

const WAITING_FOR_STANDBY: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

fn url_of(first: u16, second: u16) -> String {
    format!("postgres://app@127.0.0.1:{first},127.0.0.1:{second}/postgres")
}

fn synchronous_standby_of(primary: &Postgres) -> Postgres {
    let standby = primary.standby().unwrap();
    primary.set("synchronous_standby_names", "*").unwrap();
    eventually(|| primary.sql("SELECT sync_state FROM pg_stat_replication").unwrap() == "sync");
    standby
}

/// Makes a post, a delete and a block at once, each as a client would retry it. Returns the statuses.
fn three_writes(node: &Server, doomed: &str) -> [u16; 3] {
    let bo = node.user("bo").header("Idempotency-Key", "k");
    thread::scope(|scope| {
        let writes = [
            scope.spawn(|| bo.create(json!({ "text": "new" }))),
            scope.spawn(|| bo.call(&format!("DELETE /v1/posts/{doomed}"))),
            scope.spawn(|| bo.call("PUT /v1/me/blocks/cy")),
        ];
        writes.map(|write| write.join().unwrap().status)
    })
}

#[test]
#[ignore = "needs servers"]
fn no_answer_vouches_for_a_write_that_the_synchronous_standby_lacks() {
    let (mut deployment, _redis) = Deployment::with_redis();
    deployment.postgres.sql("ALTER ROLE app SET synchronous_commit = local").unwrap();
    let mut standby = synchronous_standby_of(&deployment.postgres);
    let url = url_of(deployment.postgres.port, standby.port);
    deployment.set("FANLINE_STORE_URL", url);
    deployment.set("FANLINE_STORE_TIMEOUT", "3s");
    let node = deployment.node();
    node.user("ana").done("PUT /v1/me/following/bo");
    let doomed = node.user("bo").post("doomed");

    standby.crash();
    assert_eq!(three_writes(&node, &doomed), [503; 3]);
    assert_eq!(texts(&node, "ana"), ["doomed"], "reads go on, and show only what the standby has");
    assert_eq!(texts(&deployment.node(), "ana"), ["doomed"]);
    let began = Instant::now();
    assert_eq!(node.user("cy").call("PUT /v1/me/following/bo").status, 503);
    assert!(began.elapsed() < Duration::from_secs(10), "the clients give up after 10 s");

    // An operator cancels every wait. The writes become visible, so their retries find nothing to write.
    for _ in ["first tries", "retries"] {
        thread::scope(|scope| {
            let writes = scope.spawn(|| three_writes(&node, &doomed));
            eventually(|| {
                let cancel = format!("SELECT pg_cancel_backend(pid) {WAITING_FOR_STANDBY}");
                deployment.postgres.sql(&cancel).unwrap();
                writes.is_finished()
            });
            assert_eq!(writes.join().unwrap(), [503; 3]);
        });
    }

    standby.resume().unwrap();
    eventually(|| three_writes(&node, &doomed) == [201, 204, 204]);
    deployment.postgres.crash();
    standby.sql("SELECT pg_promote()").unwrap();
    eventually(|| node.user("bo").call("GET /v1/me/blocks").status == 200);
    eventually(|| node.user("ana").call("GET /v1/feed/home").json["stale"] == false);
    assert_eq!(texts(&node, "ana"), ["new"]);
    assert_eq!(node.user("bo").walk("/v1/me/blocks?", "id"), ["cy"]);
}

#[test]
#[ignore = "needs servers"]
fn the_second_host_is_used_when_the_first_goes_silent() {
    let (mut deployment, _redis) = Deployment::with_redis();
    let standby = synchronous_standby_of(&deployment.postgres);
    let path = Proxy::to(deployment.postgres.port).unwrap();
    deployment.use_default_deadlines();
    deployment.set("FANLINE_STORE_URL", url_of(path.port, standby.port));
    let node = deployment.node();
    node.user("bo").post("before");

    path.cut();
    check_refuses(&mut deployment.serve(), "it is a standby");
    standby.sql("SELECT pg_promote()").unwrap();
    let bo = node.user("bo").header("Idempotency-Key", "k");
    eventually(|| bo.create(json!({ "text": "after" })).status == 201);
    assert_eq!(texts(&deployment.node(), "bo"), ["after", "before"]);
}

#[test]
#[ignore = "needs servers"]
fn a_former_primary_that_comes_back_is_not_used() {
    let (mut deployment, _redis) = Deployment::with_redis();
    let mut standby = synchronous_standby_of(&deployment.postgres);
    let url = url_of(deployment.postgres.port, standby.port);
    deployment.set("FANLINE_STORE_URL", url);
    let node = deployment.node();
    node.user("ana").done("PUT /v1/me/following/bo");
    node.user("bo").post("secret");
    deployment.postgres.set("synchronous_standby_names", "").unwrap();
    deployment.postgres.crash();
    standby.sql("SELECT pg_promote()").unwrap();
    let block = |user: &str| node.user("bo").call(&format!("PUT /v1/me/blocks/{user}")).status;
    eventually(|| block("ana") == 204);

    deployment.postgres.resume().unwrap();
    assert_eq!(texts(&deployment.node(), "ana"), [""; 0]);
    standby.crash();
    for _ in 0..20 {
        assert_eq!(block("cy"), 503);
        thread::sleep(Duration::from_millis(100));
    }
    standby.resume().unwrap();
    eventually(|| block("cy") == 204);
    let blocks = "SELECT count(*) FROM fanline.blocks";
    assert_eq!([&deployment.postgres, &standby].map(|it| it.sql(blocks).unwrap()), ["0", "2"]);
}

/// In a planned switchover the old primary stays up, and is made read-only.
#[test]
#[ignore = "needs servers"]
fn a_read_only_primary_is_used_only_while_the_other_host_is_a_standby() {
    let (mut deployment, _redis) = Deployment::with_redis();
    let mut standby = synchronous_standby_of(&deployment.postgres);
    let url = url_of(deployment.postgres.port, standby.port);
    deployment.set("FANLINE_STORE_URL", url);
    deployment.node().user("bo").post("before");
    deployment.postgres.set("default_transaction_read_only", "on").unwrap();
    deployment.use_default_deadlines();
    let node = deployment.node();
    for _ in 0..30 {
        assert_eq!(node.user("bo").get("/v1/feed/home")["stale"], false);
        thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(texts(&node, "bo"), ["before"]);

    standby.sql("SELECT pg_promote()").unwrap();
    deployment.node().user("bo").post("after");
    eventually(|| texts(&node, "bo") == ["after", "before"]);
    standby.crash();
    check_refuses(&mut deployment.serve(), "another host may have taken its place");
}
