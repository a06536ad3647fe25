//! Notifications, their badge, markers, and the stream's `notification` events.

use serde_json::{Value, json};

use super::client::{Client, fields};
use super::process::{Folder, Server, eventually};
use super::streams::Listener;

const LIST: &str = "/v1/me/notifications";

/// Like `like bo+2 (hi) *`: the type, the actors who are named and the number of the others, the post's text, and
/// a star if it is unread.
fn brief(item: &Value) -> String {
    let actors: Vec<_> =
        item["actors"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap()).collect();
    let others = item["actor_count"].as_u64().unwrap() - actors.len() as u64;
    let others = if others > 0 { format!("+{others}") } else { String::new() };
    let post = item["post"]["text"].as_str().map_or(String::new(), |text| format!(" ({text})"));
    let unread = if item["unread"] == true { " *" } else { "" };
    format!("{} {}{others}{post}{unread}", item["type"].as_str().unwrap(), actors.join(","))
}

fn briefs(page: &Value) -> Vec<String> {
    page["items"].as_array().unwrap().iter().map(brief).collect()
}

/// Also checks that the badge counts the unread ones.
#[track_caller]
pub fn check(user: &Client, expected: &[&str]) {
    let page = user.get(LIST);
    assert_eq!(briefs(&page), expected);
    assert_eq!(page["unread_count"], expected.iter().filter(|it| it.ends_with('*')).count());
}

pub fn mark(user: &Client, id: &Value) -> Value {
    user.send("PUT /v1/me/markers/notifications", json!({ "id": id }).to_string()).expect(200)["id"]
        .take()
}

fn mark_all(user: &Client) {
    mark(user, &user.get(LIST)["newest_id"]);
}

fn like(user: &Client, post: &str) {
    user.done(&format!("PUT /v1/posts/{post}/like"));
}

fn unlike(user: &Client, post: &str) {
    user.done(&format!("DELETE /v1/posts/{post}/like"));
}

/// Groups end with the UTC day, so a test that would cross midnight waits for it.
pub fn stay_within_one_day() {
    let until_midnight = 86_400 - jsonwebtoken::get_current_timestamp() % 86_400;
    if until_midnight < 300 {
        std::thread::sleep(std::time::Duration::from_secs(until_midnight + 1));
    }
}

fn serve(folder: &Folder, variables: &[(&str, &str)]) -> Server {
    stay_within_one_day();
    folder.serve_with(variables)
}

/// The test of the shared stores, which start one server for all of these parts.
#[test]
pub fn notifications_answer_as_documented() {
    let folder = Folder::new();
    let server = serve(&folder, &[]);
    check_every_type(&server);
    check_undoing_and_markers(&server);
    check_following_the_facts(&server);
    check_stream(&server);
}

fn check_every_type(server: &Server) {
    let [ana, bo, cy, di, ed] = ["ana", "bo", "cy", "di", "ed"].map(|id| server.user(id));
    assert_eq!(
        ana.get(LIST),
        json!({ "items": [], "next_cursor": null, "newest_id": "0", "unread_count": 0 })
    );
    bo.patch("/v1/me", json!({ "name": "Bo" })).expect(200);
    let run = ana.post("run");
    [&ana, &ed, &di, &cy, &bo].iter().for_each(|user| like(user, &run));
    let event =
        server.admin().get("/v1/admin/events")["items"].as_array().unwrap().last().unwrap().clone();
    let actor = |id: &str, name: Value| json!({ "id": id, "name": name, "avatar_url": null });
    assert_eq!(
        ana.get(LIST)["items"],
        json!([{
            "id": event["position"], "type": "like", "created_at": event["created_at"],
            "post": ana.get(&format!("/v1/posts/{run}")), "actor_count": 4, "unread": true,
            "actors": [actor("bo", json!("Bo")), actor("cy", json!(null)), actor("di", json!(null))],
        }])
    );

    bo.done("PUT /v1/me/following/ana");
    cy.done(&format!("PUT /v1/posts/{run}/repost"));
    // One post notifies a user once.
    let all = bo.create(json!({ "text": "all", "reply_to": run, "quote_of": run, "mentions": ["ana", "new", "bo", "ana"] }));
    assert_eq!(all.expect(201)["mentions"], json!(["ana", "new", "bo"]));
    di.publish(json!({ "text": "look", "quote_of": run }));
    ana.patch("/v1/me", json!({ "locked": true })).expect(200);
    [&di, &ed].iter().for_each(|user| drop(user.call("PUT /v1/me/following/ana").expect(202)));
    ana.done("PUT /v1/me/followers/di");
    check(
        &ana,
        &[
            "follow_request ed *",
            "quote di (look) *",
            "reply bo (all) *",
            "repost cy (run) *",
            "follow bo *",
            "like bo,cy,di+1 (run) *",
        ],
    );
    check(&di, &["follow_accepted ana *"]);
    check(&bo, &[]);
    ana.patch("/v1/me", json!({ "locked": false })).expect(200);
    check(&ed, &["follow_accepted ana *"]);
    check(&server.user("new"), &["mention bo (all) *"]);

    assert_eq!(
        ana.walk(&format!("{LIST}?limit=2"), "type"),
        ["quote", "reply", "repost", "follow", "like"]
    );
    let first = ana.get(&format!("{LIST}?limit=1&type=like,quote&type=follow"));
    let rest = ana.get(&format!("{LIST}?cursor={}", first["next_cursor"].as_str().unwrap()));
    assert_eq!(
        (fields(&rest, "type"), &rest["unread_count"]),
        (vec!["follow".into(), "like".into()], &json!(5))
    );
    assert_eq!(rest["newest_id"], first["newest_id"]);

    let events = server.admin().get("/v1/admin/events")["items"].take();
    let notifying = events.as_array().unwrap().iter().filter(|event| event["notify"] != json!([]));
    let notifying: Vec<_> =
        notifying.map(|it| format!("{} {}", it["type"].as_str().unwrap(), it["notify"])).collect();
    assert_eq!(
        notifying[3..].join(", ").replace('"', ""),
        "like [ana], follow [ana], repost [ana], post [ana,new], post [ana], request [ana], request [ana], follow [di], follow [ed]"
    );
}

fn check_undoing_and_markers(server: &Server) {
    let [fay, gil, hal] = ["fay", "gil", "hal"].map(|id| server.user(id));
    let post = fay.post("swim");
    like(&gil, &post);
    gil.done("PUT /v1/me/following/fay");
    gil.done(&format!("PUT /v1/posts/{post}/repost"));
    let ids = fields(&fay.get(LIST), "id");
    // Two devices mark in the wrong order.
    assert_eq!(
        [mark(&fay, &json!(ids[0])), mark(&fay, &json!(ids[2]))],
        [json!(ids[0]), json!(ids[0])]
    );
    assert_eq!(fay.get("/v1/me/markers/notifications")["id"], ids[0]);
    assert_eq!(fay.get("/v1/me/markers/home"), json!({ "id": "0" }));

    let paths = [
        format!("/v1/posts/{post}/like"),
        format!("/v1/posts/{post}/repost"),
        "/v1/me/following/fay".into(),
    ];
    for _ in 0..2 {
        paths.iter().for_each(|path| gil.done(&format!("DELETE {path}")));
        check(&fay, &[]);
        paths.iter().for_each(|path| gil.done(&format!("PUT {path}")));
        check(&fay, &["repost gil (swim)", "follow gil", "like gil (swim)"]);
    }
    assert_eq!(fields(&fay.get(LIST), "id"), ids);

    like(&hal, &post);
    assert_eq!(briefs(&fay.get(&format!("{LIST}?since_id={}", ids[0]))), ["like hal,gil (swim) *"]);
    unlike(&hal, &post);
    check(&fay, &["repost gil (swim)", "follow gil", "like gil (swim)"]);
}

fn check_following_the_facts(server: &Server) {
    let [ivy, jo, kim, lu] = ["ivy", "jo", "kim", "lu"].map(|id| server.user(id));
    let (admin, post) = (server.admin(), ivy.post("ride"));
    like(&jo, &post);
    let hi = jo.publish(json!({ "text": "hi", "mentions": ["ivy"] }));
    let both = ["mention jo (hi) *", "like jo (ride) *"];
    for (user, path) in [
        (&ivy, "/v1/me/mutes/jo"),
        (&ivy, "/v1/me/blocks/jo"),
        (&jo, "/v1/me/blocks/ivy"),
        (&admin, "/v1/admin/users/jo/suspension"),
    ] {
        check(&ivy, &both);
        user.done(&format!("PUT {path}"));
        check(&ivy, &[]);
        user.done(&format!("DELETE {path}"));
    }
    jo.patch(&format!("/v1/posts/{hi}"), json!({ "visibility": "followers" })).expect(200);
    check(&ivy, &both[1..]);
    jo.done("DELETE /v1/me");
    check(&ivy, &[]);

    ivy.done("PUT /v1/me/mutes/lu");
    like(&lu, &post);
    ivy.done("DELETE /v1/me/mutes/lu");
    like(&kim, &post);
    check(&ivy, &["like kim (ride) *"]);
    ivy.done(&format!("DELETE /v1/posts/{post}"));
    check(&ivy, &[]);
}

fn check_stream(server: &Server) {
    let [max, ned, oz] = ["max", "ned", "oz"].map(|id| server.user(id));
    let mut stream = Listener::open(server, "max", "notifications=true", "");
    let mut plain = Listener::open(server, "max", "", "");
    // The stream is open before the store knows its user.
    ned.publish(json!({ "text": "secret", "visibility": "followers", "mentions": ["max"] }));
    ned.publish(json!({ "text": "hello", "mentions": ["max"] }));
    let mut told = stream.event();
    assert_eq!(
        (&*told.name, told.data.as_object_mut().unwrap().remove("unread_count")),
        ("notification", Some(json!(1)))
    );
    assert_eq!(max.get(LIST)["items"], json!([told.data]));

    let (post, before) = (max.post("walk"), stream.last_id.clone());
    max.done("PUT /v1/me/following/oz");
    like(&ned, &post);
    like(&oz, &post);
    oz.publish(json!({ "text": "nice", "reply_to": post }));
    max.post("end");
    assert_eq!(plain.until_end(), ["post walk", "post nice"]);
    let mut resumed = Listener::open(server, "max", "notifications=true", &before);
    let next = |stream: &mut Listener| {
        let told = stream.event();
        if told.name == "post" {
            told.data["text"].as_str().unwrap().into()
        } else {
            brief(&told.data)
        }
    };
    assert_eq!(
        [(); 3].map(|()| next(&mut resumed)),
        ["walk", "like oz,ned (walk) *", "reply oz (nice) *"]
    );
    // A client that is cut off between a notification and its post gets both.
    let mut again = Listener::open(server, "max", "notifications=true", &resumed.last_id);
    assert_eq!([(); 3].map(|()| next(&mut again)), ["reply oz (nice) *", "nice", "end"]);
}

#[test]
fn a_walk_repeats_and_skips_nothing_while_groups_rise_and_fall() {
    let folder = Folder::new();
    let server = serve(&folder, &[]);
    let [ana, bo, cy, di] = ["ana", "bo", "cy", "di"].map(|id| server.user(id));
    let posts = ["a", "b", "c", "d", "e"].map(|text| ana.post(text));
    posts.iter().for_each(|post| like(&bo, post));
    like(&cy, &posts[0]);
    like(&di, &posts[1]);
    ana.done("PUT /v1/me/mutes/di");
    let first = ana.get(&format!("{LIST}?limit=2"));
    assert_eq!(briefs(&first), ["like cy,bo (a) *", "like bo (e) *"]);

    // One that was shown falls below the cursor, and one that was not rises above it.
    ana.done("PUT /v1/me/blocks/cy");
    like(&server.user("ed"), &posts[3]);
    let rest = ana.get(&format!("{LIST}?cursor={}", first["next_cursor"].as_str().unwrap()));
    assert_eq!(
        (briefs(&rest), &rest["next_cursor"]),
        (vec!["like bo (c) *".into(), "like bo (b) *".into()], &json!(null))
    );
    let poll = ana.get(&format!("{LIST}?since_id={}", first["newest_id"].as_str().unwrap()));
    assert_eq!(briefs(&poll), ["like ed,bo (d) *"]);
}

#[test]
fn a_deferred_group_that_gains_an_action_is_left_to_the_poll() {
    let folder = Folder::new();
    let server = serve(&folder, &[]);
    let [ana, bo, cy, di] = ["ana", "bo", "cy", "di"].map(|id| server.user(id));
    let post = ana.post("run");
    like(&bo, &post);
    bo.publish(json!({ "text": "hi", "reply_to": post }));
    like(&cy, &post);
    unlike(&cy, &post);
    let first = ana.get(&format!("{LIST}?limit=1"));
    let next = format!("{LIST}?cursor={}", first["next_cursor"].as_str().unwrap());
    assert_eq!(
        [briefs(&first), briefs(&ana.get(&next))],
        [["reply bo (hi) *"], ["like bo (run) *"]]
    );
    like(&di, &post);
    assert_eq!(briefs(&ana.get(&next)), [""; 0]);
}

#[test]
fn each_mention_counts_like_a_follow() {
    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_LIMITS_FOLLOWS_PER_MINUTE", "3")]);
    let (ana, post) = (server.user("ana"), json!({ "text": "hi", "mentions": ["bo", "cy"] }));
    ana.publish(post.clone());
    ana.create(post.clone()).problem(429, "rate_limited", "follows_per_minute");
    ana.post("without mentions");
    server.admin().header("Fanline-User", "ana").publish(post);
}

#[test]
fn more_fallen_groups_than_a_cursor_holds_are_still_shown_once_each() {
    let folder = Folder::new();
    let server = serve(&folder, &[]);
    let [ana, bo, spammer] = ["ana", "bo", "spammer"].map(|id| server.user(id));
    let posts: Vec<_> = (0..150).map(|n| ana.post(&n.to_string())).collect();
    posts.iter().for_each(|post| like(&bo, post));
    let before = ana.walk(&format!("{LIST}?limit=50"), "id");
    posts.iter().rev().for_each(|post| like(&spammer, post));
    server.admin().done("PUT /v1/admin/users/spammer/suspension");
    let page = ana.get(&format!("{LIST}?limit=1"));
    assert!(page["next_cursor"].as_str().unwrap().len() < 800 && page["unread_count"] == 100);
    let mut after = ana.walk(&format!("{LIST}?limit=7"), "id");
    after.sort_by(|one, other| other.cmp(one));
    assert_eq!((after.len(), after), (150, before));
}

#[test]
fn a_large_group_names_its_latest_actors_below_a_wave_of_suspended_ones() {
    let folder = Folder::new();
    let server = serve(&folder, &[]);
    let (ana, admin) = (server.user("ana"), server.admin());
    let post = ana.post("run");
    (0..4).for_each(|n| like(&server.user(&format!("u{n}")), &post));
    mark_all(&ana);
    (4..234).for_each(|n| like(&admin.header("Fanline-User", &format!("u{n}")), &post));
    check(&ana, &["like u233,u232,u231+231 (run) *"]);
    (4..234).for_each(|n| admin.done(&format!("PUT /v1/admin/users/u{n}/suspension")));
    check(&ana, &["like u3,u2,u1+1 (run)"]);
}

#[test]
fn a_post_that_the_user_may_not_see_notifies_them_in_no_way() {
    let folder = Folder::new();
    let server = serve(&folder, &[]);
    let (ana, bo, admin) = (server.user("ana"), server.user("bo"), server.admin());
    let post = ana.post("mine");
    let mut stream = Listener::open(&server, "ana", "notifications=true", "");
    admin.send("PUT /v1/admin/channels/club", r#"{"access": "private"}"#).expect(200);
    admin.done("PUT /v1/admin/channels/club/members/bo");
    let closed = bo.publish(json!({ "text": "x", "visibility": "followers" }));
    for mut hidden in [
        json!({ "visibility": "private" }),
        json!({ "visibility": "followers", "quote_of": post }),
        json!({ "visibility": "followers", "reply_to": post }),
        json!({ "channels": ["club"] }),
        json!({ "reply_to": closed }),
    ] {
        (hidden["text"], hidden["mentions"]) = (json!("x"), json!(["ana", "unknown"]));
        bo.publish(hidden);
    }
    bo.patch("/v1/me", json!({ "locked": true })).expect(200);
    bo.done(&format!("PUT /v1/posts/{post}/repost"));
    ana.post("end");
    assert_eq!(stream.until_end(), [""; 0]);
    check(&ana, &[]);
    let events = admin.get("/v1/admin/events")["items"].take();
    assert!(events.as_array().unwrap().iter().all(|event| event["notify"] == json!([])));
    assert_eq!(folder.query::<String>("SELECT id FROM users ORDER BY id"), ["ana", "bo"]);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let folder = Folder::new();
    let server = folder.serve();
    let ana = server.user("ana");
    let mentioning = |count| json!({ "text": "hi", "mentions": Vec::from_iter((0..count).map(|n| format!("u{n}"))) });
    let (retried, post) = (ana.header("Idempotency-Key", "k"), ana.post("hi"));
    assert_eq!(retried.publish(mentioning(20)), retried.publish(mentioning(20)));
    check(&server.user("u19"), &["mention ana (hi) *"]);
    retried.create(mentioning(19)).problem(422, "idempotency_key_reused", "");
    ana.create(mentioning(21)).problem(
        400,
        "invalid_request",
        "mentions: a post can name at most 20",
    );
    ana.create(json!({ "text": "hi", "mentions": ["bo", ""] })).problem(
        400,
        "invalid_request",
        "mentions[1]: ",
    );
    ana.create(json!({ "mentions": ["bo"] })).problem(400, "invalid_request", "at least one of");
    ana.patch(&format!("/v1/posts/{post}"), json!({ "mentions": [] })).problem(
        400,
        "invalid_request",
        "mentions",
    );

    for (query, cause) in [
        ("type=likes", "type: "),
        ("type=", "type: "),
        ("limit=51", "limit: "),
        ("since_id=x", "since_id: "),
    ] {
        ana.call(&format!("GET {LIST}?{query}")).problem(400, "invalid_request", cause);
    }
    let of_feed = ana.get("/v1/feed/home?limit=1")["next_cursor"].take();
    ana.call(&format!("GET {LIST}?cursor={}", of_feed.as_str().unwrap())).problem(
        400,
        "invalid_cursor",
        "",
    );
    ana.call("GET /v1/feed/home/stream?notifications=yes").problem(
        400,
        "invalid_request",
        "notifications: ",
    );
    ana.call("GET /v1/me/markers/other").problem(400, "invalid_request", "name: ");
    for body in [r#"{"id": "9223372036854775807"}"#, r#"{"id": 1}"#, r#"{"id": "x"}"#, "{}"] {
        ana.send("PUT /v1/me/markers/home", body).problem(400, "invalid_request", "id");
    }
}

#[test]
fn a_stream_that_has_missed_more_notifications_than_its_backlog_is_reset() {
    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_STREAM_BACKLOG", "2")]);
    let (before, bo) = (server.user("ana").post("hi"), server.user("bo"));
    let mention = || bo.publish(json!({ "text": "ho", "mentions": ["ana"] }));
    let ids = [(); 3].map(|()| mention());
    assert_eq!(
        Listener::open(&server, "ana", "notifications=true", &ids[0]).event().data["id"],
        ids[1]
    );
    let mut stream = Listener::open(&server, "ana", "notifications=true", &before);
    assert_eq!(stream.event().name, "reset");
    let id = mention();
    assert_eq!(stream.event().data["id"], id);
}

#[test]
pub fn an_erasure_leaves_no_notification_of_the_user_or_to_them() {
    let folder = Folder::new();
    let server = serve(&folder, &[("FANLINE_ERASURE_ROWS", "2")]);
    let [ana, bo, cy] = ["ana", "bo", "cy"].map(|id| server.user(id));
    for (user, id, others) in [(&ana, "ana", [&bo, &cy]), (&bo, "bo", [&ana, &cy])] {
        let [post, second] = [id, "x"].map(|text| user.post(text));
        for other in others {
            like(other, &post);
            other.done(&format!("PUT /v1/posts/{post}/repost"));
            other.done(&format!("PUT /v1/me/following/{id}"));
            like(other, &second);
            unlike(other, &second);
        }
        others[0].publish(json!({ "text": "hi", "mentions": [id] }));
    }
    mark_all(&ana);
    ana.done("DELETE /v1/me");
    check(&ana, &[]);
    eventually(|| ana.call("DELETE /v1/me/mutes/x").status == 204);
    check(&bo, &["follow cy *", "repost cy (bo) *", "like cy (bo) *"]);
    check(&ana, &[]);
    assert_eq!(ana.get("/v1/me/markers/notifications")["id"], "0");
    let dump = folder.run("export");
    let is_of_notifications =
        |line: &&str| ["notification", "_action", "marker"].iter().any(|it| line.contains(it));
    let lines: Vec<_> = dump.lines().filter(is_of_notifications).collect();
    assert!(lines.len() > 2 && lines.iter().all(|line| !line.contains("ana")), "{lines:#?}");

    cy.done("PUT /v1/me/following/ana");
    ana.done("PUT /v1/me/following/bo");
    check(&ana, &["follow cy *"]);
    assert_eq!(briefs(&bo.get(LIST))[0], "follow ana,cy *");
}

#[test]
pub fn undoing_and_redoing_go_on_after_a_restore() {
    let (folder, other) = (Folder::new(), Folder::new());
    let server = serve(&folder, &[]);
    let (ana, post) = (server.user("ana"), server.user("ana").post("run"));
    let paths = [
        format!("/v1/posts/{post}/like"),
        format!("/v1/posts/{post}/repost"),
        "/v1/me/following/ana".into(),
    ];
    let act = |server: &Server, user: &str, method: &str, paths: &[String]| {
        paths.iter().for_each(|path| server.user(user).done(&format!("{method} {path}")));
    };
    ["bo", "cy"].iter().for_each(|user| act(&server, user, "PUT", &paths));
    mark_all(&ana);
    act(&server, "cy", "DELETE", &paths);
    act(&server, "bo", "DELETE", &paths[2..]);
    other.write("dump", folder.run("export") + "\n");
    other.run("import dump dump");

    let server = other.serve();
    let ana = server.user("ana");
    check(&ana, &["repost bo (run)", "like bo (run)"]);
    act(&server, "di", "PUT", &paths[2..]);
    act(&server, "cy", "PUT", &paths);
    check(&ana, &["follow di,cy *", "repost cy,bo (run)", "like cy,bo (run)"]);
    act(&server, "bo", "DELETE", &paths);
    check(&ana, &["follow di,cy *", "repost cy (run)", "like cy (run)"]);
}
