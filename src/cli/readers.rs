//! Chooses readers, and does a job for each, a few at a time.

use std::fs::File;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::{iter, thread};

use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish};
use parking_lot::Mutex;

use super::backends::ReadOnlyStore;
use super::lines::{BadLine, Lines, text};
use super::terminal;
use crate::model::{UserId, UserKey};

const THREADS: usize = 4;
const READERS_PER_QUERY: usize = 1_000;
const MAX_LINE: usize = 4_096;

/// By default, everyone who follows anyone.
#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Choice {
    /// Only this reader; may be repeated
    #[arg(long, value_name = "ID")]
    user: Vec<UserId>,
    /// Only the readers in this file, one id a line
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Only so many readers, chosen at random
    #[arg(long, value_name = "COUNT")]
    sample: Option<NonZeroU64>,
}

type Readers<'a> = Box<dyn Iterator<Item = Result<UserId>> + Send + 'a>;

impl Choice {
    /// Runs `job` for each chosen reader, and stops at the first error. The job gets the progress
    /// bar, so that it can suspend the bar while it prints.
    pub fn for_each(
        self,
        db: &ReadOnlyStore,
        job: impl Fn(&UserId, &ProgressBar) -> Result<()> + Sync,
    ) -> Result<()> {
        let (readers, count) = self.readers(db)?;
        let bar = ProgressBar::hidden().with_finish(ProgressFinish::AndClear);
        match count {
            0 => terminal::show(&bar, 0, "{spinner} {human_pos} readers"),
            _ => terminal::show(
                &bar,
                count,
                "{wide_bar} {human_pos}/{human_len} readers, {eta} left",
            ),
        }
        let readers = Mutex::new(readers);
        let work = || {
            let mut remaining = iter::from_fn(|| readers.lock().next());
            let done =
                remaining.try_for_each(|reader| job(&reader?, &bar).inspect(|()| bar.inc(1)));
            done.inspect_err(|_| *readers.lock() = Box::new(iter::empty()))
        };
        thread::scope(|scope| {
            let threads = [(); THREADS].map(|()| scope.spawn(work));
            threads
                .into_iter()
                .try_for_each(|it| it.join().map_err(|_| anyhow!("a thread panicked"))?)
        })
    }

    /// Returns the chosen readers and their number, which is 0 if it is not known.
    fn readers(self, db: &ReadOnlyStore) -> Result<(Readers<'_>, u64)> {
        if let Some(path) = &self.from {
            return Ok((listed_in(path)?, 0));
        }
        if let count @ 1.. = self.user.len() {
            return Ok((Box::new(self.user.into_iter().map(Ok)), count as u64));
        }
        let all = db.block_on(db.store.count_readers())?;
        let most = self.sample.map_or(u64::MAX, NonZeroU64::get);
        let readers =
            from_random_key(db).take(most as usize).map(|reader| reader.map(|(_, id)| id));
        Ok((Box::new(readers), all.min(most)))
    }
}

/// Yields every reader once, starting at a random key and wrapping around. Keys are scattered evenly,
/// so the first readers of any number are a random sample.
pub fn from_random_key(
    db: &ReadOnlyStore,
) -> impl Iterator<Item = Result<(UserKey, UserId)>> + Send {
    let above = |mut after: Option<UserKey>| {
        let pages = iter::from_fn(move || {
            let page = db.block_on(db.store.readers_after(after, READERS_PER_QUERY));
            match page {
                Ok(page) => {
                    let (last_key, _) = page.last()?;
                    after = Some(*last_key);
                    Some(page.into_iter().map(Ok).collect())
                }
                Err(error) => Some(vec![Err(error.into())]),
            }
        });
        pages.flatten()
    };
    let start = UserKey::new(fastrand::u32(..1 << UserKey::BITS));
    let is_unvisited = move |reader: &Result<(UserKey, _)>| {
        !reader.as_ref().is_ok_and(|(key, _)| Some(*key) > start)
    };
    above(start).chain(above(None).take_while(is_unvisited))
}

fn listed_in(path: &Path) -> Result<Readers<'static>> {
    let (name, mut line) = (path.display().to_string(), Vec::new());
    let lines = File::open(path).and_then(|file| Lines::new(file, MAX_LINE));
    let mut lines = lines.with_context(|| format!("cannot read {name}"))?;
    Ok(Box::new(iter::from_fn(move || {
        let id = match lines.next(&mut line) {
            Ok(false) => return None,
            Ok(true) => text(line.trim_ascii())
                .and_then(|id| id.parse::<UserId>().map_err(|it| it.to_string())),
            Err(BadLine { cause, .. }) => Err(cause),
        };
        Some(id.map_err(|cause| anyhow!("{name}, line {}: {cause}", lines.number)))
    })))
}
