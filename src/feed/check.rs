//! Now and then, compares a page that a timeline served with the same page merged from all followees.
//! A timeline that fails the comparison is dropped, and the reader's next read has it rebuilt.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Feed, HomePage, Path, Requester, Walk};
use crate::metrics::Check;
use crate::model::{FanoutMode, PostId, UserId};
use crate::overload::Step;
use crate::store::Result;

/// How many comparisons in a row must find the same difference. The two pages are read at slightly
/// different times, so a write between them can make them differ once, but not this often.
const CONFIRMATIONS: usize = 3;

struct Sample {
    reader: UserId,
    walk: Walk,
    limit: usize,
}

/// Hands the request of one precomputed page to the checking task, whenever that task waits for one.
#[derive(Default)]
pub struct Sampler {
    is_wanted: AtomicBool,
    sender: Mutex<Option<oneshot::Sender<Sample>>>,
}

impl Sampler {
    pub(super) fn offer(&self, reader: &UserId, walk: Walk, limit: usize) {
        if self.is_wanted.load(Relaxed)
            && let Some(sender) = self.sender.lock().take()
        {
            drop(sender.send(Sample { reader: reader.clone(), walk, limit }));
        }
    }

    async fn next(&self) -> Option<Sample> {
        let (sender, sample) = oneshot::channel();
        *self.sender.lock() = Some(sender);
        self.is_wanted.store(true, Relaxed);
        let sample = sample.await;
        self.is_wanted.store(false, Relaxed);
        sample.ok()
    }
}

impl Feed {
    /// Sleeps for `interval` and then checks the next page that a timeline serves, forever.
    pub async fn keep_checking(self, interval: Duration) {
        loop {
            tokio::time::sleep(interval).await;
            self.ladder.until_below(Step::NoRanking).await;
            let Some(sample) = self.sampler.next().await else { continue };
            if let Ok(Some(check)) = self.check(&sample).await {
                self.metrics.count_check(check);
            }
        }
    }

    /// Compares the two pages. Returns `None` if the result is inconclusive.
    async fn check(&self, Sample { reader, walk, limit }: &Sample) -> Result<Option<Check>> {
        let merging = Self { mode: FanoutMode::Pull, ..self.clone() };
        let mut suspect = None;
        for _ in 0..CONFIRMATIONS {
            let viewer = self.viewer(Requester::in_background(reader)).await?;
            let precomputed = self.home_page(&viewer, *walk, *limit).await?;
            if viewer.is_stale || precomputed.path != Path::Precomputed {
                return Ok(None);
            }
            match first_difference(&precomputed, &merging.home_page(&viewer, *walk, *limit).await?)
            {
                None => return Ok(Some(Check::Equal)),
                Some(post) if suspect.replace(post).is_some_and(|it| it != post) => {
                    return Ok(None);
                }
                Some(_) => {}
            }
        }
        let post = suspect.unwrap_or_default().to_string();
        tracing::error!(
            reader = reader.as_str(),
            post,
            "a precomputed page differs from the merged one, so the reader's timeline is dropped"
        );
        self.drop_timeline(reader).await?;
        Ok(Some(Check::Different))
    }
}

/// Returns the newest post that only one of the pages has, within the range that both cover.
fn first_difference(one: &HomePage, other: &HomePage) -> Option<PostId> {
    let end = |page: &HomePage| page.next.map_or(PostId::ZERO, |next| next.span.through);
    let end = end(one).max(end(other));
    let at = |page: &HomePage, index: usize| {
        page.items.get(index).map(|it| it.post.id).filter(|&id| id > end)
    };
    let pairs =
        (0..one.items.len().max(other.items.len())).map(|index| (at(one, index), at(other, index)));
    pairs.filter(|(one, other)| one != other).find_map(|(one, other)| one.max(other))
}
