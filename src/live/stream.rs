//! One reader's stream: it makes up for what it has missed from the log, and then listens to the hub.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

use super::Hub;
use super::hub::Seat;
use super::note::Note;
use crate::feed::{Feed, Item, Viewer, Walk};
use crate::model::{Change, Facts, Position, PostId, Reader, Span, Tie, UserId};
use crate::store::{Outage, Result, StoreError};

const NOTES_AT_ONCE: usize = 20;
/// No post is added to so many bytes of them, since a client may never take them.
const BYTES_AT_ONCE: usize = 16 << 10;
const EVENTS_AT_ONCE: usize = 4_096;
/// How far a stream looks back beyond the tail, in reads of the store's log.
const LOG_READS: usize = 4;
/// The hub cannot know a user who has never been mentioned, so their stream asks the store.
const UNKNOWN_READER_REST: Duration = Duration::from_secs(1);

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
    seat: Option<Seat>,
    /// Every note up to here has been told, or is pending.
    reached: Position,
    pending: VecDeque<Note>,
    owes_reset: bool,
    is_from_a_page: bool,
}

impl Stream {
    pub async fn open(feed: Feed, hub: Arc<Hub>, user: UserId, start: Start) -> Result<Self> {
        let now = feed.view.fresh_position().await?;
        let asked = match start {
            Start::Now => now,
            Start::After(position) | Start::Since(position) => position,
        };
        let (reached, owes_reset) = (asked.min(now), asked > now);
        let (pending, is_from_a_page) = (VecDeque::new(), matches!(start, Start::Since(_)));
        let mut stream =
            Self { feed, hub, user, seat: None, reached, pending, owes_reset, is_from_a_page };
        stream.join().await?;
        Ok(stream)
    }

    /// Where to resume, once all that `next` has returned is told.
    pub fn position(&self) -> Option<Position> {
        (self.pending.is_empty() && !self.owes_reset).then_some(self.reached)
    }

    /// Returns when `next` may have something. It can be cancelled.
    pub async fn wait(&self) {
        match &self.seat {
            _ if self.position().is_none() => {}
            Some(seat) => seat.wake.notified().await,
            None => {
                self.feed.event_after(self.reached).await;
                tokio::time::sleep(UNKNOWN_READER_REST).await;
            }
        }
    }

    /// What there is to tell now, oldest first. After an error the stream is of no further use.
    pub async fn next(&mut self) -> Result<Vec<(Position, Message)>> {
        if self.position().is_some() {
            match self.seat.as_ref().and_then(Seat::take) {
                Some((notes, through)) => {
                    self.pending =
                        notes.into_iter().filter(|note| note.position > self.reached).collect();
                    self.reached = self.reached.max(through);
                }
                None => Box::pin(self.join()).await?,
            }
        }
        if std::mem::take(&mut self.owes_reset) {
            return Ok(vec![(self.reached, Message::Reset)]);
        }
        // Also with nothing to tell, so that a stream ends when its node has been cut off for too long.
        let viewer = self.feed.viewer(&self.user).await?;
        let ids: Vec<_> = self.pending.iter().take(NOTES_AT_ONCE).filter_map(Note::shows).collect();
        let items = self.feed.show(&viewer, &ids, Facts::is_in_home_feed).await?;
        let (mut told, mut bytes) = (Vec::new(), 0);
        for _ in 0..NOTES_AT_ONCE {
            let Some(note) = self.pending.pop_front_if(|_| bytes < BYTES_AT_ONCE) else { break };
            let item = items.iter().find(|item| Some(item.post.id) == note.shows()).cloned();
            bytes += item.as_ref().map_or(0, |item| item.post.json.len());
            let message = viewer.reader.as_ref().and_then(|reader| note.message(reader, item));
            told.extend(message.map(|message| (note.position, message)));
        }
        Ok(told)
    }

    async fn join(&mut self) -> Result<()> {
        self.seat = None;
        let (viewer, reader, seat, joined) = loop {
            let viewer = self.feed.viewer(&self.user).await?;
            let Some(reader) = viewer.reader.clone() else {
                // Nothing can have happened to them yet.
                self.reached = self.reached.max(viewer.now);
                return Ok(());
            };
            if let Some((seat, joined)) = self.hub.join(&reader, viewer.now) {
                break (viewer, reader, seat, joined);
            }
        };
        if viewer.is_stale {
            return Err(StoreError::new(Outage));
        }
        // The hub may be behind the viewer or ahead, and only what it has handed out is missed.
        let viewer = if joined > viewer.now { self.feed.viewer(&self.user).await? } else { viewer };
        let reader = viewer.reader.clone().unwrap_or(reader);
        let span = Span { above: self.reached, through: joined };
        let missed = match self.missed_in_log(&reader, span).await? {
            None if self.is_from_a_page => self.missed_in_feed(&viewer, span).await?,
            missed => missed,
        };
        self.owes_reset |= missed.is_none();
        self.pending = missed.filter(|_| !self.owes_reset).unwrap_or_default();
        (self.seat, self.reached, self.is_from_a_page) =
            (Some(seat), self.reached.max(joined), false);
        Ok(())
    }

    /// `None` if the log cannot tell, they are too many, or a followee was withdrawn and is gone.
    async fn missed_in_log(&self, reader: &Reader, missed: Span) -> Result<Option<VecDeque<Note>>> {
        // A quiet feed's newest post is often far below a busy node's tail, and no read would reach it.
        let is_hopeless = self.is_from_a_page && self.feed.view.is_tail_full();
        let mut log_reads = 0..if is_hopeless { 0 } else { LOG_READS };
        let (mut notes, mut withdrawn) = (VecDeque::new(), HashSet::default());
        // As far as `reader` may know, to find every follow that it has lost.
        let mut span = Span { through: self.feed.view.progress().position, ..missed };
        while !span.is_empty() {
            let events = match self.feed.view.events(span, EVENTS_AT_ONCE) {
                Some(events) => events,
                None if log_reads.next().is_none() => return Ok(None),
                None => match self.feed.store.log(span, EVENTS_AT_ONCE).await? {
                    seen if span.above < seen.log.void_below() => return Ok(None),
                    seen => seen.value,
                },
            };
            let is_heard = |note: &Note| note.author == reader.key || reader.follows(note.author);
            for event in &events {
                match (Note::of(event), event.change) {
                    // The page is likely newer. A reset would bring its reader back here, forever.
                    (Some(note), _) if note.is_withdrawal() && self.is_from_a_page => {}
                    (Some(note), _) if is_heard(&note) => {
                        notes.extend((note.position <= missed.through).then_some(note));
                    }
                    (Some(note), _) => {
                        withdrawn.extend(note.is_withdrawal().then_some(note.author))
                    }
                    (_, Change::Untie { tie: Tie::Follow, from, to })
                        if from == reader.key && withdrawn.contains(&to) =>
                    {
                        return Ok(None);
                    }
                    _ => {}
                }
            }
            if notes.len() > self.hub.backlog {
                return Ok(None);
            }
            span.above = events.get(EVENTS_AT_ONCE - 1).map_or(span.through, |last| last.position);
            tokio::task::yield_now().await;
        }
        Ok(Some(notes))
    }

    /// The new posts alone, as a poll would find them.
    async fn missed_in_feed(
        &self,
        viewer: &Viewer<'_>,
        span: Span,
    ) -> Result<Option<VecDeque<Note>>> {
        let page =
            self.feed.home_page(viewer, Walk { span, newest_id: None }, self.hub.backlog).await?;
        let notes =
            page.items.iter().rev().map(|item| Note::new_post(item.post.id, item.post.author));
        Ok(page.next.is_none().then(|| notes.collect()))
    }
}
