//! Nodes that only deliver, and how they share the buckets.

use fanline_testbed::{Redis, Signal};

use super::deployment::{Deployment, status, until_delivered};
use crate::server::client::{Client, fields};
use crate::server::process::{Server, eventually, stdout};

const FANS: usize = 150;
const POSTS: usize = 40;

/// A node that only answers, on which a star's posts wait for fans who all have timelines. A
/// delivery carries one entry, so a post takes many.
struct Backlog {
    api: Server,
    ids: Vec<String>,
}

fn fan(api: &Server, n: usize) -> Client {
    api.admin().header("Fanline-User", &format!("fan{n}"))
}

impl Backlog {
    fn deployment() -> (Deployment, Redis) {
        let (mut deployment, redis) = Deployment::with_redis();
        deployment.set("FANLINE_FANOUT_CALL_ENTRIES", 1);
        // So large that no timeline is put in order, which would hide a repeat.
        deployment.set("FANLINE_TIMELINES_CAP", 799);
        deployment
            .folder
            .write("fans.txt", String::from_iter((0..FANS).map(|n| format!("fan{n} star\n"))));
        stdout(deployment.command("import follows fans.txt").output().unwrap());
        (deployment, redis)
    }

    fn new(deployment: &Deployment) -> Self {
        let api = deployment.node_as("api");
        eventually(|| {
            (0..FANS).filter(|&n| fan(&api, n).get("/v1/feed/home")["source"] == "merged").count()
                == 0
        });
        api.admin().done("POST /v1/admin/fanout/pause");
        let mut ids: Vec<_> = (0..POSTS).map(|_| api.user("star").post("hi")).collect();
        ids.reverse();
        Self { api, ids }
    }

    /// Each timeline is a header and each post once.
    fn check(&self, redis: &Redis) {
        until_delivered(&self.api);
        let timelines: Vec<String> = redis.call("KEYS fl1:*}[0-9]*").unwrap();
        let lengths = timelines.iter().map(|key| redis.call(&format!("STRLEN {key}")).unwrap());
        assert_eq!(lengths.collect::<Vec<usize>>(), [40 + 8 * POSTS; FANS]);
        for n in 0..FANS {
            let page = fan(&self.api, n).get("/v1/feed/home?limit=50");
            assert!(page["source"] == "precomputed" && fields(&page, "post_id") == self.ids);
        }
    }
}

fn inserts(worker: &Server) -> usize {
    status(worker)["fanout"]["lanes"]["large"]["inserts"].as_u64().unwrap() as usize
}

/// Whether any bucket's large lane stands within a post.
fn is_within_a_post(redis: &Redis) -> bool {
    let states: Vec<String> = redis.call("KEYS fl1:*}").unwrap();
    states
        .iter()
        .any(|key| redis.call::<Vec<u8>>(&format!("GETRANGE {key} 28 31")).unwrap() != [255; 4])
}

#[test]
#[ignore = "needs servers"]
fn a_worker_killed_in_the_middle_of_a_large_post_is_taken_over() {
    let (deployment, redis) = Backlog::deployment();
    let (doomed, backlog) = (deployment.node_as("fanout"), Backlog::new(&deployment));
    backlog.api.admin().done("POST /v1/admin/fanout/resume");
    eventually(|| {
        doomed.process.signal(Signal::STOP);
        let is_caught = is_within_a_post(&redis) && is_within_a_post(&redis);
        doomed.process.signal(if is_caught { Signal::KILL } else { Signal::CONT });
        is_caught
    });
    drop(doomed);
    let heir = deployment.node_as("fanout");
    backlog.check(&redis);
    assert!((1..FANS * POSTS).contains(&inserts(&heir)) && inserts(&backlog.api) == 0);
}

/// Nodes that call the server by different names do not know that they share it.
#[test]
#[ignore = "needs servers"]
fn two_workers_on_every_bucket_double_nothing() {
    let (mut deployment, redis) = Backlog::deployment();
    let (one, backlog) = (deployment.node_as("fanout"), Backlog::new(&deployment));
    deployment.set("FANLINE_TIMELINES_URL", format!("redis://localhost:{}", redis.port));
    let other = deployment.node_as("fanout");
    assert!([&one, &other].iter().all(|worker| status(worker)["node"]["buckets"] == 8));
    backlog.api.admin().done("POST /v1/admin/fanout/resume");
    backlog.check(&redis);
    assert_eq!(inserts(&one) + inserts(&other), FANS * POSTS);
    assert!(
        [&one, &other]
            .iter()
            .any(|worker| status(worker)["fanout"]["lanes"]["large"]["retries"] != 0)
    );
}

#[test]
#[ignore = "needs servers"]
fn workers_share_the_buckets_and_answer_only_operators() {
    let (deployment, redis) = Backlog::deployment();
    let mut workers = [deployment.node_as("fanout"), deployment.node_as("fanout")];
    eventually(|| workers.iter().all(|worker| status(worker)["node"]["buckets"] == 4));
    let backlog = Backlog::new(&deployment);
    workers[0].admin().done("POST /v1/admin/fanout/resume");
    backlog.check(&redis);
    assert!(workers.iter().all(|worker| inserts(worker) > FANS * POSTS / 3));
    let (api, worker) = (&status(&backlog.api)["node"], &status(&workers[0])["node"]);
    assert_eq!(*api, serde_json::json!({ "role": "api", "buckets": 0, "name": api["name"] }));
    assert_ne!(api["name"], worker["name"]);
    workers[0].user("ana").call("GET /v1/feed/home").problem(404, "not_found", "role fanout");
    workers[0].user("ana").get("/readyz");

    workers[0].process.terminate();
    assert!(workers[0].process.0.wait().unwrap().success());
    assert_eq!(deployment.postgres.sql("SELECT count(*) FROM fanline.nodes").unwrap(), "2");
    eventually(|| status(&workers[1])["node"]["buckets"] == 8);
}

#[test]
#[ignore = "needs servers"]
fn a_lease_that_was_taken_while_the_clock_was_ahead_does_not_keep_its_buckets() {
    let (deployment, _redis) = Deployment::with_redis();
    let [survivor, doomed] = deployment.two_nodes();
    drop(doomed);
    let moved = "UPDATE fanline.nodes SET expires = expires + interval '1 year'";
    deployment.postgres.sql(moved).unwrap();
    eventually(|| status(&survivor)["fanout"]["workers"] == 1);
}
