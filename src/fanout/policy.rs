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
const CHECK_EVERY: Duration = Duration::from_millis(250);

/// What the last pass over the authors found.
#[derive(Clone, Default)]
pub struct Survey {
    pub followed_authors: u64,
    /// The authors who cost the most timeline writes a day, the costliest first.
    pub costliest: Vec<AuthorCost>,
}

/// Costs are ordered by their writes, and then by their authors.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct AuthorCost {
    pub daily_writes: u64,
    pub author: UserKey,
}

impl Survey {
    pub fn to_numbers(&self) -> Vec<i64> {
        let costs =
            self.costliest.iter().flat_map(|cost| [cost.daily_writes, cost.author.get().into()]);
        [self.followed_authors].into_iter().chain(costs).map(u64::cast_signed).collect()
    }

    pub fn from_numbers(numbers: &[i64]) -> Option<Self> {
        let (followed_authors, costs) = numbers.split_first()?;
        let cost = |&[writes, key]: &[i64; 2]| {
            let author = UserKey::new(key.try_into().ok()?)?;
            Some(AuthorCost { daily_writes: writes.cast_unsigned(), author })
        };
        let costliest = costs.as_chunks().0.iter().map(cost).collect::<Option<_>>()?;
        Some(Self { followed_authors: followed_authors.cast_unsigned(), costliest })
    }
}

impl Fanout {
    /// Applies the thresholds forever: at once, `interval` after each pass, and whenever an admin
    /// changes them. A reading region has no `writer`, and only surveys the authors for its status.
    pub async fn keep_applying_thresholds(
        self: Arc<Self>,
        writer: Option<Writer>,
        interval: Duration,
    ) {
        let thresholds = || (self.policy().pull_followers, self.policy().pull_daily_writes);
        let mut spread_over = Duration::ZERO;
        loop {
            let applied = thresholds();
            let pass = async {
                if self.duty().leads
                    && let Err(error) = self.apply_thresholds(writer.as_ref(), spread_over).await
                {
                    tracing::warn!(%error, "applying the pull thresholds failed and will be tried again");
                }
                sleep(interval).await;
            };
            let change = async {
                while thresholds() == applied {
                    sleep(CHECK_EVERY).await;
                }
            };
            spread_over = tokio::select! {
                biased;
                () = change => Duration::ZERO,
                () = pass => interval / 4,
            };
        }
    }

    /// Makes one pass over the authors. So as not to slow requests down, it spreads its reads over
    /// about `spread_over`, judging their number by the last pass.
    async fn apply_thresholds(
        &self,
        writer: Option<&Writer>,
        spread_over: Duration,
    ) -> Result<(), WriteError> {
        let reads = self.survey.lock().followed_authors / AUTHORS_PER_READ as u64;
        let delay = spread_over.checked_div(reads as u32).unwrap_or_default();
        let mut survey = Survey::default();
        let (policy, recent_above) = (self.policy(), self.recent_above().await?);
        let mut after = None;
        loop {
            let authors =
                self.store.followed_authors(after, recent_above, AUTHORS_PER_READ).await?;
            let changes = authors.iter().filter_map(|author| {
                let over = policy.is_over_threshold(author);
                let write = Write::SetOverThreshold { author: author.key, over };
                writer.filter(|_| over != author.routing.over_threshold).map(|it| it.write(write))
            });
            try_join_all(changes).await?;

            survey.followed_authors += authors.len() as u64;
            let costs = authors.iter().filter(|author| author.recent_posts > 0);
            survey.costliest.extend(costs.map(|author| AuthorCost {
                daily_writes: author.daily_writes(),
                author: author.key,
            }));
            survey.costliest.sort_unstable_by_key(|&cost| Reverse(cost));
            survey.costliest.truncate(COSTLIEST);

            after = authors.get(AUTHORS_PER_READ - 1).map(|last| last.key);
            if after.is_none() {
                *self.survey.lock() = survey;
                return Ok(());
            }
            sleep(delay).await;
        }
    }

    /// The id above which posts count towards an author's posting rate.
    pub(super) async fn recent_above(&self) -> store::Result<PostId> {
        let since_ms = self.clock.ago_ms(RATE_WINDOW);
        Ok(self.store.period_start(since_ms, self.clock.now_ms()).await?.post)
    }
}
