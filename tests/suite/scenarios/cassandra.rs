//! The scripts on Cassandra and Kafka, with and without durable timelines.
//!
//! Each run needs a keyspace of its own, which takes seconds to make. So a script runs in only one of its
//! ways, chosen by its length, unless `ALL_SCENARIOS` is set.

use super::{TRAVELS, runner};
use crate::support::ground::Kind;

/// A script has this line if it expects what only timelines in memory do, such as to be lost.
const NOT_DURABLE: &str = "# Not for durable timelines";

pub fn run(script: &str) {
    let mut ways = Vec::from(TRAVELS.map(|travel| (travel, false)));
    if !script.contains(NOT_DURABLE) {
        ways.extend(TRAVELS.map(|travel| (travel, true)));
    }
    if std::env::var_os("ALL_SCENARIOS").is_none() {
        ways = vec![ways[script.len() % ways.len()]];
    }
    for (travel, is_durable) in ways {
        println!("with durable timelines: {is_durable}");
        // Each call takes real time here, and an event costs some for every bucket.
        let script = &format!("set timelines.buckets 4\n{script}");
        runner::run(script, travel, &Kind { is_durable, ..Kind::cassandra() });
    }
}
