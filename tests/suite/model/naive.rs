//! Who sees what, written as plainly as possible. It uses nothing of the engine.

use std::collections::{BTreeMap, BTreeSet};

pub type User = &'static str;
pub type Pairs = BTreeSet<(User, User)>;

pub const USERS: [User; 6] = ["ana", "bo", "cy", "di", "ed", "fay"];

#[derive(Clone, Default)]
pub struct World {
    /// Those that are not deleted.
    pub posts: BTreeMap<u64, Post>,
    pub likes: BTreeSet<(User, u64)>,
    pub follows: Pairs,
    pub requests: Pairs,
    pub blocks: Pairs,
    pub mutes: Pairs,
    /// Everyone whose name has ever been set.
    pub names: BTreeMap<User, Option<String>>,
    pub locked: BTreeSet<User>,
    pub suspended: BTreeSet<User>,
    pub erasing: BTreeSet<User>,
    pub ever_erased: BTreeSet<User>,
    /// The rollout of ranking, whose shares here are everyone or nobody.
    pub ranking_mode: Option<String>,
    pub is_share_empty: bool,
    pub is_everyone_held_out: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Post {
    pub author: User,
    pub text: String,
    pub visibility: &'static str,
    pub reply_to: Option<(u64, User)>,
    pub is_edited: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum List {
    Home,
    Profile { author: User, with_replies: bool },
    Replies(u64),
    One(u64),
}

impl World {
    pub fn is_blocked(&self, one: User, other: User) -> bool {
        self.blocks.contains(&(one, other)) || self.blocks.contains(&(other, one))
    }

    pub fn hears(&self, reader: User, author: User) -> bool {
        let pair = (reader, author);
        reader == author || (self.follows.contains(&pair) && !self.mutes.contains(&pair))
    }

    pub fn sees(&self, viewer: User, id: u64) -> bool {
        let Some(&Post { author, visibility, .. }) = self.posts.get(&id) else { return false };
        if self.suspended.contains(author) || self.erasing.contains(author) {
            false
        } else if viewer == author {
            true
        } else if self.is_blocked(viewer, author) || visibility == "private" {
            false
        } else if visibility == "followers" || self.locked.contains(author) {
            self.follows.contains(&(viewer, author))
        } else {
            true
        }
    }

    pub fn has_list(&self, viewer: User, list: List) -> bool {
        match list {
            List::Home | List::One(_) => true,
            List::Profile { author, .. } => {
                self.erasing.contains(author) || !self.blocks.contains(&(author, viewer))
            }
            List::Replies(parent) => self.sees(viewer, parent),
        }
    }

    pub fn lists(&self, viewer: User, list: List, id: u64) -> bool {
        let Some(post) = self.posts.get(&id).filter(|_| self.sees(viewer, id)) else {
            return false;
        };
        match (list, post.reply_to) {
            (List::Home, _) if post.author == viewer => true,
            (List::Home, None) => self.hears(viewer, post.author),
            (List::Home, Some((_, answered))) => {
                self.hears(viewer, post.author)
                    && (answered == post.author || self.hears(viewer, answered))
            }
            (List::Profile { author, with_replies }, parent) => {
                post.author == author && (with_replies || parent.is_none())
            }
            (List::Replies(id), parent) => parent.is_some_and(|(parent, _)| parent == id),
            (List::One(wanted), _) => id == wanted,
        }
    }

    pub fn cohort(&self) -> &'static str {
        match self.ranking_mode.as_deref() {
            _ if self.is_everyone_held_out => "Holdout",
            Some("Off") => "Off",
            _ if self.is_share_empty => "Control",
            Some("Shadow") => "Shadow",
            _ => "Ranked",
        }
    }

    pub fn name(&self, user: User) -> Option<&str> {
        self.names.get(user)?.as_deref()
    }

    /// Likes and replies.
    pub fn counts(&self, id: u64) -> (u64, u64) {
        let likes = USERS.iter().filter(|&&user| self.likes.contains(&(user, id)));
        let replies = self.posts.values().filter(|post| post.reply_to.is_some_and(|to| to.0 == id));
        (likes.count() as u64, replies.count() as u64)
    }

    /// Every field of a user that the viewer is told. `None` if they are not found.
    pub fn profile(&self, viewer: User, user: User) -> Option<serde_json::Value> {
        if !self.erasing.contains(user) && self.blocks.contains(&(user, viewer)) {
            return None;
        }
        Some(self.listed(viewer, user))
    }

    fn hides(&self, viewer: User, user: User) -> bool {
        self.erasing.contains(user) || self.blocks.contains(&(user, viewer))
    }

    fn listed(&self, viewer: User, user: User) -> serde_json::Value {
        let nothing = Self::default();
        let world = if self.hides(viewer, user) { &nothing } else { self };
        serde_json::json!({
            "id": user, "name": world.name(user), "avatar_url": null, "data": null,
            "locked": world.locked.contains(user),
            "follower_count": world.follows.iter().filter(|follow| follow.1 == user).count(),
            "following_count": world.follows.iter().filter(|follow| follow.0 == user).count(),
            "post_count": world.posts.values().filter(|post| post.author == user).count(),
            "following": world.follows.contains(&(viewer, user)),
            "followed_by": world.follows.contains(&(user, viewer)),
            "requested": world.requests.contains(&(viewer, user)),
            "blocking": self.blocks.contains(&(viewer, user)),
            "muting": self.mutes.contains(&(viewer, user)),
        })
    }

    /// By id. `None` if the list is not found.
    pub fn users(&self, viewer: User, owner: User, list: &str) -> Option<Vec<serde_json::Value>> {
        if self.erasing.contains(owner) {
            return Some(Vec::new());
        }
        let is_closed = self.locked.contains(owner) && !self.follows.contains(&(viewer, owner));
        if viewer != owner && (is_closed || self.hides(viewer, owner)) {
            return None;
        }
        let members = USERS.into_iter().filter(|&user| match list {
            "Blocks" => self.blocks.contains(&(owner, user)),
            "Mutes" => self.mutes.contains(&(owner, user)),
            _ if self.hides(viewer, user) => false,
            "Followers" => self.follows.contains(&(user, owner)),
            "Following" => self.follows.contains(&(owner, user)),
            _ => self.requests.contains(&(user, owner)),
        });
        Some(members.map(|user| self.listed(viewer, user)).collect())
    }
}
