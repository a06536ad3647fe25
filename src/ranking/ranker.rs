//! What a ranker takes and gives.

use std::time::Duration;

use async_trait::async_trait;

use crate::feed::Item;
use crate::model::UserId;
use crate::trace::Trace;

pub struct Window<'a> {
    pub reader: &'a UserId,
    /// The posts to rank, newest first. There is at least one.
    pub items: &'a [Item],
    /// The reader's affinity to each item's author.
    pub affinities: Vec<f64>,
    pub trace: Option<&'a Trace>,
}

pub struct Ranked {
    /// One score for each of the window's items.
    pub scores: Vec<f64>,
    /// Every index of the window once, the best first.
    pub order: Vec<usize>,
}

impl Ranked {
    /// Orders the items by score, highest first. Among equal scores, the newest post comes first.
    pub fn by(scores: Vec<f64>) -> Self {
        let mut order = Vec::from_iter(0..scores.len());
        // Adding zero makes -0 equal to 0.
        order.sort_by(|&one, &other| (scores[other] + 0.0).total_cmp(&(scores[one] + 0.0)));
        Self { scores, order }
    }
}

/// Why a window stays in time order. No message quotes the ranker's answer, which may echo users' data.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("no answer within ranking.budget")]
    Late,
    #[error("{0}")]
    Fault(String),
    #[error("all of ranking.connections are in use")]
    Busy,
    #[error("the breaker is open")]
    BreakerOpen,
}

#[async_trait]
pub trait Ranker: Send + Sync {
    /// The caller waits no longer than `within`, and then drops the call.
    async fn rank(&self, window: &Window<'_>, within: Duration) -> Result<Ranked, Failure>;
}
