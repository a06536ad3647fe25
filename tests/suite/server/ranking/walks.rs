//! With a ranker that turns each window around.

use fanline_testbed::{Conduct, Ranker};
use serde_json::json;

use super::{RANKED, after, numbered_posts, roll_out, summary};
use crate::server::process::{Folder, Server};

pub fn serve(folder: &Folder, ranker: &Ranker, variables: &[(&str, &str)]) -> Server {
    let url = ranker.url();
    let usual = [
        ("FANLINE_RANKING_URL", &*url),
        ("FANLINE_RANKING_BUDGET", "10s"),
        ("FANLINE_RANKING_WINDOW", "5"),
    ];
    folder.serve_with(&[&usual, variables].concat())
}

#[test]
pub fn a_walk_keeps_its_order_through_new_posts_deletes_and_a_restart() {
    let (folder, mut ranker) = (Folder::new(), Ranker::start().unwrap());
    let server = serve(&folder, &ranker, &[]);
    let ids = numbered_posts(&server, 14);
    let first = server.user("ana").get(&format!("{RANKED}&limit=2"));
    assert_eq!((summary(&first), &first["cohort"]), ("10 11: ranked".into(), &json!("ranked")));

    drop(server);
    let server = serve(&folder, &ranker, &[("FANLINE_RANKING_WINDOW", "4")]);
    let (ana, bo) = (server.user("ana"), server.user("bo"));
    bo.post("later");
    bo.done(&format!("DELETE /v1/posts/{}", ids[11]));
    bo.patch(&format!("/v1/posts/{}", ids[12]), json!({ "text": "edited" })).expect(200);
    let second = after(&ana, &first, "limit=3&mode=chronological");
    assert_eq!(summary(&second), "edited 14 6: ranked", "a cursor keeps its mode");

    ranker.behave(Conduct::Answers500).unwrap();
    let third = after(&ana, &second, "limit=4");
    assert_eq!(summary(&third), "7 8 9 5: ranked", "some of it was");
    ranker.behave(Conduct::OldestFirst).unwrap();
    let fourth = after(&ana, &third, "limit=3");
    assert_eq!(summary(&fourth), "4 3 2: chronological", "the whole window fell back");
    let last = after(&ana, &fourth, "");
    assert_eq!((summary(&last), &last["next_cursor"]), ("1: ranked".into(), &json!(null)));
    assert!([first, second, third, fourth, last].iter().all(|page| page["newest_id"] == ids[13]));
}

#[test]
fn switching_off_takes_hold_within_a_window() {
    let (folder, ranker) = (Folder::new(), Ranker::start().unwrap());
    let server = serve(&folder, &ranker, &[]);
    let (ana, _) = (server.user("ana"), numbered_posts(&server, 9));
    let first = ana.get(&format!("{RANKED}&limit=2"));
    roll_out(&server, json!({ "mode": "off" }));
    let second = after(&ana, &first, "limit=4");
    assert_eq!(
        (summary(&second), &second["cohort"]),
        ("9 8 7 4: chronological".into(), &json!("off"))
    );
    roll_out(&server, json!({ "mode": "on" }));
    assert_eq!(summary(&after(&ana, &second, "")), "1 2 3: ranked");
}

#[test]
fn polls_and_chronological_walks_are_never_ranked() {
    let (folder, ranker) = (Folder::new(), Ranker::start().unwrap());
    let server = serve(&folder, &ranker, &[]);
    let (ana, ids) = (server.user("ana"), numbered_posts(&server, 9));
    let plain = ana.get("/v1/feed/home?limit=7&mode=chronological");
    assert_eq!(
        (summary(&after(&ana, &plain, "mode=ranked")), plain.get("cohort")),
        ("2 1: chronological".into(), None)
    );
    for (since, rest) in [("0", "3 2 1"), (&ids[0], "3 2")] {
        let poll = ana.get(&format!("{RANKED}&limit=6&since_id={since}"));
        assert_eq!(
            (summary(&poll), &poll["cohort"]),
            ("9 8 7 6 5 4: chronological".into(), &json!("ranked"))
        );
        assert_eq!(summary(&after(&ana, &poll, "")), format!("{rest}: chronological"));
    }
    let ahead = ana.get(&format!("{RANKED}&since_id={}", i64::MAX));
    assert_eq!((&ahead["items"], &ahead["newest_id"]), (&json!([]), &json!(i64::MAX.to_string())));
    let empty = server.user("nobody").get(RANKED);
    assert_eq!((summary(&empty), &empty["newest_id"]), (": chronological".into(), &json!("0")));
    assert_eq!(ranker.heard().calls, 0);

    let first = ana.get(&format!("{RANKED}&limit=1"));
    let narrowed = after(&ana, &first, &format!("since_id={}", ids[5]));
    assert_eq!(
        (summary(&narrowed), &narrowed["next_cursor"]),
        ("9 8 7: chronological".into(), &json!(null))
    );
}

#[test]
fn a_page_can_span_many_windows() {
    let (folder, ranker) = (Folder::new(), Ranker::start().unwrap());
    let server = serve(&folder, &ranker, &[("FANLINE_RANKING_WINDOW", "2")]);
    numbered_posts(&server, 8);
    assert_eq!(
        summary(&server.user("ana").get(&format!("{RANKED}&limit=7"))),
        "7 8 5 6 3 4 1: ranked"
    );
}

#[test]
fn the_longest_cursor_of_the_default_window_is_under_1200_characters() {
    let folder = Folder::new();
    let server = folder.serve();
    let (ana, ids) = (server.user("ana"), numbered_posts(&server, 130));
    let cursor = ana.get(&format!("{RANKED}&limit=1"))["next_cursor"].take();
    assert_eq!(cursor.as_str().unwrap().len(), 1_132);
    server.user("bo").call(&format!("GET {RANKED}&cursor={}", cursor.as_str().unwrap())).problem(
        400,
        "invalid_cursor",
        "cursor",
    );
    let mut walked = ana.walk(&format!("{RANKED}&limit=30"), "post_id");
    walked.sort();
    assert_eq!(walked, ids);
}
