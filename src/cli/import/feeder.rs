//! Passes valid rows on to the store, and accounts for every row.

use std::mem;

use indicatif::HumanCount;
use tokio::sync::mpsc::Sender;

use super::dates::Dates;
use super::record::Record;
use super::rows::{self, Kind};
use crate::model::UserId;
use crate::settings::Limits;
use crate::store::{DatedPost, ImportPart};

const ROWS_PER_PART: usize = 512;

pub struct Feeder {
    kind: Kind,
    store: Sender<ImportPart>,
    dates: Dates,
    limits: Limits,
    follows: Vec<(UserId, UserId)>,
    posts: Vec<DatedPost>,
    tally: Tally,
}

#[derive(Default)]
pub struct Tally {
    pub valid: u64,
    self_follows: u64,
    invalid: u64,
}

impl Feeder {
    pub fn new(kind: Kind, store: Sender<ImportPart>, dates: Dates, limits: Limits) -> Self {
        let (follows, posts, tally) = Default::default();
        Self { kind, store, dates, limits, follows, posts, tally }
    }

    /// The error is why the row is invalid.
    pub fn add(&mut self, record: Result<&Record<'_>, String>) -> Result<(), String> {
        record.and_then(|record| self.hold(record)).inspect_err(|_| self.tally.invalid += 1)?;
        if self.follows.len() + self.posts.len() >= ROWS_PER_PART {
            self.flush();
        }
        Ok(())
    }

    /// False once the store has failed, after which there is no point in reading on.
    pub fn is_heard(&self) -> bool {
        !self.store.is_closed()
    }

    /// Has the store keep everything, or nothing.
    pub fn finish(mut self, keep: bool) -> Tally {
        if keep {
            self.flush();
            self.send(ImportPart::End);
        }
        self.tally
    }

    fn hold(&mut self, record: &Record<'_>) -> Result<(), String> {
        match self.kind {
            Kind::Follows => match rows::follow(record)? {
                (follower, followee) if follower == followee => self.tally.self_follows += 1,
                follow => self.follows.push(follow),
            },
            Kind::Posts => self.posts.push(rows::post(record, &self.dates, &self.limits)?),
        }
        Ok(())
    }

    fn flush(&mut self) {
        self.tally.valid += (self.follows.len() + self.posts.len()) as u64;
        let part = match self.kind {
            Kind::Follows => ImportPart::Follows(mem::take(&mut self.follows)),
            Kind::Posts => ImportPart::Posts(mem::take(&mut self.posts)),
        };
        self.send(part);
    }

    /// A store that has stopped listening reports why by itself.
    fn send(&self, part: ImportPart) {
        drop(self.store.blocking_send(part));
    }
}

impl Tally {
    pub fn summary(&self, kind: Kind, added: u64) -> String {
        let counted = |count, noun| {
            format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
        };
        let (noun, self_follows) = match kind {
            Kind::Follows => ("follow", counted(self.self_follows, "self-follow") + ", "),
            Kind::Posts => ("post", String::new()),
        };
        format!(
            "{} added, {} already there, {self_follows}{} invalid ({})",
            counted(added, noun),
            HumanCount(self.valid - added),
            HumanCount(self.invalid),
            counted(self.valid + self.self_follows + self.invalid, "row"),
        )
    }
}
