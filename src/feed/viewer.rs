//! Who reads, and the moment at which they do.

use std::sync::Arc;

use super::Feed;
use crate::model::{Position, Reader, UserId};
use crate::overload::Context;
use crate::store::Result;
use crate::view::Now;

/// The user who asks, with their request's context.
#[derive(Clone, Copy)]
pub struct Requester<'a> {
    pub id: &'a UserId,
    pub context: &'a Context,
}

impl<'a> Requester<'a> {
    /// For a read that the node makes in a user's name, and not at their request.
    pub fn in_background(id: &'a UserId) -> Self {
        Self { id, context: Context::background() }
    }
}

/// A requester whose read has passed the barrier.
pub struct Viewer<'a> {
    pub id: &'a UserId,
    pub context: &'a Context,
    /// The position at which the read passed the barrier.
    pub now: Position,
    pub is_stale: bool,
    /// `None` for someone who has never been named.
    pub reader: Option<Arc<Reader>>,
}

impl Viewer<'_> {
    pub fn answer<T>(&self, value: T) -> Read<T> {
        Read { value, is_stale: self.is_stale }
    }
}

/// The answer to a read that the view's caches may have served.
#[derive(Debug)]
pub struct Read<T> {
    pub value: T,
    /// The store did not answer, so the value may lack the latest writes.
    pub is_stale: bool,
}

impl<T> Read<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Read<U> {
        Read { value: change(self.value), is_stale: self.is_stale }
    }
}

impl Feed {
    pub async fn viewer<'a>(&self, Requester { id, context }: Requester<'a>) -> Result<Viewer<'a>> {
        let span = context.span("barrier");
        let Now { position: now, is_stale } = self.view.barrier().await?;
        drop(span);
        let _span = context.span("reader");
        let reader = self.view.reader_named(context, id).await?;
        context
            .note_cost(|cost| cost.followees = reader.as_ref().map_or(0, |it| it.followees.len()));
        Ok(Viewer { id, context, now, is_stale, reader })
    }
}
