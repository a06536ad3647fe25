//! Markers and webhooks across the nodes of a cluster.

use fanline_testbed::{Reply, Webhook};
use serde_json::json;

use super::deployment::{Cluster, Deployment};
use crate::server::notifications::{check, mark};
use crate::server::operating::Scrape;
use crate::server::process::{Server, eventually};
use crate::server::webhooks::{all_events, received, until_caught_up};

/// The two nodes may be in different regions, if the second is in a reading one.
pub fn check_markers_across(one: &Server, other: &Server) {
    let [here, there] = [one, other].map(|node| node.user("reader"));
    let mention =
        |text| json!(other.user("writer").publish(json!({ "text": text, "mentions": ["reader"] })));
    let [first, second] = ["1", "2"].map(mention);
    [&here, &there]
        .iter()
        .for_each(|it| check(it, &["mention writer (2) *", "mention writer (1) *"]));
    assert_eq!([mark(&there, &second), mark(&here, &first)], [second.clone(), second.clone()]);
    for user in [&here, &there] {
        check(user, &["mention writer (2)", "mention writer (1)"]);
        assert_eq!(user.get("/v1/me/markers/notifications")["id"], second);
    }
}

pub fn check_that_another_node_goes_on_with_the_call_of_a_killed_one(cluster: &mut Cluster) {
    let webhook = Webhook::start().unwrap();
    cluster.set("FANLINE_WEBHOOKS_URL", &webhook.url);
    cluster.set("FANLINE_WEBHOOKS_SECRET", Webhook::SECRET);
    cluster.set("FANLINE_WEBHOOKS_TIMEOUT", "5s");
    let mut nodes = Vec::from(cluster.two_nodes());
    check_markers_across(&nodes[0], &nodes[1]);
    until_caught_up(&nodes[0]);
    // Both nodes have the settings, and yet no event was sent twice.
    assert_eq!(webhook.calls().iter().flat_map(|call| call.items()).count(), 2);

    webhook.reply([Reply::HangUp, Reply::Hang], Reply::Accept);
    let before = webhook.calls().len();
    nodes[0].user("ana").post("on its way");
    eventually(|| webhook.calls().len() >= before + 2);
    let has_called =
        |node: &Server| Scrape::of(node).sum("fanline_webhook_calls_total result=failed") > 0.0;
    drop(nodes.remove(nodes.iter().position(has_called).unwrap()));
    eventually(|| nodes[0].user("ana").create(json!({ "text": "later" })).status == 201);
    until_caught_up(&nodes[0]);
    assert_eq!(received(&webhook.calls()), all_events(&nodes[0]));
}

#[test]
#[ignore = "needs servers"]
fn markers_and_webhooks_work_across_nodes() {
    let (mut deployment, _redis) = Deployment::with_redis();
    check_that_another_node_goes_on_with_the_call_of_a_killed_one(&mut deployment);
}
