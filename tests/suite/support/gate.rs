//! Pause points. The engine waits only for its store, its timelines and its ranker, so stopping
//! before and after those calls reaches every interleaving of its tasks, with no hook in the engine.

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::oneshot;
use tokio::task;

use super::ground::in_real_time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Call {
    Commit,
    Trim,
    Log,
    UserKey,
    Posts,
    PostIds,
    Readers,
    Accounts,
    Liked,
    Reposters,
    Notifications,
    PostsWithViewer,
    Signals,
    Followers,
    LastPulled,
    Scan,
    /// Any other read of the store.
    Figures,
    Open,
    Deliver,
    ReadTimeline,
    BeginRebuild,
    FinishRebuild,
    /// Any other call to the timelines.
    Housekeeping,
    Rank,
}

impl Call {
    pub fn is_to_store(self) -> bool {
        (self as u8) < Self::Open as u8
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum When {
    Before,
    After,
}

pub type Point = (When, Call);

/// A task that waits at a pause point.
pub struct Parked {
    pub point: Point,
    pub task: task::Id,
    succeeds: oneshot::Sender<bool>,
}

impl Parked {
    pub fn is_alive(&self) -> bool {
        !self.succeeds.is_closed()
    }

    pub fn release(self) {
        _ = self.succeeds.send(true);
    }

    /// Before the call it is lost, and after it only its answer is.
    pub fn fail(self) {
        _ = self.succeeds.send(false);
    }
}

#[derive(Default)]
pub enum Hold {
    #[default]
    Nothing,
    Everything,
    /// The next task to reach this point.
    Next(Point),
}

#[derive(Default)]
pub struct Gate {
    pub hold: Mutex<Hold>,
    pub parked: Mutex<Vec<Parked>>,
    pub calls: Mutex<Vec<Call>>,
    /// The back ends serve several nodes.
    pub is_shared: bool,
    /// Each call runs to its end at once, since virtual time would not wait for a network.
    pub is_remote: bool,
}

impl Gate {
    pub async fn around<T: Send, E: Send>(
        &self,
        call: Call,
        real: impl Future<Output = Result<T, E>> + Send,
        failure: fn(&'static str) -> E,
    ) -> Result<T, E> {
        self.calls.lock().push(call);
        self.pass((When::Before, call)).await.map_err(failure)?;
        let answer = if self.is_remote { in_real_time(real) } else { real.await };
        self.pass((When::After, call)).await.map_err(failure)?;
        answer
    }

    async fn pass(&self, point: Point) -> Result<(), &'static str> {
        // The test itself is no task, and is never held.
        let Some(task) = task::try_id().filter(|_| self.holds(point)) else { return Ok(()) };
        let (succeeds, verdict) = oneshot::channel();
        self.parked.lock().push(Parked { point, task, succeeds });
        if verdict.await == Ok(true) { Ok(()) } else { Err("injected fault") }
    }

    fn holds(&self, point: Point) -> bool {
        let mut hold = self.hold.lock();
        match *hold {
            Hold::Everything => true,
            Hold::Next(next) if next == point => {
                *hold = Hold::Nothing;
                true
            }
            _ => false,
        }
    }
}
