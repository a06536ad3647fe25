use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Lane, Route, SourceKey, UserId};

const RATE_WINDOW_DAYS: u64 = 7;

/// The time over which an author's posting rate is averaged.
pub const RATE_WINDOW: Duration = Duration::from_secs(RATE_WINDOW_DAYS * 86_400);

/// How the whole deployment delivers posts. `push` and `pull` outrank any author's mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FanoutMode {
    Hybrid,
    Push,
    Pull,
}

/// An operator's choice for one author. `auto` leaves it to the thresholds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AuthorMode {
    #[default]
    Auto,
    Push,
    Pull,
}

/// What is stored about an author that decides the route of their next post.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AuthorRouting {
    pub mode: AuthorMode,
    /// What the thresholds said when they were last applied.
    pub over_threshold: bool,
    pub followers: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuthorFigures {
    /// A channel has figures like an author's. Then `id` is the channel's.
    pub key: SourceKey,
    pub id: UserId,
    pub routing: AuthorRouting,
    /// Posts within [`RATE_WINDOW`].
    pub recent_posts: u64,
}

impl AuthorFigures {
    pub fn posts_per_day(&self) -> f64 {
        self.recent_posts as f64 / RATE_WINDOW_DAYS as f64
    }

    /// The timeline writes a day that pushing this author costs.
    pub fn daily_writes(&self) -> u64 {
        self.routing.followers.saturating_mul(self.recent_posts) / RATE_WINDOW_DAYS
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Policy {
    pub mode: FanoutMode,
    pub pull_followers: u64,
    pub pull_daily_writes: u64,
    pub large_followers: u64,
    /// The large lane's limit of timeline writes a second, for all nodes together. 0 means no limit.
    pub large_lane_writes: u64,
}

impl Policy {
    pub fn route(&self, author: AuthorRouting) -> Route {
        let pulled = match (self.mode, author.mode) {
            (FanoutMode::Push, _) | (FanoutMode::Hybrid, AuthorMode::Push) => false,
            (FanoutMode::Pull, _) | (FanoutMode::Hybrid, AuthorMode::Pull) => true,
            (FanoutMode::Hybrid, AuthorMode::Auto) => author.over_threshold,
        };
        if pulled {
            Route::Pulled
        } else if author.followers >= self.large_followers {
            Route::Pushed(Lane::Large)
        } else {
            Route::Pushed(Lane::Small)
        }
    }

    /// An author goes over at either threshold, and comes back only below half of both.
    pub fn is_over_threshold(&self, author: &AuthorFigures) -> bool {
        let factor = if author.routing.over_threshold { 2 } else { 1 };
        author.routing.followers.saturating_mul(factor) >= self.pull_followers
            || author.daily_writes().saturating_mul(factor) >= self.pull_daily_writes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: Policy = Policy {
        mode: FanoutMode::Hybrid,
        pull_followers: 100,
        pull_daily_writes: 200,
        large_followers: 10,
        large_lane_writes: 0,
    };

    #[test]
    fn thresholds_have_hysteresis() {
        // Each case has whether the author was over the threshold, their followers, their posts in
        // the week, and whether they are over it now.
        for (was, followers, recent_posts, is) in [
            (false, 99, 0, false),
            (false, 100, 0, true),
            (false, 20, 69, false),
            (false, 20, 70, true),
            (true, 50, 0, true),
            (true, 49, 0, false),
            (true, 20, 35, true),
            (true, 20, 34, false),
        ] {
            let author = AuthorFigures {
                key: SourceKey::nth(1).unwrap(),
                id: "ana".parse().unwrap(),
                routing: AuthorRouting { mode: AuthorMode::Auto, over_threshold: was, followers },
                recent_posts,
            };
            assert_eq!(POLICY.is_over_threshold(&author), is, "{author:?}");
        }
    }

    #[test]
    fn the_deployment_outranks_the_override_which_outranks_the_thresholds() {
        let small = Route::Pushed(Lane::Small);
        for (deployment, mode, over_threshold, followers, route) in [
            (FanoutMode::Hybrid, AuthorMode::Auto, false, 9, small),
            (FanoutMode::Hybrid, AuthorMode::Auto, false, 10, Route::Pushed(Lane::Large)),
            (FanoutMode::Hybrid, AuthorMode::Auto, true, 9, Route::Pulled),
            (FanoutMode::Hybrid, AuthorMode::Push, true, 9, small),
            (FanoutMode::Hybrid, AuthorMode::Pull, false, 9, Route::Pulled),
            (FanoutMode::Push, AuthorMode::Pull, true, 9, small),
            (FanoutMode::Pull, AuthorMode::Push, false, 9, Route::Pulled),
        ] {
            let routing = AuthorRouting { mode, over_threshold, followers };
            assert_eq!(Policy { mode: deployment, ..POLICY }.route(routing), route);
        }
    }
}
