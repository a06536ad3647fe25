//! Kinds of posts, and the filters of feeds.

use serde_json::json;

use super::client::fields;
use super::process::Folder;
use super::streams::Listener;

#[test]
pub fn a_filter_holds_on_every_list_and_in_the_stream_and_a_cursor_keeps_it() {
    let folder = Folder::new();
    let server = folder.serve();
    let [ana, bo, cy] = ["ana", "bo", "cy"].map(|id| server.user(id));
    ana.done("PUT /v1/me/following/bo");
    let mut stream = Listener::open(&server, "ana", "kind=swim,end&replies=false", "");
    let post = |text: &str, kind: &str| {
        bo.publish(json!({ "text": text, "kind": kind, "channels": ["club"] }))
    };
    let first = post("swim 1", "swim");
    post("run", "run");
    bo.post("plain");
    bo.publish(json!({ "text": "reply", "kind": "swim", "reply_to": first }));
    let strangers = cy.publish(json!({ "text": "ride", "kind": "ride" }));
    bo.done(&format!("PUT /v1/posts/{strangers}/repost"));
    post("swim 2", "swim");
    post("end", "end");
    assert_eq!(stream.until_end(), ["post swim 1", "post swim 2"]);

    for list in ["/v1/feed/home", "/v1/users/bo/posts", "/v1/channels/club/posts"] {
        let walk = |filter: &str, field| ana.walk(&format!("{list}?limit=1&{filter}"), field);
        assert_eq!(walk("kind=swim,run&replies=false", "text"), ["swim 2", "run", "swim 1"]);
        assert_eq!(walk("kind=run&kind=end", "text"), ["end", "run"]);
        assert_eq!(walk("kind=ride", "kind").len(), usize::from(!list.contains("club")));
        assert_eq!(walk("kind=ride,never-used&reposts=false", "kind"), [""; 0]);

        let page = ana.get(&format!("{list}?limit=1&kind=swim&replies=false"));
        let rest = ana.get(&format!("{list}?cursor={}", page["next_cursor"].as_str().unwrap()));
        assert_eq!(fields(&rest, "text"), ["swim 1"], "{list}");
    }
}

#[test]
fn a_page_of_a_kind_is_full_behind_more_posts_than_a_read_passes_over() {
    let folder = Folder::new();
    let kind = |n| if n < 3 { "swim" } else { "run" };
    let posts = (0..6_000).map(|n| format!("bo,{},{n},{},club\n", 1_700_000_000 + n, kind(n)));
    folder.write(
        "posts.csv",
        "author,created_at,text,kind,channels\n".to_owned() + &posts.collect::<String>(),
    );
    folder.run("import posts posts.csv --date-format %s");
    let server = folder.serve();
    server.user("ana").done("PUT /v1/me/following/bo");
    for list in ["/v1/feed/home", "/v1/users/bo/posts", "/v1/channels/club/posts"] {
        let page = server.user("ana").get(&format!("{list}?kind=swim"));
        assert_eq!(fields(&page, "text"), ["2", "1", "0"], "{list}");
    }
}

#[test]
fn a_bad_kind_or_filter_is_refused_by_name() {
    let folder = Folder::new();
    let server = folder.serve();
    let ana = server.user("ana");
    for kind in ["", "Run", "a b", "a,b", "é", &"x".repeat(33)] {
        ana.create(json!({ "text": "hi", "kind": kind })).problem(400, "invalid_request", "kind: ");
    }
    let post = ana.publish(json!({ "text": "hi", "kind": "a-z_0.9".repeat(4) + "long" }));
    let edit = ana.patch(&format!("/v1/posts/{post}"), json!({ "kind": "run" }));
    edit.problem(400, "invalid_request", "`kind`");
    for list in ["feed/home", "feed/home/stream", "users/ana/posts", "channels/a/posts"] {
        for (query, words) in [
            ("kind=", "kind: "),
            ("kind=run,Swim", "kind: "),
            ("kind=1,2,3,4,5,6,7,8,9", "kind: can name at most 8"),
            ("replies=no", "replies: "),
            ("reposts=0", "reposts: "),
        ] {
            ana.call(&format!("GET /v1/{list}?{query}")).problem(400, "invalid_request", words);
        }
    }
    ana.get("/v1/feed/home?kind=1,2,3,4,5,6,7,8,8");
}

#[test]
fn verify_finds_a_post_that_its_kind_does_not_list() {
    let folder = Folder::new();
    folder.write("edges", "ana bo\n");
    folder.write(
        "posts.csv",
        "author,created_at,text,kind\nbo,2020-01-01,a,run\nbo,2020-01-02,b,run\n",
    );
    folder.run("import follows edges");
    folder.run("import posts posts.csv");
    folder.query::<i64>("DELETE FROM listings WHERE post = (SELECT min(id) FROM posts)");
    let server = folder.serve();
    let output = folder.as_operator(&format!("verify --listen {}", server.address));
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        !output.status.success() && report.contains("is missing, at place 2 with kind=run"),
        "{report}"
    );
}
