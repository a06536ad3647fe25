//! `fanline verify`, `warm` and `plan`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use fanline::clock::{Clock, rfc_3339};
use serde_json::{Value, json};

use super::tuning::tune;
use super::{Scrape, until_delivered};
use crate::server::process::{Folder, error_line, eventually, stdout};

/// Reader `rN` follows the authors `a0` to `aN`, and `aN` has posted `N + 1` times in the last day.
fn staircase(folder: &Folder) {
    let pairs = || (0..10_u64).flat_map(|n| (0..=n).map(move |m| (n, m)));
    folder.write("edges", pairs().map(|(n, m)| format!("r{n} a{m}\n")).collect::<String>());
    let date = |minutes: u64| rfc_3339(Clock::system().now_ms() - 60_000 * (minutes + 1));
    let post = |(n, m)| format!("a{n},{},hi\n", date(n * 10 + m));
    folder.write(
        "posts.csv",
        "author,created_at,text\n".to_owned() + &pairs().map(post).collect::<String>(),
    );
    folder.run("import follows edges");
    folder.run("import posts posts.csv");
}

#[test]
pub fn warm_builds_each_timeline_once_at_its_rate_and_verify_finds_them_right() {
    let folder = Folder::new();
    staircase(&folder);
    let (server, began) = (folder.serve(), Instant::now());
    let run = |line: &str| folder.as_operator(&format!("{line} --listen {}", server.address));
    folder.write("active", "\u{feff}r1\r\n\r\nr2\r\nnobody at all/?\r\n");
    assert_eq!(
        stdout(run("warm --from active")),
        "Built 2 timelines; 0 readers had one. The store has never heard of 1 id."
    );
    assert_eq!(stdout(run("warm --rate 10")), "Built 8 timelines; 2 readers had one.");
    assert!(began.elapsed().as_millis() >= 900);
    assert_eq!(
        stdout(run("verify")),
        "Equal to the definition: 10 feeds with 220 posts. Timelines served 11 of 11 pages."
    );
    assert!(
        stdout(run("verify --sample 3 --depth 1"))
            .starts_with("Equal to the definition: 3 feeds with 3 posts.")
    );
    assert!(
        stdout(run("verify --from active"))
            .starts_with("Equal to the definition: 3 feeds with 9 posts.")
    );
}

#[test]
pub fn verify_and_the_servers_own_check_are_not_fooled_by_writes() {
    let folder = Folder::new();
    staircase(&folder);
    let server =
        folder.serve_with(&[("FANLINE_FEED_CHECK_EVERY", "1ms"), ("FANLINE_TIMELINES_CAP", "8")]);
    let is_done = AtomicBool::new(false);
    let outputs = std::thread::scope(|scope| {
        scope.spawn(|| {
            let as_user = |id| server.admin().header("Fanline-User", id);
            let (author, reader) = (as_user("a0"), as_user("r9"));
            while !is_done.load(Relaxed) {
                let id = author.post("hi");
                reader.done("DELETE /v1/me/following/a1");
                author.patch(&format!("/v1/posts/{id}"), json!({ "text": "ho" })).expect(200);
                author.done(&format!("DELETE /v1/posts/{id}"));
                reader.done("PUT /v1/me/following/a1");
            }
        });
        let outputs =
            [(); 3].map(|()| folder.as_operator(&format!("verify --listen {}", server.address)));
        is_done.store(true, Relaxed);
        outputs
    });
    outputs.into_iter().for_each(|output| assert!(stdout(output).starts_with("Equal")));
    eventually(|| {
        server.user("r9").get("/v1/feed/home?limit=2");
        Scrape::of(&server).sum("fanline_feed_checks_total result=equal") > 0.0
    });
    assert_eq!(Scrape::of(&server).sum("fanline_feed_checks_total result=different"), 0.0);
}

#[test]
fn verify_is_not_fooled_by_changes_that_are_undone_while_it_reads() {
    let folder = Folder::new();
    staircase(&folder);
    let server = folder.serve();
    let (reader, admin) = (server.user("r1"), server.admin());
    for (client, path, [change, undo]) in [
        (&reader, "/v1/me/following/a1", ["DELETE", "PUT"]),
        (&reader, "/v1/me/mutes/a1", ["PUT", "DELETE"]),
        (&admin, "/v1/admin/users/a1/suspension", ["PUT", "DELETE"]),
    ] {
        let relay = TcpListener::bind("127.0.0.1:0").unwrap();
        let line = format!("verify --user r1 --listen {}", relay.local_addr().unwrap());
        let output = std::thread::scope(|scope| {
            scope.spawn(|| {
                for (flickers, socket) in [true, true, false].into_iter().zip(relay.incoming()) {
                    let mut socket = socket.unwrap();
                    BufReader::new(&socket).lines().find(|it| it.as_ref().unwrap().is_empty());
                    flickers.then(|| client.done(&format!("{change} {path}")));
                    let page = reader.get("/v1/feed/home");
                    flickers.then(|| client.done(&format!("{undo} {path}")));
                    write!(socket, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{page}").unwrap();
                }
            });
            let output = folder.as_operator(&line);
            drop(std::net::TcpStream::connect(relay.local_addr().unwrap()));
            output
        });
        assert!(stdout(output).starts_with("Equal to the definition: 1 feed with 3 posts."));
    }
}

#[test]
fn verify_names_what_the_server_has_missed() {
    let folder = Folder::new();
    staircase(&folder);
    let server = folder.serve();
    stdout(folder.as_operator("warm"));
    stdout(folder.as_operator("verify"));
    let newest = server.user("r0").get("/v1/feed/home")["items"][0]["post_id"].take();
    let id: i64 = newest.as_str().unwrap().parse().unwrap();
    for (damage, finding) in [
        (
            format!("UPDATE posts SET edited_ms = 1 WHERE id = {id}"),
            format!("{id} is not as last edited"),
        ),
        (
            format!("UPDATE posts SET deleted = 1 WHERE id = {id}"),
            format!("{id} should not be there"),
        ),
        (
            format!("UPDATE posts SET deleted = 0, id = id + 1 WHERE id = {id}"),
            format!("{} is missing", id + 1),
        ),
    ] {
        folder.query::<i64>(&damage);
        let output = folder.as_operator("verify --user r0");
        assert!(
            output.stdout.starts_with(format!("r0: post {finding}, at place 1\n").as_bytes()),
            "{output:?}"
        );
        assert_eq!(error_line(output), "error: different from the definition: 1 feed");
    }
}

#[test]
fn the_tools_say_what_they_lack() {
    let folder = Folder::new();
    for tool in ["verify", "warm", "plan", "export"] {
        assert!(
            error_line(folder.as_operator(tool)).contains("there is no ./fanline-data/fanline.db")
        );
    }
    assert!(!folder.path("fanline-data").exists());
    let server = folder.serve_with(&[("FANLINE_FANOUT_MODE", "pull")]);
    assert!(folder.refuse("plan").contains("no follows"));
    server.user("ana").done("PUT /v1/me/following/bo");
    assert!(error_line(folder.as_operator("warm")).contains("keeps no timelines"));
    drop(server);
    assert!(error_line(folder.as_operator("verify")).contains("no Fanline server answers"));
}

#[test]
pub fn plan_predicts_the_writes_that_the_same_posts_then_cost() {
    let folder = Folder::new();
    staircase(&folder);
    let server = folder.serve();
    stdout(folder.as_operator(&format!("warm --listen {}", server.address)));
    let plan: Value =
        serde_json::from_str(&folder.run("plan --json --over 1d --pull-followers 8,4")).unwrap();
    let a_day = |rate: &Value| (rate.as_f64().unwrap() * 86_400.0).round();
    assert_eq!(
        (&plan["readers"], &plan["follows"], a_day(&plan["posts_per_second"])),
        (&json!(10), &json!(55), 55.0)
    );

    let inserts = || Scrape::of(&server).sum("fanline_fanout_inserts_total");
    for (row, (pulled, writes)) in
        plan["rows"].as_array().unwrap().iter().zip([(0, 220.0), (3, 168.0), (7, 52.0)])
    {
        assert_eq!(
            (&row["pulled_authors"], &row["pulled_per_reader_p99"]),
            (&json!(pulled), &json!(pulled))
        );
        tune(&server, json!({ "pull_followers": row["pull_followers"] }));
        eventually(|| Scrape::of(&server).sum("fanline_pulled_authors") == f64::from(pulled));
        let before = inserts();
        (0..10).for_each(|n| (0..=n).for_each(|_| drop(server.user(&format!("a{n}")).post("hi"))));
        until_delivered(&server);
        eventually(|| inserts() - before == writes);
        assert_eq!(a_day(&row["writes_per_second"]), writes);
    }
    let table = folder.run("plan --active 50");
    assert!(
        table
            .lines()
            .nth(3)
            .is_some_and(|now| now.trim().starts_with("4 ") && now.ends_with("(now)")),
        "{table}"
    );
}
