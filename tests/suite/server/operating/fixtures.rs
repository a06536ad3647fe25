//! Data from each format, which every later release must open. `tests/fixtures/` never changes; it only grows.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::dumps::{everything, lines, populate};
use crate::server::client::fields;
use crate::server::process::{Folder, Server};

/// A fixture grows older, and its notifications must still be there.
pub const KEEP_NOTIFICATIONS: (&str, &str) = ("FANLINE_NOTIFICATIONS_RETENTION", "36500days");

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

fn fixtures() -> Vec<PathBuf> {
    fs::read_dir(root()).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Later releases may add fields, and spell a cursor differently.
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(name, then)| assert_holds(&now[name], then, &format!("{place} {name}"))),
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{place}");
            items
                .iter()
                .enumerate()
                .for_each(|(index, then)| assert_holds(&now[index], then, place));
        }
        _ if place.ends_with("next_cursor") => assert_eq!(now.is_null(), then.is_null(), "{place}"),
        _ => assert_eq!(now, then, "{place}"),
    }
}

pub fn check(server: &Server, fixture: &Path) {
    let mut then = fs::read_to_string(fixture.join("answers.json")).unwrap();
    if fixture.ends_with("store-3-dump-1") {
        // That release counted bo's private post.
        then = then.replace(r#""post_count":25"#, r#""post_count":24"#);
    }
    let then: Value = serde_json::from_str(&then).unwrap();
    assert_holds(&serde_json::json!(everything(server)), &then, "");
    let (ana, cursor) =
        (server.user("ana"), then["ana /v1/feed/home"]["next_cursor"].as_str().unwrap());
    let rest = fields(&ana.get(&format!("/v1/feed/home?cursor={cursor}")), "post_id");
    assert_eq!(rest, ana.walk("/v1/feed/home?", "post_id")[20..]);
    ana.post("it takes writes");
}

#[test]
fn every_data_folder_opens() {
    for fixture in fixtures() {
        let folder = Folder::new();
        fs::create_dir(folder.path("fanline-data")).unwrap();
        fs::copy(fixture.join("fanline-data/fanline.db"), folder.path("fanline-data/fanline.db"))
            .unwrap();
        let (now, then) = (
            lines(&folder.run("export")),
            lines(&fs::read_to_string(fixture.join("dump.jsonl")).unwrap()),
        );
        assert_holds(&now[1..].into(), &then[1..].into(), "the rows");
        check(&folder.serve_with(&[KEEP_NOTIFICATIONS]), &fixture);
    }
}

#[test]
pub fn every_dump_opens() {
    for fixture in fixtures() {
        let folder = Folder::new();
        fs::copy(fixture.join("dump.jsonl"), folder.path("dump")).unwrap();
        folder.run("import dump dump");
        check(&folder.serve_with(&[KEEP_NOTIFICATIONS]), &fixture);
    }
}

#[test]
fn the_current_formats_have_a_fixture() {
    let folder = Folder::new();
    let server = folder.serve();
    populate(&server);
    let (dump, store) =
        (folder.run("export") + "\n", folder.query::<i64>("PRAGMA user_version")[0]);
    let fixture = root().join(format!("store-{store}-dump-{}", lines(&dump)[0]["version"]));
    if !fixture.exists() && std::env::var_os("ADD_FIXTURE").is_some() {
        fs::create_dir_all(fixture.join("fanline-data")).unwrap();
        folder
            .query::<i64>(&format!("VACUUM INTO '{}/fanline-data/fanline.db'", fixture.display()));
        fs::write(fixture.join("dump.jsonl"), dump).unwrap();
        fs::write(
            fixture.join("answers.json"),
            serde_json::to_string(&everything(&server)).unwrap(),
        )
        .unwrap();
    }
    assert!(fixture.exists(), "run this test with ADD_FIXTURE=1, and commit {}", fixture.display());
}
