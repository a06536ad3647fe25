//! The real engine in this process, with a clock and pause points in the test's hands.

pub mod gate;
mod gated;
pub mod rig;

use std::time::Duration;

use fanline::clock::Clock;
use fanline::model::{Draft, UserId};
use fanline::settings::Limits;
use fanline::store::{DatedPost, Import, ImportPart, Store, Write};
use fanline::write::PostFields;

pub const START_MS: u64 = 1_800_000_000_000;

pub fn user(id: &str) -> UserId {
    id.parse().unwrap()
}

pub fn draft(text: &str, external_id: Option<&str>) -> Draft {
    let (text, external_id) = (Some(text.into()), external_id.map(Into::into));
    PostFields { text, external_id, ..PostFields::default() }.validate(&Limits::default()).unwrap()
}

pub fn post(author: &str, text: &str) -> Write {
    Write::Post { author: user(author), draft: draft(text, None), idempotency_key: None }
}

pub fn follow(follower: &str, followee: &str) -> Write {
    Write::Follow { follower: user(follower), followee: user(followee) }
}

pub fn unfollow(follower: &str, followee: &str) -> Write {
    Write::Unfollow { follower: user(follower), followee: user(followee) }
}

pub fn dated(author: &str, created_ms: u64, draft: Draft) -> DatedPost {
    DatedPost { author: user(author), created_ms, draft }
}

pub async fn import(store: &dyn Store, clock: Clock, all_parts: Vec<ImportPart>) -> u64 {
    let (sender, parts) = tokio::sync::mpsc::channel(all_parts.len());
    for part in all_parts {
        sender.send(part).await.unwrap();
    }
    drop(sender);
    store.import(Import { parts, progress: Box::new(drop), clock }).await.unwrap()
}

/// A runtime whose time moves only when no task can run and no SQLite call is in progress, so that
/// a sleep means "until everything else is at rest".
pub fn virtual_time() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

pub async fn rest(ms: u64) {
    tokio::time::sleep(Duration::from_millis(ms)).await;
}
