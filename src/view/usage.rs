//! How full each cache is, and how often it has had what was asked for.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::View;
use crate::metrics::{CacheName, Size};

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
    pub fn usage(&self, cache: CacheName) -> Usage {
        match cache {
            CacheName::Users => self.key_lookups.usage(self.keys.size()),
            CacheName::Newest => self.newest_lookups.usage(self.newest.read().size()),
            CacheName::Posts => self.posts.usage(),
            CacheName::Roots => self.roots.usage(),
            CacheName::Authors => self.authors.usage(),
            CacheName::Profiles => self.accounts.usage(),
            CacheName::Readers => self.readers.usage(),
            CacheName::Likes => self.old_reactions.usage(),
            CacheName::Affinities => self.affinities.usage(),
            CacheName::Followers => self.followers.usage(),
            CacheName::Reposters => self.reposters.usage(),
            CacheName::Notifications => self.inboxes.usage(),
            CacheName::Actors => self.groups.usage(),
        }
    }
}
