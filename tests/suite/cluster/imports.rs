//! Imports into PostgreSQL, beside live nodes.

use std::process::Stdio;

use fastrand::Rng;
use serde_json::{Value, json};

use super::deployment::{Cluster, Deployment, warm};
use super::traffic::Traffic;
use crate::server::client::fields;
use crate::server::process::{Folder, Running, Server, error_line, eventually, stdout};
use crate::server::streams::Listener;

const PEOPLE: usize = 40;

/// Many share a date. Some repeat, and replies may be older than their parents, or have none.
fn posts(rng: &mut Rng, count: usize) -> String {
    let post = |n| {
        let date = format!("2024-01-{:02}", rng.u8(1..6));
        let mut post = json!({ "author": format!("p{}", rng.usize(..PEOPLE)), "created_at": date, "text": rng.usize(..count / 8).to_string() });
        if rng.u8(..4) > 0 {
            post["external_id"] = json!(if rng.u8(..30) == 0 { rng.usize(..count) } else { n });
        }
        if rng.u8(..4) == 0 {
            post["reply_to"] = json!(rng.usize(..count));
        }
        format!("{post}\n")
    };
    (0..count).map(post).collect()
}

fn pairs(rng: &mut Rng, head: &str, count: usize, other: impl Fn(&mut Rng) -> String) -> String {
    let rows = (0..count).map(|_| format!("p{},{}\n", rng.usize(..PEOPLE), other(rng)));
    format!("{head}\n{}", rows.collect::<String>())
}

/// All that a user is shown of themselves and their feed.
fn everything(node: &Server, user: usize) -> Vec<Value> {
    let user = node.user(&format!("p{user}"));
    let (mut all, mut cursor) = (vec![user.get("/v1/me")], String::new());
    loop {
        let mut page = user.get(&format!("/v1/feed/home?limit=50{cursor}"));
        all.push(page["items"].take());
        let Some(next) = page["next_cursor"].as_str() else { return all };
        cursor = format!("&cursor={next}");
    }
}

#[test]
#[ignore = "needs servers"]
fn the_same_files_give_the_same_reports_ids_and_feeds_as_on_sqlite() {
    let (deployment, _redis) = Deployment::with_redis();
    check_imports_equal_sqlites(&deployment);
}

pub fn check_imports_equal_sqlites(deployment: &Cluster) {
    let (embedded, rng) = (Folder::new(), &mut Rng::with_seed(1));
    let someone = |rng: &mut Rng| format!("p{}", rng.usize(..PEOPLE));
    let profile = |rng: &mut Rng| {
        format!(
            "{},{}",
            rng.choice(["", "Ana", "Bo"]).unwrap(),
            rng.choice(["", "true", "false"]).unwrap()
        )
    };
    let files = [
        ("users", "csv", pairs(rng, "id,name,locked", 60, profile)),
        ("blocks", "csv", pairs(rng, "user,target", 30, someone)),
        ("follows", "csv", pairs(rng, "follower,followee", 400, someone)),
        ("blocks", "csv", pairs(rng, "user,target", 30, someone)),
        ("mutes", "csv", pairs(rng, "user,target", 50, someone)),
        ("posts", "jsonl", posts(rng, 400)),
        ("posts", "jsonl", posts(rng, 800)),
        ("likes", "csv", pairs(rng, "user,post", 3_000, |rng| rng.usize(..800).to_string())),
    ];
    for (kind, format, contents) in files {
        let line = format!("import {kind} f.{format} --skip-invalid");
        let [on_shared, on_sqlite] =
            [(&deployment.folder, deployment.command(&line)), (&embedded, embedded.command(&line))]
                .map(|(folder, mut command)| {
                    folder.write(&format!("f.{format}"), &contents);
                    let output = command.output().unwrap();
                    let mut notes: Vec<_> =
                        String::from_utf8_lossy(&output.stderr).lines().map(String::from).collect();
                    notes.sort();
                    (stdout(output), notes)
                });
        assert_eq!(on_shared, on_sqlite, "{kind}");
    }
    let (node, alone) = (deployment.node(), embedded.serve());
    (0..PEOPLE).for_each(|user| assert_eq!(everything(&node, user), everything(&alone, user)));
}

#[test]
#[ignore = "needs servers"]
fn an_invalid_row_stops_it_before_anything_is_written() {
    let (deployment, _redis) = Deployment::with_redis();
    for (parent, cause) in [("absent", "no valid post"), ("a\u{0}b", "control characters")] {
        let reply =
            json!({ "author": "cy", "created_at": "2024-01-01", "text": "re", "reply_to": parent });
        deployment.folder.write(
            "f.jsonl",
            format!(
                "{}\n{reply}",
                json!({ "author": "bo", "created_at": "2024-01-01", "text": "hi" })
            ),
        );
        let error = error_line(deployment.command("import posts f.jsonl").output().unwrap());
        assert!(error.contains("line 2") && error.contains(cause), "{error}");
    }
    assert_eq!(deployment.postgres.sql("SELECT count(*) FROM fanline.users").unwrap(), "0");
}

/// Kills an import once some of its rows are stored.
fn kill_halfway(deployment: &Deployment, line: &str, table: &str) {
    // Slow steps stay small, so there are many.
    let slow = "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.5); RETURN NULL; END';
        CREATE TRIGGER slow AFTER INSERT ON fanline.log FOR EACH ROW WHEN (new.kind IN ('import_step', 'reset')) EXECUTE FUNCTION slow()";
    deployment.postgres.sql(slow).unwrap();
    let count = || deployment.postgres.sql(&format!("SELECT count(*) FROM fanline.{table}"));
    let import = Running(
        deployment.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
    );
    eventually(|| count().unwrap() != "0");
    import.signal(fanline_testbed::Signal::STOP);
    let holds_up_vacuum = "SELECT backend_xmin IS NOT NULL FROM pg_stat_activity WHERE query LIKE 'SELECT WHERE%try_lock%'";
    assert_eq!(deployment.postgres.sql(holds_up_vacuum).unwrap(), "f");
    let second = error_line(deployment.command(line).output().unwrap());
    assert!(second.contains("another import is running"), "{second}");
    drop(import);
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'fanline' AND query LIKE '%\\_import\\_%' AND pid <> pg_backend_pid() AND (state <> 'idle' OR xact_start IS NOT NULL)";
    eventually(|| deployment.postgres.sql(sessions).unwrap() == "0");
    deployment.postgres.sql("DROP FUNCTION slow CASCADE").unwrap();
}

#[test]
#[ignore = "needs servers"]
fn killed_beside_live_nodes_it_leaves_feeds_equal_to_what_is_stored() {
    const FANS: usize = 1_500;
    let (mut deployment, _redis) = Deployment::with_redis();
    deployment.set("FANLINE_LOG_RETENTION", "3s");
    let nodes = deployment.two_nodes();
    let (traffic, sql) =
        (Traffic::start(&nodes), |sql: &str| deployment.postgres.sql(sql).unwrap());
    (0..PEOPLE).for_each(|n| drop(nodes[0].user(&format!("p{n}")).post(&n.to_string())));
    for fan in (0..FANS).step_by(50).map(|n| format!("fan{n}")) {
        nodes[0].user(&fan).done("PUT /v1/me/following/nobody");
        nodes.iter().for_each(|node| warm(node, &fan));
    }
    let follows = (0..FANS).flat_map(|fan| (0..PEOPLE).map(move |n| format!("fan{fan} p{n}\n")));
    deployment.folder.write("follows.txt", follows.collect::<String>());
    let imported = "follows JOIN fanline.users ON key = followee WHERE id LIKE 'p%'";
    let check = || {
        for fan in (0..FANS).step_by(50).map(|n| format!("fan{n}")) {
            let stored = sql(&format!(
                "SELECT posts.id FROM fanline.posts JOIN fanline.follows ON author = followee JOIN fanline.users ON key = follower
                 WHERE users.id = '{fan}' ORDER BY 1 DESC"
            ));
            nodes.iter().for_each(|node| {
                assert_eq!(
                    node.user(&fan).walk("/v1/feed/home?limit=20", "post_id").join("\n"),
                    stored
                )
            });
        }
        sql(&format!("SELECT count(*) FROM fanline.{imported}")).parse::<usize>().unwrap()
    };
    kill_halfway(&deployment, "import follows follows.txt", imported);
    assert!(check() < FANS * PEOPLE);
    stdout(deployment.command("import follows follows.txt").output().unwrap());
    assert_eq!(check(), FANS * PEOPLE);
    assert_eq!(nodes[1].user("p7").get("/v1/me")["follower_count"], FANS);
    traffic.finish_unharmed(&nodes[0]);
}

#[test]
#[ignore = "needs servers"]
fn killed_and_run_again_it_gives_the_data_of_one_run() {
    let (mut deployment, _redis) = Deployment::with_redis();
    deployment.folder.write("f.jsonl", posts(&mut Rng::with_seed(2), 30_000));
    let line = "import posts f.jsonl --skip-invalid";
    let digest = |deployment: &Deployment, schema| {
        let rows = "string_agg(concat(posts.id, users.id, post_count, text, external_id, parent, reply_count), ',' ORDER BY posts.id)";
        deployment.postgres.sql(&format!("SELECT count(*), md5({rows}) FROM {schema}.posts JOIN {schema}.bodies USING (id) JOIN {schema}.users ON key = author")).unwrap()
    };
    drop(deployment.node());
    kill_halfway(&deployment, line, "posts");
    let halfway = digest(&deployment, "fanline");
    let orphans = "SELECT count(*) FROM fanline.posts AS reply
        WHERE parent IS NOT NULL AND NOT EXISTS (SELECT FROM fanline.posts WHERE id = reply.parent)";
    assert_eq!(deployment.postgres.sql(orphans).unwrap(), "0");
    stdout(deployment.command(line).output().unwrap());
    deployment.set("FANLINE_STORE_SCHEMA", "once");
    stdout(deployment.command(line).output().unwrap());
    assert_eq!(digest(&deployment, "fanline"), digest(&deployment, "once"));
    assert_ne!(halfway, digest(&deployment, "once"));
}

#[test]
#[ignore = "needs servers"]
fn a_small_one_costs_only_the_users_whom_it_concerns() {
    let (deployment, _redis) = Deployment::with_redis();
    let node = deployment.node();
    let import = |kind: &str, rows: &str| {
        deployment.folder.write("f.csv", rows);
        stdout(deployment.command(&format!("import {kind} f.csv")).output().unwrap());
    };
    for (reader, author) in [("ana", "bo"), ("cy", "di"), ("cy", "ana")] {
        node.user(reader).done(&format!("PUT /v1/me/following/{author}"));
    }
    node.user("ed").post("by ed");
    let newest = node.user("bo").post("live");
    ["ana", "cy"].iter().for_each(|reader| warm(&node, reader));
    let [mut ana, mut cy] = ["ana", "cy"].map(|reader| Listener::open(&node, reader, "", ""));
    ana.block();
    let start = ana.last_id.clone();

    let old_posts = (0..600).map(|n| format!("bo,2020-01-01,old,{n},public\n"));
    let header = "author,created_at,text,external_id,visibility";
    import(
        "posts",
        &format!("{header}\n{}di,2020-01-01,diary,d,private", String::from_iter(old_posts)),
    );
    assert_eq!(ana.event().name, "reset");
    import("follows", "follower,followee\nana,ed");
    assert_eq!(ana.event().name, "reset");
    import("users", "id,name\nbo,Bo");
    import("likes", "user,post\nana,599");

    let page = node.user("ana").get("/v1/feed/home?limit=3");
    assert_eq!(fields(&page, "text"), ["live", "by ed", "old"]);
    let old = &page["items"][2];
    assert_eq!(
        [&old["like_count"], &old["liked"], &old["author"]["name"]],
        [&json!(1), &json!(true), &json!("Bo")]
    );
    assert_eq!(page["source"], "precomputed");
    assert_eq!(node.user("cy").get("/v1/feed/home")["source"], "precomputed");

    let mut from_page = Listener::open(&node, "ana", &format!("since_id={newest}"), "");
    assert_eq!(Listener::open(&node, "ana", "", &start).event().name, "reset");
    node.user("ana").post("end");
    for stream in [&mut ana, &mut cy, &mut from_page] {
        assert_eq!(stream.until_end(), [""; 0]);
    }
    let first = node.admin().get(&format!("/v1/admin/events?after={start}&limit=1"));
    assert_eq!(fields(&first, "type"), ["reset"]);
    let all = node.admin().get(&format!("/v1/admin/events?after={start}&limit=1000"));
    assert!(fields(&all, "type").iter().all(|kind| kind == "reset" || kind == "post"), "{all}");
    assert_eq!(fields(&all, "type").iter().filter(|kind| *kind == "post").count(), 1);
}

#[test]
#[ignore = "needs servers"]
fn a_large_one_logs_only_its_first_rows_and_keeps_feeds_exact() {
    const FANS: usize = 3_000;
    let (deployment, _redis) = Deployment::with_redis();
    let node = deployment.node();
    (0..PEOPLE).for_each(|n| drop(node.user(&format!("p{n}")).post("hi")));
    let some_fans = || (0..FANS).step_by(100).map(|n| format!("fan{n}"));
    for fan in some_fans() {
        node.user(&fan).done("PUT /v1/me/following/nobody");
        warm(&node, &fan);
    }
    let follows = (0..FANS).flat_map(|fan| (0..PEOPLE).map(move |n| format!("fan{fan} p{n}\n")));
    deployment.folder.write("follows.txt", follows.collect::<String>());
    stdout(deployment.command("import follows follows.txt").output().unwrap());
    let logged = deployment.postgres.sql("SELECT count(*) FROM fanline.log WHERE imported");
    assert_eq!(logged.unwrap(), "100000");
    for fan in some_fans() {
        assert_eq!(node.user(&fan).walk("/v1/feed/home?limit=50", "post_id").len(), PEOPLE);
    }
}
