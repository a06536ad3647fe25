//! Ranking on several nodes, and with a ranker behind TLS.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use fanline_testbed::{Certificates, Ranker};
use serde_json::json;

use super::deployment::Deployment;
use crate::server::process::{Folder, Running, eventually};
use crate::server::ranking::{RANKED, after, numbered_posts, roll_out, status, summary};

fn with_ranker(deployment: &mut Deployment) -> Ranker {
    let ranker = Ranker::start().unwrap();
    deployment.set("FANLINE_RANKING_URL", ranker.url());
    deployment.set("FANLINE_RANKING_BUDGET", "10s");
    ranker
}

#[test]
#[ignore = "needs servers"]
fn a_cursor_and_a_change_of_the_rollout_hold_on_every_node() {
    let (mut deployment, _redis) = Deployment::with_redis();
    let ranker = with_ranker(&mut deployment);
    let [one, two] = deployment.two_nodes();
    numbered_posts(&one, 5);
    let first = one.user("ana").get(&format!("{RANKED}&limit=2"));
    for (mode, rest) in [("off", "5 4 3: chronological"), ("on", "3 4 5: ranked")].repeat(10) {
        roll_out(&one, json!({ "mode": mode }));
        assert_eq!(summary(&after(&two.user("ana"), &first, "")), rest);
    }
    assert_eq!(ranker.heard().calls, 1);
}

#[test]
#[ignore = "needs servers"]
fn a_stale_node_answers_a_ranked_read_whenever_it_can_answer_a_chronological_one() {
    let (mut deployment, _redis) = Deployment::with_redis();
    deployment.set("FANLINE_FEED_STALE_AFTER", "1s");
    let (_ranker, writer) = (with_ranker(&mut deployment), deployment.node());
    numbered_posts(&writer, 10);
    let node = deployment.node();
    eventually(|| node.user("ana").get("/v1/feed/home?limit=2")["source"] == "precomputed");
    deployment.postgres.crash();
    let page = node.user("ana").get(&format!("{RANKED}&limit=2"));
    assert_eq!((summary(&page), &page["stale"]), ("10 9: chronological".into(), &json!(true)));
}

/// The example's handler behind TLS.
const WITH_TLS: &str = "
import ssl, sys, ranker
server, tls = ranker.Server(('127.0.0.1', 0), ranker.Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(*sys.argv[1:])
server.socket = tls.wrap_socket(server.socket, server_side=True)
print(f'https://127.0.0.1:{server.server_port}/', flush=True)
server.serve_forever()";

#[test]
#[ignore = "needs servers"]
fn a_ranker_behind_tls_must_have_a_trusted_certificate() {
    let (certificates, strangers) = (Certificates::new().unwrap(), Certificates::new().unwrap());
    let mut python = Command::new("python3");
    python.args(["-Bc", WITH_TLS]).args([certificates.server(), certificates.key()]);
    python.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).stdout(Stdio::piped());
    let mut ranker = Running(python.spawn().unwrap());
    let url = BufReader::new(ranker.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    for (trusted, order) in [(&certificates, "ranked"), (&strangers, "chronological")] {
        let (folder, authority) = (Folder::new(), trusted.authority());
        let server = folder.serve_with(&[
            ("FANLINE_RANKING_URL", &url),
            ("FANLINE_RANKING_BUDGET", "10s"),
            ("SSL_CERT_FILE", authority.to_str().unwrap()),
        ]);
        numbered_posts(&server, 1);
        assert_eq!(server.user("ana").get(RANKED)["order"], order);
        let error = status(&server)["ranker"]["last_error"].to_string();
        assert_eq!(error.contains("certificate"), order == "chronological", "{error}");
    }
}
