//! Goes down a user's notifications in the order of their places.

use std::cmp::Reverse;

use super::judge::{Found, Judge, Judged};
use crate::feed::page::MAX_EXTRA;
use crate::model::{Inbox, Notification, NotificationTypes, Position, Span};
use crate::store::Result;

const MAX_UNREAD_COUNT: usize = 100;

pub struct Scan<'a> {
    inbox: &'a Inbox,
    types: NotificationTypes,
    /// Actions above this position are left out.
    as_of: Position,
    /// The places that have not been looked at yet. Only items whose id is above its lower end are wanted.
    pub rest: Span,
    pub found: Vec<Found>,
}

impl<'a> Scan<'a> {
    pub fn new(
        judge: &Judge<'_>,
        inbox: &'a Inbox,
        types: NotificationTypes,
        places: Span,
    ) -> Self {
        // A position is never behind the clock, so all below this one are past their retention.
        let rest = places.above(Position::at(judge.oldest_ms).previous());
        Self { inbox, types, as_of: Position::MAX, rest, found: Vec::new() }
    }

    pub fn of_all(judge: &Judge<'_>, inbox: &'a Inbox) -> Self {
        Self::new(judge, inbox, NotificationTypes::ALL, Span::ALL)
    }

    /// The badge, for a scan that began at the top and takes all types.
    pub async fn count_unread(mut self, mut judge: Judge<'_>) -> Result<usize> {
        self.rest = self.rest.above(self.inbox.read_through);
        self.found.retain(|it| it.id() > self.rest.above);
        self.find_any(&mut judge, MAX_UNREAD_COUNT).await?;
        Ok(self.found.len().min(MAX_UNREAD_COUNT))
    }

    pub fn seen_at(self, as_of: Position) -> Self {
        Self { as_of, ..self }
    }

    pub fn can_go_on(&self, judge: &Judge<'_>) -> bool {
        !self.rest.is_empty() && judge.may_go_on()
    }

    /// Looks at up to `count` more notifications, and `count` is at least 1.
    pub async fn advance(&mut self, judge: &mut Judge<'_>, count: usize) -> Result<()> {
        let Self { inbox, types, rest, .. } = *self;
        let (candidates, covered_above): (Vec<Notification>, _) = if rest.through > inbox.floor {
            let cached =
                inbox.newest.iter().filter(|it| rest.contains(it.place) && types.has(it.kind));
            (cached.copied().take(count).collect(), inbox.floor)
        } else {
            let store = judge.feed.store.admit(judge.viewer.context).await?;
            (store.notifications(judge.reader.key, types, rest, count).await?, Position::ZERO)
        };
        self.rest = rest
            .through(candidates.get(count - 1).map_or(covered_above, |last| last.place.previous()));
        let as_of: Vec<_> = candidates.iter().map(|it| it.as_of(self.as_of)).collect();
        let Judged { mut found, unfinished } = judge.find(&as_of, rest.above).await?;
        self.found.append(&mut found);
        if let Some(notification) = candidates.iter().find(|it| Some(it.key) == unfinished) {
            self.go_back_to(notification.place);
        }
        Ok(())
    }

    /// Forgets all but the `count` items with the highest places, as if the scan had stopped before the others.
    pub fn keep_first(&mut self, count: usize) {
        if self.found.len() > count {
            let (_, first_forgotten, _) =
                self.found.select_nth_unstable_by_key(count, |it| Reverse(it.notification.place));
            let place = first_forgotten.notification.place;
            self.go_back_to(place);
        }
    }

    fn go_back_to(&mut self, place: Position) {
        self.found.retain(|it| it.notification.place > place);
        self.rest.through = place;
    }

    /// Goes on until it has found at least `count` items, in any order, or all that there are.
    pub async fn find_any(&mut self, judge: &mut Judge<'_>, count: usize) -> Result<()> {
        while self.found.len() < count && self.can_go_on(judge) {
            let batch = count - self.found.len() + judge.hidden.min(MAX_EXTRA);
            self.advance(judge, batch).await?;
        }
        Ok(())
    }
}
