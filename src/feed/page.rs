//! Fills a page from batches of candidates, some of which are hidden.

use super::Item;
use crate::model::PostId;
use crate::store::Result;

/// A page may be cut short once this many hidden candidates have been passed over.
pub(super) const MAX_HIDDEN: usize = 5_000;
/// A batch asks for at most this many candidates beyond those that the page still needs.
pub(super) const MAX_EXTRA: usize = 512;

#[derive(Debug)]
pub struct Page<T = Item, Key = PostId> {
    pub items: Vec<T>,
    /// The next page begins beyond this key. `None` at the end.
    pub last: Option<Key>,
}

impl<T, Key> Default for Page<T, Key> {
    fn default() -> Self {
        Self { items: Vec::new(), last: None }
    }
}

/// Collects a page's items. It looks for one more than the page holds, to know whether there is a
/// next page.
pub struct Filler<T, Key> {
    items: Vec<T>,
    key: fn(&T) -> Key,
    limit: usize,
    hidden: usize,
    /// How far the list has been looked through. `None` before the first batch.
    reached: Option<Key>,
    is_at_end: bool,
}

impl<T, Key: Copy> Filler<T, Key> {
    pub fn new(limit: usize, key: fn(&T) -> Key) -> Self {
        Self { items: Vec::new(), key, limit, hidden: 0, reached: None, is_at_end: false }
    }

    /// How many candidates to look at next, or `None` once the page is finished. The more candidates
    /// were hidden so far, the more it asks for.
    pub fn wanted(&self) -> Option<usize> {
        let missing = (self.limit + 1).saturating_sub(self.items.len());
        let is_open = missing > 0 && self.hidden < MAX_HIDDEN && !self.is_at_end;
        is_open.then(|| missing + self.hidden.min(MAX_EXTRA))
    }

    /// The next batch begins beyond this key.
    pub fn reached(&self) -> Option<Key> {
        self.reached
    }

    /// How many candidates have been passed over.
    pub fn hidden(&self) -> usize {
        self.hidden
    }

    pub fn is_full(&self) -> bool {
        self.items.len() >= self.limit
    }

    /// Adds the items that are `shown` from a batch of `candidates` candidates. The batch covers the
    /// list up to and including `reached`, or to its end if that is `None`.
    pub fn take(&mut self, mut shown: Vec<T>, candidates: usize, reached: Option<Key>) {
        self.hidden += candidates.saturating_sub(shown.len());
        if self.items.is_empty() {
            self.items = shown
        } else {
            self.items.append(&mut shown)
        }
        (self.reached, self.is_at_end) = (reached, reached.is_none());
    }

    pub fn finish(mut self) -> Page<T, Key> {
        if self.items.len() > self.limit {
            self.items.truncate(self.limit);
            self.reached = self.items.last().map(self.key);
        }
        Page { items: self.items, last: self.reached }
    }
}

impl Filler<Item, PostId> {
    pub fn of_posts(limit: usize) -> Self {
        Self::new(limit, |item| item.post.id)
    }
}

/// Fills a page from a list in the store. `read` gives so many entries after a key, and `shown` hides some.
pub async fn fill_from_store<Key: Copy, T, Entries: Future<Output = Result<Vec<(Key, T)>>>>(
    after: Option<Key>,
    limit: usize,
    read: impl Fn(Option<Key>, usize) -> Entries,
    shown: impl Fn(T) -> Option<T>,
) -> Result<Page<(Key, T), Key>> {
    let mut filler = Filler::new(limit, |(key, _)| *key);
    while let Some(count) = filler.wanted() {
        let found = read(filler.reached().or(after), count).await?;
        let (candidates, reached) = (found.len(), found.get(count - 1).map(|(key, _)| *key));
        let shown = found.into_iter().filter_map(|(key, entry)| Some((key, shown(entry)?)));
        filler.take(shown.collect(), candidates, reached);
    }
    Ok(filler.finish())
}
