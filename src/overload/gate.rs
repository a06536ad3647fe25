//! Lets so many reads through at a time, and notes how the others fare.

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
    /// Nobody waits much longer, on any step.
    patience: Duration,
    permits: Arc<Semaphore>,
    waiting: AtomicUsize,
    /// How many may wait. It is below the most only while the node refuses reads.
    room: AtomicUsize,
    /// These two are since the last look.
    passed: AtomicUsize,
    was_slow: AtomicBool,
}

struct Waiting<'a>(&'a AtomicUsize);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Gate {
    pub fn new(size: usize, patience: Duration) -> Self {
        let (waiting, passed, was_slow) = Default::default();
        Self {
            size,
            patience,
            permits: Semaphore::new(size).into(),
            waiting,
            room: MAX_WAITING.into(),
            passed,
            was_slow,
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

    /// Refuses a read that `will_enter`, if the queue has no room for it. Only then is it asked.
    pub fn refuse_if_full(&self, will_enter: impl FnOnce() -> bool) -> Result<(), Shed> {
        if self.waiting.load(Relaxed) < self.room.load(Relaxed) || !will_enter() {
            return Ok(());
        }
        self.was_slow.store(true, Relaxed);
        Err(Shed)
    }

    async fn queue(&self, delay: Duration) -> Result<OwnedSemaphorePermit, Shed> {
        let (ahead, _waiting) = (self.waiting.fetch_add(1, Relaxed), Waiting(&self.waiting));
        if ahead >= self.room.load(Relaxed) {
            return Err(Shed);
        }
        let mut permit = pin!(self.permits.clone().acquire_owned());
        let deadline = Instant::now() + self.patience;
        loop {
            match timeout(self.patience.min(delay * 2), &mut permit).await {
                Ok(permit) => return permit.map_err(|_| Shed),
                // It came before the queue was cut short, or the store has slowed since.
                Err(_) if self.room.load(Relaxed) < MAX_WAITING => return Err(Shed),
                Err(_) if Instant::now() >= deadline => return Err(Shed),
                Err(_) => {}
            }
        }
    }

    /// Whether reads have waited too long since the last look. With `looks_per_delay`, it lets only
    /// as many wait from now on as have lately got through within the delay.
    pub fn look(&self, looks_per_delay: Option<f64>) -> bool {
        let passed = self.passed.swap(0, Relaxed);
        let room =
            |looks: f64| ((passed as f64 * looks) as usize).max(self.size).min(MAX_WAITING - 1);
        self.room.store(looks_per_delay.map_or(MAX_WAITING, room), Relaxed);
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
        assert_eq!((served(4).await, gate.look(None)), (4, false));
        assert_eq!((served(40).await, gate.look(None)), (40, true));
        assert_eq!((served(3).await, gate.look(Some(1.0))), (3, false));
        assert_eq!((served(40).await, gate.look(None)), (2 + 3, true));
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_queue_refuses_early_only_those_who_would_join_it() {
        let gate = Gate::new(1, DELAY * 25);
        let _taken = gate.enter(DELAY).await;
        gate.look(Some(1.0));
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
        assert_eq!([gate.look(None), gate.look(None)], [false, true]);
        assert!(gate.enter(DELAY).now_or_never().unwrap().is_err());
        gate.look(Some(1.0));
        assert!(join_all(waiting).await.iter().all(Result::is_err));
        assert_eq!([gate.look(None), gate.look(None)], [true, false]);

        let began = Instant::now();
        assert!(gate.enter(DELAY).await.is_err());
        assert_eq!(began.elapsed(), DELAY * 26);
    }
}
