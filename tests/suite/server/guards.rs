//! What lets the server face the internet: rate limits, CORS, timeouts and bounds.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use jsonwebtoken::Algorithm;
use serde_json::json;

use super::client::{Client, sign};
use super::docs::openapi;
use super::operating::Scrape;
use super::process::{Folder, SECRET, Server, eventually};

fn open(server: &Server, bytes: &str) -> TcpStream {
    open_as(server, "ana", bytes)
}

/// Sends the beginning of a request. `{token}` stands for an `Authorization` header.
fn open_as(server: &Server, user: &str, bytes: &str) -> TcpStream {
    let token = sign(Algorithm::HS256, SECRET, &json!({ "sub": user, "exp": u32::MAX }));
    let mut stream = TcpStream::connect(&server.address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let bytes = bytes.replace("{token}", &format!("Host: x\r\nAuthorization: Bearer {token}"));
    stream.write_all(bytes.as_bytes()).unwrap();
    stream
}

/// All that arrives until the server closes the connection.
fn rest_of(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn each_class_of_request_has_its_own_limit_for_each_user() {
    let folder = Folder::new();
    let classes = [
        ("posts", "POST /v1/posts", r#"{"text":"hi"}"#),
        ("edits", "DELETE /v1/posts/1", ""),
        ("follows", "PUT /v1/me/blocks/like", ""),
        ("likes", "DELETE /v1/posts/1/like", ""),
        ("reads", "GET /v1/feed/home", ""),
    ];
    let variables =
        classes.map(|(class, ..)| format!("FANLINE_LIMITS_{}_PER_MINUTE", class.to_uppercase()));
    let server = folder.serve_with(&variables.each_ref().map(|name| (name.as_str(), "2")));
    let (ana, backend) = (server.user("ana"), server.admin().header("Fanline-User", "ana"));
    for (class, route, body) in classes {
        for client in [&ana, &backend, &backend, &backend, &ana, &server.user("bo")] {
            assert!(client.send(route, body).status < 300, "{route}");
        }
        let refusal = ana.send(route, body);
        let seconds: u32 = refusal.headers["retry-after"].to_str().unwrap().parse().unwrap();
        assert!((1..=60).contains(&seconds));
        refusal.problem(429, "rate_limited", &format!("limits.{class}_per_minute"));
    }
    assert_eq!(backend.get("/v1/me")["post_count"], 5);
}

#[test]
fn browsers_get_in_only_from_the_allowed_origins() {
    for (setting, allowed) in [
        (None, None),
        (Some("https://other.test"), None),
        (Some("https://other.test, https://app.test"), Some("https://app.test")),
        (Some("*"), Some("*")),
    ] {
        let folder = Folder::new();
        let server =
            folder.serve_with(setting.map(|it| ("FANLINE_HTTP_ALLOWED_ORIGINS", it)).as_slice());
        let page = Client::anonymous(&server.address).header("Origin", "https://app.test");
        let preflight =
            page.header("Access-Control-Request-Method", "PATCH").call("OPTIONS /v1/me");
        let error = page.call("GET /v1/me");
        for answer in [&preflight, &error] {
            let origin = answer.headers.get("access-control-allow-origin");
            assert_eq!(origin.map(|origin| origin.to_str().unwrap()), allowed);
            assert!(!answer.headers.contains_key("access-control-allow-credentials"));
        }
        if allowed.is_some() {
            let headers =
                format!("{} {:?} {:?}", preflight.status, preflight.headers, error.headers);
            for word in ["200 ", "PATCH", "authorization", "idempotency-key", "retry-after"] {
                assert!(headers.contains(word), "{word} in {headers}");
            }
        }
    }
}

#[test]
fn large_and_slow_bodies_are_cut_off() {
    let folder = Folder::new();
    let server =
        folder.serve_with(&[("FANLINE_LIMITS_BODY", "100"), ("FANLINE_HTTP_BODY_TIMEOUT", "1s")]);
    let chunk = format!("Transfer-Encoding: chunked\r\n\r\n65\r\n{}\r\n", " ".repeat(101));
    for (rest, code) in [
        ("Content-Length: 1000000000\r\n\r\n", "body_too_large"),
        (&chunk, "body_too_large"),
        ("Content-Length: 50\r\n\r\n{", "request_timeout"),
    ] {
        let head = "POST /v1/posts HTTP/1.1\r\nConnection: close\r\n{token}";
        let answer = rest_of(open(&server, &format!("{head}\r\n{rest}")));
        assert!(answer.contains(code), "{answer}");
    }
}

#[test]
fn an_unfinished_head_is_cut_off_and_an_idle_connection_is_not() {
    let folder = Folder::new();
    let server = folder
        .serve_with(&[("FANLINE_HTTP_HEADER_TIMEOUT", "1s"), ("FANLINE_HTTP_IDLE_TIMEOUT", "1h")]);
    let mut idle = open(&server, "GET /healthz HTTP/1.1\r\n\r\n");
    for slow in ["", "GET /healthz HTTP/1.1\r\nHost"] {
        assert_eq!(rest_of(open(&server, slow)), "");
    }
    idle.write_all(b"GET /healthz HTTP/1.1\r\n\r\n").unwrap();
    eventually(|| {
        let mut answers = [0; 1_024];
        let length = idle.peek(&mut answers).unwrap();
        String::from_utf8_lossy(&answers[..length]).matches("\"ok\"").count() == 2
    });
    idle.write_all(b"GET /hea").unwrap();
    assert_eq!(rest_of(idle).matches("200 OK").count(), 2);
}

#[test]
fn past_the_bound_on_connections_a_client_is_told_so() {
    let folder = Folder::new();
    let server = folder.serve_with(&[
        ("FANLINE_HTTP_MAX_CONNECTIONS", "2"),
        ("FANLINE_HTTP_HEADER_TIMEOUT", "1h"),
        ("FANLINE_HTTP_ALLOWED_ORIGINS", "*"),
    ]);
    let held = [open(&server, ""), open(&server, "")];
    let ask = || Client::anonymous(&server.address).call("GET /healthz");
    assert_eq!(ask().headers["access-control-allow-origin"], "*");
    ask().problem(503, "overloaded", "http.max_connections");
    drop(held);
    eventually(|| ask().status == 200);
}

#[test]
fn idle_connections_make_room_for_other_clients() {
    let folder = Folder::new();
    let server = folder
        .serve_with(&[("FANLINE_HTTP_MAX_CONNECTIONS", "20"), ("FANLINE_HTTP_IDLE_TIMEOUT", "1h")]);
    let _idle = [(); 20].map(|()| {
        let mut connection = open(&server, "GET /v1/me HTTP/1.1\r\n{token}\r\n\r\n");
        connection.read_exact(&mut [0]).unwrap();
        connection
    });
    eventually(|| server.user("bo").call("GET /v1/me").status == 200);
}

#[test]
fn a_client_that_reads_no_answer_loses_its_place() {
    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_HTTP_IDLE_TIMEOUT", "1s")]);
    // Far more than the sockets' buffers hold.
    let mut deaf = open(&server, &"GET /docs/swagger-ui-bundle.js HTTP/1.1\r\n\r\n".repeat(100));
    eventually(|| deaf.write_all(b"\r\n").is_err());
}

#[test]
fn large_bodies_in_transit_share_a_budget_and_small_ones_go_on() {
    let folder = Folder::new();
    let server = folder
        .serve_with(&[("FANLINE_HTTP_BUFFERS", "1MiB"), ("FANLINE_HTTP_ALLOWED_ORIGINS", "*")]);
    let ana = server.user("ana");
    for _ in 0..50 {
        ana.post(&"🚀".repeat(5_000));
    }
    let large = || ana.call("GET /v1/feed/home?limit=50");
    let hoarders = [
        "GET /v1/users/ana/posts?limit=50 HTTP/1.1\r\n{token}\r\n\r\n".repeat(50),
        "POST /v1/posts HTTP/1.1\r\n{token}\r\nContent-Length: 100000\r\n\r\n{".into(),
    ];
    for request in hoarders {
        eventually(|| large().status == 200);
        // A hoarder that meets another large answer is refused itself, so try until one holds on.
        let mut held = Vec::new();
        eventually(|| {
            held.push(open_as(&server, &format!("hoarder{}", held.len()), &request));
            let answer = large();
            assert_eq!(answer.headers["access-control-allow-origin"], "*");
            answer.status == 503 && answer.text.contains("http.buffers")
        });
        ana.get("/v1/feed/home?limit=1");
    }
    eventually(|| large().status == 200);
}

#[test]
fn a_user_who_reads_and_finishes_nothing_is_the_only_one_refused() {
    let folder = Folder::new();
    // A debug build on a slow machine takes so long over these pages that it would count itself overloaded.
    let server = folder.serve_with(&[("FANLINE_OVERLOAD_DELAY", "10s")]);
    let media = vec![
        json!({ "ref": "x".repeat(2_000), "alt": "x".repeat(2_000), "type": "x".repeat(2_000) });
        16
    ];
    for _ in 0..50 {
        server.user("author").publish(json!({ "text": "🚀".repeat(5_000), "media": media }));
    }
    let page = "GET /v1/users/author/posts?limit=50";
    let unread = format!("{page} HTTP/1.1\r\n{{token}}\r\n\r\n").repeat(4);
    let unfinished = "POST /v1/posts HTTP/1.1\r\n{token}\r\nContent-Length: 130000\r\n\r\n{";
    let mut held: Vec<_> = (0..30).map(|_| open(&server, &unread)).collect();
    held.iter().for_each(|socket| assert_eq!(socket.peek(&mut [0]).unwrap(), 1));
    held.extend((0..30).map(|_| open(&server, unfinished)));

    eventually(|| server.user("ana").call(page).status != 200);
    server.user("bo").call(page).expect(200);
    server.user("bo").publish(json!({ "media": media }));
    server.user("ana").call(page).problem(429, "rate_limited", "http.buffers");
    server.user("ana").get("/v1/me");
    drop(held);
    eventually(|| Scrape::of(&server).sum("fanline_memory_bytes part=buffers") == 0.0);
    server.user("ana").call(page).expect(200);
}

#[test]
fn a_write_that_takes_no_fields_refuses_any() {
    let folder = Folder::new();
    let server = folder.serve();
    let (admin, post) = (server.admin(), server.user("bo").post("hi"));
    let position = || admin.get("/v1/admin/status")["log_position"].take();
    let (before, mut checked) = (position(), 0);
    for (path, methods) in openapi(&server)["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            if method != "get" && operation.get("requestBody").is_none() {
                let path = path.replace("{id}", &post).replace("{user}", "bo");
                let route = format!("{} {path}", method.to_uppercase());
                admin.send(&route, r#"{"emoji": "🎉"}"#).problem(400, "invalid_request", "emoji");
                checked += 1;
            }
        }
    }
    assert!(checked >= 20 && position() == before);
    for nothing in ["", "{}", "null", " { }\n"] {
        admin.send(&format!("PUT /v1/posts/{post}/like"), nothing).expect(204);
    }
}

#[test]
fn a_connection_ends_only_when_a_body_is_left_unread() {
    let folder = Folder::new();
    let server = folder.serve();
    for (client, closes) in
        [(server.user("ana"), false), (Client::anonymous(&server.address), true)]
    {
        let refusal = client.create(json!({ "unknown": 1 }));
        assert_eq!(refusal.headers.contains_key("connection"), closes, "{refusal:?}");
    }
}
