//! Writes to posts and their likes.

use rusqlite::OptionalExtension;

use super::{Batch, Party, Result, refuse_if};
use crate::clock::millis;
use crate::model::{
    Change, Draft, Edit, Parent, Position, Post, PostCounts, PostId, PostRef, Relation, Route,
    Sighting, UserKey,
};
use crate::store::sqlite::{accounts, likes, post_counts, posts, users, viewers};
use crate::store::{Applied, IDEMPOTENCY_WINDOW, Refusal};

impl Batch<'_> {
    /// `None` also for a post that the user may not see.
    fn visible(&self, user: &Party, post: &PostRef) -> Result<Option<Sighting>> {
        let Some(id) = posts::resolve(self.db, post)? else { return Ok(None) };
        Ok(viewers::sighting(self.db, user.key, id)?.filter(|seen| seen.facts().is_visible()))
    }

    pub(super) fn post(
        &mut self,
        user: &Party,
        draft: Draft,
        key: Option<String>,
    ) -> Result<Applied> {
        let db = self.db;
        if let (Some(author), Some(key)) = (user.key, &key)
            && let Some(earlier) = self.replay(author, key, &draft)?
        {
            return Ok(Applied::Posted(earlier.into()));
        }
        if let Some(external_id) = &draft.external_id
            && let Some(holder) = posts::find(db, external_id)?
        {
            return Err(Refusal::ExternalIdInUse(holder).into());
        }
        let answered = match &draft.reply_to {
            Some(parent) => Some(self.visible(user, parent)?.ok_or(Refusal::NoSuchParent)?),
            None => None,
        };

        let author = self.intern(user)?;
        let parent =
            answered.as_ref().map(|seen| Parent { post: seen.post.id, author: seen.post.author });
        let id = self.insert(author, &draft, parent)?;
        if let Some(key) = key {
            db.prepare_cached("INSERT OR REPLACE INTO idempotency_keys VALUES (?, ?, ?, ?)")?
                .execute((id, author, key, draft.visibility))?;
        }

        let Draft { external_id, content, visibility, .. } = draft;
        let (to_answered, answered_id) =
            answered.map(|seen| (seen.to_author, seen.author.id)).unzip();
        let (reply_to, counts) = (parent.zip(answered_id), PostCounts::default());
        let post = Post {
            id,
            author,
            external_id,
            content,
            visibility,
            reply_to,
            edited_ms: None,
            counts,
        };
        let author = accounts::get(db, author)?;
        let seen = Sighting { post, author, to_author: Relation::Own, to_answered, liked: false };
        Ok(Applied::Posted(seen.into()))
    }

    fn insert(&mut self, author: UserKey, draft: &Draft, parent: Option<Parent>) -> Result<PostId> {
        let db = self.db;
        let route = self.rules.policy.route(users::standing(db, author)?);
        let id = self.append(Change::Post { author, route, parent })?;
        posts::insert(db, id, author, draft, parent)?;
        post_counts::posted(db, author, id)?;
        self.count_reply(parent, 1);
        if route == Route::Pulled {
            db.prepare_cached("UPDATE users SET last_pulled = ? WHERE key = ?")?
                .execute((id, author))?;
        }
        Ok(id)
    }

    fn count_reply(&mut self, parent: Option<Parent>, add: i64) {
        if let Some(parent) = parent {
            self.counts.entry(parent.post).or_default().replies += add;
        }
    }

    /// The answer to a retry, if the key is in use.
    fn replay(&self, author: UserKey, key: &str, draft: &Draft) -> Result<Option<Sighting>> {
        let oldest = Position::at(self.now_ms.saturating_sub(millis(IDEMPOTENCY_WINDOW)));
        let asked = (draft.fingerprint, &draft.external_id, draft.visibility, author, key, oldest);
        let earlier: Option<(PostId, bool)> = self
            .db
            .prepare_cached(
                "SELECT post, fingerprint IS ? AND external_id IS ? AND k.visibility = ?
                 FROM idempotency_keys AS k JOIN posts ON posts.id = post
                 WHERE k.author = ? AND k.key = ? AND post >= ?",
            )?
            .query_one(asked, |row| row.try_into())
            .optional()?;
        let Some((id, is_same)) = earlier else { return Ok(None) };
        refuse_if(!is_same, Refusal::KeyReused)?;
        Ok(Some(viewers::sighting(self.db, Some(author), id)?.ok_or(Refusal::KeyOfDeletedPost)?))
    }

    pub(super) fn edit(&mut self, user: &Party, post: &PostRef, edit: Edit) -> Result<Applied> {
        let seen = self.visible(user, post)?.ok_or(Refusal::NoSuchPost)?;
        refuse_if(seen.to_author != Relation::Own, Refusal::NotAuthor)?;
        let mut post = edit.apply(seen.post.clone());
        // A stored post may be blank already, and its author must still be able to hide it.
        let is_emptied = post.content.is_blank() && post.content != seen.post.content;
        refuse_if(is_emptied && post.external_id.is_none(), Refusal::EmptyPost)?;
        if post != seen.post {
            let hides = post.is_private() && !seen.post.is_private();
            let (author, parent) = (post.author, post.parent());
            let edit = self.append(Change::Edit { author, post: post.id, parent, hides })?;
            post.edited_ms = Some(edit.unix_ms());
            posts::update(self.db, &post)?;
        }
        Ok(Applied::Posted(Sighting { post, ..seen }.into()))
    }

    pub(super) fn delete(&mut self, user: &Party, post: &PostRef) -> Result {
        let Some(seen) = self.visible(user, post)? else { return Ok(()) };
        refuse_if(seen.to_author != Relation::Own, Refusal::NotAuthor)?;
        self.remove_post(seen.post.id)
    }

    pub(super) fn take_down(&mut self, post: &PostRef) -> Result {
        posts::resolve(self.db, post)?.map_or(Ok(()), |id| self.remove_post(id))
    }

    pub(super) fn remove_post(&mut self, id: PostId) -> Result {
        let Some(post) = posts::get(self.db, id)? else { return Ok(()) };
        posts::delete(self.db, id)?;
        post_counts::deleted(self.db, post.author, id)?;
        self.count_reply(post.parent(), -1);
        let (author, parent, was_private) = (post.author, post.parent(), post.is_private());
        self.log(Change::Delete { author, post: id, parent, was_private })
    }

    pub(super) fn like(&mut self, user: &Party, post: &PostRef) -> Result {
        let Sighting { post, .. } = self.visible(user, post)?.ok_or(Refusal::NoSuchPost)?;
        let user = self.intern(user)?;
        let liked_ms = self.log.head.next(self.now_ms).unix_ms();
        if likes::insert(self.db, user, post.id, Some(liked_ms))? {
            self.counts.entry(post.id).or_default().likes += 1;
            self.log(Change::Like { user, post: post.id, author: post.author })?;
        }
        Ok(())
    }

    /// A like can be taken back from a post that is no longer visible.
    pub(super) fn unlike(&mut self, user: &Party, post: &PostRef) -> Result {
        let like = user.key.zip(posts::resolve(self.db, post)?);
        like.map_or(Ok(()), |(user, post)| self.remove_like(user, post))
    }

    pub(super) fn remove_like(&mut self, user: UserKey, post: PostId) -> Result {
        if likes::delete(self.db, user, post)? {
            self.counts.entry(post).or_default().likes -= 1;
            let (author, _) = posts::author(self.db, post)?;
            self.log(Change::Unlike { user, post, author })?;
        }
        Ok(())
    }
}
