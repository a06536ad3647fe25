//! Reorders windows of the home feed. It stores nothing, and whatever goes wrong in it costs the
//! reader only the order.

mod background;
mod breaker;
mod built_in;
mod candidate;
mod figures;
mod outside;
mod ranker;
mod read;
mod runs;
mod shadow_log;
mod walk;
mod window;

use std::sync::Arc;

use self::background::Queue;
use self::breaker::Breaker;
pub use self::breaker::Health;
use self::built_in::BuiltIn;
use self::figures::AllFigures;
pub use self::figures::Figures;
use self::outside::Outside;
pub use self::ranker::{Failure, Ranked, Ranker, Window};
pub use self::read::RankedPage;
use self::shadow_log::ShadowLog;
pub use self::shadow_log::open as open_shadow_log;
pub use self::walk::{Order, RankedWalk, Remainder};
use crate::feed::Feed;
use crate::model::Cohort;
use crate::overload::Step;
use crate::settings;

pub struct Ranking {
    feed: Feed,
    ranker: Arc<dyn Ranker>,
    settings: settings::Ranking,
    breaker: Breaker,
    figures: Arc<AllFigures>,
    queue: Queue,
    log: ShadowLog,
}

/// Returns the outside ranker if `ranking.url` is set, and otherwise the built-in one.
pub fn ranker(settings: &settings::Ranking) -> anyhow::Result<Arc<dyn Ranker>> {
    Ok(match &settings.url {
        Some(url) => Arc::new(Outside::new(url, settings)?),
        None => Arc::new(BuiltIn(settings.clone())),
    })
}

impl Ranking {
    /// Also returns the task that ranks in the background, which the caller must spawn.
    pub fn new(
        feed: Feed,
        ranker: Arc<dyn Ranker>,
        settings: &settings::Ranking,
    ) -> (Arc<Self>, impl Future<Output = ()> + use<>) {
        let (queue, jobs) = Queue::new(settings.shadow_per_second);
        let figures = Arc::new(AllFigures::default());
        let ranking = Arc::new(Self {
            feed,
            ranker,
            breaker: Breaker::new(settings.breaker_failures, settings.breaker_rest),
            log: ShadowLog::new(settings, figures.clone()),
            settings: settings.clone(),
            figures,
            queue,
        });
        (ranking.clone(), ranking.run_jobs(jobs))
    }

    pub fn is_outside(&self) -> bool {
        self.settings.url.is_some()
    }

    fn is_shed(&self) -> bool {
        self.feed.ladder.step() >= Step::NoRanking
    }

    pub fn health(&self) -> Health {
        self.breaker.health()
    }

    pub fn figures(&self, cohort: Cohort) -> Figures {
        self.figures.total(cohort)
    }
}
