//! Applies the pull thresholds to every author.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::Fanout;
use crate::model::{PostId, RATE_WINDOW, UserKey};
use crate::store::{self, Write};
use crate::write::{WriteError, Writer};

const AUTHORS_PER_READ: usize = 512;
const COSTLIEST: usize = 10;
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// What the last pass over the authors found.
#[derive(Clone, Default)]
pub struct Survey {
    pub followed_authors: u64,
    /// With their daily writes, largest first.
    pub costliest: Vec<(u64, UserKey)>,
}

impl Survey {
    pub fn to_numbers(&self) -> Vec<i64> {
        let costs = self.costliest.iter().flat_map(|&(writes, key)| [writes, key.get().into()]);
        [self.followed_authors].into_iter().chain(costs).map(u64::cast_signed).collect()
    }

    pub fn from_numbers(numbers: &[i64]) -> Option<Self> {
        let (followed_authors, costs) = numbers.split_first()?;
        let cost = |&[writes, key]: &[i64; 2]| {
            Some((writes.cast_unsigned(), UserKey::new(key.try_into().ok()?)?))
        };
        let costliest = costs.as_chunks().0.iter().map(cost).collect::<Option<_>>()?;
        Some(Self { followed_authors: followed_authors.cast_unsigned(), costliest })
    }
}

impl Fanout {
    /// Applies the thresholds at once, after each rest, and when an admin changes them, forever.
    pub async fn keep_applying_thresholds(self: Arc<Self>, writer: Writer, rest: Duration) {
        let thresholds = || (self.policy().pull_followers, self.policy().pull_daily_writes);
        let mut length = Duration::ZERO;
        loop {
            let applied = thresholds();
            let pass = async {
                if self.duty().leads
                    && let Err(error) = self.apply_thresholds(&writer, length).await
                {
                    tracing::warn!(%error, "applying the pull thresholds failed and will be tried again");
                }
                sleep(rest).await;
            };
            let change = async {
                while thresholds() == applied {
                    sleep(LOOK_EVERY).await;
                }
            };
            length = tokio::select! {
                biased;
                () = change => Duration::ZERO,
                () = pass => rest / 4,
            };
        }
    }

    /// Spread over about `length`, going by the last pass, so that requests do not feel it.
    async fn apply_thresholds(&self, writer: &Writer, length: Duration) -> Result<(), WriteError> {
        let reads = self.survey.lock().followed_authors / AUTHORS_PER_READ as u64;
        let rest = length.checked_div(reads as u32).unwrap_or_default();
        let mut survey = Survey::default();
        let (policy, recent_above) = (self.policy(), self.recent_above().await?);
        let mut after = None;
        loop {
            let authors =
                self.store.followed_authors(after, recent_above, AUTHORS_PER_READ).await?;
            let changes = authors.iter().filter_map(|author| {
                let over = policy.is_over_threshold(author);
                let write = Write::SetOverThreshold { author: author.key, over };
                (over != author.standing.over_threshold).then(|| writer.write(write))
            });
            try_join_all(changes).await?;

            survey.followed_authors += authors.len() as u64;
            let costs = authors.iter().filter(|author| author.recent_posts > 0);
            survey.costliest.extend(costs.map(|author| (author.daily_writes(), author.key)));
            survey.costliest.sort_unstable_by_key(|&cost| Reverse(cost));
            survey.costliest.truncate(COSTLIEST);

            after = authors.get(AUTHORS_PER_READ - 1).map(|last| last.key);
            if after.is_none() {
                *self.survey.lock() = survey;
                return Ok(());
            }
            sleep(rest).await;
        }
    }

    pub(super) async fn recent_above(&self) -> store::Result<PostId> {
        let since_ms = self.clock.ago_ms(RATE_WINDOW);
        Ok(self.store.period_start(since_ms, self.clock.now_ms()).await?.post)
    }
}
