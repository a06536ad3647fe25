//! The lazy merge of authors' posts.

use std::cmp::Reverse;

use crate::model::{PostId, PostList, Span};
use crate::overload::{Context, GuardedStore};
use crate::store::Result;
use crate::view::{NewestPosts, Source, View};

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

    /// The part of the span in which the ids are complete so far. Once there are `limit` ids, it ends
    /// at the oldest of them, since no older id can still get in.
    pub fn covered(&self) -> Span {
        match self.ids.last() {
            Some(last) if self.ids.len() >= self.limit => self.span.above(last.previous()),
            _ => self.span,
        }
    }

    /// The lowest id of the [covered](Self::covered) part, or `None` if that reaches the bottom of
    /// `whole`.
    pub fn reached_in(&self, whole: Span) -> Option<PostId> {
        let above = self.covered().above;
        PostId::new(above.get() + 1).filter(|_| above > whole.above)
    }

    /// Gives up the part of the span at and below this id.
    pub fn stop_at(&mut self, floor: PostId) {
        self.span = self.span.above(floor);
        self.ids.truncate(self.ids.partition_point(|&id| id > floor));
    }

    /// Keeps the newest `count` ids, and returns the others if there are any.
    pub fn split_off(&mut self, count: usize) -> Option<Self> {
        let last =
            self.ids.get(count.checked_sub(1)?).copied().filter(|_| self.ids.len() > count)?;
        let (ids, span) = (self.ids.split_off(count), self.span.below(Some(last)));
        let limit = std::mem::replace(&mut self.limit, count) - count;
        Some(Self { ids, span, limit })
    }

    fn offer<'a>(&mut self, lists: impl Iterator<Item = &'a [PostId]>) {
        let mut covered = self.covered();
        for newest_first in lists {
            let start = match newest_first.first() {
                Some(&newest) if newest > covered.through => {
                    newest_first.partition_point(|&id| id > covered.through)
                }
                _ => 0,
            };
            let ids = newest_first[start..].iter().take(self.limit);
            self.ids.extend(ids.take_while(|&&id| id > covered.above));
            if self.ids.len() >= self.limit * 2 {
                self.sort_and_truncate();
                covered = self.covered();
            }
        }
        self.sort_and_truncate();
    }

    fn sort_and_truncate(&mut self) {
        // This sort is quick on a list that is mostly in order already.
        self.ids.sort_by_key(|&id| Reverse(id));
        self.ids.dedup();
        self.ids.truncate(self.limit);
    }

    /// Takes what the table of newest posts has of the sources, which are lists for others without a kind.
    /// Returns the sources whose lists may add more.
    ///
    /// The table may have an id that is no longer in its list. So this is only for the home feed, which
    /// checks of every post that it belongs there.
    pub async fn merge_newest_posts(
        &mut self,
        mut sources: Vec<Source>,
        context: &Context,
        view: &View,
    ) -> Result<Vec<Source>> {
        let found = view.newest_posts(sources.iter().map(|source| source.list.source));
        self.take_newest_posts(sources.iter_mut(), &found);

        let (above, lookups) = (self.covered().above, found.len());
        let unsettled = sources.iter_mut().zip(found).filter(|(source, found)| {
            source.newest > above && !found.is_settled && !view.has_recent(source.list)
        });
        let unsettled: Vec<_> = unsettled.map(|(source, _)| source).collect();
        view.count_newest_lookups(lookups, unsettled.len());
        if !unsettled.is_empty() {
            let authors: Vec<_> = unsettled.iter().map(|source| source.list.source).collect();
            // Boxed, so that a warm read does not carry this future's state.
            Box::pin(view.load_newest_posts(context, &authors)).await?;
            let loaded = view.newest_posts(authors.into_iter());
            self.take_newest_posts(unsettled.into_iter(), &loaded);
        }
        let above = self.covered().above;
        sources.retain(|source| source.newest > above);
        Ok(sources)
    }

    fn take_newest_posts<'a>(
        &mut self,
        sources: impl Iterator<Item = &'a mut Source>,
        found: &[NewestPosts],
    ) {
        self.offer(found.iter().map(|found| &found.ids[..]));
        for (source, found) in sources.zip(found) {
            source.newest = source.newest.min(found.floor);
        }
    }

    /// Merges in the sources' posts, in at most two batches of lists and one query for older posts,
    /// however many sources there are.
    pub async fn merge(
        &mut self,
        mut sources: Vec<Source>,
        context: &Context,
        view: &View,
        store: &GuardedStore,
    ) -> Result<()> {
        // The sources with the newest posts usually fill the page, and then the others' lists are
        // never read. A source whose `newest` is above the span could have a post anywhere in it, so
        // it is always in the first batch.
        sources.sort_unstable_by_key(|source| (Reverse(source.newest), source.list));
        let unbounded = sources.partition_point(|source| source.newest > self.span.through);
        let (likely, others) = sources.split_at(sources.len().min(unbounded + self.limit));

        let mut floors = Vec::new();
        for batch in [likely, others] {
            let above = self.covered().above;
            let open = batch.iter().take_while(|source| source.newest > above);
            let authors: Vec<_> = open.map(|source| source.list).collect();
            context.note_cost(|cost| cost.lists += authors.len());
            let lists = view.recent(context, &authors).await?;
            self.offer(lists.iter().map(|recent| &*recent.ids));
            let ends =
                authors.into_iter().zip(lists).map(|(author, recent)| (author, recent.floor));
            floors.extend(ends.filter(|&(_, floor)| floor > self.covered().above));
        }
        self.merge_older(&floors, context, store).await
    }

    /// Asks the store about the authors whose cached lists end above what is covered.
    async fn merge_older(
        &mut self,
        floors: &[(PostList, PostId)],
        context: &Context,
        store: &GuardedStore,
    ) -> Result<()> {
        let covered = self.covered();
        let cut_short = floors.iter().filter(|&&(_, floor)| floor > covered.above);
        let mut authors: Vec<_> = cut_short.map(|&(author, _)| author).collect();
        authors.sort_unstable();
        authors.dedup();
        if !authors.is_empty() {
            let lists =
                store.admit(context).await?.post_ids(authors, covered, self.limit).await?.value;
            self.offer(lists.iter().map(Vec::as_slice));
        }
        Ok(())
    }
}
