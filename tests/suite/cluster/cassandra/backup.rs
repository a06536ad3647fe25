//! The backup by snapshots, step by step as `docs/cassandra.md` gives it.

use fanline_testbed::{CassandraOptions, KafkaOptions};

use super::{cluster_at, until_applied};
use crate::cluster::deployment::texts;
use crate::server::process::stdout;
use crate::support::cassandra::Servers;

#[test]
#[ignore = "needs servers, and is too slow for CI"]
fn on_demand_snapshots_and_the_log_bring_every_write_back() {
    let options = CassandraOptions { has_nodetool: true, ..Default::default() };
    let mut servers = Servers::start(1, &options, &KafkaOptions::default());
    let place = servers.new_place();
    let ((cluster, _redis), keyspace) = (cluster_at(&place), &place.name);
    let (node, cassandra) = (cluster.node(), &mut servers.cassandra[0]);
    node.user("ana").done("PUT /v1/me/following/bo");
    // After the last step, Cassandra's commit log has a new watermark, and lacks the rows of the third post.
    for (text, step) in [
        ("first", format!("snapshot --kt-list {keyspace}.watermark -t first")),
        ("second", format!("snapshot {keyspace} -t second")),
        ("third", format!("flush {keyspace}")),
    ] {
        node.user("bo").post(text);
        until_applied(&node);
        cassandra.nodetool(&step).unwrap();
    }
    node.user("bo").post("fourth");
    until_applied(&node);
    drop(node);
    cassandra.resume().unwrap();

    for folder in std::fs::read_dir(cassandra.folder_of(keyspace)).unwrap().flatten() {
        let name = folder.file_name().into_string().unwrap();
        let table = name.split('-').next().unwrap();
        place.run_cql(&format!("TRUNCATE KEYSPACE_NAME.{table}"));
        let tag = if table == "watermark" { "first" } else { "second" };
        let snapshot = folder.path().join("snapshots").join(tag);
        if snapshot.read_dir().unwrap().flatten().any(|it| it.path().extension().unwrap() == "db") {
            let import = format!("import --copy-data {keyspace} {table} {}", snapshot.display());
            cassandra.nodetool(&import).unwrap();
        }
    }
    let year = jiff::Timestamp::now().strftime("%Y");
    assert_eq!(place.cql::<(i64,)>(&format!("SELECT id FROM KEYSPACE_NAME.posts_{year}")).len(), 2);
    stdout(cluster.command("restored").output().unwrap());
    let node = cluster.node();
    until_applied(&node);
    assert_eq!(texts(&node, "ana"), ["fourth", "third", "second", "first"]);
    stdout(cluster.command("export").output().unwrap());
}
