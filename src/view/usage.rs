//! How full each cache is, and how often it has had what was asked for.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::View;
use crate::metrics::Size;

/// As their settings name them.
pub const CACHES: [&str; 9] = [
    "users",
    "posts",
    "roots",
    "authors",
    "profiles",
    "readers",
    "likes",
    "affinities",
    "followers",
];

pub struct Usage {
    pub size: Size,
    pub hits: u64,
    pub misses: u64,
}

#[derive(Default)]
pub struct Lookups {
    hits: AtomicU64,
    misses: AtomicU64,
}

impl Lookups {
    pub fn add(&self, hits: usize, of: usize) {
        self.hits.fetch_add(hits as u64, Relaxed);
        if hits < of {
            self.misses.fetch_add((of - hits) as u64, Relaxed);
        }
    }

    pub fn usage(&self, size: Size) -> Usage {
        Usage { size, hits: self.hits.load(Relaxed), misses: self.misses.load(Relaxed) }
    }
}

impl View {
    /// In the order of [`CACHES`].
    pub fn usage(&self) -> [Usage; CACHES.len()] {
        let users = self.key_lookups.usage(self.keys.read().size());
        [
            users,
            self.posts.usage(),
            self.roots.usage(),
            self.authors.usage(),
            self.accounts.usage(),
            self.readers.usage(),
            self.old_likes.usage(),
            self.affinities.usage(),
            self.followers.usage(),
        ]
    }
}
