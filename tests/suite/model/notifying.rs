//! Tells the naive world of the actions that one write has made and undone.
//!
//! What has happened follows from comparing the worlds before and after the write. The write's events give only
//! the position and the time of each action, and whom the engine says that it has notified.

use std::collections::{BTreeMap, BTreeSet};

use fanline::model::{Change, Edge, Event, UserKey};

use super::naive::{User, World};
use super::notified::{Action, Moment};

/// The events of one write. An import has none that the model sees.
pub struct Logged<'a> {
    pub events: &'a [Event],
    pub keys: &'a BTreeMap<UserKey, User>,
}

impl Logged<'_> {
    pub fn moment(&self, is_wanted: impl Fn(Change) -> bool) -> Option<Moment> {
        let event = self.events.iter().find(|event| is_wanted(event.change))?;
        Some(Moment { position: event.position.get(), unix_ms: event.unix_ms })
    }

    fn of_edge(&self, name: &str, pair: (User, User)) -> Option<Moment> {
        self.moment(|change| match change {
            Change::EdgeAdded { from, to, edge: Edge::Follow | Edge::Request }
            | Change::EdgeRemoved { from, to, edge: Edge::Follow | Edge::Request } => {
                change.name() == name && (self.keys[&from], self.keys[&to]) == pair
            }
            _ => false,
        })
    }

    fn named(&self, name: &str) -> Option<Moment> {
        self.moment(|change| change.name() == name)
    }
}

fn undo_what_has_ended(before: &World, world: &mut World, logged: &Logged<'_>) {
    for &(actor, id) in before.likes.difference(&world.likes.clone()) {
        let action =
            Action { kind: "like", actor, recipient: world.audiences[&id].author, post: Some(id) };
        world.undo(action, logged.named("unlike"));
    }
    for (id, post) in &before.posts {
        if let Some(original) = post.original.filter(|_| !world.posts.contains_key(id)) {
            let recipient = world.audiences[&original].author;
            let action =
                Action { kind: "repost", actor: post.author, recipient, post: Some(original) };
            world.undo(action, logged.named("unrepost"));
        }
    }
    for &pair @ (follower, followee) in before.follows.difference(&world.follows.clone()) {
        world.undo_follow(follower, followee, logged.of_edge("unfollow", pair));
    }
    for &pair @ (actor, recipient) in before.requests.difference(&world.requests.clone()) {
        world.undo(
            Action { kind: "follow_request", actor, recipient, post: None },
            logged.of_edge("unrequest", pair),
        );
    }
}

/// Each with its moment.
fn new_actions(
    before: &World,
    world: &World,
    logged: &Logged<'_>,
) -> Vec<(Action, Option<Moment>)> {
    let (mut actions, author_of) = (Vec::new(), |id: u64| world.audiences[&id].author);
    for &(actor, id) in world.likes.difference(&before.likes) {
        actions.push((
            Action { kind: "like", actor, recipient: author_of(id), post: Some(id) },
            logged.named("like"),
        ));
    }
    for &pair @ (follower, followee) in world.follows.difference(&before.follows) {
        let action = match before.requests.contains(&pair) {
            true => {
                Action { kind: "follow_accepted", actor: followee, recipient: follower, post: None }
            }
            false => Action { kind: "follow", actor: follower, recipient: followee, post: None },
        };
        actions.push((action, logged.of_edge("follow", pair)));
    }
    for &pair @ (actor, recipient) in world.requests.difference(&before.requests) {
        actions.push((
            Action { kind: "follow_request", actor, recipient, post: None },
            logged.of_edge("request", pair),
        ));
    }
    for (&id, post) in world.posts.iter().filter(|(id, _)| !before.posts.contains_key(id)) {
        let (actor, at) = (post.author, logged.moment(Change::adds_post));
        if let Some(original) = post.original {
            actions.push((
                Action {
                    kind: "repost",
                    actor,
                    recipient: author_of(original),
                    post: Some(original),
                },
                at,
            ));
        }
        let answered = post.reply_to.map(|(_, author)| ("reply", author));
        let mentioned = post.mentions.iter().map(|&user| ("mention", user));
        let mut seen = BTreeSet::new();
        for (kind, recipient) in answered
            .into_iter()
            .chain(mentioned)
            .chain(post.quoted.map(|it| ("quote", author_of(it))))
        {
            if seen.insert(recipient) {
                actions.push((Action { kind, actor, recipient, post: Some(id) }, at));
            }
        }
    }
    actions
}

pub fn after_write(before: &World, world: &mut World, logged: &Logged<'_>) {
    // The sweep that ends an erasure has removed rows while the erasure still went on.
    let erasing = std::mem::replace(&mut world.erasing, before.erasing.clone());
    undo_what_has_ended(before, world, logged);
    world.erasing = erasing;
    let mut told = Vec::new();
    for (action, at) in new_actions(before, world, logged) {
        if world.notify(action, at.expect("an action has no event")) {
            told.push(action.recipient);
        }
    }
    let mut named: Vec<_> = logged
        .events
        .iter()
        .filter_map(Event::notified_user)
        .map(|key| logged.keys[&key])
        .collect();
    named.sort_unstable();
    told.sort_unstable();
    assert_eq!(named, told, "whom these events notify: {:?}", logged.events);
}

/// An import notifies nobody, but it may end a follow or a request.
pub fn after_import(before: &World, world: &mut World) {
    undo_what_has_ended(before, world, &Logged { events: &[], keys: &BTreeMap::new() });
}
