//! Limits how many reads use the store at a time, queues the others, and records whether they wait
//! too long.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use super::Shed;

const MAX_WAITING: usize = 2_048;

pub struct Gate {
    size: usize,
    /// A read is refused once it has waited about this long, on any step of the ladder.
    max_wait: Duration,
    permits: Arc<Semaphore>,
    waiting: AtomicUsize,
    /// How many reads may wait. It is below `MAX_WAITING` only while the node refuses reads.
    queue_limit: AtomicUsize,
    /// How many reads got a permit since the last tick.
    passed: AtomicUsize,
    /// Whether a read has waited too long, or was refused, since the last tick.
    was_slow: AtomicBool,
}

struct Waiting<'a>(&'a AtomicUsize);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Gate {
    pub fn new(size: usize, max_wait: Duration) -> Self {
        Self {
            size,
            max_wait,
            permits: Semaphore::new(size).into(),
            waiting: AtomicUsize::new(0),
            queue_limit: MAX_WAITING.into(),
            passed: AtomicUsize::new(0),
            was_slow: AtomicBool::new(false),
        }
    }

    pub async fn enter(&self, delay: Duration) -> Result<OwnedSemaphorePermit, Shed> {
        let permit = match self.permits.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => {
                let began = Instant::now();
                let permit = self.queue(delay).await;
                self.was_slow.fetch_or(permit.is_err() || began.elapsed() > delay, Relaxed);
                permit?
            }
        };
        self.passed.fetch_add(1, Relaxed);
        Ok(permit)
    }

    /// Refuses a read if the queue is full and the read `will_enter` it. `will_enter` is called only
    /// when the queue is full.
    pub fn refuse_if_full(&self, will_enter: impl FnOnce() -> bool) -> Result<(), Shed> {
        if self.waiting.load(Relaxed) < self.queue_limit.load(Relaxed) || !will_enter() {
            return Ok(());
        }
        self.was_slow.store(true, Relaxed);
        Err(Shed)
    }

    async fn queue(&self, delay: Duration) -> Result<OwnedSemaphorePermit, Shed> {
        let ahead = self.waiting.fetch_add(1, Relaxed);
        let _waiting = Waiting(&self.waiting);
        if ahead >= self.queue_limit.load(Relaxed) {
            return Err(Shed);
        }
        let mut permit = pin!(self.permits.clone().acquire_owned());
        let deadline = Instant::now() + self.max_wait;
        loop {
            match timeout(self.max_wait.min(delay * 2), &mut permit).await {
                Ok(permit) => return permit.map_err(|_| Shed),
                // The node is refusing reads. This one joined before the queue was shortened, or the
                // store has slowed since.
                Err(_) if self.queue_limit.load(Relaxed) < MAX_WAITING => return Err(Shed),
                Err(_) if Instant::now() >= deadline => return Err(Shed),
                Err(_) => {}
            }
        }
    }

    /// Returns whether reads have waited too long since the last tick. With `ticks_per_delay`, it
    /// also shortens the queue to as many reads as get through within the delay, at the last tick's
    /// rate.
    pub fn tick(&self, ticks_per_delay: Option<f64>) -> bool {
        let passed = self.passed.swap(0, Relaxed);
        let queue_limit =
            |ticks: f64| ((passed as f64 * ticks) as usize).max(self.size).min(MAX_WAITING - 1);
        self.queue_limit.store(ticks_per_delay.map_or(MAX_WAITING, queue_limit), Relaxed);
        self.was_slow.swap(false, Relaxed) || (passed == 0 && self.waiting.load(Relaxed) > 0)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::future::join_all;

    use super::*;

    const DELAY: Duration = Duration::from_millis(200);

    #[tokio::test(start_paused = true)]
    async fn a_long_wait_is_noticed_and_nobody_is_refused_until_the_queue_is_cut() {
        let gate = Gate::new(2, DELAY * 25);
        let read = async || {
            let _permit = gate.enter(DELAY).await.ok()?;
            tokio::time::sleep(DELAY / 2).await;
            Some(())
        };
        let served =
            async |reads| join_all((0..reads).map(|_| read())).await.iter().flatten().count();
        assert_eq!((served(4).await, gate.tick(None)), (4, false));
        assert_eq!((served(40).await, gate.tick(None)), (40, true));
        assert_eq!((served(3).await, gate.tick(Some(1.0))), (3, false));
        assert_eq!((served(40).await, gate.tick(None)), (2 + 3, true));
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_queue_refuses_early_only_those_who_would_join_it() {
        let gate = Gate::new(1, DELAY * 25);
        let _taken = gate.enter(DELAY).await;
        gate.tick(Some(1.0));
        assert!(gate.refuse_if_full(|| unreachable!("the queue has room")).is_ok());

        let mut waiting = pin!(gate.enter(DELAY));
        assert!((&mut waiting).now_or_never().is_none());
        assert!(gate.refuse_if_full(|| false).is_ok());
        assert!(!gate.was_slow.load(Relaxed));
        assert!(gate.refuse_if_full(|| true).is_err());
        assert!(gate.was_slow.load(Relaxed));
        assert!(gate.enter(DELAY).now_or_never().unwrap().is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_stalled_store_is_noticed_and_its_queue_is_sent_away() {
        let gate = Gate::new(1, DELAY * 25);
        let _stalled = gate.enter(DELAY).await;
        let mut waiting: Vec<_> = (0..MAX_WAITING)
            .map(|_| Box::pin(tokio::task::unconstrained(gate.enter(DELAY))))
            .collect();
        assert!(waiting.iter_mut().all(|read| read.now_or_never().is_none()));
        assert_eq!([gate.tick(None), gate.tick(None)], [false, true]);
        assert!(gate.enter(DELAY).now_or_never().unwrap().is_err());
        gate.tick(Some(1.0));
        assert!(join_all(waiting).await.iter().all(Result::is_err));
        assert_eq!([gate.tick(None), gate.tick(None)], [true, false]);

        let began = Instant::now();
        assert!(gate.enter(DELAY).await.is_err());
        assert_eq!(began.elapsed(), DELAY * 26);
    }
}
