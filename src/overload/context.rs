//! What a request may use of the store, and what it has cost so far.
//!
//! A user's read takes a permit when it first needs the store, and keeps it. So it is refused before
//! it has cost anything, or not at all.

use std::sync::Arc;
use std::time::Instant;

use opentelemetry::trace::SpanKind;
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::{Gate, Ladder, Step};
use crate::metrics::{Cost, Stage};
use crate::store::{self, Shed, Store};
use crate::trace::Trace;

/// One request's permit and cost. It is passed to everything that reads the store for the request.
pub struct Context {
    /// `None` for work that is never queued or refused: writes, admin routes and background work.
    admission: Option<Admission>,
    /// `None` for work whose cost is not reported.
    cost: Option<Mutex<Cost>>,
    /// `None` unless the request is part of a trace.
    trace: Option<Box<Trace>>,
}

struct Admission {
    ladder: Arc<Ladder>,
    state: Mutex<PermitState>,
}

struct PermitState {
    queue: Queue,
    permit: Option<OwnedSemaphorePermit>,
}

/// Where a read waits for the store.
#[derive(Clone, Copy, PartialEq)]
enum Queue {
    Requests,
    DeepMerges,
    Streams,
}

impl Admission {
    fn new(ladder: &Arc<Ladder>, queue: Queue) -> Self {
        Self { ladder: ladder.clone(), state: PermitState { queue, permit: None }.into() }
    }

    /// `None` if the read has its permit already.
    fn queue_to_join(&self) -> Option<Queue> {
        let state = self.state.lock();
        state.permit.is_none().then_some(state.queue)
    }

    /// Streams have no gate, because they are never refused.
    fn gate(&self, queue: Queue) -> Option<&Gate> {
        match queue {
            Queue::Requests => Some(&self.ladder.store),
            Queue::DeepMerges => Some(&self.ladder.deep),
            Queue::Streams => None,
        }
    }

    async fn wait_in(&self, queue: Queue) -> Result<(), Shed> {
        let permit = match self.gate(queue) {
            Some(gate) => gate.enter(self.ladder.settings.delay).await?,
            None => self.ladder.streams.clone().acquire_owned().await.map_err(|_| Shed)?,
        };
        self.state.lock().permit = Some(permit);
        Ok(())
    }
}

impl Context {
    pub fn background() -> &'static Self {
        static BACKGROUND: Context = Context { admission: None, cost: None, trace: None };
        &BACKGROUND
    }

    pub fn for_read(ladder: &Arc<Ladder>) -> Self {
        Self {
            admission: Some(Admission::new(ladder, Queue::Requests)),
            ..Self::for_other_request()
        }
    }

    pub fn for_other_request() -> Self {
        Self { admission: None, cost: Some(Mutex::default()), trace: None }
    }

    /// Thousands of streams may need the store at the same moment, as after a restart. They wait in
    /// a queue of their own, where they are never refused and never make the node refuse others.
    pub fn for_stream(ladder: &Arc<Ladder>) -> Self {
        Self { admission: Some(Admission::new(ladder, Queue::Streams)), cost: None, trace: None }
    }

    pub fn with_trace(self, trace: Option<Box<Trace>>) -> Self {
        Self { trace, ..self }
    }

    pub fn trace(&self) -> Option<&Trace> {
        self.trace.as_deref()
    }

    /// If the request is traced, begins a span that lasts until the result is dropped.
    pub fn span(&self, name: &'static str) -> Option<Box<Trace>> {
        Some(self.trace()?.begin(name, SpanKind::Internal).into())
    }

    pub async fn take_permit(&self) -> Result<(), Shed> {
        match self.admission.as_ref().and_then(|it| Some((it, it.queue_to_join()?))) {
            // Boxed, so that a warm read does not carry this future's state.
            Some((admission, queue)) => Box::pin(admission.wait_in(queue)).await,
            None => Ok(()),
        }
    }

    /// Releases the permit. Call it before a long wait for something other than the store.
    pub fn release_permit(&self) {
        self.admission.iter().for_each(|admission| admission.state.lock().permit = None);
    }

    /// Refuses the read early if its queue is full and it `needs_store`. Call it before work that a
    /// later refusal would waste.
    pub fn refuse_if_queue_is_full(&self, needs_store: impl FnOnce() -> bool) -> Result<(), Shed> {
        let gate = self.admission.as_ref().and_then(|it| it.gate(it.queue_to_join()?));
        gate.map_or(Ok(()), |gate| gate.refuse_if_full(needs_store))
    }

    /// Marks the start of a deep merge, which merges all followees for a page after the first, or loads their
    /// lists of some kinds. Under load, the read then gives up its permit, and must use one of the few that are for
    /// deep merges. `is_deep` is asked only under load.
    pub fn begin_deep_merge(&self, is_deep: impl FnOnce() -> bool) {
        let Some(Admission { ladder, state }) = &self.admission else { return };
        let mut state = state.lock();
        if state.queue == Queue::Requests && ladder.step() >= Step::LessWork && is_deep() {
            *state = PermitState { queue: Queue::DeepMerges, permit: None };
        }
    }

    pub fn note_cost(&self, change: impl FnOnce(&mut Cost)) {
        if let Some(cost) = &self.cost {
            change(&mut cost.lock());
        }
    }

    pub fn cost(&self) -> Cost {
        self.cost.as_ref().map(|cost| *cost.lock()).unwrap_or_default()
    }

    pub fn stopwatch(&self) -> Stopwatch<'_> {
        Stopwatch { context: self, lap_began: Instant::now() }
    }
}

/// Times stages that follow one another.
pub struct Stopwatch<'a> {
    context: &'a Context,
    lap_began: Instant,
}

impl Stopwatch<'_> {
    /// Adds the time since the last lap to this stage, and gives it a span.
    pub fn lap(&mut self, stage: Stage) {
        let began = std::mem::replace(&mut self.lap_began, Instant::now());
        self.context.note_cost(|cost| cost.stages[stage as usize] += self.lap_began - began);
        if let Some(trace) = self.context.trace() {
            trace.add(stage.into(), self.lap_began - began);
        }
    }
}

/// The store as the read path holds it. A read must present its request's context, so that it is
/// queued and counted.
#[derive(Clone)]
pub struct GuardedStore(Arc<dyn Store>);

impl GuardedStore {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self(store)
    }

    /// Waits for the context's permit, and counts one read.
    pub async fn admit(&self, context: &Context) -> store::Result<&dyn Store> {
        context.take_permit().await?;
        context.note_cost(|cost| cost.store_reads += 1);
        Ok(&*self.0)
    }

    /// Returns the store without a permit, for the node's own work such as following the log.
    pub fn unguarded(&self) -> &Arc<dyn Store> {
        &self.0
    }
}
