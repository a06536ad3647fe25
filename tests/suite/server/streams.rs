use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use jsonwebtoken::{Algorithm, get_current_timestamp};
use serde_json::{Value, json};

use super::client::{Client, sign};
use super::operating::Scrape;
use super::process::{Folder, SECRET, Server, eventually};

const PATH: &str = "/v1/feed/home/stream";

/// It asks in HTTP/1.0, so that the body has no chunks.
pub struct Listener {
    socket: BufReader<TcpStream>,
    pub last_id: String,
}

pub struct Told {
    pub name: String,
    pub data: Value,
}

impl Listener {
    fn with_token(
        server: &Server,
        (user, seconds): (&str, u64),
        query: &str,
        last_id: &str,
    ) -> Self {
        let token = sign(
            Algorithm::HS256,
            SECRET,
            &json!({ "sub": user, "exp": get_current_timestamp() + seconds }),
        );
        let mut socket = TcpStream::connect(&server.address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        write!(
            socket,
            "GET {PATH}?access_token={token}&{query} HTTP/1.0\r\nLast-Event-ID: {last_id}\r\n\r\n"
        )
        .unwrap();
        let (mut socket, mut head) = (BufReader::new(socket), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert!(socket.read_line(&mut head).unwrap() > 0);
        }
        assert!(head.contains(" 200 ") && head.contains("text/event-stream"), "{head}");
        Self { socket, last_id: last_id.into() }
    }

    pub fn open(server: &Server, user: &str, query: &str, last_id: &str) -> Self {
        Self::with_token(server, (user, 3_600), query, last_id)
    }

    /// `None` at the end, and `Some(None)` for a heartbeat.
    pub fn block(&mut self) -> Option<Option<Told>> {
        let mut block = String::new();
        while !block.ends_with("\n\n") {
            self.socket.read_line(&mut block).ok().filter(|&read| read > 0)?;
        }
        let field = |name| block.lines().find_map(|line| line.strip_prefix(name));
        self.last_id = field("id: ").unwrap().into();
        let told = |(name, data): (&str, _)| Told {
            name: name.into(),
            data: serde_json::from_str(data).unwrap(),
        };
        Some(field("event: ").zip(field("data: ")).map(told))
    }

    pub fn event(&mut self) -> Told {
        std::iter::repeat_with(|| self.block().expect("the stream has ended"))
            .flatten()
            .next()
            .unwrap()
    }

    /// Each as its name and its text or id, up to a post that says `end`.
    pub fn until_end(&mut self) -> Vec<String> {
        let brief = |Told { name, data }| {
            format!(
                "{name} {}",
                data["text"].as_str().or(data["post_id"].as_str()).unwrap_or_default()
            )
        };
        std::iter::repeat_with(|| brief(self.event())).take_while(|it| it != "post end").collect()
    }
}

#[test]
pub fn a_stream_tells_what_the_feed_would_show_and_nothing_else() {
    let folder = Folder::new();
    let server = folder.serve();
    let [ana, bo, cy, di, star] = ["ana", "bo", "cy", "di", "star"].map(|id| server.user(id));
    let mut stream = Listener::open(&server, "ana", "", "");
    ["bo", "di", "star"].iter().for_each(|id| ana.done(&format!("PUT /v1/me/following/{id}")));
    ana.done("PUT /v1/me/mutes/di");
    server.admin().send("PUT /v1/admin/authors/star/mode", r#"{"mode": "pull"}"#).expect(200);
    server.admin().done("POST /v1/admin/fanout/pause");
    let first = bo.post("two\nlines");
    let told = stream.event();
    assert_eq!(
        (&*told.name, &stream.last_id, &told.data),
        ("post", &first, &ana.get("/v1/feed/home")["items"][0])
    );

    let edit = |client: &Client, id: &str, change| {
        client.patch(&format!("/v1/posts/{id}"), change).expect(200)
    };
    let delete = |client: &Client, id: &str| client.done(&format!("DELETE /v1/posts/{id}"));
    let mut expect = |expected: &[&str]| {
        ana.post("end");
        assert_eq!(stream.until_end(), expected);
    };
    let own = ana.publish(json!({ "text": "own", "visibility": "private" }));
    star.post("pulled");
    let strangers = cy.post("a stranger's");
    for (author, id) in [
        (&bo, bo.publish(json!({ "text": "secret", "visibility": "private" }))),
        (&bo, bo.publish(json!({ "text": "to a stranger", "reply_to": strangers }))),
        (&di, di.post("muted")),
        (&cy, strangers),
    ] {
        edit(author, &id, json!({ "text": "edited" }));
        edit(author, &id, json!({ "visibility": "private" }));
        delete(author, &id);
    }
    expect(&["post own", "post pulled"]);
    edit(&bo, &first, json!({ "text": "edited" }));
    expect(&["update edited"]);
    let since = server.admin().get("/v1/admin/status")["log_position"].as_str().unwrap().to_owned();
    edit(&bo, &first, json!({ "visibility": "private" }));
    edit(&bo, &first, json!({ "text": "secret", "visibility": "private" }));
    expect(&[&format!("delete {first}")]);
    edit(&bo, &first, json!({ "text": "back", "visibility": "followers" }));
    expect(&["update back"]);
    let replayed = Listener::open(&server, "ana", &format!("since_id={since}"), "").until_end();
    assert_eq!(replayed, ["update back"; 2]);
    delete(&bo, &first);
    delete(&ana, &own);
    expect(&[&format!("delete {first}"), &format!("delete {own}")]);
    ana.done("PUT /v1/me/following/cy");
    bo.done("PUT /v1/me/blocks/ana");
    bo.post("blocked");
    cy.post("followed");
    expect(&["post followed"]);
}

#[test]
pub fn it_resumes_after_a_restart_and_says_when_too_much_was_missed() {
    let folder = Folder::new();
    let settings = [("FANLINE_STREAM_BACKLOG", "4")];
    let mut server = folder.serve_with(&settings);
    server.user("ana").done("PUT /v1/me/following/bo");
    let old = server.user("bo").post("old");
    let mut stream = Listener::open(&server, "ana", "", "");
    server.process.terminate();
    assert!(std::iter::from_fn(|| stream.block()).all(|block| block.is_none()));
    assert!(server.process.0.wait().unwrap().success());
    let server = folder.serve_with(&settings);
    let bo = server.user("bo");
    bo.post("new");
    bo.done(&format!("DELETE /v1/posts/{old}"));
    bo.post("end");
    let missed = ["post new".to_owned(), format!("delete {old}")];
    assert_eq!(Listener::open(&server, "ana", "since_id=0", &old).until_end(), missed);
    assert_eq!(Listener::open(&server, "ana", &format!("since_id={old}"), "").until_end(), missed);

    let mut open = Listener::open(&server, "ana", "", "");
    server.admin().done("DELETE /v1/admin/timelines");
    assert_eq!(open.event().name, "reset");
    assert_eq!(Listener::open(&server, "ana", "since_id=0", "").until_end(), missed);
    let after_reset = open.last_id.clone();
    for n in 0..5 {
        bo.post(&n.to_string());
        assert_eq!(open.event().data["text"], n.to_string());
    }
    for (query, last_id) in
        [("", &*old), ("", &after_reset), ("since_id=0", ""), ("", "9000000000000000000")]
    {
        let mut stream = Listener::open(&server, "ana", query, last_id);
        assert_eq!(stream.event().name, "reset");
        bo.post("end");
        assert_eq!(stream.until_end(), [""; 0]);
    }
    bo.header("Last-Event-ID", "x").call(&format!("GET {PATH}")).problem(
        400,
        "invalid_request",
        "Last-Event-ID",
    );
}

#[test]
fn below_a_full_tail_a_page_and_a_stream_get_all_that_they_missed() {
    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_CACHE_TAIL_EVENTS", "2")]);
    let ana = server.user("ana");
    let old = ana.post("old");
    ana.done(&format!("DELETE /v1/posts/{old}"));
    ["one", "two", "end"].iter().for_each(|text| drop(ana.post(text)));
    let missed = [&format!("delete {old}"), "post one", "post two"];
    assert_eq!(Listener::open(&server, "ana", "", &old).until_end(), missed);
    let mut from_a_page = Listener::open(&server, "ana", &format!("since_id={old}"), "");
    assert_eq!(from_a_page.until_end(), missed);
}

#[test]
pub fn a_followee_who_is_erased_or_suspended_resets_it_once() {
    let folder = Folder::new();
    let server = folder.serve();
    let (ana, admin) = (server.user("ana"), server.admin());
    ["bo", "cy", "di"].iter().for_each(|id| ana.done(&format!("PUT /v1/me/following/{id}")));
    ana.done("PUT /v1/me/mutes/di");
    let mut open = Listener::open(&server, "ana", "", "");
    let [bo, ..] = ["bo", "cy", "di", "stranger"].map(|id| server.user(id).post("hi"));
    let mut since = ana.post("end");
    open.until_end();
    for (id, erases, resets) in
        [("di", false, 0), ("stranger", true, 0), ("cy", false, 1), ("bo", true, 1)]
    {
        if erases {
            server.user(id).done("DELETE /v1/me");
            eventually(|| {
                let events = admin.get(&format!("/v1/admin/events?after={since}"));
                events["items"].as_array().unwrap().iter().any(|it| it["type"] == "erased")
            });
        } else {
            admin.done(&format!("PUT /v1/admin/users/{id}/suspension"));
        }
        let mut resumed = Listener::open(&server, "ana", "", &since);
        let mut from_a_page = Listener::open(&server, "ana", &format!("since_id={since}"), "");
        since = ana.post("end");
        for stream in [&mut open, &mut resumed, &mut from_a_page] {
            let mut told = stream.until_end();
            told.retain(|it| *it != format!("delete {bo}"));
            assert_eq!(told, vec!["reset "; resets], "{id}");
        }
    }
}

/// On a busy server, a quiet feed's newest post is older than anything that the log still has.
#[test]
pub fn a_page_whose_newest_post_is_older_than_the_log_hears_of_what_happened_since() {
    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_LOG_RETENTION", "100ms")]);
    ["bo", "cy"]
        .iter()
        .for_each(|id| server.user("ana").done(&format!("PUT /v1/me/following/{id}")));
    server.user("cy").post("of a suspended account");
    let newest = server.user("bo").post("deleted");
    server.user("bo").post("from before the log");
    eventually(|| server.admin().get("/v1/admin/events")["items"] == json!([]));
    drop(server);

    let server = folder.serve();
    server.user("bo").done(&format!("DELETE /v1/posts/{newest}"));
    server.admin().done("PUT /v1/admin/users/cy/suspension");
    server.admin().done("DELETE /v1/admin/timelines");
    server.user("bo").post("end");
    let told = Listener::open(&server, "ana", &format!("since_id={newest}"), "").until_end();
    assert_eq!(told, ["post from before the log", &format!("delete {newest}"), "reset "]);
}

#[test]
fn an_event_has_no_character_that_any_client_takes_for_a_line_end() {
    let folder = Folder::new();
    let server = folder.serve();
    let text = "a\u{2028}b\u{2029}c\u{85}d";
    server.user("ana").patch("/v1/me", json!({ "name": text })).expect(200);
    server.user("ana").publish(json!({ "text": text, "data": { text: text } }));
    let stream = Listener::open(&server, "ana", "since_id=0", "");
    let line =
        stream.socket.lines().map(Result::unwrap).find(|it| it.starts_with("data: ")).unwrap();
    assert!(line.is_ascii(), "{line}");
    let item: Value = serde_json::from_str(&line["data: ".len()..]).unwrap();
    assert_eq!([&item["text"], &item["author"]["name"], &item["data"][text]], [text; 3]);
}

#[test]
fn one_user_can_take_neither_all_places_nor_the_memory() {
    let folder = Folder::new();
    let server = folder.serve_with(&[
        ("FANLINE_STREAM_PER_USER", "2"),
        ("FANLINE_LIMITS_TEXT", "1000000"),
        ("FANLINE_LIMITS_BODY", "2MiB"),
    ]);
    let ana = server.user("ana");
    let ids: Vec<_> = (0..40).map(|_| ana.post(&"x".repeat(500_000))).collect();
    let [mut first, second] = [(); 2].map(|()| Listener::open(&server, "ana", "since_id=0", ""));
    ana.call(&format!("GET {PATH}")).problem(429, "rate_limited", "stream.per_user");
    drop((Listener::open(&server, "bo", "", ""), second));
    eventually(|| Scrape::of(&server).sum("fanline_open_streams") == 1.0);
    let _third = Listener::open(&server, "ana", "", "");
    let held = || Scrape::of(&server).sum("fanline_memory_bytes part=buffers");
    eventually(|| (500_000.0..1_100_000.0).contains(&held()));
    ids.iter().for_each(|id| assert_eq!(first.event().data["post_id"], **id));
    eventually(|| held() == 0.0);
}

#[test]
fn it_outlasts_the_idle_timeout_and_ends_with_its_token_which_is_never_logged() {
    let folder = Folder::new();
    let server = folder.serve_with(&[
        ("FANLINE_HTTP_IDLE_TIMEOUT", "1500ms"),
        ("FANLINE_STREAM_HEARTBEAT", "100ms"),
        ("FANLINE_STREAM_MAX_OPEN", "1"),
        ("FANLINE_LOGGING_REQUESTS", "all"),
    ]);
    let (began, mut stream) =
        (get_current_timestamp(), Listener::with_token(&server, ("ana", 4), "", ""));
    server.user("bo").call(&format!("GET {PATH}")).problem(503, "overloaded", "stream.max_open");
    assert!(std::iter::from_fn(|| stream.block()).count() > 2);
    assert!(get_current_timestamp() >= began + 4);
    drop(Listener::open(&server, "ana", "", ""));
    eventually(|| Scrape::of(&server).sum("fanline_open_streams") == 0.0);
    let log = server.log.lock().concat();
    assert!(log.contains(PATH) && !log.contains("eyJ"));
    let token = sign(Algorithm::HS256, SECRET, &json!({ "sub": "ana", "exp": began + 3_600 }));
    Client::anonymous(&server.address)
        .call(&format!("GET /v1/feed/home?access_token={token}"))
        .expect(401);
}

#[test]
fn a_client_that_does_not_read_gets_a_reset_in_place_of_a_backlog() {
    let folder = Folder::new();
    let server = folder.serve_with(&[
        ("FANLINE_STREAM_BACKLOG", "5"),
        ("FANLINE_LIMITS_TEXT", "1000000"),
        ("FANLINE_LIMITS_BODY", "2MiB"),
    ]);
    let ana = server.user("ana");
    ana.post("known");
    let mut stream = Listener::open(&server, "ana", "", "");
    let ids: Vec<_> = (0..40).map(|_| ana.post(&"x".repeat(500_000))).collect();
    let told = std::iter::repeat_with(|| stream.event()).take_while(|it| it.name != "reset");
    let told: Vec<_> = told.map(|it| it.data["post_id"].as_str().unwrap().to_owned()).collect();
    assert!(ids.starts_with(&told) && told.len() < 35);
    ana.post("end");
    assert_eq!(stream.until_end(), [""; 0]);
}

#[test]
fn the_page_and_all_that_it_names_come_from_the_binary_under_a_strict_policy() {
    let folder = Folder::new();
    let server = folder.serve();
    let client = Client::anonymous(&server.address);
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/web/src")).unwrap();
    for file in files.map(Result::unwrap) {
        let path = format!("GET /web/{}", file.file_name().display()).replace("web/index.html", "");
        let answer = client.call(&path);
        let settings =
            r#"<html data-max-text="5000" data-max-name="200" data-heartbeat-ms="15000""#;
        let expected = std::fs::read_to_string(file.path()).unwrap().replace("<html", settings);
        assert_eq!(answer.text, expected, "{path}");
        assert!(
            answer.headers["content-security-policy"]
                .as_bytes()
                .starts_with(b"default-src 'none'; script-src 'self';")
        );
    }
}
