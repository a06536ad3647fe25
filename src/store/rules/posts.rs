//! Posts and their likes.

use super::batch::add;
use super::{Batch, Checked, NamedUser, refuse_if};
use crate::clock::millis;
use crate::model::{
    Change, Draft, Edit, Policy, PostId, PostRef, Privacy, Route, Span, UserKey, Visibility,
};
use crate::store::queries::{dates, posts, users};
use crate::store::tables::{
    BODIES, BodyRow, IDEMPOTENCY_KEYS, IdempotencyKeyRow, Key, LIKES, LikeRow,
    OLDEST_POSTS_BY_AUTHOR, PostRow, UNLIKED, UserRow,
};
use crate::store::{Applied, IDEMPOTENCY_WINDOW, Outcome, Refusal};

/// About one post in so many brings its author's `post_count` up to date.
const COUNT_EVERY: usize = 16;
const COUNTED_AT_ONCE: usize = 100_000;

impl Batch<'_> {
    /// Returns `None` also for a post that is deleted, or that the user may not see.
    fn visible(&mut self, user: &NamedUser<'_>, post: &PostRef) -> Option<PostRow> {
        let post = posts::find(&mut self.rows, post)?;
        posts::is_visible(&mut self.rows, user.key, &post).then_some(post)
    }

    /// The post as its author sees it. It has the counts from before the batch, because the view
    /// caches it and then applies the batch's events to it.
    fn posted(&mut self, author: UserKey, id: PostId) -> Outcome {
        let seen = posts::with_viewer(&mut self.rows, Some(author), id);
        let mut seen = seen.ok_or(Refusal::KeyOfDeletedPost)?;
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
        if let Some(external_id) = &draft.external_id
            && let Some(holder) = posts::by_external_id(&mut self.rows, external_id)
        {
            return Err(Refusal::ExternalIdInUse(holder.id));
        }
        let parent = match &draft.reply_to {
            Some(parent) => Some(self.visible(user, parent).ok_or(Refusal::NoSuchParent)?),
            None => None,
        };

        let author = self.ensure_key(user);
        let id = self.insert(author, draft, parent.as_ref(), policy);
        if let Some(expired) = earlier {
            self.rows.delete(&IDEMPOTENCY_KEYS, Key::one(expired.post));
        }
        if let Some(key) = idempotency_key {
            let (key, visibility) = (key.to_owned(), draft.visibility);
            self.rows.put(IdempotencyKeyRow { post: id, author, key, visibility });
        }
        self.posted(author, id)
    }

    fn is_in_window(&mut self, key: &IdempotencyKeyRow) -> bool {
        let since_ms = self.now_ms.saturating_sub(millis(IDEMPOTENCY_WINDOW));
        key.post >= dates::first_post_since(&mut self.rows, since_ms, self.now_ms)
    }

    fn answer_retry(&mut self, key: &IdempotencyKeyRow, draft: &Draft) -> Outcome {
        let is_same = posts::get(&mut self.rows, key.post).is_some_and(|post| {
            post.fingerprint == Some(draft.fingerprint) && post.external_id == draft.external_id
        });
        refuse_if(!is_same || key.visibility != draft.visibility, Refusal::KeyReused)?;
        self.posted(key.author, key.post)
    }

    fn insert(
        &mut self,
        author: UserKey,
        draft: &Draft,
        parent: Option<&PostRow>,
        policy: &Policy,
    ) -> PostId {
        let mut post = PostRow {
            fingerprint: Some(draft.fingerprint),
            external_id: draft.external_id.clone(),
            ..PostRow::new(PostId::ZERO, author, draft.visibility)
        };
        parent.inspect(|parent| post.set_parent(parent));
        let route = match post.is_private() {
            true => Route::Private,
            false => policy.route(users::get(&mut self.rows, author).routing()),
        };
        let event = self.append(Change::Post { author, route, parent: post.parent() });
        let id = event.position;
        let post = PostRow { id, clock_ms: event.clock_ms(), ..post };
        self.count_post(&post, 1);
        self.rows.put(post);
        self.rows.put(BodyRow::new(id, draft.content.clone()));
        self.rows.assume_not_stored(&LIKES, Key::two(author, id));
        if route == Route::Pulled {
            self.mark_as_pulled(author, id);
        }
        if self.repeatable_random(COUNT_EVERY, (author, draft.fingerprint)) == 0 {
            self.settle_post_count(author);
        }
        id
    }

    /// No timeline has the post, so pages must merge it in.
    pub(super) fn mark_as_pulled(&mut self, author: UserKey, post: PostId) {
        self.update_user(author, |author| author.last_pulled = author.last_pulled.max(Some(post)));
    }

    /// Counts a post in or out: for its author, its parent and its thread. Private posts do not count.
    pub(super) fn count_post(&mut self, post: &PostRow, amount: i64) {
        // Posts above `counted_through` are not in `post_count` yet.
        if !post.is_private() && post.id <= users::get(&mut self.rows, post.author).counted_through
        {
            self.update_user(post.author, |author| add(&mut author.post_count, amount));
        }
        self.count_reply(post, amount);
    }

    pub fn count_reply(&mut self, post: &PostRow, amount: i64) {
        if let Some((parent, root)) = post.parent.zip(post.root).filter(|_| !post.is_private()) {
            self.update_post(parent, |parent| add(&mut parent.reply_count, amount));
            self.update_post(root, |root| add(&mut root.thread_count, amount));
        }
    }

    /// Moves posts that reads still have to count into the author's row. Returns whether that was all.
    pub fn settle_post_count(&mut self, author: UserKey) -> bool {
        let Some(row) = self.rows.get::<UserRow>(Key::one(author)) else {
            return true;
        };
        if users::is_new(&mut self.rows, author) {
            return true;
        }
        let later = Span::ALL.above(row.counted_through);
        let range = OLDEST_POSTS_BY_AUTHOR.under(author).within(later).limit(COUNTED_AT_ONCE);
        let later: Vec<PostId> = self.rows.list_with_changes(range);
        if let Some(&newest) = later.last() {
            self.update_user(author, |author| {
                author.post_count += later.len() as u64;
                author.counted_through = newest;
            });
        }
        later.len() < COUNTED_AT_ONCE
    }

    pub(super) fn edit(&mut self, user: &NamedUser<'_>, post: &PostRef, edit: &Edit) -> Outcome {
        let old = self.visible(user, post).ok_or(Refusal::NoSuchPost)?;
        refuse_if(user.key != Some(old.author), Refusal::NotAuthor)?;
        let old_content = posts::content(&mut self.rows, old.id);
        let content = edit.applied_to(&old_content);
        let visibility = edit.visibility.unwrap_or(old.visibility);
        refuse_if(visibility == Visibility::Thread && old.parent.is_none(), Refusal::NotAReply)?;
        // A stored post may be blank already, and its author must still be able to hide it.
        let is_emptied = content.is_blank() && content != old_content;
        refuse_if(is_emptied && old.external_id.is_none(), Refusal::EmptyPost)?;

        if content != old_content || visibility != old.visibility {
            let new = PostRow { visibility, ..old.clone() };
            let privacy = self.change_privacy(&old, &new);
            let (author, parent) = (old.author, old.parent());
            let edit = self.append(Change::Edit { author, post: old.id, parent, privacy });
            self.rows.put(PostRow { edited_ms: Some(edit.unix_ms), ..new });
            self.rows.put(BodyRow::new(old.id, content));
        }
        self.posted(old.author, old.id)
    }

    fn change_privacy(&mut self, old: &PostRow, new: &PostRow) -> Privacy {
        match (old.is_private(), new.is_private()) {
            (false, true) => {
                self.count_post(old, -1);
                Privacy::MadePrivate
            }
            (true, false) => {
                self.count_post(new, 1);
                self.mark_as_pulled(new.author, new.id);
                Privacy::NoLongerPrivate
            }
            _ => Privacy::Unchanged,
        }
    }

    pub(super) fn delete(&mut self, user: &NamedUser<'_>, post: &PostRef) -> Checked {
        let Some(post) = posts::find(&mut self.rows, post).filter(|post| !post.deleted) else {
            return Ok(());
        };
        // A root's author may delete the comments under it, also those of someone they have blocked.
        let moderator = post.root_author.filter(|_| post.visibility == Visibility::Thread);
        if user.key.is_some_and(|user| user == post.author || Some(user) == moderator) {
            self.remove_post(&post);
        } else {
            refuse_if(posts::is_visible(&mut self.rows, user.key, &post), Refusal::NotAuthor)?;
        }
        Ok(())
    }

    pub(super) fn take_down(&mut self, post: &PostRef) {
        if let Some(post) = posts::find(&mut self.rows, post).filter(|post| !post.deleted) {
            self.remove_post(&post);
        }
    }

    pub(super) fn remove_post(&mut self, post: &PostRow) {
        self.update_post(post.id, |post| post.deleted = true);
        self.rows.delete(&BODIES, Key::one(post.id));
        self.count_post(post, -1);
        let (author, parent, was_private) = (post.author, post.parent(), post.is_private());
        self.append(Change::Delete { author, post: post.id, parent, was_private });
    }

    pub(super) fn like(&mut self, user: &NamedUser<'_>, post: &PostRef) -> Checked {
        let post = posts::find(&mut self.rows, post).ok_or(Refusal::NoSuchPost)?;
        let is_liked = user.key.is_some_and(|user| posts::is_liked(&mut self.rows, user, post.id));
        refuse_if(!posts::is_visible(&mut self.rows, user.key, &post), Refusal::NoSuchPost)?;
        if !is_liked {
            let user = self.ensure_key(user);
            let liked = self.append(Change::Like { user, post: post.id, author: post.author });
            self.rows.put(LikeRow { actor: user, post: post.id, liked_ms: Some(liked.unix_ms) });
            self.update_post(post.id, |post| post.like_count += 1);
        }
        Ok(())
    }

    /// A like can be taken back from a post that is no longer visible.
    pub(super) fn unlike(&mut self, user: &NamedUser<'_>, post: &PostRef) {
        let Some(post) = posts::find(&mut self.rows, post) else { return };
        let user = self.ensure_key(user);
        // An import names the posts that it likes by external id, so only those need the record.
        if post.external_id.is_some() {
            self.record_removal(UNLIKED.table, user, Key::two(user, post.id));
        }
        if posts::is_liked(&mut self.rows, user, post.id) {
            self.remove_known_like(user, post.id);
        }
    }

    pub(super) fn remove_known_like(&mut self, user: UserKey, id: PostId) {
        self.rows.delete(&LIKES, Key::two(user, id));
        self.update_post(id, |post| add(&mut post.like_count, -1));
        if let Some(post) = posts::get(&mut self.rows, id) {
            self.append(Change::Unlike { user, post: id, author: post.author });
        }
    }
}
