//! Commits one step of an import or a restore, in a process that has taken the writer's lease.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Shared;
use super::overlay::BACKGROUND_FULLNESS;
use super::reads::Loader;
use super::records::Id;
use super::term::{Attempt, Draft, TermStart};
use crate::store::tables::{Changes, Source};
use crate::store::{ApplierIsBehind, Result, StoreError};

/// Long work outlasts a server's failover. It gives up after so long without progress.
pub const PATIENCE: Duration = Duration::from_secs(60);
const CHECK_EVERY: Duration = Duration::from_millis(10);

impl Shared {
    /// Commits one batch. `edit` may refuse it, or change it further once `decide` has all that it needs.
    pub async fn commit_step(
        &self,
        decide: &mut dyn FnMut(&mut dyn Source) -> Result<Changes>,
        edit: impl Fn(&mut Draft) -> Result<()>,
    ) -> Result<()> {
        self.wait_for_applier(|| self.overlay.fullness() < BACKGROUND_FULLNESS).await?;
        let (mut loader, mut last_progress) = (Loader::new(self, PATIENCE), Instant::now());
        while last_progress.elapsed() < PATIENCE {
            self.check_is_only_import()?;
            self.unsafe_setting().map(StoreError::new).map_or(Ok(()), Err)?;
            let mut guard = self.term.lock().await;
            let Some(term) = &mut *guard else {
                drop(guard);
                sleep(CHECK_EVERY).await;
                continue;
            };
            let (start, id, mut draft) = (term.start, self.new_id(), term.new_draft(self));
            let result = match term.attempt(self, &draft, &loader, |rows| Ok(((), decide(rows)?))) {
                Attempt::Missing(keys) => {
                    // The nodes' requests are decided meanwhile.
                    drop(guard);
                    loader.load(keys).await?;
                    last_progress = Instant::now();
                    continue;
                }
                Attempt::Decided(decision) => {
                    draft.add(*decision);
                    edit(&mut draft)
                }
                Attempt::Failed(error) => Err(error),
            };
            // Even a failure holds only if its batch counts, because a rival's rows may have caused it.
            if result.is_err() {
                draft = term.new_draft(self);
            }
            draft.replies.push((id, Default::default()));
            let counted = self.until_verdict(start, id);
            term.send(self, draft)?;
            drop(guard);
            if counted.await? {
                return result;
            }
            sleep(CHECK_EVERY).await;
        }
        Err(StoreError::new("this process cannot become the store's writer"))
    }

    /// Whether the batch with this reply has counted, or never will.
    fn until_verdict(&self, term: TermStart, id: Id) -> impl Future<Output = Result<bool>> {
        let mut awaited = self.replies.expect(id);
        async move {
            let verdict = async {
                tokio::select! {
                    biased;
                    _ = &mut awaited.reply => true,
                    () = self.overlay.until_head(|head| term.is_superseded(head)) => {
                        awaited.reply.try_recv().is_ok()
                    }
                }
            };
            timeout(PATIENCE, verdict).await.map_err(|_| self.kafka.no_answer())
        }
    }

    /// Waits for as long as the watermark keeps moving.
    async fn wait_for_applier(&self, is_enough: impl Fn() -> bool) -> Result<()> {
        let overlay = &self.overlay;
        while !is_enough() {
            let moved = overlay.until_applied(overlay.watermark().number + 1);
            timeout(PATIENCE, moved).await.map_err(|_| StoreError::new(ApplierIsBehind))?;
        }
        Ok(())
    }

    pub async fn wait_until_applied(&self) -> Result<()> {
        let (overlay, head) = (&self.overlay, self.overlay.head().number);
        self.wait_for_applier(|| overlay.watermark().number >= head).await
    }
}
