//! Gathers a window, and calls the ranker with a deadline.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::{Failure, Ranked, Ranking, Window};
use crate::feed::{HomePage, Viewer, Walk};
use crate::model::{Cohort, PostId};
use crate::store::Result;

impl Ranking {
    /// The walk's next window, and the reader's affinity to the author of each of its posts.
    pub(super) async fn gather(
        &self,
        viewer: &Viewer<'_>,
        walk: Walk,
    ) -> Result<(HomePage, Vec<f64>)> {
        let window = self.feed.home_page(viewer, walk, self.settings.window).await?;
        let Some(reader) = viewer.reader.as_ref().filter(|_| !window.items.is_empty()) else {
            return Ok((window, Vec::new()));
        };
        let known = self.feed.view.affinities(viewer.context, reader.key).await?;
        let authors =
            window.items.iter().map(|item| (item.post.author, item.author.state.erased_through));
        let erasures: Vec<_> = authors.filter(|&(_, through)| through > PostId::ZERO).collect();
        let known = known
            .after_erasures(reader.key, &erasures, self.settings.affinity_limits())
            .map_or(known, Into::into);
        let affinity = known.at(self.feed.clock.now_ms(), self.settings.affinity_half_life);
        let affinities = window.items.iter().map(|item| affinity(item.post.author)).collect();
        Ok((window, affinities))
    }

    pub(super) async fn call_ranker(
        &self,
        window: &Window<'_>,
        cohort: Cohort,
        within: Duration,
    ) -> std::result::Result<Ranked, Failure> {
        let began = Instant::now();
        let call = timeout_at(began + within, self.ranker.rank(window, within));
        let outcome = call.await.unwrap_or(Err(Failure::Late));
        if matches!(outcome, Err(Failure::Late)) && within < self.settings.budget {
            // An earlier window of the page used some of the budget, so this timeout does not count
            // against the ranker.
            return outcome;
        }
        self.figures.count_call(cohort, began.elapsed(), &outcome);
        if !matches!(outcome, Err(Failure::Busy)) {
            self.feed.metrics.count_ranker_call(cohort, began.elapsed());
        }
        match &outcome {
            Ok(_) => self.breaker.succeeded(),
            Err(failure) => self.breaker.failed(window.reader, failure),
        }
        outcome
    }
}
