use fanline::clock::{Clock, rfc_3339};
use serde_json::json;

use super::RANKED;
use crate::server::client::{Client, fields};
use crate::server::process::{Folder, eventually};

/// Imports posts, each named by its text, that are so many hours old. `ana` follows their authors.
fn import(folder: &Folder, posts: &[(&str, String, f64)]) {
    let now_ms = Clock::system().now_ms();
    let row = |(author, text, hours): &(_, _, f64)| {
        let created_at = rfc_3339(now_ms - (hours * 3.6e6) as u64);
        format!(
            "{}\n",
            json!({ "author": author, "text": text, "external_id": text, "created_at": created_at })
        )
    };
    folder.write("posts.jsonl", posts.iter().map(row).collect::<String>());
    folder.write(
        "follows.txt",
        posts.iter().map(|post| format!("ana {}\n", post.0)).collect::<String>(),
    );
    for line in ["import posts posts.jsonl", "import follows follows.txt"] {
        folder.run(line);
    }
}

fn top(reader: &Client, count: usize) -> Vec<String> {
    fields(&reader.get(&format!("{RANKED}&limit={count}")), "text")
}

fn two_authors(folder: &Folder) {
    let mut posts = vec![("ignored", "newer".into(), 1.0), ("friend", "older".into(), 9.0)];
    for day in 1..=5 {
        posts.extend(
            ["friend", "ignored"].map(|it| (it, format!("{it}{day}"), f64::from(day) * 100.0)),
        );
    }
    import(folder, &posts);
}

fn like_friend(ana: &Client, method: &str) {
    (1..=5).for_each(|day| ana.done(&format!("{method} /v1/posts/ext:friend{day}/like")));
}

#[test]
pub fn an_older_post_by_a_friend_is_lifted_over_a_newer_one() {
    let folder = Folder::new();
    two_authors(&folder);
    let server = folder.serve();
    let (ana, other) = (server.user("ana"), server.user("other"));
    assert_eq!(top(&ana, 2), ["newer", "older"]);
    like_friend(&ana, "PUT");
    assert_eq!(top(&ana, 1), ["older"]);
    assert_eq!(fields(&ana.get("/v1/feed/home?limit=2"), "text"), ["newer", "older"]);
    ["friend", "ignored"].iter().for_each(|it| other.done(&format!("PUT /v1/me/following/{it}")));
    assert_eq!(top(&other, 2), ["newer", "older"], "affinity is the reader's own");

    drop(server);
    let server = folder.serve_with(&[("FANLINE_RANKING_AFFINITY_WEIGHT", "0.1")]);
    assert_eq!(top(&server.user("ana"), 2), ["newer", "older"]);
    drop(server);
    let server = folder.serve_with(&[("FANLINE_RANKING_AFFINITY_HALF_LIFE", "1ms")]);
    assert_eq!(top(&server.user("ana"), 2), ["newer", "older"], "it has decayed");
    drop(server);
    let server = folder.serve();
    let ana = server.user("ana");
    assert_eq!(top(&ana, 1), ["older"]);
    like_friend(&ana, "DELETE");
    assert_eq!(top(&ana, 2), ["newer", "older"]);
}

#[test]
pub fn replies_make_affinity_and_others_make_engagement() {
    let folder = Folder::new();
    two_authors(&folder);
    let server = folder.serve();
    let ana = server.user("ana");
    let leader =
        || top(&ana, 20).into_iter().find(|text| ["newer", "older"].contains(&&**text)).unwrap();
    assert_eq!(leader(), "newer");
    let reply = ana.publish(json!({ "text": "so true", "reply_to": "ext:friend5" }));
    assert_eq!(leader(), "older");
    ana.done(&format!("DELETE /v1/posts/{reply}"));
    assert_eq!(leader(), "newer");

    drop(server);
    let server = folder.serve_with(&[("FANLINE_RANKING_ENGAGEMENT_WEIGHT", "1")]);
    (0..10).for_each(|n| server.user(&format!("fan{n}")).done("PUT /v1/posts/ext:older/like"));
    assert_eq!(top(&server.user("ana"), 1), ["older"]);
}

#[test]
pub fn affinity_goes_with_either_erased_account() {
    for erased in ["ana", "friend"] {
        let folder = Folder::new();
        two_authors(&folder);
        let server = folder.serve_with(&[("FANLINE_RANKING_MAX_RUN", "200")]);
        let ana = server.user("ana");
        like_friend(&ana, "PUT");
        ana.publish(json!({ "text": "so true", "reply_to": "ext:friend5" }));
        assert_eq!(top(&ana, 1), ["older"]);

        server.user(erased).done("DELETE /v1/me");
        eventually(|| ana.call("PUT /v1/me/following/friend").status == 204);
        ana.done("PUT /v1/me/following/ignored");
        server.user("friend").post("first");
        server.user("ignored").post("second");
        assert_eq!(top(&ana, 2), ["second", "first"], "{erased}");
    }
}

#[test]
fn a_burst_is_broken_up() {
    let folder = Folder::new();
    let mut posts =
        Vec::from_iter((1..=8).map(|n| ("loud", format!("loud{n}"), f64::from(n) / 60.0)));
    posts.extend([("bo", 2.0), ("cy", 3.0), ("di", 4.0)].map(|(it, hours)| (it, it.into(), hours)));
    import(&folder, &posts);
    let server = folder.serve();
    assert_eq!(
        server.user("ana").walk(&format!("{RANKED}&limit=4"), "text").join(" "),
        "loud1 loud2 bo loud3 loud4 cy loud5 loud6 di loud7 loud8"
    );
}
