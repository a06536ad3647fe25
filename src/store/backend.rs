//! What a store must do. It keeps rows, and knows nothing of what they mean.

use std::time::Duration;

use super::request::{Reply, Request};
use super::tables::{Changes, Source, Table};
use super::{ApplierStatus, Result};
use crate::model::Position;

/// A durable home for the [tables](super::tables).
///
/// - A write is atomic, and durable against power loss before it returns.
/// - It is the only write of its moment, across all processes, and sees every write before it.
/// - A read sees one snapshot, which holds every write that returned before the read began.
///
/// A query or a request may be run several times, and only the last run counts. See [`Source`].
pub trait Backend: Send + Sync + 'static {
    /// Whether other processes may write to it while this one has it open.
    const IS_SHARED: bool;

    /// See [`Store::log_read_interval`](super::Store::log_read_interval).
    const LOG_READ_INTERVAL: Duration = Duration::from_millis(1);

    /// The secret that signs cursors. It is made with the store, so every node has the same.
    fn stored_cursor_key(&self) -> [u8; 32];

    /// See [`Store::applier_status`](super::Store::applier_status).
    fn status_of_applier(&self) -> Option<ApplierStatus> {
        None
    }

    fn read<T: Send + 'static>(
        &self,
        urgency: Urgency,
        query: impl Fn(&mut dyn Source) -> Result<T> + Send + Sync + 'static,
    ) -> impl Future<Output = Result<T>> + Send;

    fn write(&self, request: Request) -> impl Future<Output = Result<Reply>> + Send;

    /// Runs long work, such as an import, on a thread where it may block.
    fn session<T: Send + 'static>(
        &self,
        purpose: SessionPurpose,
        work: impl FnOnce(&mut dyn Session) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> + Send;

    /// Called after old rows were deleted, so that the store can give their space back.
    fn compact(&self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Urgency {
    /// Every other read on this node waits for this read of the log, so it must not queue behind them.
    FollowingTheLog,
    /// The same, but any snapshot will do in which the log has reached this position.
    CatchingUpTo(Position),
    #[default]
    Normal,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SessionPurpose {
    /// All reads see the same snapshot.
    Export,
    /// Only one runs at a time. Whether it is atomic is up to the store.
    Import,
    /// It is atomic.
    Restore,
}

/// Many reads and writes, with no limit on their time.
pub trait Session {
    /// Whether nobody sees its writes until [`Self::finish`]. Otherwise each is a commit.
    fn is_atomic(&self) -> bool;

    fn run_read(&mut self, query: &mut dyn FnMut(&mut dyn Source) -> Result<()>) -> Result<()>;

    fn run_write(
        &mut self,
        decide: &mut dyn FnMut(&mut dyn Source) -> Result<Changes>,
    ) -> Result<()>;

    /// About so many rows will be added to the table. A store may use that to load them faster.
    fn expect_rows(&mut self, _table: &'static Table, _rows: u64) -> Result<()> {
        Ok(())
    }

    /// Without this call, an atomic session leaves nothing behind.
    fn finish(&mut self) -> Result<()>;
}
