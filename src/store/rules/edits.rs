//! Edits, deletes and takedowns.

use super::reposts::reach;
use super::{Batch, Checked, NamedUser, refuse_if};
use crate::model::{Edit, PostRef, Reaction, Visibility};
use crate::store::queries::{posts, viewing};
use crate::store::tables::{BODIES, BodyRow, Key, PostRow};
use crate::store::{Outcome, Refusal};

fn check_visibility(post: &PostRow, new: Visibility) -> Checked {
    refuse_if(new == Visibility::Thread && post.parent.is_none(), Refusal::NotAReply)?;
    match (post.visibility == Visibility::Members, new == Visibility::Members) {
        (true, false) => Err(Refusal::MustBeForMembers),
        (false, true) => Err(Refusal::MembersWithoutChannel),
        _ => Ok(()),
    }
}

impl Batch<'_> {
    pub(super) fn edit(&mut self, user: &NamedUser<'_>, post: &PostRef, edit: &Edit) -> Outcome {
        let old = posts::find(&mut self.rows, post);
        let old = old.filter(|old| viewing::is_visible(&mut self.rows, user.key, old));
        let old = old.ok_or(Refusal::NoSuchPost)?;
        refuse_if(user.key != Some(old.author), Refusal::NotAuthor)?;
        refuse_if(old.original.is_some(), Refusal::EditOfRepost)?;
        self.check_may_act_on(user, &old, Refusal::NoSuchPost)?;
        let old_content = posts::content(&mut self.rows, old.id);
        let content = edit.applied_to(&old_content);
        let visibility = edit.visibility.unwrap_or(old.visibility);
        check_visibility(&old, visibility)?;
        // A stored post may be blank already, and its author must still be able to hide it.
        let is_emptied = content.is_blank() && content != old_content;
        refuse_if(is_emptied && old.external_id.is_none(), Refusal::EmptyPost)?;

        if content != old_content || visibility != old.visibility {
            let new = PostRow { visibility, ..old.clone() };
            self.check_may_widen(&old, &new)?;
            // Whoever may no longer post to a channel can still hide what they have there, but cannot show it anything new.
            if !new.is_private() && (content != old_content || reach(&new) > reach(&old)) {
                self.check_may_still_post(&old)?;
            }
            if old.is_private() != new.is_private() {
                self.count_post(&old, -1);
                self.count_post(&new, 1);
            }
            let edit = self.log_edit(&old, &new);
            self.sweep_reposts_later(&old, &new);
            self.rows.put(PostRow { edited_ms: Some(edit.unix_ms), ..new });
            self.rows.put(BodyRow::new(old.id, content));
        }
        self.posted(old.author, old.id)
    }

    pub(super) fn delete(&mut self, user: &NamedUser<'_>, post: &PostRef) -> Checked {
        let Some(post) = posts::find(&mut self.rows, post).filter(|post| !post.deleted) else {
            return Ok(());
        };
        // A root's author may delete the comments under it, also those of someone they have blocked. They lose
        // that right when they leave the root's private channel.
        let is_moderator = post.visibility == Visibility::Thread
            && user.key == post.root_author
            && !viewing::facts(&mut self.rows, user.key, &post).is_outsider;
        if user.key == Some(post.author) || is_moderator {
            self.remove_for_good(&post, false);
        } else {
            refuse_if(viewing::is_visible(&mut self.rows, user.key, &post), Refusal::NotAuthor)?;
        }
        Ok(())
    }

    pub(super) fn take_down(&mut self, post: &PostRef) -> Checked {
        let post = posts::find(&mut self.rows, post).ok_or(Refusal::NoSuchPost)?;
        if !post.deleted {
            self.remove_for_good(&post, true);
        }
        Ok(())
    }

    /// Also keeps imports from bringing a repost back.
    fn remove_for_good(&mut self, post: &PostRow, is_takedown: bool) {
        if let Some(original) = post.original.and_then(|id| posts::get(&mut self.rows, id)) {
            self.record_undo(Reaction::Repost, post.author, &original);
        }
        self.remove_post(post, is_takedown);
    }

    pub(super) fn remove_post(&mut self, post: &PostRow, is_takedown: bool) {
        self.update_post(post.id, |post| post.deleted = true);
        if post.original.is_none() {
            self.rows.delete(&BODIES, Key::one(post.id));
            self.remove_notifications_caused_by(post);
        }
        let notification = self.withdraw_repost(post);
        self.count_post(post, -1);
        self.log_delete(post, notification, is_takedown);
        self.sweep_reposts_later(post, &PostRow { deleted: true, ..post.clone() });
    }
}
