//! Creating a store, and refusing servers and settings that do not fit.

use std::fs;

use fanline_testbed::{CassandraOptions, Certificates, KafkaOptions, KafkaSecurity};

use super::{Place, cluster_at, has_logged, metric};
use crate::cluster::deployment::texts;
use crate::server::check::{check_fails, check_passes};
use crate::server::process::{check_refuses, error_line, eventually};
use crate::support::cassandra::{SAFE_TOPIC, Servers};

#[test]
#[ignore = "needs servers"]
fn nodes_that_start_at_once_make_one_store() {
    let place = Place::new();
    let (cluster, _redis) = cluster_at(&place);
    // The second check would find what the first had created.
    (0..2).for_each(|_| check_passes(&mut cluster.command("check"), "store.url", "no store yet"));
    let nodes = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| cluster.node())).map(|start| start.join().unwrap())
    });
    check_passes(&mut cluster.command("check"), "store.url", "this release's format");
    let ids = nodes.each_ref().map(|node| node.user("bo").post("hi"));
    let cursor = nodes[0].user("bo").get("/v1/feed/home?limit=3")["next_cursor"].take();
    for node in &nodes {
        let page =
            node.user("bo").get(&format!("/v1/feed/home?cursor={}", cursor.as_str().unwrap()));
        assert_eq!(page["items"][0]["post_id"], ids[0]);
    }
}

#[test]
#[ignore = "needs servers"]
fn a_topic_that_could_lose_a_write_is_refused_and_the_setting_is_named() {
    let place = Place::new();
    let (mut cluster, _redis) = cluster_at(&place);
    place.create_topic(&[]);
    check_fails(&mut cluster.command("check"), "store.url", "retention.ms");
    check_refuses(
        &mut cluster.serve(),
        &format!("topic {} has retention.ms=604800000, and needs -1", place.name),
    );
    for weak @ (name, value) in [
        ("retention.bytes", "1000000"),
        ("cleanup.policy", "compact,delete"),
        ("unclean.leader.election.enable", "true"),
        ("flush.messages", "2"),
        ("max.message.bytes", "100000"),
        ("segment.ms", "604800000"),
    ] {
        let others = SAFE_TOPIC.into_iter().filter(|it| it.0 != name);
        place.set_topic(&Vec::from_iter(others.chain([weak])));
        check_refuses(&mut cluster.serve(), &format!("has {name}={value}, and needs"));
    }
    place.set_topic(&SAFE_TOPIC);
    cluster.set("FANLINE_STORE_REPLICAS", 3);
    check_refuses(&mut cluster.serve(), "store.replicas is 3");
    cluster.set("FANLINE_STORE_REPLICAS", 1);

    // The same holds for a setting that is changed while nodes run.
    let node = cluster.node();
    place.set_topic(&SAFE_TOPIC[1..]);
    eventually(|| metric(&node, "fanline_store_unsafe_setting") == 1.0);
    assert_eq!(node.user("ana").call("PUT /v1/me/following/bo").status, 503);
    assert!(has_logged(&node, "has retention.ms="));
    place.set_topic(&SAFE_TOPIC);
    eventually(|| node.user("ana").call("PUT /v1/me/following/bo").status < 300);
}

#[test]
#[ignore = "needs servers"]
fn a_keyspace_and_a_topic_that_do_not_belong_together_are_refused() {
    let [place, other] = [(); 2].map(|()| Place::new());
    let (mut cluster, _redis) = cluster_at(&place);
    assert!(error_line(cluster.command("export").output().unwrap()).contains("holds no store"));
    let replication = "{'class': 'SimpleStrategy', 'replication_factor': 1}";
    place.run_cql(&format!(
        "CREATE KEYSPACE KEYSPACE_NAME WITH replication = {replication} AND durable_writes = false"
    ));
    check_refuses(&mut cluster.serve(), "durable_writes = false");
    place.run_cql("ALTER KEYSPACE KEYSPACE_NAME WITH durable_writes = true");
    place.run_cql("CREATE TABLE KEYSPACE_NAME.users (name text PRIMARY KEY)");
    check_refuses(&mut cluster.serve(), "has the table users, which is not Fanline's");
    place.run_cql("DROP TABLE KEYSPACE_NAME.users");
    let node = cluster.node();
    // A stray record is passed over.
    place.append("", [b"hello".to_vec()]);
    node.user("bo").post("kept");
    super::until_applied(&node);
    drop(node);

    cluster.set("FANLINE_STORE_LOG_URL", other.log_url());
    check_refuses(&mut cluster.serve(), "does not exist; store.log_url must name");
    other.create_topic(&SAFE_TOPIC);
    other.append("", [b"hello".to_vec()]);
    check_refuses(&mut cluster.serve(), "does not go on from where the keyspace");
    cluster.set("FANLINE_STORE_URL", other.store_url());
    check_refuses(&mut cluster.serve(), "data that Fanline did not write");
    cluster.set("FANLINE_STORE_LOG_URL", place.log_url());
    check_refuses(&mut cluster.serve(), &format!("it is the log of the keyspace {}", place.name));

    // A log that was never trimmed is enough to make the keyspace again.
    cluster.set("FANLINE_STORE_URL", place.store_url());
    place.run_cql("DROP KEYSPACE KEYSPACE_NAME");
    assert_eq!(texts(&cluster.node(), "bo"), ["kept"]);
}

#[test]
#[ignore = "needs servers"]
fn passwords_permissions_and_tls_work_and_a_cassandra_node_that_does_not_sync_is_refused() {
    let (ours, strangers) = (Certificates::new().unwrap(), Certificates::new().unwrap());
    let identity =
        [ours.key(), ours.server()].map(|path| fs::read_to_string(path).unwrap()).concat();
    let keystore = ours.key().with_extension("pem");
    fs::write(&keystore, &identity).unwrap();
    let yaml = format!(
        "authenticator: PasswordAuthenticator
client_encryption_options:
  enabled: true
  optional: false
  ssl_context_factory: {{class_name: org.apache.cassandra.security.PEMBasedSslContextFactory}}
  keystore: {}",
        keystore.display()
    );
    let cassandra = CassandraOptions { yaml, commitlog_sync: "periodic", ..Default::default() };
    let security = Some(KafkaSecurity { password: "hunter2@", identity });
    let mut servers =
        Servers::start(1, &cassandra, &KafkaOptions { security, ..Default::default() });
    let (mut cluster, _redis) = cluster_at(&servers.new_place());
    let (cassandra, kafka) = (servers.cassandra[0].address(), servers.kafka[0].address());
    let tables = |login: &str| format!("cassandra+tls://{login}{cassandra}/feeds");
    let log = |login: &str| format!("kafka+tls://{login}{kafka}/feeds");
    cluster.set("FANLINE_STORE_URL", tables("cassandra:cassandra@"));
    cluster.set("FANLINE_STORE_LOG_URL", log("ana:hunter2%40@"));
    cluster.set("FANLINE_STORE_CA_FILE", ours.authority().display());
    let permit =
        |servers: &Servers, change: &str| servers.kafka[0].change_permissions(change).unwrap();
    permit(&servers, "--add --operation=Describe --group=feeds");
    permit(
        &servers,
        "--add --operation=Create --operation=DescribeConfigs --operation=Write --topic=feeds --topic=feeds-requests",
    );
    permit(&servers, "--add --operation=Read --operation=Delete --topic=feeds");
    // Cassandra makes its first user a moment after it has started.
    eventually(|| {
        error_line(cluster.command("export").output().unwrap()).contains("holds no store")
    });
    check_refuses(&mut cluster.serve(), &format!("node {cassandra} has commitlog_sync: periodic"));
    servers.cassandra[0].options.commitlog_sync = "batch";
    servers.cassandra[0].resume().unwrap();

    for (permission, next_change) in [
        ("Read", &["--add --operation=Read"][..]),
        ("Delete", &["--add --operation=Delete", "--remove --operation=Write"]),
        ("Write", &["--add --operation=Write"]),
    ] {
        let cause = format!("topic feeds-requests, because the user lacks {permission}");
        check_refuses(cluster.serve().env("FANLINE_STORE_TIMEOUT", "5s"), &cause);
        next_change.iter().for_each(|it| permit(&servers, &format!("{it} --topic=feeds-requests")));
    }
    for (variable, value, cause) in [
        ("FANLINE_STORE_URL", tables("cassandra:hunter2@"), "password are incorrect"),
        ("FANLINE_STORE_URL", tables(""), "uthentication is required; store.url must"),
        ("FANLINE_STORE_CA_FILE", strangers.authority().display().to_string(), "certificate"),
        ("FANLINE_STORE_LOG_URL", log("ana:hunter2@"), "Kafka refuses the login"),
        ("FANLINE_STORE_LOG_URL", log(""), "have the login and the TLS"),
        (
            "FANLINE_STORE_LOG_URL",
            log("ana:hunter2%40@").replace("127.0.0.1", "localhost"),
            "certificate",
        ),
    ] {
        check_refuses(
            cluster.serve().env(variable, value).env("FANLINE_STORE_TIMEOUT", "5s"),
            cause,
        );
    }
    let node = cluster.node();
    node.user("bo").post("secret");
    assert_eq!(texts(&cluster.node(), "bo"), ["secret"]);

    // A node that comes back with the wrong setting gets no further write.
    servers.cassandra[0].options.commitlog_sync = "periodic";
    servers.cassandra[0].resume().unwrap();
    eventually(|| metric(&node, "fanline_store_unsafe_setting") == 1.0);
    assert!(has_logged(&node, "commitlog_sync: periodic"));
    assert_eq!(node.user("bo").call("PUT /v1/me/following/cy").status, 503);
}
