//! Follows the log for all streams of a node, and hands each event to those who follow its author.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::StreamError;
use super::history::History;
use super::listeners::{Interruption, ListenerId, Listeners, News};
use super::newcomers::{NewUsers, Newcomers};
use super::note::Note;
use crate::metrics::Size;
use crate::model::{Event, Position, Reader, Span, UserId, without_unfinished_group};
use crate::overload::{Context, GuardedStore};
use crate::settings::Settings;
use crate::store;
use crate::view::View;

const EVENTS_PER_STEP: usize = 256;
const EVENTS_PER_READ: usize = 4_096;
/// The history's capacity is that of the view's tail plus this many entries.
const HISTORY_BEYOND_TAIL: usize = 16_384;
const OUTAGE_CHECK_EVERY: Duration = Duration::from_secs(1);

pub struct Hub {
    view: Arc<View>,
    store: GuardedStore,
    /// How many notes may wait for one stream.
    pub(super) backlog: usize,
    history_capacity: usize,
    state: Mutex<State>,
    /// Changes whenever the hub's position does.
    advanced: watch::Sender<()>,
    extending_history: tokio::sync::Mutex<()>,
}

struct State {
    /// Every event up to here has been handed out, and is in the history.
    position: Position,
    listeners: Listeners,
    newcomers: Newcomers,
    /// `None` until the first stream opens, so that a node without streams pays nothing for it.
    history: Option<History>,
}

/// A stream's registration with the hub. Dropping it unsubscribes the stream.
pub struct Subscription {
    hub: Arc<Hub>,
    id: ListenerId,
    pub wake: Arc<Notify>,
}

/// What a stream had missed when it began to listen.
pub struct Missed {
    /// The missed notes, oldest first. `None` if there are more than the backlog allows.
    pub notes: Option<VecDeque<Note>>,
    /// At and below this position, notes may be lacking.
    pub complete_above: Position,
    /// The subscription gets every note after this position.
    pub through: Position,
}

impl Hub {
    pub fn new(view: Arc<View>, store: GuardedStore, settings: &Settings) -> Self {
        let state = State {
            position: view.progress().position,
            listeners: Listeners::new(&settings.stream),
            newcomers: Newcomers::default(),
            history: None,
        };
        Self {
            view,
            store,
            backlog: settings.stream.backlog,
            history_capacity: settings.cache.tail_events + HISTORY_BEYOND_TAIL,
            state: state.into(),
            advanced: watch::Sender::new(()),
            extending_history: tokio::sync::Mutex::default(),
        }
    }

    pub fn size(&self) -> Size {
        self.state.lock().listeners.size()
    }

    /// Registers a stream. Until it [listens](Subscription::listen), the subscription gets no notes,
    /// but it is woken if its user is first named in a write.
    pub(super) fn subscribe(
        self: &Arc<Self>,
        user: &UserId,
        has_notifications: bool,
    ) -> Subscription {
        let state = &mut *self.state.lock();
        state
            .history
            .get_or_insert_with(|| History::starting_at(state.position, self.history_capacity));
        let wake = Arc::new(Notify::new());
        let id = state.listeners.add(wake.clone(), has_notifications);
        state.newcomers.wait(id, user);
        Subscription { hub: self.clone(), id, wake }
    }

    /// Runs forever. New users are looked up in a loop of their own, because that needs the store and
    /// must not hold up the events.
    pub async fn run(self: Arc<Self>) {
        tokio::join!(self.follow_view(), self.keep_announcing_new_users());
    }

    async fn follow_view(&self) {
        let mut view_advanced = self.view.watch();
        loop {
            while let Some(span) = self.pending_span() {
                self.step(span).await;
                self.advanced.send_replace(());
                tokio::task::yield_now().await;
            }
            drop(timeout(OUTAGE_CHECK_EVERY, view_advanced.changed()).await);
            // A stream on a node that refuses reads must end, so that its client moves to another.
            if self.view.refuses_reads().await {
                self.state.lock().listeners.interrupt_all(Interruption::Missed);
            }
        }
    }

    /// The events that the view has and the hub must still hand out.
    fn pending_span(&self) -> Option<Span> {
        let mut state = self.state.lock();
        let through = self.view.progress().position;
        if state.history.is_none() {
            state.position = through;
        }
        Some(Span { above: state.position, through }).filter(|span| !span.is_empty())
    }

    /// Hands out the first events of the span.
    async fn step(&self, span: Span) {
        let events = match self.view.events(span, EVENTS_PER_STEP) {
            Some(events) => Some(events),
            None => self.read_from_store(span).await,
        };
        let state = &mut *self.state.lock();
        let Some(events) = events.filter(|events| !events.is_empty()) else {
            state.position = span.through;
            state.history = Some(History::starting_at(span.through, self.history_capacity));
            state.newcomers.forget_numbers();
            state.listeners.interrupt_all(Interruption::Missed);
            return;
        };
        for event in without_unfinished_group(&events) {
            state.history.iter_mut().for_each(|history| history.push(event));
            state.listeners.hand_out(event);
            state.newcomers.observe(event);
            state.position = event.position;
        }
    }

    /// Reads events that the view's tail lacks, as after a reset. Returns `None` if the read fails,
    /// or if the log does not continue from the hub's last event because it was trimmed or the store
    /// went back in time.
    async fn read_from_store(&self, span: Span) -> Option<Vec<Event>> {
        let with_last_event = Span { above: span.above.previous(), ..span };
        let read = self.store.unguarded().log(with_last_event, EVENTS_PER_READ).await.ok()?;
        let mut events = read.value;
        if events.first().is_some_and(|first| first.position == span.above) {
            events.remove(0);
        } else if span.above != read.log.trimmed_through {
            return None;
        }
        Some(events)
    }

    async fn keep_announcing_new_users(&self) {
        let mut advanced = self.advanced.subscribe();
        while advanced.changed().await.is_ok() {
            self.announce_new_users().await;
        }
    }

    async fn announce_new_users(&self) {
        let Some(NewUsers { keys, unseen_through }) = self.state.lock().newcomers.take_new_users()
        else {
            return;
        };
        let names = match keys {
            Some(keys) => self.store.unguarded().names(keys, Vec::new()).await.ok(),
            None => None,
        };
        // If the new users' ids are unknown, any waiting stream's user may be among them, so all are
        // woken.
        let ids: Option<HashSet<_>> = names.map(|names| names.users.into_values().collect());
        let state = &mut *self.state.lock();
        for id in
            state.newcomers.waiting_for(|user| ids.as_ref().is_none_or(|ids| ids.contains(user)))
        {
            state.listeners.interrupt(id, Interruption::UserCreated(unseen_through));
        }
    }

    /// Returns once the hub has every event that the view has now.
    async fn catch_up(&self) {
        let target = self.view.progress().position;
        let mut advanced = self.advanced.subscribe();
        while self.state.lock().position < target {
            drop(advanced.changed().await);
        }
    }

    /// Reads the log backwards, until the history reaches `wanted` or may grow no further.
    async fn extend_history(&self, context: &Context, wanted: Position) -> store::Result<()> {
        let next_read = || self.state.lock().history.as_ref()?.next_read_for(wanted);
        while next_read().is_some() {
            // Take the store permit before the lock. In the other order, permit holders could wait
            // for the lock while its holder waits for a permit.
            context.take_permit().await?;
            let _lock = self.extending_history.lock().await;
            let Some(through) = next_read() else { break };
            let read =
                self.store.admit(context).await?.log_backwards(through, EVENTS_PER_READ).await?;
            if let Some(history) = &mut self.state.lock().history {
                history.extend_backwards(through, EVENTS_PER_READ, &read);
            }
        }
        Ok(())
    }
}

impl Subscription {
    /// Begins to listen to the reader and their followees, and returns what they did above `above`.
    /// `reader` was loaded after the view had reached `loaded_after`. If that is so long ago that
    /// the view no longer knows whom they have followed since, it returns `None`.
    pub async fn listen(
        &self,
        context: &Context,
        reader: &Reader,
        loaded_after: Position,
        above: Position,
        is_from_a_page: bool,
    ) -> Result<Option<Missed>, StreamError> {
        let hub = &*self.hub;
        hub.catch_up().await;
        hub.extend_history(context, above).await?;

        let State { position, listeners, newcomers, history } = &mut *hub.state.lock();
        let (Some(history), Some(followed_since)) =
            (history, hub.view.followed_after(reader.key, loaded_after))
        else {
            return Ok(None);
        };
        let mut authors = [&reader.followees[..], &followed_since, &[reader.key]].concat();
        authors.sort_unstable();
        authors.dedup();

        let unmuted = authors.iter().copied().filter(|&author| !reader.mutes(author));
        let mut notes: Vec<_> = history
            .notes_for(reader.key, unmuted, above)
            .filter(|note| !reader.mutes(note.author))
            .filter_map(|note| if is_from_a_page { note.after_page(above) } else { Some(note) })
            .take(hub.backlog + 1)
            .collect();
        listeners.start(self.id, reader.key, authors)?;
        newcomers.stop_waiting(self.id);
        notes.sort_unstable_by_key(|note| note.position);
        Ok(Some(Missed {
            notes: (notes.len() <= hub.backlog).then(|| notes.into()),
            complete_above: history.complete_above(),
            through: *position,
        }))
    }

    /// Returns the news since the last call, and the position up to which it is complete.
    pub fn take(&self) -> Result<(News, Position), Interruption> {
        let state = &mut *self.hub.state.lock();
        let news = state.listeners.take(self.id)?;
        // The hub looks new users up only after it has passed their first events. So a stream that
        // waits for its user may have missed notes below the hub's position.
        let is_waiting = state.newcomers.is_waiting(self.id);
        Ok((news, if is_waiting { Position::ZERO } else { state.position }))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut state = self.hub.state.lock();
        state.listeners.remove(self.id);
        state.newcomers.stop_waiting(self.id);
    }
}
