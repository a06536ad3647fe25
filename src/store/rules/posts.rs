//! New posts, and the posts that a write names.

use super::{Batch, Checked, NamedUser, refuse_if};
use crate::clock::millis;
use crate::model::{Draft, Policy, Position, PostId, PostRef, UserKey, Visibility};
use crate::store::queries::viewing::{self, Quotes};
use crate::store::queries::{channels, dates, posts, users};
use crate::store::tables::{
    BodyRow, IDEMPOTENCY_KEYS, IdempotencyKeyRow, Key, LIKES, NEWEST_POSTS, PostRow,
};
use crate::store::{Applied, IDEMPOTENCY_WINDOW, Outcome, Refusal};

/// About one post in so many brings its author's `post_count` up to date.
const COUNT_EVERY: usize = 16;

impl Batch<'_> {
    /// The post that an action on this one is meant for: the original of a repost that the user may see, and
    /// any other post itself. It may still be deleted or hidden.
    pub(super) fn target(&mut self, user: &NamedUser<'_>, post: &PostRef) -> Option<PostRow> {
        let post = posts::find(&mut self.rows, post)?;
        let Some(original) = post.original else { return Some(post) };
        let original = posts::get(&mut self.rows, original);
        original.filter(|_| viewing::is_visible(&mut self.rows, user.key, &post))
    }

    /// Like [`Self::target`], for taking an action back, which the user may do whatever they see.
    /// An erasure forgets what the account reposted. That counts from its start, however far its sweeps have come.
    pub(super) fn target_of_undo(&mut self, post: &PostRef) -> Option<PostRow> {
        let post = posts::find(&mut self.rows, post)?;
        let Some(original) = post.original else { return Some(post) };
        let is_erased = users::get(&mut self.rows, post.author).state().has_erased(post.id);
        posts::get(&mut self.rows, original).filter(|_| !is_erased)
    }

    /// Refuses with `missing` if the post is deleted, or hidden from the user.
    pub(super) fn check_may_act_on(
        &mut self,
        user: &NamedUser<'_>,
        post: &PostRow,
        missing: Refusal,
    ) -> Checked {
        let facts = viewing::facts(&mut self.rows, user.key, post);
        refuse_if(post.deleted || !facts.is_visible(), missing)?;
        refuse_if(facts.is_outsider, Refusal::Outsider)
    }

    fn target_to_act_on(
        &mut self,
        user: &NamedUser<'_>,
        post: &PostRef,
        missing: Refusal,
    ) -> Checked<PostRow> {
        let post = self.target(user, post).ok_or(missing)?;
        self.check_may_act_on(user, &post, missing).map(|()| post)
    }

    /// Whether a stranger may see the post, so that it can be reposted and quoted.
    pub(super) fn is_for_everyone(&mut self, post: &PostRow) -> bool {
        viewing::is_visible(&mut self.rows, None, post)
    }

    /// The post as its author sees it. It has the counts from before the batch, because the view
    /// caches it and then applies the batch's events to it.
    pub(super) fn posted(&mut self, author: UserKey, id: PostId) -> Outcome {
        let seen = viewing::with_viewer(&mut self.rows, Some(author), id, Quotes::Visible);
        let is_deleted = posts::get(&mut self.rows, id).is_none_or(|post| post.deleted);
        let mut seen = seen.filter(|_| !is_deleted).ok_or(Refusal::KeyOfDeletedPost)?;
        seen.post.counts = self.counts_before.get(&id).copied().unwrap_or(seen.post.counts);
        Ok(Applied::Posted(seen.into()))
    }

    pub(super) fn post(
        &mut self,
        user: &NamedUser<'_>,
        draft: &Draft,
        idempotency_key: Option<&str>,
        policy: &Policy,
    ) -> Outcome {
        let earlier = user.key.zip(idempotency_key);
        let earlier: Option<IdempotencyKeyRow> =
            earlier.and_then(|(author, key)| self.rows.find(Key::two(author, key.to_owned())));
        if let Some(earlier) = earlier.as_ref().filter(|earlier| self.is_in_window(earlier)) {
            return self.answer_retry(earlier, draft);
        }
        let backdated_post = self.backdated_id(user, draft)?;
        let mut post = self.row_of(user, draft)?;
        let addressees = self.addressees(&post, draft);

        let event = match backdated_post {
            Some(id) => {
                post.id = id;
                self.log_backdated_post(&post, &addressees, false)
            }
            None => self.log_new_post(&mut post, &addressees, None, policy),
        };
        let PostRow { id, author, visibility, .. } = post;
        self.insert(post, draft.fingerprint);
        self.rows.put(BodyRow::new(id, draft.content.clone()));
        self.rows.assume_not_stored(&LIKES, Key::two(author, id));
        if let Some(expired) = earlier {
            self.rows.delete(&IDEMPOTENCY_KEYS, Key::one(expired.post));
        }
        if let Some(key) = idempotency_key.map(str::to_owned) {
            let post = event.position;
            self.rows.put(IdempotencyKeyRow { post, author, key, visibility, backdated_post });
        }
        self.posted(author, id)
    }

    /// Checks all that the draft names, and returns its row, which has no id yet. It makes the write's last
    /// checks, because it creates the author and the channels if they are new.
    fn row_of(&mut self, user: &NamedUser<'_>, draft: &Draft) -> Checked<PostRow> {
        if let Some(external_id) = &draft.external_id
            && let Some(holder) = posts::by_external_id(&mut self.rows, external_id)
        {
            return Err(Refusal::ExternalIdInUse(holder.id));
        }
        // All three are looked up before the first refusal, so that a remote store fetches them in the same rounds.
        let parent = draft
            .reply_to
            .as_ref()
            .map(|it| self.target_to_act_on(user, it, Refusal::NoSuchParent));
        let quoted = draft
            .quote_of
            .as_ref()
            .map(|it| self.target_to_act_on(user, it, Refusal::NoSuchQuotedPost));
        let channels = self.channels_of(user, draft);
        let (parent, quoted, (channels, visibility)) =
            (parent.transpose()?, quoted.transpose()?, channels?);
        refuse_if(
            quoted.as_ref().is_some_and(|it| !self.is_for_everyone(it)),
            Refusal::NotQuotable,
        )?;

        let (author, channels) = self.ensure_channels_for(user, &channels)?;
        let mut post = PostRow {
            fingerprint: Some(draft.fingerprint),
            external_id: draft.external_id.clone(),
            kind: draft.kind.clone(),
            quoted: quoted.map(|quoted| quoted.id),
            ..PostRow::new(PostId::ZERO, author, visibility)
        };
        post.set_channels(channels);
        parent.inspect(|parent| post.set_parent(parent));
        Ok(post)
    }

    /// The id of a draft that has a past date. A date that is not past, because the caller's clock is a
    /// little ahead, makes an ordinary post.
    fn backdated_id(&mut self, user: &NamedUser<'_>, draft: &Draft) -> Checked<Option<PostId>> {
        let Some(unix_ms) = draft.created_ms.filter(|&ms| ms < self.now_ms) else {
            return Ok(None);
        };
        let ids = Position::backdated_ids(unix_ms);
        let taken: Vec<PostId> =
            self.rows.list_with_changes(NEWEST_POSTS.all().within(ids).limit(1));
        let id = PostId::new(taken.first().unwrap_or(&ids.above).get() + 1);
        let id = id.filter(|&id| ids.contains(id)).ok_or(Refusal::MillisecondIsFull)?;
        let is_erased =
            user.key.is_some_and(|user| users::get(&mut self.rows, user).state().has_erased(id));
        refuse_if(is_erased, Refusal::DatedBeforeErasure)?;
        Ok(Some(id))
    }

    /// Stores a post that has been logged. `variety` is anything that differs among an author's posts, and is the
    /// same in every run of this batch.
    pub(super) fn insert(&mut self, post: PostRow, variety: i64) {
        let author = post.author;
        self.count_post(&post, 1);
        self.rows.put(post);
        if self.repeatable_random(COUNT_EVERY, (author, variety)) == 0 {
            self.settle_post_count(author);
        }
    }

    fn is_in_window(&mut self, key: &IdempotencyKeyRow) -> bool {
        let since_ms = self.now_ms.saturating_sub(millis(IDEMPOTENCY_WINDOW));
        key.post >= dates::first_post_since(&mut self.rows, since_ms, self.now_ms)
    }

    fn answer_retry(&mut self, key: &IdempotencyKeyRow, draft: &Draft) -> Outcome {
        let id = key.backdated_post.unwrap_or(key.post);
        let has_same_date =
            key.backdated_post.is_none_or(|id| Some(id.unix_ms()) == draft.created_ms);
        let has_same_visibility = match draft.visibility {
            Some(asked) => asked == key.visibility,
            None => matches!(key.visibility, Visibility::Public | Visibility::Members),
        };
        let is_same = posts::get(&mut self.rows, id).is_some_and(|post| {
            let channels = post.channels.iter().map(|&key| channels::get(&mut self.rows, key).id);
            channels.collect::<Vec<_>>() == draft.channels
                && post.fingerprint == Some(draft.fingerprint)
                && (&post.external_id, &post.kind) == (&draft.external_id, &draft.kind)
        });
        refuse_if(!(is_same && has_same_date && has_same_visibility), Refusal::KeyReused)?;
        self.posted(key.author, id)
    }
}
