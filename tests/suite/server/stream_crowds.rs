//! Many streams, or wide ones, cost a bounded amount, and one event does not end them.

use std::time::Duration;

use super::operating::Scrape;
use super::process::{Folder, eventually};
use super::streams::Listener;

#[test]
fn after_a_reset_every_stream_is_told_and_goes_on() {
    // Twice as many as may wait for the store.
    const STREAMS: usize = 4_096;
    rlimit::increase_nofile_limit(STREAMS as u64 * 2).unwrap();
    let folder = Folder::new();
    let edges = (0..STREAMS).map(|n| format!("r{n} bo\n")).collect::<String>();
    folder.write("edges", edges);
    folder.run("import follows edges");
    let server = folder.serve_with(&[("FANLINE_OVERLOAD_HIGHEST_STEP", "3")]);
    let mut streams: Vec<_> =
        (0..STREAMS).map(|n| Listener::open(&server, &format!("r{n}"), "", "")).collect();
    streams.push(Listener::open(&server, "never mentioned", "", ""));

    server.admin().done("DELETE /v1/admin/timelines");
    streams.iter_mut().for_each(|stream| assert_eq!(stream.event().name, "reset"));
    server.user("never mentioned").done("PUT /v1/me/following/bo");
    let id = server.user("bo").post("hi");
    streams.iter_mut().for_each(|stream| assert_eq!(stream.event().data["post_id"], id));
    assert_eq!(Scrape::of(&server).sum("fanline_stream_failures_total"), 0.0);
}

#[test]
pub fn the_stream_of_a_user_who_was_never_mentioned_does_not_poll_the_store() {
    let folder = Folder::new();
    let server = folder.serve();
    let bo = server.user("bo");
    bo.post("known");
    let mut streams = ["ana", "cy", "di"].map(|id| Listener::open(&server, id, "", ""));
    let lookups = || Scrape::of(&server).sum("fanline_cache_lookups_total cache=users result=miss");
    let before = lookups();
    for n in 0..25 {
        bo.post("before they follow");
        server.user(&format!("newcomer{n}")).post("hi");
        std::thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(lookups(), before);

    server.user("ana").done("PUT /v1/me/following/bo");
    bo.post("after she follows");
    assert_eq!(streams[0].event().data["text"], "after she follows");
    // Setting a mode mentions a user without an event.
    server.admin().send("PUT /v1/admin/authors/cy/mode", r#"{"mode": "pull"}"#).expect(200);
    for (id, stream) in ["di", "cy"].into_iter().zip(streams[1..].iter_mut().rev()) {
        server.user(id).post("their first");
        assert_eq!(stream.event().data["text"], "their first");
    }
}

#[test]
fn the_followees_of_all_streams_share_a_budget() {
    let folder = Folder::new();
    folder.write("edges", (0..5_000).map(|n| format!("wide a{n}\n")).collect::<String>());
    folder.run("import follows edges");
    // Room for two of the wide reader's streams, and for ten accounts more.
    let server = folder.serve_with(&[("FANLINE_STREAM_MEMORY", &(10_012 * 28).to_string())]);
    let held = || Scrape::of(&server).sum("fanline_memory_bytes part=streams");
    let wide = [(); 2].map(|()| Listener::open(&server, "wide", "", ""));
    assert_eq!(held(), 10_002.0 * 28.0);
    server.user("wide").call("GET /v1/feed/home/stream").problem(
        503,
        "overloaded",
        "stream.memory",
    );

    server.user("ana").post("known");
    let mut growing = Listener::open(&server, "ana", "", "");
    (0..10).for_each(|n| server.user("ana").done(&format!("PUT /v1/me/following/a{n}")));
    assert!(std::iter::from_fn(|| growing.block()).all(|block| block.is_none()));
    assert_eq!(Scrape::of(&server).sum("fanline_stream_failures_total cause=memory"), 1.0);
    drop(wide);
    eventually(|| held() == 0.0);
}
