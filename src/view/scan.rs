//! How the view fills its [table of newest posts](super::newest).
//!
//! Events bring the new posts. The older ones come from a scan of the store's newest posts, which costs far less
//! than a lookup for each author. An author whom the scan has not reached is looked up when a page needs them.

use std::sync::Arc;
use std::time::Duration;

use super::View;
use super::newest::{IDS_TO_LOAD, NewestPosts};
use crate::log_limiter::LogLimiter;
use crate::model::{Position, PostId, PostList, SourceKey, Span, UserKey};
use crate::overload::Context;
use crate::store::Result;

/// The scan goes in steps of one post for so many users. If all users post alike, the first step
/// then has the newest 50 posts of a reader who follows 200.
const USERS_PER_POST: usize = 4;
const MAX_POSTS_PER_STEP: usize = 250_000;
const MAX_STEPS: usize = 8;
const POSTS_PER_READ: usize = 4_096;
/// Each may be the first of its chunk of the table, and reads wait while that is allocated.
const POSTS_PER_LOCK: usize = 256;
const RETRY_AFTER: Duration = Duration::from_secs(1);

impl View {
    /// What the table has of each source, in the order given.
    pub fn newest_posts(
        &self,
        sources: impl Iterator<Item = SourceKey> + Clone,
    ) -> Vec<NewestPosts> {
        self.newest.read().get_each(sources)
    }

    /// Counts a merge's lookups in the table, of which `misses` had to go to the store.
    pub fn count_newest_lookups(&self, lookups: usize, misses: usize) {
        self.newest_lookups.add(lookups - misses, lookups);
    }

    /// Adds the authors' newest posts to the table. It waits for those that another request is loading, and does not
    /// try again if that fails, because a merge can do without their entries.
    pub async fn load_newest_posts(&self, context: &Context, authors: &[UserKey]) -> Result<()> {
        self.scan_wanted.notify_one();
        context.take_permit().await?;
        let found = self.newest_posts(authors.iter().copied());
        let unsettled = authors.iter().zip(found).filter(|(_, found)| !found.is_settled);
        let claim =
            self.newest_flights.claim(&Vec::from_iter(unsettled.map(|(&author, _)| author)));
        if !claim.keys.is_empty() {
            let lists = claim.keys.iter().copied().map(PostList::for_others).collect();
            let store = self.store.admit(context).await?;
            let read = store.post_ids(lists, Span::ALL, IDS_TO_LOAD).await?;
            self.catch_up(read.log.head).await?;
            let mut table = self.newest.write();
            if table.since() <= read.log.head {
                claim
                    .keys
                    .iter()
                    .zip(&read.value)
                    .for_each(|(&author, ids)| table.load(author, ids));
            }
        }
        claim.wait_for_others().await;
        Ok(())
    }

    /// Takes one step of the scan for each new table, and further steps while reads have to look authors up. It
    /// never returns.
    pub async fn keep_scanning(self: Arc<Self>) {
        let (mut scanned_table, mut steps, warnings) = (None, 0, LogLimiter::default());
        loop {
            let since = self.newest.read().since();
            if scanned_table.replace(since) != Some(since) {
                steps = 0;
            }
            if steps < MAX_STEPS
                && let Err(error) = self.scan_one_step(since).await
            {
                if warnings.is_due() {
                    tracing::warn!(%error, "reading the newest posts failed and will be tried again");
                }
                tokio::time::sleep(RETRY_AFTER).await;
                continue;
            }
            steps += 1;
            self.scan_wanted.notified().await;
        }
    }

    /// It stops early if the table that began at `since` is replaced.
    async fn scan_one_step(&self, since: Position) -> Result<()> {
        let (store, mut through) = (self.store.unguarded(), self.newest.read().scanned_above());
        if through == PostId::ZERO {
            return Ok(());
        }
        let users = usize::try_from(store.count_users().await?).unwrap_or(usize::MAX);
        let mut left = (users / USERS_PER_POST).clamp(1, MAX_POSTS_PER_STEP);
        while left > 0 && through > PostId::ZERO {
            let limit = left.min(POSTS_PER_READ);
            let read = store.scan_posts(through, limit).await?;
            self.catch_up(read.log.head).await?;
            through = read.value.get(limit - 1).map_or(PostId::ZERO, |(last, _)| last.previous());
            let add = |posts, floor| {
                let mut table = self.newest.write();
                let is_current = table.since() == since && since <= read.log.head;
                is_current.then(|| table.scan(posts, floor))
            };
            for posts in read.value.chunks(POSTS_PER_LOCK) {
                posts.last().and_then(|(last, _)| add(posts, last.previous()));
                tokio::task::yield_now().await;
            }
            // At the oldest post, the floor falls to zero although no post is added.
            if add(&[], through).is_none() {
                break;
            }
            left -= limit;
        }
        Ok(())
    }
}
