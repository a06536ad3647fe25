//! PostgreSQL goes back in time, or is copied.

use fanline_testbed::{Signal, output};

use super::deployment::{Deployment, status, texts, until_delivered, warm};
use super::traffic::Traffic;
use crate::server::process::{Server, error_line, eventually, stdout};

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
    check_restored(&[deployment.node(), deployment.node()]);
}

#[test]
#[ignore = "needs servers"]
fn restored_from_its_files_and_told_so() {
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

/// No view is ahead of the store, but the timelines are, and at first no worker is there to notice.
fn check_restored_without_workers(deployment: &Deployment) {
    let api = deployment.node_as("api");
    assert_eq!(texts(&api, "ana"), ["kept"]);
    // The log now passes the marks, without having the events that they stand at.
    api.user("stranger").post("later than all that was lost");
    assert_eq!(texts(&api, "ana"), ["kept"]);
    let nodes = [api, deployment.node()];
    eventually(|| nodes[0].user("ana").call("GET /v1/feed/home").json["source"] == "precomputed");
    until_fresh(&nodes);
    check_restored(&nodes);
}

#[test]
#[ignore = "needs servers"]
fn gone_back_in_time_with_the_nodes_that_knew() {
    let (mut deployment, _redis) = Deployment::with_redis();
    before_the_backup(&deployment.node());
    deployment.postgres.while_stopped("cp -a data backup").unwrap();
    after_the_backup(&[deployment.node()]);

    deployment.postgres.while_stopped("rm -r data && mv backup data").unwrap();
    check_restored_without_workers(&deployment);
}

/// The server and the tables stay the same, so only the marks can show what has happened.
#[test]
#[ignore = "needs servers"]
fn gone_back_in_time_within_the_same_tables() {
    let (deployment, _redis) = Deployment::with_redis();
    let (postgres, dump) = (&deployment.postgres, deployment.folder.path("rows.dump"));
    before_the_backup(&deployment.node());
    output(postgres.client("pg_dump").args(["-n", "fanline", "-a", "-Fc", "-f"]).arg(&dump))
        .unwrap();
    after_the_backup(&[deployment.node()]);

    let tables = "SELECT string_agg('fanline.' || tablename, ',') FROM pg_tables WHERE schemaname = 'fanline'";
    postgres.sql(&format!("TRUNCATE {}", postgres.sql(tables).unwrap())).unwrap();
    output(postgres.client("pg_restore").arg("-1").arg(&dump)).unwrap();
    check_restored_without_workers(&deployment);
    assert_eq!(postgres.sql("SELECT last_reset > 0 FROM fanline.state").unwrap(), "t");
}

#[test]
#[ignore = "needs servers"]
fn a_physical_copy_never_shares_the_originals_timelines() {
    let (production, redis) = Deployment::with_redis();
    let nodes = [production.node()];
    let staging = Deployment::on_servers(production.postgres.copy().unwrap(), &redis.url());
    let staging_nodes = [staging.node()];
    let traffic = [Traffic::start(&nodes), Traffic::start(&staging_nodes)];
    for (traffic, node) in traffic.into_iter().zip([&nodes[0], &staging_nodes[0]]) {
        traffic.finish_unharmed(node);
    }
    for deployment in [&production, &staging] {
        assert_eq!(deployment.postgres.sql("SELECT last_reset FROM fanline.state").unwrap(), "0");
    }
}

#[test]
#[ignore = "needs servers"]
fn running_nodes_keep_their_timelines_across_a_restart_of_the_server() {
    let (mut deployment, _redis) = Deployment::with_redis();
    let first = deployment.node();
    before_the_backup(&first);
    until_delivered(&first);
    deployment.postgres.resume().unwrap();
    let second = deployment.node();
    eventually(|| status(&second)["fanout"]["workers"] == 2);
    assert_eq!(second.user("ana").get("/v1/feed/home")["source"], "precomputed");
}

#[test]
#[ignore = "needs servers"]
fn a_node_that_comes_back_late_moves_to_the_timelines_of_the_others() {
    let (mut deployment, _redis) = Deployment::with_redis();
    let late = deployment.node_as("api");
    late.process.signal(Signal::STOP);
    deployment.postgres.resume().unwrap();
    before_the_backup(&deployment.node());
    late.process.signal(Signal::CONT);
    warm(&late, "ana");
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
