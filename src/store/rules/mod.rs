//! What each write does, written once for every store.
//!
//! The rules do no I/O. They read and change [`Rows`](super::tables::Rows) in memory, each write
//! seeing those before it. A write makes all its checks before its first change, so a refused one
//! leaves nothing behind.

mod accounts;
mod batch;
mod channels;
mod edges;
mod edits;
mod erasure;
pub mod import;
mod likes;
mod lists;
mod markers;
mod notification_sweeps;
mod notifications;
mod post_events;
mod posts;
mod reposts;
#[cfg(test)]
mod tests;

pub use self::batch::Batch;
use self::batch::NamedUser;
pub use self::channels::{check_access, visibility_in};
use super::tables::{
    ALL_IDEMPOTENCY_KEYS, Changes, DUE_SWEEPS, ERASING_USERS, EVENT_POSITIONS, IDEMPOTENCY_KEYS,
    IdempotencyKeyRow, Key, LOG, Source,
};
use super::{Action, Applied, Committed, Outcome, Refusal, Result, Rules, WithLogState, Write};
use crate::model::{Change, Edge, Position, PostId, Span};

const SWEEPS_AT_ONCE: usize = 1_024;

/// The end of a write that answers with nothing but success.
type Checked<T = ()> = std::result::Result<T, Refusal>;

fn refuse_if(holds: bool, refusal: Refusal) -> Checked {
    if holds { Err(refusal) } else { Ok(()) }
}

pub fn decide(
    source: &mut dyn Source,
    writes: &[Write],
    rules: Rules,
    now_ms: u64,
) -> Result<(Committed, Changes)> {
    let mut batch = Batch::new(source, now_ms);
    let after = batch.log().head;
    let apply = |write| {
        let earlier = batch.events.len();
        (batch.apply(write, &rules), batch.events.len() - earlier)
    };
    let (outcomes, event_counts) = writes.iter().map(apply).unzip();
    let events = WithLogState { log: *batch.log(), value: batch.events.clone() };
    let is_acknowledged = writes.iter().any(|write| !matches!(write, Write::Sweep { .. }));
    Ok((
        Committed { outcomes, event_counts, after, events },
        Changes { is_acknowledged, ..batch.finish()? },
    ))
}

/// See [`Store::trim`](super::Store::trim).
pub fn trim(
    source: &mut dyn Source,
    events_below: Position,
    keys_below: PostId,
    limit: usize,
) -> Result<(bool, Changes)> {
    let mut batch = Batch::new(source, 0);
    let events = batch.trim_log(events_below.previous(), limit);
    let old_keys =
        ALL_IDEMPOTENCY_KEYS.all().within(Span::ALL.through(keys_below.previous())).limit(limit);
    let keys: Vec<IdempotencyKeyRow> = batch.rows.list_rows(old_keys);
    for key in &keys {
        batch.rows.delete(&IDEMPOTENCY_KEYS, Key::one(key.post));
    }
    Ok((events == limit || keys.len() == limit, batch.finish()?))
}

/// See [`Store::trim_notifications`](super::Store::trim_notifications).
pub fn trim_notifications(
    source: &mut dyn Source,
    begun_below: Position,
    undone_below: Position,
    limit: usize,
) -> Result<(bool, Changes)> {
    let mut batch = Batch::new(source, 0);
    Ok((batch.trim_notifications(begun_below, undone_below, limit), batch.finish()?))
}

impl Batch<'_> {
    /// Deletes the oldest events, up to a position and a number. Returns how many.
    pub fn trim_log(&mut self, through: Position, limit: usize) -> usize {
        let range = EVENT_POSITIONS.all().within(Span::ALL.through(through)).limit(limit);
        let (old, log) = (self.rows.list::<Position>(range), self.log());
        log.trimmed_through = old.last().copied().unwrap_or(log.trimmed_through);
        old.iter().for_each(|&position| self.rows.delete(&LOG, Key::one(position)));
        old.len()
    }

    /// Goes on with one of the erasures, or with the reposts of deleted and hidden posts. It picks at
    /// random, so that a small job does not wait for a large one. All reposts together count as one erasure.
    fn sweep(&mut self, limit: usize) -> Applied {
        let erasing = self.rows.list_with_changes(ERASING_USERS.all().limit(SWEEPS_AT_ONCE));
        let mut originals = self.rows.list_with_changes(DUE_SWEEPS.all().limit(SWEEPS_AT_ONCE));
        let (jobs, earlier) = (erasing.len() + originals.len().min(1), self.events.len());
        if jobs == 0 {
            return Applied::Done;
        }
        if let Some(&user) = erasing.get(self.repeatable_random(jobs, ())) {
            self.sweep_account(user, limit);
        } else {
            let first = self.repeatable_random(originals.len(), "original");
            originals.rotate_left(first);
            self.sweep_reposts(originals.into_iter(), limit);
        }
        Applied::Swept(self.events[earlier..].iter().map(|event| event.change).collect())
    }

    fn apply(&mut self, write: &Write, rules: &Rules) -> Outcome {
        match write {
            Write::By(id, action) => {
                let actor = self.named_user(id);
                refuse_if(actor.state.erasing, Refusal::Erasing)?;
                // A suspended user can still read, and nobody else sees their markers.
                let is_marker = matches!(action, Action::SetMarker(..));
                refuse_if(actor.state.suspended && !is_marker, Refusal::Suspended)?;
                return self.act(&actor, action, rules);
            }
            Write::Sweep { rows } => return Ok(self.sweep(*rows)),
            Write::Erase { user, even_if_suspended } => self.erase(user, *even_if_suspended)?,
            Write::TakeDown(post) => self.take_down(post)?,
            Write::SetSuspended { user, suspended } => self.set_suspended(user, *suspended),
            Write::SetMode { author, mode } => {
                let author = self.ensure_key_by_id(author);
                self.update_user(author, |author| author.mode = *mode);
            }
            Write::SetOverThreshold { author, over } => {
                if author.is_channel() {
                    self.update_channel(*author, |channel| channel.over_threshold = *over);
                } else {
                    self.update_user(*author, |author| author.over_threshold = *over);
                }
            }
            Write::SetChannel(channel, edit) => self.set_channel(channel, edit)?,
            Write::SetChannelMode(channel, mode) => {
                let channel = self.named_channel(channel)?;
                let channel = self.ensure_channel(&channel);
                self.update_channel(channel, |channel| channel.mode = *mode);
            }
            Write::SetMember { channel, user, is_member: true } => {
                self.join(channel, user, rules)?
            }
            Write::SetMember { channel, user, is_member: false } => self.leave(channel, user)?,
            Write::SetPaused(paused) => {
                if self.log().paused != *paused {
                    self.append(if *paused { Change::Pause } else { Change::Resume });
                }
            }
            Write::SetRollout(edit) => {
                let rollout = self.log().rollout.edited(*edit);
                if std::mem::replace(&mut self.log().rollout, rollout) != rollout {
                    self.append(Change::Rollout);
                }
            }
            Write::Tune(edit) => {
                let tuning = self.log().tuning.edited(*edit);
                if std::mem::replace(&mut self.log().tuning, tuning) != tuning {
                    self.append(Change::Tuning);
                }
            }
            Write::SetWebhookProgress { expected, new } => {
                if !self.set_webhook_progress(*expected, *new) {
                    return Ok(Applied::Overtaken);
                }
            }
            Write::Reset => _ = self.append(Change::Reset),
        }
        Ok(Applied::Done)
    }

    fn act(&mut self, actor: &NamedUser<'_>, action: &Action, rules: &Rules) -> Outcome {
        const FOLLOW_OR_REQUEST: &[Edge] = &[Edge::Follow, Edge::Request];
        match action {
            Action::Post { draft, idempotency_key } => {
                return self.post(actor, draft, idempotency_key.as_deref(), &rules.policy);
            }
            Action::Edit(post, edit) => return self.edit(actor, post, edit),
            Action::Follow(other) => return self.follow(actor, other, rules),
            Action::SetMarker(name, id) => {
                return self.set_marker(actor, *name, *id).map(Applied::Marked);
            }
            Action::Delete(post) => self.delete(actor, post)?,
            Action::Like(post) => self.like(actor, post)?,
            Action::Unlike(post) => self.unlike(actor, post),
            Action::Accept(other) => self.accept(actor, other)?,
            Action::Block(other) => self.block_or_mute(Edge::Block, actor, other)?,
            Action::Mute(other) => self.block_or_mute(Edge::Mute, actor, other)?,
            Action::Unfollow(other) => self.end(FOLLOW_OR_REQUEST, actor.id, other),
            Action::RemoveFollower(other) => self.end(FOLLOW_OR_REQUEST, other, actor.id),
            Action::Unblock(other) => self.end(&[Edge::Block], actor.id, other),
            Action::Unmute(other) => self.end(&[Edge::Mute], actor.id, other),
            Action::SetProfile(edit) => self.set_profile(actor, edit),
            Action::Repost(post) => self.repost(actor, post, &rules.policy)?,
            Action::Unrepost(post) => self.unrepost(actor, post),
            Action::FollowChannel(channel) => self.follow_channel(actor, channel, rules)?,
            Action::UnfollowChannel(channel) => self.unfollow_channel(actor, channel)?,
        }
        Ok(Applied::Done)
    }
}
