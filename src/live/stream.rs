//! One reader's stream: it makes up for what it has missed, and then listens to the hub.

use std::collections::VecDeque;
use std::sync::Arc;

use super::hub::{Missed, Subscription};
use super::listeners::Interruption;
use super::note::Note;
use super::{Hub, StreamError};
use crate::feed::{Feed, Item, Requester, Walk};
use crate::model::{Facts, Position, PostId, Span, UserId};
use crate::overload::Context;
use crate::store::{Outage, StoreError};

const NOTES_AT_ONCE: usize = 20;
/// No post is added to so many bytes of them, since a client may never take them.
const BYTES_AT_ONCE: usize = 16 << 10;

type Result<T> = std::result::Result<T, StreamError>;

pub enum Message {
    Post(Item),
    Update(Item),
    Delete(PostId),
    /// Too much was missed, or has gone at once. The stream goes on from here.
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

pub struct Stream {
    feed: Feed,
    hub: Arc<Hub>,
    user: UserId,
    subscription: Subscription,
    /// Every note up to here has been told, or is pending.
    reached: Position,
    pending: VecDeque<Note>,
    owes_reset: bool,
    /// The feed that the client loads after a reset has all that imports had added up to here.
    last_reset_at: Position,
    is_from_a_page: bool,
    opened_at: Position,
    has_ended: bool,
}

impl Stream {
    pub async fn open(feed: Feed, hub: Arc<Hub>, user: UserId, start: Start) -> Result<Self> {
        let now = feed.view.fresh_position().await?;
        let asked = match start {
            Start::Now => now,
            Start::After(position) | Start::Since(position) => position,
        };
        let context = Context::for_stream(&feed.ladder);
        let mut stream = Self {
            subscription: hub.subscribe(&user),
            feed,
            hub,
            user,
            reached: asked.min(now),
            pending: VecDeque::new(),
            owes_reset: asked > now,
            last_reset_at: Position::ZERO,
            is_from_a_page: matches!(start, Start::Since(_)),
            opened_at: now,
            has_ended: false,
        };
        stream.listen(&context).await?;
        Ok(stream)
    }

    /// Whether its reader's account has been erased, which was the last that it had to tell.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Where to resume, once all that `next` has returned is told.
    pub fn position(&self) -> Option<Position> {
        (self.pending.is_empty() && !self.owes_reset).then_some(self.reached)
    }

    /// Returns when `next` may have something. It can be cancelled.
    pub async fn wait(&self) {
        if self.position().is_some() {
            self.subscription.wake.notified().await;
        }
    }

    /// What there is to tell now, oldest first. After an error the stream is of no further use.
    pub async fn next(&mut self) -> Result<Vec<(Position, Message)>> {
        let context = &Context::for_stream(&self.feed.ladder);
        if self.position().is_some() {
            self.take_from_hub(context).await?;
        }
        if std::mem::take(&mut self.owes_reset) {
            self.last_reset_at = self.feed.view.progress().position;
            return Ok(vec![(self.reached, Message::Reset)]);
        }
        self.tell_pending(context).await
    }

    async fn take_from_hub(&mut self, context: &Context) -> Result<()> {
        match self.subscription.take() {
            Ok((notes, through)) => {
                self.pending = notes.into_iter().filter(|it| it.position > self.reached).collect();
                self.reached = self.reached.max(through);
                return Ok(());
            }
            Err(Interruption::Missed) => {}
            Err(Interruption::Reset) => self.owes_reset = true,
            Err(Interruption::UserCreated(unseen)) => self.reached = self.reached.max(unseen),
        }
        self.subscription = self.hub.subscribe(&self.user);
        // Boxed, so that a stream with nothing to make up for does not carry this future's state.
        Box::pin(self.listen(context)).await
    }

    /// Judges the first pending notes as a page would judge their posts now.
    async fn tell_pending(&mut self, context: &Context) -> Result<Vec<(Position, Message)>> {
        if self.pending.is_empty() {
            return Ok(Vec::new());
        }
        let viewer = self.feed.viewer(Requester { id: &self.user, context }).await?;
        let ids: Vec<_> = self.pending.iter().take(NOTES_AT_ONCE).filter_map(Note::shows).collect();
        let items = self.feed.show(&viewer, &ids, Facts::is_in_home_feed).await?;
        let root_ids = self.pending.iter().take(NOTES_AT_ONCE).filter_map(Note::root_of_removed);
        let root_ids: Vec<_> = root_ids.collect();
        let roots = match &viewer.reader {
            Some(reader) => self.feed.roots(&viewer, reader, &root_ids).await?.0,
            None => Vec::new(),
        };
        let (mut told, mut bytes) = (Vec::new(), 0);
        for _ in 0..NOTES_AT_ONCE {
            let Some(note) = self.pending.pop_front_if(|_| bytes < BYTES_AT_ONCE) else { break };
            let item = items.iter().find(|item| Some(item.post.id) == note.shows()).cloned();
            bytes += item.as_ref().map_or(0, |item| item.post.json.len());
            let Some(reader) = &viewer.reader else { continue };
            let root = roots.iter().find(|root| Some(root.id) == note.root_of_removed()).copied();
            if note.is_import() && note.position <= self.last_reset_at {
                continue;
            }
            let message = note.message(reader, item, root);
            if matches!(message, Some(Message::Reset)) {
                self.last_reset_at = viewer.now;
            }
            told.extend(message.map(|message| (note.position, message)));
            // A stream that is opened later, and only makes up for the erasure, goes on.
            if note.is_erasure_of(reader.key) && note.position > self.opened_at {
                self.has_ended = true;
                break;
            }
        }
        Ok(told)
    }

    /// Has a new subscription listen to the reader's followees, and makes what was missed pending.
    async fn listen(&mut self, context: &Context) -> Result<()> {
        // A client that is told to load its feed again needs nothing from before.
        let above = if self.owes_reset { Position::MAX } else { self.reached };
        let missed = loop {
            let viewer = self.feed.viewer(Requester { id: &self.user, context }).await?;
            if viewer.is_stale {
                return Err(StoreError::new(Outage).into());
            }
            let Some(reader) = &viewer.reader else {
                // Nothing can have happened to them yet. The hub will tell when it does.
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
        match self.complete(context, missed, above).await? {
            Some(notes) => self.pending = with_one_withdrawal(notes),
            None => self.owes_reset = true,
        }
        self.reached = self.reached.max(through);
        self.is_from_a_page = false;
        Ok(())
    }

    /// All the notes above `above`, or `None` if they are too many or cannot be known.
    async fn complete(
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
        // A quiet feed's newest post may be far older than the history, though its page was read a
        // moment ago. So there is no reset, and a poll finds any new posts from before the history.
        let viewer = self.feed.viewer(Requester { id: &self.user, context }).await?;
        let walk = Walk { span: unknown, newest_id: None };
        let page = self.feed.home_page(&viewer, walk, self.hub.backlog).await?;
        notes.retain(|note| !note.is_new_post() || note.position > unknown.through);
        notes.extend(page.items.iter().map(|item| Note::new_post(item.post.id, item.post.author)));
        notes.make_contiguous().sort_unstable_by_key(|note| note.position);
        Ok((page.next.is_none() && notes.len() <= self.hub.backlog).then_some(notes))
    }
}

/// Each withdrawal is told as a reset, and the last reset makes the earlier ones needless.
fn with_one_withdrawal(mut notes: VecDeque<Note>) -> VecDeque<Note> {
    let mut withdrawals = notes.iter().filter(|note| note.is_withdrawal()).count();
    notes.retain(|note| {
        withdrawals -= usize::from(note.is_withdrawal());
        !note.is_withdrawal() || withdrawals == 0
    });
    notes
}
