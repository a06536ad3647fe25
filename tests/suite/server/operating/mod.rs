//! What an operator sees and does.

pub mod dumps;
pub mod fixtures;
mod full_disk;
mod logs;
pub mod metrics;
pub mod overload;
pub mod tools;
pub mod tuning;

use super::process::{Server, eventually};

pub struct Scrape(pub String);

impl Scrape {
    pub fn of(server: &Server) -> Self {
        let answer = server.admin().call("GET /metrics");
        assert_eq!(answer.status, 200);
        Self(answer.text)
    }

    /// Of the series with a name and some labels, like `name label=value`. There must be one.
    #[track_caller]
    pub fn sum(&self, selector: &str) -> f64 {
        let mut words = selector.split_whitespace();
        let name = words.next().unwrap();
        let labels: Vec<_> = words.map(|label| label.replace('=', "=\"") + "\"").collect();
        let values = self.0.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        let values = values.filter(|line| labels.iter().all(|label| line.contains(label)));
        let values = values.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
        values.reduce(|sum, value| sum + value).unwrap_or_else(|| panic!("no series is {selector}"))
    }

    #[track_caller]
    pub fn mean(&self, histogram: &str, labels: &str) -> f64 {
        self.sum(&format!("{histogram}_sum {labels}"))
            / self.sum(&format!("{histogram}_count {labels}"))
    }
}

#[track_caller]
pub fn warm(node: &Server, reader: &str) {
    eventually(|| {
        node.user(reader).call("GET /v1/feed/home?limit=1").json["source"] == "precomputed"
    });
}

#[track_caller]
pub fn until_delivered(node: &Server) {
    eventually(|| {
        let fanout = &node.admin().call("GET /v1/admin/status").json["fanout"];
        fanout["oldest_pending_ms"] == 0 && fanout["unreachable_buckets"] == 0
    });
}
