//! Gives posts their ids, and adds each after its parent.

use foldhash::{HashMap, HashSet};

use super::staging::{Awaited, StagedPost, Staging};
use super::{DatedPost, Finding, Importer, USERS_HELD};
use crate::model::{
    ChannelId, Draft, KindId, Position, PostId, PostKind, PostRef, Span, UserId, UserKey,
};
use crate::store::queries::{channels, posts, users};
use crate::store::rules::import::PlacedPost;
use crate::store::rules::visibility_in;
use crate::store::tables::{ALL_POSTS, NEWEST_POSTS, POSTS, PostRow, Rows};
use crate::store::{Result, StoreError};

pub fn newest_stored(rows: &mut Rows<'_>) -> PostId {
    rows.list(NEWEST_POSTS.all().limit(1)).pop().unwrap_or_default()
}

/// What the store says of a row.
enum Stored {
    /// A post has its external id, or the rules refuse it.
    Skipped(Option<Finding>),
    Not(Awaited),
}

/// What tells apart two posts that have the same author and date.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    fingerprint: i64,
    kind: Option<KindId>,
    channels: Vec<ChannelId>,
}

impl Likeness {
    fn of(draft: &Draft) -> Self {
        let kind = draft.kind.as_ref().map(PostKind::id);
        Self { fingerprint: draft.fingerprint, kind, channels: draft.channels.clone() }
    }

    /// Returns `None` if the post's author has been erased.
    fn of_stored(rows: &mut Rows<'_>, post: &PostRow) -> Option<Self> {
        let channels = post.channels.iter().map(|&key| channels::get(rows, key).id).collect();
        Some(Self {
            fingerprint: post.fingerprint?,
            kind: post.kind.as_ref().map(PostKind::id),
            channels,
        })
    }
}

/// Why the row's visibility does not fit its channels, if it does not.
fn refusal(rows: &mut Rows<'_>, draft: &Draft) -> Option<Finding> {
    let access = |id| channels::find(rows, id).map(|channel| channel.access).unwrap_or_default();
    let access: Vec<_> = draft.channels.iter().map(access).collect();
    visibility_in(&access, draft.visibility)
        .err()
        .map(|refusal| Finding::Refused(refusal.to_string()))
}

/// A store without posts is not asked for any.
fn look_up(rows: &mut Rows<'_>, row: &DatedPost, has_posts: bool) -> Stored {
    let external_id = row.draft.external_id.clone().unwrap_or_default();
    let stored = row.draft.external_id.as_ref().filter(|_| has_posts);
    let Some(stored) = stored.and_then(|id| posts::by_external_id(rows, id)) else {
        let mut is_awaited = |post: &Option<PostRef>| {
            post.as_ref().is_some_and(|post| !has_posts || posts::find(rows, post).is_none())
        };
        let awaited = Awaited {
            parent: is_awaited(&row.draft.reply_to),
            quoted: is_awaited(&row.draft.quote_of),
        };
        return refusal(rows, &row.draft)
            .map_or(Stored::Not(awaited), |it| Stored::Skipped(Some(it)));
    };
    // A post that came by request is dated when it arrived, so its date says nothing.
    let has_other_date = stored.id.is_imported() && stored.id.unix_ms() != row.created_ms;
    if has_other_date || users::get(rows, stored.author).id != row.author {
        return Stored::Skipped(Some(Finding::TakenId(external_id)));
    }
    let differs =
        Likeness::of_stored(rows, &stored).is_some_and(|it| it != Likeness::of(&row.draft));
    Stored::Skipped(differs.then_some(Finding::OtherContent(external_id)))
}

/// The posts of one millisecond.
#[derive(Default)]
struct Millisecond {
    unix_ms: u64,
    last_id: PostId,
    stored_ids: HashSet<PostId>,
    /// A post without an external id is known by these.
    posts: HashSet<(UserId, Likeness)>,
}

impl Millisecond {
    fn read(rows: &mut Rows<'_>, unix_ms: u64) -> Self {
        let stored: Vec<PostRow> =
            rows.list_rows(ALL_POSTS.all().within(Span::of_millisecond(unix_ms)));
        let mut known = |post: &PostRow| {
            Some((users::get(rows, post.author).id, Likeness::of_stored(rows, post)?))
        };
        Self {
            unix_ms,
            last_id: PostId::ZERO,
            stored_ids: stored.iter().map(|post| post.id).collect(),
            posts: stored.iter().filter_map(&mut known).collect(),
        }
    }

    /// Returns `None` for a post that is there already. Each new post gets the lowest free id, so an
    /// import that is run again gives its remaining posts the ids that the first run would have.
    fn place(&mut self, post: DatedPost) -> Result<Option<PlacedPost>> {
        let DatedPost { author, draft, .. } = post;
        if !self.posts.insert((author.clone(), Likeness::of(&draft))) && draft.external_id.is_none()
        {
            return Ok(None);
        }
        loop {
            self.last_id = Position::imported(self.unix_ms, self.last_id).ok_or_else(too_many)?;
            if !self.stored_ids.contains(&self.last_id) {
                return Ok(Some(PlacedPost { id: self.last_id, author, draft }));
            }
        }
    }
}

pub fn too_many() -> StoreError {
    let most = Position::IMPORTED_PER_MS;
    StoreError::new(format!("more than {most} posts have the same created_at"))
}

impl Importer<'_> {
    pub(super) fn stage_posts(&mut self, staging: &mut Staging, rows: &[DatedPost]) -> Result<()> {
        let has_posts = self.newest_post > PostId::ZERO;
        let stored: Vec<_> = self
            .session
            .read(|stored| rows.iter().map(|row| look_up(stored, row, has_posts)).collect())?;
        for (row, stored) in rows.iter().zip(stored) {
            match stored {
                Stored::Not(awaited) => staging.add_post(row, awaited)?,
                Stored::Skipped(finding) => {
                    if let (Some(Finding::Refused(_)), Some(id)) =
                        (&finding, &row.draft.external_id)
                    {
                        staging.add_refused(id)?;
                    }
                    finding.map_or(Ok(()), |finding| staging.add_finding(row.line, &finding))?;
                    self.advance(1);
                }
            }
        }
        Ok(())
    }

    /// Ids are given in the order of the dates. Replies and quotes then wait until all other posts are in place,
    /// because one may be dated before the post that it names.
    pub(super) fn add_posts(&mut self, staging: Staging) -> Result<()> {
        self.session.expect_rows(&POSTS, staging.posts)?;
        let newest_stored_ms = self.newest_post.unix_ms();
        let has_stored = self.newest_post > PostId::ZERO;
        let mut current: Option<Millisecond> = None;
        let mut counts =
            PostCounts { settled_through: self.newest_post, unsettled: HashSet::default() };
        let deferred = Staging::new(false)?;
        staging.posts_by_date(self.rows_per_step(), |rows| {
            let mut dates: Vec<_> = rows.iter().map(|row| row.post.created_ms).collect();
            dates.dedup();
            dates.retain(|&ms| has_stored && ms <= newest_stored_ms);
            dates.retain(|&ms| current.as_ref().is_none_or(|it| it.unix_ms != ms));
            let mut stored: HashMap<_, _> = self
                .session
                .read(|rows| dates.iter().map(|&ms| (ms, Millisecond::read(rows, ms))).collect())?;

            let (count, mut placed) = (rows.len(), Vec::new());
            let mut replies = 0;
            for StagedPost { post, parent_depth } in rows {
                let unix_ms = post.created_ms;
                current.take_if(|current| current.unix_ms != unix_ms);
                let empty = || Millisecond { unix_ms, ..Millisecond::default() };
                let ms =
                    current.get_or_insert_with(|| stored.remove(&unix_ms).unwrap_or_else(empty));
                match ms.place(post)? {
                    Some(reply) if reply.draft.names_another_post() => {
                        deferred.defer_reply(&reply, parent_depth)?;
                        replies += 1;
                    }
                    post => placed.extend(post),
                }
            }
            self.advance(count - placed.len() - replies);
            self.add_placed(&placed, &mut counts)
        })?;
        deferred.replies_by_depth(self.rows_per_step(), |it| self.add_placed(&it, &mut counts))?;
        self.settle_post_counts(&mut counts)
    }

    fn add_placed(&mut self, placed: &[PlacedPost], counts: &mut PostCounts) -> Result<()> {
        self.newest_post = placed.iter().map(|post| post.id).fold(self.newest_post, Ord::max);
        let is_atomic = self.session.is_atomic();
        let authors = self.keys_of(placed.iter().map(|post| &post.author))?;
        self.step(placed.len(), |batch, imported| {
            let is_undisturbed = is_atomic && !batch.has_erased_users();
            for (post, &author) in placed.iter().zip(&authors) {
                // In a shared store, a request may have brought the post since it was checked.
                let external_id = post.draft.external_id.as_ref().filter(|_| !is_atomic);
                if external_id.is_none_or(|id| posts::by_external_id(&mut batch.rows, id).is_none())
                {
                    let skips_author_row = is_undisturbed && post.id > counts.settled_through;
                    batch.import_post(post, author, skips_author_row, imported);
                }
            }
        })?;
        counts.unsettled.extend(authors);
        if !is_atomic || counts.unsettled.len() >= USERS_HELD {
            self.settle_post_counts(counts)?;
        }
        Ok(())
    }

    /// The counts are right without this, but a read would have to add up all imported posts.
    fn settle_post_counts(&mut self, counts: &mut PostCounts) -> Result<()> {
        counts.settled_through = self.newest_post;
        self.settle_authors(std::mem::take(&mut counts.unsettled))
    }

    pub(super) fn settle_authors(&mut self, authors: HashSet<UserKey>) -> Result<()> {
        let mut unsettled = Vec::from_iter(authors);
        unsettled.sort_unstable();
        while !unsettled.is_empty() {
            let some = unsettled.split_off(unsettled.len().saturating_sub(self.rows_per_step()));
            unsettled.extend(self.step(0, |batch, _| {
                some.iter().copied().filter(|&it| !batch.settle_post_count(it)).collect::<Vec<_>>()
            })?);
        }
        Ok(())
    }
}

/// How far the counts in the authors' rows lag behind the import.
struct PostCounts {
    /// No author's row counts a post above this id, unless another process has written it.
    settled_through: PostId,
    unsettled: HashSet<UserKey>,
}
