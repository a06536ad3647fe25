//! A page of a list, and the sorted runs of numbers that it holds.

use serde::{Deserialize, Serialize};

use super::list::{List, SortKey};

/// A run holds at most about so many numbers, which is 2 KiB.
const NUMBERS_PER_RUN: usize = 256;
const MIN_CAPACITY: usize = 64;

/// See [`tree`](super::tree) for how pages make up a list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Page {
    /// The run of level 0.
    pub entries: Vec<i64>,
    /// The runs of level 1 and above. Their entries are pointers to pages of the level below: a sort key
    /// that no entry under that page exceeds, and the page's number.
    pub pointers: Vec<Vec<i64>>,
}

impl Page {
    pub(super) fn with_run(level: usize, run: Vec<i64>) -> Self {
        let mut page = Self::default();
        *page.run_mut(level) = run;
        page
    }

    pub(super) fn run(&self, level: usize) -> &[i64] {
        match level {
            0 => &self.entries,
            _ => self.pointers.get(level - 1).map_or(&[], Vec::as_slice),
        }
    }

    pub(super) fn run_mut(&mut self, level: usize) -> &mut Vec<i64> {
        if self.pointers.len() < level {
            self.pointers.resize(level, Vec::new());
        }
        if level == 0 { &mut self.entries } else { &mut self.pointers[level - 1] }
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<i64>() * (self.entries.len() + self.pointers.iter().map(Vec::len).sum::<usize>())
    }
}

/// How the numbers of a run are grouped into entries. A run is sorted by key, and no key is there twice.
#[derive(Clone, Copy)]
pub struct Shape {
    pub width: usize,
    key_width: usize,
}

impl Shape {
    pub const OF_POINTERS: Self = Self { width: 3, key_width: 2 };

    pub fn of(list: &List, level: usize) -> Self {
        match level {
            0 => Self { width: list.width(), key_width: list.key_width() },
            _ => Self::OF_POINTERS,
        }
    }

    /// The most entries that a run may hold.
    pub fn capacity(self) -> usize {
        (NUMBERS_PER_RUN / self.width).max(MIN_CAPACITY)
    }

    pub fn count(self, run: &[i64]) -> usize {
        run.len() / self.width
    }

    pub fn key(self, entry: &[i64]) -> SortKey {
        [entry[0], if self.key_width > 1 { entry[1] } else { 0 }]
    }

    pub fn last_key(self, run: &[i64]) -> Option<SortKey> {
        run.rchunks_exact(self.width).next().map(|entry| self.key(entry))
    }

    /// Splits a run into the entries whose keys are not above `key`, and the others.
    pub fn split_after(self, run: &[i64], key: SortKey) -> (&[i64], &[i64]) {
        let (mut low, mut high) = (0, self.count(run));
        while low < high {
            let middle = low.midpoint(high);
            if self.key(&run[middle * self.width..]) <= key {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        run.split_at(low * self.width)
    }

    /// The run without the entries that have the keys of those in `removed`.
    pub fn without(self, mut run: &[i64], removed: &[i64]) -> Vec<i64> {
        let mut kept = Vec::with_capacity(run.len());
        for entry in removed.chunks_exact(self.width) {
            let (lower, upper) = self.split_after(run, self.key(entry));
            let is_there = self.last_key(lower) == Some(self.key(entry));
            kept.extend(&lower[..lower.len() - if is_there { self.width } else { 0 }]);
            run = upper;
        }
        kept.extend(run);
        kept
    }

    /// Merges two runs. Of two entries with one key, it keeps that of `added`.
    pub fn with(self, mut run: &[i64], added: &[i64]) -> Vec<i64> {
        let mut merged = Vec::with_capacity(run.len() + added.len());
        for entry in added.chunks_exact(self.width) {
            let (lower, upper) = self.split_after(run, self.key(entry));
            merged.extend(lower);
            if self.last_key(&merged) == Some(self.key(entry)) {
                merged.truncate(merged.len() - self.width);
            }
            merged.extend(entry);
            run = upper;
        }
        merged.extend(run);
        merged
    }

    /// The entries of `run` that `other` lacks, or has with other numbers.
    pub fn difference(self, run: &[i64], other: &[i64]) -> Vec<i64> {
        let (mut others, mut different) = (other.chunks_exact(self.width).peekable(), Vec::new());
        for entry in run.chunks_exact(self.width) {
            while others.next_if(|other| self.key(other) < self.key(entry)).is_some() {}
            if others.peek() != Some(&entry) {
                different.extend(entry);
            }
        }
        different
    }
}
