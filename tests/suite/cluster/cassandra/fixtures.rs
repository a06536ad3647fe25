//! A log and a keyspace of each format, which every later release must open.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{Place, cluster_at, until_applied};
use crate::server::operating::dumps::{everything, populate};
use crate::server::operating::fixtures::{KEEP_NOTIFICATIONS, check};
use crate::support::cassandra::SAFE_TOPIC;

/// Writes the log's records, the statements that make the keyspace, and what the API answers.
fn add(fixture: &Path) {
    let place = Place::named("fixture");
    let (cluster, _redis) = cluster_at(&place);
    let node = cluster.node();
    populate(&node);
    let answers = everything(&node);
    until_applied(&node);
    drop(node);

    let mut statements = Vec::new();
    for (_, kind, name, create) in
        place.cql::<(String, String, String, String)>("DESCRIBE KEYSPACE fixture")
    {
        statements.push(create);
        if kind == "table" && name != "nodes" {
            let rows = place.cql::<(String,)>(&format!("SELECT JSON * FROM fixture.{name}"));
            let insert = |(row,): (String,)| {
                format!("INSERT INTO fixture.{name} JSON $${row}$$ USING TIMESTAMP 1")
            };
            statements.extend(rows.into_iter().map(insert));
        }
    }
    let log: Vec<_> = place.records("").iter().map(|record| STANDARD.encode(record)).collect();

    fs::create_dir_all(fixture).unwrap();
    fs::write(
        fixture.join("store.json"),
        json!({ "log": log, "keyspace": statements }).to_string(),
    )
    .unwrap();
    fs::write(fixture.join("answers.json"), json!(answers).to_string()).unwrap();
}

#[test]
#[ignore = "needs servers"]
fn every_format_opens_from_its_keyspace_and_from_its_log_alone() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures-cassandra");
    let current = root.join(format!("format-{}", fanline::store::cassandra::FORMAT));
    if !current.exists() && std::env::var_os("ADD_FIXTURE").is_some() {
        add(&current);
    }
    assert!(current.exists(), "run this test with ADD_FIXTURE=1, and commit {}", current.display());
    for fixture in fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path()) {
        let store: Value =
            serde_json::from_slice(&fs::read(fixture.join("store.json")).unwrap()).unwrap();
        let texts =
            |name| store[name].as_array().unwrap().iter().map(|text| text.as_str().unwrap());
        for has_keyspace in [true, false] {
            let place = Place::named("fixture");
            place.create_topic(&SAFE_TOPIC);
            place.append("", texts("log").map(|record| STANDARD.decode(record).unwrap()));
            place.run_all(texts("keyspace").filter(|_| has_keyspace).collect());
            let (mut cluster, _redis) = cluster_at(&place);
            cluster.set(KEEP_NOTIFICATIONS.0, KEEP_NOTIFICATIONS.1);
            check(&cluster.node(), &fixture);
        }
    }
}
