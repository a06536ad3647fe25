//! Who sees what, written as plainly as possible. It uses nothing of the engine.

use std::collections::{BTreeMap, BTreeSet};

use super::notified::{Notified, Undo};

pub type User = &'static str;
pub type Channel = &'static str;
pub type Pairs = BTreeSet<(User, User)>;

pub const USERS: [User; 6] = ["ana", "bo", "cy", "di", "ed", "fay"];
/// One has a user's id, because their namespaces are apart.
pub const CHANNELS: [Channel; 3] = ["ana", "news", "club"];
pub const KINDS: [&str; 3] = ["run", "swim", "ride"];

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
    pub ended_reposts: BTreeSet<(User, u64)>,
    pub ended_members: Pairs,
    pub ended_channel_follows: Pairs,
    /// The likes that requests have made, oldest first. Some may have been taken back since.
    pub live_likes: Vec<(User, u64)>,
    /// A channel that is not here is open.
    pub access: BTreeMap<Channel, &'static str>,
    pub members: Pairs,
    pub channel_follows: Pairs,
    pub repost_window_ms: u64,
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
    /// Oldest first.
    pub notified: Vec<Notified>,
    pub undos: Vec<Undo>,
    /// The position at which each user's last erasure began.
    pub erasures: BTreeMap<User, u64>,
    pub markers: BTreeMap<User, u64>,
    /// The rollout of ranking, whose shares here are everyone or nobody.
    pub ranking_mode: Option<String>,
    pub is_share_empty: bool,
    pub is_everyone_held_out: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Post {
    pub author: User,
    pub text: String,
    pub visibility: &'static str,
    pub reply_to: Option<(u64, User)>,
    pub root: Option<u64>,
    pub is_edited: bool,
    pub kind: Option<&'static str>,
    pub channels: Vec<Channel>,
    pub original: Option<u64>,
    pub quoted: Option<u64>,
    pub mentions: Vec<User>,
}

#[derive(Clone, Copy)]
pub struct Audience {
    pub author: User,
    pub visibility: &'static str,
    pub root: Option<u64>,
    /// Once its author has been erased: whether it was public, and the author was not locked at any erasure since.
    pub was_open: Option<bool>,
    /// The private channel of the post or of its root.
    pub club: Option<Channel>,
    /// It is forgotten when the repost's author is erased.
    pub original: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Filter {
    pub kinds: &'static [&'static str],
    pub with_replies: bool,
    pub with_reposts: bool,
}

pub const EVERYTHING: Filter = Filter { kinds: &[], with_replies: true, with_reposts: true };
pub const HOME: List = List::Home(EVERYTHING);

impl Filter {
    fn keeps(self, post: &Post) -> bool {
        (self.kinds.is_empty() || post.kind.is_some_and(|kind| self.kinds.contains(&kind)))
            && (self.with_replies || post.reply_to.is_none())
            && (self.with_reposts || post.original.is_none())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub likes: usize,
    pub reposts: usize,
    pub replies: usize,
    /// The replies at any depth.
    pub thread: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum List {
    Home(Filter),
    Profile(User, Filter),
    Channel(Channel, Filter),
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

    pub fn is_member(&self, user: User, channel: Channel) -> bool {
        self.members.contains(&(user, channel)) && !self.erasing.contains(user)
    }

    pub fn follows_channel(&self, user: User, channel: Channel) -> bool {
        self.channel_follows.contains(&(user, channel)) && !self.erasing.contains(user)
    }

    pub fn access(&self, channel: Channel) -> &'static str {
        self.access.get(channel).unwrap_or(&"open")
    }

    pub fn sees_channel(&self, viewer: User, channel: Channel) -> bool {
        self.access(channel) != "private" || self.is_member(viewer, channel)
    }

    pub fn is_outsider(&self, viewer: User, id: u64) -> bool {
        self.audiences[&id].club.is_some_and(|club| !self.is_member(viewer, club))
    }

    /// The original of a repost, deleted or not, and any other post itself.
    pub fn target(&self, id: u64) -> u64 {
        self.audiences.get(&id).and_then(|post| post.original).unwrap_or(id)
    }

    /// Each repost of the post, with its author.
    pub fn reposts_of(&self, id: u64) -> impl Iterator<Item = (u64, User)> {
        let reposts = self.posts.iter().filter(move |(_, post)| post.original == Some(id));
        reposts.map(|(&id, post)| (id, post.author))
    }

    pub fn repost_by(&self, user: User, id: u64) -> Option<u64> {
        self.reposts_of(id).find(|repost| repost.1 == user).map(|(id, _)| id)
    }

    fn is_in_audience(&self, viewer: User, root: u64) -> bool {
        let Audience { author, visibility, was_open, club, .. } = self.audiences[&root];
        if let Some(club) = club {
            return self.is_member(viewer, club);
        }
        let is_open = visibility == "public" && !self.locked.contains(author);
        let is_let_in = visibility != "private" && self.counts_as_follower(viewer, author);
        viewer == author || was_open.unwrap_or(is_open || is_let_in)
    }

    fn counted_posts(&self) -> impl Iterator<Item = &Post> {
        self.posts.values().filter(|post| post.visibility != "private")
    }

    pub fn sees(&self, viewer: User, id: u64) -> bool {
        let Some(&Post { author, visibility, root, original, .. }) = self.posts.get(&id) else {
            return false;
        };
        if self.suspended.contains(author)
            || self.erasing.contains(author)
            || original.is_some_and(|original| !self.sees(viewer, original))
        {
            false
        } else if viewer == author {
            true
        } else if self.is_blocked(viewer, author)
            || visibility == "private"
            || root.is_some_and(|root| !self.is_in_audience(viewer, root))
        {
            false
        } else if visibility == "members" {
            self.is_in_audience(viewer, id)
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
            List::Home(_) | List::One(_) => true,
            List::Channel(channel, _) => self.sees_channel(viewer, channel),
            List::Profile(author, _) => {
                self.erasing.contains(author) || !self.blocks.contains(&(author, viewer))
            }
            List::Replies(parent) | List::Thread(parent) => self.sees(viewer, parent),
        }
    }

    pub fn lists(&self, viewer: User, list: List, id: u64) -> bool {
        let Some(post) = self.posts.get(&id).filter(|_| self.sees(viewer, id)) else {
            return false;
        };
        match list {
            List::Home(filter) => {
                self.would_be_at_home(viewer, filter, id) && !self.is_repeat(viewer, filter, id)
            }
            List::Profile(author, filter) => post.author == author && filter.keeps(post),
            List::Channel(channel, filter) => {
                post.channels.contains(&channel)
                    && post.visibility != "private"
                    && filter.keeps(post)
            }
            List::Replies(id) => post.reply_to.is_some_and(|(parent, _)| parent == self.target(id)),
            List::Thread(any) => {
                let root = self.audiences.get(&self.target(any)).and_then(|it| it.root);
                post.root == root.or(Some(self.target(any)))
            }
            List::One(wanted) => id == wanted,
        }
    }

    /// Why a post that the viewer sees is in their home feed, if it is.
    pub fn reason(&self, viewer: User, post: &Post) -> Option<&'static str> {
        let is_muted = |author| self.mutes.contains(&(viewer, author));
        let is_heard = self.hears(viewer, post.author);
        if let Some(original) = post.original {
            (is_heard && !is_muted(self.audiences[&original].author)).then_some("repost")
        } else if post.author == viewer {
            Some("own")
        } else if is_heard && post.visibility != "members" {
            post.reply_to
                .is_none_or(|(_, answered)| self.hears(viewer, answered))
                .then_some("following")
        } else {
            let is_followed = post.channels.iter().any(|it| self.follows_channel(viewer, it));
            (is_followed && !is_muted(post.author)).then_some("channel")
        }
    }

    /// Whether the post would be in the home feed, were it not for the rule against duplicates.
    fn would_be_at_home(&self, viewer: User, filter: Filter, id: u64) -> bool {
        self.sees(viewer, id)
            && filter.keeps(&self.posts[&id])
            && self.reason(viewer, &self.posts[&id]).is_some()
    }

    pub fn is_repeat(&self, viewer: User, filter: Filter, id: u64) -> bool {
        let Some(original) = self.posts[&id].original else { return false };
        let mut others = self.reposts_of(original).map(|(id, _)| id).chain([original]);
        others.any(|other| {
            other < id
                && (id >> 21) - (other >> 21) < self.repost_window_ms
                && self.would_be_at_home(viewer, filter, other)
        })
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

    pub fn counts(&self, viewer: User, id: u64) -> Counts {
        if self.is_outsider(viewer, id) {
            return Counts::default();
        }
        let answers = |post: &&Post| post.reply_to.is_some_and(|to| to.0 == id);
        Counts {
            likes: USERS.iter().filter(|&&user| self.likes.contains(&(user, id))).count(),
            reposts: self.reposts_of(id).count(),
            replies: self.counted_posts().filter(answers).count(),
            thread: self.counted_posts().filter(|post| post.root == Some(id)).count(),
        }
    }

    /// Every field of a channel that the viewer is told. `None` if it is not found.
    pub fn channel(&self, viewer: User, channel: Channel) -> Option<serde_json::Value> {
        let count = |pairs: &Pairs| pairs.iter().filter(|pair| pair.1 == channel).count();
        self.sees_channel(viewer, channel).then(|| {
            serde_json::json!({
                "id": channel, "access": self.access(channel), "name": null, "data": null,
                "follower_count": count(&self.channel_follows), "member_count": count(&self.members),
                "post_count": self.counted_posts().filter(|it| it.channels.contains(&channel)).count(),
                "following": self.follows_channel(viewer, channel), "member": self.is_member(viewer, channel),
            })
        })
    }

    /// By id. `None` if the channel is not found.
    pub fn members_of(&self, viewer: User, channel: Channel) -> Option<Vec<serde_json::Value>> {
        let members = USERS
            .into_iter()
            .filter(|&user| self.is_member(user, channel) && !self.hides(viewer, user));
        self.sees_channel(viewer, channel)
            .then(|| members.map(|user| self.listed(viewer, user)).collect())
    }

    /// Those who like the post, by id, and those who have reposted it, latest first. `None` if it is not found.
    pub fn reactors(&self, viewer: User, id: u64) -> Option<[Vec<User>; 2]> {
        let target = self.target(id);
        (self.sees(viewer, id) && !self.is_outsider(viewer, target)).then(|| {
            let is_shown = |user| !self.erasing.contains(user) && !self.is_blocked(viewer, user);
            let likers =
                USERS.into_iter().filter(|&it| self.likes.contains(&(it, target)) && is_shown(it));
            let mut reposts: Vec<_> =
                self.reposts_of(target).filter(|it| self.sees(viewer, it.0)).collect();
            reposts.reverse();
            [likers.collect(), reposts.into_iter().map(|(_, user)| user).collect()]
        })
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
        let is_counted = |(id, post): &(&u64, &Post)| {
            post.author == user
                && post.visibility != "private"
                && post.original.is_none()
                && world.audiences[id].club.is_none()
        };
        serde_json::json!({
            "id": user, "name": world.name(user), "avatar_url": null, "data": null, "app_data": null,
            "locked": world.locked.contains(user),
            "follower_count": world.follows.iter().filter(|follow| follow.1 == user).count(),
            "following_count": world.follows.iter().filter(|follow| follow.0 == user).count(),
            "post_count": world.posts.iter().filter(is_counted).count(),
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
