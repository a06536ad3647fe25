//! Follows, requests, blocks and mutes.

use super::batch::add;
use super::notifications::Undo;
use super::{Batch, Checked, NamedUser, refuse_if};
use crate::model::{Change, Edge, NotificationChange, NotificationType, UserId, UserKey};
use crate::store::queries::{edges, users};
use crate::store::tables::{Key, REQUESTS_WAITING, Table, edge_table, ended_edges_from};
use crate::store::{Applied, Outcome, Refusal, Rules};

impl Batch<'_> {
    pub(super) fn follow(
        &mut self,
        follower: &NamedUser<'_>,
        id: &UserId,
        rules: &Rules,
    ) -> Outcome {
        let Rules { max_followees, max_requests, .. } = *rules;
        refuse_if(follower.id == id, Refusal::SelfFollow)?;
        let followee = self.named_user(id);
        refuse_if(followee.state.erasing, Refusal::FolloweeErasing)?;
        let rows = &mut self.rows;
        if let Some((from, to)) = follower.key.zip(followee.key) {
            if edges::has(rows, Edge::Follow, from, to) {
                return Ok(Applied::Done);
            } else if edges::has(rows, Edge::Request, from, to) {
                return Ok(Applied::Requested);
            }
            refuse_if(edges::either_blocks(rows, from, to), Refusal::Blocked)?;
        }
        let [from, to] = [follower.key, followee.key].map(|key| Some(users::get(rows, key?)));
        let wanted = from.map_or(0, |user| user.wanted_followees());
        refuse_if(wanted >= max_followees, Refusal::TooManyFollowees(max_followees))?;
        let is_full = to.is_some_and(|user| user.locked && user.requests_waiting >= max_requests);
        refuse_if(is_full, Refusal::TooManyRequests(max_requests))?;

        let (from, to) = (self.ensure_key(follower), self.ensure_key(&followee));
        Ok(if followee.state.locked {
            self.add_follow(Edge::Request, NotificationType::FollowRequest, from, to);
            Applied::Requested
        } else {
            self.add_follow(Edge::Follow, NotificationType::Follow, from, to);
            Applied::Done
        })
    }

    pub(super) fn accept(&mut self, followee: &NamedUser<'_>, follower: &UserId) -> Checked {
        let follower = self.named_user(follower);
        let request = follower.key.filter(|_| !follower.state.erasing).zip(followee.key);
        let (from, to) = request.ok_or(Refusal::NoSuchRequest)?;
        refuse_if(!self.remove_edge(Edge::Request, from, to), Refusal::NoSuchRequest)?;
        self.add_follow(Edge::Follow, NotificationType::FollowAccepted, from, to);
        Ok(())
    }

    pub(super) fn accept_all(&mut self, followee: UserKey) {
        if users::get(&mut self.rows, followee).requests_waiting == 0 {
            return;
        }
        for follower in self.rows.list_with_changes(REQUESTS_WAITING.under(followee)) {
            self.remove_known_edge(Edge::Request, follower, followee);
            self.add_follow(Edge::Follow, NotificationType::FollowAccepted, follower, followee);
        }
    }

    pub(super) fn block_or_mute(
        &mut self,
        edge: Edge,
        user: &NamedUser<'_>,
        other: &UserId,
    ) -> Checked {
        refuse_if(user.id == other, Refusal::SelfBlock)?;
        let (from, to) = (self.ensure_key(user), self.ensure_key_by_id(other));
        if edge == Edge::Block {
            for (edge, from, to) in edges::ended_by_block(from, to) {
                self.remove_edge(edge, from, to);
            }
        }
        self.add_edge(edge, from, to);
        Ok(())
    }

    /// The removal is recorded even if there is no such edge, because it may be in a file that has
    /// not been imported yet.
    pub(super) fn end(&mut self, edges: &[Edge], from: &UserId, to: &UserId) {
        if from == to {
            return;
        }
        let (from, to) = (self.ensure_key_by_id(from), self.ensure_key_by_id(to));
        for &edge in edges {
            let was_there = self.remove_edge(edge, from, to);
            self.record_ended_edge(edge, from, to);
            // The block has ended both follows, whether or not they were imported by then.
            if edge == Edge::Block && was_there {
                self.record_ended_edge(Edge::Follow, from, to);
                self.record_ended_edge(Edge::Follow, to, from);
            }
        }
    }

    pub(super) fn record_ended_edge(&mut self, edge: Edge, from: UserKey, to: UserKey) {
        let table = ended_edges_from(edge).table;
        if users::is_new(&mut self.rows, to) {
            self.rows.assume_not_stored(table, Key::two(from, to));
        }
        // Record no ended follow for an erased user. Imports skip their follows anyway, and the sweep may
        // have passed this table, so the row would stay.
        let is_erased = |user| users::get(&mut self.rows, user).erased_through.is_some();
        let mut ends = [from, to].into_iter().filter(|end| !end.is_channel());
        if matches!(edge, Edge::Block | Edge::Mute) || !ends.any(is_erased) {
            self.record_removal(table, from, Key::two(from, to));
        }
    }

    pub(super) fn record_removal(&mut self, table: &'static Table, user: UserKey, key: Key) {
        if users::is_new(&mut self.rows, user) {
            self.rows.assume_not_stored(table, key.clone());
        }
        if !self.rows.has(table, key.clone()) {
            self.rows.put_values(table, key.0.into());
        }
    }

    pub(super) fn add_edge(&mut self, edge: Edge, from: UserKey, to: UserKey) {
        if !edges::has(&mut self.rows, edge, from, to) {
            self.insert_edge(edge, from, to, None);
        }
    }

    /// Adds a follow or a request between two users who have neither.
    fn add_follow(&mut self, edge: Edge, kind: NotificationType, from: UserKey, to: UserKey) {
        let notification = self.notify_of_follow(kind, from, to);
        self.insert_edge(edge, from, to, notification);
    }

    fn insert_edge(
        &mut self,
        edge: Edge,
        from: UserKey,
        to: UserKey,
        notification: Option<NotificationChange>,
    ) {
        self.rows.put_values(edge_table(edge), Key::two(from, to).0.into());
        self.count_edge(edge, from, to, 1);
        self.append_notifying(Change::EdgeAdded { edge, from, to }, notification);
    }

    /// Returns whether there was such an edge.
    pub(super) fn remove_edge(&mut self, edge: Edge, from: UserKey, to: UserKey) -> bool {
        let exists = edges::has(&mut self.rows, edge, from, to);
        if exists {
            self.remove_known_edge(edge, from, to);
        }
        exists
    }

    pub(super) fn remove_known_edge(&mut self, edge: Edge, from: UserKey, to: UserKey) {
        self.delete_edge_row(edge, from, to);
        let notification = self.withdraw_edge(edge, from, to, Undo::Remembered);
        self.append_notifying(Change::EdgeRemoved { edge, from, to }, notification);
    }

    pub(super) fn delete_edge_row(&mut self, edge: Edge, from: UserKey, to: UserKey) {
        self.rows.delete(edge_table(edge), Key::two(from, to));
        self.count_edge(edge, from, to, -1);
    }

    pub fn count_edge(&mut self, edge: Edge, from: UserKey, to: UserKey, amount: i64) {
        match edge {
            Edge::Follow => {
                self.update_user(from, |user| add(&mut user.following_count, amount));
                self.update_user(to, |user| add(&mut user.follower_count, amount));
            }
            Edge::Request => {
                self.update_user(from, |user| add(&mut user.requests_sent, amount));
                self.update_user(to, |user| add(&mut user.requests_waiting, amount));
            }
            Edge::Member => {
                self.update_user(from, |user| add(&mut user.memberships, amount));
                self.update_channel(to, |channel| add(&mut channel.member_count, amount));
            }
            Edge::ChannelFollow => {
                self.update_user(from, |user| add(&mut user.channels_followed, amount));
                self.update_channel(to, |channel| add(&mut channel.follower_count, amount));
            }
            Edge::Block | Edge::Mute => {}
        }
    }
}
