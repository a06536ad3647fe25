//! A ladder that a node climbs while reads have to wait, and comes down when they no longer do.
//!
//! Reads wait in two places: for the store, and for a core. Answering a read from memory costs little
//! more than refusing it, so it is mainly the reads that need the store which are queued and refused.

mod context;
mod gate;
mod watcher;

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use strum::{IntoStaticStr, VariantArray};
use tokio::sync::Semaphore;

pub use self::context::{Context, GuardedStore};
use self::gate::Gate;
use crate::metrics::Label;
use crate::settings::{self, Settings};
pub use crate::store::Shed;

const TICK: Duration = Duration::from_millis(100);
const SMALL_PAGE: usize = 10;

/// Each step keeps the measures of those below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr, VariantArray)]
pub enum Step {
    #[strum(serialize = "0")]
    Normal,
    #[strum(serialize = "1")]
    NoRanking,
    /// Rebuilds wait, and deep merges queue apart from first pages.
    #[strum(serialize = "2")]
    LessWork,
    #[strum(serialize = "3")]
    SmallPages,
    #[strum(serialize = "4")]
    Refusing,
}

impl Label for Step {
    const NAME: &str = "step";
}

pub struct Ladder {
    step: AtomicU8,
    settings: settings::Overload,
    store: Gate,
    deep: Gate,
    /// The permits of streams. `stream.max_open` bounds how many wait for one.
    streams: Arc<Semaphore>,
    /// How many reads may still be refused in this tick, to shorten the wait for a core.
    refusals: AtomicUsize,
    ticks_at: [AtomicU64; Step::VARIANTS.len()],
}

impl Ladder {
    /// The ladder stays on its lowest step unless it is [watched](Self::watch).
    pub fn new(Settings { overload, store, .. }: &Settings) -> Arc<Self> {
        Arc::new(Self {
            step: overload.lowest_step.into(),
            settings: overload.clone(),
            // There are twice as many permits as connections, so that each connection has its next
            // query waiting.
            store: Gate::new(store.connections * 2, store.timeout),
            deep: Gate::new(store.connections, store.timeout),
            streams: Semaphore::new(store.connections.div_ceil(4)).into(),
            refusals: 0.into(),
            ticks_at: Default::default(),
        })
    }

    pub fn step(&self) -> Step {
        Step::VARIANTS[usize::from(self.step.load(Relaxed))]
    }

    pub fn time_at(&self, step: Step) -> Duration {
        TICK.mul_f64(self.ticks_at[step as usize].load(Relaxed) as f64)
    }

    pub async fn until_below(&self, step: Step) {
        while self.step() >= step {
            tokio::time::sleep(TICK).await;
        }
    }

    pub fn page_limit(&self, asked: usize) -> usize {
        if self.step() >= Step::SmallPages { asked.min(SMALL_PAGE) } else { asked }
    }

    pub fn admit_read(&self) -> Result<(), Shed> {
        let taken = self.refusals.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        if taken.is_ok() { Err(Shed) } else { Ok(()) }
    }
}
