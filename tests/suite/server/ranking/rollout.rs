use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use fanline_testbed::{Conduct, Ranker};
use serde_json::{Value, json};

use super::walks::serve;
use super::{RANKED, after, numbered_posts, roll_out, status, summary};
use crate::server::client::fields;
use crate::server::process::{Folder, SECRET, Server, eventually};

fn rollout(status: Value) -> Value {
    json!([status["mode"], status["percent"], status["holdout_percent"]])
}

#[test]
pub fn a_change_keeps_what_it_omits_and_outlasts_a_restart() {
    let folder = Folder::new();
    let server = folder.serve();
    assert_eq!(rollout(status(&server)), json!(["on", 100.0, 0.0]));
    roll_out(&server, json!({ "percent": 0.5, "holdout_percent": 10 }));
    for change in [json!({ "mode": "off" }), json!({ "mode": "off", "percent": 0.5 }), json!({})] {
        assert_eq!(rollout(roll_out(&server, change)), json!(["off", 0.5, 10.0]));
    }
    for (change, words) in [
        (json!({ "mode": "half" }), "`off`, `shadow`, `on`"),
        (json!({ "mode": null }), "mode: "),
        (json!({ "mode": "on", "percent": 101 }), "percent: must be from 0 to 100"),
        (json!({ "holdout_percent": 0.001 }), "holdout_percent: "),
        (json!({ "percent": "5" }), "percent: "),
        (json!({ "holdout": 5 }), "holdout"),
    ] {
        server.admin().patch("/v1/admin/ranking", change).problem(400, "invalid_request", words);
    }
    assert_eq!(fields(&server.admin().get("/v1/admin/events"), "type"), ["rollout"; 2]);
    server.admin().done("DELETE /v1/admin/timelines");
    assert_eq!(rollout(status(&server)), json!(["off", 0.5, 10.0]));
    drop(server);
    assert_eq!(rollout(status(&folder.serve())), json!(["off", 0.5, 10.0]));
}

#[test]
fn only_the_ranked_cohort_is_ranked_and_each_has_its_figures() {
    let folder = Folder::new();
    let server = folder.serve();
    server.user("bo").post("hi");
    let readers = Vec::from_iter((0..40).map(|n| server.user(&format!("u{n}"))));
    for reader in &readers {
        reader.done("PUT /v1/me/following/bo");
        reader.post("mine");
    }
    let mut pages = BTreeMap::<String, u64>::new();
    let mut cohorts = |change| {
        roll_out(&server, change);
        let mut initials = String::new();
        for page in readers.iter().map(|reader| reader.get(RANKED)) {
            let cohort = page["cohort"].as_str().unwrap();
            assert_eq!(page["order"] == "ranked", cohort == "ranked");
            *pages.entry(cohort.into()).or_default() += 1;
            initials += &cohort[..1];
        }
        initials
    };
    let some = cohorts(json!({ "percent": 30, "holdout_percent": 20 }));
    let more = cohorts(json!({ "percent": 70 }));
    let mut moves: Vec<_> =
        some.chars().zip(more.chars()).map(|(from, to)| format!("{from}{to}")).collect();
    moves.sort();
    moves.dedup();
    assert_eq!(moves, ["cc", "cr", "hh", "rr"]);
    assert_eq!(cohorts(json!({ "percent": 100 })), some.replace('c', "r"));
    assert_eq!(cohorts(json!({ "mode": "off" })), some.replace(['c', 'r'], "o"));

    let figures = status(&server)["cohorts"].take();
    for (cohort, pages) in pages {
        let (of, calls) = (&figures[&cohort], if cohort == "ranked" { pages } else { 0 });
        let found = json!([of["pages"], of["ranked_pages"], of["calls"], of["authors_per_page"]]);
        assert_eq!(found, json!([pages, calls, calls, 2.0]), "{cohort}");
    }
}

fn accounted_for(server: &Server, walks: u64) -> (u64, u64) {
    let counts =
        || ["written", "skipped"].map(|it| status(server)["shadow_log"][it].as_u64().unwrap());
    eventually(|| counts().iter().sum::<u64>() == walks);
    counts().into()
}

#[test]
fn the_shadow_serves_time_order_and_logs_both() {
    let (folder, mut ranker) = (Folder::new(), Ranker::start().unwrap());
    let server = serve(&folder, &ranker, &[("FANLINE_RANKING_SHADOW_LOG", "shadow.jsonl")]);
    let (ana, ids) = (server.user("ana"), numbered_posts(&server, 7));
    roll_out(&server, json!({ "mode": "shadow" }));
    let first = ana.get(&format!("{RANKED}&limit=2"));
    assert_eq!(
        (summary(&first), &first["cohort"]),
        ("7 6: chronological".into(), &json!("shadow"))
    );
    assert_eq!(summary(&after(&ana, &first, "")), "5 4 3 2 1: chronological");
    ana.get("/v1/feed/home");
    assert_eq!(accounted_for(&server, 1), (1, 0));

    let line = || {
        let text = std::fs::read_to_string(folder.path("shadow.jsonl")).unwrap();
        std::fs::remove_file(folder.path("shadow.jsonl")).unwrap();
        let mut line: Value = serde_json::from_str(text.strip_suffix('\n').unwrap()).unwrap();
        assert!(line["time"].take().is_string() && line["latency_ms"].take().is_f64());
        line
    };
    let mut expected = json!({ "time": null, "user_id": "ana", "latency_ms": null, "error": null,
        "chronological": Vec::from_iter(ids[2..].iter().rev()), "ranked": ids[2..],
        "authors": vec!["bo"; 5], "scores": [0.0, 1.0, 2.0, 3.0, 4.0] });
    assert_eq!(line(), expected);

    // The page comes while the ranker still has the call.
    ranker.behave(Conduct::Hangs).unwrap();
    ana.get(RANKED);
    eventually(|| ranker.heard().calls == 2);
    assert_eq!(accounted_for(&server, 1), (1, 0));
    drop(ranker);
    assert_eq!(accounted_for(&server, 2), (2, 0));
    let failed = line();
    assert!(failed["error"].is_string());
    (expected["error"], expected["ranked"], expected["scores"]) =
        (failed["error"].clone(), json!(null), json!(null));
    assert_eq!(failed, expected);
    let figures = &status(&server)["cohorts"]["shadow"];
    assert_eq!(
        json!([figures["pages"], figures["calls"], figures["errors"], figures["fallbacks"]]),
        json!([3, 2, 1, 1])
    );
}

#[test]
fn the_shadow_log_keeps_its_size() {
    let folder = Folder::new();
    let variables =
        [("FANLINE_RANKING_SHADOW_LOG", "log"), ("FANLINE_RANKING_SHADOW_LOG_SIZE", "500")];
    let server = folder.serve_with(&variables);
    numbered_posts(&server, 1);
    roll_out(&server, json!({ "mode": "shadow" }));
    (0..5).for_each(|_| drop(server.user("ana").get(RANKED)));
    assert_eq!(accounted_for(&server, 5), (2, 3));
    assert_eq!(std::fs::read_to_string(folder.path("log")).unwrap().lines().count(), 2);

    let bad = format!("auth.secret = '{SECRET}'\nranking.shadow_log = 'no/such/folder'");
    folder.write("bad.toml", &bad);
    assert!(
        folder
            .refuse("serve --data other --listen 127.0.0.1:0 --config bad.toml")
            .contains("ranking.shadow_log")
    );
}

#[test]
fn by_default_it_goes_to_standard_output_which_nobody_has_to_read() {
    let folder = Folder::new();
    let mut command = folder.command("serve --listen 127.0.0.1:0");
    command.envs([("FANLINE_AUTH_SECRET", SECRET), ("FANLINE_RANKING_SHADOW_PER_SECOND", "10000")]);
    let mut server = Server::start(command.stdout(Stdio::piped()));
    let (ana, _) = (server.user("ana"), numbered_posts(&server, 100));
    roll_out(&server, json!({ "mode": "shadow" }));
    eventually(|| {
        ana.get(&format!("{RANKED}&limit=1"))["order"] == "chronological"
            && status(&server)["shadow_log"]["skipped"] != 0
    });
    server.process.terminate();
    assert!(server.process.0.wait().unwrap().success());
    let line =
        BufReader::new(server.process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&line).unwrap()["ranked"].as_array().unwrap().len(),
        100
    );
}
