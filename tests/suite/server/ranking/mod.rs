//! Ranked feeds. How long a reader waits for the ranker is tested in `scenarios/`, in virtual time.

pub mod built_in;
mod outside;
pub mod rollout;
pub mod walks;

use serde_json::Value;

use super::client::{Client, fields};
use super::process::Server;

pub const RANKED: &str = "/v1/feed/home?mode=ranked";

/// `ana` follows `bo`, who posts the numbers from 1 up. Returns the posts' ids.
pub fn numbered_posts(server: &Server, count: usize) -> Vec<String> {
    server.user("ana").done("PUT /v1/me/following/bo");
    let bo = server.user("bo");
    (1..=count).map(|n| bo.post(&n.to_string())).collect()
}

/// The texts, and the order.
pub fn summary(page: &Value) -> String {
    format!("{}: {}", fields(page, "text").join(" "), page["order"].as_str().unwrap())
}

pub fn after(reader: &Client, page: &Value, query: &str) -> Value {
    reader.get(&format!("/v1/feed/home?cursor={}&{query}", page["next_cursor"].as_str().unwrap()))
}

pub fn status(server: &Server) -> Value {
    server.admin().get("/v1/admin/ranking")
}

pub fn roll_out(server: &Server, change: Value) -> Value {
    server.admin().patch("/v1/admin/ranking", change).expect(200)
}
