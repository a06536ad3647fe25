//! Likes.

use super::batch::add;
use super::notifications::Undo;
use super::{Batch, Checked, NamedUser};
use crate::model::{Change, PostId, PostRef, Reaction, UserKey};
use crate::store::Refusal;
use crate::store::queries::{posts, reactions};
use crate::store::tables::{Key, LIKES, LikeRow, PostRow, Receipt, Topic, ended_reactions_of};

impl Batch<'_> {
    /// The post that the user's reaction is meant for, if they may react to it and have not done so yet.
    pub(super) fn target_of_reaction(
        &mut self,
        reaction: Reaction,
        user: &NamedUser<'_>,
        post: &PostRef,
    ) -> Checked<Option<PostRow>> {
        let post = self.target(user, post).ok_or(Refusal::NoSuchPost)?;
        let has_reacted =
            user.key.is_some_and(|user| reactions::has(&mut self.rows, reaction, user, post.id));
        self.check_may_act_on(user, &post, Refusal::NoSuchPost)?;
        Ok((!has_reacted).then_some(post))
    }

    pub(super) fn like(&mut self, user: &NamedUser<'_>, post: &PostRef) -> Checked {
        if let Some(post @ PostRow { id, author, .. }) =
            self.target_of_reaction(Reaction::Like, user, post)?
        {
            let actor = self.ensure_key(user);
            let recorded =
                self.notify(Topic::of_reaction(Reaction::Like, id, author), actor, Some(&post));
            let change = Change::Like { user: actor, post: id, author };
            let liked = self.append_notifying(change, recorded.map(|it| it.change));
            let (liked_ms, position) = (Some(liked.unix_ms), liked.position);
            let (notification, notified_at) = Receipt::columns(recorded.map(|it| it.receipt));
            self.rows.put(LikeRow {
                actor,
                post: id,
                liked_ms,
                position,
                notification,
                notified_at,
            });
            self.update_post(id, |post| post.like_count += 1);
        }
        Ok(())
    }

    /// A like can be taken back from a post that is no longer visible.
    pub(super) fn unlike(&mut self, user: &NamedUser<'_>, post: &PostRef) {
        let Some(post) = self.target_of_undo(post) else { return };
        let user = self.ensure_key(user);
        self.record_undo(Reaction::Like, user, &post);
        if reactions::has(&mut self.rows, Reaction::Like, user, post.id) {
            self.remove_known_like(user, post.id);
        }
    }

    /// An import names the posts that it likes or reposts by external id, so only those need the record.
    pub(super) fn record_undo(&mut self, reaction: Reaction, user: UserKey, post: &PostRow) {
        if post.external_id.is_some() {
            self.record_removal(ended_reactions_of(reaction).table, user, Key::two(user, post.id));
        }
    }

    pub(super) fn remove_known_like(&mut self, user: UserKey, id: PostId) {
        let like = self.rows.get::<LikeRow>(Key::two(user, id));
        let receipt = like.and_then(|it| Receipt::from_columns(it.notification, it.notified_at));
        self.rows.delete(&LIKES, Key::two(user, id));
        self.update_post(id, |post| add(&mut post.like_count, -1));
        if let Some(post @ PostRow { author, .. }) = posts::get(&mut self.rows, id) {
            let topic = Topic::of_reaction(Reaction::Like, id, author);
            let notification = self.withdraw(topic, user, receipt, Undo::of_reaction_to(&post));
            self.append_notifying(Change::Unlike { user, post: id, author }, notification);
        }
    }
}
