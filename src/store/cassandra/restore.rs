//! Makes a restore atomic, although it is many batches.
//!
//! Its first batch puts its id in the store's state, after which all other reads and writes fail. Its last one
//! takes the id out. A restore that fails deletes what it has written. If it was killed, the next restore does.

use std::sync::Arc;

use super::Shared;
use super::objects::{Object, ObjectKey, Rewrite};
use super::records::Id;
use super::retry::retrying;
use super::steps::PATIENCE;
use super::term::Draft;
use crate::store::tables::{ALL_USERS, Changes, Lookup, Source};
use crate::store::{Result, StoreError};

/// A restore whose id is in the store's state, unless a later one has taken over.
pub struct Restore {
    shared: Arc<Shared>,
    id: Id,
}

fn no_changes(_: &mut dyn Source) -> Result<Changes> {
    Ok(Changes::default())
}

fn taken_over() -> StoreError {
    StoreError::new("another restore has taken over")
}

impl Restore {
    /// Undoing a restore deletes everything, so the store must have no users.
    pub async fn begin(shared: Arc<Shared>) -> Result<Self> {
        let mut refuse_if_used = |rows: &mut dyn Source| {
            let users = rows.fetch(Lookup::Range(ALL_USERS.all().limit(1)))?.values;
            let used = || StoreError::new("a running node wrote to the store meanwhile");
            users.is_empty().then(Changes::default).ok_or_else(used)
        };
        let id = shared.new_id();
        let enter = |draft: &mut Draft| {
            draft.state.restore.replace(id).map_or(Ok(()), |_| Err(taken_over()))
        };
        shared.commit_step(&mut refuse_if_used, enter).await?;
        Ok(Self { shared, id })
    }

    /// Deletes what a restore has left that was killed or is frozen, if there is one.
    pub async fn undo_interrupted(shared: Arc<Shared>) -> Result<()> {
        let Some(interrupted) = shared.overlay.head().state.restore else { return Ok(()) };
        tracing::warn!("deleting what an interrupted restore has left");
        let id = shared.new_id();
        let take_over = |draft: &mut Draft| draft.state.restore = Some(id);
        Self { shared: shared.clone(), id: interrupted }.step(&mut no_changes, take_over).await?;
        Self { shared, id }.undo().await
    }

    async fn step(
        &self,
        decide: &mut dyn FnMut(&mut dyn Source) -> Result<Changes>,
        edit: impl Fn(&mut Draft),
    ) -> Result<()> {
        let edit_if_ours = |draft: &mut Draft| {
            (draft.state.restore == Some(self.id)).then(|| edit(draft)).ok_or_else(taken_over)
        };
        self.shared.commit_step(decide, edit_if_ours).await
    }

    pub async fn write(
        &self,
        decide: &mut dyn FnMut(&mut dyn Source) -> Result<Changes>,
    ) -> Result<()> {
        // Running nodes have read the cursor key, so then it stays.
        let has_nodes = !retrying(PATIENCE, || self.shared.running_nodes()).await?.is_empty();
        let mut decide = |rows: &mut dyn Source| {
            let changes = decide(rows)?;
            Ok(Changes { cursor_key: changes.cursor_key.filter(|_| !has_nodes), ..changes })
        };
        self.step(&mut decide, |_| {}).await
    }

    /// If this fails, the rows must not be deleted, because its batch may have counted all the same.
    pub async fn finish(self) -> Result<()> {
        self.step(&mut no_changes, |draft| draft.state.restore = None).await
    }

    /// The deletes go through the log like any write, so that no late write can outlive them.
    pub async fn undo(self) -> Result<()> {
        // After this batch, none that is still on its way can count.
        self.step(&mut no_changes, |_| {}).await?;
        self.shared.wait_until_applied().await?;
        let years = self.shared.overlay.head().state.years.clone();
        self.shared.keyspace.scan_keys(&years, async |keys| self.delete(&keys).await).await?;
        self.shared.wait_until_applied().await?;
        let end = |draft: &mut Draft| {
            draft.state.restore = None;
            draft.state.log.trimmed_through = draft.state.log.head;
        };
        self.step(&mut no_changes, end).await
    }

    async fn delete(&self, keys: &[ObjectKey]) -> Result<()> {
        // Nothing needs the true old values, because no export can begin during a restore.
        let before = Some(Arc::new(Object::Row(Vec::new())));
        let delete =
            |key: &ObjectKey| Rewrite { key: key.clone(), before: before.clone(), after: None };
        self.step(&mut no_changes, |draft| keys.iter().for_each(|key| draft.rewrite(delete(key))))
            .await
    }
}
