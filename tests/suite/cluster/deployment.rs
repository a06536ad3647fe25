//! Nodes that share a store and timelines.

use std::ops::{Deref, DerefMut};
use std::process::Command;

use fanline_testbed::{Postgres, Redis, free_port};
use serde_json::Value;

pub use crate::server::operating::{until_delivered, warm};
use crate::server::process::{Folder, SECRET, Server, eventually};
use crate::support::servers;

/// Timelines are short and posts take every route. Deadlines are long, so that only a fault that a
/// test makes is one.
const SETTINGS: [(&str, &str); 13] = [
    ("FANLINE_AUTH_SECRET", SECRET),
    ("FANLINE_TIMELINES_CAP", "24"),
    ("FANLINE_TIMELINES_BUCKETS", "8"),
    ("FANLINE_FANOUT_LARGE_FOLLOWERS", "5"),
    ("FANLINE_FANOUT_CALL_ENTRIES", "3"),
    ("FANLINE_CACHE_AUTHOR_POSTS", "16"),
    ("FANLINE_TIMELINES_TIMEOUT", "500ms"),
    ("FANLINE_STORE_TIMEOUT", "30s"),
    ("FANLINE_FEED_STALE_AFTER", "20s"),
    ("FANLINE_LIMITS_POSTS_PER_MINUTE", "0"),
    ("FANLINE_LIMITS_EDITS_PER_MINUTE", "0"),
    ("FANLINE_LIMITS_FOLLOWS_PER_MINUTE", "0"),
    ("FANLINE_LIMITS_READS_PER_MINUTE", "0"),
];

/// Starts nodes and commands that all have the same settings.
pub struct Cluster {
    pub folder: Folder,
    variables: Vec<(&'static str, String)>,
}

/// A cluster with its own PostgreSQL server.
pub struct Deployment {
    pub postgres: Postgres,
    cluster: Cluster,
}

impl Deref for Deployment {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for Deployment {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}

impl Deployment {
    pub fn on(timelines_url: &str) -> Self {
        Self::on_servers(servers::postgres(), timelines_url)
    }

    pub fn on_servers(postgres: Postgres, timelines_url: &str) -> Self {
        let cluster = Cluster::new(vec![("FANLINE_STORE_URL", postgres.url())], timelines_url);
        Self { postgres, cluster }
    }

    pub fn with_redis() -> (Self, Redis) {
        let redis = Redis::start(&[]).unwrap();
        (Self::on(&redis.url()), redis)
    }
}

impl Cluster {
    /// The variables name the store.
    pub fn new(mut variables: Vec<(&'static str, String)>, timelines_url: &str) -> Self {
        variables.extend(SETTINGS.map(|(name, value)| (name, value.into())));
        variables.push(("FANLINE_TIMELINES_URL", timelines_url.into()));
        Self { folder: Folder::new(), variables }
    }

    /// For the commands that start from now on.
    pub fn set(&mut self, name: &'static str, value: impl ToString) {
        self.variables.push((name, value.to_string()));
    }

    /// Gives them the default deadlines for the store, in place of the long ones.
    pub fn use_default_deadlines(&mut self) {
        self.unset("FANLINE_STORE_TIMEOUT");
        self.unset("FANLINE_FEED_STALE_AFTER");
    }

    pub fn unset(&mut self, name: &str) {
        self.variables.retain(|(other, _)| *other != name);
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.folder.command(line);
        command.envs(self.variables.iter().cloned());
        command
    }

    pub fn serve(&self) -> Command {
        self.command(&format!("serve --listen 127.0.0.1:{}", free_port()))
    }

    pub fn node(&self) -> Server {
        Server::start(&mut self.serve())
    }

    pub fn node_as(&self, role: &str) -> Server {
        Server::start(self.serve().args(["--role", role]))
    }

    /// Returns once they share the buckets.
    pub fn two_nodes(&self) -> [Server; 2] {
        let nodes = [self.node(), self.node()];
        eventually(|| nodes.iter().all(|node| status(node)["fanout"]["workers"] == 2));
        nodes
    }
}

pub fn status(node: &Server) -> Value {
    node.admin().get("/v1/admin/status")
}

pub fn texts(node: &Server, reader: &str) -> Vec<String> {
    node.user(reader).walk("/v1/feed/home?limit=10", "text")
}
