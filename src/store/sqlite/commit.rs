//! Applies a batch of writes. Each makes all its checks before its first change.

use rusqlite::{Connection, OptionalExtension, Result};

use super::users::{self, Counts};
use super::{follows, log, posts};
use crate::clock::millis;
use crate::model::{Change, Draft, Event, Position, Post, PostId, Route, UserId, UserKey};
use crate::store::{
    Applied, Committed, IDEMPOTENCY_WINDOW, LogState, Outcome, Refusal, Rules, Seen, Write,
};

const DONE: Outcome = Ok(Applied::Done);

pub fn apply(db: &Connection, writes: Vec<Write>, rules: Rules, now_ms: u64) -> Result<Committed> {
    let log = log::state(db)?;
    let mut batch = Batch { db, rules, now_ms, log, events: Vec::new() };
    let outcomes = writes.into_iter().map(|write| batch.apply(write)).collect::<Result<_>>()?;
    if batch.log != log {
        log::save_state(db, &batch.log)?;
    }
    Ok(Committed {
        outcomes,
        after: log.head,
        events: Seen { log: batch.log, value: batch.events },
    })
}

struct Batch<'a> {
    db: &'a Connection,
    rules: Rules,
    now_ms: u64,
    log: LogState,
    events: Vec<Event>,
}

impl Batch<'_> {
    fn apply(&mut self, write: Write) -> Result<Outcome> {
        match write {
            Write::Post { author, draft, idempotency_key } => {
                return self.post(author, draft, idempotency_key);
            }
            Write::Delete { actor, post } => return self.delete(&actor, post),
            Write::Follow { follower, followee } => return self.follow(&follower, &followee),
            Write::Unfollow { follower, followee } => self.unfollow(&follower, &followee)?,
            Write::SetMode { author, mode } => {
                let author = users::intern(self.db, &author)?;
                self.db.execute("UPDATE users SET mode = ? WHERE key = ?", (mode, author))?;
            }
            Write::SetOverThreshold { author, over } => {
                self.db
                    .execute("UPDATE users SET over_threshold = ? WHERE key = ?", (over, author))?;
            }
            Write::SetPaused(paused) if paused == self.log.paused => {}
            Write::SetPaused(paused) => {
                self.append(if paused { Change::Pause } else { Change::Resume })?;
            }
            Write::Reset => {
                self.append(Change::Reset)?;
            }
        }
        Ok(DONE)
    }

    fn append(&mut self, change: Change) -> Result<Position> {
        let event = log::append(self.db, &mut self.log, change, self.now_ms)?;
        self.events.push(event);
        Ok(event.position)
    }

    fn post(&mut self, author_id: UserId, draft: Draft, key: Option<String>) -> Result<Outcome> {
        let db = self.db;
        if let Some(key) = &key
            && let Some(outcome) = self.replay(&author_id, key, &draft)?
        {
            return Ok(outcome);
        }
        if let Some(holder) = posts::holder_of_external_id(db, &draft)? {
            return Ok(Err(Refusal::ExternalIdInUse(holder)));
        }

        let author = users::intern(db, &author_id)?;
        let route = self.rules.policy.route(users::standing(db, author)?);
        let id = self.append(Change::Post { author, route })?;
        posts::insert(db, id, author, &draft)?;
        users::add_counts(db, author, Counts { posts: 1, ..Counts::default() })?;
        if route == Route::Pulled {
            db.prepare_cached("UPDATE users SET last_pulled = ? WHERE key = ?")?
                .execute((id, author))?;
        }
        if let Some(key) = key {
            db.prepare_cached("INSERT OR REPLACE INTO idempotency_keys VALUES (?, ?, ?)")?
                .execute((id, author, key))?;
        }
        let Draft { external_id, content, .. } = draft;
        Ok(Ok(Applied::Posted(Post { id, author, author_id, external_id, content })))
    }

    /// The answer to a retry, if the key is in use.
    fn replay(&self, author: &UserId, key: &str, draft: &Draft) -> Result<Option<Outcome>> {
        let oldest = Position::at(self.now_ms.saturating_sub(millis(IDEMPOTENCY_WINDOW)));
        let earlier: Option<(PostId, bool)> = self
            .db
            .prepare_cached(
                "SELECT post, fingerprint = ? AND external_id IS ?
                 FROM idempotency_keys AS k JOIN posts ON posts.id = post
                 WHERE k.author = (SELECT key FROM users WHERE id = ?) AND k.key = ? AND post >= ?",
            )?
            .query_one((draft.fingerprint, &draft.external_id, author, key, oldest), |row| {
                row.try_into()
            })
            .optional()?;
        Ok(match earlier {
            None => None,
            Some((_, false)) => Some(Err(Refusal::KeyReused)),
            Some((id, true)) => {
                Some(posts::get(self.db, id)?.map(Applied::Posted).ok_or(Refusal::KeyOfDeletedPost))
            }
        })
    }

    fn delete(&mut self, actor: &UserId, id: PostId) -> Result<Outcome> {
        let Some(Post { author, author_id, .. }) = posts::get(self.db, id)? else {
            return Ok(DONE);
        };
        if author_id != *actor {
            return Ok(Err(Refusal::NotAuthor));
        }
        posts::erase(self.db, id)?;
        users::add_counts(self.db, author, Counts { posts: -1, ..Counts::default() })?;
        self.append(Change::Delete { author, post: id })?;
        Ok(DONE)
    }

    fn follow(&mut self, follower: &UserId, followee: &UserId) -> Result<Outcome> {
        let db = self.db;
        if follower == followee {
            return Ok(Err(Refusal::SelfFollow));
        }
        let known = match users::key(db, follower)? {
            Some(key) => users::profile(db, key, users::key(db, followee)?)?,
            None => None,
        };
        if known.as_ref().is_some_and(|follower| follower.followed_by) {
            return Ok(DONE);
        }
        if known.map_or(0, |follower| follower.following_count) >= self.rules.max_followees {
            return Ok(Err(Refusal::TooManyFollowees(self.rules.max_followees)));
        }

        let (follower, followee) = (users::intern(db, follower)?, users::intern(db, followee)?);
        follows::insert(db, follower, followee)?;
        self.count_follow(follower, followee, 1)?;
        self.append(Change::Follow { follower, followee })?;
        Ok(DONE)
    }

    fn unfollow(&mut self, follower: &UserId, followee: &UserId) -> Result<()> {
        if let Some(follower) = users::key(self.db, follower)?
            && let Some(followee) = users::key(self.db, followee)?
            && follows::delete(self.db, follower, followee)?
        {
            self.count_follow(follower, followee, -1)?;
            self.append(Change::Unfollow { follower, followee })?;
        }
        Ok(())
    }

    fn count_follow(&self, follower: UserKey, followee: UserKey, add: i64) -> Result<()> {
        users::add_counts(self.db, follower, Counts { following: add, ..Counts::default() })?;
        users::add_counts(self.db, followee, Counts { followers: add, ..Counts::default() })
    }
}
