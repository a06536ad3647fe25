//! Who sees what. Every read, and every write that names a post, asks here and nowhere else.
//!
//! Each rule lists what it allows and hides the rest. Because every candidate passes through it,
//! timelines may hold too much, and hiding something never touches one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{AccountState, Edges, KindId, PostId, Profile, Reaction, UserList};

/// A locked account's `public` posts count as `followers`. `private` is for the author alone.
/// `thread` is for replies only, and gives one exactly the audience of its thread's first post.
/// `members` is for the posts of a private channel, which its members see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Visibility {
    #[default]
    Public,
    Followers,
    Private,
    Thread,
    Members,
}

/// A viewer's relation to a user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Own,
    Following,
    /// The viewer follows the user, and has muted them.
    Muting,
    Stranger,
    /// The viewer does not follow the user, and has muted them.
    MutedStranger,
    /// Either blocks the other.
    Blocked,
}

impl Relation {
    /// Whether the user's posts, and replies to them, may be in the viewer's home feed.
    pub fn is_own_or_following(self) -> bool {
        matches!(self, Self::Own | Self::Following)
    }

    pub fn is_muted(self) -> bool {
        matches!(self, Self::Muting | Self::MutedStranger)
    }
}

/// Why a post is in the viewer's home feed, if it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Following,
    Own,
    Channel,
    Repost,
}

impl Edges {
    pub fn relation(self) -> Relation {
        match self {
            Self { is_self: true, .. } => Relation::Own,
            Self { blocking: true, .. } | Self { blocked_by: true, .. } => Relation::Blocked,
            Self { following: true, muting: true, .. } => Relation::Muting,
            Self { following: true, .. } => Relation::Following,
            Self { muting: true, .. } => Relation::MutedStranger,
            _ => Relation::Stranger,
        }
    }
}

/// All that decides whether a viewer sees a post that is not deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Facts {
    pub visibility: Visibility,
    pub author: AccountState,
    pub to_author: Relation,
    /// For a reply, the viewer's relation to the author of the post that it answers.
    pub to_answered: Option<Relation>,
    /// `None` if the post is no reply.
    pub root: Option<Root>,
    /// The post or its root is in a private channel, and the viewer is not a member of that. An outsider
    /// still sees what they wrote themselves, but neither its counts nor anything else around it.
    pub is_outsider: bool,
    /// The viewer follows one of the post's channels.
    pub follows_channel: bool,
    pub kind: Option<KindId>,
}

/// All that decides whether a viewer is in the audience of a thread's first post, deleted or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Root {
    pub id: PostId,
    pub visibility: Visibility,
    pub author: AccountState,
    pub to_author: Relation,
}

impl Root {
    /// Whether the viewer is in the thread's audience. A block with the root's author, or that
    /// author's suspension, hides only the root and not the replies, so neither counts here.
    pub fn admits_viewer(self) -> bool {
        let Self { id, visibility, author, to_author } = self;
        let to_author = if to_author == Relation::Blocked { Relation::Stranger } else { to_author };
        if !author.has_erased(id) {
            return is_in_audience(visibility, author.locked, to_author);
        }
        // The root is from before its author's erasure, which ended their follows and lifted their
        // lock. Whoever follows the same id later was never in this thread's audience.
        let to_author = if to_author == Relation::Own { to_author } else { Relation::Stranger };
        is_in_audience(visibility, id <= author.locked_through, to_author)
    }
}

fn is_in_audience(visibility: Visibility, is_locked: bool, to_author: Relation) -> bool {
    use {Relation::*, Visibility::*};
    match (visibility, to_author) {
        (_, Own) | (Public | Followers, Following | Muting) => true,
        (Public, Stranger | MutedStranger) => !is_locked,
        // Those who are not members are left out as outsiders.
        (Members, relation) => relation != Blocked,
        _ => false,
    }
}

impl Facts {
    /// The facts of a public post that has no channel and no kind, and is no reply.
    pub fn of_public_post(author: AccountState, to_author: Relation) -> Self {
        Self {
            visibility: Visibility::Public,
            author,
            to_author,
            to_answered: None,
            root: None,
            is_outsider: false,
            follows_channel: false,
            kind: None,
        }
    }

    pub fn is_visible(self) -> bool {
        let is_allowed = match (self.visibility, self.root) {
            _ if self.to_author == Relation::Own => true,
            _ if self.is_outsider => false,
            (_, Some(root)) if !root.admits_viewer() => false,
            (Visibility::Thread, Some(_)) => self.to_author != Relation::Blocked,
            (visibility, _) => is_in_audience(visibility, self.author.locked, self.to_author),
        };
        is_allowed && !self.author.suspended && !self.author.erasing
    }

    /// Whether the viewer may be notified of the post, and of its likes and reposts.
    pub fn may_notify(self) -> bool {
        self.is_visible() && !self.is_outsider
    }

    /// The definition of the home feed, but for [reposts](super::Rule::admits_repost). A reply is shown if
    /// the viewer wrote it, or if it answers the viewer or a followee who is not muted. So a followee's
    /// reply to their own post is shown.
    pub fn is_in_home_feed(self) -> bool {
        let is_wanted = match self.reason(false) {
            Reason::Own => true,
            Reason::Following => self.to_answered.is_none_or(Relation::is_own_or_following),
            _ => self.follows_channel && !self.to_author.is_muted(),
        };
        is_wanted && self.is_visible()
    }

    /// The only way in which the post can be in the viewer's home feed.
    pub fn reason(self, is_repost: bool) -> Reason {
        match self.to_author {
            _ if is_repost => Reason::Repost,
            Relation::Own => Reason::Own,
            Relation::Following if self.visibility != Visibility::Members => Reason::Following,
            _ => Reason::Channel,
        }
    }
}

impl Profile {
    fn is_hidden(&self) -> bool {
        self.account.state.erasing || self.edges.blocked_by
    }

    /// Strips the profile down to its id, and whether the viewer blocks or mutes the user.
    fn blank(self) -> Self {
        let Edges { blocking, muting, .. } = self.edges;
        Self {
            edges: Edges { blocking, muting, ..Edges::default() },
            ..Self::unknown(self.account.id)
        }
    }

    /// Returns the profile as the viewer may see it, or `None` if it is hidden. Someone who is being
    /// erased looks as if they had never been named.
    pub fn shown(self) -> Option<Self> {
        if self.account.state.erasing {
            Some(self.blank())
        } else {
            (!self.is_hidden()).then_some(self)
        }
    }

    /// Returns the profile as the viewer may see it in a list. Viewers can always find the users whom
    /// they block or mute, so that they can undo that.
    pub fn shown_in(self, list: UserList) -> Option<Self> {
        if self.is_hidden() {
            matches!(list, UserList::Blocks | UserList::Mutes).then(|| self.blank())
        } else {
            Some(self)
        }
    }

    /// Whether the user is listed among those who have liked or reposted a post.
    pub fn is_shown_for(&self, reaction: Reaction) -> bool {
        let relation = self.edges.relation();
        match reaction {
            Reaction::Like => !self.is_hidden() && relation != Relation::Blocked,
            Reaction::Repost => Facts::of_public_post(self.account.state, relation).is_visible(),
        }
    }

    pub fn shows_list(&self, list: UserList) -> bool {
        let is_open = !self.account.state.locked || self.edges.following;
        let is_of_follows = matches!(list, UserList::Followers | UserList::Following);
        self.edges.is_self || (is_of_follows && is_open && !self.is_hidden())
    }

    /// False if the viewer could see no post of theirs, whatever its visibility.
    pub fn shows_posts(&self) -> bool {
        let AccountState { suspended, erasing, .. } = self.account.state;
        !suspended && !erasing && self.edges.relation() != Relation::Blocked
    }
}
