//! Long work: an export, an import or a restore.
//!
//! A restore is many batches, and must still be atomic. Its first one marks the store as being restored,
//! after which every other process's reads and writes fail, and its last one takes the mark away. A restore
//! that fails deletes what it has written. If it was killed, the next restore does.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{Instant, sleep, timeout};

use super::Shared;
use super::objects::{Object, Rewrite};
use super::reads::{Loader, ReadOptions, retrying};
use super::term::{Attempt, Draft, TermStart};
use super::undo::Undo;
use crate::store::backend::{Session, SessionPurpose};
use crate::store::tables::{ALL_USERS, Changes, Lookup, Source};
use crate::store::{ApplierIsBehind, BeingRestored, Result, StoreError};

/// Long work outlasts a server's failover. It gives up after so long without progress.
const PATIENCE: Duration = Duration::from_secs(60);
const CHECK_EVERY: Duration = Duration::from_millis(10);
/// A step waits while the overlay is fuller than this, which leaves room for the nodes' writes.
const MAX_FULLNESS: f64 = 0.25;

pub struct CassandraSession {
    shared: Arc<Shared>,
    runtime: Handle,
    purpose: SessionPurpose,
    undo: Option<Arc<Undo>>,
    /// The store is marked as being restored, and it is this session that must take the mark away.
    has_mark: bool,
}

impl CassandraSession {
    pub async fn begin(shared: Arc<Shared>, purpose: SessionPurpose) -> Result<Self> {
        let mut undo = None;
        if purpose == SessionPurpose::Export {
            shared.pass_barrier().await?;
            undo = Some(shared.exports.begin(&shared.overlay)?);
        } else {
            shared.begin_import().await?;
        }
        Ok(Self { shared, runtime: Handle::current(), purpose, undo, has_mark: false })
    }

    /// It blocks.
    pub fn run<T>(mut self, work: impl FnOnce(&mut dyn Session) -> Result<T>) -> Result<T> {
        if self.purpose == SessionPurpose::Restore && self.shared.overlay.head().state.is_restoring
        {
            tracing::warn!("deleting what an interrupted restore has left");
            self.runtime.block_on(self.delete_everything())?;
        }
        let result = work(&mut self);
        if self.has_mark
            && let Err(error) = self.runtime.block_on(self.delete_everything())
        {
            tracing::error!(%error, "what was restored could not be deleted; the next restore will do that");
        }
        result
    }

    /// Commits one batch. `edit` may refuse it, or change it further once `decide` has all that it needs.
    async fn commit(
        &self,
        decide: &mut dyn FnMut(&mut dyn Source) -> Result<Changes>,
        edit: impl Fn(&mut Draft) -> Result<()>,
    ) -> Result<()> {
        let shared = &*self.shared;
        self.wait_for_applier(|| shared.overlay.fullness() < MAX_FULLNESS).await?;
        let (mut loader, mut last_progress) = (Loader::new(shared, PATIENCE), Instant::now());
        while last_progress.elapsed() < PATIENCE {
            shared.check_is_only_import()?;
            shared.unsafe_setting.lock().clone().map(StoreError::new).map_or(Ok(()), Err)?;
            let mut guard = shared.term.lock().await;
            let Some(term) = &mut *guard else {
                drop(guard);
                sleep(CHECK_EVERY).await;
                continue;
            };
            let (start, id, mut draft) = (term.start, shared.new_id(), term.new_draft(shared));
            let result = match term.attempt(shared, &draft, &loader, |rows| Ok(((), decide(rows)?)))
            {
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
                draft = term.new_draft(shared);
            }
            draft.replies.push((id, Default::default()));
            let counted = self.until_verdict(start, id);
            term.send(shared, draft)?;
            drop(guard);
            if counted.await? {
                return result;
            }
            sleep(CHECK_EVERY).await;
        }
        Err(StoreError::new("this process cannot become the store's writer"))
    }

    /// Whether the batch with this reply has counted, or never will.
    fn until_verdict(&self, term: TermStart, id: u64) -> impl Future<Output = Result<bool>> {
        let (shared, mut awaited) = (&*self.shared, self.shared.replies.expect(id));
        async move {
            let verdict = async {
                tokio::select! {
                    biased;
                    _ = &mut awaited.reply => true,
                    () = shared.overlay.until_head(|head| term.is_superseded(head)) => {
                        awaited.reply.try_recv().is_ok()
                    }
                }
            };
            timeout(PATIENCE, verdict).await.map_err(|_| shared.kafka.no_answer())
        }
    }

    /// Waits for as long as the watermark keeps moving.
    async fn wait_for_applier(&self, is_enough: impl Fn() -> bool) -> Result<()> {
        let overlay = &self.shared.overlay;
        while !is_enough() {
            let moved = overlay.until_applied(overlay.watermark().number + 1);
            timeout(PATIENCE, moved).await.map_err(|_| StoreError::new(ApplierIsBehind))?;
        }
        Ok(())
    }

    async fn wait_until_applied(&self) -> Result<()> {
        let (overlay, head) = (&self.shared.overlay, self.shared.overlay.head().number);
        self.wait_for_applier(|| overlay.watermark().number >= head).await
    }

    async fn commit_edit(&self, edit: impl Fn(&mut Draft)) -> Result<()> {
        let infallible = |draft: &mut Draft| {
            edit(draft);
            Ok(())
        };
        self.commit(&mut |_| Ok(Changes::default()), infallible).await
    }

    /// Marks the store as being restored. Undoing a restore deletes everything, so the store must be empty.
    async fn set_mark(&self) -> Result<()> {
        let mut refuse_if_used = |rows: &mut dyn Source| match rows
            .fetch(Lookup::Range(ALL_USERS.all().limit(1)))?
            .values
            .is_empty()
        {
            true => Ok(Changes::default()),
            false => Err(StoreError::new("a running node wrote to the store meanwhile")),
        };
        let mark = |draft: &mut Draft| {
            draft.state.is_restoring = true;
            Ok(())
        };
        self.commit(&mut refuse_if_used, mark).await
    }

    /// The deletes go through the log like any write, so that no late write can outlive them.
    async fn delete_everything(&self) -> Result<()> {
        let refuse_unless_marked = |draft: &mut Draft| match draft.state.is_restoring {
            true => Ok(()),
            false => Err(another_restore()),
        };
        // After this batch, none that is still on its way can count.
        self.commit(&mut |_| Ok(Changes::default()), refuse_unless_marked).await?;
        self.wait_until_applied().await?;
        let years = self.shared.overlay.head().state.years.clone();
        let delete = async |keys: Vec<_>| {
            let delete_all = |draft: &mut Draft| {
                for key in keys.iter().cloned() {
                    // Nothing needs the true old value, because no export can run during a restore.
                    let before = Some(Arc::new(Object::Row(Vec::new())));
                    draft.rewrite(Rewrite { key, before, after: None });
                }
                refuse_unless_marked(draft)
            };
            self.commit(&mut |_| Ok(Changes::default()), delete_all).await
        };
        retrying(PATIENCE, || self.shared.keyspace.scan_keys(&years, &delete)).await?;
        self.wait_until_applied().await?;
        self.commit_edit(|draft| {
            draft.state.is_restoring = false;
            draft.state.log.trimmed_through = draft.state.log.head;
        })
        .await
    }
}

fn another_restore() -> StoreError {
    StoreError::new("another restore has taken over")
}

impl Drop for CassandraSession {
    fn drop(&mut self) {
        if self.purpose != SessionPurpose::Export {
            self.shared.end_import();
        }
    }
}

impl Session for CassandraSession {
    fn is_atomic(&self) -> bool {
        self.purpose != SessionPurpose::Import
    }

    fn run_read(&mut self, query: &mut dyn FnMut(&mut dyn Source) -> Result<()>) -> Result<()> {
        let options = ReadOptions {
            patience: PATIENCE,
            is_of_restore: self.has_mark,
            undo: self.undo.as_deref(),
            ..ReadOptions::default()
        };
        self.runtime.block_on(self.shared.read(options, query))
    }

    fn run_write(
        &mut self,
        decide: &mut dyn FnMut(&mut dyn Source) -> Result<Changes>,
    ) -> Result<()> {
        if self.purpose == SessionPurpose::Restore && !self.has_mark {
            self.runtime.block_on(self.set_mark())?;
            self.has_mark = true;
        }
        // Running nodes have read the cursor key, so a restore leaves it as it is then.
        let shared = &self.shared;
        let keeps_key = self.has_mark
            && !self.runtime.block_on(retrying(PATIENCE, || shared.running_nodes()))?.is_empty();
        let check_mark = |draft: &mut Draft| {
            if keeps_key {
                draft.state.cursor_key = shared.overlay.head().state.cursor_key;
            }
            match (draft.state.is_restoring, self.has_mark) {
                (true, false) => Err(StoreError::new(BeingRestored)),
                (false, true) => Err(another_restore()),
                _ => Ok(()),
            }
        };
        self.runtime.block_on(self.commit(decide, check_mark))
    }

    fn finish(&mut self) -> Result<()> {
        // Nothing depends on this wait, but it spares the nodes a backlog.
        drop(self.runtime.block_on(self.wait_until_applied()));
        // If the outcome of this batch is unknown, the rows must not be deleted, since it may have counted.
        if std::mem::take(&mut self.has_mark) {
            self.runtime.block_on(self.commit_edit(|draft| draft.state.is_restoring = false))?;
        }
        Ok(())
    }
}
