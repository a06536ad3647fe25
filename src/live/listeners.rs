//! Which stream listens to which authors and channels, and the notes that wait for each.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::Notify;

use super::StreamError;
use super::note::Note;
use crate::metrics::Size;
use crate::model::{Change, Event, Position, UserKey};
use crate::settings;

/// The memory that one stream needs to listen to one author: a key in the stream's list, and a pair
/// in a tree whose nodes may be half empty.
const BYTES_PER_AUTHOR: usize = 28;

pub type ListenerId = u32;

pub struct Listeners {
    last_id: ListenerId,
    by_id: HashMap<ListenerId, Listener>,
    by_author: BTreeSet<(UserKey, ListenerId)>,
    /// The listeners who want their reader's notifications.
    by_recipient: BTreeSet<(UserKey, ListenerId)>,
    backlog: usize,
    budget: usize,
}

struct Listener {
    /// `None` while the store has never heard of the user.
    reader: Option<UserKey>,
    /// The reader and their followees, and perhaps a few more.
    authors: Vec<UserKey>,
    waiting: Result<Vec<Note>, Interruption>,
    /// Whether the reader has been notified since the notes were last taken. `None` if the stream does not want to know.
    is_notified: Option<bool>,
    wake: Arc<Notify>,
}

/// What has happened for a listener since it last asked.
pub struct News {
    pub notes: Vec<Note>,
    pub is_notified: bool,
}

/// Why a listener gets no more notes, so that its stream must subscribe again.
#[derive(Clone, Copy)]
pub enum Interruption {
    /// The listener has missed some notes, which the history may still have.
    Missed,
    /// The log was reset, so the reader's feed and followees may have changed without events.
    Reset,
    /// The listener's user, whom the store did not know, may exist now. Nothing had happened to them
    /// up to this position.
    UserCreated(Position),
}

impl Listener {
    fn interrupt(&mut self, cause: Interruption) {
        if self.waiting.is_ok() {
            self.waiting = Err(cause);
        }
        self.wake.notify_one();
    }
}

/// The part of `by_author` or `by_recipient` that holds one user's listeners.
fn of_user(user: UserKey) -> std::ops::RangeInclusive<(UserKey, ListenerId)> {
    (user, ListenerId::MIN)..=(user, ListenerId::MAX)
}

impl Listeners {
    pub fn new(settings: &settings::Stream) -> Self {
        Self {
            last_id: 0,
            by_id: HashMap::default(),
            by_author: BTreeSet::new(),
            by_recipient: BTreeSet::new(),
            backlog: settings.backlog,
            budget: settings.memory as usize,
        }
    }

    pub fn size(&self) -> Size {
        Size { bytes: self.by_author.len() * BYTES_PER_AUTHOR, budget: self.budget }
    }

    /// Adds a listener who listens to nobody yet.
    pub fn add(&mut self, wake: Arc<Notify>, has_notifications: bool) -> ListenerId {
        self.last_id = self.last_id.wrapping_add(1);
        while self.by_id.contains_key(&self.last_id) {
            self.last_id = self.last_id.wrapping_add(1);
        }
        let is_notified = has_notifications.then_some(false);
        let listener = Listener {
            reader: None,
            authors: Vec::new(),
            waiting: Ok(Vec::new()),
            is_notified,
            wake,
        };
        self.by_id.insert(self.last_id, listener);
        self.last_id
    }

    /// Gives a listener its reader and authors, and no notes.
    pub fn start(
        &mut self,
        id: ListenerId,
        reader: UserKey,
        authors: Vec<UserKey>,
    ) -> Result<(), StreamError> {
        if !self.has_room_for(authors.len()) {
            return Err(StreamError::OverBudget);
        }
        if let Some(listener) = self.by_id.get_mut(&id) {
            self.by_author.extend(authors.iter().map(|&author| (author, id)));
            self.by_recipient.extend(listener.is_notified.map(|_| (reader, id)));
            listener.reader = Some(reader);
            listener.authors = authors;
            listener.waiting = Ok(Vec::new());
        }
        Ok(())
    }

    fn has_room_for(&self, authors: usize) -> bool {
        (self.by_author.len() + authors) * BYTES_PER_AUTHOR <= self.budget
    }

    pub fn remove(&mut self, id: ListenerId) {
        let Some(Listener { reader: Some(reader), authors, .. }) = self.by_id.remove(&id) else {
            return;
        };
        self.by_recipient.remove(&(reader, id));
        for author in authors {
            self.by_author.remove(&(author, id));
        }
    }

    pub fn take(&mut self, id: ListenerId) -> Result<News, Interruption> {
        let Listener { waiting, is_notified, .. } =
            self.by_id.get_mut(&id).ok_or(Interruption::Missed)?;
        let notes = std::mem::take(waiting.as_mut().map_err(|cause| *cause)?);
        Ok(News { notes, is_notified: is_notified.as_mut().is_some_and(std::mem::take) })
    }

    pub fn interrupt(&mut self, id: ListenerId, cause: Interruption) {
        self.by_id.entry(id).and_modify(|listener| listener.interrupt(cause));
    }

    pub fn interrupt_all(&mut self, cause: Interruption) {
        self.by_id.values_mut().for_each(|listener| listener.interrupt(cause));
    }

    pub fn hand_out(&mut self, event: &Event) {
        if event.change == Change::Reset {
            self.interrupt_all(Interruption::Reset);
        } else if let Some((reader, followee)) = event.change.new_follow() {
            self.follow(reader, followee);
        } else if let Some((reader, followee)) = event.change.ended_follow() {
            self.unfollow(reader, followee);
        }
        if let Some(note) = Note::of(event) {
            self.enqueue(note);
        }
        for (_, id) in event
            .notified_user()
            .into_iter()
            .flat_map(|user| self.by_recipient.range(of_user(user)))
        {
            if let Some(listener) = self.by_id.get_mut(id) {
                listener.is_notified = Some(true);
                listener.wake.notify_one();
            }
        }
    }

    fn enqueue(&mut self, note: Note) {
        for (_, id) in self.by_author.range(of_user(note.source)) {
            let Some(listener) = self.by_id.get_mut(id) else { continue };
            if !listener.reader.is_some_and(|reader| note.is_for(reader)) {
                continue;
            }
            match &mut listener.waiting {
                Ok(notes) if notes.len() < self.backlog => {
                    notes.push(note);
                    listener.wake.notify_one();
                }
                _ => listener.interrupt(Interruption::Missed),
            }
        }
    }

    fn follow(&mut self, reader: UserKey, followee: UserKey) {
        for id in self.streams_of(reader) {
            if !self.has_room_for(1) {
                self.interrupt(id, Interruption::Missed);
            } else if self.by_author.insert((followee, id)) {
                self.by_id.entry(id).and_modify(|listener| listener.authors.push(followee));
            }
        }
    }

    fn unfollow(&mut self, reader: UserKey, followee: UserKey) {
        for id in self.streams_of(reader) {
            self.by_author.remove(&(followee, id));
            self.by_id.entry(id).and_modify(|it| it.authors.retain(|&author| author != followee));
        }
    }

    /// A reader's streams are among those that listen to the reader's own posts.
    fn streams_of(&self, reader: UserKey) -> Vec<ListenerId> {
        let ids = self.by_author.range(of_user(reader)).map(|&(_, id)| id);
        ids.filter(|id| self.by_id.get(id).is_some_and(|it| it.reader == Some(reader))).collect()
    }
}
