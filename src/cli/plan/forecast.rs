//! What each of several policies would cost, from one pass over the authors and a sample of readers.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::cli::backends::ReadOnlyStore;
use crate::cli::readers;
use crate::model::{AuthorFigures, AuthorRouting, Policy, Position, RATE_WINDOW, Route, UserKey};
use crate::store::ReaderLimits;
use crate::timelines::memory;

const AUTHORS_AT_ONCE: usize = 512;
const SAMPLED_READERS: usize = 1_000;
/// The forecast gives the size that a timeline reaches after receiving posts for this long.
const HORIZON: Duration = Duration::from_secs(30 * 86_400);

pub struct Assumptions {
    /// Posting rates are averaged over this period, which ends now.
    pub over: Duration,
    /// The share of readers who have a timeline.
    pub active: f64,
    pub cap: usize,
}

#[derive(Serialize)]
pub struct Forecast {
    pub readers: u64,
    pub follows: u64,
    /// The total posting rate of the authors who have followers.
    pub posts_per_second: f64,
    pub rows: Vec<Row>,
}

#[derive(Default, Serialize)]
pub struct Row {
    pub pull_followers: u64,
    pub pull_daily_writes: u64,
    pub pulled_authors: u64,
    pub writes_per_second: f64,
    pub pulled_per_reader: f64,
    /// The 99th percentile among the sampled readers.
    pub pulled_per_reader_p99: usize,
    pub timeline_bytes: u64,
}

/// What one policy would mean for one sampled reader.
#[derive(Clone)]
struct ReaderCost {
    pulled_followees: usize,
    timeline_bytes: usize,
}

impl Assumptions {
    fn posts_per_second(&self, author: &AuthorFigures) -> f64 {
        author.recent_posts as f64 / self.over.as_secs_f64()
    }

    /// Whether the policy would pull this author's posts, if the author goes on posting at the same
    /// rate.
    fn is_pulled(&self, policy: &Policy, author: &AuthorFigures) -> bool {
        let recent_posts =
            (self.posts_per_second(author) * RATE_WINDOW.as_secs_f64()).round() as u64;
        let over_threshold =
            policy.is_over_threshold(&AuthorFigures { recent_posts, ..author.clone() });
        policy.route(AuthorRouting { over_threshold, ..author.routing }) == Route::Pulled
    }

    pub fn forecast(&self, db: &ReadOnlyStore, policies: &[Policy]) -> Result<Forecast> {
        let row = |it: &Policy| Row {
            pull_followers: it.pull_followers,
            pull_daily_writes: it.pull_daily_writes,
            ..Row::default()
        };
        let mut forecast = Forecast {
            readers: db.block_on(db.store.count_readers())?,
            follows: 0,
            posts_per_second: 0.0,
            rows: policies.iter().map(row).collect(),
        };
        let (since_ms, now_ms) = (db.clock.ago_ms(self.over), db.clock.now_ms());
        let recent_above = db.block_on(db.store.period_start(since_ms, now_ms))?.post;
        self.add_authors(db, recent_above, policies, &mut forecast)?;
        self.add_readers(db, recent_above, policies, &mut forecast)?;
        Ok(forecast)
    }

    fn add_authors(
        &self,
        db: &ReadOnlyStore,
        recent_above: Position,
        policies: &[Policy],
        forecast: &mut Forecast,
    ) -> Result<()> {
        let mut after = None;
        loop {
            let authors =
                db.block_on(db.store.followed_authors(after, recent_above, AUTHORS_AT_ONCE))?;
            let Some(last) = authors.last() else { return Ok(()) };
            after = Some(last.key);
            for author in &authors {
                let (followers, rate) =
                    (author.routing.followers as f64, self.posts_per_second(author));
                forecast.follows += author.routing.followers;
                forecast.posts_per_second += rate;
                for (policy, row) in policies.iter().zip(&mut forecast.rows) {
                    if self.is_pulled(policy, author) {
                        row.pulled_authors += 1;
                        row.pulled_per_reader += followers / forecast.readers.max(1) as f64;
                    } else {
                        row.writes_per_second += followers * rate * self.active;
                    }
                }
            }
        }
    }

    fn add_readers(
        &self,
        db: &ReadOnlyStore,
        recent_above: Position,
        policies: &[Policy],
        forecast: &mut Forecast,
    ) -> Result<()> {
        // There is one list for each policy, with one entry for each sampled reader.
        let mut samples = vec![Vec::new(); policies.len()];
        for reader in readers::from_random_key(db).take(SAMPLED_READERS) {
            let (key, _) = reader?;
            let (followees, stored) = followees(db, key, recent_above)?;
            for (policy, sample) in policies.iter().zip(&mut samples) {
                let (pulled, pushed): (Vec<_>, Vec<_>) =
                    followees.iter().partition(|it| self.is_pulled(policy, it));
                let rate: f64 = pushed.into_iter().map(|it| self.posts_per_second(it)).sum();
                // `stored` counts the posts of all followees, because a rebuild also inserts pulled
                // authors' posts.
                let entries = stored as usize + (rate * HORIZON.as_secs_f64()) as usize;
                sample.push(ReaderCost {
                    pulled_followees: pulled.len(),
                    timeline_bytes: memory::bytes_for(entries.min(self.cap)),
                });
            }
        }
        for (row, mut sample) in forecast.rows.iter_mut().zip(samples) {
            sample.sort_unstable_by_key(|it| it.pulled_followees);
            row.pulled_per_reader_p99 =
                sample.get(sample.len() * 99 / 100).map_or(0, |it| it.pulled_followees);
            let mean = sample.iter().map(|it| it.timeline_bytes).sum::<usize>() as f64
                / sample.len().max(1) as f64;
            row.timeline_bytes = (mean * forecast.readers as f64 * self.active) as u64;
        }
        Ok(())
    }
}

/// Returns the figures of each of the reader's followees, and how many posts they have in all.
fn followees(
    db: &ReadOnlyStore,
    reader: UserKey,
    recent_above: Position,
) -> Result<(Vec<AuthorFigures>, u64)> {
    let store = &db.store;
    let mut figures = Vec::new();
    let mut posts = 0;
    let readers =
        db.block_on(store.readers(vec![reader], ReaderLimits { likes: 0, blocks: 0 }))?.value;
    for keys in readers.iter().flat_map(|reader| reader.followees.chunks(AUTHORS_AT_ONCE)) {
        figures.extend(db.block_on(store.authors(keys.into(), recent_above))?);
        let of_all_time = db.block_on(store.authors(keys.into(), Position::ZERO))?;
        posts += of_all_time.iter().map(|author| author.recent_posts).sum::<u64>();
    }
    Ok((figures, posts))
}
