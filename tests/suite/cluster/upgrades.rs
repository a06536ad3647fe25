//! A schema that the last release wrote.

use std::fs::File;
use std::io::Read;

use fanline_testbed::{Redis, output};
use flate2::read::GzDecoder;

use super::deployment::Deployment;
use crate::server::check::check_passes;
use crate::server::operating::fixtures;
use crate::server::process::check_refuses;

const FIXTURE: &str = "store-3-dump-1";

/// The file is `pg_dump`'s, and has that release's routines too.
fn released_schema() -> (Deployment, Redis) {
    let (deployment, redis) = Deployment::with_redis();
    let file = File::open(fixtures::root().join(FIXTURE).join("postgres.sql.gz")).unwrap();
    let mut sql = Vec::new();
    GzDecoder::new(file).read_to_end(&mut sql).unwrap();
    deployment.folder.write("schema.sql", sql);
    let mut psql = deployment.postgres.client("psql");
    output(
        psql.args(["-Xq", "-v", "ON_ERROR_STOP=1", "-f"]).arg(deployment.folder.path("schema.sql")),
    )
    .unwrap();
    (deployment, redis)
}

#[test]
#[ignore = "needs servers"]
fn it_gives_the_same_answers_and_takes_the_same_cursors() {
    let (mut deployment, _redis) = released_schema();
    deployment.unset("FANLINE_FANOUT_LARGE_FOLLOWERS");
    check_passes(&mut deployment.command("check"), "store.url", "older release");
    assert_eq!(deployment.postgres.sql("SELECT version FROM fanline.fanline_format").unwrap(), "3");
    let node = deployment.node();
    fixtures::check(&node, &fixtures::root().join(FIXTURE));
    node.user("new").done("PUT /v1/me/following/bo");
    node.user("cy").patch("/v1/me", serde_json::json!({ "locked": false })).expect(200);
    assert_eq!(node.user("ana").get("/v1/users/cy")["following"], true);
}

#[test]
#[ignore = "needs servers"]
fn it_is_not_upgraded_under_a_running_node_and_one_that_was_missed_can_do_nothing() {
    let (deployment, _redis) = released_schema();
    let sql = |statement: &str| deployment.postgres.sql(statement).unwrap();
    let routines = "SELECT string_agg(quote_literal(proname), ',') FROM pg_proc
        WHERE pronamespace = 'fanline'::regnamespace";
    let left = format!("SELECT count(*) FROM pg_proc WHERE proname IN ({})", sql(routines));
    sql("INSERT INTO fanline.nodes VALUES (1, now() + '50s', true, 'x', '{}')");
    check_refuses(&mut deployment.serve(), "stop all of them first");
    assert_eq!(sql("SELECT version FROM fanline.fanline_format"), "3");

    // The node is frozen or cut off, and its lease ends. All that it does is call its routines.
    // It may serve stale answers for a minute, so nothing is written until then.
    sql("UPDATE fanline.nodes SET expires = now() - interval '57s'");
    deployment.node().user("bo").post("hi");
    assert_eq!(sql("SELECT expires < now() - interval '60s' FROM fanline.nodes WHERE id = 1"), "t");
    assert_eq!(sql(&left), "0");
}
