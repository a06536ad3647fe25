//! Long work on a thread that may block: an export, an import or a restore.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::Shared;
use super::reads::ReadOptions;
use super::restore::Restore;
use super::steps::PATIENCE;
use super::term::Draft;
use super::undo::Undo;
use crate::store::backend::{Session, SessionPurpose};
use crate::store::tables::{Changes, Source};
use crate::store::{BeingRestored, Result, StoreError};

pub struct CassandraSession {
    shared: Arc<Shared>,
    runtime: Handle,
    purpose: SessionPurpose,
    /// For an export.
    undo: Option<Arc<Undo>>,
    /// For a restore, from its first write until it has finished.
    restore: Option<Restore>,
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
        Ok(Self { shared, runtime: Handle::current(), purpose, undo, restore: None })
    }

    pub fn run<T>(mut self, work: impl FnOnce(&mut dyn Session) -> Result<T>) -> Result<T> {
        if self.purpose == SessionPurpose::Restore {
            self.runtime.block_on(Restore::undo_interrupted(self.shared.clone()))?;
        }
        let result = work(&mut self);
        if let Some(unfinished) = self.restore.take()
            && let Err(error) = self.runtime.block_on(unfinished.undo())
        {
            tracing::error!(%error, "what was restored could not be deleted; the next restore will do that");
        }
        result
    }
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
            is_of_restore: self.restore.is_some(),
            undo: self.undo.as_deref(),
            ..ReadOptions::default()
        };
        self.runtime.block_on(self.shared.read(options, query))
    }

    fn run_write(
        &mut self,
        decide: &mut dyn FnMut(&mut dyn Source) -> Result<Changes>,
    ) -> Result<()> {
        if self.purpose == SessionPurpose::Restore && self.restore.is_none() {
            self.restore = Some(self.runtime.block_on(Restore::begin(self.shared.clone()))?);
        }
        let refuse_during_restore = |draft: &mut Draft| {
            draft.state.restore.map_or(Ok(()), |_| Err(StoreError::new(BeingRestored)))
        };
        match &self.restore {
            Some(restore) => self.runtime.block_on(restore.write(decide)),
            None => self.runtime.block_on(self.shared.commit_step(decide, refuse_during_restore)),
        }
    }

    fn finish(&mut self) -> Result<()> {
        // Nothing depends on this wait, but it spares the nodes a backlog.
        drop(self.runtime.block_on(self.shared.wait_until_applied()));
        self.restore.take().map_or(Ok(()), |restore| self.runtime.block_on(restore.finish()))
    }
}
