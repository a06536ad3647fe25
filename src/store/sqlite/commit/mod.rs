//! Applies a batch of writes. Each makes all its checks before its first change.

mod accounts;
mod posts;
mod ties;

use std::collections::BTreeMap;

use rusqlite::Connection;

use super::{accounts as account_rows, log, posts as post_rows, users};
use crate::model::{Change, Event, Position, PostId, Tie, UserId, UserKey};
use crate::store::{Action, Applied, Committed, LogState, Outcome, Refusal, Rules, Seen, Write};

/// Why a write goes no further.
enum Stop {
    Refused(Refusal),
    /// The whole batch fails.
    Failed(rusqlite::Error),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<rusqlite::Error> for Stop {
    fn from(error: rusqlite::Error) -> Self {
        Self::Failed(error)
    }
}

type Result<T = ()> = std::result::Result<T, Stop>;

fn refuse_if(holds: bool, refusal: Refusal) -> Result {
    if holds { Err(refusal.into()) } else { Ok(()) }
}

pub fn apply(
    db: &Connection,
    writes: Vec<Write>,
    rules: Rules,
    now_ms: u64,
) -> rusqlite::Result<Committed> {
    let log = log::state(db)?;
    let mut batch = Batch { db, rules, now_ms, log, events: Vec::new(), counts: BTreeMap::new() };
    let mut outcomes = Vec::<Outcome>::with_capacity(writes.len());
    for write in writes {
        outcomes.push(match batch.apply(write) {
            Ok(applied) => Ok(applied),
            Err(Stop::Refused(refusal)) => Err(refusal),
            Err(Stop::Failed(error)) => return Err(error),
        });
    }
    for (post, add) in batch.counts {
        post_rows::add_counts(db, post, add)?;
    }
    if batch.log != log {
        log::save_state(db, &batch.log)?;
    }
    let events = Seen { log: batch.log, value: batch.events };
    Ok(Committed { outcomes, after: log.head, events })
}

struct Batch<'a> {
    db: &'a Connection,
    rules: Rules,
    now_ms: u64,
    log: LogState,
    events: Vec<Event>,
    /// Saved when the batch ends, so that a viral post's row is written once.
    counts: BTreeMap<PostId, post_rows::Counts>,
}

/// A user in a write. They get a key only when something about them is stored.
struct Party {
    id: UserId,
    key: Option<UserKey>,
}

impl Batch<'_> {
    fn apply(&mut self, write: Write) -> Result<Applied> {
        match write {
            Write::By(id, action) => {
                let (key, state) = account_rows::find(self.db, &id)?;
                refuse_if(state.erasing, Refusal::Erasing)?;
                refuse_if(state.suspended, Refusal::Suspended)?;
                return self.act(&Party { id, key }, action);
            }
            Write::Sweep { rows } => return self.sweep(rows),
            Write::Erase { user, even_if_suspended } => self.erase(user, even_if_suspended)?,
            Write::TakeDown(post) => self.take_down(&post)?,
            Write::SetSuspended { user, suspended } => self.set_suspended(user, suspended)?,
            Write::SetMode { author, mode } => {
                let author = users::intern(self.db, &author)?;
                self.db.execute("UPDATE users SET mode = ? WHERE key = ?", (mode, author))?;
            }
            Write::SetOverThreshold { author, over } => {
                self.db
                    .execute("UPDATE users SET over_threshold = ? WHERE key = ?", (over, author))?;
            }
            Write::SetPaused(paused) if paused == self.log.paused => {}
            Write::SetPaused(true) => self.log(Change::Pause)?,
            Write::SetPaused(false) => self.log(Change::Resume)?,
            Write::SetRollout(edit) if self.log.rollout.edited(edit) == self.log.rollout => {}
            Write::SetRollout(edit) => {
                self.log.rollout = self.log.rollout.edited(edit);
                self.log(Change::Rollout)?;
            }
            Write::Tune(edit) if self.log.tuning.edited(edit) == self.log.tuning => {}
            Write::Tune(edit) => {
                self.log.tuning = self.log.tuning.edited(edit);
                self.log(Change::Tuning)?;
            }
            Write::Reset => self.log(Change::Reset)?,
        }
        Ok(Applied::Done)
    }

    fn act(&mut self, actor: &Party, action: Action) -> Result<Applied> {
        const FOLLOW_OR_REQUEST: &[Tie] = &[Tie::Follow, Tie::Request];
        match action {
            Action::Post { draft, idempotency_key } => {
                return self.post(actor, draft, idempotency_key);
            }
            Action::Edit(post, edit) => return self.edit(actor, &post, edit),
            Action::Follow(other) => return self.follow(actor, other),
            Action::Delete(post) => self.delete(actor, &post)?,
            Action::Like(post) => self.like(actor, &post)?,
            Action::Unlike(post) => self.unlike(actor, &post)?,
            Action::Accept(other) => self.accept(actor, &other)?,
            Action::Block(other) => self.shun(Tie::Block, actor, other)?,
            Action::Mute(other) => self.shun(Tie::Mute, actor, other)?,
            Action::Unfollow(other) => self.end(FOLLOW_OR_REQUEST, actor, &self.party(other)?)?,
            Action::Dismiss(other) => self.end(FOLLOW_OR_REQUEST, &self.party(other)?, actor)?,
            Action::Unblock(other) => self.end(&[Tie::Block], actor, &self.party(other)?)?,
            Action::Unmute(other) => self.end(&[Tie::Mute], actor, &self.party(other)?)?,
            Action::SetProfile(edit) => self.set_profile(actor, edit)?,
        }
        Ok(Applied::Done)
    }

    fn party(&self, id: UserId) -> Result<Party> {
        Ok(Party { key: users::key(self.db, &id)?, id })
    }

    fn intern(&self, party: &Party) -> Result<UserKey> {
        Ok(party.key.map_or_else(|| users::intern(self.db, &party.id), Ok)?)
    }

    fn append(&mut self, change: Change) -> Result<Position> {
        let event = log::append(self.db, &mut self.log, change, self.now_ms)?;
        self.events.push(event);
        Ok(event.position)
    }

    fn log(&mut self, change: Change) -> Result {
        self.append(change).map(drop)
    }
}
