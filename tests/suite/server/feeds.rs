use serde_json::json;

use super::client::fields;
use super::process::{Folder, eventually};

#[test]
pub fn a_walk_and_a_poll_continue_after_a_restart() {
    let folder = Folder::new();
    let server = folder.serve();
    let empty = json!({ "items": [], "next_cursor": null, "newest_id": "0",
        "source": "merged", "order": "chronological", "stale": false });
    assert_eq!(server.user("ana").get("/v1/feed/home"), empty);
    server.user("ana").done("PUT /v1/me/following/bo");
    let bo = server.user("bo");
    let ids: Vec<_> = (0..25).map(|n| bo.post(&n.to_string())).collect();
    let first = server.user("ana").get("/v1/feed/home");
    let poll = server.user("ana").get(&format!("/v1/feed/home?since_id={}&limit=2", ids[20]));
    assert_eq!(
        (fields(&first, "text").len(), fields(&poll, "text")),
        (20, vec!["24".into(), "23".into()])
    );

    drop(server);
    let server = folder.serve();
    server.user("bo").post("later");
    for (page, texts) in [(first, &["4", "3", "2", "1", "0"][..]), (poll, &["22", "21"])] {
        let cursor = page["next_cursor"].as_str().unwrap();
        let rest = server.user("ana").get(&format!("/v1/feed/home?cursor={cursor}"));
        assert_eq!(fields(&rest, "text"), texts);
        assert_eq!((&rest["next_cursor"], &rest["newest_id"]), (&json!(null), &json!(ids[24])));
    }
    let ahead = server.user("ana").get("/v1/feed/home?since_id=9223372036854775807");
    assert_eq!((&ahead["items"], &ahead["newest_id"]), (&json!([]), &json!("9223372036854775807")));
}

#[test]
fn a_cursor_is_bound_to_its_reader_and_list() {
    let folder = Folder::new();
    let server = folder.serve();
    let (ana, bo) = (server.user("ana"), server.user("bo"));
    for other in ["bo", "cy"] {
        ana.post(other);
        ana.done(&format!("PUT /v1/me/following/{other}"));
        server.user(other).post("hi");
        server.user(other).post("ho");
        server.user(other).done("PUT /v1/me/following/ana");
    }
    let lists = [
        "feed/home",
        "users/ana/posts",
        "users/bo/posts",
        "users/ana/followers",
        "users/ana/following",
    ];
    for origin in lists {
        let page = ana.get(&format!("/v1/{origin}?limit=1"));
        for list in lists {
            let route = format!("GET /v1/{list}?cursor={}", page["next_cursor"].as_str().unwrap());
            assert_eq!(
                ana.call(&route).status,
                if list == origin { 200 } else { 400 },
                "{origin} {list}"
            );
            bo.call(&route).problem(400, "invalid_cursor", "cursor");
        }
    }
}

#[test]
fn bad_parameters_and_routes_are_problems() {
    let folder = Folder::new();
    let server = folder.serve();
    let admin = server.admin();
    for (route, words) in [
        ("GET /v1/feed/home?limit=0", "limit: "),
        ("GET /v1/feed/home?limit=51", "from 1 to 50"),
        ("GET /v1/feed/home?limit=many", "limit: "),
        ("GET /v1/feed/home?limit=1&limit=2", "`limit`"),
        ("GET /v1/feed/home?since_id=-1", "since_id: "),
        ("GET /v1/feed/home?mode=best", "mode: "),
        ("GET /v1/users/ana/posts?limit=51", "from 1 to 50"),
        ("GET /v1/users/ana/followers?limit=1001", "from 1 to 1000"),
        ("GET /v1/users/%00", "id: "),
        ("GET /v1/users/%FF", "UTF-8"),
        (&format!("PUT /v1/me/following/{}", "x".repeat(129)), "128 bytes"),
    ] {
        admin.call(route).problem(400, "invalid_request", words);
    }
    admin.send("PUT /v1/admin/authors/a/mode", r#"{"mode":"up"}"#).problem(
        400,
        "invalid_request",
        "mode: ",
    );
    admin.call("GET /v1/feed").problem(404, "not_found", "route");
    admin.call("PUT /v1/feed/home").problem(405, "method_not_allowed", "method");
}

#[test]
pub fn follows_show_in_profiles_and_lists() {
    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_LIMITS_FOLLOWEES", "2")]);
    let ana = server.user("ana");
    let mut expected = json!({ "id": "bo", "name": null, "avatar_url": null, "data": null, "locked": false,
        "app_data": null, "follower_count": 0, "following_count": 0, "post_count": 0,
        "following": false, "followed_by": false, "requested": false, "blocking": false, "muting": false });
    assert_eq!(ana.get("/v1/users/bo"), expected);

    let fans = ["ana", "cy", "di", "ed", "fay"];
    for fan in fans.into_iter().chain(["ana"]) {
        server.user(fan).done("PUT /v1/me/following/bo");
    }
    (expected["follower_count"], expected["following"]) = (json!(5), json!(true));
    assert_eq!(
        ana.get("/v1/users/ana/following"),
        json!({ "items": [expected], "next_cursor": null })
    );
    let mut followers = ana.walk("/v1/users/bo/followers?limit=2", "id");
    followers.sort();
    assert_eq!(followers, fans);

    ana.call("PUT /v1/me/following/ana").problem(400, "self_follow", "themselves");
    ana.done("PUT /v1/me/following/cy");
    ana.call("PUT /v1/me/following/di").problem(409, "too_many_followees", "limits.followees");
    ana.done("DELETE /v1/me/following/bo");
    ana.done("DELETE /v1/me/following/bo");
    assert_eq!(ana.get("/v1/me")["following_count"], 1);
}

#[test]
pub fn an_operator_steers_fanout_and_the_feed_stays_right() {
    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_FANOUT_POLICY_INTERVAL", "20ms")]);
    let (admin, ana, bo) = (server.admin(), server.user("ana"), server.user("bo"));
    let fanout = || admin.get("/v1/admin/status")["fanout"].take();
    let warm = || eventually(|| ana.get("/v1/feed/home")["source"] == "precomputed");
    ana.done("PUT /v1/me/following/bo");
    warm();

    admin.done("POST /v1/admin/fanout/pause");
    let id = bo.post("held");
    let status = admin.get("/v1/admin/status");
    assert_eq!((&status["log_position"], &status["fanout"]["paused"]), (&json!(id), &json!(true)));
    assert!(status["fanout"]["oldest_pending_ms"].as_u64().unwrap() > 0);
    assert_eq!(status["fanout"]["lanes"]["large"]["oldest_pending_ms"], 0);
    admin.done("POST /v1/admin/fanout/resume");
    eventually(|| fanout()["oldest_pending_ms"] == 0);
    eventually(|| fanout()["lanes"]["small"]["inserts"] == 1);

    let mode = admin.send("PUT /v1/admin/authors/bo/mode", r#"{"mode":"pull"}"#).expect(200);
    let expected = json!({ "id": "bo", "channel": false, "mode": "pull", "effective": "pull",
        "follower_count": 1, "posts_per_day": mode["posts_per_day"], "daily_writes": 0 });
    assert!((mode["posts_per_day"].as_f64().unwrap() * 7.0 - 1.0).abs() < 1e-9);
    assert_eq!((&mode, &admin.get("/v1/admin/authors/bo/mode")), (&expected, &expected));
    assert_eq!(fanout()["pulled_authors"], 1);
    eventually(|| fanout()["costliest_authors"] == json!([expected]));

    bo.post("pulled");
    for route in ["DELETE /v1/admin/timelines/ana", "DELETE /v1/admin/timelines"] {
        admin.done(route);
        let page = ana.get("/v1/feed/home");
        assert_eq!(
            (&page["source"], fields(&page, "text")),
            (&json!("merged"), vec!["pulled".into(), "held".into()])
        );
        warm();
    }
}
