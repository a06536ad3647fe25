//! The lazy merge of authors' posts.

use std::cmp::Reverse;

use crate::model::{PostId, Span, UserKey};
use crate::store::{Result, Store};
use crate::view::{Source, View};

/// The newest `limit` ids of a span, among those that have been offered.
pub struct Newest {
    /// Newest first, without duplicates.
    ids: Vec<PostId>,
    span: Span,
    limit: usize,
}

impl Newest {
    pub fn new(span: Span, limit: usize) -> Self {
        Self { ids: Vec::new(), span, limit }
    }

    /// Starts with the newest `limit` ids of the span that one list has.
    pub fn starting_with(ids: Vec<PostId>, span: Span, limit: usize) -> Self {
        Self { ids, span, limit }
    }

    pub fn ids(&self) -> &[PostId] {
        &self.ids
    }

    /// The part of the span that the ids account for. Only an id within it can still get in.
    pub fn covered(&self) -> Span {
        match self.ids.last() {
            Some(last) if self.ids.len() >= self.limit => self.span.above(last.previous()),
            _ => self.span,
        }
    }

    /// The lowest id that the ids account for, unless they account for all of `whole`.
    pub fn reached_in(&self, whole: Span) -> Option<PostId> {
        let above = self.covered().above;
        PostId::new(above.get() + 1).filter(|_| above > whole.above)
    }

    /// Gives up the part of the span at and below this id.
    pub fn stop_at(&mut self, floor: PostId) {
        self.span = self.span.above(floor);
        self.ids.truncate(self.ids.partition_point(|&id| id > floor));
    }

    fn offer(&mut self, newest_first: &[PostId]) {
        let too_new = newest_first.partition_point(|&id| id > self.span.through);
        for &id in &newest_first[too_new..] {
            if id <= self.covered().above {
                break;
            }
            if let Err(index) = self.ids.binary_search_by_key(&Reverse(id), |&id| Reverse(id)) {
                self.ids.insert(index, id);
                self.ids.truncate(self.limit);
            }
        }
    }

    /// Merges in the sources' posts, in at most two batches of lists and one query for older posts,
    /// however many sources there are.
    pub async fn merge(
        &mut self,
        mut sources: Vec<Source>,
        view: &View,
        store: &dyn Store,
    ) -> Result<()> {
        // The sources with the newest posts usually fill the page, and then the rest stay closed.
        sources.sort_unstable_by_key(|source| (Reverse(source.newest), source.author));
        let unranked = sources.partition_point(|source| source.newest > self.span.through);
        let (likely, rest) = sources.split_at(sources.len().min(unranked + self.limit));

        let mut floors = Vec::new();
        for batch in [likely, rest] {
            let above = self.covered().above;
            let open = batch.iter().take_while(|source| source.newest > above);
            let authors: Vec<_> = open.map(|source| source.author).collect();
            for (author, recent) in authors.iter().zip(view.recent(&authors).await?) {
                self.offer(&recent.ids);
                if recent.floor > self.covered().above {
                    floors.push((*author, recent.floor));
                }
            }
        }
        self.merge_older(&floors, store).await
    }

    /// Asks the store about the authors whose cached lists end above what is covered.
    async fn merge_older(&mut self, floors: &[(UserKey, PostId)], store: &dyn Store) -> Result<()> {
        let covered = self.covered();
        let cut_short = floors.iter().filter(|&&(_, floor)| floor > covered.above);
        let authors: Vec<_> = cut_short.map(|&(author, _)| author).collect();
        if !authors.is_empty() {
            for ids in store.post_ids(authors, covered, self.limit).await?.value {
                self.offer(&ids);
            }
        }
        Ok(())
    }
}
