//! Answers are compressed where the client asks.

use std::io::{Read, Write};
use std::net::TcpStream;

use flate2::read::GzDecoder;
use serde_json::json;

use super::process::{Folder, Server, stdout};

/// Returns the answer's head in lower case, and its body as it was sent.
fn get(server: &Server, path: &str, headers: &str) -> (String, Vec<u8>) {
    let (mut socket, mut answer) = (TcpStream::connect(&server.address).unwrap(), Vec::new());
    write!(socket, "GET {path} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n\r\n").unwrap();
    socket.read_to_end(&mut answer).unwrap();
    let body = answer.split_off(answer.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
    (String::from_utf8(answer).unwrap().to_lowercase(), body)
}

#[test]
fn a_page_is_the_same_in_each_encoding_that_the_client_accepts() {
    let folder = Folder::new();
    let server = folder.serve();
    (0..20).for_each(|n| drop(server.user("ana").post(&format!("post number {n}"))));
    let token = format!("Authorization: Bearer {}", stdout(folder.as_operator("token ana")));
    let ask =
        |path, accepted| get(&server, path, &format!("{token}\r\nAccept-Encoding: {accepted}"));
    let path = "/v1/users/ana/posts?limit=50";
    let (_, plain) = get(&server, path, &token);
    for (accepted, encoding) in [
        ("gzip", Some("gzip")),
        ("gzip, deflate, br, zstd", Some("zstd")),
        ("zstd;q=0.5, GZIP", Some("gzip")),
        ("gzip;q=0", None),
        ("br", None),
        ("", None),
    ] {
        let (head, body) = ask(path, accepted);
        let named = head.lines().find_map(|line| line.strip_prefix("content-encoding: "));
        assert!(
            named == encoding && head.contains(&format!("content-length: {}\r", body.len())),
            "{head}"
        );
        assert_eq!(body.len() < plain.len() / 5, encoding.is_some());
        let decoded = match encoding {
            Some("gzip") => std::io::read_to_string(GzDecoder::new(&*body)).unwrap().into_bytes(),
            Some(_) => zstd::decode_all(&*body).unwrap(),
            None => body,
        };
        assert_eq!(decoded, plain);
    }
    for too_small_or_large in ["/v1/me", "/docs/swagger-ui-bundle.js"] {
        assert!(!ask(too_small_or_large, "gzip").0.contains("content-encoding"));
    }
    let demanding = server.user("ana").header("Accept-Encoding", "br, identity;q=0");
    demanding.create(json!({ "text": "a write is never refused for this" })).expect(201);
}

#[test]
fn a_streams_events_are_not_held_back_and_compression_can_be_turned_off() {
    let folder = Folder::new();
    let server = folder.serve();
    let token = stdout(folder.as_operator("token ana --ttl 2s"));
    let (head, body) = get(
        &server,
        &format!("/v1/feed/home/stream?access_token={token}"),
        "Accept-Encoding: gzip",
    );
    assert!(
        !head.contains("content-encoding")
            && String::from_utf8(body).unwrap().contains("heartbeat")
    );

    let is_compressed = |server| {
        get(server, "/openapi.json", "Accept-Encoding: gzip").0.contains("content-encoding")
    };
    let other = Folder::new();
    let plain = other.serve_with(&[("FANLINE_HTTP_COMPRESSION", "false")]);
    assert!(is_compressed(&server) && !is_compressed(&plain));
}
