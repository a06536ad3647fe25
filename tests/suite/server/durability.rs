use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use jsonwebtoken::Algorithm;
use serde_json::json;

use super::client::{Client, fields, sign};
use super::process::{Folder, SECRET, eventually};

const WRITERS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

/// Posts until the server is gone. Returns the ids and texts that it acknowledged.
fn write_until_cut_off(
    client: &Client,
    prefix: &str,
    total: &AtomicUsize,
) -> Vec<(String, String)> {
    let attempts = (0..).map(|n| format!("{prefix} {n}")).map_while(|text| {
        let answer = client.try_send("POST /v1/posts", json!({ "text": text }).to_string()).ok()?;
        total.fetch_add(1, Relaxed);
        Some((answer.expect(201)["post_id"].as_str().unwrap().to_owned(), text))
    });
    attempts.collect()
}

#[test]
fn kill_9_loses_no_acknowledged_post() {
    let folder = Folder::new();
    let mut acknowledged = BTreeMap::new();
    for round in 0..4 {
        let server = folder.serve_with(&[("FANLINE_LIMITS_POSTS_PER_MINUTE", "0")]);
        for writer in WRITERS {
            server.user("ana").done(&format!("PUT /v1/me/following/{writer}"));
        }
        let total = &AtomicUsize::new(0);
        std::thread::scope(|scope| {
            let writers = WRITERS.map(|writer| {
                let client = server.user(writer);
                scope.spawn(move || {
                    write_until_cut_off(&client, &format!("{writer} {round}"), total)
                })
            });
            eventually(|| total.load(Relaxed) > 150);
            drop(server);
            acknowledged.extend(writers.into_iter().flat_map(|writer| writer.join().unwrap()));
        });
    }

    let server = folder.serve();
    let walk = |field| server.user("ana").walk("/v1/feed/home?limit=50", field);
    let feed: BTreeMap<_, _> = walk("post_id").into_iter().zip(walk("text")).collect();
    for (id, text) in &acknowledged {
        assert_eq!(feed.get(id), Some(text));
    }
    // Nothing is half applied: the counts and the log agree with the posts.
    let count = |author: &String| server.user(author).get("/v1/me")["post_count"].as_u64().unwrap();
    let authors = folder.query::<String>("SELECT id FROM users");
    assert_eq!(authors.iter().map(count).sum::<u64>(), feed.len() as u64);
    let logged = folder.query::<i64>("SELECT count(*) FROM log WHERE kind LIKE 'post%'");
    assert_eq!(logged, [feed.len() as i64]);
    assert_eq!(folder.query::<String>("PRAGMA integrity_check"), ["ok"]);
}

/// The model test interleaves at awaits. This one has real threads, which interleave anywhere.
#[test]
fn a_poller_beside_writers_sees_every_post_once() {
    let folder = Folder::new();
    let server = folder.serve_with(&[
        ("FANLINE_LIMITS_READS_PER_MINUTE", "0"),
        ("FANLINE_TIMELINES_CAP", "16"),
        ("FANLINE_CACHE_POSTS", "8KiB"),
    ]);
    let (ana, admin) = (server.user("ana"), server.admin());
    for writer in WRITERS {
        ana.done(&format!("PUT /v1/me/following/{writer}"));
    }
    admin.send("PUT /v1/admin/authors/a/mode", r#"{"mode":"pull"}"#).expect(200);
    std::thread::scope(|scope| {
        let writers = WRITERS.map(|writer| {
            let client = server.user(writer);
            scope.spawn(move || (0..60).map(|_| client.post("hi")).collect::<Vec<_>>())
        });
        let (mut seen, mut since) = (Vec::new(), "0".to_owned());
        for poll in 0.. {
            let is_last = writers.iter().all(|writer| writer.is_finished());
            let mut page = ana.get(&format!("/v1/feed/home?limit=3&since_id={since}"));
            since = page["newest_id"].as_str().unwrap().into();
            seen.extend(fields(&page, "post_id"));
            while let Some(cursor) = page["next_cursor"].as_str() {
                page = ana.get(&format!("/v1/feed/home?limit=20&cursor={cursor}"));
                seen.extend(fields(&page, "post_id"));
            }
            if is_last {
                break;
            } else if poll % 10 == 9 {
                admin.done("DELETE /v1/admin/timelines");
            }
        }
        let mut written: Vec<_> =
            writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect();
        written.sort();
        seen.sort();
        assert_eq!(seen, written);
    });
}

#[test]
fn sigterm_lets_a_request_in_progress_finish() {
    let folder = Folder::new();
    let mut server = folder.serve();
    let token = sign(Algorithm::HS256, SECRET, &json!({ "sub": "ana", "exp": u32::MAX }));
    let mut stream = TcpStream::connect(&server.address).unwrap();
    let head = "POST /v1/posts HTTP/1.1\r\nHost: x\r\nContent-Length: 13\r\nExpect: 100-continue";
    write!(stream, "{head}\r\nAuthorization: Bearer {token}\r\n\r\n").unwrap();
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();

    server.process.terminate();
    eventually(|| TcpStream::connect(&server.address).is_err());
    stream.write_all(br#"{"text":"hi"}"#).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 201"), "{answer}");
    assert!(server.process.0.wait().unwrap().success());
}
