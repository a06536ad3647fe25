//! A weighted sum of recency, affinity and engagement, each from 0 to 1.

use std::time::Duration;

use async_trait::async_trait;

use super::{Failure, Ranked, Ranker, Window, runs};
use crate::feed::Item;
use crate::model::{PostCounts, REPLY_WEIGHT, decay};
use crate::settings;

/// Engagement is one half at about twenty likes.
const HALF_ENGAGEMENT: f64 = 3.0;

pub struct BuiltIn(pub settings::Ranking);

/// Grows with the logarithm of the counts, so that it tells posts apart both in a small community and
/// in a large one.
fn engagement(PostCounts { likes, replies, reposts, .. }: PostCounts) -> f64 {
    let magnitude = (likes as f64 + REPLY_WEIGHT * (replies + reposts) as f64).ln_1p();
    magnitude / (magnitude + HALF_ENGAGEMENT)
}

#[async_trait]
impl Ranker for BuiltIn {
    async fn rank(&self, window: &Window<'_>, _: Duration) -> Result<Ranked, Failure> {
        let Self(settings) = self;
        // Age is measured from the window's newest post, so that recency matters in an old window too.
        let top_ms = window.items.first().map_or(0, |item| item.post.created_ms);
        let score = |(item, affinity): (&Item, &f64)| {
            let age_ms = top_ms.saturating_sub(item.post.created_ms);
            settings.recency_weight * decay(age_ms, settings.recency_half_life)
                + settings.affinity_weight * affinity
                + settings.engagement_weight * engagement(item.target().counts())
        };
        let mut ranked =
            Ranked::by(window.items.iter().zip(&window.affinities).map(score).collect());
        runs::break_up(
            &mut ranked.order,
            |index| window.items[index].post.author,
            settings.max_run,
        );
        Ok(ranked)
    }
}
