//! Who is notified of what, worked out from the history of actions. It uses nothing of the engine.

use std::collections::BTreeMap;

use super::naive::{User, World};

pub const TYPES: [&str; 8] =
    ["like", "repost", "follow", "reply", "mention", "quote", "follow_request", "follow_accepted"];
const DAY_MS: u64 = 86_400_000;

/// The position and the time of an event.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub position: u64,
    pub unix_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Action {
    pub kind: &'static str,
    pub actor: User,
    pub recipient: User,
    pub post: Option<u64>,
}

/// An action that notified its recipient when it was made.
#[derive(Clone, Debug)]
pub struct Notified {
    pub action: Action,
    pub at: Moment,
    /// The position of the first action of its group.
    pub group: u64,
    pub is_undone: bool,
}

#[derive(Clone)]
pub struct Undo {
    action: Action,
    day: u64,
    /// Its index in [`World::notified`], if it had notified anyone.
    notified: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub id: u64,
    pub kind: &'static str,
    pub unix_ms: u64,
    pub post: Option<u64>,
    /// All of them, the latest first.
    pub actors: Vec<User>,
    pub group: u64,
}

impl World {
    pub fn may_hear_from(&self, recipient: User, actor: User, kind: &str) -> bool {
        let sees_repost =
            !self.locked.contains(actor) || self.follows.contains(&(recipient, actor));
        actor != recipient
            && !self.mutes.contains(&(recipient, actor))
            && !self.is_blocked(recipient, actor)
            && !self.suspended.contains(actor)
            && !self.erasing.contains(actor)
            && (kind != "repost" || sees_repost)
    }

    fn may_notify(&self, Action { kind, actor, recipient, post }: Action) -> bool {
        self.may_hear_from(recipient, actor, kind) && self.may_hear_of(recipient, post)
    }

    pub fn may_hear_of(&self, recipient: User, post: Option<u64>) -> bool {
        !self.erasing.contains(recipient)
            && post.is_none_or(|id| self.sees(recipient, id) && !self.is_outsider(recipient, id))
    }

    fn take_undo(&mut self, action: Action) -> Option<Undo> {
        let index = self.undos.iter().position(|undo| undo.action == action)?;
        Some(self.undos.remove(index))
    }

    /// Returns whether the recipient is told of the action now.
    pub fn notify(&mut self, action: Action, at: Moment) -> bool {
        let day = at.unix_ms / DAY_MS;
        if let Some(undo) = self.take_undo(action).filter(|undo| undo.day == day) {
            if let Some(index) = undo.notified {
                self.notified[index].is_undone = false;
            }
            return false;
        }
        if !self.may_notify(action) {
            return false;
        }
        let is_grouped = matches!(action.kind, "like" | "repost" | "follow");
        let has_same_topic = |it: &&Notified| Action { actor: action.actor, ..it.action } == action;
        let last = self.notified.iter().rfind(has_same_topic);
        let last = last.filter(|it| {
            is_grouped
                && it.at.unix_ms / DAY_MS == day
                && it.at.position > self.erased_at(action.recipient)
        });
        let group = last.map_or(at.position, |it| it.group);
        self.notified.push(Notified { action, at, group, is_undone: false });
        true
    }

    pub fn erased_at(&self, user: User) -> u64 {
        self.erasures.get(user).copied().unwrap_or(0)
    }

    fn live(&self, action: Action) -> Option<usize> {
        self.notified.iter().position(|it| it.action == action && !it.is_undone)
    }

    /// Without a time, the undo is an import's or a sweep's, and nobody remembers it.
    pub fn undo(&mut self, action: Action, at: Option<Moment>) {
        let notified = self.live(action).inspect(|&index| self.notified[index].is_undone = true);
        let is_erasing =
            self.erasing.contains(action.actor) || self.erasing.contains(action.recipient);
        if let Some(at) = at.filter(|_| !is_erasing) {
            self.take_undo(action);
            self.undos.push(Undo { action, day: at.unix_ms / DAY_MS, notified });
        }
    }

    /// A follow that began as a request has notified the follower.
    pub fn undo_follow(&mut self, follower: User, followee: User, at: Option<Moment>) {
        let accepted =
            Action { kind: "follow_accepted", actor: followee, recipient: follower, post: None };
        let plain = Action { kind: "follow", actor: follower, recipient: followee, post: None };
        self.undo(if self.live(accepted).is_some() { accepted } else { plain }, at);
    }

    pub fn forget_notifications_of(&mut self, user: User, position: u64) {
        self.erasures.insert(user, position);
        self.undos.retain(|undo| undo.action.actor != user && undo.action.recipient != user);
        self.markers.remove(user);
    }

    /// Newest first. Those from before `oldest_ms` are past their retention.
    pub fn notifications(&self, user: User, oldest_ms: u64) -> Vec<Item> {
        let is_shown = |it: &&Notified| {
            let erased_at = self.erased_at(user).max(self.erased_at(it.action.actor));
            it.action.recipient == user
                && !it.is_undone
                && it.at.position > erased_at
                && self.may_notify(it.action)
        };
        let mut groups = BTreeMap::new();
        for Notified { action, at, group, .. } in self.notified.iter().filter(is_shown).rev() {
            let Action { kind, post, .. } = *action;
            let item = Item {
                id: at.position,
                kind,
                unix_ms: at.unix_ms,
                post,
                actors: Vec::new(),
                group: *group,
            };
            groups.entry(group).or_insert(item).actors.push(action.actor);
        }
        let mut items: Vec<_> =
            groups.into_values().filter(|item| item.unix_ms >= oldest_ms).collect();
        items.sort_by_key(|item| std::cmp::Reverse(item.id));
        items
    }

    pub fn marker(&self, user: User) -> u64 {
        self.markers.get(user).copied().unwrap_or(0)
    }
}
