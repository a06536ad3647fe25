use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::server::client::fields;
use fanline_testbed::{Conduct, Ranker};
use serde_json::json;

use super::walks::serve;
use super::{RANKED, numbered_posts, status, summary};
use crate::server::process::{Folder, Running, eventually};

#[test]
fn the_ranker_is_told_of_each_candidate_on_one_connection() {
    let (folder, ranker) = (Folder::new(), Ranker::start().unwrap());
    let server = serve(&folder, &ranker, &[("FANLINE_RANKING_TOKEN", "s3cret")]);
    let (ana, author) = (server.user("a\"na"), server.user("b\\o é"));
    ana.done("PUT /v1/me/following/b%5Co%20%C3%A9");
    let data = json!({ "post_id": "\"}", "topics": [1.5, null] });
    let post = author.create(json!({ "text": "private words", "media": [{ "ref": "a" }, { "ref": "b" }], "data": data })).expect(201);
    ana.done(&format!("PUT /v1/posts/{}/like", post["post_id"].as_str().unwrap()));
    server.user("cy").done(&format!("PUT /v1/posts/{}/like", post["post_id"].as_str().unwrap()));
    let reply = ana.create(json!({ "text": "hi", "reply_to": post["post_id"] })).expect(201);
    (0..20).for_each(|_| assert_eq!(summary(&ana.get(RANKED)), "private words hi: ranked"));

    let heard = ranker.heard();
    let affinity = heard.last_body["candidates"][1]["affinity"].as_f64().unwrap();
    assert!((affinity - 3.0 / 7.0).abs() < 1e-3, "a like and a reply give {affinity}");
    let candidates = json!([
        { "post_id": reply["post_id"], "author_id": "a\"na", "created_at": reply["created_at"],
          "like_count": 0, "reply_count": 0, "media_count": 0, "affinity": 0.0, "data": null,
          "kind": null, "app_data": null, "repost_count": 0, "repost_of": null },
        { "post_id": post["post_id"], "author_id": "b\\o é", "created_at": post["created_at"],
          "like_count": 2, "reply_count": 1, "media_count": 2, "affinity": affinity, "data": data,
          "kind": null, "app_data": null, "repost_count": 0, "repost_of": null },
    ]);
    assert_eq!(
        heard.last_body,
        json!({ "user_id": "a\"na", "deadline_ms": 10_000, "candidates": candidates })
    );
    assert_eq!((heard.calls, heard.last_authorization.as_deref()), (20, Some("Bearer s3cret")));
    // A connection returns to the pool a moment after its answer, so a call can just miss it.
    assert!(heard.connections <= 3, "{}", heard.connections);
}

#[test]
fn a_candidate_tells_its_kind_and_what_it_is_a_repost_of() {
    let (folder, ranker) = (Folder::new(), Ranker::start().unwrap());
    let server = serve(&folder, &ranker, &[]);
    let (ana, bo) = (server.user("ana"), server.user("bo"));
    ana.done("PUT /v1/me/following/bo");
    bo.post("no kind");
    let body = json!({ "data": { "km": 5 }, "app_data": { "ok": true }, "kind": "run" });
    let post = server.admin().create(body).expect(201);
    bo.done(&format!("PUT /v1/posts/{}/repost", post["post_id"].as_str().unwrap()));
    assert_eq!(fields(&ana.get(&format!("{RANKED}&kind=run")), "reason"), ["repost"]);

    let candidates = ranker.heard().last_body["candidates"].take();
    let [repost] = &candidates.as_array().unwrap()[..] else { panic!("{candidates}") };
    assert_eq!(json!([repost["author_id"], repost["kind"]]), json!(["bo", "run"]));
    assert_eq!(
        repost["repost_of"],
        json!({ "post_id": post["post_id"], "author_id": "root", "created_at": post["created_at"],
                "kind": "run", "like_count": 0, "reply_count": 0, "repost_count": 1,
                "media_count": 0, "data": { "km": 5 }, "app_data": { "ok": true } })
    );
}

#[test]
fn scores_order_the_window_and_ties_go_to_the_newest() {
    let (folder, mut ranker) = (Folder::new(), Ranker::start().unwrap());
    let server = serve(&folder, &ranker, &[]);
    numbered_posts(&server, 5);
    for (answer, texts) in [
        (r#"{"scores": [-1e300, 2, 1e-9, 2.0, 3], "model": "v2"}"#, "1 4 2 3 5"),
        (r#"{"scores": [-0.0, 0, -0.0, 0.0, 0]}"#, "5 4 3 2 1"),
    ] {
        ranker.behave(Conduct::Says(answer)).unwrap();
        assert_eq!(summary(&server.user("ana").get(RANKED)), format!("{texts}: ranked"));
    }
}

#[test]
fn every_fault_gives_time_order_and_names_its_cause() {
    use Conduct::*;
    let (folder, mut ranker) = (Folder::new(), Ranker::start().unwrap());
    let variables = [("FANLINE_RANKING_BUDGET", "1s"), ("FANLINE_RANKING_BREAKER_FAILURES", "100")];
    let server = serve(&folder, &ranker, &variables);
    numbered_posts(&server, 2);
    let faults = [
        (RefusesConnections, "refused"),
        (Hangs, "ranking.budget"),
        (HangsUp, "connection closed"),
        (Stalls, "ranking.budget"),
        (Answers500, "status 500"),
        (TooFewScores, "1 scores for 2 candidates"),
        (Says(r#"{"scores": [1, 2, 3]}"#), "3 scores for 2 candidates"),
        (Nulls, "finite numbers"),
        (Sends100Megabytes, "ranking.max_answer"),
        (Says(r#"{"scores": [1, NaN]}"#), "finite numbers"),
        (Says(r#"{"scores": [1, 1e999]}"#), "finite numbers"),
        (Says(r#"{"scores": [1, "hunter2"]}"#), "finite numbers"),
        (Says("[[1, 2]]"), "finite numbers"),
        (Says(""), "finite numbers"),
    ];
    for (conduct, cause) in faults {
        ranker.behave(conduct).unwrap();
        assert_eq!(summary(&server.user("ana").get(RANKED)), "2 1: chronological", "{conduct:?}");
        let error = status(&server)["ranker"]["last_error"].to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{conduct:?}: {error}");
    }
    ranker.behave(OldestFirst).unwrap();
    assert_eq!(summary(&server.user("ana").get(RANKED)), "1 2: ranked");

    let mut figures = status(&server)["cohorts"]["ranked"].take();
    assert!(figures["latency_p99_ms"].take().as_f64() >= Some(1_000.0));
    assert!(figures["latency_p50_ms"].take().is_f64());
    let expected = json!({ "pages": 15, "ranked_pages": 1, "authors_per_page": 1.0, "calls": 15,
        "timeouts": 2, "errors": 12, "fallbacks": 14, "latency_p50_ms": null, "latency_p99_ms": null });
    assert_eq!(figures, expected);
}

#[test]
fn the_breaker_opens_and_ranking_resumes_by_itself() {
    let (folder, mut ranker) = (Folder::new(), Ranker::start().unwrap());
    let server = serve(&folder, &ranker, &[("FANLINE_RANKING_BREAKER_REST", "50ms")]);
    let (ana, _) = (server.user("ana"), numbered_posts(&server, 2));
    ranker.behave(Conduct::RefusesConnections).unwrap();
    for failures in 1..=5 {
        assert_eq!(summary(&ana.get(RANKED)), "2 1: chronological");
        assert_eq!(status(&server)["ranker"]["breaker_open"], failures == 5);
    }
    ranker.behave(Conduct::OldestFirst).unwrap();
    eventually(|| summary(&ana.get(RANKED)) == "1 2: ranked");
    assert_eq!(status(&server)["ranker"]["breaker_open"], false);
}

#[test]
fn calls_past_the_bound_fall_back_without_being_made() {
    let (folder, mut ranker) = (Folder::new(), Ranker::start().unwrap());
    let variables =
        [("FANLINE_RANKING_CONNECTIONS", "1"), ("FANLINE_RANKING_BREAKER_FAILURES", "1")];
    let server = serve(&folder, &ranker, &variables);
    let (ana, _) = (server.user("ana"), numbered_posts(&server, 2));
    ranker.behave(Conduct::Hangs).unwrap();
    let waiting = std::thread::spawn({
        let ana = ana.clone();
        move || summary(&ana.get(RANKED))
    });
    eventually(|| ranker.heard().calls == 1);
    assert_eq!((summary(&ana.get(RANKED)), ranker.heard().calls), ("2 1: chronological".into(), 1));
    let expected = json!({ "kind": "outside", "breaker_open": false, "last_error": "all of ranking.connections are in use" });
    assert_eq!(status(&server)["ranker"], expected);
    drop(ranker);
    assert_eq!(waiting.join().unwrap(), "2 1: chronological");
}

#[test]
fn the_example_ranks() {
    let mut python = Command::new("python3");
    python.args([concat!(env!("CARGO_MANIFEST_DIR"), "/examples/ranker.py"), "0"]);
    let mut example =
        Running(python.stdout(Stdio::piped()).spawn().expect("this test needs python3"));
    let url = BufReader::new(example.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let folder = Folder::new();
    let server =
        folder.serve_with(&[("FANLINE_RANKING_URL", &url), ("FANLINE_RANKING_BUDGET", "10s")]);
    server.user("bo").publish(json!({ "text": "picture", "media": [{ "ref": "m" }] }));
    numbered_posts(&server, 2);
    assert_eq!(summary(&server.user("ana").get(RANKED)), "picture 2 1: ranked");
}
