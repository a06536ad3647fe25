//! The guides' commands, run as they are written.

use std::path::Path;
use std::process::Command;

use fanline_testbed::Postgres;
use serde_json::json;

use crate::server::client::fields;
use crate::server::process::{Folder, SECRET, stdout};

/// The guide's blocks of code in one language, joined.
fn code(guide: &str, language: &str) -> String {
    let opening = format!("```{language}\n");
    guide.split(&opening).skip(1).map(|block| block.split("```").next().unwrap()).collect()
}

fn run_in_shell(folder: &Folder, script: &str) -> String {
    let programs = Path::new(env!("CARGO_BIN_EXE_fanline")).parent().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-eo", "pipefail", "-c", script]).current_dir(folder.path("")).env_clear();
    shell.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
    stdout(shell.env("FANLINE_AUTH_SECRET", SECRET).output().unwrap())
}

#[test]
#[ignore = "needs curl and jq"]
fn each_screen_prints_what_its_guide_says() {
    check_prints(include_str!("../../../docs/screens.md"), 11);
}

#[test]
#[ignore = "needs curl and jq"]
fn getting_started_prints_what_it_says() {
    check_prints(include_str!("../../../docs/getting-started.md"), 4);
}

fn check_prints(guide: &str, at_least: usize) {
    let folder = Folder::new();
    let server = folder.serve();
    let script = code(guide, "sh");
    let printed = run_in_shell(&folder, &script.replace("127.0.0.1:7410", &server.address));
    // The answers to writes are objects without a line end, and each screen prints arrays.
    let screens = serde_json::Deserializer::from_str(&printed).into_iter::<serde_json::Value>();
    let screens = screens.map(Result::unwrap).filter(|it| it.is_array()).map(|it| it.to_string());
    let expected: Vec<_> = script.lines().filter_map(|line| line.strip_prefix("#> ")).collect();
    assert!(expected.len() >= at_least);
    assert_eq!(screens.collect::<Vec<_>>(), expected);
}

#[test]
#[ignore = "needs servers"]
fn the_migration_guide_brings_activities_comments_and_clubs_over() {
    let guide = include_str!("../../../docs/migration.md");
    let (folder, postgres) = (Folder::new(), Postgres::start(&["fsync=off"]).unwrap());
    postgres.sql(include_str!("sports_app.sql")).unwrap();
    folder.write("export.sql", code(guide, "sql"));
    let mut psql = postgres.client("psql");
    psql.args(["-X", "-v", "ON_ERROR_STOP=1", "-f", "export.sql"]).current_dir(folder.path(""));
    stdout(psql.output().unwrap());
    assert_eq!(run_in_shell(&folder, &code(guide, "sh")).matches(" 0 invalid").count(), 10);

    let server = folder.serve();
    let [ana, cy, di] = ["1", "3", "4"].map(|id| server.user(id));
    assert_eq!(ana.walk("/v1/feed/home?replies=false", "external_id"), ["a:2", "a:1"]);
    assert_eq!(ana.walk("/v1/posts/ext:a:1/thread?", "text"), ["Steep!", "NULL"]);
    assert_eq!(ana.walk("/v1/posts/ext:a:1/likes?", "id"), ["3", "1"]);
    let swims = ana.get("/v1/channels/1/posts?kind=swim");
    assert_eq!(fields(&swims, "visibility"), ["members"]);
    assert_eq!(swims["items"][0]["app_data"], json!({ "distance_m": 1500 }));
    assert_eq!(di.get("/v1/feed/home")["items"][0]["repost_of"]["text"], "Hill run");
    assert_eq!(cy.get("/v1/posts/ext:a:3")["visibility"], "private");
    for hidden in ["a:2", "a:3", "c:3"] {
        di.call(&format!("GET /v1/posts/ext:{hidden}")).expect(404);
    }
}
