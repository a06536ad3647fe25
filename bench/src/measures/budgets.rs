//! Memory settings that fit a workload.

use fanline::settings::Settings;

use crate::workload::Workload;

/// Bytes for the timelines and each cache, by the name of their variable.
pub struct Budgets([(&'static str, u64); 8]);

impl Budgets {
    /// What all of the data would take, at the sizes that the server counts.
    fn whole(workload: &Workload) -> Self {
        let (users, posts, follows) =
            (workload.followees.len(), workload.history.len(), workload.follows().count());
        let cap = Settings::default().timelines.cap;
        let timeline = |&reader: &u32| {
            let feed = workload.followees[reader as usize].len() * posts / workload.authors.len();
            128 + 8 * feed.min(cap)
        };
        let sizes = [
            ("TIMELINES_MEMORY", workload.readers.iter().map(timeline).sum()),
            ("CACHE_AUTHORS", users * 180 + posts * 8),
            ("CACHE_READERS", users * 280 + follows * 4),
            ("CACHE_USERS", users * 170),
            ("CACHE_POSTS", posts * 630),
            ("CACHE_FOLLOWERS", users * 110 + follows * 4),
            ("CACHE_PROFILES", users * 160),
            ("CACHE_LIKES", 0),
        ];
        Self(sizes.map(|(name, bytes)| (name, bytes as u64)))
    }

    pub fn tenth_of(workload: &Workload) -> Self {
        Self(Self::whole(workload).0.map(|(name, bytes)| (name, bytes / 10)))
    }

    /// The defaults, raised where they would not hold what every reader's first page needs.
    pub fn warm(workload: &Workload) -> Self {
        let Settings { timelines, cache, .. } = Settings::default();
        let [memory, authors, readers, users, posts, followers, profiles, likes] =
            Self::whole(workload).0;
        let raised =
            |(name, bytes): (_, u64), default: u64| (name, default.max(bytes + bytes / 20));
        Self([
            raised(memory, timelines.memory),
            raised(authors, cache.authors),
            raised(readers, cache.readers),
            raised(users, cache.users),
            (posts.0, cache.posts),
            (followers.0, cache.followers),
            (profiles.0, cache.profiles),
            (likes.0, cache.likes),
        ])
    }

    pub fn total(&self) -> f64 {
        self.0.iter().map(|&(_, bytes)| bytes as f64).sum()
    }

    pub fn settings(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
        self.0.into_iter().map(|(name, bytes)| (name, bytes.to_string()))
    }
}
