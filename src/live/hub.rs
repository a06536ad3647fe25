//! Hands each event of the view to the streams of those who follow its author, and to no others.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::note::Note;
use crate::model::{Change, Event, Position, Reader, Span, Tie, UserKey};
use crate::view::View;

const EVENTS_AT_ONCE: usize = 256;

pub struct Hub {
    view: Arc<View>,
    /// How many notes may wait for one stream.
    pub(super) backlog: usize,
    state: Mutex<State>,
}

type Id = u32;

#[derive(Default)]
struct State {
    /// Every event up to here has been handed out.
    position: Position,
    last_id: Id,
    listeners: HashMap<Id, Listener>,
    by_author: HashMap<UserKey, HashSet<Id>>,
}

struct Listener {
    reader: UserKey,
    /// The reader and their followees, and perhaps a few more.
    authors: Vec<UserKey>,
    /// `None` once it has missed a note.
    inbox: Option<Vec<Note>>,
    wake: Arc<Notify>,
}

impl Listener {
    fn tell(&mut self, note: Option<Note>, backlog: usize) {
        match (&mut self.inbox, note) {
            (Some(inbox), Some(note)) if inbox.len() < backlog => inbox.push(note),
            (inbox, _) => *inbox = None,
        }
        self.wake.notify_one();
    }
}

/// A stream's place in the hub, until it is dropped.
pub struct Seat {
    hub: Arc<Hub>,
    id: Id,
    pub wake: Arc<Notify>,
}

impl Seat {
    /// The notes since the last call, and the position up to which that is all. `None` if some were missed.
    pub fn take(&self) -> Option<(Vec<Note>, Position)> {
        let state = &mut *self.hub.state.lock();
        Some((std::mem::take(state.listeners.get_mut(&self.id)?.inbox.as_mut()?), state.position))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.hub.state.lock();
        for author in state.listeners.remove(&self.id).into_iter().flat_map(|it| it.authors) {
            state.unlist(self.id, author);
        }
    }
}

impl State {
    fn listen(&mut self, id: Id, author: UserKey) {
        if self.by_author.entry(author).or_default().insert(id) {
            self.listeners.entry(id).and_modify(|listener| listener.authors.push(author));
        }
    }

    fn unlist(&mut self, id: Id, author: UserKey) {
        if let Entry::Occupied(mut ids) = self.by_author.entry(author) {
            ids.get_mut().remove(&id);
            if ids.get().is_empty() {
                ids.remove();
            }
        }
    }

    /// They are among those who listen to the reader's own posts.
    fn streams_of(&self, reader: UserKey) -> Vec<Id> {
        let ids = self.by_author.get(&reader).into_iter().flatten().copied();
        ids.filter(|id| self.listeners.get(id).is_some_and(|it| it.reader == reader)).collect()
    }

    fn hand_out(&mut self, event: &Event, backlog: usize) {
        if let Some(note) = Note::of(event) {
            for &id in self.by_author.get(&note.author).into_iter().flatten() {
                self.listeners.entry(id).and_modify(|listener| listener.tell(Some(note), backlog));
            }
        } else if let Change::Tie { tie: Tie::Follow, from, to } = event.change {
            self.streams_of(from).into_iter().for_each(|id| self.listen(id, to));
        } else if let Change::Untie { tie: Tie::Follow, from, to } = event.change {
            for id in self.streams_of(from) {
                self.listeners
                    .entry(id)
                    .and_modify(|listener| listener.authors.retain(|&it| it != to));
                self.unlist(id, to);
            }
        }
        self.position = event.position;
    }
}

impl Hub {
    pub fn new(view: Arc<View>, backlog: usize) -> Self {
        let state = State { position: view.progress().position, ..State::default() }.into();
        Self { view, backlog, state }
    }

    /// The seat gets every note after the position that comes with it. `reader` was read after the
    /// view had reached `seen`. `None` if that is too long ago.
    pub(super) fn join(
        self: &Arc<Self>,
        reader: &Reader,
        seen: Position,
    ) -> Option<(Seat, Position)> {
        let state = &mut *self.state.lock();
        let (later, wake) = (self.view.followed_after(reader.key, seen)?, Arc::new(Notify::new()));
        while state.listeners.contains_key(&state.last_id) {
            state.last_id = state.last_id.wrapping_add(1);
        }
        let (id, authors) = (state.last_id, Vec::with_capacity(reader.followees.len() + 1));
        let listener =
            Listener { reader: reader.key, authors, inbox: Some(Vec::new()), wake: wake.clone() };
        state.listeners.insert(id, listener);
        for &author in reader.followees.iter().chain(&later).chain([&reader.key]) {
            state.listen(id, author);
        }
        Some((Seat { hub: self.clone(), id, wake }, state.position))
    }

    /// Follows the view, forever.
    pub async fn run(self: Arc<Self>) {
        let mut advanced = self.view.watch();
        loop {
            while self.step() {
                tokio::task::yield_now().await;
            }
            drop(advanced.changed().await);
        }
    }

    /// Returns whether there may be more.
    fn step(&self) -> bool {
        let (state, through) = (&mut *self.state.lock(), self.view.progress().position);
        let span = Span { above: state.position, through };
        let events = (!state.listeners.is_empty()).then(|| self.view.events(span, EVENTS_AT_ONCE));
        let Some(events) = events.flatten() else {
            state.listeners.values_mut().for_each(|listener| listener.tell(None, 0));
            state.position = through;
            return false;
        };
        events.iter().for_each(|event| state.hand_out(event, self.backlog));
        events.len() == EVENTS_AT_ONCE
    }
}
