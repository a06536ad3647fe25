//! Counts each user's requests, in windows of a minute that open with their first request.

use std::time::{Duration, Instant};

use axum::http::Method;
use parking_lot::Mutex;

use super::error::{Code, Problem};
use crate::model::UserId;
use crate::settings::Limits;

const WINDOW: Duration = Duration::from_secs(60);
/// Past this, the least active are forgotten, and start a new window.
const USERS_COUNTED: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Posts,
    Edits,
    Follows,
    Likes,
    Reads,
}

impl Class {
    /// Going by the request, no route can forget its limit.
    pub fn of(method: &Method, path: &str) -> Self {
        match *method {
            _ if method.is_safe() => Self::Reads,
            _ if path.starts_with("/v1/me/") => Self::Follows,
            _ if path.ends_with("/like") => Self::Likes,
            Method::POST => Self::Posts,
            _ => Self::Edits,
        }
    }
}

const CLASSES: usize = Class::Reads as usize + 1;

/// When a window opened, and the requests in it.
type Windows = [Option<(Instant, u32)>; CLASSES];

pub struct Rates {
    /// By class, with the setting's name.
    limits: [(u32, &'static str); CLASSES],
    users: Mutex<quick_cache::unsync::Cache<UserId, Windows>>,
}

impl Rates {
    pub fn new(limits: &Limits) -> Self {
        let limits = [
            (limits.posts_per_minute, "posts"),
            (limits.edits_per_minute, "edits"),
            (limits.follows_per_minute, "follows"),
            (limits.likes_per_minute, "likes"),
            (limits.reads_per_minute, "reads"),
        ];
        Self { limits, users: quick_cache::unsync::Cache::new(USERS_COUNTED).into() }
    }

    pub fn count(&self, user: &UserId, class: Class, now: Instant) -> Result<(), Problem> {
        let (limit, name) = self.limits[class as usize];
        if limit == 0 {
            return Ok(());
        }
        let (mut users, none) = (self.users.lock(), || Ok::<_, Problem>(Windows::default()));
        let Some(mut windows) = users.get_mut_or_insert_with(user, none)? else { return Ok(()) };
        let window = &mut windows[class as usize];
        window.take_if(|(opened, _)| now >= *opened + WINDOW);
        let (opened, requests) = window.get_or_insert((now, 0));
        if *requests < limit {
            *requests += 1;
            return Ok(());
        }
        let detail = format_args!("the limit is {limit} a minute (limits.{name}_per_minute)");
        Err(Problem::new(Code::RateLimited, detail).retry_after(*opened + WINDOW - now))
    }
}

#[cfg(test)]
mod tests {
    use axum::response::IntoResponse;

    use super::*;

    #[test]
    fn a_window_admits_its_limit_and_says_when_it_ends() {
        let rates = Rates::new(&Limits { posts_per_minute: 2, ..Limits::default() });
        let (ana, start) = ("ana".parse().unwrap(), Instant::now());
        let wait = |ms| {
            let refusal =
                rates.count(&ana, Class::Posts, start + Duration::from_millis(ms)).err()?;
            Some(
                refusal.into_response().headers()["retry-after"].to_str().unwrap().parse().unwrap(),
            )
        };
        assert_eq!(
            [0, 10, 20, 59_999, 60_000, 60_000, 60_000].map(wait),
            [None, None, Some(60), Some(1), None, None, Some(60)]
        );
    }
}
