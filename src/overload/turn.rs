//! A user's read takes a turn when it first needs the store, and keeps it. So it is refused before it
//! has cost anything, or not at all. Writes, admin routes and background work need none.

use std::cell::RefCell;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::{Gate, Ladder, Shed, Step};

struct Read {
    ladder: Arc<Ladder>,
    turn: Option<OwnedSemaphorePermit>,
    is_deep: bool,
}

tokio::task_local!(static READ: RefCell<Read>);

impl Ladder {
    pub fn with_turns<F: Future>(
        self: &Arc<Self>,
        read: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        READ.scope(Read { ladder: self.clone(), turn: None, is_deep: false }.into(), read)
    }

    fn gate(&self, is_deep: bool) -> &Gate {
        if is_deep { &self.deep } else { &self.store }
    }
}

pub async fn before_store_read() -> Result<(), Shed> {
    let wanted = READ.try_with(|read| {
        let read = read.borrow();
        read.turn.is_none().then(|| (read.ladder.clone(), read.is_deep))
    });
    if let Ok(Some((ladder, is_deep))) = wanted {
        // Boxed, so that a warm read does not carry this future's state.
        let turn = Box::pin(ladder.gate(is_deep).enter(ladder.settings.delay)).await?;
        READ.with(|read| read.borrow_mut().turn = Some(turn));
    }
    Ok(())
}

/// Before work that is wasted if the read then `needs_store` and is refused its turn.
pub fn before_costly_work(needs_store: impl FnOnce() -> bool) -> Result<(), Shed> {
    let refuse = |read: &RefCell<Read>| match &*read.borrow() {
        Read { turn: None, ladder, is_deep } => ladder.gate(*is_deep).refuse_if_full(needs_store),
        Read { turn: Some(_), .. } => Ok(()),
    };
    READ.try_with(refuse).unwrap_or(Ok(()))
}

/// From here on, the read's turn at the store is one of the few for deep merges.
pub fn before_deep_merge() {
    _ = READ.try_with(|read| {
        let read = &mut *read.borrow_mut();
        if !read.is_deep && read.ladder.step() >= Step::LessWork {
            (read.is_deep, read.turn) = (true, None);
        }
    });
}

/// Before a long wait for something other than the store.
pub fn give_back_turn() {
    _ = READ.try_with(|read| read.borrow_mut().turn = None);
}
