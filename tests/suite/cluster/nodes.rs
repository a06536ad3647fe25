//! What one node acknowledges holds on every other, whatever becomes of either.

use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use fanline::clock::Clock;
use fanline::model::Position;
use fanline_testbed::{PgBouncer, Postgres, Signal, output};
use serde_json::json;

use super::deployment::{Cluster, Deployment, status, texts, until_delivered, warm};
use super::traffic::Traffic;
use crate::server::client::fields;
use crate::server::process::{Running, Server, eventually};

/// Nodes do not poll here, so only the barrier can bring the news.
#[test]
#[ignore = "needs servers"]
fn what_one_node_hides_is_gone_on_another_at_once() {
    let (mut deployment, _redis) = Deployment::with_redis();
    check_hiding_holds_on_another_node(&mut deployment);
}

pub fn check_hiding_holds_on_another_node(deployment: &mut Cluster) {
    deployment.set("FANLINE_STORE_POLL", "1h");
    let nodes = deployment.two_nodes();
    for round in 0..30 {
        let (here, there) = (&nodes[round % 2], &nodes[1 - round % 2]);
        let (ana, bo) = (format!("ana{round}"), format!("bo{round}"));
        here.user(&ana).done(&format!("PUT /v1/me/following/{bo}"));
        let id = here.user(&bo).post("hi");
        assert_eq!(texts(there, &ana), ["hi"]);
        warm(there, &ana);
        match round % 3 {
            0 => here.user(&ana).done(&format!("DELETE /v1/me/following/{bo}")),
            1 => here.user(&bo).done(&format!("PUT /v1/me/blocks/{ana}")),
            _ => here.user(&bo).done(&format!("DELETE /v1/posts/{id}")),
        }
        assert_eq!(texts(there, &ana), [""; 0]);
        there.user(&ana).call(&format!("GET /v1/posts/{id}")).expect(if round % 3 == 0 {
            200
        } else {
            404
        });
    }
}

#[test]
#[ignore = "needs servers"]
fn a_poller_sees_each_post_of_fifty_authors_on_two_nodes_once() {
    let (deployment, _redis) = Deployment::with_redis();
    check_a_poller_sees_each_post_once(&deployment);
}

pub fn check_a_poller_sees_each_post_once(deployment: &Cluster) {
    let nodes = deployment.two_nodes();
    let ana = nodes.each_ref().map(|node| node.user("ana"));
    (0..50).for_each(|n| ana[0].done(&format!("PUT /v1/me/following/a{n}")));
    nodes[0].admin().send("PUT /v1/admin/authors/a0/mode", r#"{"mode":"pull"}"#).expect(200);
    warm(&nodes[0], "ana");
    thread::scope(|scope| {
        let post = |n: usize| {
            let author = nodes.each_ref().map(|node| node.user(&format!("a{n}")));
            scope.spawn(move || {
                (n..n + 20).map(|turn| author[turn % 2].post("hi")).collect::<Vec<_>>()
            })
        };
        let writers: Vec<_> = (0..50).map(post).collect();
        let (mut seen, mut since, mut nodes) = (Vec::new(), "0".to_owned(), ana.iter().cycle());
        let mut get =
            |query: String| nodes.next().unwrap().get(&format!("/v1/feed/home?limit=15&{query}"));
        let mut is_last = false;
        while !is_last {
            is_last = writers.iter().all(|writer| writer.is_finished());
            let mut page = get(format!("since_id={since}"));
            since = page["newest_id"].as_str().unwrap().into();
            seen.extend(fields(&page, "post_id"));
            while let Some(cursor) = page["next_cursor"].as_str() {
                page = get(format!("cursor={cursor}"));
                seen.extend(fields(&page, "post_id"));
            }
        }
        let mut written: Vec<_> = writers.into_iter().flat_map(|it| it.join().unwrap()).collect();
        written.sort();
        seen.sort();
        assert_eq!((seen.len(), seen), (1_000, written));
    });
}

#[test]
#[ignore = "needs servers"]
fn pause_modes_keys_and_status_hold_across_nodes() {
    let (mut deployment, _redis) = Deployment::with_redis();
    deployment.set("FANLINE_FANOUT_POLICY_INTERVAL", "100ms");
    let nodes = deployment.two_nodes();
    nodes[0].user("ana").done("PUT /v1/me/following/bo");
    warm(&nodes[1], "ana");
    until_delivered(&nodes[0]);

    nodes[0].admin().done("POST /v1/admin/fanout/pause");
    let ids: Vec<_> = thread::scope(|scope| {
        let retry = |n: usize| {
            let bo = nodes[n % 2].user("bo").header("Idempotency-Key", "k");
            scope.spawn(move || bo.post("once"))
        };
        (0..10).map(retry).collect::<Vec<_>>().into_iter().map(|it| it.join().unwrap()).collect()
    });
    assert!(ids.iter().all(|id| *id == ids[0]) && texts(&nodes[1], "ana") == ["once"]);
    for node in &nodes {
        // Only one of them surveys the authors.
        eventually(|| status(node)["fanout"]["costliest_authors"][0]["id"] == "bo");
        let fanout = &status(node)["fanout"];
        assert!(fanout["paused"] == true && fanout["oldest_pending_ms"] != 0, "{fanout}");
    }
    nodes[1].admin().done("POST /v1/admin/fanout/resume");
    until_delivered(&nodes[0]);

    nodes[0].admin().send("PUT /v1/admin/authors/bo/mode", r#"{"mode":"pull"}"#).expect(200);
    let id = nodes[1].user("bo").post("pulled");
    assert_eq!(
        deployment
            .postgres
            .sql(&format!("SELECT kind FROM fanline.log WHERE position = {id}"))
            .unwrap(),
        "post_pulled"
    );
    assert_eq!(texts(&nodes[0], "ana"), ["pulled", "once"]);
}

/// The worst moment: its commit holds the write lock, and has an answer too large for the sockets.
#[test]
#[ignore = "needs servers"]
fn a_node_frozen_in_the_middle_of_a_write_holds_nobody_up() {
    let (mut deployment, _redis) = Deployment::with_redis();
    deployment.set("FANLINE_FEED_STALE_AFTER", "2s");
    let (nodes, postgres) = (deployment.two_nodes(), &deployment.postgres);
    let [frozen, other] = &nodes;
    frozen.user("ana").done("PUT /v1/me/following/bo");
    let outdated = frozen.user("bo").post("outdated");
    warm(frozen, "ana");

    let sessions = |state: &str| {
        let locks = "pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory'";
        postgres.sql(&format!("SELECT count(*) FROM {locks} AND {state}")).unwrap() == "1"
    };
    let mut attempts = 0..10;
    let mut tries = 0;
    let writing = loop {
        tries += 1;
        attempts.next().expect("the node was never frozen in time");
        let hold =
            "SELECT pg_advisory_lock(x'46616e6c'::integer, 'fanline.log'::regclass::integer)";
        let mut holder = postgres.client("psql");
        let holder = Running(
            holder
                .args(["-Xq", "-c", hold, "-f", "-"])
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        );
        eventually(|| sessions("granted"));
        let cy = frozen.user("cy");
        let writing = thread::spawn(move || {
            cy.try_send("POST /v1/posts", json!({ "text": "frozen" }).to_string())
        });
        eventually(|| sessions("NOT granted"));
        frozen.process.signal(Signal::STOP);
        drop(holder);
        if (0..100).any(|_| sessions("granted AND state = 'idle in transaction'")) {
            break writing;
        }
        frozen.process.signal(Signal::CONT);
        drop(writing.join());
    };
    let began = Instant::now();
    other.user("bo").done(&format!("DELETE /v1/posts/{outdated}"));
    assert!(began.elapsed() < Duration::from_secs(5), "{:?}", began.elapsed());
    other.user("bo").post("current");
    eventually(|| status(other)["node"]["buckets"] == 8);

    let ana = frozen.user("ana");
    let reading = thread::spawn(move || ana.get("/v1/feed/home"));
    frozen.process.signal(Signal::CONT);
    let page = reading.join().unwrap();
    assert!(fields(&page, "text") == ["current"] && page["stale"] == false, "{page}");
    assert_eq!(writing.join().unwrap().unwrap().status, 201);
    let written = other.user("cy").walk("/v1/users/cy/posts?", "text");
    assert_eq!(written.len(), tries);
}

#[test]
#[ignore = "needs servers"]
fn nodes_frozen_and_killed_under_load() {
    let (deployment, _redis) = Deployment::with_redis();
    let mut nodes = deployment.two_nodes();
    let traffic = Traffic::start(&nodes);
    for round in 0..6 {
        nodes[round % 2].process.signal(Signal::STOP);
        let began = Instant::now();
        nodes[1 - round % 2].user("bo").post("meanwhile");
        assert!(began.elapsed() < Duration::from_secs(5));
        nodes[round % 2].process.signal(Signal::CONT);
        traffic.go_on();
    }
    nodes[1].process.0.kill().unwrap();
    traffic.go_on();
    nodes[1] =
        Server::start(&mut deployment.command(&format!("serve --listen {}", nodes[1].address)));
    let history = traffic.finish(&nodes[0]);
    assert!(history.failures().all(|failure| failure == (1, 0)));
    assert!(!history.pages.iter().any(|page| page.is_stale));
}

#[test]
#[ignore = "needs servers"]
fn clocks_ten_seconds_apart_have_no_effect() {
    let (deployment, _redis) = Deployment::with_redis();
    let library =
        output(Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]))
            .unwrap();
    let nodes = [5, -5].map(|seconds: i64| {
        let fake = [
            ("LD_PRELOAD", &*library),
            ("FAKETIME", &format!("{seconds:+}")),
            ("DONT_FAKE_MONOTONIC", "1"),
        ];
        let faked: i64 =
            output(Command::new("date").arg("+%s").envs(fake)).unwrap().parse().unwrap();
        assert!((Clock::system().now_ms() as i64 / 1_000 + seconds - faked).abs() <= 2);
        Server::start(deployment.serve().envs(fake))
    });
    let traffic = Traffic::start(&nodes);
    for node in &nodes {
        let (before, id, after) =
            (Clock::system().now_ms(), node.user("bo").post("hi"), Clock::system().now_ms());
        assert!(
            (before - 1_000..after + 1_000).contains(&id.parse::<Position>().unwrap().unix_ms())
        );
    }
    traffic.finish_unharmed(&nodes[0]);
}

/// Their users have the same keys, and they share a database too.
#[test]
#[ignore = "needs servers"]
fn two_deployments_on_one_redis_do_not_meet() {
    let (mut deployment, _redis) = Deployment::with_redis();
    let one = deployment.two_nodes();
    deployment.set("FANLINE_STORE_SCHEMA", "staging");
    let other = [deployment.node()];
    let traffic = [Traffic::start(&one), Traffic::start(&other)];
    other[0].admin().done("DELETE /v1/admin/timelines");
    for (traffic, node) in traffic.into_iter().zip([&one[0], &other[0]]) {
        traffic.finish_unharmed(node);
    }
}

#[test]
#[ignore = "needs servers"]
fn nodes_work_behind_a_pooler() {
    let (mut deployment, _redis) = Deployment::with_redis();
    let pooler = PgBouncer::start(&deployment.postgres).unwrap();
    deployment.set("FANLINE_STORE_URL", Postgres::url_at(pooler.port));
    let nodes = deployment.two_nodes();
    Traffic::start(&nodes).finish_unharmed(&nodes[0]);
}
