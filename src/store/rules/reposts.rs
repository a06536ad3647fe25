//! Reposts.
//!
//! Reads hide a repost as soon as its original is deleted or hidden, so that takes constant time. Sweeps then go
//! through the reposts and log an event for each, which tells the streams of their authors' followers.

use super::notifications::Undo;
use super::{Batch, Checked, NamedUser, refuse_if};
use crate::model::{
    Change, NotificationChange, Policy, PostId, PostRef, Reaction, UserKey, Visibility,
};
use crate::store::Refusal;
use crate::store::queries::{posts, reactions};
use crate::store::tables::{
    Key, LATEST_REPOSTERS, PostRow, REPOST_SWEEPS, Receipt, RepostRow, RepostSweepRow, Topic,
};

/// One step goes through the reposts of at most so many posts.
const ORIGINALS_PER_STEP: usize = 128;
/// Each time that a post is hidden, the log gets an event for every repost. An author who keeps hiding and showing a
/// post is held to about so many of those events a second.
const HIDDEN_REPOSTS_PER_SECOND: u64 = 100;

/// Who may see a post and its reposts, by its visibility alone, from the fewest to the most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Nobody,
    Author,
    Followers,
    Everyone,
}

pub(super) fn reach(original: &PostRow) -> Reach {
    match original.visibility {
        _ if original.deleted => Reach::Nobody,
        Visibility::Private => Reach::Author,
        Visibility::Followers => Reach::Followers,
        _ => Reach::Everyone,
    }
}

impl Batch<'_> {
    pub(super) fn repost(
        &mut self,
        user: &NamedUser<'_>,
        post: &PostRef,
        policy: &Policy,
    ) -> Checked {
        if let Some(original) = self.target_of_reaction(Reaction::Repost, user, post)? {
            refuse_if(!self.is_for_everyone(&original), Refusal::NotRepostable)?;
            let mut repost = PostRow::repost_of(&original, PostId::ZERO, self.ensure_key(user));
            let (actor, topic) =
                (repost.author, Topic::of_reaction(Reaction::Repost, original.id, original.author));
            let recorded = self.notify(topic, actor, Some(&original));
            self.log_new_post(&mut repost, &[], recorded.map(|it| it.change), policy);
            self.insert(repost, original.id.get().cast_signed());
            recorded.inspect(|it| self.keep_receipt(topic, actor, it.receipt));
        }
        Ok(())
    }

    /// For a post that the next event deletes. It does nothing unless that is a repost.
    pub(super) fn withdraw_repost(&mut self, repost: &PostRow) -> Option<NotificationChange> {
        let row = self.rows.get::<RepostRow>(Key::two(repost.author, repost.original?));
        let receipt = row.and_then(|it| Receipt::from_columns(it.notification, it.notified_at));
        let original = posts::get(&mut self.rows, repost.original?)?;
        let topic = Topic::of_reaction(Reaction::Repost, original.id, original.author);
        self.withdraw(topic, repost.author, receipt, Undo::of_reaction_to(&original))
    }

    /// A repost can be undone when its original is no longer visible.
    pub(super) fn unrepost(&mut self, user: &NamedUser<'_>, post: &PostRef) {
        let Some(original) = self.target_of_undo(post) else { return };
        let user = self.ensure_key(user);
        self.record_undo(Reaction::Repost, user, &original);
        let repost = reactions::repost_by(&mut self.rows, user, original.id);
        if let Some(repost) = repost.and_then(|id| posts::get(&mut self.rows, id)) {
            self.remove_post(&repost, false);
        }
    }

    /// An edit may always hide a post, but one with many reposts cannot be shown again right away.
    pub(super) fn check_may_widen(&self, old: &PostRow, new: &PostRow) -> Checked {
        let is_limited = reach(new) > reach(old) && old.repost_count > HIDDEN_REPOSTS_PER_SECOND;
        let waited_ms = old.edited_ms.and_then(|edited_ms| self.now_ms.checked_sub(edited_ms));
        let due_ms = old.repost_count * 1_000 / HIDDEN_REPOSTS_PER_SECOND;
        let wait_ms = waited_ms.map_or(0, |waited_ms| due_ms.saturating_sub(waited_ms));
        refuse_if(is_limited && wait_ms > 0, Refusal::ShownAgainTooSoon { wait_ms })
    }

    /// Call it for every edit and delete.
    pub(super) fn sweep_reposts_later(&mut self, old: &PostRow, new: &PostRow) {
        if old.repost_count > 0 && reach(new) < reach(old) {
            self.begin_sweep_of(old.id);
            self.append(Change::SweepDue);
        }
    }

    pub fn begin_sweep_of(&mut self, post: PostId) {
        // Reading the row first tells the store whether this is an insert or an update.
        self.rows.has(&REPOST_SWEEPS, Key::one(post));
        self.rows.put(RepostSweepRow { post, last_repost: None });
    }

    /// Sweeps the first of these originals, and as many of the next as fit within `limit` rows.
    pub(super) fn sweep_reposts(&mut self, originals: impl Iterator<Item = PostId>, limit: usize) {
        // All are looked up first, so that a remote store fetches them in one round.
        let originals: Vec<_> = originals
            .take(ORIGINALS_PER_STEP.min(limit))
            .map(|id| (id, posts::get(&mut self.rows, id).map_or(0, |it| it.repost_count)))
            .collect();
        let mut rows = 0;
        for (index, (original, reposts)) in originals.into_iter().enumerate() {
            rows += reposts;
            if index > 0 && rows > limit as u64 {
                break;
            }
            self.sweep_reposts_of(original, limit);
        }
    }

    /// Deletes up to `limit` reposts of a deleted post, or reports so many of a hidden one.
    fn sweep_reposts_of(&mut self, post: PostId, limit: usize) {
        let sweep = self.rows.get::<RepostSweepRow>(Key::one(post));
        let Some((sweep, original)) = sweep.zip(posts::get(&mut self.rows, post)) else { return };
        // The list below lacks this batch's own reposts, so a sweep that has just begun waits for the next batch.
        if sweep.last_repost.is_none() && self.rows.is_changed(&REPOST_SWEEPS, Key::one(post)) {
            return;
        }
        let mut reposts: Vec<(PostId, UserKey)> = Vec::new();
        if reach(&original) < Reach::Everyone {
            reposts = self
                .rows
                .list_pairs(LATEST_REPOSTERS.under(post).after(sweep.last_repost).limit(limit));
        }
        for &(repost, _) in &reposts {
            match posts::get(&mut self.rows, repost).filter(|repost| !repost.deleted) {
                Some(repost) if original.deleted => self.remove_post(&repost, false),
                Some(repost) => {
                    _ = self.append(Change::RepostHidden { info: repost.info(), post: repost.id })
                }
                None => {}
            }
        }
        match reposts.last().filter(|_| reposts.len() == limit) {
            Some(&(last, _)) => self.rows.put(RepostSweepRow { post, last_repost: Some(last) }),
            None => self.rows.delete(&REPOST_SWEEPS, Key::one(post)),
        }
    }
}
