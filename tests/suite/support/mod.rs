//! The real engine in this process, with a clock and pause points in the test's hands.

#[cfg(feature = "cassandra")]
pub mod cassandra;
pub mod gate;
pub mod gated;
pub mod ground;
pub mod region;
pub mod rig;
pub mod servers;

use std::time::Duration;

use fanline::clock::Clock;
use fanline::model::{
    Access, ChannelEdit, ChannelId, Draft, Edge, PostId, PostRef, ProfileEdit, UserId,
};
use fanline::settings::Limits;
use fanline::store::{
    Action, DatedPost, Import, ImportPart, Imported, PastProfile, PastReaction, Store, Write,
};
use fanline::write::PostFields;

pub const START_MS: u64 = 1_800_000_000_000;

pub fn user(id: &str) -> UserId {
    id.parse().unwrap()
}

pub fn channel(id: &str) -> ChannelId {
    id.parse().unwrap()
}

pub fn draft(text: &str, external_id: Option<&str>) -> Draft {
    let (text, external_id) = (Some(text.into()), external_id.map(Into::into));
    PostFields { text, external_id, ..PostFields::default() }.validate(&Limits::default()).unwrap()
}

pub fn by(actor: &str, action: Action) -> Write {
    Write::By(user(actor), action)
}

pub fn publish(author: &str, draft: Draft) -> Write {
    by(author, Action::Post { draft, idempotency_key: None })
}

pub fn post(author: &str, text: &str) -> Write {
    publish(author, draft(text, None))
}

pub fn reply(author: &str, parent: PostId, text: &str) -> Write {
    publish(author, Draft { reply_to: Some(PostRef::Id(parent)), ..draft(text, None) })
}

pub fn delete(actor: &str, post: PostId) -> Write {
    by(actor, Action::Delete(PostRef::Id(post)))
}

pub fn like(actor: &str, post: PostId) -> Write {
    by(actor, Action::Like(PostRef::Id(post)))
}

pub fn repost(actor: &str, post: PostId) -> Write {
    by(actor, Action::Repost(PostRef::Id(post)))
}

pub fn set_access(id: &str, access: Access) -> Write {
    Write::SetChannel(channel(id), ChannelEdit { access: Some(access), ..ChannelEdit::default() })
}

pub fn set_member(id: &str, member: &str, is_member: bool) -> Write {
    Write::SetMember { channel: channel(id), user: user(member), is_member }
}

pub fn reaction(actor: &str, external_id: &str, created_ms: Option<u64>) -> PastReaction {
    PastReaction { line: 1, user: user(actor), external_id: external_id.into(), created_ms }
}

pub fn follow(follower: &str, followee: &str) -> Write {
    by(follower, Action::Follow(user(followee)))
}

pub fn unfollow(follower: &str, followee: &str) -> Write {
    by(follower, Action::Unfollow(user(followee)))
}

pub fn dated(author: &str, created_ms: u64, draft: Draft) -> DatedPost {
    DatedPost { line: 1, author: user(author), created_ms, draft }
}

pub fn profiles(profiles: Vec<(&str, ProfileEdit)>) -> ImportPart {
    let row = |(id, fields)| PastProfile { line: 1, user: user(id), fields };
    ImportPart::Profiles(profiles.into_iter().map(row).collect())
}

pub fn edges(edge: Edge, pairs: &[(&str, &str)]) -> ImportPart {
    ImportPart::Edges(edge, pairs.iter().map(|(from, to)| (user(from), user(to))).collect())
}

/// Leaves out the rows that the store finds fault with.
pub async fn import(store: &dyn Store, clock: Clock, all_parts: Vec<ImportPart>) -> Imported {
    let (sender, parts) = tokio::sync::mpsc::channel(all_parts.len());
    for part in all_parts {
        sender.send(part).await.unwrap();
    }
    drop(sender);
    let (progress, report) = (Box::new(drop), Box::new(|_, _| Ok(())));
    store.import(Import { parts, progress, report, clock, keep_orphans: false }).await.unwrap()
}

/// A runtime whose time moves only when no task can run and no SQLite call is in progress, so that
/// a sleep means "until everything else is at rest".
pub fn virtual_time() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

pub async fn rest(ms: u64) {
    tokio::time::sleep(Duration::from_millis(ms)).await;
}
