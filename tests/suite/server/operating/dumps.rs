//! `fanline export` and `fanline import dump`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fanline::clock::{Clock, rfc_3339};
use fanline::model::Position;
use serde_json::{Value, json};

use super::tuning::tune;
use crate::server::client::fields;
use crate::server::process::{Folder, Server, error_line, eventually};
use crate::server::ranking::roll_out;

pub const SLOW_ERASURE: [(&str, &str); 2] =
    [("FANLINE_ERASURE_REST", "1h"), ("FANLINE_ERASURE_ROWS", "1")];
const PEOPLE: [&str; 6] = ["ana", "bo", "cy", "di", "éd \"/", "fay"];

fn awkward() -> Value {
    json!({ "text": "\\.\n\r\u{2028}DROP TABLE posts;\t\"é\u{1}|", "data": { "a": "\u{0}" } })
}

/// Every kind of row, in every state.
pub fn populate(server: &Server) {
    let [ana, bo, cy, di, ed, fay] = PEOPLE.map(|id| server.user(id));
    [&ana, &ed, &fay].iter().for_each(|user| user.done("PUT /v1/me/following/bo"));
    ana.done("PUT /v1/me/following/fay");
    let id = bo.header("Idempotency-Key", "k").publish(awkward());
    (0..22).for_each(|n| drop(bo.post(&n.to_string())));
    let gone =
        server.admin().header("Fanline-User", "bo").publish(json!({ "external_id": "gone" }));
    let data = r#"{"text": "", "data": {"z": 123456789012345678901234567890.10, "a": 1}}"#;
    let edited = bo.send("POST /v1/posts", data).expect(201)["post_id"].take();
    bo.patch(
        &format!("/v1/posts/{}", edited.as_str().unwrap()),
        json!({ "visibility": "followers" }),
    )
    .expect(200);
    for parent in [&id, &gone] {
        ana.publish(json!({ "media": [{ "ref": "m", "alt": "A" }], "reply_to": parent }));
        [&ana, &ed].iter().for_each(|user| user.done(&format!("PUT /v1/posts/{parent}/like")));
    }
    ed.done(&format!("DELETE /v1/posts/{}", ed.publish(json!({ "text": "oops", "reply_to": id }))));
    bo.done("DELETE /v1/posts/ext:gone");
    bo.publish(json!({ "text": "diary", "visibility": "private" }));
    cy.patch(
        "/v1/me",
        json!({ "name": "", "avatar_url": "a", "data": { "b": [] }, "locked": true }),
    )
    .expect(200);
    ana.call("PUT /v1/me/following/cy").expect(202);
    di.done("PUT /v1/me/blocks/bo");
    di.done("PUT /v1/me/mutes/ana");
    fay.post("hidden");
    cy.done("DELETE /v1/me/following/bo");
    cy.done("DELETE /v1/me/blocks/bo");
    cy.done("DELETE /v1/me/mutes/bo");
    cy.done("DELETE /v1/posts/ext:gone/like");
    cy.publish(json!({ "text": "comment", "reply_to": id, "visibility": "thread" }));
    add_channels_and_reposts(server, &id);
    add_notifications(server);
    server.admin().done("PUT /v1/admin/users/fay/suspension");
    server.admin().send("PUT /v1/admin/authors/cy/mode", r#"{"mode": "pull"}"#).expect(200);
    server.admin().done("POST /v1/admin/fanout/pause");
    roll_out(server, json!({ "mode": "off", "percent": 12.5, "holdout_percent": 1 }));
    tune(server, json!({ "pull_followers": 7, "large_lane_writes": 0 }));
}

/// They are all by users of their own, whom nobody else follows.
fn add_channels_and_reposts(server: &Server, post: &str) {
    let [gil, hal] = ["gil", "hal"].map(|id| server.admin().header("Fanline-User", id));
    let club = json!({ "access": "private", "name": "The club", "data": { "a": [] } });
    gil.send("PUT /v1/admin/channels/club", club.to_string()).expect(200);
    gil.send("PUT /v1/admin/channels/club/mode", r#"{"mode": "pull"}"#).expect(200);
    ["gil", "hal", "ivy"]
        .iter()
        .for_each(|id| gil.done(&format!("PUT /v1/admin/channels/club/members/{id}")));
    gil.done("DELETE /v1/admin/channels/club/members/ivy");
    ["club", "topic"].iter().for_each(|id| hal.done(&format!("PUT /v1/me/channels/{id}")));
    gil.patch("/v1/me", json!({ "app_data": { "verified": true } })).expect(200);
    let inside = gil.publish(json!({ "text": "inside", "channels": ["club"], "kind": "run" }));
    hal.publish(json!({ "text": "answer", "reply_to": inside, "kind": "run" }));
    let old = json!({ "app_data": { "km": 5 }, "external_id": "old", "kind": "run", "quote_of": post,
        "channels": ["topic", "é, \"other\""], "created_at": "2020-01-01T00:00:00Z" });
    gil.header("Idempotency-Key", "old").publish(old);
    gil.publish(
        json!({ "text": "mine", "channels": ["topic"], "kind": "run", "visibility": "private" }),
    );
    for user in [&hal, &gil] {
        ["like", "repost"].iter().for_each(|it| user.done(&format!("PUT /v1/posts/ext:old/{it}")));
    }
    gil.done("DELETE /v1/posts/ext:old/repost");
}

/// They are all for jo, from users whom nobody else has to do with.
fn add_notifications(server: &Server) {
    let [jo, kim, lu, max] = ["jo", "kim", "lu", "max"].map(|id| server.user(id));
    let [post, other] = ["a", "b"].map(|text| jo.post(text));
    for user in [&kim, &lu, &max] {
        user.done("PUT /v1/me/following/jo");
        ["like", "repost"].iter().for_each(|it| user.done(&format!("PUT /v1/posts/{post}/{it}")));
    }
    let read = kim.publish(json!({ "text": "hi", "mentions": ["jo", "lu"] }));
    jo.send("PUT /v1/me/markers/notifications", json!({ "id": read }).to_string()).expect(200);
    jo.send("PUT /v1/me/markers/home", json!({ "id": post }).to_string()).expect(200);
    lu.publish(json!({ "text": "ho", "quote_of": post }));
    max.done(&format!("DELETE /v1/posts/{post}/like"));
    kim.done("DELETE /v1/me/following/jo");
    ["PUT", "DELETE"].iter().for_each(|it| lu.done(&format!("{it} /v1/posts/{other}/like")));
}

/// What the API says of it all, by who asked for what.
pub fn everything(server: &Server) -> BTreeMap<String, Value> {
    let paths = [
        "/v1/me",
        "/v1/feed/home",
        "/v1/me/blocks",
        "/v1/me/mutes",
        "/v1/me/follow-requests",
        "/v1/users/bo/followers",
        "/v1/users/bo/posts?limit=50",
        "/v1/users/ana/following",
    ];
    let read = |user| {
        paths.map(|path| {
            (format!("{user} {path}"), server.user(user).call(&format!("GET {path}")).json)
        })
    };
    let mut all: BTreeMap<_, _> = PEOPLE.into_iter().flat_map(read).collect();
    for path in [
        "/v1/users/gil",
        "/v1/feed/home",
        "/v1/feed/home?kind=run",
        "/v1/me/channels",
        "/v1/channels/club/members",
        "/v1/channels/topic/posts?kind=run",
        "/v1/posts/ext:old/likes",
        "/v1/posts/ext:old/reposts",
    ] {
        all.extend(["gil", "hal"].map(|user| {
            (format!("{user} {path}"), server.user(user).call(&format!("GET {path}")).json)
        }));
    }
    for path in ["/v1/me/notifications", "/v1/me/markers/notifications", "/v1/me/markers/home"] {
        all.insert(format!("jo {path}"), server.user("jo").get(path));
    }
    all.values_mut().for_each(|answer| drop(answer.as_object_mut().unwrap().remove("source")));
    let get = |path| server.admin().get(&format!("/v1/admin/{path}"));
    let (rollout, paused) = (get("ranking"), get("status")["fanout"]["paused"].take());
    let (rollout, mode) = (
        ["mode", "percent", "holdout_percent"].map(|it| &rollout[it]),
        get("authors/cy/mode")["mode"].take(),
    );
    all.insert(
        "admin".into(),
        json!({ "rollout": rollout, "paused": paused, "mode": mode, "tuning": get("fanout") }),
    );
    all
}

pub struct Taken {
    pub dump: String,
    answers: BTreeMap<String, Value>,
    /// The busy user's posts, newest first, each with its likes.
    busy: Vec<Value>,
}

/// The export cannot end before its reader lets it, and everything is changed meanwhile.
pub fn export_under_load(folder: &Folder) -> Taken {
    let server = folder.serve_with(&SLOW_ERASURE);
    populate(&server);
    let as_user = |id| server.admin().header("Fanline-User", id);
    (0..60).for_each(|_| drop(as_user("filler").post(&"x".repeat(5_000))));
    server.user("filler").done("PUT /v1/me/following/leaver");
    (0..3).for_each(|_| drop(server.user("leaver").post("bye")));
    let (answers, is_done, mut dump) = (everything(&server), AtomicBool::new(false), String::new());
    server.user("leaver").done("DELETE /v1/me");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                as_user("fan").done(&format!("PUT /v1/posts/{}/like", as_user("busy").post("hi")));
            }
        });
        eventually(|| server.admin().get("/v1/users/busy")["post_count"] != 0);
        let mut export = folder.command("export").stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(export.stdout.take().unwrap());
        output.read_line(&mut dump).unwrap();
        let newest = fields(&server.user("bo").get("/v1/feed/home"), "post_id").remove(0);
        server.user("bo").done(&format!("DELETE /v1/posts/{newest}"));
        server.user("ana").done(&format!("PUT /v1/posts/{}/like", server.user("bo").post("later")));
        server.user("ana").done("PUT /v1/me/blocks/bo");
        output.read_to_string(&mut dump).unwrap();
        is_done.store(true, Relaxed);
        assert!(export.wait().unwrap().success());
    });

    let position = lines(&dump)[0]["position"].take();
    let (mut busy, mut after) = (Vec::<Value>::new(), "0".to_owned());
    while position != after {
        let event = server.admin().get(&format!("/v1/admin/events?limit=1&after={after}"))["items"]
            [0]
        .take();
        match (event["user_id"].as_str(), event["type"].as_str()) {
            (Some("busy"), _) => busy.insert(0, json!([event["post_id"], 0])),
            (Some("fan"), _) => busy[0][1] = json!(1),
            _ => {}
        }
        after = event["position"].as_str().unwrap().into();
    }
    Taken { dump, answers, busy }
}

pub fn lines(dump: &str) -> Vec<Value> {
    dump.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl Taken {
    pub fn check_restored_in(&self, folder: &Folder) {
        folder.write("dump", &self.dump);
        let rows = self.dump.lines().count() - 2;
        assert_eq!(
            folder.run("import dump dump").replace(',', ""),
            format!("Restored {rows} rows.")
        );
        assert_eq!(folder.run("import dump dump"), "The store already holds this dump.");
        let again = folder.run("export");
        assert_eq!(
            again.split_once('\n').unwrap().1,
            self.dump.trim_end().split_once('\n').unwrap().1
        );

        let server = folder.serve();
        // A cursor holds the log's position, which the restore has moved. So cursors are compared by where they lead.
        let with_next_pages = |mut answers: BTreeMap<String, Value>| {
            for (name, answer) in &mut answers {
                let Some(cursor) = answer["next_cursor"].as_str() else { continue };
                let (user, path) = name.rsplit_once(' ').unwrap();
                let next = server
                    .user(user)
                    .get(&format!("{}?cursor={cursor}", path.split('?').next().unwrap()));
                answer["next_cursor"] = json!(fields(&next, "post_id"));
            }
            answers
        };
        assert_eq!(with_next_pages(everything(&server)), with_next_pages(self.answers.clone()));
        let posts = server.user("busy").walk("/v1/feed/home?limit=50", "post_id").into_iter();
        let with_likes =
            |id| json!([id, server.admin().get(&format!("/v1/posts/{id}"))["like_count"]]);
        assert_eq!(posts.map(with_likes).collect::<Vec<_>>(), self.busy);
        let first = server.user("bo").walk("/v1/users/bo/posts?", "post_id").pop().unwrap();
        assert_eq!(server.user("bo").header("Idempotency-Key", "k").publish(awkward()), first);
        server.admin().create(json!({ "external_id": "gone" })).expect(409);
        eventually(|| server.user("filler").get("/v1/me")["following_count"] == 0);
        (0..20).for_each(|n| server.user(&format!("new{n}")).done("PUT /v1/me/following/bo"));
        let position = lines(&self.dump)[0]["position"].take();
        let events =
            server.admin().get(&format!("/v1/admin/events?after={}", position.as_str().unwrap()));
        assert_eq!(events["items"][0]["type"], "reset");
        server.admin().call("GET /v1/admin/events?after=1").expect(410);
        drop(server);
        assert!(folder.refuse("import dump dump").contains("needs an empty store"));
    }
}

#[test]
fn an_export_under_load_restores_the_moment_that_it_was_taken() {
    export_under_load(&Folder::new()).check_restored_in(&Folder::new());
}

#[test]
pub fn one_users_export_has_what_is_theirs_and_cannot_be_restored() {
    let folder = Folder::new();
    let server = folder.serve();
    populate(&server);
    let kinds = |user: &str| {
        let mut kinds: Vec<_> = lines(&folder.run(&format!("export --user {user}")))
            .iter()
            .map(|it| it["type"].as_str().unwrap().to_owned())
            .collect();
        kinds.dedup();
        kinds.join(" ")
    };
    assert_eq!(kinds("ana"), "dump user follow request post like end");
    assert_eq!(kinds("bo"), "dump user follow post idempotency_key end");
    assert_eq!(kinds("di"), "dump user block mute end");
    assert_eq!(kinds("gil"), "dump user member post like idempotency_key ended_repost end");
    assert_eq!(kinds("hal"), "dump user member channel_follow post like end");
    assert_eq!(kinds("jo"), "dump user follow post marker end");
    assert_eq!(kinds("max"), "dump user follow post undone_action end");
    assert_eq!(kinds("ivy"), "dump user ended_member ended_channel_follow end");
    let own = folder.run("export --user ana");
    let head = &lines(&own)[0];
    assert_eq!(
        (&head["user"], &head["cursor_key"], &head["ranking"]),
        (&json!("ana"), &Value::Null, &Value::Null)
    );
    assert!(!own.contains("diary") && !own.contains("éd"));
    assert!(folder.refuse("export --user nobody").contains("no user nobody"));

    let other = Folder::new();
    other.write("own", own);
    assert!(other.refuse("import dump own").contains("one user's data"));
}

#[test]
pub fn a_dump_that_is_cut_off_or_damaged_is_refused_and_leaves_nothing() {
    let (source, folder) = (Folder::new(), Folder::new());
    populate(&source.serve());
    let dump = source.run("export") + "\n";
    let refuse = |text: &[u8], words: &str| {
        folder.write("dump", text);
        let error = error_line(folder.command("import dump dump").output().unwrap());
        assert!(
            error.contains(words) && error.ends_with("Nothing was imported"),
            "{words}: {error}"
        );
    };
    let last = dump.trim_end().rfind('\n').unwrap() + 1;
    refuse(b"", "line 1: the file is empty");
    refuse(br#"{"author": "ana"}"#, "not the first line");
    refuse(&dump.as_bytes()[..last], "no end marker");
    refuse(&dump.as_bytes()[..last - 9], "cut off");
    refuse(&dump.as_bytes()[..dump.len() - 3], "cut off");
    refuse(dump.repeat(2).as_bytes(), "follows the end marker");
    let like = dump.lines().find(|line| line.contains(r#""type":"like""#)).unwrap();
    let position = dump.split('"').nth(9).unwrap();
    let liked = like.split('"').nth(11).unwrap();
    for (from, to, words) in [
        (r#""version":2"#, r#""version":3"#, "use a newer release"),
        (position, "9223372036854775807", "no event can follow it"),
        (r#""number":1,"#, r#""number":2147483647,"#, "number: is too large"),
        (like, "", "the end marker counts"),
        (like, &like.replace(liked, "5"), "the post 5 has no row"),
        (
            r#""type":"mute","user":"di""#,
            r#""type":"mute","user":"who""#,
            "no earlier row is the user who",
        ),
        (
            r#""type":"block","user":"di""#,
            r#""type":"block","user":"ana""#,
            "a block by ana stands beside",
        ),
        (r#""type":"block","user":"di""#, r#""type":"block","user":"bo""#, "target: is the user"),
        (r#""author_id":"bo""#, r#""author_id":"cy""#, "or another author"),
        (r#""visibility":"private""#, r#""visibility":"secret""#, "visibility: unknown variant"),
        (r#""data":{"b":[]}"#, r#""data":[]"#, "data: must be a JSON object"),
        (r#""id":"di""#, r#""id":"cy""#, "onstraint"),
    ] {
        refuse(dump.replacen(from, to, 1).as_bytes(), words);
    }
    assert_eq!(folder.run("export").lines().count(), 2);

    let saved = "\u{feff}".to_owned() + &dump.replace('\n', "\r\n\r\n");
    folder.write("dump", saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let small =
        folder.command("import dump dump").env("FANLINE_LIMITS_TEXT", "1").output().unwrap();
    assert!(small.stdout.starts_with(b"Restored"), "{small:?}");
    refuse(&dump.as_bytes()[..last], "no end marker");
    folder.write("dump", dump.replace("diary", "dairy"));
    assert!(folder.refuse("import dump dump").contains("needs an empty store"));
}

#[test]
pub fn a_dump_from_a_clock_that_was_a_year_ahead_is_restored() {
    let (source, folder) = (Folder::new(), Folder::new());
    let id: u64 = source.serve().user("ana").post("from the future").parse().unwrap();
    let a_year_on = Position::new(id + Position::at(365 * 86_400_000).get()).unwrap();
    let dump = source.run("export").replace(&id.to_string(), &a_year_on.to_string());
    let dates = [Position::new(id).unwrap(), a_year_on].map(|id| rfc_3339(id.unix_ms()));
    folder.write("dump", dump.replace(&dates[0], &dates[1]));
    folder.run("import dump dump");
    let server = folder.serve();
    server.user("ana").post("after the restore");
    let texts = server.user("ana").walk("/v1/feed/home?", "text");
    assert_eq!(texts, ["after the restore", "from the future"]);

    let created = server.user("ana").walk("/v1/feed/home?", "created_at");
    assert!(
        dates[0] <= created[0] && created[0] <= rfc_3339(Clock::system().now_ms()),
        "{created:?}"
    );
    assert_eq!(
        fields(&server.admin().get("/v1/admin/events"), "created_at").last(),
        Some(&created[0])
    );
    eventually(|| {
        server.log.lock().iter().any(|line| line.contains("the log is ahead of the clock"))
    });
    server.user("bo").done("DELETE /v1/me");
    let erased = lines(&folder.run("export")).into_iter().find(|line| line["id"] == "bo").unwrap();
    assert!(erased["erased_at"].as_str().unwrap() < &*dates[1], "{erased}");
    let copy = Folder::new();
    copy.write("dump", folder.run("export"));
    copy.run("import dump dump");
    assert_eq!(copy.serve().user("ana").walk("/v1/feed/home?", "created_at"), created);
}

#[test]
fn an_older_releases_folder_is_exported_and_left_as_it_is() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("fanline-data")).unwrap();
    let first = concat!(
        include_str!("../../../../src/store/sqlite/sql/001_initial.sql"),
        "PRAGMA application_id = 0x46616e6c; PRAGMA user_version = 1;",
        "INSERT INTO users (key, id) VALUES (1327217885, 'ana')"
    );
    rusqlite::Connection::open(folder.path("fanline-data/fanline.db"))
        .unwrap()
        .execute_batch(first)
        .unwrap();
    assert_eq!(lines(&folder.run("export"))[1]["id"], "ana");
    assert!(error_line(folder.as_operator("verify")).contains("older release"));
    assert_eq!(folder.query::<i64>("PRAGMA user_version"), [1]);
}
