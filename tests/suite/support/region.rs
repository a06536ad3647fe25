//! A rig's node in a reading region. Its replica is a copy of the store, which stands still until the test renews it.

use std::sync::Arc;

use async_trait::async_trait;
use fanline::engine::{Backends, Engine, Tasks};
use fanline::feed::Feed;
use fanline::http::wire::RENDER;
use fanline::region::{self, Answer, Question, WritingRegion};
use fanline::store::archive::Archive;
use fanline::store::{Result, Store};
use fanline::timelines::Timelines;
use fanline::timelines::memory::MemoryTimelines;
use parking_lot::Mutex;

use super::gated::GatedTimelines;
use super::rig::Surroundings;

pub struct ReadingRegion {
    pub engine: Arc<Engine>,
    pub tasks: Tasks,
    replica: Arc<Mutex<Arc<dyn Archive>>>,
}

/// Its calls to the store are pause points, and may fail, like any other.
struct WritingNode(Feed);

#[async_trait]
impl WritingRegion for WritingNode {
    async fn ask(&self, question: Question) -> Result<Answer> {
        let Feed { view, store, clock, .. } = &self.0;
        region::answer(view, &**store.unguarded(), clock, question).await
    }
}

impl ReadingRegion {
    pub async fn start(around: &Surroundings, writer: &Engine) -> Self {
        let mut settings = around.settings.clone();
        settings.region.writer_url = Some("http://never.called".into());
        let replica = Arc::new(Mutex::new(around.ground.store.copy().unwrap()));
        let (current, own): (_, Arc<dyn Timelines>) =
            (replica.clone(), Arc::new(MemoryTimelines::new(&settings.timelines)));
        let backends = Backends {
            timelines: Arc::new(GatedTimelines {
                real: Box::new(move || own.clone()),
                gate: around.gate.clone(),
            }),
            writing_region: Some(Arc::new(WritingNode(writer.feed.clone()))),
            ..around.backends(Box::new(move || current.lock().clone() as Arc<dyn Store>))
        };
        let (engine, tasks) = Engine::start(backends, RENDER, &settings).await.unwrap();
        Self { engine: Arc::new(engine), tasks, replica }
    }

    pub fn catch_up(&self, around: &Surroundings) {
        *self.replica.lock() = around.ground.store.copy().unwrap();
    }
}
