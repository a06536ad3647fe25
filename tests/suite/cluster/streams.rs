use serde_json::json;

use super::deployment::{Cluster, Deployment};
use crate::server::process::eventually;
use crate::server::streams::Listener;

const AUTHORS: [&str; 3] = ["small", "large", "pulled"];

#[test]
#[ignore = "needs servers"]
fn a_stream_that_is_cut_during_writes_and_resumed_on_another_node_misses_and_repeats_nothing() {
    let (mut deployment, _redis) = Deployment::with_redis();
    check_stream_resumes_on_another_node(&mut deployment);
}

pub fn check_stream_resumes_on_another_node(deployment: &mut Cluster) {
    deployment.set("FANLINE_CACHE_TAIL_EVENTS", "20");
    let nodes = deployment.two_nodes();
    AUTHORS.iter().for_each(|id| nodes[0].user("ana").done(&format!("PUT /v1/me/following/{id}")));
    (0..5).for_each(|n| nodes[0].user(&n.to_string()).done("PUT /v1/me/following/large"));
    nodes[0].admin().send("PUT /v1/admin/authors/pulled/mode", r#"{"mode": "pull"}"#).expect(200);
    let doomed = deployment.node();
    let mut stream = Listener::open(&doomed, "ana", "", "");
    stream.block();
    let (start, mut doomed, mut told) = (stream.last_id.clone(), Some(doomed), Vec::new());

    // What is deleted or edited is never a post whose own event is at stake.
    const ROUNDS: usize = 40;
    std::thread::scope(|scope| {
        let spare =
            AUTHORS.map(|id| Vec::from_iter((0..ROUNDS).map(|_| nodes[0].user(id).post("spare"))));
        told.extend(
            (0..AUTHORS.len() * ROUNDS).map(|_| (stream.event().name, stream.last_id.clone())),
        );
        for (id, spare) in AUTHORS.into_iter().zip(spare) {
            let clients = nodes.each_ref().map(|node| node.user(id));
            scope.spawn(move || {
                for (n, old) in spare.iter().enumerate() {
                    clients[n % 2].post("hi");
                    match n % 3 {
                        0 => clients[0].done(&format!("DELETE /v1/posts/{old}")),
                        _ => drop(
                            clients[1]
                                .patch(&format!("/v1/posts/{old}"), json!({ "text": "ho" }))
                                .expect(200),
                        ),
                    }
                }
            });
        }
        let mut rng = fastrand::Rng::with_seed(1);
        for n in 0..AUTHORS.len() * ROUNDS * 2 {
            told.push((stream.event().name, stream.last_id.clone()));
            if rng.u8(..8) == 0 {
                drop(doomed.take());
                stream = Listener::open(&nodes[n % 2], "ana", "", &stream.last_id);
            }
        }
    });

    let log = nodes[0].admin().get(&format!("/v1/admin/events?limit=1000&after={start}"));
    let logged = log["items"].as_array().unwrap().iter().map(|event| {
        let [kind, position] = ["type", "position"].map(|field| event[field].as_str().unwrap());
        (kind.replace("edit", "update"), position.to_owned())
    });
    assert_eq!(told, logged.collect::<Vec<_>>());
    let last = nodes[1].user("ana").post("the very next");
    assert_eq!(stream.event().data["post_id"], last);
}

/// No node may be running, because a session reports what it has read only when it ends.
fn rows_read(deployment: &Deployment, table: &str) -> u64 {
    let sql = |statement: &str| deployment.postgres.sql(statement).unwrap();
    eventually(|| {
        sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'fanline'") == "0"
    });
    let rows = "SELECT idx_tup_fetch + seq_tup_read FROM pg_stat_user_tables";
    sql(&format!("{rows} WHERE relname = '{table}'")).parse().unwrap()
}

#[test]
#[ignore = "needs servers"]
fn a_post_from_another_node_is_read_once_for_all_streams() {
    const STREAMS: u64 = 200;
    let (deployment, _redis) = Deployment::with_redis();
    let nodes = deployment.two_nodes();
    let open = |n| {
        nodes[0].user(&format!("r{n}")).done("PUT /v1/me/following/bo");
        Listener::open(&nodes[0], &format!("r{n}"), "", "")
    };
    let mut streams: Vec<_> = (0..STREAMS).map(open).collect();
    let id = nodes[1].user("bo").post("hi");
    streams.iter_mut().for_each(|stream| assert_eq!(stream.event().data["post_id"], id));
    drop(nodes);
    let read = rows_read(&deployment, "posts");
    assert!((1..STREAMS / 10).contains(&read), "{read}");
}

#[test]
#[ignore = "needs servers"]
fn after_a_restart_the_log_is_read_once_for_all_streams() {
    const EVENTS: u64 = 20_000;
    const STREAMS: usize = 40;
    let (deployment, _redis) = Deployment::with_redis();
    let sql = |statement: &str| deployment.postgres.sql(statement).unwrap();
    let node = deployment.node();
    (0..STREAMS).for_each(|n| node.user(&format!("r{n}")).done("PUT /v1/me/following/bo"));
    let deleted = node.user("bo").post("deleted");
    let newest = node.user("bo").post("newest");
    node.user("bo").done(&format!("DELETE /v1/posts/{deleted}"));
    node.user("stranger").done("PUT /v1/me/mutes/other");
    drop(node);
    sql(&format!(
        "INSERT INTO fanline.log SELECT position + n, kind, actor, target FROM fanline.log, \
         generate_series(1, {EVENTS}) AS n WHERE kind = 'mute'"
    ));
    let before = rows_read(&deployment, "log");

    let node = deployment.node_as("api");
    std::thread::scope(|scope| {
        for n in 0..STREAMS {
            let (node, newest, deleted) = (&node, &newest, &deleted);
            scope.spawn(move || {
                let mut stream =
                    Listener::open(node, &format!("r{n}"), &format!("since_id={newest}"), "");
                let first = stream.block().flatten().expect("a heartbeat came first");
                assert_eq!(first.data, json!({ "post_id": deleted }));
            });
        }
    });
    drop(node);
    let read = rows_read(&deployment, "log") - before;
    assert!((EVENTS..2 * EVENTS).contains(&read), "{read}");
}
