//! What an operator can see of fan-out.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;

use super::Fanout;
use crate::model::{
    AuthorFigures, AuthorRouting, ChannelId, FanoutMode, Lane, PerLane, Policy, Position, Route,
    SourceKey, Span, UserId, UserKey,
};
use crate::overload::Context;
use crate::store::Result;
use crate::view::Progress;

/// How far into a backlog the search for a lane's oldest event goes.
const EVENTS_SEARCHED: usize = 4_096;

pub struct Status {
    pub progress: Progress,
    pub policy: Policy,
    pub lanes: PerLane<LaneStatus>,
    pub workers: usize,
    pub own_buckets: usize,
    pub unreachable_buckets: usize,
    pub pulled_authors: u64,
    pub costliest: Vec<AuthorReport>,
}

pub struct LaneStatus {
    /// The lowest mark of any bucket.
    pub mark: Position,
    /// The age of the oldest undelivered event, which is 0 only when there is none. When the lane is
    /// far behind the head, it may be the age of one of the other lane's events.
    pub oldest_pending_ms: u64,
    pub inserts: u64,
    pub retries: u64,
}

pub struct AuthorReport {
    pub id: UserId,
    pub is_channel: bool,
    pub routing: AuthorRouting,
    pub posts_per_day: f64,
    pub daily_writes: u64,
    /// How their next post will travel.
    pub route: Route,
}

impl Fanout {
    pub async fn status(&self) -> Result<Status> {
        self.view.local_head().await?;
        let progress = self.view.progress();
        let (marks, unreachable_buckets) = self.lowest_marks(progress.position).await;
        let lanes = PerLane {
            small: self.lane_status(Lane::Small, marks.small, progress.position).await?,
            large: self.lane_status(Lane::Large, marks.large, progress.position).await?,
        };
        let survey = self.survey.lock().clone();
        let pulled_authors = match self.policy.mode {
            FanoutMode::Hybrid => self.store.count_pulled().await?,
            FanoutMode::Push => 0,
            FanoutMode::Pull => survey.followed_authors,
        };
        let mut costliest =
            self.reports(survey.costliest.iter().map(|cost| cost.author).collect()).await?;
        costliest.sort_by_key(|author| Reverse(author.daily_writes));
        let (duty, policy) = (self.duty(), self.policy());
        let own_buckets = self.timelines.buckets().all().filter(|&it| duty.covers(it)).count();
        Ok(Status {
            progress,
            policy,
            lanes,
            workers: duty.workers,
            own_buckets,
            unreachable_buckets,
            pulled_authors,
            costliest,
        })
    }

    pub fn inserts(&self, lane: Lane) -> u64 {
        self.counters[lane].inserts.load(Relaxed)
    }

    pub fn retries(&self, lane: Lane) -> u64 {
        self.counters[lane].retries.load(Relaxed)
    }

    pub async fn author(&self, id: &UserId) -> Result<AuthorReport> {
        self.report(self.view.user_key(Context::background(), id).await?, id, false).await
    }

    pub async fn channel(&self, id: &ChannelId) -> Result<AuthorReport> {
        let (key, _) = self.store.channel(id, None).await?;
        self.report(key, &id.0, true).await
    }

    /// A source that has never been named has no key.
    async fn report(
        &self,
        key: Option<SourceKey>,
        id: &UserId,
        is_channel: bool,
    ) -> Result<AuthorReport> {
        let known = self.reports(key.into_iter().collect()).await?.pop();
        Ok(known.unwrap_or_else(|| AuthorReport {
            id: id.clone(),
            is_channel,
            routing: AuthorRouting::default(),
            posts_per_day: 0.0,
            daily_writes: 0,
            route: self.policy().route(AuthorRouting::default()),
        }))
    }

    async fn reports(&self, authors: Vec<UserKey>) -> Result<Vec<AuthorReport>> {
        let report = |author: AuthorFigures| AuthorReport {
            routing: author.routing,
            posts_per_day: author.posts_per_day(),
            daily_writes: author.daily_writes(),
            route: self.policy().route(author.routing),
            is_channel: author.key.is_channel(),
            id: author.id,
        };
        Ok(self
            .store
            .authors(authors, self.recent_above().await?)
            .await?
            .into_iter()
            .map(report)
            .collect())
    }

    /// Returns each lane's lowest mark, and how many buckets do not answer. For those, it uses the
    /// marks that it last saw. A bucket without a state has no timelines, so it counts as up to date.
    async fn lowest_marks(&self, head: Position) -> (PerLane<Position>, usize) {
        let states = self.timelines.buckets().all().map(|bucket| self.timelines.state(bucket));
        let states = join_all(states).await;
        let mut lowest = PerLane::both(head);
        let mut unreachable = 0;
        for (state, marks) in states.into_iter().zip(self.last_marks.lock().iter_mut()) {
            match state {
                Ok(state) => *marks = state.map_or(PerLane::both(head), |state| state.positions()),
                Err(_) => unreachable += 1,
            }
            for lane in Lane::BOTH {
                lowest[lane] = lowest[lane].min(marks[lane]);
            }
        }
        (lowest, unreachable)
    }

    async fn lane_status(&self, lane: Lane, mark: Position, head: Position) -> Result<LaneStatus> {
        let span = Span { above: mark, through: head };
        let events = match self.view.events(span, EVENTS_SEARCHED) {
            Some(events) => events,
            None => self.store.log(span, EVENTS_SEARCHED).await?.value,
        };
        // If the search stops short of the head, the last event searched counts too, because a
        // pending event beyond it could be that old.
        let pending = events.iter().filter(|event| event.lane() == Some(lane));
        // This takes the minimum, because the first event is not the oldest if it was written while
        // the clock was ahead.
        let oldest_ms = pending.chain(events.get(EVENTS_SEARCHED - 1)).map(|it| it.unix_ms).min();
        let oldest_pending_ms =
            oldest_ms.map_or(0, |unix_ms| self.clock.now_ms().saturating_sub(unix_ms).max(1));
        let (inserts, retries) = (self.inserts(lane), self.retries(lane));
        Ok(LaneStatus { mark, oldest_pending_ms, inserts, retries })
    }
}
