//! Keeps a caller from going back in time when their requests move between regions.
//!
//! Every answer names the log position that it reflects, and a read can ask for at least that. Cursors and the ids of
//! streams carry a position too, so they need no header.

use axum::http::HeaderName;
use axum::http::request::Parts;

use super::Api;
use super::cursor::{List, ListCursors};
use super::cursor_states::CursorState;
use super::error::{Code, Problem};
use super::extract::{parse, single_header};
use crate::feed::Read;
use crate::model::{Position, UserId};
use crate::region::Region;

pub const POSITION: HeaderName = HeaderName::from_static("fanline-position");
pub const AFTER: &str = "Fanline-After";

impl Api {
    /// Returns once a read would reflect the position in its `Fanline-After`. Writes always do.
    pub(super) async fn heed_after(&self, request: &Parts) -> Result<(), Problem> {
        let given = single_header(&request.headers, AFTER)?.filter(|it| !it.is_empty());
        let Some(given) = given.filter(|_| request.method.is_safe()) else { return Ok(()) };
        let after: Position = parse(AFTER, &String::from_utf8_lossy(given))?;
        let (view, clock) = (&self.engine.feed.view, &self.engine.feed.clock);
        if after <= view.progress().position {
            return Ok(());
        }
        self.wait_for_replica(after).await?;
        // The view has now got all that there is up to `after`. If the log still ends below it, that write was lost
        // in a failover or a restore. Refusing would lock its client out, but later writes must lie above it.
        if view.local_head().await? < after && after.unix_ms() > clock.now_ms() {
            let detail = format_args!("{AFTER}: the log has not reached this position");
            return Err(Problem::new(Code::StoreUnavailable, detail));
        }
        Ok(())
    }

    /// For a read that goes on from what another region may have shown.
    pub(super) async fn wait_for_replica(&self, position: Position) -> Result<(), Problem> {
        Ok(self.engine.feed.view.wait_for_replica(position, self.replica_patience).await?)
    }

    /// For an answer that was read from the store itself, and so needs no barrier in the writing region. In a reading
    /// region the barrier tells whether it is stale, and brings the view's position up to what it shows.
    pub(super) async fn read_from_store<T>(&self, value: T) -> Result<Read<T>, Problem> {
        let is_stale = match self.region {
            Region::Writing(_) => false,
            Region::Reading(_) => self.engine.feed.view.barrier().await?.is_stale,
        };
        Ok(Read { value, is_stale })
    }

    /// One reader's way through the pages of one list.
    pub(super) fn pages<'a>(&'a self, list: List<'a>, reader: &'a UserId) -> Pages<'a> {
        Pages { api: self, cursors: self.cursors.of(list, reader) }
    }
}

pub struct Pages<'a> {
    api: &'a Api,
    cursors: ListCursors<'a>,
}

impl Pages<'_> {
    /// Opens a cursor, and waits until this region has all that the page before it reflected. Without that, the
    /// walk could skip an item that this region has not heard of yet.
    pub async fn resume<P: CursorState>(&self, cursor: Option<&str>) -> Result<Option<P>, Problem> {
        let Some((state, position)) = self.cursors.open(cursor)? else { return Ok(None) };
        self.api.wait_for_replica(position).await?;
        Ok(Some(state))
    }

    pub fn cursor(&self, state: &impl CursorState) -> String {
        self.cursors.seal(state, self.api.engine.feed.view.progress().position)
    }
}
