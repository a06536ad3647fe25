//! Real nodes on Cassandra and Kafka.

mod backup;
mod faults;
mod fixtures;
mod operating;
mod protocol;
mod set_up;
mod sizes;

use fanline_testbed::Redis;

use super::deployment::Cluster;
use super::routes::on_store;
use crate::server::operating::Scrape;
use crate::server::process::{Server, eventually};
use crate::support::cassandra::Place;

/// Gives each folder that the test makes a store of its own on the shared servers.
pub fn on_cassandra<T>(test: impl FnOnce() -> T) -> T {
    let place = Place::new();
    let own = |(name, value): (&'static str, String)| {
        (name, if name.ends_with("URL") { value + "FOLDER" } else { value })
    };
    on_store(place.variables().into_iter().map(own).collect(), test)
}

fn cluster_at(place: &Place) -> (Cluster, Redis) {
    let redis = Redis::start(&[]).unwrap();
    (Cluster::new(place.variables(), &redis.url()), redis)
}

fn metric(node: &Server, name: &str) -> f64 {
    Scrape::of(node).sum(name)
}

/// The index of the one node that holds the writer's lease.
fn writer_among(nodes: &[Server]) -> usize {
    let mut writers = Vec::new();
    eventually(|| {
        writers =
            (0..nodes.len()).filter(|&n| metric(&nodes[n], "fanline_is_writer") == 1.0).collect();
        writers.len() == 1
    });
    writers[0]
}

fn until_applied(node: &Server) {
    eventually(|| metric(node, "fanline_overlay_bytes") == 0.0);
}

fn has_logged(node: &Server, words: &str) -> bool {
    node.log.lock().iter().any(|line| line.contains(words))
}
