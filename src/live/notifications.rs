//! The notifications that one stream has yet to send.
//!
//! The hub only says that the reader has been notified. The stream then asks the reader's own notifications what
//! is new, so a thousand likes in a moment make one message, and a resumed stream needs no history of them.

use std::collections::VecDeque;

use super::Message;
use crate::feed::{Feed, NewNotification, Viewer};
use crate::model::{Position, Span};
use crate::store::Result;

pub struct PendingNotifications {
    /// All that is new up to here has been sent, or is in the queue.
    reached: Position,
    /// Oldest first.
    queue: VecDeque<NewNotification>,
}

impl PendingNotifications {
    pub fn after(reached: Position) -> Self {
        Self { reached, queue: VecDeque::new() }
    }

    pub fn next_id(&self) -> Option<Position> {
        self.queue.front().map(|it| it.id)
    }

    /// Forgets all up to a position, because nothing was new there or the client will load it anyway.
    pub fn skip_to(&mut self, position: Position) {
        self.queue.clear();
        self.reached = self.reached.max(position);
    }

    /// Queues what is new up to a position. Returns false if that is more than `most`.
    pub async fn look_through(
        &mut self,
        feed: &Feed,
        viewer: &Viewer<'_>,
        through: Position,
        most: usize,
    ) -> Result<bool> {
        let new =
            feed.new_notifications(viewer, Span { above: self.reached, through }, most).await?;
        self.skip_to(through);
        Ok(new.map(|new| self.queue = new.into()).is_some())
    }

    /// Takes the first from the queue. It makes no message if it has been undone or hidden meanwhile.
    pub async fn next_message(
        &mut self,
        feed: &Feed,
        viewer: &Viewer<'_>,
    ) -> Result<Option<Message>> {
        let Some(new) = self.queue.pop_front() else { return Ok(None) };
        let shown = feed.show_notification(viewer, new).await?;
        Ok(shown
            .map(|(item, unread_count)| Message::Notification { item: item.into(), unread_count }))
    }
}
