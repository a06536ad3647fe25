//! Wrong settings, and what forwarding keeps and refuses.

use std::thread::{scope, sleep};

use fanline_testbed::{Certificates, Nginx};
use serde_json::json;

use super::cases::A_WHILE;
use super::on_postgres::Database;
use super::{Region, Servers, east_and_west, until_caught_up};
use crate::cluster::deployment::{Cluster, status, texts, warm};
use crate::server::check::{check_fails, check_passes};
use crate::server::client::{Answer, Client};
use crate::server::process::{Folder, check_refuses, error_line, eventually, stdout};

const WRITER_URL: &str = "FANLINE_REGION_WRITER_URL";

#[test]
fn settings_that_cannot_work_are_named() {
    let folder = Folder::new();
    let usual = [
        (WRITER_URL, "http://127.0.0.1:1"),
        ("FANLINE_REGION_NAME", "west"),
        ("FANLINE_STORE_URL", "postgres://127.0.0.1:1/app"),
    ];
    for (name, value, cause) in [
        (WRITER_URL, Some("east:7410"), "region.writer_url must be an https://"),
        (WRITER_URL, Some("https://ana:hunter2@east"), "cannot hold a user"),
        (WRITER_URL, Some("https://east/?a=b"), "a query"),
        ("FANLINE_REGION_NAME", Some("{west}"), "region.name must be"),
        ("FANLINE_REGION_NAME", None, "needs region.name"),
        ("FANLINE_REGION_CA_FILE", Some("ca.crt"), "with https"),
        ("FANLINE_STORE_URL", None, "needs store.url"),
        ("FANLINE_AUTH_SECRET", None, "set auth.secret"),
    ] {
        let mut serve = folder.command("serve");
        serve.envs(usual).env_remove(name).envs(value.map(|value| (name, value)));
        check_refuses(&mut serve, cause);
    }
}

#[test]
#[ignore = "needs servers"]
fn a_writer_url_that_leads_elsewhere_is_refused_and_so_are_commands_that_write() {
    let (east, west) = east_and_west::<Database>();
    let (folder, other_store) = (Folder::new(), Region::<Database>::writing("other"));
    let (embedded, copy) = (folder.serve(), east.servers.postgres.copy().unwrap());
    let of_copy =
        Cluster::new(vec![("FANLINE_STORE_URL", copy.url())], &other_store.redis.url()).node();
    for (node, cause) in [
        (&embedded, "belongs to another store"),
        (&other_store.nodes[0], "belongs to another store"),
        (&west.nodes[0], "names a reading region"),
    ] {
        check_refuses(
            west.cluster.serve().env(WRITER_URL, format!("http://{}", node.address)),
            cause,
        );
    }
    // A copy cannot be told from a store that has just restarted, so that node starts and serves nothing.
    let misled = west.node_with(&[(WRITER_URL, &format!("http://{}", of_copy.address))]);
    for route in ["GET /readyz", "PUT /v1/me/following/bo"] {
        misled.user("ana").call(route).problem(503, "store_unavailable", "cannot reach");
    }
    check_refuses(west.cluster.serve().env("FANLINE_STORE_URL", copy.url()), "it is no standby");
    let two =
        format!("postgres://app@127.0.0.1:{},127.0.0.1:1/postgres", west.servers.postgres.port);
    check_refuses(west.cluster.serve().env("FANLINE_STORE_URL", two), "must name one standby");
    check_refuses(west.cluster.serve().env_remove(WRITER_URL), "unless region.writer_url is set");

    west.cluster.folder.write("follows.csv", "follower,followee\nana,bo\n");
    for line in ["import follows follows.csv", "restored"] {
        let error = error_line(west.cluster.command(line).output().unwrap());
        assert!(error.contains("the writing region's settings"), "{error}");
    }
    assert!(
        stdout(west.cluster.command("export").output().unwrap()).contains("before west was added")
    );

    // No node takes a forwarded write without the key, and a reading region forwards none again.
    for (region, cause) in [(&east, "another store"), (&west, "names a reading region")] {
        let forwarded = region.nodes[0].user("ana").header("Fanline-Region-Key", "guessed");
        forwarded.call("PUT /v1/me/following/bo").problem(503, "store_unavailable", cause);
    }
    let question =
        json!({ "question": { "seen": i64::MAX - 1, "needs_reset": true }, "own_parts": [] });
    let answer = east.nodes[0].admin().send("POST /region/head", question.to_string());
    assert_eq!(answer.json, json!({ "refused": "other_store" }));
}

#[test]
#[ignore = "needs servers"]
fn a_node_starts_without_the_writing_region_and_without_redis() {
    let (east, mut west) = east_and_west::<Database>();
    let path = west.path_to_writer.clone().unwrap();
    path.cut();
    west.redis.crash();
    west.start_nodes(1);
    let node = &west.nodes[0];
    node.user("ana").call("GET /readyz").problem(503, "store_unavailable", "cannot reach");
    node.user("ana").call("PUT /v1/me/following/early").problem(
        503,
        "store_unavailable",
        "cannot reach",
    );
    assert_eq!(
        status(node)["region"],
        json!({ "name": "west", "takes_writes": false, "lag_ms": null })
    );
    path.mend();
    until_caught_up(node);
    node.user("ana").done("PUT /v1/me/following/early");
    assert_eq!(texts(node, "ana").len(), 1);

    // Its timelines may also be in process, or in the Redis of the writing region.
    let mut in_process = west.cluster.serve();
    let in_process =
        crate::server::process::Server::start(in_process.env_remove("FANLINE_TIMELINES_URL"));
    let beside = west.node_with(&[("FANLINE_TIMELINES_URL", &east.redis.url())]);
    for node in [&in_process, &beside, &east.nodes[0]] {
        until_caught_up(node);
        assert_eq!(node.user("ana").get("/v1/feed/home")["source"], "merged");
        warm(node, "ana");
    }

    // A node that has lost its replica cannot know what its own region has acknowledged.
    west.servers.crash();
    in_process.user("ana").call("GET /v1/feed/home").problem(
        503,
        "store_unavailable",
        "cannot reach",
    );
    in_process.user("ana").call("PUT /v1/me/mutes/early").problem(
        503,
        "store_unavailable",
        "cannot reach the store",
    );
}

#[test]
#[ignore = "needs servers"]
fn a_forwarded_write_keeps_its_caller_its_id_and_its_errors_through_a_proxy_with_tls_and_a_prefix()
{
    let mut east = Region::on(Database::of_first_region(), "east");
    east.cluster.set("FANLINE_LOGGING_REQUESTS", "all");
    east.cluster.set("FANLINE_LIMITS_BODY", "1KiB");
    east.start_nodes(1);
    let (west, certificates, far) =
        (east.add_region("west", 0), Certificates::new().unwrap(), &east.nodes[0]);
    let directives = format!("location /feeds/ {{ proxy_pass http://{}/; }}", far.address);
    let nginx = Nginx::start_with_tls(&directives, &certificates).unwrap();
    let (url, authority) = (format!("https://{}/feeds/", nginx.address), certificates.authority());
    let near = west
        .node_with(&[(WRITER_URL, &url), ("FANLINE_REGION_CA_FILE", authority.to_str().unwrap())]);
    until_caught_up(&near);

    let acting =
        near.admin().header("Fanline-User", "%C3%A9ve").header("X-Request-Id", "from-the-west");
    let trace = "0af7651916cd43dd8448eb211c80319c";
    let acting = acting.header("traceparent", &format!("00-{trace}-b7ad6b7169203331-01"));
    let posted = acting.create(json!({ "text": "hi", "external_id": "p1" }));
    assert_eq!(
        posted.headers["Location"],
        format!("posts/{}", posted.json["post_id"].as_str().unwrap())
    );
    eventually(|| far.log.lock().iter().any(|line| line.contains(trace)));
    let mut check = west.cluster.command("check");
    check_fails(check.env(WRITER_URL, &url), "region.writer_url", "certificate");
    check_passes(check.env("FANLINE_REGION_CA_FILE", &authority), "region.writer_url", "accepts");
    assert!(
        posted.headers["X-Request-Id"] == "from-the-west" && posted.json["author"]["id"] == "éve",
        "{posted:?}"
    );
    eventually(|| far.log.lock().iter().any(|line| line.contains("from-the-west")));

    let too_large = json!({ "text": "x".repeat(2_000) }).to_string();
    let read_only = json!({ "sub": "ana", "scope": "fanline:read" });
    for (claims, route, body) in [
        (json!({ "sub": "ana" }), "POST /v1/posts", r#"{"txet": "hi"}"#),
        (json!({ "sub": "ana" }), "POST /v1/posts", &too_large),
        (json!({ "sub": "ana" }), "DELETE /v1/posts/ext:p1", ""),
        (json!({ "sub": "ana" }), "PUT /v1/me/following/ana", ""),
        (json!({ "sub": "ana" }), "PUT /v1/posts", ""),
        (json!({ "sub": "ana" }), "POST /v1/nothing", ""),
        (json!({ "sub": "ana" }), "POST /v1/admin/fanout/pause", ""),
        (json!({}), "PUT /v1/me/following/bo", ""),
        (read_only, "PUT /v1/me/following/bo", ""),
        (
            json!({ "sub": "bo", "scope": "fanline:admin" }),
            "POST /v1/posts",
            r#"{"text": "ho", "external_id": "p1"}"#,
        ),
    ] {
        let brief = |it: Answer| {
            (
                it.status,
                it.json,
                ["Content-Type", "Allow", "WWW-Authenticate"]
                    .map(|name| it.headers.get(name).cloned()),
            )
        };
        let [here, there] = [&near, far].map(|node| {
            brief(Client::with_claims(&node.address, claims.clone()).send(route, body))
        });
        assert!(here == there && here.0 >= 400, "{route}: {here:?} and {there:?}");
    }

    // A URL would resolve these to `DELETE /v1/me/`.
    for id in ["..", "%2e%2E", "..\\..\\me"] {
        near.user("ana").call(&format!("DELETE /v1/me/following/{id}")).problem(
            400,
            "invalid_request",
            "segment",
        );
    }
    let node_without_authority = west.node_with(&[(WRITER_URL, &url)]);
    eventually(|| {
        node_without_authority.log.lock().iter().any(|line| line.contains("certificate"))
    });
}

#[test]
#[ignore = "needs servers"]
fn forwarding_has_a_deadline_and_a_bound_that_one_user_cannot_fill() {
    let (east, west) = east_and_west::<Database>();
    let node = west.node_with(&[("FANLINE_REGION_CONNECTIONS", "2")]);
    until_caught_up(&node);
    let follow = |user: &str| node.user(user).call("PUT /v1/me/following/early");
    let has_followers = |count: u64| {
        eventually(|| east.nodes[0].admin().get("/v1/users/early")["follower_count"] == count)
    };
    scope(|scope| {
        let held = west.hold_replication();
        let first = scope.spawn(|| follow("ana"));
        has_followers(1);
        follow("ana").problem(429, "rate_limited", "region.connections");
        let second = scope.spawn(|| follow("bo"));
        has_followers(2);
        follow("cy").problem(503, "overloaded", "region.connections");
        sleep(A_WHILE);
        assert!(!first.is_finished(), "it was acknowledged before the replica had it");
        drop(held);
        assert_eq!([first, second].map(|write| write.join().unwrap().status), [204; 2]);
    });

    let hasty = west.node_with(&[("FANLINE_REGION_TIMEOUT", "3s")]);
    until_caught_up(&hasty);
    let (held, bo) = (west.hold_replication(), hasty.user("bo").header("Idempotency-Key", "late"));
    bo.create(json!({ "text": "late" })).problem(503, "store_unavailable", "the write was made");
    drop(held);
    eventually(|| bo.create(json!({ "text": "late" })).status < 300);
    assert_eq!(texts(&hasty, "bo").len(), 2);
}
