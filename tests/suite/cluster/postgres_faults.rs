//! PostgreSQL goes away, or goes back in time.

use std::time::{Duration, Instant};

use fanline_testbed::{Postgres, Proxy, output};

use super::deployment::{Deployment, texts, until_delivered, warm};
use super::traffic::Traffic;
use crate::server::client::fields;
use crate::server::process::{Server, error_line, eventually, stdout};

const STALE_LIMIT: Duration = Duration::from_secs(6);

fn be_impatient(deployment: &mut Deployment) {
    deployment.set("FANLINE_FEED_STALE_AFTER", "1s");
    deployment.set("FANLINE_FEED_STALE_LIMIT", format!("{STALE_LIMIT:?}"));
    deployment.set("FANLINE_STORE_TIMEOUT", "2s");
}

/// Returns a post that the node has in its caches, with all of `ana`'s feed.
fn prepare(node: &Server) -> String {
    node.user("ana").done("PUT /v1/me/following/bo");
    let id = node.user("bo").post("cached");
    warm(node, "ana");
    assert_eq!(texts(node, "ana"), ["cached"]);
    id
}

fn check_outage(node: &Server, cached: &str) {
    let (ana, began) = (node.user("ana"), Instant::now());
    let page = ana.call("GET /v1/feed/home");
    assert_eq!(page.headers["Fanline-Stale"], "true", "{}", page.text);
    assert!(page.json["stale"] == true && fields(&page.json, "text") == ["cached"]);
    assert_eq!(ana.call(&format!("GET /v1/posts/{cached}")).headers["Fanline-Stale"], "true");
    node.user("unknown").call("GET /v1/feed/home").problem(503, "store_unavailable", "store");
    ana.call("PUT /v1/me/following/cy").problem(503, "store_unavailable", "store");
    eventually(|| {
        let (is_late, status) =
            (began.elapsed() > STALE_LIMIT, ana.call("GET /v1/feed/home").status);
        assert!(status == 503 || !is_late);
        status == 503
    });
    ana.call(&format!("GET /v1/posts/{cached}")).problem(503, "store_unavailable", "cannot reach");
    ana.get("/readyz");
}

#[test]
#[ignore = "needs servers"]
fn crashed_and_restarted() {
    let (mut deployment, _redis) = Deployment::with_redis();
    be_impatient(&mut deployment);
    let nodes = deployment.two_nodes();
    let (cached, traffic) = (prepare(&nodes[0]), Traffic::start(&nodes));
    deployment.postgres.crash();
    check_outage(&nodes[0], &cached);
    deployment.postgres.resume().unwrap();
    let history = traffic.finish(&nodes[0]);
    assert!(history.pages.iter().any(|page| page.is_stale) && !history.failed_writes.is_empty());
    assert!(history.failures().all(|(_, status)| status == 503));
}

#[test]
#[ignore = "needs servers"]
fn cut_off_from_one_node() {
    let (mut deployment, _redis) = Deployment::with_redis();
    let (connected, path) = (deployment.node(), Proxy::to(deployment.postgres.port).unwrap());
    be_impatient(&mut deployment);
    deployment.set("FANLINE_STORE_URL", Postgres::url_at(path.port));
    let nodes = [deployment.node(), connected];
    let (cached, traffic) = (prepare(&nodes[0]), Traffic::start(&nodes));
    path.cut();
    nodes[1].user("bo").done(&format!("DELETE /v1/posts/{cached}"));
    check_outage(&nodes[0], &cached);
    traffic.go_on();
    until_delivered(&nodes[1]);
    path.mend();
    eventually(|| nodes[0].user("ana").call("GET /v1/feed/home").status == 200);
    assert_eq!(texts(&nodes[0], "ana"), [""; 0]);
    let history = traffic.finish(&nodes[0]);
    assert!(history.failures().all(|failure| failure == (0, 503)));
    assert!(history.pages.iter().all(|page| page.node == 0 || !page.is_stale));
}

/// `ana` follows `bo` at the backup. Afterwards she follows `cy` instead, with a timeline to match.
fn before_the_backup(node: &Server) {
    node.user("ana").done("PUT /v1/me/following/bo");
    node.user("bo").post("kept");
    node.user("cy").post("unfollowed");
    warm(node, "ana");
}

fn after_the_backup(nodes: &[Server]) {
    let (ana, node) = (nodes[0].user("ana"), &nodes[0]);
    ana.done("DELETE /v1/me/following/bo");
    ana.done("PUT /v1/me/following/cy");
    node.user("cy").post("lost");
    node.user("newcomer").post("lost too");
    until_delivered(node);
    node.admin().done("DELETE /v1/admin/timelines/ana");
    for node in nodes {
        warm(node, "ana");
        assert_eq!(
            (texts(node, "ana"), texts(node, "newcomer").len()),
            (vec!["lost".into(), "unfollowed".into()], 1)
        );
    }
    until_delivered(node);
}

fn check_restored(nodes: &[Server]) {
    nodes.iter().for_each(|node| assert_eq!(texts(node, "ana"), ["kept"]));
    // This user may get the key that the lost one had.
    nodes[1].user("successor").post("someone else's");
    nodes[1].user("bo").post("new");
    for node in nodes {
        warm(node, "ana");
        assert_eq!(
            (texts(node, "ana"), texts(node, "newcomer")),
            (vec!["new".into(), "kept".into()], vec![])
        );
    }
}

#[test]
#[ignore = "needs servers"]
fn restored_from_a_dump_by_the_documented_steps() {
    let (deployment, _redis) = Deployment::with_redis();
    let (nodes, dump) = (deployment.two_nodes(), deployment.folder.path("fanline.dump"));
    before_the_backup(&nodes[0]);
    output(deployment.postgres.client("pg_dump").args(["-n", "fanline", "-Fc", "-f"]).arg(&dump))
        .unwrap();
    after_the_backup(&nodes);

    drop(nodes);
    deployment.postgres.sql("DROP SCHEMA fanline CASCADE").unwrap();
    output(deployment.postgres.client("pg_restore").arg("-1").arg(&dump)).unwrap();
    stdout(deployment.command("restored").output().unwrap());
    check_restored(&[deployment.node(), deployment.node()]);
}

#[test]
#[ignore = "needs servers"]
fn restored_from_its_files_by_the_documented_steps() {
    let (mut deployment, _redis) = Deployment::with_redis();
    before_the_backup(&deployment.node());
    deployment.postgres.while_stopped("cp -a data backup").unwrap();
    after_the_backup(&[deployment.node()]);

    deployment.postgres.while_stopped("rm -r data && mv backup data").unwrap();
    stdout(deployment.command("restored").output().unwrap());
    check_restored(&[deployment.node(), deployment.node()]);
}

fn until_fresh(nodes: &[Server]) {
    eventually(|| {
        nodes.iter().all(|node| node.user("ana").call("GET /v1/feed/home").json["stale"] == false)
    });
}

/// As in a failover to a replica that was behind.
#[test]
#[ignore = "needs servers"]
fn gone_back_in_time_under_running_nodes() {
    let (mut deployment, _redis) = Deployment::with_redis();
    let nodes = deployment.two_nodes();
    before_the_backup(&nodes[0]);
    deployment.postgres.while_stopped("cp -a data backup").unwrap();
    until_fresh(&nodes);
    after_the_backup(&nodes);

    deployment.postgres.while_stopped("rm -r data && mv backup data").unwrap();
    until_fresh(&nodes);
    check_restored(&nodes);
}

/// No view is ahead of the store, but the timelines are.
#[test]
#[ignore = "needs servers"]
fn gone_back_in_time_with_the_nodes_that_knew() {
    let (mut deployment, _redis) = Deployment::with_redis();
    before_the_backup(&deployment.node());
    deployment.postgres.while_stopped("cp -a data backup").unwrap();
    after_the_backup(&[deployment.node()]);

    deployment.postgres.while_stopped("rm -r data && mv backup data").unwrap();
    let nodes = [deployment.node(), deployment.node()];
    eventually(|| {
        deployment.postgres.sql("SELECT last_reset > 0 FROM fanline.state").unwrap() == "t"
    });
    until_fresh(&nodes);
    check_restored(&nodes);
}

#[test]
#[ignore = "needs servers"]
fn restored_refuses_a_store_that_is_missing_or_in_use() {
    let (deployment, _redis) = Deployment::with_redis();
    let refusal = || error_line(deployment.command("restored").output().unwrap());
    assert!(refusal().contains("no Fanline store in the schema fanline"));
    assert_eq!(deployment.postgres.sql("SELECT to_regnamespace('fanline')").unwrap(), "");
    let _node = deployment.node();
    assert!(refusal().contains("stop them first"));
}
