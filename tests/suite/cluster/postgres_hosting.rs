//! PostgreSQL as providers and other teams set it up.

use std::io::{Read, Write};
use std::process::Stdio;
use std::time::Duration;

use fanline_testbed::{Certificates, Postgres, Redis};
use serde_json::json;

use super::deployment::{Deployment, status, texts, warm};
use crate::server::process::{check_refuses, eventually, stdout};

#[test]
#[ignore = "needs servers"]
fn on_a_read_only_database_only_writes_fail() {
    let (deployment, _redis) = Deployment::with_redis();
    let running = deployment.node();
    running.user("ana").done("PUT /v1/me/following/bo");
    running.user("bo").post("before");
    deployment.postgres.set("default_transaction_read_only", "on").unwrap();

    for node in [&running, &deployment.node()] {
        for _ in 0..30 {
            let refusal = node.user("bo").create(json!({ "text": "during" }));
            refusal.problem(503, "store_unavailable", "read-only");
            let page = node.user("ana").get("/v1/feed/home");
            assert!(page["items"][0]["text"] == "before" && page["stale"] == false, "{page}");
            node.user("ana").get("/v1/users/bo");
            std::thread::sleep(Duration::from_millis(50));
        }
        warm(node, "ana");
        node.user("ana").get("/readyz");
    }
    assert!(stdout(deployment.command("export").output().unwrap()).contains("before"));

    deployment.postgres.set("default_transaction_read_only", "off").unwrap();
    running.user("bo").post("after");
    assert_eq!(texts(&running, "ana"), ["after", "before"]);
}

/// Sessions keep the value that the database had when they began.
#[test]
#[ignore = "needs servers"]
fn nodes_that_started_on_a_read_only_database_recover_by_themselves() {
    let (deployment, _redis) = Deployment::with_redis();
    drop(deployment.node());
    let sql = |statement| deployment.postgres.sql(statement).unwrap();
    sql("ALTER DATABASE postgres SET default_transaction_read_only = on");
    let nodes = [deployment.node(), deployment.node()];
    sql("SET TRANSACTION READ WRITE; ALTER DATABASE postgres RESET ALL");
    eventually(|| nodes[0].user("bo").create(json!({ "text": "hi" })).status == 201);
    eventually(|| nodes.iter().all(|node| status(node)["fanout"]["workers"] == 2));
}

#[test]
#[ignore = "needs servers"]
fn a_publication_of_all_tables_hinders_neither_install_nor_import_nor_upgrade() {
    let redis = Redis::start(&[]).unwrap();
    let postgres = Postgres::start(&["fsync=off", "wal_level=logical"]).unwrap();
    let mut deployment = Deployment::on_servers(postgres, &redis.url());
    let format_3 = concat!(
        "CREATE SCHEMA fanline; CREATE TABLE fanline.fanline_format AS SELECT 3 AS version;",
        include_str!("../../../src/store/postgres/sql/001_initial.sql"),
        include_str!("../../../src/store/postgres/sql/002_ranking.sql"),
        include_str!("../../../src/store/postgres/sql/003_tuning.sql"),
        "INSERT INTO fanline.users (key, id, name) VALUES (nextval('fanline.user_numbers') * 1327217885, 'ana', 'Ana')"
    );
    deployment.postgres.sql(format_3).unwrap();
    deployment.postgres.sql("CREATE PUBLICATION debezium FOR ALL TABLES").unwrap();
    deployment.folder.write("edges", "ana bo");
    for (schema, name) in [("fanline", json!("Ana")), ("fresh", json!(null))] {
        deployment.set("FANLINE_STORE_SCHEMA", schema);
        stdout(deployment.command("import follows edges").output().unwrap());
        let node = deployment.node();
        node.user("bo").post("hi");
        assert_eq!(texts(&node, "ana"), ["hi"]);
        assert_eq!(node.user("ana").get("/v1/me")["name"], name);
    }
}

#[test]
#[ignore = "needs servers"]
fn a_certificate_of_version_1_will_do_where_none_is_checked() {
    for protocol in ["TLSv1.2", "TLSv1.3"] {
        let (mut deployment, _redis) = Deployment::with_redis();
        deployment.postgres.set("ssl_max_protocol_version", protocol).unwrap();
        deployment.postgres.require_tls(&Certificates::of_version_1().unwrap(), "hunter2").unwrap();
        let url = deployment.postgres.url().replace("app@", "app:hunter2@");
        for query in ["sslmode=prefer", "sslmode=require&channel_binding=require"] {
            deployment.set("FANLINE_STORE_URL", format!("{url}?{query}"));
            deployment.node().user("bo").post("hi");
        }
        if protocol == "TLSv1.2" {
            check_refuses(deployment.serve().env("PGSSLMINPROTOCOLVERSION", "TLSv1.3"), "TLS");
        }
    }
}

#[test]
#[ignore = "needs servers"]
fn a_demand_for_encryption_is_met_or_refused() {
    let (mut deployment, _redis) = Deployment::with_redis();
    let url = deployment.postgres.url();
    for (variable, value, cause) in [
        ("PGSSLMODE", "verify-full", "does not support TLS"),
        ("PGREQUIRESSL", "1", "does not support TLS"),
        ("PGCHANNELBINDING", "require", "channel binding"),
        ("PGGSSENCMODE", "require", "no GSSAPI"),
        ("FANLINE_STORE_URL", &format!("{url}?gssencmode=require"), "no GSSAPI"),
    ] {
        check_refuses(deployment.serve().env(variable, value), cause);
    }

    let certificates = Certificates::new().unwrap();
    deployment.postgres.require_tls(&certificates, "hunter2").unwrap();
    let url = url.replace("app@", "app:hunter2@");
    deployment.set("FANLINE_STORE_URL", format!("{url}?target_session_attrs=primary"));
    deployment.set("PGSSLMODE", "verify-full");
    check_refuses(&mut deployment.serve(), "invalid peer certificate");
    deployment.set("PGSSLROOTCERT", certificates.authority().display());
    deployment.node().user("bo").post("hi");
}

/// Each command's pipe is held up for longer than the role lets a transaction last.
#[test]
#[ignore = "needs servers"]
fn a_roles_transaction_timeout_ends_neither_export_nor_import() {
    const HELD_UP: Duration = Duration::from_secs(3);
    let redis = Redis::start(&[]).unwrap();
    let postgres = Postgres::start_recent(&["fsync=off"]).unwrap();
    postgres.sql("ALTER ROLE app SET transaction_timeout = '2s'").expect("see testbed/install");
    let mut deployment = Deployment::on_servers(postgres, &redis.url());
    let feed_slowly = |deployment: &Deployment, line: &str, input: &str| {
        let mut command = deployment.command(line);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (most, rest) = input.split_at(input.len() - 5);
        child.stdin.as_ref().unwrap().write_all(most.as_bytes()).unwrap();
        std::thread::sleep(HELD_UP);
        child.stdin.take().unwrap().write_all(rest.as_bytes()).unwrap();
        stdout(child.wait_with_output().unwrap())
    };
    let edges: String = (0..3_000).map(|n| format!("reader{n} author\n")).collect();
    assert!(
        feed_slowly(&deployment, "import follows - --format edges", &edges).starts_with("3,000")
    );

    let mut export = deployment.command("export").stdout(Stdio::piped()).spawn().unwrap();
    std::thread::sleep(HELD_UP);
    let mut dump = String::new();
    export.stdout.take().unwrap().read_to_string(&mut dump).unwrap();
    assert!(export.wait().unwrap().success());

    deployment.set("FANLINE_STORE_SCHEMA", "restored");
    assert_eq!(feed_slowly(&deployment, "import dump -", &dump), "Restored 6,001 rows.");
}
