//! Channels, their members and followers, reposts, quotes, and the times of likes.

use serde_json::json;

use super::{Store, store_with};
use crate::server::client::fields;

const CHANNELS: &str = "id,access,name\nclub,Private,The club\nnews,restricted,\n";
const POSTS: &str = "\
external_id,author,created_at,text,kind,channels,quote_of,app_data
quote,cy,2024-01-03,look,,,run,
run,bo,2024-01-01,a run,run,\"[\"\"news\"\", \"\"tag\"\"]\",,\"{\"\"km\"\":5}\"
secret,bo,2024-01-02,for members,,club,,
";

fn store_with_posts() -> Store {
    let store = store_with("channels channels.csv", CHANNELS);
    store.import("posts posts.csv", POSTS);
    store
}

#[test]
pub fn channels_members_posts_and_reposts_are_imported_once() {
    let store = Store::new();
    let files = [
        ("channels channels.csv", CHANNELS),
        ("members members.csv", "user,channel\nana,club\nbo,club\n"),
        ("channel-follows follows.csv", "user,channel\nana,club\nana,tag\ndi,news\n"),
        ("posts posts.csv", POSTS),
        ("reposts reposts.csv", "user,post,created_at\nana,quote,2024-02-01\n"),
        (
            "likes likes.csv",
            "user,post,created_at\nb,run,2024-03-01\nc,run,2024-01-05\nd,run,\na,run,2024-03-01\n",
        ),
    ];
    for (line, contents) in files {
        assert!(store.import(line, contents).contains(" added, 0 already there"), "{line}");
    }
    for (line, contents) in files {
        assert!(store.import(line, contents).starts_with("0 "), "{line}");
    }

    let server = store.0.serve();
    let (ana, di) = (server.user("ana"), server.user("di"));
    let home = ana.get("/v1/feed/home");
    assert_eq!(fields(&home, "reason"), ["repost", "channel", "channel"]);
    let [repost, secret, run] = [0, 1, 2].map(|index| &home["items"][index]);
    assert_eq!(repost["created_at"], "2024-02-01T00:00:00.000Z");
    assert_eq!(repost["repost_of"]["quote_of"]["text"], "a run");
    assert_eq!(json!([secret["visibility"], secret["channels"]]), json!(["members", ["club"]]));
    assert_eq!(
        json!([run["kind"], run["channels"], run["app_data"]]),
        json!(["run", ["news", "tag"], { "km": 5 }])
    );
    assert_eq!(di.walk("/v1/feed/home?kind=run", "text"), ["a run"]);
    di.call("GET /v1/posts/ext:secret").expect(404);
    let club = ana.get("/v1/channels/club");
    assert_eq!(
        json!(["name", "follower_count", "member_count", "post_count"].map(|field| &club[field])),
        json!(["The club", 1, 2, 1])
    );

    di.done("PUT /v1/posts/ext:run/like");
    let mut likers = ana.walk("/v1/posts/ext:run/likes?limit=1", "id");
    // These two have the same time, so either may come first.
    likers[1..3].sort();
    assert_eq!(likers, ["di", "a", "b", "c", "d"]);
}

#[test]
fn a_row_that_would_leak_or_dangle_is_refused_by_its_field() {
    let store = store_with_posts();
    let posts = |columns: &str, cells: &str| {
        format!("author,created_at,text,{columns}\nbo,2024-05-01,hi,{cells}\n")
    };
    for (line, contents, phrase) in [
        ("posts a.csv", posts("channels,visibility", "club,public"), "visibility: "),
        ("posts a.csv", posts("channels,visibility", "never-set-up,members"), "visibility: "),
        ("posts a.csv", posts("channels", r#""[""club"", ""tag""]""#), "channels: "),
        ("posts a.csv", posts("channels,reply_to", "tag,run"), "channels: "),
        ("posts a.csv", posts("channels", "#run #oslo"), "write a JSON array"),
        ("posts a.csv", posts("channels", "['run']"), "write a JSON array"),
        ("posts a.csv", posts("kind", "Trail Run"), "kind: "),
        ("posts a.csv", posts("quote_of", "missing"), "quote_of: "),
        ("channels a.csv", "id,access\ntag,private\n".into(), "access: "),
        ("channels a.csv", "id,access\nnew,secret\n".into(), "access: "),
        ("reposts a.csv", "user,post,created_at\nana,missing,2024-05-01\n".into(), "post: "),
        ("reposts a.csv", "user,post,created_at\nana,run,\n".into(), "created_at: "),
    ] {
        let before = store.0.run("export");
        store.refuses(line, &contents, &["line 2", phrase]);
        assert_eq!(
            store.0.run("export").lines().skip(1).collect::<Vec<_>>(),
            before.lines().skip(1).collect::<Vec<_>>()
        );
    }
}

#[test]
fn an_import_does_not_undo_a_removal_from_a_channel_or_an_undone_repost() {
    let store = store_with_posts();
    let server = store.0.serve();
    server.admin().done("DELETE /v1/admin/channels/club/members/ana");
    server.user("ana").done("DELETE /v1/me/channels/tag");
    server.user("ana").done("PUT /v1/posts/ext:run/repost");
    server.user("ana").done("DELETE /v1/posts/ext:run/repost");
    drop(server);
    for (line, contents) in [
        ("members a.csv", "user,channel\nana,club\n"),
        ("channel-follows a.csv", "user,channel\nana,tag\n"),
        ("reposts a.csv", "user,post,created_at\nana,run,2024-05-01\n"),
    ] {
        let summary = store.import(line, contents);
        assert!(summary.starts_with("0 ") && summary.contains("1 removed since"), "{summary}");
    }
    let summary = store.import("channel-follows a.csv", "user,channel\nana,club\n");
    assert!(summary.starts_with("0 ") && summary.contains("1 of private channels"), "{summary}");
}

#[test]
fn an_imported_repost_or_quote_never_shows_a_post_to_those_who_may_not_see_it() {
    let store = store_with_posts();
    store.import("posts a.csv", "author,created_at,text,quote_of\ncy,2024-05-01,about it,secret\n");
    store.import("reposts a.csv", "user,post,created_at\ncy,secret,2024-05-02\n");
    let server = store.0.serve();
    let profile = server.user("di").get("/v1/users/cy/posts");
    assert_eq!(fields(&profile, "text"), ["about it", "look"]);
    assert_eq!(profile["items"][0]["quote_of"]["unavailable"], true);
}

#[test]
fn rows_that_differ_only_in_audience_or_kind_are_not_taken_for_repeats() {
    let store = store_with_posts();
    let rows = |id: &str, column: &str, [first, second]: [&str; 2]| {
        format!(
            "external_id,author,created_at,text,{column}\n{id},di,2024-05-01,hi,{first}\n{id},di,2024-05-01,hi,{second}\n"
        )
    };
    for (column, cells) in
        [("visibility", ["", "private"]), ("channels", ["", "club"]), ("kind", ["run", ""])]
    {
        store.refuses("posts a.csv", &rows("x", column, cells), &["line 3", "an earlier row"]);
    }
    let same = store.import("posts a.csv", &rows("x", "visibility", ["", "public"]));
    assert!(same.starts_with("1 post added, 1 already there"), "{same}");
    let two = rows("", "channels", ["tag", "club"]);
    assert!(store.import("posts a.csv", &two).starts_with("2 posts added"));
    assert!(store.import("posts a.csv", &two).starts_with("0 posts added"));

    store.refuses("channels a.csv", "id,access\nnew,open\nnew,private\n", &["line 3", "access: "]);
}

#[test]
fn the_replies_to_a_refused_post_for_members_are_not_kept_as_public_orphans() {
    let posts = "external_id,author,created_at,text,channels,visibility,reply_to
root,bo,2024-01-01,secret,never-set-up,members,
reply,cy,2024-01-02,also secret,,,root
";
    let store = Store::new();
    store.output("posts a.csv --skip-invalid --orphans keep", posts);
    store.import("follows a.csv", "follower,followee\nana,cy\n");
    assert_eq!(store.rows("post", "text"), [""; 0]);
}
