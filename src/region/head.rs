//! Both sides of the question that every node of a reading region asks a few times a second.
//!
//! The node says how far it has read the log. The writing region gives its head, unless it lacks that event.
//! That happens after a failover to a replica that was further behind than this one. The node then refuses all
//! reads, and asks for a reset above all that it has seen, which it cannot write itself.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use super::Refusal;
use crate::clock::Clock;
use crate::model::{Position, Span};
use crate::store::{Result, Rules, Store};
use crate::view::View;

const ASK_EVERY: Duration = Duration::from_millis(200);
/// A shorter lag comes and goes too often for the log.
const LOGGED_LAG: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Question {
    /// The last event that the node knows of.
    pub seen: Position,
    /// The node has found that some event up to `seen` is lost.
    pub needs_reset: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Head(Position),
    /// The log lacks what the node has seen.
    Lost,
    Refused(Refusal),
}

/// The writing region, as a reading one sees it.
#[async_trait]
pub trait WritingRegion: Send + Sync {
    async fn ask(&self, question: Question) -> Result<Answer>;
}

/// Tells the view the writing region's head, forever.
pub async fn keep_asking(view: Arc<View>, writing_region: Arc<dyn WritingRegion>) {
    let (began, mut last_fault) = (Instant::now(), None);
    loop {
        let (asked, lost) = (Instant::now(), view.lost_through());
        let seen = lost.unwrap_or(view.progress().position);
        let answer = writing_region.ask(Question { seen, needs_reset: lost.is_some() }).await;
        let fault = match answer {
            Ok(Answer::Head(head)) => {
                view.note_writing_regions_head(head, asked);
                let is_behind = view.lag().unwrap_or(began.elapsed()) > LOGGED_LAG;
                is_behind.then(|| {
                    "the writing region answers, but this region's replica is behind it".into()
                })
            }
            Ok(Answer::Lost) => {
                view.forget_writing_regions_heads();
                view.note_loss(seen);
                Some("this region has seen writes that were lost in a failover, and answers no reads until its replica follows the new writing region".into())
            }
            Ok(Answer::Refused(refusal)) => {
                if refusal.rules_out_replica() {
                    view.forget_writing_regions_heads();
                }
                Some(refusal.to_string())
            }
            Err(error) => Some(format!("region.writer_url does not answer: {error}")),
        };
        match &fault {
            _ if fault == last_fault => {}
            Some(fault) => tracing::error!("{fault}"),
            None => tracing::info!("this region follows the writing one again"),
        }
        last_fault = fault;
        sleep_until(asked + ASK_EVERY).await;
    }
}

/// The writing region's side.
pub async fn answer(
    view: &View,
    store: &dyn Store,
    clock: &Clock,
    Question { seen, needs_reset }: Question,
) -> Result<Answer> {
    let mut head = view.fresh_position().await?;
    let only_seen = Span { above: seen.previous(), through: seen };
    if needs_reset {
        if store.log(only_seen, 0).await?.log.last_reset <= seen {
            view.reset_above(seen, clock.now_ms()).await?;
        }
        return Ok(Answer::Lost);
    }
    if seen > head {
        // A standby can show a commit a moment before its primary does. An empty commit comes after that one.
        let empty = store.commit(Vec::new(), Rules::of(&Default::default()), clock.now_ms());
        head = empty.await?.after;
    }
    let is_in_tail = view.events(only_seen, 1).is_some_and(|found| !found.is_empty());
    if seen != head && !is_in_tail {
        let found = store.log(only_seen, 1).await?;
        if found.value.is_empty() && seen > found.log.trimmed_through {
            return Ok(Answer::Lost);
        }
    }
    Ok(Answer::Head(head))
}
