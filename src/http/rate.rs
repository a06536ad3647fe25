//! Each user's rate limits. A user may spend a whole minute's allowance in one burst, and it refills
//! at an even rate.

use std::num::NonZeroU32;
use std::sync::Arc;

use axum::http::Method;
use governor::clock::{Clock, MonotonicClock};
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use quick_cache::sync::Cache;

use super::error::{Code, Problem};
use crate::model::UserId;
use crate::settings::Limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Posts,
    Edits,
    Follows,
    Likes,
    Reads,
}

impl Class {
    /// The class follows from the request alone, so that no route can forget its limit.
    pub fn of(method: &Method, path: &str) -> Self {
        match *method {
            _ if method.is_safe() => Self::Reads,
            _ if path.starts_with("/v1/me/markers/") => Self::Edits,
            _ if path.starts_with("/v1/me/") => Self::Follows,
            _ if path.ends_with("/like") => Self::Likes,
            Method::POST => Self::Posts,
            Method::PUT if path.ends_with("/repost") => Self::Posts,
            _ => Self::Edits,
        }
    }
}

type Limiter<C> = RateLimiter<NotKeyed, InMemoryState, C, NoOpMiddleware<<C as Clock>::Instant>>;

pub struct RateLimits<C: Clock = MonotonicClock> {
    limits: Limits,
    clock: C,
    limiters: Cache<(UserId, Class), Arc<Limiter<C>>>,
}

impl<C: Clock + Clone> RateLimits<C> {
    /// With more limiters than `kept`, the least active are evicted, and their users start with a full
    /// allowance. Governor's own keyed limiter is not used, because its size has no bound.
    pub fn new(limits: &Limits, kept: usize, clock: C) -> Self {
        Self { limits: limits.clone(), clock, limiters: Cache::new(kept) }
    }

    pub fn check(&self, user: &UserId, class: Class) -> Result<(), Problem> {
        let (limit, setting) = match class {
            Class::Posts => (self.limits.posts_per_minute, "posts_per_minute"),
            Class::Edits => (self.limits.edits_per_minute, "edits_per_minute"),
            Class::Follows => (self.limits.follows_per_minute, "follows_per_minute"),
            Class::Likes => (self.limits.likes_per_minute, "likes_per_minute"),
            Class::Reads => (self.limits.reads_per_minute, "reads_per_minute"),
        };
        let Some(quota) = NonZeroU32::new(limit).map(Quota::per_minute) else { return Ok(()) };
        let new = || Ok::<_, Problem>(Limiter::direct_with_clock(quota, self.clock.clone()).into());
        let limiter = self.limiters.get_or_insert_with(&(user.clone(), class), new)?;
        limiter.check().map_err(|refusal| {
            let detail = format_args!("the limit is {limit} a minute (limits.{setting})");
            Problem::new(Code::RateLimited, detail)
                .retry_after(refusal.wait_time_from(self.clock.now()))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use axum::response::IntoResponse;
    use governor::clock::FakeRelativeClock;

    use super::*;

    #[test]
    fn the_limit_is_admitted_at_once_and_a_refusal_says_when_the_next_request_is() {
        let clock = FakeRelativeClock::default();
        let rate_limits = RateLimits::new(
            &Limits { posts_per_minute: 2, ..Limits::default() },
            100,
            clock.clone(),
        );
        let retry_after = |pause_ms| {
            clock.advance(Duration::from_millis(pause_ms));
            let refusal = rate_limits.check(&"ana".parse().unwrap(), Class::Posts).err()?;
            refusal.into_response().headers()["retry-after"].to_str().unwrap().parse().ok()
        };
        assert_eq!(
            [0, 0, 0, 29_999, 1, 0, 600_000, 0, 0].map(retry_after),
            [None, None, Some(30), Some(1), None, Some(30), None, None, Some(30)]
        );
    }
}
