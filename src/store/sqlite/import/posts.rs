//! Loads posts, and then joins replies to their parents.

use foldhash::HashSet;
use rusqlite::Connection;

use super::sorter::Sorter;
use super::{Index, Loader};
use crate::model::{Draft, Parent, Position, PostId, UserKey};
use crate::store::sqlite::{post_counts, posts};
use crate::store::{DatedPost, Result, StoreError};

impl Loader<'_> {
    pub(super) fn stage_posts(&mut self, sorter: &mut Sorter, posts: &[DatedPost]) -> Result<()> {
        for post in posts {
            let author = self.key(&post.author)?;
            if let Some(external_id) = &post.draft.external_id
                && let Some(stored) = self.stored(external_id)?
            {
                if let Some(finding) = self.difference(stored, author, post)? {
                    sorter.add_finding(post.line, finding, external_id)?;
                }
                self.advance();
                continue;
            }
            let parent = post.draft.imported_parent()?;
            let awaits_parent = match parent {
                Some(parent) => self.stored(parent)?.is_none(),
                None => false,
            };
            sorter.add(post, author, parent, awaits_parent)?;
        }
        Ok(())
    }

    /// The name of the finding, if a row differs from the stored post that has its external id.
    fn difference(
        &self,
        stored: PostId,
        author: UserKey,
        row: &DatedPost,
    ) -> Result<Option<&'static str>> {
        let (stored_author, fingerprint): (UserKey, Option<i64>) = self
            .db
            .prepare_cached("SELECT author, fingerprint FROM posts WHERE id = ?")?
            .query_one([stored], |found| found.try_into())?;
        // A post that came by request is dated when it arrived, so its date says nothing.
        let has_other_date = stored.is_imported() && stored.unix_ms() != row.created_ms;
        if stored_author != author || has_other_date {
            return Ok(Some("taken_id"));
        }
        Ok(fingerprint.is_some_and(|it| it != row.draft.fingerprint).then_some("other_content"))
    }

    fn stored(&self, external_id: &str) -> Result<Option<PostId>> {
        let is_empty = self.newest_stored == PostId::ZERO;
        Ok(if is_empty { None } else { posts::find(self.db, external_id)? })
    }

    pub(super) fn place_posts(&mut self, sorter: &Sorter) -> Result<()> {
        let db = self.db;
        sorter.check(|line, finding| {
            self.imported.invalid += u64::from(finding.is_invalid());
            (self.report)(line, finding)
        })?;
        let mut instant = Instant::default();
        let indexes = Index::drop_all(db, "posts", sorter.rows)?;
        sorter.by_date(|created_ms, author, draft| {
            instant.move_to(db, created_ms, self.newest_stored)?;
            if self.erased_ms(author)?.is_some_and(|erased_ms| created_ms <= erased_ms) {
                self.imported.of_erased_users += 1;
                // Others' replies and likes still name it.
                if let Some(external_id) = &draft.external_id {
                    let id = instant.add(created_ms, author, &draft)?;
                    posts::insert_erased(db, id, author, external_id)?;
                }
            } else if draft.external_id.is_some() || !instant.holds(author, &draft) {
                let id = instant.add(created_ms, author, &draft)?;
                posts::insert(db, id, author, &draft, None)?;
                if let Some(parent) = draft.imported_parent()? {
                    sorter.add_link(id, parent)?;
                }
                self.imported.added += 1;
            }
            self.advance();
            Ok(())
        })?;
        indexes.into_iter().try_for_each(|index| index.build(db))?;
        if sorter.rows > 0 {
            post_counts::recount(db)?;
        }
        // Only now is every parent in place, even one that is dated after its reply.
        sorter.links(|reply, parent| {
            let post = posts::find(db, &parent)?.ok_or_else(|| StoreError::new("lost a parent"))?;
            posts::set_parent(db, reply, Parent { post, author: posts::author(db, post)?.0 })?;
            Ok(posts::add_counts(db, post, posts::Counts { likes: 0, replies: 1 })?)
        })
    }
}

/// The posts of the millisecond that is being filled.
#[derive(Default)]
struct Instant {
    unix_ms: Option<u64>,
    last_id: PostId,
    /// Authors and fingerprints.
    posts: HashSet<(UserKey, Option<i64>)>,
}

impl Instant {
    fn move_to(&mut self, db: &Connection, unix_ms: u64, newest_stored: PostId) -> Result<()> {
        if self.unix_ms == Some(unix_ms) {
            return Ok(());
        }
        (self.unix_ms, self.last_id) = (Some(unix_ms), PostId::ZERO);
        self.posts.clear();
        self.posts.shrink_to(16);
        if unix_ms > newest_stored.unix_ms() {
            return Ok(());
        }
        let mut stored = db.prepare_cached(
            "SELECT id, author, fingerprint FROM posts WHERE id >= ? AND id < ? ORDER BY id",
        )?;
        let mut rows = stored.query([Position::at(unix_ms), Position::at(unix_ms + 1)])?;
        while let Some(row) = rows.next()? {
            self.last_id = row.get(0)?;
            self.posts.insert((row.get(1)?, row.get(2)?));
        }
        Ok(())
    }

    fn holds(&self, author: UserKey, draft: &Draft) -> bool {
        self.posts.contains(&(author, Some(draft.fingerprint)))
    }

    fn add(&mut self, unix_ms: u64, author: UserKey, draft: &Draft) -> Result<PostId> {
        self.last_id = Position::imported(unix_ms, self.last_id).ok_or_else(|| {
            let most = Position::IMPORTED_PER_MS;
            StoreError::new(format!("more than {most} posts have the same created_at"))
        })?;
        self.posts.insert((author, Some(draft.fingerprint)));
        Ok(self.last_id)
    }
}
