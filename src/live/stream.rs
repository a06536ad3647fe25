//! One reader's stream. It catches up on what it has missed, and then listens to the hub.

use std::collections::VecDeque;
use std::sync::Arc;

use super::hub::{Missed, Subscription};
use super::listeners::{Interruption, News};
use super::note::Note;
use super::notifications::PendingNotifications;
use super::{Hub, StreamError};
use crate::feed::{Feed, Item, NotificationItem, Requester, Walk};
use crate::model::{Filter, Position, PostId, Span, UserId};
use crate::overload::Context;
use crate::store::{Outage, StoreError};
use crate::view::Dependencies;

const NOTES_AT_ONCE: usize = 20;
/// A batch takes no further note once its posts have this many bytes. That bounds the memory held for
/// a client that never reads them.
const BYTES_AT_ONCE: usize = 16 << 10;

type Result<T> = std::result::Result<T, StreamError>;

pub enum Message {
    Post(Item),
    Update(Item),
    Delete(PostId),
    Notification {
        item: Box<NotificationItem>,
        unread_count: usize,
    },
    /// Too much was missed, or many posts changed at once, so the client must load its feed again.
    /// The stream goes on from here.
    Reset,
}

#[derive(Clone, Copy)]
pub enum Start {
    Now,
    /// Where an earlier stream stood.
    After(Position),
    /// The newest post of a feed that was just read. It may be far older than the log.
    Since(PostId),
}

/// What a stream is to send.
#[derive(Clone, Copy)]
pub struct Interest {
    pub filter: Filter,
    pub has_notifications: bool,
}

pub struct Stream {
    feed: Feed,
    hub: Arc<Hub>,
    user: UserId,
    filter: Filter,
    subscription: Subscription,
    /// Every note up to here has been sent, or is pending.
    reached: Position,
    pending: VecDeque<Note>,
    /// `None` if the client does not want them.
    notifications: Option<PendingNotifications>,
    /// The position of the last message, which the other notes of its group must not repeat.
    last_told: Position,
    must_send_reset: bool,
    /// The view's position when the last reset was sent. The feed that the client loads after a reset
    /// includes all imports up to here, so they need no further reset.
    last_reset_at: Position,
    is_from_a_page: bool,
    opened_at: Position,
    has_ended: bool,
}

impl Stream {
    pub async fn open(
        feed: Feed,
        hub: Arc<Hub>,
        user: UserId,
        Interest { filter, has_notifications }: Interest,
        start: Start,
    ) -> Result<Self> {
        let now = feed.view.fresh_position().await?;
        let asked = match start {
            Start::Now => now,
            Start::After(position) | Start::Since(position) => position,
        };
        // A page's newest post may be weeks old, so it says nothing of which notifications the client has.
        let notified_through =
            if let Start::After(position) = start { position.min(now) } else { now };
        let context = Context::for_stream(&feed.ladder);
        let mut stream = Self {
            subscription: hub.subscribe(&user, has_notifications),
            feed,
            hub,
            user,
            filter,
            reached: asked.min(now),
            pending: VecDeque::new(),
            notifications: has_notifications.then(|| PendingNotifications::after(notified_through)),
            last_told: Position::ZERO,
            must_send_reset: asked > now,
            last_reset_at: Position::ZERO,
            is_from_a_page: matches!(start, Start::Since(_)),
            opened_at: now,
            has_ended: false,
        };
        stream.listen(&context).await?;
        stream.queue_notifications(&context, true).await?;
        Ok(stream)
    }

    /// Whether the stream has ended because its reader's account was erased.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The position from which a client can resume once it has every message that `next` has
    /// returned. `None` while more messages are pending.
    pub fn position(&self) -> Option<Position> {
        let has_pending = !self.pending.is_empty() || self.next_notification().is_some();
        (!has_pending && !self.must_send_reset).then_some(self.reached)
    }

    fn next_notification(&self) -> Option<Position> {
        self.notifications.as_ref()?.next_id()
    }

    /// Returns when `next` may have messages. It is safe to cancel.
    pub async fn wait(&self) {
        if self.position().is_some() {
            self.subscription.wake.notified().await;
        }
    }

    /// Returns the messages that are ready, oldest first. After an error the stream is of no further
    /// use.
    pub async fn next(&mut self) -> Result<Vec<(Position, Message)>> {
        let context = &Context::for_stream(&self.feed.ladder);
        if self.position().is_some() {
            self.take_from_hub(context).await?;
        }
        if std::mem::take(&mut self.must_send_reset) {
            self.last_reset_at = self.feed.view.progress().position;
            return Ok(vec![(self.reached, Message::Reset)]);
        }
        let next_note = self.pending.front().map(|note| note.position);
        match self.next_notification().filter(|&id| next_note.is_none_or(|note| id <= note)) {
            // If a post has the same position, a client that is cut off between the two must resume before both.
            Some(id) if next_note == Some(id) => self.notification_at(id.previous(), context).await,
            Some(id) => self.notification_at(id, context).await,
            None => self.next_pending_messages(context).await,
        }
    }

    async fn notification_at(
        &mut self,
        position: Position,
        context: &Context,
    ) -> Result<Vec<(Position, Message)>> {
        let Some(notifications) = &mut self.notifications else { return Ok(Vec::new()) };
        let viewer = self.feed.viewer(Requester { id: &self.user, context }).await?;
        let message = notifications.next_message(&self.feed, &viewer).await?;
        Ok(message.map(|message| (position, message)).into_iter().collect())
    }

    /// Brings the notifications as far as the notes are.
    async fn queue_notifications(&mut self, context: &Context, may_have_new: bool) -> Result<()> {
        let Some(notifications) = &mut self.notifications else { return Ok(()) };
        if may_have_new && !self.must_send_reset {
            let viewer = self.feed.viewer(Requester { id: &self.user, context }).await?;
            if !notifications
                .look_through(&self.feed, &viewer, self.reached, self.hub.backlog)
                .await?
            {
                self.pending.clear();
                self.must_send_reset = true;
            }
        } else {
            notifications.skip_to(self.reached);
        }
        Ok(())
    }

    async fn take_from_hub(&mut self, context: &Context) -> Result<()> {
        match self.subscription.take() {
            Ok((News { notes, is_notified }, through)) => {
                self.pending = notes.into_iter().filter(|it| it.position > self.reached).collect();
                self.reached = self.reached.max(through);
                return self.queue_notifications(context, is_notified).await;
            }
            Err(Interruption::Missed) => {}
            Err(Interruption::Reset) => self.must_send_reset = true,
            Err(Interruption::UserCreated(unseen)) => self.reached = self.reached.max(unseen),
        }
        self.subscription = self.hub.subscribe(&self.user, self.notifications.is_some());
        // Boxed, so that a stream that has missed nothing does not carry this future's state.
        Box::pin(self.listen(context)).await?;
        self.queue_notifications(context, true).await
    }

    /// Turns the first pending notes into messages, by the rules that a page would apply to their
    /// posts now.
    async fn next_pending_messages(
        &mut self,
        context: &Context,
    ) -> Result<Vec<(Position, Message)>> {
        if self.pending.is_empty() {
            return Ok(Vec::new());
        }
        let viewer = self.feed.viewer(Requester { id: &self.user, context }).await?;
        let ids: Vec<_> = self.pending.iter().take(NOTES_AT_ONCE).filter_map(Note::shows).collect();
        let rule = self.feed.home_rule(self.filter);
        let items = self.feed.show(&viewer, &ids, &rule).await?;
        let root_ids = self.pending.iter().take(NOTES_AT_ONCE).filter_map(Note::root_of_removed);
        let root_ids: Vec<_> = root_ids.collect();
        let roots = match &viewer.reader {
            Some(reader) => {
                self.feed.roots(&viewer, reader, &root_ids, &mut Dependencies::default()).await?
            }
            None => Vec::new(),
        };
        let (mut messages, mut bytes) = (Vec::new(), 0);
        let until = self.next_notification().unwrap_or(Position::MAX);
        for _ in 0..NOTES_AT_ONCE {
            let is_next = |note: &mut Note| bytes < BYTES_AT_ONCE && note.position < until;
            let Some(note) = self.pending.pop_front_if(is_next) else { break };
            let item = items.iter().find(|item| Some(item.post.id) == note.shows()).cloned();
            bytes += item.as_ref().map_or(0, Item::json_bytes);
            let Some(reader) = &viewer.reader else { continue };
            let root = roots.iter().find(|root| Some(root.id) == note.root_of_removed()).copied();
            if note.position == self.last_told
                || (note.is_import() && note.position <= self.last_reset_at)
            {
                continue;
            }
            let message = note.message(reader, &rule, item, root);
            if message.is_some() {
                self.last_told = note.position;
            }
            if matches!(message, Some(Message::Reset)) {
                self.last_reset_at = viewer.now;
            }
            messages.extend(message.map(|message| (note.position, message)));
            // Only a stream that was open during the erasure ends. One that was opened later, and
            // finds the erasure among the notes that it missed, goes on.
            if note.is_erasure_of(reader.key) && note.position > self.opened_at {
                self.has_ended = true;
                break;
            }
        }
        Ok(messages)
    }

    /// Makes a new subscription listen to the reader's followees, and queues the notes that were
    /// missed.
    async fn listen(&mut self, context: &Context) -> Result<()> {
        // A client that is told to load its feed again needs nothing from before.
        let above = if self.must_send_reset { Position::MAX } else { self.reached };
        let missed = loop {
            let viewer = self.feed.viewer(Requester { id: &self.user, context }).await?;
            if viewer.is_stale {
                return Err(StoreError::new(Outage).into());
            }
            let Some(reader) = &viewer.reader else {
                // The store does not know the user, so nothing has happened to them yet. The hub
                // interrupts the subscription when a write first names them.
                self.reached = self.reached.max(viewer.now);
                self.is_from_a_page = false;
                return Ok(());
            };
            if let Some(missed) = self
                .subscription
                .listen(context, reader, viewer.now, above, self.is_from_a_page)
                .await?
            {
                break missed;
            }
        };
        let through = missed.through;
        match self.all_missed_notes(context, missed, above).await? {
            Some(notes) => self.pending = with_one_withdrawal(notes),
            None => self.must_send_reset = true,
        }
        self.reached = self.reached.max(through);
        self.is_from_a_page = false;
        Ok(())
    }

    /// All the notes above `above`, or `None` if they are too many or cannot be known.
    async fn all_missed_notes(
        &self,
        context: &Context,
        missed: Missed,
        above: Position,
    ) -> Result<Option<VecDeque<Note>>> {
        let unknown = Span { above, through: missed.complete_above };
        let Some(mut notes) = missed.notes.filter(|_| unknown.is_empty() || self.is_from_a_page)
        else {
            return Ok(None);
        };
        if unknown.is_empty() {
            return Ok(Some(notes));
        }
        // The stream starts from a page's newest post. In a quiet feed that post may be far older
        // than the history, although the page was read a moment ago. So instead of sending a reset,
        // the stream reads the feed for any new posts from before the history.
        let viewer = self.feed.viewer(Requester { id: &self.user, context }).await?;
        let walk = Walk { span: unknown, newest_id: None, filter: self.filter };
        let page = self.feed.home_page(&viewer, walk, self.hub.backlog).await?;
        notes.retain(|note| note.added_post().is_none_or(|post| post > unknown.through));
        notes.extend(page.items.iter().map(|item| Note::new_post(item.post.id, item.post.author)));
        notes.make_contiguous().sort_unstable_by_key(|note| note.position);
        Ok((page.next.is_none() && notes.len() <= self.hub.backlog).then_some(notes))
    }
}

/// Keeps only the last withdrawal. Each one is sent as a reset, and the last reset makes the earlier
/// ones needless.
fn with_one_withdrawal(mut notes: VecDeque<Note>) -> VecDeque<Note> {
    let mut withdrawals = notes.iter().filter(|note| note.is_withdrawal()).count();
    notes.retain(|note| {
        withdrawals -= usize::from(note.is_withdrawal());
        !note.is_withdrawal() || withdrawals == 0
    });
    notes
}
