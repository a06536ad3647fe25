//! Regions of real processes. Each has its own replica of the store and its own Redis, and is 40 ms from the others.
//!
//! The cases are written once, for any kind of [`Servers`]. They follow the procedures of `docs/regions.md`.

mod cases;
mod clients;
mod failover;
#[cfg(feature = "cassandra")]
mod on_cassandra;
mod on_postgres;
mod set_up;

use std::time::Duration;

use fanline_testbed::{Direction, Proxy, Redis};

use super::deployment::{Cluster, status};
use crate::server::process::{Server, eventually};

const ONE_WAY: Duration = Duration::from_millis(40);

/// One region's servers of the store.
trait Servers: Sized {
    fn of_first_region() -> Self;

    /// Makes a replica that follows these servers.
    fn replica(&self) -> Self;

    fn variables(&self) -> Vec<(&'static str, String)>;

    /// The path by which a replica gets the log.
    fn path_of_replication(&self) -> &Proxy;

    /// Kills the process that replicates.
    fn stop_replication(&mut self);

    fn resume_replication(&mut self);

    /// Returns once the log that was written before the call is trimmed.
    fn trim_log(&self);

    fn promote(&mut self);

    /// Throws the replica away, and makes one of `source` at the same address.
    fn make_anew(&mut self, source: &Self);

    fn crash(&mut self);
}

struct Region<S> {
    nodes: Vec<Server>,
    cluster: Cluster,
    redis: Redis,
    /// The path from a reading region's nodes to the writing region's first node.
    path_to_writer: Option<Proxy>,
    servers: S,
}

fn far_path_to(port: u16) -> Proxy {
    let path = Proxy::to(port).unwrap();
    path.set_delay(ONE_WAY);
    path
}

fn port_of(node: &Server) -> u16 {
    node.address.rsplit(':').next().unwrap().parse().unwrap()
}

/// Waits until the node has all that was acknowledged before the call.
fn until_caught_up(node: &Server) {
    let began = std::time::Instant::now();
    eventually(|| {
        let waited = began.elapsed().as_millis() as u64;
        let answer = node.admin().call("GET /v1/admin/status");
        answer.json["region"]["lag_ms"].as_u64().is_some_and(|lag_ms| lag_ms < waited)
    });
}

impl<S: Servers> Region<S> {
    fn on(servers: S, name: &str) -> Self {
        let redis = Redis::start(&[]).unwrap();
        let mut cluster = Cluster::new(servers.variables(), &redis.url());
        cluster.set("FANLINE_REGION_NAME", name);
        cluster.set("FANLINE_REGION_TIMEOUT", "60s");
        Self { nodes: Vec::new(), cluster, redis, path_to_writer: None, servers }
    }

    fn writing(name: &str) -> Self {
        let mut region = Self::on(S::of_first_region(), name);
        region.start_nodes(1);
        region
    }

    /// Adds a reading region to this running one.
    fn add_region(&self, name: &str, nodes: usize) -> Self {
        let mut region = Self::on(self.servers.replica(), name);
        region.forward_to(&self.nodes[0]);
        region.start_nodes(nodes);
        region.nodes.iter().for_each(until_caught_up);
        region
    }

    /// For the nodes that start from now on.
    fn forward_to(&mut self, writer: &Server) {
        let path = self.path_to_writer.insert(far_path_to(port_of(writer)));
        self.cluster.set("FANLINE_REGION_WRITER_URL", format!("http://127.0.0.1:{}", path.port));
    }

    /// They replace those that run.
    fn start_nodes(&mut self, count: usize) {
        self.stop_nodes();
        self.nodes = (0..count).map(|_| self.cluster.node()).collect();
    }

    fn stop_nodes(&mut self) {
        for mut node in self.nodes.drain(..) {
            node.process.terminate();
            node.process.0.wait().unwrap();
        }
    }

    /// A further node, with these settings in place of the region's.
    fn node_with(&self, variables: &[(&str, &str)]) -> Server {
        Server::start(self.cluster.serve().envs(variables.iter().copied()))
    }

    /// The replica gets nothing more until the result is dropped. The nodes still reach the writing region.
    fn hold_replication(&self) -> Held<'_> {
        let path = self.servers.path_of_replication();
        path.hold(Direction::ToClient);
        Held(path)
    }

    fn until_workers(&self, count: usize) {
        eventually(|| self.nodes.iter().all(|node| status(node)["fanout"]["workers"] == count));
    }
}

struct Held<'a>(&'a Proxy);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.mend();
    }
}

/// `east` takes the writes, and `west` has two nodes.
fn east_and_west<S: Servers>() -> (Region<S>, Region<S>) {
    let east = Region::<S>::writing("east");
    east.nodes[0].user("early").post("from before west was added");
    let west = east.add_region("west", 2);
    (east, west)
}
