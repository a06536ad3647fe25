//! Moves the ladder. The watcher has a thread of its own, so that it ticks on time even when the
//! async runtime is overloaded.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::runtime::Handle;

use super::{Ladder, Step, TICK};
use crate::log_limiter::LogLimiter;

/// How many ticks in a row it takes to go one step.
const TICKS_UP: u32 = 3;
const TICKS_DOWN: u32 = 7;
/// How many reads may be refused for each core in one tick. That many refusals take about a twentieth
/// of the tick, so refusing never crowds out serving.
const REFUSALS_PER_CORE: usize = 400;

#[derive(Default)]
struct Streak {
    is_overloaded: bool,
    ticks: u32,
}

impl Streak {
    /// Counts a tick, and returns how the ladder moves: 1 for a step up, -1 for a step down, or 0.
    fn add(&mut self, is_overloaded: bool) -> i8 {
        *self = Self {
            is_overloaded,
            ticks: if is_overloaded == self.is_overloaded { self.ticks + 1 } else { 1 },
        };
        let (needed, steps) = if is_overloaded { (TICKS_UP, 1) } else { (TICKS_DOWN, -1) };
        self.ticks %= needed;
        if self.ticks == 0 { steps } else { 0 }
    }
}

/// How long a task takes to get through the runtime's shared queue, and then a worker's own.
async fn wait_for_a_core(since: Instant) -> Duration {
    tokio::task::yield_now().await;
    since.elapsed()
}

impl Ladder {
    /// Starts the thread that moves the ladder. The thread ends when the ladder is dropped.
    pub fn watch(self: &Arc<Self>, runtime: Handle) -> io::Result<()> {
        let (ladder, warnings) = (Arc::downgrade(self), LogLimiter::default());
        let watch = move || {
            let probe = || (Instant::now(), runtime.spawn(wait_for_a_core(Instant::now())));
            let (mut sent, mut task) = probe();
            let mut lag = Duration::ZERO;
            let mut streak = Streak::default();
            let mut has_warned = false;
            loop {
                std::thread::sleep(TICK);
                let Some(ladder) = ladder.upgrade() else { return };
                if let Some(waited) = (&mut task).now_or_never() {
                    lag = waited.unwrap_or_default();
                    (sent, task) = probe();
                }
                let before = ladder.step();
                ladder.tick(lag.max(sent.elapsed()), runtime.metrics().num_workers(), &mut streak);
                let step = ladder.step();
                has_warned = has_warned || (step > before && warnings.is_due());
                if has_warned && step > before {
                    tracing::warn!(step = step as u8, "reads wait longer than overload.delay");
                } else if step as u8 == ladder.settings.lowest_step
                    && std::mem::take(&mut has_warned)
                {
                    tracing::info!("the overload has passed");
                }
            }
        };
        std::thread::Builder::new().name("ladder".into()).spawn(watch).map(drop)
    }

    fn tick(&self, lag: Duration, cores: usize, streak: &mut Streak) {
        let (settings, step) = (&self.settings, self.step());
        self.ticks_at[step as usize].fetch_add(1, Relaxed);
        let (refuses, lags) = (step == Step::Refusing, lag > settings.delay);
        let ticks_per_delay = refuses.then(|| settings.delay.div_duration_f64(TICK));
        let is_overloaded =
            self.store.tick(ticks_per_delay) | self.deep.tick(ticks_per_delay) | lags;
        self.refusals.store(if refuses && lags { REFUSALS_PER_CORE * cores } else { 0 }, Relaxed);
        let next = (step as u8).saturating_add_signed(streak.add(is_overloaded));
        self.step.store(next.min(settings.highest_step).max(settings.lowest_step), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    /// Runs one tick for each character, of which `x` is one that lags. Returns the step after each.
    fn steps(ladder: &Ladder, ticks: &str) -> String {
        let mut streak = Streak::default();
        let tick = |tick| {
            ladder.tick(Duration::from_secs((tick == 'x').into()), 1, &mut streak);
            (ladder.step() as u8).to_string()
        };
        ticks.chars().map(tick).collect()
    }

    #[test]
    fn it_climbs_under_lasting_pressure_and_comes_down_within_three_seconds() {
        let ladder = Ladder::new(&Settings::default());
        assert_eq!(steps(&ladder, "xx.xx.xx."), "000000000");
        assert_eq!(steps(&ladder, "xxxxxxxxxxxx"), "001112223334");
        assert!(ladder.admit_read().is_ok());
        assert_eq!(steps(&ladder, "......x......x"), "44444444444444");
        assert_eq!((0..1_000).filter(|_| ladder.admit_read().is_err()).count(), REFUSALS_PER_CORE);
        assert_eq!(steps(&ladder, &".".repeat(29)), "44444433333332222222111111100");
        assert!(ladder.admit_read().is_ok());
    }

    #[test]
    fn it_stays_within_the_settings() {
        let mut settings = Settings::default();
        (settings.overload.lowest_step, settings.overload.highest_step) = (1, 2);
        let ladder = Ladder::new(&settings);
        assert_eq!(steps(&ladder, "xxxxxxx..............."), "1122222222222111111111");
    }
}
