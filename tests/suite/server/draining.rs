//! `http.drain`.

use std::time::{Duration, Instant};

use super::client::Client;
use super::process::{Folder, eventually};

#[test]
fn a_draining_node_is_unready_and_still_serves_until_a_second_signal() {
    let folder = Folder::new();
    let mut server = folder.serve_with(&[("FANLINE_HTTP_DRAIN", "10m")]);
    let balancer = Client::anonymous(&server.address);
    balancer.get("/readyz");
    server.process.terminate();
    eventually(|| balancer.call("GET /readyz").json["code"] == "draining");
    balancer.get("/healthz");
    server.user("ana").post("on a new connection");
    server.process.terminate();
    eventually(|| server.process.0.try_wait().unwrap().is_some_and(|status| status.success()));
}

#[test]
fn it_stops_by_itself_once_the_time_has_passed() {
    let folder = Folder::new();
    let (mut server, began) = (folder.serve_with(&[("FANLINE_HTTP_DRAIN", "1s")]), Instant::now());
    server.process.terminate();
    assert!(
        server.process.0.wait().unwrap().success() && began.elapsed() >= Duration::from_secs(1)
    );
}
