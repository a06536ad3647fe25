//! A user's read takes a turn when it first needs the store, and keeps it. So it is refused before it
//! has cost anything, or not at all. Writes, admin routes and background work need none.

use std::cell::RefCell;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::{Gate, Ladder, Shed, Step};

struct Read {
    ladder: Arc<Ladder>,
    turn: Option<OwnedSemaphorePermit>,
    queue: Queue,
}

/// Where a read waits for the store.
#[derive(Clone, Copy, PartialEq)]
enum Queue {
    Requests,
    DeepMerges,
    Streams,
}

tokio::task_local!(static READ: RefCell<Read>);

impl Ladder {
    pub fn with_turns<F: Future>(
        self: &Arc<Self>,
        read: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        READ.scope(Read { ladder: self.clone(), turn: None, queue: Queue::Requests }.into(), read)
    }

    /// Thousands of streams may need the store at the same moment, as after a restart. They wait in
    /// a queue of their own, where they are never refused and never make the node refuse others.
    pub fn in_stream_queue<F: Future>(
        self: &Arc<Self>,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        READ.scope(Read { ladder: self.clone(), turn: None, queue: Queue::Streams }.into(), work)
    }

    /// Streams have no gate.
    fn gate(&self, queue: Queue) -> Option<&Gate> {
        match queue {
            Queue::Requests => Some(&self.store),
            Queue::DeepMerges => Some(&self.deep),
            Queue::Streams => None,
        }
    }

    async fn wait_in(&self, queue: Queue) -> Result<OwnedSemaphorePermit, Shed> {
        match self.gate(queue) {
            Some(gate) => gate.enter(self.settings.delay).await,
            None => self.streams.clone().acquire_owned().await.map_err(|_| Shed),
        }
    }
}

pub async fn before_store_read() -> Result<(), Shed> {
    let wanted = READ.try_with(|read| {
        let read = read.borrow();
        read.turn.is_none().then(|| (read.ladder.clone(), read.queue))
    });
    if let Ok(Some((ladder, queue))) = wanted {
        // Boxed, so that a warm read does not carry this future's state.
        let turn = Box::pin(ladder.wait_in(queue)).await?;
        READ.with(|read| read.borrow_mut().turn = Some(turn));
    }
    Ok(())
}

/// Before work that is wasted if the read then `needs_store` and is refused its turn.
pub fn before_costly_work(needs_store: impl FnOnce() -> bool) -> Result<(), Shed> {
    let refuse = |read: &RefCell<Read>| match &*read.borrow() {
        Read { turn: None, ladder, queue } => {
            ladder.gate(*queue).map_or(Ok(()), |gate| gate.refuse_if_full(needs_store))
        }
        Read { turn: Some(_), .. } => Ok(()),
    };
    READ.try_with(refuse).unwrap_or(Ok(()))
}

/// From here on, the read's turn at the store is one of the few for deep merges.
pub fn before_deep_merge() {
    _ = READ.try_with(|read| {
        let read = &mut *read.borrow_mut();
        if read.queue == Queue::Requests && read.ladder.step() >= Step::LessWork {
            (read.queue, read.turn) = (Queue::DeepMerges, None);
        }
    });
}

/// Before a long wait for something other than the store.
pub fn give_back_turn() {
    _ = READ.try_with(|read| read.borrow_mut().turn = None);
}
