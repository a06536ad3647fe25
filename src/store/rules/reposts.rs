//! Reposts.
//!
//! Reads hide a repost as soon as its original is deleted or hidden, so that takes constant time. Sweeps then go
//! through the reposts and log an event for each, which tells the streams of their authors' followers.

use super::{Batch, Checked, NamedUser, refuse_if};
use crate::model::{Change, Policy, PostId, PostRef, Reaction, UserKey, Visibility};
use crate::store::Refusal;
use crate::store::queries::{posts, reactions};
use crate::store::tables::{Key, LATEST_REPOSTERS, PostRow, REPOST_SWEEPS, RepostSweepRow};

fn is_withdrawn(original: &PostRow) -> bool {
    original.deleted || matches!(original.visibility, Visibility::Followers | Visibility::Private)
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
            self.log_new_post(&mut repost, policy);
            self.insert(repost, original.id.get().cast_signed());
        }
        Ok(())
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

    /// Call it with a post that has just been deleted or given another visibility.
    pub(super) fn sweep_reposts_later(&mut self, original: &PostRow) {
        if original.repost_count > 0 && is_withdrawn(original) {
            self.begin_sweep_of(original.id);
            self.append(Change::SweepDue);
        }
    }

    pub fn begin_sweep_of(&mut self, post: PostId) {
        // Reading the row first tells the store whether this is an insert or an update.
        self.rows.has(&REPOST_SWEEPS, Key::one(post));
        self.rows.put(RepostSweepRow { post, last_repost: None });
    }

    /// Deletes up to `limit` reposts of a deleted post, or reports so many of a hidden one.
    pub(super) fn sweep_reposts(&mut self, post: PostId, limit: usize) {
        let sweep = self.rows.get::<RepostSweepRow>(Key::one(post));
        let Some((sweep, original)) = sweep.zip(posts::get(&mut self.rows, post)) else { return };
        // The list below lacks this batch's own reposts, so a sweep that has just begun waits for the next batch.
        if sweep.last_repost.is_none() && self.rows.is_changed(&REPOST_SWEEPS, Key::one(post)) {
            return;
        }
        let mut reposts: Vec<(PostId, UserKey)> = Vec::new();
        if is_withdrawn(&original) {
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
