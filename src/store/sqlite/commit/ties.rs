//! Writes to follows, requests, blocks and mutes.

use super::{Batch, Party, Result, refuse_if};
use crate::model::{Change, Side, Tie, Ties, UserId, UserKey};
use crate::store::sqlite::users::{self, Counts};
use crate::store::sqlite::{accounts, ties};
use crate::store::{Applied, Refusal, Rules};

impl Batch<'_> {
    pub(super) fn follow(&mut self, follower: &Party, id: UserId) -> Result<Applied> {
        let (db, Rules { max_followees, max_requests, .. }) = (self.db, self.rules);
        refuse_if(follower.id == id, Refusal::SelfFollow)?;
        let (key, state) = accounts::find(db, &id)?;
        refuse_if(state.erasing, Refusal::FolloweeErasing)?;
        match key.map(|key| ties::between(db, follower.key, key)).transpose()?.unwrap_or_default() {
            Ties { following: true, .. } => return Ok(Applied::Done),
            Ties { requested: true, .. } => return Ok(Applied::Requested),
            ties => refuse_if(ties.blocking || ties.blocked_by, Refusal::Blocked)?,
        }
        let wanted = match follower.key {
            Some(key) => {
                users::following_count(db, key)? + ties::count_requests(db, key, Side::From)?
            }
            None => 0,
        };
        refuse_if(wanted >= max_followees, Refusal::TooManyFollowees(max_followees))?;
        if let Some(key) = key.filter(|_| state.locked) {
            let waiting = ties::count_requests(db, key, Side::To)?;
            refuse_if(waiting >= max_requests, Refusal::TooManyRequests(max_requests))?;
        }

        let (from, to) = (self.intern(follower)?, self.intern(&Party { id, key })?);
        self.tie(if state.locked { Tie::Request } else { Tie::Follow }, from, to)?;
        Ok(if state.locked { Applied::Requested } else { Applied::Done })
    }

    pub(super) fn accept(&mut self, followee: &Party, follower: &UserId) -> Result {
        let (from, state) = accounts::find(self.db, follower)?;
        let request = from.filter(|_| !state.erasing).zip(followee.key);
        let (from, to) = request.ok_or(Refusal::NoSuchRequest)?;
        refuse_if(!self.untie(Tie::Request, from, to)?, Refusal::NoSuchRequest)?;
        self.tie(Tie::Follow, from, to)
    }

    pub(super) fn accept_all(&mut self, followee: UserKey) -> Result {
        for follower in ties::others(self.db, followee, (Tie::Request, Side::To), None, usize::MAX)?
        {
            self.untie(Tie::Request, follower, followee)?;
            self.tie(Tie::Follow, follower, followee)?;
        }
        Ok(())
    }

    /// Blocks or mutes.
    pub(super) fn shun(&mut self, tie: Tie, user: &Party, other: UserId) -> Result {
        refuse_if(user.id == other, Refusal::SelfBlock)?;
        let (from, to) = (self.intern(user)?, users::intern(self.db, &other)?);
        if tie == Tie::Block {
            for (tie, from, to) in ties::ended_by_block(from, to) {
                self.untie(tie, from, to)?;
            }
        }
        self.tie(tie, from, to)
    }

    pub(super) fn end(&mut self, ties: &[Tie], from: &Party, to: &Party) -> Result {
        let Some((from, to)) = from.key.zip(to.key) else { return Ok(()) };
        ties.iter().try_for_each(|&tie| self.untie(tie, from, to).map(drop))
    }

    fn tie(&mut self, tie: Tie, from: UserKey, to: UserKey) -> Result {
        if ties::insert(self.db, tie, from, to)? {
            self.count_tie(tie, from, to, 1)?;
            self.log(Change::Tie { tie, from, to })?;
        }
        Ok(())
    }

    /// Returns whether there was such a tie.
    pub(super) fn untie(&mut self, tie: Tie, from: UserKey, to: UserKey) -> Result<bool> {
        let existed = ties::delete(self.db, tie, from, to)?;
        if existed {
            self.count_tie(tie, from, to, -1)?;
            self.log(Change::Untie { tie, from, to })?;
        }
        Ok(existed)
    }

    fn count_tie(&self, tie: Tie, from: UserKey, to: UserKey, add: i64) -> Result {
        if tie == Tie::Follow {
            users::add_counts(self.db, from, Counts { following: add, followers: 0 })?;
            users::add_counts(self.db, to, Counts { followers: add, following: 0 })?;
        }
        Ok(())
    }
}
