//! Who sees what, written as plainly as possible. It uses nothing of the engine.

use std::collections::{BTreeMap, BTreeSet};

pub type User = &'static str;
pub type Pairs = BTreeSet<(User, User)>;

pub const USERS: [User; 6] = ["ana", "bo", "cy", "di", "ed", "fay"];

#[derive(Clone, Default)]
pub struct World {
    /// Those that are not deleted.
    pub posts: BTreeMap<u64, Post>,
    /// Of every post that there ever was.
    pub audiences: BTreeMap<u64, Audience>,
    pub likes: BTreeSet<(User, u64)>,
    /// What users have ended or taken back, which no import may add again.
    pub ended_follows: Pairs,
    pub ended_blocks: Pairs,
    pub ended_mutes: Pairs,
    pub ended_likes: BTreeSet<(User, u64)>,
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
    pub root: Option<u64>,
    pub is_edited: bool,
}

#[derive(Clone, Copy)]
pub struct Audience {
    pub author: User,
    pub visibility: &'static str,
    pub root: Option<u64>,
    /// Once its author has been erased: whether everyone could see it until then.
    pub was_open: Option<bool>,
}

#[derive(Clone, Copy, Debug)]
pub enum List {
    Home,
    Profile { author: User, with_replies: bool },
    Replies(u64),
    Thread(u64),
    One(u64),
}

impl World {
    pub fn is_blocked(&self, one: User, other: User) -> bool {
        self.blocks.contains(&(one, other)) || self.blocks.contains(&(other, one))
    }

    pub fn hears(&self, reader: User, author: User) -> bool {
        reader == author
            || (self.counts_as_follower(reader, author) && !self.mutes.contains(&(reader, author)))
    }

    fn counts_as_follower(&self, viewer: User, author: User) -> bool {
        self.follows.contains(&(viewer, author)) && !self.erasing.contains(viewer)
    }

    fn is_in_audience(&self, viewer: User, root: u64) -> bool {
        let Audience { author, visibility, was_open, .. } = self.audiences[&root];
        let is_open = visibility == "public" && !self.locked.contains(author);
        let is_let_in = visibility != "private" && self.counts_as_follower(viewer, author);
        viewer == author || was_open.unwrap_or(is_open || is_let_in)
    }

    fn counted_posts(&self) -> impl Iterator<Item = &Post> {
        self.posts.values().filter(|post| post.visibility != "private")
    }

    pub fn sees(&self, viewer: User, id: u64) -> bool {
        let Some(&Post { author, visibility, root, .. }) = self.posts.get(&id) else {
            return false;
        };
        if self.suspended.contains(author) || self.erasing.contains(author) {
            false
        } else if viewer == author {
            true
        } else if self.is_blocked(viewer, author)
            || visibility == "private"
            || root.is_some_and(|root| !self.is_in_audience(viewer, root))
        {
            false
        } else if visibility == "thread" {
            true
        } else if visibility == "followers" || self.locked.contains(author) {
            self.counts_as_follower(viewer, author)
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
            List::Replies(parent) | List::Thread(parent) => self.sees(viewer, parent),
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
            (List::Thread(any), _) => {
                let root = self.audiences.get(&any).and_then(|it| it.root);
                post.root == root.or(Some(any))
            }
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

    /// Likes, replies, and replies at any depth.
    pub fn counts(&self, id: u64) -> (u64, u64, u64) {
        let likes = USERS.iter().filter(|&&user| self.likes.contains(&(user, id)));
        let replies =
            self.counted_posts().filter(|post| post.reply_to.is_some_and(|to| to.0 == id));
        let thread = self.counted_posts().filter(|post| post.root == Some(id));
        (likes.count() as u64, replies.count() as u64, thread.count() as u64)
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
            "post_count": world.counted_posts().filter(|post| post.author == user).count(),
            "following": world.counts_as_follower(viewer, user),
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
        let is_closed = self.locked.contains(owner) && !self.counts_as_follower(viewer, owner);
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
